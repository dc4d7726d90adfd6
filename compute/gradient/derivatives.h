/* Analytic derivatives of X-ray images by their views, for `attenuation` or `transmission` of one
 * energy, without noise. A twist here moves the volume: along the world's axes in millimetres, and
 * about the volume's centre in radians. */
#ifndef RM_GRADIENT_DERIVATIVES_H
#define RM_GRADIENT_DERIVATIVES_H

#include "compute/geometry/pose.h"
#include "compute/gradient/tiling.h"

#define RM_DERIVATIVE_RAY_COST 2 /* in a render's rays */

/* Up to RM_DRR_MAX_BATCH views. */
struct rm_derivative_batch {
    const struct rm_view *views;
    size_t count;
    uint32_t *hits; /* optional: each view's rays that met the volume, once the queue is drained */
};

/* Queues the work, and gives scratch: float32 [count, planes, height, width]. Each view has
 * GRADIENT_MOTIONS twists of its own. */
struct rm_buffer *rm_drr_jacobian(struct rm_task *task, const struct rm_volume *volume,
                                  const struct rm_drr_settings *settings,
                                  const struct rm_derivative_batch *batch,
                                  const struct rm_twist *twists, enum gradient_planes form);

/* The gradient of a weighted sum of a view's pixels. The sum changes by the dot product of these
 * top three rows with the affine field that moves the points of the rays, in the world. */
struct rm_view_gradient {
    struct rm_mat4 by_field;
};

/* `weights` is float32 [count, height, width], and is only uploaded. Drains the queue. */
bool rm_drr_view_gradients(struct rm_task *task, const struct rm_volume *volume,
                           const struct rm_drr_settings *settings,
                           const struct rm_derivative_batch *batch, const float *weights,
                           struct rm_view_gradient *gradients);

double rm_gradient_by_twist(const struct rm_view_gradient *gradient, const struct rm_volume *volume,
                            struct rm_twist twist);
/* For a change of the view's image_from_world, whose last row is 0. */
double rm_gradient_by_view(const struct rm_view_gradient *gradient, const struct rm_view *view,
                           const struct rm_mat4 *change);

#endif
