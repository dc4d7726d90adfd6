/* Adding frames to a scene. A log entry holds the files as they were sent (frames/parts.c), the
 * `params` if the frames depend on them, and the steps of those frames that were new: always the
 * last. */
#include "api/fusion/frames/batch.h"

#include "api/lidar/lidar.h"
#include "compute/runtime/cores.h"

#include <string.h>
#include <xxhash.h>

/* A mask that leaves a smaller share of its pixels is likely the wrong way round. */
#define LEAST_USUAL_MASK 0.05

static bool decode(struct api_job *job) {
    struct upload *upload = job->decoded = rm_alloc(&job->task, 1, sizeof *upload);
    return upload && fusion_read_parts(job, upload);
}

/* Fills in the step of a new frame, whose `logged_version` is 0, or follows that of a logged one.
 */
static bool add_frame(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *sent,
                      int logged_version, struct rm_step *step) {
    struct rm_frame frame = *sent;
    if ((!sent->scan &&
         !fusion_take_frame(task, &sent->depth, &scene->settings.depth, &frame.depth)) ||
        !(logged_version == 0   ? rm_scene_add(task, scene, &frame, step)
          : logged_version == 1 ? rm_scene_replay_record(task, scene, &frame, &step->record)
                                : rm_scene_replay(task, scene, &frame, step)))
        return false;
    if (frame.depth.data != sent->depth.data)
        rm_free(task, frame.depth.data);
    return true;
}

static uint64_t with_bytes(uint64_t digest, const void *bytes, size_t size) {
    return bytes ? XXH3_64bits_withSeed(bytes, size, digest) : digest;
}

static uint64_t with_camera(uint64_t digest, const struct rm_sensor *camera) {
    struct kernel_sensor packed = rm_kernel_sensor(camera);
    return with_bytes(digest, &packed, sizeof packed);
}

static uint64_t with_sweep(uint64_t digest, const struct rm_lidar_sweep *sweep) {
    const struct rm_cloud *cloud = &sweep->cloud;
    digest = with_bytes(digest, cloud->records, rm_cloud_bytes(cloud));
    return with_bytes(digest, cloud->times, cloud->count * sizeof *cloud->times);
}

static bool make_digest(void *context, size_t index, void *scratch) {
    (void)scratch;
    const struct batch *batch = context;
    struct rm_frame *frame = &batch->frames[index];
    size_t pixels = rm_shape_count(&frame->depth.shape);
    uint64_t digest = 2 * frame->depth.dtype + frame->track;
    digest = frame->scan ? with_sweep(digest, frame->scan)
                         : with_bytes(digest, frame->depth.data, rm_array_bytes(&frame->depth));
    digest = with_bytes(digest, frame->color, 3 * pixels);
    digest = with_bytes(digest, frame->world_from_camera, sizeof(struct rm_mat4));
    digest = with_bytes(digest, batch->times ? &frame->timestamp : NULL, sizeof frame->timestamp);
    digest = with_bytes(digest, frame->mask, pixels);
    digest = with_bytes(digest, frame->first_from_camera, sizeof(struct rm_mat4));
    if (frame->camera)
        digest = with_camera(digest, frame->camera);
    for (size_t i = 0; i < frame->photo_count; i++) {
        const struct rm_photo *photo = &frame->photos[i];
        digest = with_camera(digest, &photo->camera);
        digest = with_bytes(digest, &photo->color_from_depth, sizeof photo->color_from_depth);
        digest = with_bytes(digest, photo->pixels, 3 * rm_pixel_count(&photo->camera));
    }
    frame->digest = digest;
    return true;
}

/* A rig's first camera is tracked, and the others follow it. */
static bool follow_first(struct rm_task *task, const json_t *params, const struct batch *batch) {
    size_t cameras = batch->count / batch->instants;
    bool tracks = api_boolean(params, "track") ||
                  !(api_has(params, "world_from_camera") || api_has(params, "world_from_lidar"));
    struct rm_mat4 *poses = tracks && cameras > 1 ? rm_alloc(task, cameras, sizeof *poses) : NULL;
    for (size_t i = 0; poses && i < cameras; i++) {
        struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&batch->camera_from_lidar[i]);
        poses[i] = rm_mat4_multiply(batch->camera_from_lidar, &lidar_from_camera);
    }
    for (size_t i = 0; i < batch->count; i++) {
        batch->frames[i].track = tracks;
        batch->frames[i].first_from_camera = poses && i % cameras ? &poses[i % cameras] : NULL;
    }
    return rm_ok(task);
}

/* The pose of one of an instant's cameras, from the lidar's or else from the first camera's. */
static struct rm_mat4 camera_pose(const struct batch *batch, size_t camera,
                                  const struct rm_mat4 *given, bool is_lidars) {
    if (!is_lidars && camera == 0)
        return *given;
    struct rm_mat4 world_from_lidar =
        is_lidars ? *given : rm_mat4_multiply(given, batch->camera_from_lidar);
    struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&batch->camera_from_lidar[camera]);
    return rm_mat4_multiply(&world_from_lidar, &lidar_from_camera);
}

/* Gives the frames their poses, timestamps and digests. */
static bool describe_frames(struct api_job *job, size_t first_index, struct batch *batch) {
    struct rm_task *task = &job->task;
    bool is_lidars = api_has(job->params, "world_from_lidar");
    size_t cameras = batch->count / batch->instants, given_count, pose_count = 0;
    const struct rm_mat4 *given =
        api_item_poses(task, job->params, is_lidars ? "world_from_lidar" : "world_from_camera",
                       cameras > 1 ? "instant" : "frame", batch->instants, &given_count);
    struct rm_mat4 *poses = given ? rm_alloc(task, batch->count, sizeof *poses) : NULL;
    if (!rm_ok(task) || !follow_first(task, job->params, batch))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        struct rm_frame *frame = &batch->frames[i];
        size_t instant = i / cameras;
        if (poses && !frame->first_from_camera && (instant < given_count || !frame->track)) {
            const struct rm_mat4 *own = &given[instant < given_count ? instant : 0];
            poses[pose_count] = camera_pose(batch, i % cameras, own, is_lidars);
            frame->world_from_camera = &poses[pose_count++];
        }
        frame->timestamp =
            batch->times ? batch->times[instant] : (double)(first_index + instant * cameras);
    }
    if (!rm_share_items(batch->count, 0, make_digest, batch))
        return rm_fail(task, RM_FULL, "the server is out of memory for the frames' digests");
    return rm_scene_check_poses(task, fusion_scene(job), poses, pose_count);
}

static bool check_repeats(struct rm_task *task, const struct rm_scene *scene, size_t first_index,
                          const struct batch *batch) {
    if (first_index > scene->history.frame_count)
        rm_error_set(&task->error, RM_CONFLICT, "index",
                     "index %zu leaves a gap: the scene has %zu frames, so the next is %zu",
                     first_index, scene->history.frame_count, scene->history.frame_count);
    for (size_t i = 0; i < batch->count && first_index + i < scene->history.frame_count; i++)
        if (scene->history.records[first_index + i].digest != batch->frames[i].digest)
            rm_error_set(&task->error, RM_CONFLICT, "index",
                         "the frame at index %zu was sent before with other pixels, pose or "
                         "timestamp; the next new frame is %zu",
                         first_index + i, scene->history.frame_count);
    return rm_ok(task);
}

/* Plain frames of the scene's own camera replay from their files and records alone. */
static bool needs_params(const json_t *params, const struct batch *batch) {
    for (const struct api_param *row = fusion_frame_camera_params; row->name; row++)
        if (api_has(params, row->name))
            return true;
    return batch->frames->scan;
}

static bool log_frames(struct api_job *job, json_t *params, const struct batch *batch,
                       const struct rm_step *steps, size_t count) {
    struct rm_task *task = &job->task;
    return api_bundle_set(task, &job->entry, "version", json_integer(FUSION_SAVED_VERSION)) &&
           fusion_save_steps(task, steps, count, &job->entry) &&
           fusion_log_parts(task, job->decoded, &job->entry) &&
           (!needs_params(params, batch) ||
            api_bundle_set(task, &job->entry, "params", json_incref(params)));
}

/* One warning stands for all the files of a name. */
static void warn_of_files(struct api_job *job, const struct part_series *series) {
    if (series->warning)
        api_warn(job, "%s", series->warning);
    for (size_t i = 0; i < series->file_count && series->kind != PART_POINTS; i++)
        if (fusion_warn_of_image(job, &series->files[i], &fusion_scene(job)->settings.depth))
            break;
}

static bool warn_of_scan(struct api_job *job, const char *what,
                         const struct rm_frame_record *record) {
    const struct rm_depth_settings *settings = &fusion_scene(job)->settings.depth;
    bool is_doubtful = record->valid_pixels <= record->out_of_range_pixels;
    if (is_doubtful)
        api_warn(job,
                 "most of the scan of %s is outside min_depth and max_depth, %g to %g m; raise "
                 "max_depth, and check that its points are in metres, in the lidar's frame",
                 what, settings->min_depth, settings->max_depth);
    return is_doubtful;
}

static void warn_of_readings(struct api_job *job, size_t first_index, const struct batch *batch) {
    const struct rm_scene *scene = fusion_scene(job);
    for (size_t i = 0; i < batch->count; i++) {
        const struct rm_frame_record *record = &scene->history.records[first_index + i];
        char what[32];
        snprintf(what, sizeof what, "frame %zu", first_index + i);
        if (batch->frames[i].scan
                ? warn_of_scan(job, what, record)
                : fusion_warn_of_readings(job, &scene->settings.depth, what, record->valid_pixels,
                                          record->out_of_range_pixels))
            break;
    }
}

/* Intrinsics are often those of the same camera at another size. */
static bool doubt_size(struct api_job *job, const struct rm_sensor *camera, const char *what) {
    double across = fabs((camera->cx + 0.5) / camera->width - 0.5);
    double down = fabs((camera->cy + 0.5) / camera->height - 0.5);
    if (fmax(across, down) <= 0.2 && fmin(across, down) <= 0.08)
        return false;
    api_warn(job,
             "the %s are %d x %d pixels, but the principal point (%g, %g) suggests that K is for "
             "about %.0f x %.0f; if they were resized, change K to match",
             what, camera->width, camera->height, camera->cx, camera->cy, 2 * camera->cx + 1,
             2 * camera->cy + 1);
    return true;
}

static void doubt_camera(struct api_job *job, const struct rm_frame *frame) {
    const struct rm_depth_settings *settings = &fusion_scene(job)->settings.depth;
    if (!frame->scan &&
        doubt_size(job, frame->camera ? frame->camera : &settings->camera, "frames"))
        return;
    for (size_t i = 0; i < frame->photo_count; i++) {
        double baseline = rm_vec3_length(rm_mat4_column(&frame->photos[i].color_from_depth, 3));
        doubt_size(job, &frame->photos[i].camera, "pictures");
        if (baseline > settings->max_depth)
            api_warn(job,
                     "the pictures' camera is %g m from the sensor that gives depth; check that "
                     "its extrinsic is in metres",
                     baseline);
    }
}

static bool answer(struct api_job *job, size_t first_index, const struct batch *batch) {
    const struct upload *upload = job->decoded;
    const struct fusion_frame_answer *answers = fusion_frame_answers(
        &job->task, &fusion_scene(job)->history, first_index, batch->count, false);
    if (!answers || !fusion_report_frames(job, answers, first_index, batch->count))
        return false;
    for (size_t i = 0; i < upload->count; i++)
        warn_of_files(job, &upload->series[i]);
    if (first_index == 0)
        doubt_camera(job, batch->frames);
    fusion_warn_of_poses(job, first_index, batch->count);
    if (batch->is_skewed)
        api_warn(job, "the scans were not corrected for the lidar's motion, which is unknown; give "
                      "twist, pose_times, or two scans or more with their timestamps");
    if (batch->least_kept < LEAST_USUAL_MASK)
        api_warn(job,
                 "a mask leaves only %.1f%% of its frame: pixels count where it is nonzero, so it "
                 "must be 0 on what is to be left out",
                 100 * batch->least_kept);
    else
        warn_of_readings(job, first_index, batch);
    return rm_ok(&job->task);
}

/* After a failure. A scene without a log cannot be rebuilt, so it keeps the frames that were fused
 * before the failure. */
static void keep_fused_frames(struct api_job *job, size_t frames_before) {
    const struct rm_scene *scene = fusion_scene(job);
    bool grew = scene->history.frame_count > frames_before;
    job->dirty = scene->map.damaged || (grew && !job->transient);
    if (grew && !job->dirty) {
        char *detail = job->task.error.detail;
        size_t used = strlen(detail);
        snprintf(detail + used, sizeof job->task.error.detail - used,
                 ". The scene is not durable, so it keeps the frames before index %zu",
                 scene->history.frame_count);
    }
}

static bool add_batch(struct api_job *job, json_t *params) {
    struct rm_task *task = &job->task;
    struct rm_scene *scene = fusion_scene(job);
    size_t before = scene->history.frame_count;
    size_t first =
        api_has(job->params, "index") ? (size_t)api_integer(job->params, "index") : before;
    struct batch batch;
    if (!fusion_make_batch(task, job->decoded, params, &scene->settings, &batch) ||
        !describe_frames(job, first, &batch) || !check_repeats(task, scene, first, &batch))
        return false;
    struct rm_step *steps = rm_alloc(task, batch.count, sizeof *steps);
    for (size_t i = before - first; i < batch.count && rm_ok(task); i++) {
        job->dirty = true;
        if (add_frame(task, scene, &batch.frames[i], 0, &steps[i]) && i + 1 < batch.count)
            rm_checkpoint(task, (double)(i + 1) / (double)batch.count);
    }
    if (rm_ok(task) && job->dirty && !job->transient)
        log_frames(job, params, &batch, steps + before - first,
                   scene->history.frame_count - before);
    if (rm_ok(task) && answer(job, first, &batch))
        return true;
    keep_fused_frames(job, before);
    return false;
}

static bool run(struct api_job *job) {
    json_t *params = fusion_batch_params(job, job->decoded);
    bool added = params && add_batch(job, params);
    json_decref(params);
    return added;
}

bool fusion_replay_frames(struct rm_task *task, struct rm_scene *scene,
                          const struct api_bundle *entry) {
    size_t count;
    struct rm_step *steps = fusion_load_steps(task, entry, &count);
    const json_t *params = json_object_get(entry->summary, "params");
    struct upload upload;
    struct batch batch;
    if (!fusion_read_logged_parts(task, entry, params, &upload) ||
        !fusion_make_batch(task, &upload, params, &scene->settings, &batch) ||
        !follow_first(task, params, &batch))
        return false;
    if (count > batch.count)
        return rm_fail(task, RM_INVALID, "the scene's log has a damaged entry");
    for (size_t i = 0; i < count && rm_ok(task); i++)
        add_frame(task, scene, &batch.frames[batch.count - count + i],
                  (int)api_integer(entry->summary, "version"), &steps[i]);
    return rm_ok(task);
}

const struct api_operation fusion_add_frames = {
    .id = "add_frames",
    .method = "POST",
    .path = "/v1/scenes/{name}/frames",
    .help = "Fuses depth frames or lidar scans into the scene. Depth frames without a pose are "
            "tracked.",
    .access = API_CHANGE,
    .kind = &fusion_scene_kind,
    .references = (const struct api_reference[]){{"rig", &lidar_rig_kind}, {0}},
    .params =
        (const struct api_param[]){
            {"world_from_camera", API_POSES, "m", .inverse = "camera_from_world",
             .help = "The camera's pose: a single one, one for each frame, or one for each of "
                     "pose_times. Without it, the frames are tracked."},
            {.type = API_INCLUDE, .fields = api_pose_time_params},
            {"track", API_BOOLEAN, .fallback = "false",
             .help = "Treat the poses as first guesses, and track from them. A single pose is the "
                     "first frame's."},
            {"timestamps", API_NUMBERS, "s",
             .help = "The time of each frame. The default is the frame's index."},
            {"index", API_INTEGER, .min = 0, .max = UINT32_MAX,
             .help = "The number of the request's first frame, counted from 0. It makes the "
                     "request safe to repeat."},
            {.type = API_INCLUDE, .fields = fusion_frame_camera_params},
            {.type = API_INCLUDE, .fields = fusion_scan_params},
            {0}},
    .inputs =
        (const struct api_input[]){{"depth", .repeated = true, .suffixed = true, .kind = FILE_IMAGE,
                                    .help = "A depth image, or a stack of them, [n, h, w]. Repeat "
                                            "the part for several frames."},
                                   {"color", .repeated = true, .suffixed = true, .kind = FILE_IMAGE,
                                    .help = "A colour image of any size, one for each frame."},
                                   {"mask", .repeated = true, .suffixed = true, .kind = FILE_IMAGE,
                                    .help = "An image that is nonzero where pixels count. Send one "
                                            "for all frames, or one for each."},
                                   {"points", .repeated = true, .kind = FILE_CLOUD,
                                    .help = "A lidar scan in the lidar's frame, in place of depth. "
                                            "Repeat the part for several scans."},
                                   {0}},
    .decode = decode,
    .run = run,
};
