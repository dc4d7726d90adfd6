#include "compute/fusion/scene.h"

#include "compute/fusion/correction.h"
#include "compute/tracking/step.h"
#include "compute/tracking/tracker.h"

#include <stdlib.h>

struct rm_scene *rm_scene_new(struct rm_task *task, const struct rm_scene_settings *settings) {
    struct rm_scene *scene = rm_alloc_lasting(task, 1, sizeof *scene);
    if (!scene)
        return NULL;
    scene->settings = *settings;
    if (rm_map_open(task, &scene->map, settings))
        return scene;
    rm_scene_free(scene);
    return NULL;
}

struct rm_scene *rm_scene_clone(struct rm_task *task, const struct rm_scene *original) {
    struct rm_scene *scene = rm_alloc_lasting(task, 1, sizeof *scene);
    if (!scene)
        return NULL;
    *scene = *original;
    scene->last_image = rm_rgbd_share(&original->last_image);
    rm_history_clone(task, &scene->history, &original->history);
    if (rm_map_clone(task, &scene->map, &original->map))
        return scene;
    rm_scene_free(scene);
    return NULL;
}

void rm_scene_free(struct rm_scene *scene) {
    if (!scene)
        return;
    rm_map_close(&scene->map);
    rm_history_close(&scene->history);
    rm_rgbd_drop(NULL, &scene->last_image);
    free(scene);
}

size_t rm_scene_bytes(const struct rm_scene *scene) {
    return rm_map_bytes(&scene->map) + rm_history_bytes(&scene->history) +
           rm_rgbd_bytes(&scene->last_image);
}

static size_t placed_frames(const struct rm_scene *scene) {
    return scene->history.frame_count - scene->history.lost_count;
}

bool rm_scene_check_poses(struct rm_task *task, const struct rm_scene *scene,
                          const struct rm_mat4 *poses, size_t count) {
    struct rm_map map = scene->map;
    if (count && !placed_frames(scene))
        rm_map_centre(&map, rm_mat4_column(&poses[0], 3));
    for (size_t i = 0; i < count; i++) {
        struct rm_vec3 eye = rm_mat4_column(&poses[i], 3);
        if (!(rm_vec3_length(eye) < 1e12 * map.voxel_size) || !rm_map_reaches(&map, eye))
            return rm_fail_param(task, "world_from_camera",
                                 "a camera at (%g, %g, %g) is out of this scene's reach, which is "
                                 "%.0f m around its first pose; check that poses are in metres",
                                 eye.x, eye.y, eye.z, rm_map_reach(&map));
    }
    return rm_ok(task);
}

/* One frame on its way in. Its step is chosen, read from a log, or made from a record. */
struct arrival {
    const struct rm_frame *frame;
    const struct rm_step *logged;
    const struct rm_frame_record *old_record;
    struct rm_depth_frame depth;
    struct rm_tracking tracking;
    struct rm_step step;
    struct rm_step_parts parts;
};

static bool step_from_record(struct rm_task *task, struct arrival *arrival) {
    struct rm_frame_record *record = &arrival->step.record, placed;
    if (arrival->old_record->status != RM_LOST)
        rm_take_pose(task, &arrival->tracking, &arrival->old_record->world_from_camera, false,
                     &arrival->step);
    placed = *record;
    *record = *arrival->old_record;
    record->keyframe = placed.keyframe;
    record->keyframe_from_camera = placed.keyframe_from_camera;
    return rm_ok(task);
}

static bool choose_step(struct rm_task *task, struct arrival *arrival) {
    const struct rm_frame *frame = arrival->frame;
    struct rm_tracking *tracking = &arrival->tracking;
    struct rm_step *step = &arrival->step;
    *step = arrival->logged ? *arrival->logged : rm_step_blank(tracking);
    if (arrival->logged)
        return rm_step_is_sound(tracking->history, step) ||
               rm_fail(task, RM_INVALID, "the scene's log has a damaged entry");
    if (arrival->old_record)
        return step_from_record(task, arrival);
    if (frame->world_from_camera && !frame->track)
        rm_take_pose(task, tracking, frame->world_from_camera, true, step);
    else if (frame->first_from_camera)
        rm_follow_rig(task, tracking, frame->first_from_camera, step);
    else
        rm_track(task, tracking, frame->world_from_camera, step);
    step->record.valid_pixels = arrival->depth.valid_pixels;
    step->record.out_of_range_pixels = arrival->depth.out_of_range_pixels;
    step->record.timestamp = frame->timestamp;
    step->record.digest = frame->digest;
    return rm_ok(task);
}

static bool fuse(struct rm_task *task, struct rm_scene *scene, struct arrival *arrival) {
    const struct rm_frame_record *record = &arrival->step.record;
    if (!rm_scene_check_poses(task, scene, &record->world_from_camera, 1))
        return false;
    if (!placed_frames(scene))
        rm_map_centre(&scene->map, rm_mat4_column(&record->world_from_camera, 3));
    struct rm_integration integration = {.frame = &arrival->depth,
                                         .world_from_camera = record->world_from_camera,
                                         .sweep = record->sweep,
                                         .frames = 1,
                                         .time = record->timestamp,
                                         .max_weight = scene->settings.max_weight,
                                         .frame_number = placed_frames(scene),
                                         .averages_only = arrival->old_record != NULL};
    return rm_map_fuse(task, &scene->map, &integration);
}

/* It runs once the map has changed, and cannot fail. */
static void commit(struct rm_task *task, struct rm_scene *scene, struct arrival *arrival,
                   bool was_fused) {
    struct rm_history *history = &scene->history;
    const struct rm_step *step = &arrival->step;
    bool may_move = step->link_count || history->unsettled_steps;
    rm_history_commit(task, history, step, &arrival->parts.image, arrival->parts.slot,
                      rm_lever(&scene->settings.depth), arrival->parts.workspace);
    struct rm_frame_record *record = &history->records[history->frame_count - 1];
    if (step->use == RM_IMAGE_BEGINS && record->keyframe != RM_NO_NODE)
        history->keyframes[record->keyframe].is_fused = was_fused;
    if (arrival->old_record)
        *record = *arrival->old_record;
    if (may_move)
        rm_scene_check_map(scene);
    scene->keyframes_fused = 0;
    rm_rgbd_drop(task, &scene->last_image);
    scene->last_image = rm_rgbd_share(&arrival->tracking.image);
    scene->last_width = arrival->depth.camera.width;
    scene->last_height = arrival->depth.camera.height;
}

static bool add(struct rm_task *task, struct rm_scene *scene, struct arrival *arrival) {
    struct rm_mark mark = rm_mark_of(task);
    if (rm_scene_correct_some(task, scene) &&
        rm_frame_prepare(task, &scene->settings.depth, arrival->frame, &arrival->depth) &&
        rm_tracking_start(task, &scene->history, &scene->settings, &arrival->depth,
                          &arrival->tracking) &&
        choose_step(task, arrival) &&
        rm_step_prepare(task, &scene->history, &arrival->tracking, &arrival->step,
                        &arrival->parts)) {
        bool fuses = arrival->step.record.status != RM_LOST;
        if (fuses ? fuse(task, scene, arrival) : rm_finish(task))
            commit(task, scene, arrival, fuses);
    }
    bool added = rm_ok(task);
    rm_rgbd_drop(task, &arrival->tracking.image);
    rm_rgbd_drop(task, &arrival->parts.image);
    rm_release_since(task, mark);
    return added;
}

bool rm_scene_add(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                  struct rm_step *step) {
    struct arrival arrival = {.frame = frame};
    bool added = add(task, scene, &arrival);
    if (step)
        *step = arrival.step;
    return added;
}

bool rm_scene_replay(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                     const struct rm_step *step) {
    return add(task, scene, &(struct arrival){.frame = frame, .logged = step});
}

bool rm_scene_replay_record(struct rm_task *task, struct rm_scene *scene,
                            const struct rm_frame *frame, const struct rm_frame_record *record) {
    return add(task, scene, &(struct arrival){.frame = frame, .old_record = record});
}
