/* Finds a frame's pose against the model, and decides when it is lost. */
#ifndef RM_FUSION_TRACKER_H
#define RM_FUSION_TRACKER_H

#include "compute/fusion/scene.h"

/* Whether a frame, whose report was read, has enough readings to start a model or be a keyframe. */
bool rm_is_usable(const struct rm_depth_frame *frame);

/* Sets the record's status, loss and figures, and its pose unless it is lost. `guess` may be NULL.
 * The frame's report is read, with its thumbnail. */
bool rm_track(struct rm_task *task, const struct rm_scene *scene, struct rm_depth_frame *frame,
              const struct rm_mat4 *guess, struct rm_frame_record *record);

/* RGB for each pixel of the scene's last frame, by how it matches the model at its pose. */
bool rm_tracking_picture(struct rm_task *task, const struct rm_scene *scene,
                         struct rm_array *picture);

#endif
