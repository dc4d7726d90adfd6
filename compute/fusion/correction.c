#include "compute/fusion/correction.h"

#include "compute/tracking/placing.h"

#include <stdlib.h>

/* On a GPU that takes a few milliseconds. It is the same on every device, for replay's sake. */
#define KEYFRAMES_A_FRAME 12
/* Of the truncation. Surfaces that are less far apart than this fuse into one. */
#define TOLERATED_MOVE 0.5
/* A keyframe's readings share their errors, so it counts for at most this many frames. */
#define MOST_FRAMES 8

void rm_scene_check_map(struct rm_scene *scene) {
    const struct rm_history *history = &scene->history;
    for (size_t i = 0; i < rm_keyframe_count(history) && !scene->map_is_outdated; i++) {
        const struct rm_keyframe *keyframe = &history->keyframes[i];
        const struct rm_mat4 *pose = &history->graph.nodes[i].pose;
        scene->map_is_outdated =
            keyframe->is_fused &&
            keyframe->depth * rm_motion_size(&keyframe->fused_at, pose, keyframe->depth) >
                TOLERATED_MOVE * scene->settings.truncation;
    }
}

static bool is_missing(const struct rm_scene *scene, const struct rm_keyframe *keyframe) {
    return keyframe->part == RM_WORLD && (scene->map_is_outdated || !keyframe->is_fused);
}

size_t rm_scene_unfused(const struct rm_scene *scene) {
    size_t count = 0;
    for (size_t i = 0; i < rm_keyframe_count(&scene->history); i++)
        count += is_missing(scene, &scene->history.keyframes[i]);
    return count;
}

struct waiting {
    uint32_t last_frame, keyframe;
};

static int by_age(const void *left, const void *right) {
    const struct waiting *a = left, *b = right;
    return (a->last_frame > b->last_frame) - (a->last_frame < b->last_frame);
}

/* What changed in the scene is right in the newest keyframes, so they come last. */
static struct waiting *missing_keyframes(struct rm_task *task, const struct rm_scene *scene,
                                         size_t count) {
    struct waiting *list = rm_alloc(task, count, sizeof *list), *next = list;
    for (uint32_t i = 0; list && i < rm_keyframe_count(&scene->history); i++)
        if (is_missing(scene, &scene->history.keyframes[i]))
            *next++ = (struct waiting){scene->history.keyframes[i].last_frame, i};
    if (list)
        qsort(list, count, sizeof *list, by_age);
    return list;
}

static bool fuse_keyframe(struct rm_task *task, const struct rm_scene *scene, uint32_t index,
                          struct rm_map *map) {
    const struct rm_keyframe *keyframe = &scene->history.keyframes[index];
    struct rm_mark mark = rm_mark_of(task);
    struct rm_depth_frame frame;
    struct rm_integration integration = {
        .frame = &frame,
        .world_from_camera = scene->history.graph.nodes[index].pose,
        .max_weight = scene->settings.max_weight,
        .frame_number = keyframe->frame,
        .frames = RM_MIN(keyframe->frames, MOST_FRAMES),
        .time = scene->history.records[keyframe->last_frame].timestamp};
    bool fused = !rm_map_reaches(map, rm_mat4_column(&integration.world_from_camera, 3)) ||
                 (rm_rgbd_to_frame(task, &scene->settings.depth, &keyframe->image, &frame) &&
                  rm_map_fuse(task, map, &integration));
    rm_release_since(task, mark);
    return fused;
}

static bool correct(struct rm_task *task, struct rm_scene *scene, size_t most,
                    bool has_checkpoints) {
    struct rm_history *history = &scene->history;
    if (scene->map_is_outdated) {
        scene->map.damaged = true;
        if (!rm_map_clear(task, &scene->map) || !rm_finish(task))
            return false;
        scene->map.damaged = scene->map_is_outdated = false;
        for (size_t i = 0; i < rm_keyframe_count(history); i++)
            history->keyframes[i].is_fused = false;
    }
    size_t count = rm_scene_unfused(scene);
    const struct waiting *list = count ? missing_keyframes(task, scene, count) : NULL;
    for (size_t i = 0; i < count && scene->keyframes_fused < most && rm_ok(task); i++) {
        if (!fuse_keyframe(task, scene, list[i].keyframe, &scene->map))
            break;
        history->keyframes[list[i].keyframe].is_fused = true;
        history->keyframes[list[i].keyframe].fused_at = history->graph.nodes[list[i].keyframe].pose;
        scene->keyframes_fused++;
        if (i + 1 == count)
            rm_map_mark_all_changed(&scene->map);
        else if (has_checkpoints)
            rm_checkpoint(task, (double)i / (double)count);
    }
    return rm_ok(task);
}

bool rm_scene_correct_some(struct rm_task *task, struct rm_scene *scene) {
    return correct(task, scene, KEYFRAMES_A_FRAME, false);
}

const struct rm_map *rm_scene_whole_map(struct rm_task *task, const struct rm_scene *scene) {
    size_t count = rm_scene_unfused(scene);
    if (!count)
        return rm_ok(task) ? &scene->map : NULL;
    const struct waiting *list = missing_keyframes(task, scene, count);
    struct rm_map *map = rm_alloc(task, 1, sizeof *map);
    if (!map)
        return NULL;
    if (rm_map_clone(task, map, &scene->map) && scene->map_is_outdated)
        rm_map_clear(task, map);
    for (size_t i = 0; i < count && rm_may_go_on(task); i++)
        fuse_keyframe(task, scene, list[i].keyframe, map);
    rm_map_mark_all_changed(map);
    rm_map_retire(task, map);
    return rm_ok(task) ? map : NULL;
}

bool rm_scene_replace_poses(struct rm_task *task, struct rm_scene *scene, const uint32_t *frames,
                            const struct rm_mat4 *poses, size_t count) {
    struct rm_scene *moved = rm_scene_new(task, &scene->settings);
    if (!moved)
        return false;
    if (rm_scene_check_poses(task, moved, poses, count) &&
        rm_history_clone(task, &moved->history, &scene->history) &&
        rm_history_replace_poses(task, &moved->history, frames, poses, count,
                                 rm_lever(&scene->settings.depth))) {
        rm_map_centre(&moved->map, rm_mat4_column(&poses[0], 3));
        moved->map.history.version = scene->map.history.version;
        moved->map_is_outdated = true;
        for (size_t i = 0; i < rm_keyframe_count(&moved->history); i++)
            if (moved->history.keyframes[i].part == RM_WORLD)
                rm_scene_check_poses(task, moved, &moved->history.graph.nodes[i].pose, 1);
    }
    if (rm_ok(task))
        correct(task, moved, SIZE_MAX, true);
    if (rm_finish(task)) {
        struct rm_scene old = *scene;
        scene->map = moved->map;
        scene->history = moved->history;
        scene->map_is_outdated = false;
        scene->keyframes_fused = 0;
        moved->map = old.map;
        moved->history = old.history;
    }
    rm_scene_free(moved);
    return rm_ok(task);
}
