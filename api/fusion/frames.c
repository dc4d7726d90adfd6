/* Adding frames to a scene. A log entry holds the files as they were sent, "depth/N" and "color/N",
 * and the records of those frames that were new: always the last. */
#include "api/fusion/binding.h"

#include "compute/runtime/cores.h"

#include <string.h>
#include <xxhash.h>

/* The depth or the colour files, each with one frame or a stack of them. */
struct files {
    const char *part;
    enum image_use use;
    size_t count;
    struct image *images; /* some are decoded only once their size has been checked */
};

struct upload {
    struct files depth, color;
};

struct batch {
    size_t count;
    struct rm_frame *frames; /* their depth as it was sent */
    struct rm_mat4 *poses;   /* none, one, or one a frame */
    size_t pose_count;
    bool has_timestamps;
};

static const struct upload no_files = {{"depth", .use = IMAGE_DEPTH},
                                       {"color", .use = IMAGE_PHOTO}};

/* On entry, only the `bytes` of each image are set. */
static bool read_headers(struct rm_task *task, const struct files *files) {
    for (size_t i = 0; i < files->count && rm_ok(task); i++) {
        struct image *image = &files->images[i];
        const char *what = files->count > 1 ? rm_format(task, "%s part %zu", files->part, i + 1)
                           : files->use == IMAGE_DEPTH ? "the depth frame"
                                                       : "the color frame";
        if (what && (i == 0 || rm_may_go_on(task)))
            read_image_header(task, image->bytes, what, files->use, image);
    }
    return rm_ok(task);
}

/* Decodes the files that are still to do. Without a camera to check their sizes against, it leaves
 * those that may not be decoded unchecked. */
static bool decode_pixels(struct rm_task *task, const struct upload *upload,
                          const struct rm_sensor *camera) {
    const struct files *both[] = {&upload->depth, &upload->color};
    struct image **chosen =
        rm_alloc(task, upload->depth.count + upload->color.count, sizeof(struct image *));
    size_t count = 0;
    for (size_t kind = 0; kind < RM_COUNT(both); kind++)
        for (size_t i = 0, unusual_pixels = 0; i < both[kind]->count && rm_ok(task); i++) {
            struct image *image = &both[kind]->images[i];
            if ((camera ? fusion_check_image_size(task, image, camera)
                        : image_may_decode_unchecked(image, &unusual_pixels)) &&
                !image->is_read)
                chosen[count++] = image;
        }
    return read_images_pixels(task, chosen, count);
}

static bool read_parts(struct api_job *job, struct files *files) {
    files->images = rm_alloc(&job->task, api_file_count(job, files->part), sizeof *files->images);
    if (!files->images)
        return false;
    for (size_t i = 0; i < job->file_count; i++)
        if (!strcmp(job->files[i].name, files->part))
            files->images[files->count++].bytes = job->files[i].bytes;
    return read_headers(&job->task, files);
}

static bool decode(struct api_job *job) {
    struct upload *upload = job->decoded = rm_alloc(&job->task, 1, sizeof *upload);
    if (!upload)
        return false;
    *upload = no_files;
    return read_parts(job, &upload->depth) && read_parts(job, &upload->color) &&
           decode_pixels(&job->task, upload, NULL);
}

/* Checks the files, and returns how many frames they hold. */
static size_t finish_files(struct rm_task *task, const struct files *files,
                           const struct rm_depth_settings *settings) {
    size_t frames = 0;
    for (size_t i = 0; i < files->count && rm_ok(task); i++)
        if (fusion_finish_image(task, &files->images[i], settings))
            frames += files->images[i].count;
    return frames;
}

static bool split_frames(struct rm_task *task, const struct upload *upload,
                         const struct rm_depth_settings *settings, struct batch *batch) {
    const struct files *depth = &upload->depth, *color = &upload->color;
    if (!decode_pixels(task, upload, &settings->camera))
        return false;
    *batch = (struct batch){.count = finish_files(task, depth, settings)};
    size_t pictures = finish_files(task, color, settings);
    if (color->count && pictures != batch->count)
        return rm_fail(task, RM_INVALID,
                       "there are %zu depth frames and %zu color frames; send one for each",
                       batch->count, pictures);
    if (!(batch->frames = rm_alloc_zeroed(task, batch->count, sizeof *batch->frames)))
        return false;
    for (size_t i = 0, frame = 0; i < depth->count; i++)
        for (size_t k = 0; k < depth->images[i].count; k++)
            batch->frames[frame++].depth = image_at(&depth->images[i], k);
    for (size_t i = 0, frame = 0; i < color->count; i++)
        for (size_t k = 0; k < color->images[i].count; k++)
            batch->frames[frame++].color = image_at(&color->images[i], k).data;
    return true;
}

static bool add_frame(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *sent,
                      const struct rm_frame_record *known) {
    struct rm_frame frame = *sent;
    if (!fusion_take_frame(task, &sent->depth, &scene->settings.depth, &frame.depth) ||
        !rm_scene_add(task, scene, &frame, known))
        return false;
    if (frame.depth.data != sent->depth.data)
        rm_free(task, frame.depth.data);
    return true;
}

static bool make_digest(void *context, size_t index, void *scratch) {
    (void)scratch;
    const struct batch *batch = context;
    struct rm_frame *frame = &batch->frames[index];
    uint64_t digest = XXH3_64bits_withSeed(frame->depth.data, rm_array_bytes(&frame->depth),
                                           2 * frame->depth.dtype + frame->track);
    if (frame->color)
        digest =
            XXH3_64bits_withSeed(frame->color, 3 * rm_shape_count(&frame->depth.shape), digest);
    if (frame->world_from_camera)
        digest = XXH3_64bits_withSeed(frame->world_from_camera, sizeof(struct rm_mat4), digest);
    if (batch->has_timestamps)
        digest = XXH3_64bits_withSeed(&frame->timestamp, sizeof frame->timestamp, digest);
    frame->digest = digest;
    return true;
}

/* Gives the frames their poses, timestamps and digests. */
static bool describe_frames(struct api_job *job, size_t first_index, struct batch *batch) {
    struct rm_task *task = &job->task;
    const json_t *times = json_object_get(job->params, "timestamps");
    if (times && json_array_size(times) != batch->count)
        return rm_fail_param(task, "timestamps",
                             "there are %zu frames and %zu timestamps; give one a frame",
                             batch->count, json_array_size(times));
    batch->poses = api_item_poses(task, job->params, "world_from_camera", "frame", batch->count,
                                  &batch->pose_count);
    if (!rm_ok(task))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        struct rm_frame *frame = &batch->frames[i];
        frame->track = !batch->poses || api_boolean(job->params, "track");
        if (i < batch->pose_count)
            frame->world_from_camera = &batch->poses[i];
        else if (!frame->track)
            frame->world_from_camera = batch->poses;
        frame->timestamp =
            times ? json_number_value(json_array_get(times, i)) : (double)(first_index + i);
    }
    batch->has_timestamps = times != NULL;
    if (!rm_share_items(batch->count, 0, make_digest, batch))
        return rm_fail(task, RM_FULL, "the server is out of memory for the frames' digests");
    return rm_scene_check_poses(task, fusion_scene(job), batch->poses, batch->pose_count);
}

static bool check_repeats(struct rm_task *task, const struct rm_scene *scene, size_t first_index,
                          const struct batch *batch) {
    if (first_index > scene->frame_count)
        rm_error_set(&task->error, RM_CONFLICT, "index",
                     "index %zu leaves a gap: the scene has %zu frames, so the next is %zu",
                     first_index, scene->frame_count, scene->frame_count);
    for (size_t i = 0; i < batch->count && first_index + i < scene->frame_count; i++)
        if (scene->records[first_index + i].digest != batch->frames[i].digest)
            rm_error_set(&task->error, RM_CONFLICT, "index",
                         "the frame at index %zu was sent before with other pixels, pose or "
                         "timestamp; the next new frame is %zu",
                         first_index + i, scene->frame_count);
    return rm_ok(task);
}

static bool log_files(struct api_job *job, const struct files *files) {
    for (size_t i = 0; i < files->count && rm_ok(&job->task); i++) {
        struct rm_bytes bytes = files->images[i].bytes;
        api_bundle_attach(&job->task, &job->entry, rm_format(&job->task, "%s/%zu", files->part, i),
                          (struct rm_array){RM_UINT8, RM_SHAPE(bytes.size), (void *)bytes.data});
    }
    return rm_ok(&job->task);
}

static bool log_frames(struct api_job *job, const struct rm_frame_record *records, size_t count) {
    const struct upload *upload = job->decoded;
    return api_bundle_set(&job->task, &job->entry, "version", json_integer(FUSION_SAVED_VERSION)) &&
           api_bundle_set(&job->task, &job->entry, "follows_change", json_true()) &&
           fusion_save_records(&job->task, records, count, &job->entry) &&
           log_files(job, &upload->depth) && log_files(job, &upload->color);
}

/* One warning stands for all the files of a recording. */
static void warn_of_files(struct api_job *job, const struct files *files) {
    for (size_t i = 0; i < files->count; i++)
        if (fusion_warn_of_image(job, &files->images[i], &fusion_scene(job)->settings.depth))
            break;
}

static bool answer(struct api_job *job, size_t first_index, size_t count) {
    const struct rm_scene *scene = fusion_scene(job);
    const struct rm_frame_record *records = scene->records + first_index;
    if (!fusion_report_records(job, records, first_index, count))
        return false;
    const struct upload *upload = job->decoded;
    warn_of_files(job, &upload->depth);
    warn_of_files(job, &upload->color);
    for (size_t i = 0; i < count; i++) {
        char what[32];
        snprintf(what, sizeof what, "frame %zu", first_index + i);
        if (fusion_warn_of_readings(job, &scene->settings.depth, what, records[i].valid_pixels,
                                    records[i].out_of_range_pixels))
            break;
    }
    return rm_ok(&job->task);
}

/* After a failure. A scene without a log cannot be rebuilt, so it keeps the frames that were fused
 * before the failure. */
static void keep_fused_frames(struct api_job *job, size_t frames_before) {
    const struct rm_scene *scene = fusion_scene(job);
    bool grew = scene->frame_count > frames_before;
    job->dirty = scene->map.damaged || (grew && !job->transient);
    if (grew && !job->dirty) {
        char *detail = job->task.error.detail;
        size_t used = strlen(detail);
        snprintf(detail + used, sizeof job->task.error.detail - used,
                 ". The scene is not durable, so it keeps the frames before index %zu",
                 scene->frame_count);
    }
}

static bool run(struct api_job *job) {
    struct rm_task *task = &job->task;
    struct rm_scene *scene = fusion_scene(job);
    size_t before = scene->frame_count;
    size_t first =
        api_has(job->params, "index") ? (size_t)api_integer(job->params, "index") : before;
    struct batch batch;
    if (!split_frames(task, job->decoded, &scene->settings.depth, &batch) ||
        !describe_frames(job, first, &batch) || !check_repeats(task, scene, first, &batch))
        return false;
    for (size_t i = before - first; i < batch.count && rm_ok(task); i++) {
        job->dirty = true;
        if (add_frame(task, scene, &batch.frames[i], NULL) && i + 1 < batch.count)
            rm_checkpoint(task, (double)(i + 1) / (double)batch.count);
    }
    if (rm_ok(task) && job->dirty && !job->transient)
        log_frames(job, scene->records + before, scene->frame_count - before);
    if (rm_ok(task) && answer(job, first, batch.count))
        return true;
    keep_fused_frames(job, before);
    return false;
}

static bool read_logged(struct rm_task *task, const struct api_bundle *entry, struct files *files) {
    files->images = rm_alloc(task, entry->count, sizeof *files->images);
    while (rm_ok(task)) {
        const char *name = rm_format(task, "%s/%zu", files->part, files->count);
        const struct rm_array *file = name ? api_bundle_find(entry, name) : NULL;
        if (!file)
            break;
        files->images[files->count++].bytes = (struct rm_bytes){file->data, rm_array_bytes(file)};
    }
    return read_headers(task, files);
}

bool fusion_replay_frames(struct rm_task *task, void *state, const struct api_bundle *entry) {
    struct rm_scene *scene = ((struct fusion_state *)state)->scene;
    size_t count;
    const struct rm_frame_record *records = fusion_load_records(task, entry, &count);
    struct upload upload = no_files;
    struct batch batch;
    if (!read_logged(task, entry, &upload.depth) || !read_logged(task, entry, &upload.color) ||
        !split_frames(task, &upload, &scene->settings.depth, &batch))
        return false;
    if (api_integer(entry->summary, "version") != FUSION_SAVED_VERSION || count > batch.count)
        return rm_fail(task, RM_INVALID, "the scene's log has a damaged entry");
    for (size_t i = 0; i < batch.count; i++)
        batch.frames[i].averages_only = !api_boolean(entry->summary, "follows_change");
    for (size_t i = 0; i < count && rm_ok(task); i++)
        add_frame(task, scene, &batch.frames[batch.count - count + i], &records[i]);
    return rm_ok(task);
}

const struct api_operation fusion_add_frames = {
    .id = "add_frames",
    .method = "POST",
    .path = "/v1/scenes/{name}/frames",
    .help = "Tracks depth frames, or takes their poses as given, and fuses them.",
    .access = API_CHANGE,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"world_from_camera", API_POSES, "m", .inverse = "camera_from_world",
             .help = "One pose, one a frame, or one for each of pose_times. Without it, frames are "
                     "tracked."},
            {.type = API_INCLUDE, .fields = api_pose_time_params},
            {"track", API_BOOLEAN, .fallback = "false",
             .help = "Takes the poses as first guesses. A single one is the first frame's."},
            {"timestamps", API_NUMBERS, "s", .help = "One a frame; by default its index."},
            {"index", API_INTEGER, .min = 0, .max = UINT32_MAX,
             .help = "The first frame's number. With it, sending frames again is harmless."},
            {0}},
    .inputs =
        (const struct api_input[]){{"depth", .required = true, .repeated = true, .kind = FILE_IMAGE,
                                    .help = "A depth frame, or an array of them, [n, h, w]."},
                                   {"color", .repeated = true, .kind = FILE_IMAGE,
                                    .help = "For each frame, a picture from the same camera."},
                                   {0}},
    .decode = decode,
    .run = run,
};
