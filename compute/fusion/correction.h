/* Keeping a scene's map true to its keyframes.
 *
 * Voxels cannot be moved, so once keyframes have moved the map is emptied and fused again from
 * their images, oldest first. That is spread over the frames that follow, so that none waits long.
 * A read that comes meanwhile finishes the work on a copy. */
#ifndef RM_FUSION_CORRECTION_H
#define RM_FUSION_CORRECTION_H

#include "compute/fusion/scene.h"

/* Marks the map as outdated if a keyframe has moved far from where it was fused. */
void rm_scene_check_map(struct rm_scene *scene);
/* How many of the world's keyframes the map lacks. */
size_t rm_scene_unfused(const struct rm_scene *scene);

/* Does one frame's share of the work. Called again after a failure, it ends at the same point. */
bool rm_scene_correct_some(struct rm_task *task, struct rm_scene *scene);
/* The map with all the work done: the scene's own, or a copy that lasts as long as the task's
 * scratch. NULL if the task failed. */
const struct rm_map *rm_scene_whole_map(struct rm_task *task, const struct rm_scene *scene);

/* As rm_history_replace_poses, and fuses the whole map again. It holds both maps meanwhile, and a
 * failure changes nothing. */
bool rm_scene_replace_poses(struct rm_task *task, struct rm_scene *scene, const uint32_t *frames,
                            const struct rm_mat4 *poses, size_t count);

#endif
