/* What the bindings of gradients, back-projection and changing voxels share. */
#ifndef API_DRR_GRADIENT_H
#define API_DRR_GRADIENT_H

#include "api/drr/drr.h"
#include "compute/gradient/derivatives.h"

extern const struct api_operation drr_gradient, drr_backproject, drr_put_voxels;

/* jacobian.c: the outputs `jacobian` and `image_and_jacobian` of a render. */
bool drr_check_jacobians(struct api_job *job);
struct api_cost drr_jacobians_cost(const struct api_job *job,
                                   const struct rm_drr_settings *settings);
/* Gives each view's rays that met the volume, or NULL if neither output is wanted. */
const uint32_t *drr_add_jacobians(struct api_job *job, const struct rm_drr_settings *settings,
                                  const struct rm_view *views);
/* Fails for a parameter whose effect has no derivative here. */
bool drr_check_differentiable(struct api_job *job);
/* A millimetre along the request's x, y or z, and then a degree about each. */
struct rm_twist drr_unit_twist(const json_t *params, int motion);
/* How many views make a slice of a job that takes their derivatives. */
size_t drr_derivative_slice(const struct api_job *job, const struct rm_drr_settings *settings);

/* projections.c: a request with an image for each view, and the parameters of their render. */
struct drr_projections {
    struct rm_drr_settings settings;
    size_t count;
    const float *images; /* [count, height, width]; may be in the caller's memory */
    struct rm_view *views;
    uint32_t *hits; /* for the job to fill */
};

extern const struct api_param drr_projection_params[];
/* The job's `decoded` is then a struct drr_projections, without its views. */
bool drr_decode_projections(struct api_job *job);
bool drr_read_projection_views(struct api_job *job);
bool drr_summarise_projections(struct api_job *job);

/* Whether the job's one file of an `in_place` input is a float32 npy array of three axes. Its
 * values may then be in the caller's memory. If not, the file is made whole for the usual readers.
 */
bool drr_take_in_place(struct api_job *job, struct rm_array *array);

#endif
