/* A scene: a map, and the history of the frames that made it.
 *
 * Tracking reads only the history. The map follows it: a frame in the world is fused as it comes,
 * and when keyframes have been corrected, the map is fused again from them (correction.h). A scene
 * that is restored, or replayed from its frames and their steps, treats later frames bit for bit
 * alike. */
#ifndef RM_FUSION_SCENE_H
#define RM_FUSION_SCENE_H

#include "compute/fusion/frame.h"
#include "compute/fusion/map.h"
#include "compute/tracking/history.h"

struct rm_scene {
    struct rm_scene_settings settings;
    struct rm_map map;
    struct rm_history history;
    bool map_is_outdated;     /* it is to be emptied, and fused again from the keyframes */
    uint32_t keyframes_fused; /* since the last frame */
    /* For the picture of its tracking: the last frame, and the sides of its grid. */
    struct rm_rgbd last_image;
    int last_width, last_height;
};

struct rm_scene *rm_scene_new(struct rm_task *task, const struct rm_scene_settings *settings);
struct rm_scene *rm_scene_clone(struct rm_task *task, const struct rm_scene *original);
void rm_scene_free(struct rm_scene *scene);
size_t rm_scene_bytes(const struct rm_scene *scene);

/* The last known pose; the identity before any. */
static inline struct rm_mat4 rm_scene_pose(const struct rm_scene *scene) {
    return rm_history_pose(&scene->history);
}

/* Refuses poses so far from the scene's first that block keys cannot address them. */
bool rm_scene_check_poses(struct rm_task *task, const struct rm_scene *scene,
                          const struct rm_mat4 *poses, size_t count);

/* Each of these appends a frame's record. A failure leaves the frames as they were, and the map too
 * unless `map.damaged` is set. */

/* Tracks and fuses a frame. `step`, unless NULL, gets what the log must keep. */
bool rm_scene_add(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                  struct rm_step *step);
/* Does to a frame what was done before, and tracks nothing. */
bool rm_scene_replay(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                     const struct rm_step *step);
/* The same for a log of version 1, which has only the record. */
bool rm_scene_replay_record(struct rm_task *task, struct rm_scene *scene,
                            const struct rm_frame *frame, const struct rm_frame_record *record);

#endif
