/* Scenes as a kind of resource. A saved scene has `version`, `settings` and, once it has frames:
 * the arrays of saved_map.c and saved_history.c. */
#include "api/fusion/binding.h"

#include "compute/tracking/learning.h"

#include <stdlib.h>
#include <string.h>

static struct rm_scene *load_scene(struct rm_task *task, const struct api_bundle *saved,
                                   const struct rm_scene_settings *settings) {
    struct rm_scene *scene = rm_scene_new(task, settings);
    if (scene && fusion_load_map(task, saved, settings, &scene->map) &&
        fusion_load_history(task, saved, scene))
        return scene;
    rm_scene_free(scene);
    return NULL;
}

static void destroy(void *opaque) {
    struct fusion_state *state = opaque;
    if (!state)
        return;
    rm_scene_free(state->scene);
    free(state->settings);
    free(state);
}

/* Scenes stored by version 0.1.0 have no typical_depth. They were fused with 2 m, whatever their
 * noise, and their logs must replay to the same voxels. */
static json_t *read_stored_settings(struct rm_task *task, const json_t *stored,
                                    struct rm_scene_settings *settings) {
    json_t *given = json_deep_copy(stored), *tracker = json_object_get(given, "tracker");
    bool failed = !given || (json_is_object(tracker) && !api_has(tracker, "typical_depth") &&
                             json_object_set_new(tracker, "typical_depth", json_real(2)));
    if (failed)
        rm_fail(task, RM_FULL, "the server is out of memory");
    json_t *checked = failed ? NULL : fusion_read_scene_settings(task, given, settings);
    json_decref(given);
    return checked;
}

static bool has_known_version(const struct api_bundle *bundle) {
    json_int_t version = api_integer(bundle->summary, "version");
    return version >= 1 && version <= FUSION_SAVED_VERSION;
}

static bool apply(struct rm_task *task, void *state, const struct api_bundle *entry) {
    struct rm_scene *scene = ((struct fusion_state *)state)->scene;
    if (!has_known_version(entry))
        return rm_fail(task, RM_INVALID,
                       "the scene's log has an entry that is damaged, or is from a later release");
    return (api_bundle_find(entry, "replaced") ? fusion_replay_poses
                                               : fusion_replay_frames)(task, scene, entry);
}

static void *load(struct rm_task *task, const struct api_bundle *saved) {
    const json_t *given = json_object_get(saved->summary, "settings");
    if (!has_known_version(saved) || !json_is_object(given)) {
        rm_fail(task, RM_INVALID, "this is not a saved scene of version 1 to %d",
                FUSION_SAVED_VERSION);
        return NULL;
    }
    struct rm_scene_settings settings;
    json_t *checked = read_stored_settings(task, given, &settings);
    struct fusion_state *state = checked ? rm_alloc_lasting(task, 1, sizeof *state) : NULL;
    if (state && !(state->settings = json_dumps(checked, JSON_COMPACT)))
        rm_fail(task, RM_FULL, "the server is out of memory");
    json_decref(checked);
    if (state && (state->scene = load_scene(task, saved, &settings)))
        return state;
    destroy(state);
    return NULL;
}

/* A second copy of a scene that fills much of the device would starve the read that it is for. */
static void *clone_state(struct rm_task *task, const void *opaque) {
    const struct fusion_state *original = opaque;
    if (rm_scene_bytes(original->scene) > rm_task_device(task)->budget_bytes / 4)
        rm_fail(task, RM_FULL, "the scene is too large for a second copy on the device");
    struct fusion_state *state = rm_alloc_lasting(task, 1, sizeof *state);
    if (state && !(state->settings = strdup(original->settings)))
        rm_fail(task, RM_FULL, "the server is out of memory");
    if (state && (state->scene = rm_scene_clone(task, original->scene)))
        return state;
    destroy(state);
    return NULL;
}

static bool save(struct rm_task *task, const void *opaque, struct api_bundle *saved) {
    const struct fusion_state *state = opaque;
    api_bundle_set(task, saved, "version", json_integer(FUSION_SAVED_VERSION));
    api_bundle_set(task, saved, "settings", json_loads(state->settings, 0, NULL));
    if (state->scene->history.frame_count && fusion_save_history(task, state->scene, saved))
        fusion_save_map(task, &state->scene->map, saved);
    return rm_ok(task);
}

static size_t size(const void *state) {
    return rm_scene_bytes(((const struct fusion_state *)state)->scene);
}

static json_t *describe(const void *opaque) {
    const struct fusion_state *state = opaque;
    const struct rm_scene *scene = state->scene;
    struct rm_mat4 pose = rm_scene_pose(scene);
    json_t *description = json_loads(state->settings, 0, NULL);
    const struct rm_history *history = &scene->history;
    struct rm_tracker_state learnt = rm_tracker_state(history, &scene->settings);
    json_t *progress = json_pack(
        "{s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:{s:f, s:f, s:f}, s:o}", "camera",
        api_json_camera(&scene->settings.depth.camera), "frames", (json_int_t)history->frame_count,
        "lost_frames", (json_int_t)history->lost_count, "keyframes",
        (json_int_t)rm_keyframe_count(history), "loops", (json_int_t)history->loops,
        "unfused_keyframes", (json_int_t)rm_scene_unfused(scene), "history_bytes",
        (json_int_t)rm_history_bytes(history), "rolling_shutter", learnt.shutter, "measured_noise",
        "floor", learnt.noise.floor, "growth", learnt.noise.growth, "grey", learnt.color_noise,
        "world_from_camera", api_json_matrix(&pose, 4));
    if (json_object_update_new(description, progress) == 0 &&
        fusion_describe_map(&scene->map, description))
        return description;
    json_decref(description);
    return NULL;
}

const struct api_kind fusion_scene_kind = {.collection = "scenes",
                                           .noun = "scene",
                                           .load = load,
                                           .apply = apply,
                                           .save = save,
                                           .clone = clone_state,
                                           .size = size,
                                           .describe = describe,
                                           .destroy = destroy};

/* A sample frame gives the camera the size that it lacks. */
static bool read_sample_frame(struct api_job *job, struct image *frame) {
    json_t *camera = json_object_get(job->params, "camera");
    if (!read_image_header(&job->task, api_file(job, "depth", 0)->bytes, "the depth frame",
                           IMAGE_DEPTH, frame))
        return false;
    return !camera ||
           !json_object_update_missing_new(
               camera,
               json_pack("{s:i, s:i}", "width", (int)frame->width, "height", (int)frame->height)) ||
           rm_fail(&job->task, RM_FULL, "the server is out of memory for a camera");
}

static bool decode_creation(struct api_job *job) {
    struct rm_task *task = &job->task;
    job->transient = !api_boolean(job->params, "durable");
    struct image frame = {0};
    if (!fusion_apply_calibration(job) ||
        (api_file(job, "depth", 0) && !read_sample_frame(job, &frame)))
        return false;
    json_t *given = json_object();
    const char *name;
    json_t *value;
    json_object_foreach(job->params, name, value) {
        if (api_find_param(fusion_scene_params, name) && json_object_set(given, name, value))
            rm_fail(task, RM_FULL, "the server is out of memory");
    }
    struct rm_scene_settings settings;
    json_t *checked = fusion_read_scene_settings(task, given, &settings);
    json_decref(given);
    return checked && api_bundle_set(task, &job->entry, "settings", checked) &&
           (!frame.format || fusion_finish_image(task, &frame, &settings.depth)) &&
           api_bundle_set(task, &job->entry, "version", json_integer(FUSION_SAVED_VERSION));
}

const struct api_operation fusion_create_scene = {
    .id = "create_scene",
    .method = "PUT",
    .path = "/v1/scenes/{name}",
    .help = "Creates an empty scene. It needs no bounds, and grows with what the sensor sees.",
    .access = API_CREATE,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = fusion_scene_params},
            {.type = API_INCLUDE, .fields = calibration_params},
            {"durable", API_BOOLEAN, .fallback = "true",
             .help = "Store the scene. With false nothing is written to the store, and the scene "
                     "is lost with its device or server."},
            {0}},
    .inputs =
        (const struct api_input[]){API_CALIBRATION_INPUT,
                                   {"depth", .kind = FILE_IMAGE,
                                    .help = "A sample frame, which gives the camera's image size "
                                            "or is checked against it. It is not fused."},
                                   {0}},
    .decode = decode_creation,
};
