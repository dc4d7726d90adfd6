/* Tracking's steps, plainly and in double precision. A picture is a twin_image of greys, in which 0
 * is unknown. */
#ifndef TESTS_FUSION_TWIN_TRACKING_H
#define TESTS_FUSION_TWIN_TRACKING_H

#include "kernels/tracking/types.h"
#include "tests/reference/fusion/twin.h"

/* Each pixel is the mean of the nearest surface in a square of that side. */
struct twin_image twin_reduce(struct rm_task *task, const struct twin_image *image, int side,
                              double range);

/* Of the plane through the window's pixels on the centre's surface. False where there is none. */
bool twin_fitted_normal(const struct rm_depth_settings *settings, const struct twin_image *image,
                        int level, int x, int y, struct rm_vec3 *normal);

struct twin_alignment {
    double matched, rmse;
    double information[6][6];
    struct rm_mat4 next; /* the pose after one step */
};

/* One iteration by depth, at the finest level. */
struct twin_alignment twin_align(const struct rm_scene_settings *settings,
                                 const struct twin_image *source, const struct twin_image *target,
                                 const struct rm_mat4 *target_from_source);

/* Of the two pictures' slopes, where the source's depths put its pixels in the target. */
double twin_correlation(const struct twin_image *depth, const struct twin_image *source,
                        const struct twin_image *target, const struct rm_mat4 *target_from_source);

/* Shi and Tomasi's measure over 5 x 5 pixels, or 0 where it lacks one. */
double twin_corner(const struct twin_image *picture, int x, int y);
/* The other place's feature that matches one of the query's, or TRACKING_NO_MATCH. */
int twin_match_feature(const struct tracking_place *query, int feature,
                       const struct tracking_place *other);
double twin_unlikeness(const struct tracking_place *query, const struct tracking_place *other,
                       int dx, int dy, double unlike);

#endif
