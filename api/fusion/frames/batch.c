/* Gives each frame its camera, its pixels, its mask and its colour. */
#include "api/fusion/frames/batch.h"

#include "api/lidar/lidar.h"
#include "compute/fusion/scan.h"

/* The key under which the parameters hold the cameras of their rig, by their parts' suffixes. */
#define MOUNTED "rig cameras"
#define MAX_PHOTO_PIXELS (1 << 26)
/* How far the shape of a resized picture may be from its camera's. ScanNet's is 0.4% off. */
#define SHAPE_TOLERANCE 0.02

static const struct api_param color_camera_fields[] = {
    {.type = API_INCLUDE, .fields = api_camera_fields},
    {"color_from_depth", API_POSE, "m", .inverse = "depth_from_color",
     .help = "The transform from the depth camera's frame to the colour camera's. The default is "
             "the identity."},
    {"camera_from_lidar", API_POSE, "m", .inverse = "lidar_from_camera",
     .help = "For lidar scans, in place of color_from_depth: the transform from the lidar's frame "
             "to the colour camera's."},
    {0}};

const struct api_param fusion_frame_camera_params[] = {
    {"camera", API_OBJECT, .fields = api_camera_fields,
     .help = "The camera of this request's depth frames, in place of the scene's. Its size "
             "defaults to that of the frames."},
    {"frame_cameras", API_LIST, .min_count = 1,
     .item = &(const struct api_param){.type = API_OBJECT, .fields = api_camera_fields},
     .help = "One camera for each frame, in place of camera."},
    {"color_camera", API_OBJECT, .fields = color_camera_fields,
     .help = "The camera of the colour images, if they are not registered to the depth frames."},
    {"rig", API_STRING,
     .help = "The name of a stored rig. The parts are then called after its cameras: depth.NAME, "
             "color.NAME and mask.NAME."},
    {0}};

/* A request on its way to frames. */
struct making {
    struct rm_task *task;
    const struct upload *upload;
    const json_t *params, *mounted;
    const struct rm_scene_settings *settings;
    struct batch *batch;
    /* The depth parts of each camera, or the one series of scans. */
    const struct part_series *sources[LIDAR_MAX_CAMERAS];
    size_t source_count;
};

/* As checked parameters have it, with K as one list. */
static json_t *json_mounted(const struct rm_lidar_camera *mounted) {
    const struct rm_sensor *lens = &mounted->camera;
    const double k[9] = {lens->fx, lens->skew, lens->cx, 0, lens->fy, lens->cy, 0, 0, 1};
    json_t *camera = lidar_json_camera(mounted);
    if (!json_object_set_new(camera, "K", api_json_numbers(k, RM_COUNT(k))))
        return camera;
    json_decref(camera);
    return NULL;
}

static bool mount_cameras(struct api_job *job, const struct upload *upload, json_t *mounted) {
    const struct lidar_rig *rig = job->referenced[0];
    for (size_t i = 0; i < upload->count; i++) {
        const struct part_series *series = &upload->series[i];
        if (series->kind == PART_POINTS)
            continue;
        const struct lidar_named_camera *camera = lidar_find_camera(rig, series->camera);
        const char *example = rig->cameras[0].name;
        if (!camera)
            return rm_fail_param(&job->task, "rig",
                                 "the part '%.80s' names no camera of the rig; call it as in "
                                 "'%.*s%s%s'",
                                 series->name, (int)strcspn(series->name, "."), series->name,
                                 *example ? "." : "", example);
        if (json_object_set_new(mounted, series->camera, json_mounted(&camera->mounted)))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for a camera");
    }
    return true;
}

json_t *fusion_batch_params(struct api_job *job, const struct upload *upload) {
    if (!job->referenced[0])
        return json_incref(job->params);
    json_t *params = json_copy(job->params);
    if (json_object_set_new(params, MOUNTED, json_object()))
        rm_fail(&job->task, RM_FULL, "the server is out of memory for the rig's cameras");
    else if (mount_cameras(job, upload, json_object_get(params, MOUNTED)))
        return params;
    json_decref(params);
    return NULL;
}

static bool check_combination(const struct making *making) {
    static const char *const rivals[][2] = {{"camera", "frame_cameras"},
                                            {"rig", "camera"},
                                            {"rig", "frame_cameras"},
                                            {"rig", "color_camera"},
                                            {"world_from_camera", "world_from_lidar"}};
    struct rm_task *task = making->task;
    const struct upload *upload = making->upload;
    for (size_t i = 0; i < RM_COUNT(rivals); i++)
        if (api_has(making->params, rivals[i][0]) && api_has(making->params, rivals[i][1]))
            return rm_fail_param(task, rivals[i][1], "give either %s or %s", rivals[i][0],
                                 rivals[i][1]);
    for (size_t i = 0; i < upload->count; i++) {
        const struct part_series *series = &upload->series[i];
        if (*series->camera && !making->mounted)
            return rm_fail_param(task, "rig", "the part '%.80s' names a camera, so it needs rig",
                                 series->name);
        if (series->kind == PART_MASK && !fusion_find_parts(upload, PART_DEPTH, series->camera))
            return rm_fail_param(task, "mask", "the part '%.80s' has no depth part to mask",
                                 series->name);
    }
    const json_t *color_camera = json_object_get(making->params, "color_camera");
    bool has_scans = fusion_find_parts(upload, PART_POINTS, NULL);
    if (api_has(color_camera, has_scans ? "color_from_depth" : "camera_from_lidar"))
        return rm_fail_param(task, "color_camera",
                             "color_camera takes camera_from_lidar for scans, and "
                             "color_from_depth for depth frames");
    if (!has_scans)
        return !api_has(making->params, "world_from_lidar") || making->mounted ||
               rm_fail_param(task, "world_from_lidar",
                             "world_from_lidar is for points parts or a rig; give "
                             "world_from_camera");
    if (fusion_find_parts(upload, PART_DEPTH, NULL) || api_has(making->params, "camera") ||
        api_has(making->params, "frame_cameras"))
        return rm_fail_param(task, "points",
                             "send scans in another request than depth frames and their cameras");
    return making->mounted || api_has(color_camera, "camera_from_lidar") ||
           !fusion_find_parts(upload, PART_COLOR, NULL) ||
           rm_fail_param(task, "color_camera",
                         "a scan's color needs a color_camera with camera_from_lidar, or a rig");
}

static bool count_frames(struct making *making) {
    const struct upload *upload = making->upload;
    for (size_t i = 0; i < upload->count && making->source_count < LIDAR_MAX_CAMERAS; i++)
        if (upload->series[i].kind == PART_DEPTH || upload->series[i].kind == PART_POINTS)
            making->sources[making->source_count++] = &upload->series[i];
    if (!making->source_count)
        return rm_fail_param(making->task, "depth",
                             "'depth' is missing; send it as the body, or as a part of that name, "
                             "or send a lidar's scans as points parts. Formats: %s",
                             format_list(FILE_IMAGE).text);
    const struct part_series *first = making->sources[0];
    const char *noun = first->kind == PART_POINTS ? "parts" : "frames";
    for (size_t i = 0; i < upload->count; i++) {
        const struct part_series *series = &upload->series[i];
        bool is_mask = series->kind == PART_MASK;
        if (series->count != first->count && !(is_mask && series->count == 1))
            return rm_fail(making->task, RM_INVALID,
                           "there are %zu %s %s and %zu %s frames; send one for each%s",
                           first->count, first->name, noun, series->count, series->name,
                           is_mask ? ", or one for all" : "");
    }
    size_t cameras = json_array_size(json_object_get(making->params, "frame_cameras"));
    if (cameras && cameras != first->count)
        return rm_fail_param(making->task, "frame_cameras",
                             "there are %zu frames and %zu frame_cameras; give one a frame",
                             first->count, cameras);
    making->batch->instants = first->count;
    making->batch->count = first->count * making->source_count;
    return true;
}

static struct part_item item_of(const struct part_series *series, size_t instant) {
    return series->items[series->count > 1 ? instant : 0];
}

static struct rm_array pixels_of(const struct part_series *series, size_t instant) {
    struct part_item item = item_of(series, instant);
    return image_at(item.file, item.index);
}

static const struct rm_sensor *camera_of(const struct making *making,
                                         const struct rm_frame *frame) {
    return frame->camera ? frame->camera : &making->settings->depth.camera;
}

static struct rm_mat4 extrinsic_of(const struct making *making, const struct part_series *series) {
    const json_t *camera = json_object_get(making->mounted, series->camera);
    return api_matrix(json_object_get(camera, "camera_from_lidar"));
}

static bool set_camera(const struct making *making, const struct part_series *depth, size_t instant,
                       struct rm_frame *frame) {
    struct rm_task *task = making->task;
    const struct rm_scene_settings *settings = making->settings;
    const struct image *file = item_of(depth, instant).file;
    const json_t *each = json_object_get(making->params, "frame_cameras");
    const json_t *given = making->mounted ? json_object_get(making->mounted, depth->camera)
                          : each          ? json_array_get(each, instant)
                                          : json_object_get(making->params, "camera");
    if (given) {
        struct rm_sensor *camera = rm_alloc(task, 1, sizeof *camera);
        if (!camera ||
            !fusion_read_camera(task, given, (size_t[]){file->height, file->width}, camera) ||
            !fusion_check_depth_camera(task, camera, &settings->depth) ||
            !fusion_check_sight(task, camera, settings->depth.max_depth, settings->voxel_size))
            return false;
        frame->camera = camera;
    } else if (settings->depth.lacks_camera) {
        return rm_fail_param(task, "camera",
                             "this scene was made for a lidar, so depth frames need camera or rig; "
                             "send scans as points parts");
    }
    const struct part_series *mask = fusion_find_parts(making->upload, PART_MASK, depth->camera);
    return fusion_check_image_size(task, file, camera_of(making, frame)) &&
           (!mask ||
            fusion_check_image_size(task, item_of(mask, instant).file, camera_of(making, frame)));
}

/* The camera as it takes a picture of that size. */
static bool fit_camera(struct rm_task *task, const struct image *picture, bool is_own,
                       struct rm_sensor *camera) {
    double across = (double)picture->width / camera->width;
    double down = (double)picture->height / camera->height;
    if (picture->width * picture->height > MAX_PHOTO_PIXELS)
        return rm_fail(task, RM_TOO_LARGE, "%s is %zu x %zu pixels, past the limit of %d million",
                       picture->what, picture->width, picture->height, MAX_PHOTO_PIXELS / 1000000);
    if (fabs(across / down - 1) > SHAPE_TOLERANCE)
        return rm_fail_param(
            task, "color",
            "%s has the wrong size: it is %zu x %zu pixels and its camera is %d x %d "
            "(width x height), which is another shape; %s",
            picture->what, picture->width, picture->height, camera->width, camera->height,
            is_own ? "the intrinsics must be those of these pictures"
                   : "register it to the depth camera, or give its color_camera");
    if (across != 1 || down != 1)
        *camera = rm_sensor_resized(camera, (int)picture->width, (int)picture->height);
    return true;
}

/* A frame takes its own camera's picture, or else those of a rig's cameras that send no depth. */
static bool colors_frame(const struct making *making, const struct part_series *color,
                         const struct part_series *source) {
    const struct upload *upload = making->upload;
    if (color->kind != PART_COLOR)
        return false;
    if (source->kind == PART_DEPTH && fusion_find_parts(upload, PART_COLOR, source->camera))
        return !strcmp(color->camera, source->camera);
    return !fusion_find_parts(upload, PART_DEPTH, color->camera);
}

static bool place_photo(const struct making *making, const struct part_series *color, size_t source,
                        size_t instant, struct rm_photo *photo) {
    const struct batch *batch = making->batch;
    const struct part_series *depth = making->sources[source];
    const struct image *picture = item_of(color, instant).file;
    const json_t *given = json_object_get(making->params, "color_camera");
    *photo = (struct rm_photo){
        .camera = *camera_of(making, &batch->frames[instant * making->source_count + source]),
        .color_from_depth = api_matrix(json_object_get(given, "color_from_depth"))};
    if (depth->kind == PART_POINTS || strcmp(color->camera, depth->camera) != 0) {
        if (making->mounted)
            given = json_object_get(making->mounted, color->camera);
        struct rm_mat4 color_from_lidar = api_matrix(json_object_get(given, "camera_from_lidar"));
        struct rm_mat4 lidar_from_depth = rm_mat4_inverse(&batch->camera_from_lidar[source]);
        photo->color_from_depth = rm_mat4_multiply(&color_from_lidar, &lidar_from_depth);
    }
    if (given &&
        !fusion_read_named_camera(making->task, given, "color_camera",
                                  (size_t[]){picture->height, picture->width}, &photo->camera))
        return false;
    if (photo->camera.model == SENSOR_ORTHOGRAPHIC)
        return rm_fail_param(making->task, "color_camera",
                             "a color camera's rays must meet in a point, and an orthographic "
                             "one's are parallel");
    return fit_camera(making->task, picture, given, &photo->camera);
}

/* Everything that the files' headers decide. */
static bool place_frame(const struct making *making, size_t source, size_t instant) {
    const struct upload *upload = making->upload;
    const struct part_series *depth = making->sources[source];
    struct rm_frame *frame = &making->batch->frames[instant * making->source_count + source];
    if (depth->kind == PART_DEPTH && !set_camera(making, depth, instant, frame))
        return false;
    struct rm_photo *photos = NULL;
    for (size_t i = 0; i < upload->count; i++) {
        if (!colors_frame(making, &upload->series[i], depth))
            continue;
        if (!photos &&
            !(frame->photos = photos = rm_alloc(making->task, upload->count - i, sizeof *photos)))
            return false;
        if (!place_photo(making, &upload->series[i], source, instant,
                         &photos[frame->photo_count++]))
            return false;
    }
    return true;
}

static const uint8_t *mask_bytes(const struct making *making, struct part_item mask) {
    size_t count = mask.file->width * mask.file->height, kept = 0;
    const float *values = image_valid_pixels(making->task, mask.file, mask.file, mask.index);
    uint8_t *bytes = rm_alloc(making->task, count, 1);
    if (!bytes)
        return NULL;
    for (size_t i = 0; i < count; i++)
        kept += bytes[i] = fabsf(values[i]) > 0;
    making->batch->least_kept = fmin(making->batch->least_kept, (double)kept / (double)count);
    return bytes;
}

static bool is_registered(const struct making *making, const struct part_series *color,
                          const struct part_series *depth, const struct rm_frame *frame) {
    const struct rm_sensor *camera = camera_of(making, frame);
    return depth->kind == PART_DEPTH && !strcmp(color->camera, depth->camera) &&
           !api_has(making->params, "color_camera") &&
           frame->photos->camera.width == camera->width &&
           frame->photos->camera.height == camera->height;
}

static bool fill_frame(const struct making *making, size_t source, size_t instant) {
    const struct upload *upload = making->upload;
    const struct part_series *depth = making->sources[source];
    struct rm_frame *frame = &making->batch->frames[instant * making->source_count + source];
    struct rm_photo *photo = (struct rm_photo *)frame->photos;
    for (const struct part_series *color = upload->series; color < upload->series + upload->count;
         color++) {
        if (!colors_frame(making, color, depth))
            continue;
        photo++->pixels = pixels_of(color, instant).data;
        if (is_registered(making, color, depth, frame)) {
            frame->color = frame->photos->pixels;
            frame->photo_count = 0;
        }
    }
    if (depth->kind == PART_POINTS)
        return true;
    frame->depth = pixels_of(depth, instant);
    const struct part_series *mask = fusion_find_parts(upload, PART_MASK, depth->camera);
    if (mask)
        frame->mask = instant && mask->count == 1 ? making->batch->frames[source].mask
                                                  : mask_bytes(making, item_of(mask, instant));
    return fusion_check_depth_steps(making->task, item_of(depth, instant).file,
                                    &making->settings->depth) &&
           rm_ok(making->task);
}

static bool read_timestamps(struct rm_task *task, const json_t *params, struct batch *batch) {
    size_t count = api_numbers(params, "timestamps", NULL, 0);
    if (!api_has(params, "timestamps"))
        return true;
    if (count != batch->instants)
        return rm_fail_param(
            task, "timestamps", "there are %zu %s and %zu timestamps; give one for each",
            batch->instants, batch->count > batch->instants ? "instants" : "frames", count);
    if ((batch->times = rm_alloc(task, count, sizeof *batch->times)))
        api_numbers(params, "timestamps", batch->times, count);
    return batch->times;
}

bool fusion_make_batch(struct rm_task *task, const struct upload *upload, const json_t *params,
                       const struct rm_scene_settings *settings, struct batch *batch) {
    *batch = (struct batch){.least_kept = 1};
    struct making making = {task,     upload, params,           json_object_get(params, MOUNTED),
                            settings, batch,  .source_count = 0};
    if (!count_frames(&making) || !check_combination(&making) ||
        !read_timestamps(task, params, batch))
        return false;
    size_t sources = making.source_count;
    bool has_scans = making.sources[0]->kind == PART_POINTS;
    batch->frames = rm_alloc_zeroed(task, batch->count, sizeof *batch->frames);
    batch->camera_from_lidar = rm_alloc(task, sources, sizeof *batch->camera_from_lidar);
    for (size_t i = 0; i < sources && rm_ok(task); i++)
        batch->camera_from_lidar[i] =
            has_scans ? rm_scan_camera_from_lidar() : extrinsic_of(&making, making.sources[i]);
    for (size_t i = 0; i < batch->count && rm_ok(task); i++)
        place_frame(&making, i % sources, i / sources);
    if (!rm_ok(task) || !fusion_decode_parts(task, upload))
        return false;
    for (size_t i = 0; i < batch->count && rm_ok(task); i++)
        fill_frame(&making, i % sources, i / sources);
    return rm_ok(task) && (!has_scans || fusion_make_scans(task, making.sources[0], params,
                                                           &settings->depth.lidar, batch));
}
