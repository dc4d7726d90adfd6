/* What needs both a scene's map and its history. */
#ifndef RM_FUSION_MODEL_VIEW_H
#define RM_FUSION_MODEL_VIEW_H

#include "compute/fusion/scene.h"

/* RGB for each pixel of the scene's last frame, by how it matches the map at the last known pose.
 */
bool rm_tracking_picture(struct rm_task *task, const struct rm_scene *scene,
                         const struct rm_map *map, struct rm_array *picture);

/* For a scene that was stored without keyframes' images: adds a keyframe for one of its frames,
 * with the map as that frame would see it. It is fixed, and stands for the frames that made that
 * view. */
bool rm_scene_cast_keyframe(struct rm_task *task, struct rm_scene *scene, uint32_t frame);

#endif
