/* Aligning two RGB-D images, on the device, and what that shows of how well they agree. */
#ifndef RM_TRACKING_ALIGN_H
#define RM_TRACKING_ALIGN_H

#include "compute/fusion/icp.h"
#include "compute/tracking/pyramid.h"

struct rm_align_guess {
    struct rm_mat4 target_from_source;
    /* The target's motion since the frame before, by that guess, and the share of it that falls
     * between its first row and its last. Both may be 0. */
    struct kernel_twist motion;
    double shutter;
    double
        settled_share; /* of a level's pixel: a smaller step ends it, as one under min_step does */
    double wariness; /* from 0 to 1: how far the finest level doubts that near things stand still */
    /* Deviations: of a grey, and of the colour's pose from the depth's, in metres and radians. */
    double color_noise, color_offset[2];
};

struct rm_rgbd_fit {
    struct rm_mat4 target_from_source;
    /* Of a twist in the target's frame, and only what both images vouch for: from depth alone, and
     * from depth and colour. */
    double depth_information[6][6], information[6][6];
    double weight;    /* what a direction that all matched pixels faced would have of that */
    double last_step; /* radians */

    /* Pixels of the source, each kind a part of the one before, as in enum tracking_sum. */
    double valid, in_view, overlap, matched, agreeing;
    double seen_through, hidden;
    double moving; /* pixels that were left out of those */
    double rmse;
    /* How large the residuals are where the noise's floor rules, where its growth does, and in
     * grey: from 0 to 1, and a half if that noise is right. */
    double largeness[3];
    double shutter_pull, shutter_information; /* their ratio is the shutter's best change */

    double color_pixels;
    double texture;     /* the RMS slope of the smoother image, in grey levels a pixel */
    double correlation; /* of the two images' slopes */
    struct rm_twist color_offset;
};

/* Iterates coarse to fine over the levels that both have, with colour if both have it, and waits
 * for the device. With no iterations the guess is only evaluated. */
bool rm_align(struct rm_task *task, const struct rm_icp_settings *settings, double lever,
              const struct rm_pyramid *source, const struct rm_pyramid *target,
              const struct rm_align_guess *guess, struct rm_rgbd_fit *match);

/* The same for two frames that have their levels, by depth alone. */
bool rm_align_frames(struct rm_task *task, const struct rm_icp_settings *settings,
                     const struct rm_depth_frame *source, const struct rm_depth_frame *target,
                     const struct rm_mat4 *target_from_source, struct rm_rgbd_fit *match);

/* The least share of the matched surface that faces any one way, which is 0 for a plane. */
double rm_rgbd_fit_structure(const struct rm_rgbd_fit *match);

#endif
