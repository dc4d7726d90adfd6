/* Plain double-precision twins of the DRR kernels. */
#ifndef TESTS_REFERENCE_SIDDON_H
#define TESTS_REFERENCE_SIDDON_H

#include "compute/drr/render.h"

struct reference_ray {
    double integral;
    double peak_hu; /* -INFINITY for a miss */
    double length_mm;
};

/* Siddon's method as published: sort every plane crossing, then look up each piece's middle. A ray
 * in a voxel face gets one side. */
struct reference_ray reference_siddon(const struct rm_voxels *hu,
                                      const struct rm_attenuation *attenuation,
                                      const struct rm_view *view, double u, double v);
/* Trilinear mu, sampled wherever the ray meets a voxel's face or middle along its fastest axis.
 * Axes that are within 1/32 of that speed are blended in. */
double reference_linear(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                        const struct rm_view *view, double u, double v);
/* Either of those two, by the settings' method. */
double reference_integral(const struct rm_voxels *hu, const struct rm_drr_settings *settings,
                          const struct rm_view *view, double u, double v);
/* The integral that `linear`'s samples stand for, in far finer steps. */
double reference_trilinear(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                           const struct rm_view *view, double u, double v);

/* The mean of NCC and gradient NCC over the pixels where `mask` (or NULL) is not 0. */
double reference_similarity(const float *a, const float *b, const float *mask, int width,
                            int height);

#endif
