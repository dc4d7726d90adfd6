/* Which keyframe a frame belongs to, and when it begins one of its own. */
#ifndef RM_TRACKING_KEYFRAMES_H
#define RM_TRACKING_KEYFRAMES_H

#include "compute/tracking/placing.h"

/* Whether a frame has enough readings to be tracked or kept, by its last report. */
bool rm_is_usable(const struct rm_depth_frame *frame);

/* The nearest keyframe of the frame's kind of sensor, other than `but`, that is within
 * `keyframe_distance` and `keyframe_angle` of a pose in that part; or RM_NO_NODE. */
uint32_t rm_near_keyframe(const struct rm_tracking *tracking, uint32_t part,
                          const struct rm_mat4 *pose, uint32_t but);
/* The camera's keyframe to align to from that pose: `last` if it is near, else the one with the
 * most alike view. RM_NO_NODE if none overlaps. */
uint32_t rm_keyframe_for(const struct rm_tracking *tracking, uint32_t part,
                         const struct rm_mat4 *pose, uint32_t last);
/* Whether the keyframe still stands for the frame that an attempt put on it. */
bool rm_stays_on_keyframe(const struct rm_tracking *tracking, const struct rm_placing *attempt);

/* These set a step's use, and its record's keyframe. A keyframe that is begun may evict another. */
void rm_step_merges(struct rm_step *step, const struct rm_pose_link *link);
void rm_step_begins(struct rm_task *task, struct rm_tracking *tracking, struct rm_step *step,
                    uint32_t part, const struct rm_mat4 *pose, uint32_t parent);

#endif
