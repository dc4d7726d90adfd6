/* Placing a frame on keyframes other than the one that it was following: to find a lost camera, to
 * join a part to another, and to close loops. A pose is taken only with evidence that the alignment
 * itself did not use. */
#ifndef RM_TRACKING_LOOPS_H
#define RM_TRACKING_LOOPS_H

#include "compute/tracking/placing.h"

/* Whether anything independent bears out an attempt that no steady motion led to. `suggestion` may
 * be NULL. */
bool rm_is_verified(struct rm_task *task, struct rm_tracking *tracking,
                    const struct rm_placing *attempt, const struct rm_suggestion *suggestion);

/* Aligns to a keyframe from where the frame is thought to be, in that keyframe's part. True if the
 * result is verified, or is as near to that pose as tracking would be. */
bool rm_revisit(struct rm_task *task, struct rm_tracking *tracking, uint32_t keyframe,
                const struct rm_mat4 *part_from_camera, struct rm_placing *found);

/* Looks for a lost camera in every part. */
bool rm_relocalize(struct rm_task *task, struct rm_tracking *tracking, struct rm_placing *found);

/* Finds up to `wanted` more links for a frame that `placed` puts on a keyframe. With `only_parts`
 * it looks only in other parts. `loops` counts the links that join parts or far ends of the graph.
 */
size_t rm_find_links(struct rm_task *task, struct rm_tracking *tracking,
                     const struct rm_pose_link *placed, bool only_parts, size_t wanted,
                     struct rm_pose_link *links, uint32_t *loops);

/* The loops that the graph holds, each as the frames that began its two keyframes, the earlier
 * first. They are the links whose ends were far apart, or in two parts, by the links before them.
 */
uint32_t (*rm_closed_loops(struct rm_task *task, const struct rm_history *history,
                           size_t *count))[2];

#endif
