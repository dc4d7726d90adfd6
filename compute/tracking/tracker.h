/* Choosing a frame's step: its pose, whether to trust it, and what becomes of its image. */
#ifndef RM_TRACKING_TRACKER_H
#define RM_TRACKING_TRACKER_H

#include "compute/tracking/learning.h"

/* Each takes a step whose record has the last known pose and the tracker's state, and nothing else
 * of tracking, and fills in the rest. Each reads the frame's report. */

/* `guess`, a pose in the world, may be NULL. */
bool rm_track(struct rm_task *task, struct rm_tracking *tracking, const struct rm_mat4 *guess,
              struct rm_step *step);
/* A pose that is taken as it is. With `measures_fit`, the record says how well it fits. */
bool rm_take_pose(struct rm_task *task, struct rm_tracking *tracking,
                  const struct rm_mat4 *world_from_camera, bool measures_fit, struct rm_step *step);
/* A rig's further camera, whose pose follows from the first one's at that instant. */
bool rm_follow_rig(struct rm_task *task, struct rm_tracking *tracking,
                   const struct rm_mat4 *first_from_camera, struct rm_step *step);

#endif
