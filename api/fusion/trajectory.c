/* Reading a scene's poses, and replacing them. The log entry of a replacement has the frames'
 * numbers, `replaced`, and their `poses`. */
#include "api/fusion/binding.h"

#include "api/core/growing.h"
#include "api/fusion/rows.h"
#include "compute/geometry/trajectory.h"
#include "compute/tracking/loops.h"
#include "compute/tracking/placing.h"

#include <string.h>

struct path {
    size_t first, count;
    const struct fusion_frame_answer *frames;
};

static bool report_loops(struct api_job *job, const struct rm_history *history) {
    size_t count;
    uint32_t(*loops)[2] = rm_closed_loops(&job->task, history, &count);
    json_t *list = loops ? json_array() : NULL;
    for (size_t i = 0; list && i < count; i++)
        json_array_append_new(list,
                              json_pack("[II]", (json_int_t)loops[i][0], (json_int_t)loops[i][1]));
    return loops && api_report(job, "loops", list);
}

static bool run(struct api_job *job) {
    const struct rm_scene *scene = fusion_scene(job);
    struct path *path = job->decoded = rm_alloc(&job->task, 1, sizeof *path);
    if (!path)
        return false;
    path->first = RM_MIN((size_t)api_integer(job->params, "first"), scene->history.frame_count);
    path->count = scene->history.frame_count - path->first;
    if (api_has(job->params, "count"))
        path->count = RM_MIN(path->count, (size_t)api_integer(job->params, "count"));
    path->frames =
        fusion_frame_answers(&job->task, &scene->history, path->first, path->count, true);
    return path->frames &&
           (!api_boolean(job->params, "loops") || report_loops(job, &scene->history));
}

static bool write_tum(struct api_job *job, const struct path *path) {
    struct api_growing text = {0};
    for (size_t i = 0; i < path->count; i++) {
        if (path->frames[i].record.status == RM_LOST)
            continue;
        double pose[7];
        rm_mat4_to_pose7(&path->frames[i].record.world_from_camera, pose);
        char line[256];
        snprintf(line, sizeof line, "%.6f %.7f %.7f %.7f %.9f %.9f %.9f %.9f\n",
                 path->frames[i].record.timestamp, pose[0], pose[1], pose[2], pose[3], pose[4],
                 pose[5], pose[6]);
        api_growing_append(&job->task, &text, line, strlen(line));
    }
    struct rm_bytes bytes = api_growing_finish(&job->task, &text);
    job->media_type = "text/plain; charset=utf-8";
    return api_pieces_add(&job->task, &job->body, bytes.data, bytes.size);
}

static bool encode(struct api_job *job) {
    const struct path *path = job->decoded;
    return job->format == API_TUM
               ? write_tum(job, path)
               : fusion_report_frames(job, path->frames, path->first, path->count);
}

const struct api_operation fusion_get_trajectory = {
    .id = "get_trajectory",
    .method = "GET",
    .path = "/v1/scenes/{name}/trajectory",
    .help =
        "Lists each frame's corrected pose and status. As TUM text, it leaves out the lost frames.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"first", API_INTEGER, .fallback = "0", .min = 0, .max = UINT32_MAX,
             .help = "The index of the first frame to return."},
            {"count", API_INTEGER, .min = 1, .max = UINT32_MAX,
             .help = "The most frames to return. The default is all of them."},
            {"loops", API_BOOLEAN, .fallback = "false",
             .help = "Adds loops to a JSON answer: for each closed loop, the indices of two frames "
                     "that were found to see the same place."},
            {0}},
    .formats = API_JSON | API_TUM,
    .run = run,
    .encode = encode,
};

struct replacement {
    size_t count;
    uint32_t *frames;
    struct rm_mat4 *poses;
};

static const struct row_layout pose_rows = {
    "poses", (const struct columns[]){{0, 12, COLUMN_POSE, -1e30, 1e30}, {0}},
    sizeof(struct rm_mat4)};

/* Frames outside the poses' times, or in a gap between them, keep theirs. */
static bool choose_by_time(struct api_job *job, struct replacement *chosen) {
    const struct rm_history *history = &fusion_scene(job)->history;
    struct rm_task *task = &job->task;
    struct rm_trajectory path = {chosen->poses, NULL, chosen->count};
    *chosen = (struct replacement){0, rm_alloc(task, history->frame_count, sizeof *chosen->frames),
                                   rm_alloc(task, history->frame_count, sizeof *chosen->poses)};
    if (!rm_ok(task) || !api_read_pose_times(task, job->params, "world_from_camera", &path))
        return false;
    /* TUM lines have their times to a microsecond. */
    double from = path.times[0] - 1e-6, to = path.times[path.count - 1] + 1e-6;
    for (size_t i = 0; i < history->frame_count; i++) {
        const struct rm_frame_record *record = &history->records[i];
        double gap;
        if (i > 0 && record->timestamp == record[-1].timestamp)
            return rm_fail_param(task, "pose_times",
                                 "frames %zu and %zu have the same timestamp, as a rig's cameras "
                                 "do; name the frames by indices",
                                 i - 1, i);
        chosen->poses[chosen->count] = rm_trajectory_at(&path, record->timestamp, &gap);
        if (record->timestamp >= from && record->timestamp <= to &&
            gap <= api_number_or(job->params, "max_pose_gap", 0.5))
            chosen->frames[chosen->count++] = i;
    }
    return chosen->count || rm_fail_param(task, "pose_times",
                                          "no frame's timestamp is among pose_times, %.6f to %.6f "
                                          "s; check that both are in seconds on one clock",
                                          path.times[0], path.times[path.count - 1]);
}

static bool choose_by_number(struct api_job *job, struct replacement *chosen) {
    struct rm_task *task = &job->task;
    const json_t *indices = json_object_get(job->params, "indices");
    size_t frames = fusion_scene(job)->history.frame_count;
    if (indices && json_array_size(indices) != chosen->count)
        return rm_fail_param(task, "indices",
                             "there are %zu indices and %zu poses; give one a pose",
                             json_array_size(indices), chosen->count);
    chosen->frames = rm_alloc(task, chosen->count, sizeof *chosen->frames);
    for (size_t i = 0; i < chosen->count && rm_ok(task); i++) {
        double index = indices ? json_number_value(json_array_get(indices, i))
                               : (double)api_integer(job->params, "first") + (double)i;
        if (!(index >= 0 && index < (double)frames) || index != floor(index))
            return rm_fail_param(
                task, indices ? "indices" : "world_from_camera",
                "pose %zu is for frame %.10g, and the scene has %zu frames, numbered from 0", i,
                index, frames);
        if (i > 0 && index <= chosen->frames[i - 1])
            return rm_fail_param(
                task, "indices",
                "indices goes from %u to %.0f; sort the poses by frame, with one for each",
                chosen->frames[i - 1], index);
        chosen->frames[i] = (uint32_t)index;
    }
    return rm_ok(task);
}

static bool choose_frames(struct api_job *job, struct replacement *chosen) {
    const json_t *given = json_object_get(job->params, "world_from_camera");
    chosen->count = json_array_size(given);
    if (!chosen->count)
        return rm_fail_param(&job->task, "world_from_camera",
                             "world_from_camera is required: give the frames' new poses");
    if (api_has(job->params, "first") + api_has(job->params, "indices") +
            api_has(job->params, "pose_times") >
        1)
        return rm_fail(&job->task, RM_INVALID, "give only one of first, indices and pose_times");
    if (!(chosen->poses = rm_alloc(&job->task, chosen->count, sizeof *chosen->poses)))
        return false;
    for (size_t i = 0; i < chosen->count; i++)
        chosen->poses[i] = api_matrix(json_array_get(given, i));
    return (api_has(job->params, "pose_times") ? choose_by_time : choose_by_number)(job, chosen);
}

/* Radians. Over so much motion, tracking's own error is small beside a mistake in the poses. */
#define TELLING_MOTION 0.1

/* Compares the new poses with what tracking found, stretch by stretch, so that drift is no fault.
 */
static void warn_of_other_motion(struct api_job *job, const struct replacement *chosen) {
    const struct rm_scene *scene = fusion_scene(job);
    const struct rm_history *history = &scene->history;
    double lever = rm_lever(&scene->settings.depth);
    struct rm_mat4 same = rm_mat4_identity(), start = same;
    size_t from = 0, stretches = 0, differing = 0;
    uint32_t part = RM_NO_NODE;
    for (size_t i = 0; i < chosen->count; i++) {
        const struct rm_frame_record *record = &history->records[chosen->frames[i]];
        if (record->status == RM_GIVEN || record->keyframe == RM_NO_NODE)
            continue;
        struct rm_mat4 pose = rm_history_part_pose(history, record);
        if (history->keyframes[record->keyframe].part == part) {
            struct rm_mat4 found = rm_pose_between(&start, &pose);
            struct rm_mat4 given = rm_pose_between(&chosen->poses[from], &chosen->poses[i]);
            double size = rm_motion_size(&same, &found, lever);
            if (size < TELLING_MOTION)
                continue;
            stretches++;
            differing += rm_motion_size(&found, &given, lever) > size / 2;
        }
        part = history->keyframes[record->keyframe].part;
        start = pose;
        from = i;
    }
    if (2 * differing > stretches)
        api_warn(job,
                 "the new poses move otherwise than the tracked ones, in %zu of %zu stretches; "
                 "check that they are world_from_camera, in metres, with z forward and y down, and "
                 "that they are for these frames",
                 differing, stretches);
}

static bool replace(struct api_job *job) {
    struct rm_task *task = &job->task;
    struct rm_scene *scene = fusion_scene(job);
    struct replacement chosen;
    if (!choose_frames(job, &chosen) ||
        !api_bundle_set(task, &job->entry, "version", json_integer(FUSION_SAVED_VERSION)) ||
        !api_bundle_attach(task, &job->entry, "replaced",
                           (struct rm_array){RM_UINT32, RM_SHAPE(chosen.count), chosen.frames}) ||
        !rows_save(task, &pose_rows, chosen.poses, chosen.count, &job->entry))
        return false;
    warn_of_other_motion(job, &chosen);
    job->dirty = rm_scene_replace_poses(task, scene, chosen.frames, chosen.poses, chosen.count);
    return job->dirty && api_report(job, "replaced", json_integer((json_int_t)chosen.count)) &&
           api_report(job, "frames", json_integer((json_int_t)scene->history.frame_count)) &&
           api_report(job, "lost_frames", json_integer((json_int_t)scene->history.lost_count)) &&
           api_report(job, "keyframes",
                      json_integer((json_int_t)rm_keyframe_count(&scene->history)));
}

bool fusion_replay_poses(struct rm_task *task, struct rm_scene *scene,
                         const struct api_bundle *entry) {
    size_t count = rows_count(&pose_rows, entry);
    const uint32_t *frames = api_bundle_expect(task, entry, "replaced", RM_UINT32, count);
    struct rm_mat4 *poses = rm_alloc(task, count, sizeof *poses);
    if (!poses || !rows_load(task, &pose_rows, entry, poses, count))
        return false;
    bool is_sound = count > 0;
    for (size_t i = 0; i < count; i++)
        is_sound &= frames[i] < scene->history.frame_count;
    return is_sound ? rm_scene_replace_poses(task, scene, frames, poses, count)
                    : rm_fail(task, RM_INVALID, "the scene's log has a damaged entry");
}

const struct api_operation fusion_replace_poses = {
    .id = "replace_poses",
    .method = "PUT",
    .path = "/v1/scenes/{name}/trajectory",
    .help = "Gives past frames new poses, and fuses the map again from its keyframes.",
    .access = API_CHANGE,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"world_from_camera", API_POSES, "m", .inverse = "camera_from_world",
             .help = "The new poses. They belong to consecutive frames from `first` on, to "
                     "`indices`, or to pose_times."},
            {"first", API_INTEGER, .min = 0, .max = UINT32_MAX,
             .help = "The index of the frame that gets the first pose. The default is 0."},
            {"indices", API_NUMBERS, .help = "The index of each pose's frame, in rising order."},
            {.type = API_INCLUDE, .fields = api_pose_time_params},
            {0}},
    .run = replace,
};
