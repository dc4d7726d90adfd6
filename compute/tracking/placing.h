/* One try at placing a frame on a keyframe, and what it is worth. */
#ifndef RM_TRACKING_PLACING_H
#define RM_TRACKING_PLACING_H

#include "compute/tracking/places.h"

/* A pose convinces if its frame agrees with the keyframe this share as well as frames usually do.
 */
#define RM_CONVINCING 0.8
/* Where colour usually agrees less than this it is not registered, and is no evidence. */
#define RM_USELESS_CORRELATION 0.25
/* Colour whose slopes agree this well vouches for a pose. */
#define RM_SURE_CORRELATION 0.5
/* Of the overlap. A frame that sees through more of its keyframe speaks against its pose. */
#define RM_MOST_SEEN_THROUGH 0.08

/* The frame that is being placed, and what it is placed by. */
struct rm_tracking {
    const struct rm_history *history;
    const struct rm_scene_settings *settings;
    struct rm_tracker_state learnt;
    struct rm_depth_frame *frame;
    struct rm_rgbd image;
    struct rm_pyramid pyramid; /* made when first needed, as is the place */
    struct rm_place place;
    struct rm_twist motion; /* since the frame before, by the first guess; 0 if unknown */
};

/* NULL if the task failed. */
const struct rm_place *rm_tracking_place(struct rm_task *task, struct rm_tracking *tracking);

struct rm_placing {
    struct rm_pose_link link; /* from the keyframe to the frame */
    struct rm_rgbd_fit match;
    enum rm_loss loss; /* by the settings' limits alone */
    /* Of the pixels that both have: the share within the noise, or -1 if they are too few. */
    double fit;
    double overlap;       /* those pixels, as a share of the frame's readings */
    double deviations[6]; /* of the link, as its information has them */
    double looseness;     /* radians: the deviation of its weakest direction */
    bool is_coasting;     /* the camera's steady motion holds what the view leaves free */
    bool has_color;       /* both have enough texture to compare */
};

struct rm_placing rm_place_on(struct rm_task *task, struct rm_tracking *tracking, uint32_t keyframe,
                              const struct rm_mat4 *keyframe_from_camera);
/* The same without moving the frame, and by depth alone. */
struct rm_placing rm_measure_on(struct rm_task *task, struct rm_tracking *tracking,
                                uint32_t keyframe, const struct rm_mat4 *keyframe_from_camera);

/* Puts the frame back at the guess along the directions that the view leaves free. */
void rm_placing_keep_guess(const struct rm_tracking *tracking, struct rm_placing *attempt,
                           const struct rm_mat4 *keyframe_from_guess);

/* Whether the frame agrees with the keyframe as well as frames usually do, or at least `share` as
 * well, in depth and in colour. */
bool rm_placing_is_usual(const struct rm_tracking *tracking, const struct rm_placing *attempt,
                         double share);

/* In radians, of which a shift of `depth` is one. */
double rm_twist_size(struct rm_twist twist, double depth);
double rm_motion_size(const struct rm_mat4 *from, const struct rm_mat4 *to, double depth);

#endif
