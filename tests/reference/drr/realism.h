/* Plain double-precision twins of the kernels of meshes, scatter and blur. */
#ifndef TESTS_REFERENCE_REALISM_H
#define TESTS_REFERENCE_REALISM_H

#include "compute/realism/realism.h"

/* A part of a ray, as depths in its view. */
struct reference_segment {
    double from, to, mm;
    int mesh; /* the last that holds it, or -1 */
};

#define REFERENCE_MAX_SEGMENTS 256

/* Cuts a pinhole view's ray at every triangle, which is in the world. Gives the number of parts. */
size_t reference_segments(const struct rm_triangles *meshes, size_t count,
                          const struct rm_view *view, double u, double v,
                          struct reference_segment segments[REFERENCE_MAX_SEGMENTS]);

/* Both give one pixel's transmission from an image of integrals, by a sum over every pixel. */
double reference_blurred(const float *integrals, int width, int height, double sigma, int u, int v);
/* `strength` is scatter over primary behind a wide slab, for each unit of its integral. */
double reference_scattered(const float *integrals, int width, int height, double strength,
                           const double sigma[2], int u, int v);

#endif
