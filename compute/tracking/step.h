/* Carrying out a step on a history. All that can fail comes first, and changes nothing. */
#ifndef RM_TRACKING_STEP_H
#define RM_TRACKING_STEP_H

#include "compute/tracking/placing.h"

/* Fills in the tracking of a frame. Drop its image afterwards, even after a failure. */
bool rm_tracking_start(struct rm_task *task, const struct rm_history *history,
                       const struct rm_scene_settings *settings, struct rm_depth_frame *frame,
                       struct rm_tracking *tracking);

/* A step that leaves the frame lost, with the last known pose. */
struct rm_step rm_step_blank(const struct rm_tracking *tracking);

/* Whether a step that was read from a log fits the history. */
bool rm_step_is_sound(const struct rm_history *history, const struct rm_step *step);

/* What rm_history_commit takes. Drop its image afterwards, even after a failure. */
struct rm_step_parts {
    struct rm_rgbd image;
    uint32_t slot;
    void *workspace;
};

bool rm_step_prepare(struct rm_task *task, struct rm_history *history, struct rm_tracking *tracking,
                     const struct rm_step *step, struct rm_step_parts *parts);

#endif
