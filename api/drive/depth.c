/* Depth images of a drive, each from the sweeps around its time. */
#include "api/drive/frames.h"

#define OVERLAY_STYLE ((struct rm_overlay_style){0, {3, 60}})
#define MOST_USUALLY_MOVED 0.25 /* of the points that nothing hides */

/* A camera's outputs, which hold all its frames. Those not asked for are NULL. */
struct view {
    const struct lidar_named_camera *camera;
    struct rm_image_sink *depth, *dense_depth, *intensity;
    uint8_t *overlay;
    json_t *reports; /* the summary's list of its frames */
    bool warned;
};

struct batch {
    struct api_job *job;
    const struct lidar_rig *rig;
    size_t frame_count;
    const struct drive_frame *frames; /* [cameras, frame_count] */
    struct view *views;
    struct rm_depth_range depths;
    bool cut_for_uint16; /* depths.max is what KITTI's images hold, not what was asked */
    struct drive_window window;
};

static bool decode(struct api_job *job) {
    job->decoded = (void *)drive_decode_cameras(job);
    if (!job->decoded && !api_has(job->params, "rig"))
        return rm_fail_param(&job->task, "camera",
                             "depth needs a camera: give camera or cameras, send a calibration "
                             "part, or name a stored rig");
    if (job->format == API_PNG && drive_frame_count(job->params) > 1)
        return rm_fail_param(&job->task, "format",
                             "a PNG holds one frame; ask for one, or use dtype=uint16 with "
                             "safetensors or npy, which has the same values");
    double nearest = api_number(job->params, "min_depth");
    return api_number_or(job->params, "max_depth", INFINITY) > nearest ||
           rm_fail_param(&job->task, "max_depth", "max_depth must be above min_depth, %g", nearest);
}

/* A z-buffer with its filters has 44 bytes a pixel. */
static struct api_cost cost(const struct api_job *job) {
    const struct lidar_rig *rig = drive_rig(job, job->decoded);
    double a_pixel = 4.0 * (double)job->output_count, largest = 0, pixels = 0;
    for (size_t i = 0; rig && i < rig->count; i++) {
        double own = (double)rm_pixel_count(&rig->cameras[i].mounted.camera);
        largest = fmax(largest, own);
        pixels += own;
    }
    return (struct api_cost){drive_window_bytes(job) + largest * (44 + a_pixel),
                             pixels * a_pixel * (double)drive_frame_count(job->params)};
}

static bool is_uint16(const struct api_job *job) {
    return job->format == API_PNG || api_is(job->params, "dtype", "uint16");
}

/* NULL for an output that is not wanted. */
static const char *name_of(const struct batch *batch, const struct view *view, const char *output) {
    const char *camera = view->camera->name;
    return api_wants(batch->job, output)
               ? rm_format(&batch->job->task, "%s%s%s", camera, camera[0] ? "/" : "", output)
               : NULL;
}

static struct rm_image_sink *plain_sink(struct api_job *job, const char *name, enum rm_dtype dtype,
                                        struct rm_shape shape) {
    void *data = name ? api_add_array(job, name, dtype, shape) : NULL;
    struct rm_image_sink *sink = data ? rm_alloc(&job->task, 1, sizeof *sink) : NULL;
    if (sink)
        *sink = (struct rm_image_sink){.data = data, .dtype = dtype};
    return sink;
}

static struct rm_image_sink *depth_sink(struct api_job *job, const char *name,
                                        struct rm_shape shape) {
    struct rm_image_sink *sink = name && job->format != API_PNG
                                     ? api_add_image(job, name, shape)
                                     : plain_sink(job, name, RM_UINT16, shape);
    if (sink && is_uint16(job))
        sink->scale = LIDAR_KITTI_STEP_M;
    return sink;
}

static bool add_view(struct batch *batch, size_t camera) {
    struct api_job *job = batch->job;
    struct view *view = &batch->views[camera];
    *view = (struct view){&batch->rig->cameras[camera], .reports = json_array()};
    const char *name = view->camera->name;
    lidar_doubt_inverse(job, view->camera);
    /* A camera put together from files is worth showing; one given whole is not. */
    json_t *about = json_pack("{s:o, s:o*}", "frames", view->reports, "camera",
                              job->file_count ? lidar_json_camera(&view->camera->mounted) : NULL);
    if (name[0] ? json_object_set_new(json_object_get(job->result.summary, "cameras"), name, about)
                : json_object_update_new(job->result.summary, about))
        rm_fail(&job->task, RM_FULL, "the server is out of memory for a summary");
    const struct rm_sensor *sensor = &view->camera->mounted.camera;
    struct rm_shape shape = RM_SHAPE(batch->frame_count, sensor->height, sensor->width);
    view->depth = depth_sink(job, name_of(batch, view, "depth"), shape);
    view->dense_depth = depth_sink(job, name_of(batch, view, "dense_depth"), shape);
    view->intensity = plain_sink(job, name_of(batch, view, "intensity"), RM_FLOAT32, shape);
    const char *overlay = name_of(batch, view, "overlay");
    shape.size[shape.rank++] = 3;
    view->overlay = overlay ? api_add_array(job, overlay, RM_UINT8, shape) : NULL;
    return rm_ok(&job->task);
}

/* Makes `part` the sink from pixel `first` on. NULL for NULL. */
static struct rm_image_sink *part_of(const struct rm_image_sink *sink, size_t first,
                                     struct rm_image_sink *part) {
    if (!sink)
        return NULL;
    *part = *sink;
    part->data = (char *)sink->data + first * rm_dtype_size(sink->dtype);
    return part;
}

static bool queue_overlay(struct batch *batch, size_t camera, double time,
                          const struct rm_lidar_zbuffer *zbuffer, uint8_t *overlay) {
    struct api_job *job = batch->job;
    const struct drive *drive = job->state;
    const struct drive_photo *photo =
        drive_nearest_photo(drive, batch->rig, camera, time, drive->sweep_duration / 2);
    struct image image = {0};
    return (!photo || drive_read_photo(job, photo, &batch->rig->cameras[camera].mounted.camera,
                                       IMAGE_PHOTO, &image)) &&
           rm_lidar_overlay(&job->task, zbuffer, image.pixels, OVERLAY_STYLE, overlay);
}

static bool queue_outputs(struct batch *batch, size_t camera, size_t frame,
                          const struct rm_lidar_zbuffer *zbuffer) {
    struct api_job *job = batch->job;
    const struct view *view = &batch->views[camera];
    size_t first = frame * rm_pixel_count(&view->camera->mounted.camera);
    struct rm_image_sink parts[3];
    rm_lidar_images(&job->task, zbuffer, part_of(view->depth, first, &parts[0]),
                    part_of(view->intensity, first, &parts[1]), NULL);
    if (view->dense_depth)
        rm_lidar_densify(&job->task, zbuffer, lidar_filters(job->params).max_gap,
                         api_number(job->params, "min_camera_height"),
                         part_of(view->dense_depth, first, &parts[2]));
    return view->overlay ? queue_overlay(batch, camera,
                                         batch->frames[camera * batch->frame_count + frame].time,
                                         zbuffer, view->overlay + 3 * first)
                         : rm_ok(&job->task);
}

/* Gives one warning a camera, for the first frame that needs one. */
static void explain(struct batch *batch, struct view *view, const struct drive_frame *frame,
                    const struct rm_lidar_result *result) {
    struct api_job *job = batch->job;
    const size_t *counts = result->status_counts;
    size_t moved = counts[LIDAR_MOVED], kept = counts[LIDAR_IN_IMAGE] - counts[LIDAR_OCCLUDED];
    if (view->warned)
        return;
    view->warned = true;
    if (!result->filled_pixels)
        lidar_explain_empty(job, rm_format(&job->task, "the frame at %.6f s", frame->time),
                            "check the direction of the extrinsic and of any pose", result);
    else if ((double)moved > MOST_USUALLY_MOVED * (double)(moved + kept))
        api_warn(
            job,
            "at %.6f s, %.0f%% of the points in view were dropped as moved. " DRIVE_POSES_ARE_OFF,
            frame->time, 100 * (double)moved / (double)(moved + kept));
    else if (batch->cut_for_uint16 && counts[LIDAR_TOO_FAR])
        api_warn(job, "16-bit depth holds up to 256 m, so points beyond that were dropped");
    else
        view->warned = false;
}

static bool report(struct batch *batch, struct view *view, const struct drive_frame *frame,
                   const struct rm_lidar_result *result) {
    struct api_job *job = batch->job;
    const size_t *counts = result->status_counts;
    explain(batch, view, frame, result);
    return !json_array_append_new(
               view->reports, json_pack("{s:f, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "timestamp",
                                        frame->time, "sweep", (json_int_t)frame->own, "first_sweep",
                                        (json_int_t)batch->window.first, "last_sweep",
                                        (json_int_t)batch->window.last, "points_in_image",
                                        (json_int_t)counts[LIDAR_IN_IMAGE], "moved",
                                        (json_int_t)counts[LIDAR_MOVED], "occluded",
                                        (json_int_t)(counts[LIDAR_OCCLUDED] - counts[LIDAR_MOVED]),
                                        "filled_pixels", (json_int_t)result->filled_pixels)) ||
           rm_fail(&job->task, RM_FULL, "the server is out of memory for a summary");
}

/* Frames are mostly asked for in order, so the sweep that the next will need is read from the store
 * while the device works on this one. */
static bool read_ahead(struct batch *batch) {
    struct rm_lidar_sweep sweep;
    size_t next = batch->window.last + 1;
    if (next < ((const struct drive *)batch->job->state)->sweep_count &&
        rm_flush(&batch->job->task) && drive_borrow_sweep(batch->job, next, &sweep))
        drive_return_sweep(&sweep);
    return rm_ok(&batch->job->task);
}

static bool draw(struct batch *batch, size_t camera, size_t index) {
    struct api_job *job = batch->job;
    const struct drive_frame *frame = &batch->frames[camera * batch->frame_count + index];
    struct rm_lidar_camera placed = drive_camera_on(
        job->state, frame->own, &batch->rig->cameras[camera].mounted, &frame->world_from_lidar);
    struct rm_mark mark = rm_mark_of(&job->task);
    struct rm_lidar_zbuffer zbuffer;
    struct rm_lidar_result result;
    return rm_lidar_project_accumulated(&job->task, &batch->window.accumulation, &placed,
                                        batch->depths, 0, &zbuffer) &&
           queue_outputs(batch, camera, index, &zbuffer) && read_ahead(batch) &&
           rm_lidar_collect(&job->task, &zbuffer, &result) &&
           report(batch, &batch->views[camera], frame, &result) &&
           rm_release_since(&job->task, mark);
}

/* Cameras whose times have the same nearest sweep share its window. */
static bool draw_all(struct batch *batch) {
    struct api_job *job = batch->job;
    struct rm_mark mark = rm_mark_of(&job->task);
    size_t cameras = batch->rig->count, total = cameras * batch->frame_count;
    for (size_t i = 0; i < total && (!i || rm_checkpoint(&job->task, (double)i / (double)total));
         i++) {
        size_t camera = i % cameras, frame = i / cameras;
        size_t own = batch->frames[camera * batch->frame_count + frame].own;
        if (!i || own != batch->window.own) {
            drive_window_close(job, &batch->window);
            if (!rm_release_since(&job->task, mark) || !drive_window_open(job, own, &batch->window))
                break;
        }
        draw(batch, camera, frame);
    }
    drive_window_close(job, &batch->window);
    return rm_ok(&job->task);
}

static bool run(struct api_job *job) {
    struct batch *batch = rm_alloc_zeroed(&job->task, 1, sizeof *batch);
    const struct lidar_rig *rig = drive_rig(job, job->decoded);
    if (!batch || !drive_check_sweeps(job) || !drive_check_cameras(job, rig))
        return false;
    batch->job = job;
    batch->rig = rig;
    batch->frame_count = drive_frame_count(job->params);
    batch->frames = drive_read_frames(job, rig);
    batch->views = rm_alloc(&job->task, rig->count, sizeof *batch->views);
    batch->depths = (struct rm_depth_range){api_number(job->params, "min_depth"),
                                            api_number_or(job->params, "max_depth", INFINITY)};
    batch->cut_for_uint16 = is_uint16(job) && batch->depths.max > LIDAR_KITTI_MAX_M;
    if (batch->cut_for_uint16)
        batch->depths.max = LIDAR_KITTI_MAX_M;
    api_report(job, "sweeps", json_integer((json_int_t)((struct drive *)job->state)->sweep_count));
    if (rig->cameras[0].name[0])
        api_report(job, "cameras", json_object());
    for (size_t i = 0; i < rig->count && rm_ok(&job->task); i++)
        add_view(batch, i);
    return rm_ok(&job->task) && draw_all(batch);
}

const struct api_operation drive_depth = {
    .id = "render_drive_depth",
    .method = "POST",
    .path = "/v1/drives/{name}/depth",
    .help = "Makes a depth image for each given time from the neighbouring sweeps, without the "
            "trails of moving things.",
    .access = API_READ,
    .kind = &drive_kind,
    .references = drive_rig_references,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = drive_camera_params},
            {.type = API_INCLUDE, .fields = drive_frame_params},
            {.type = API_INCLUDE, .fields = drive_window_params},
            {.type = API_INCLUDE, .fields = lidar_dense_params},
            {"occlusion", API_BOOLEAN, .fallback = "false",
             .help = "Also remove the hidden points of the frame's own sweep. Hidden points of "
                     "other sweeps are always removed."},
            {"min_depth", API_NUMBER, "m", .fallback = "0.1", .max = 1e9,
             .help = "Points at this depth or nearer are dropped."},
            {"max_depth", API_NUMBER, "m", .above_min = true, .max = 1e30,
             .help = "Points beyond this depth are dropped."},
            {0}},
    .inputs = drive_camera_inputs,
    .outputs =
        (const struct api_output[]){
            {"depth", true,
             "float32 [frames, h, w]: z or range in metres, or 0. As uint16, metres times 256."},
            {"dense_depth", false, "float32 [frames, h, w]: that with its gaps filled."},
            {"intensity", false, "float32 [frames, h, w], whatever dtype says: of the same point."},
            {"overlay", false,
             "uint8 [frames, h, w, 3]: the points over the drive's photo, red near and blue far."},
            {0}},
    .formats = API_IMAGE_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
};
