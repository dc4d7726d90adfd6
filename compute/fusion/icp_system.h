/* The normal equations of point-to-plane alignment. Unknowns are translation, then rotation. */
#ifndef RM_FUSION_ICP_SYSTEM_H
#define RM_FUSION_ICP_SYSTEM_H

#include <stddef.h>

struct rm_system {
    double JtJ[6][6], Jtr[6];
    double squares; /* of the residuals */
    double matched;
    double structure; /* the least share of the surface that faces any one way; 1 if unknown */
};

/* Adds up `count` sets of a kernel's FUSION_SUMS sums. */
struct rm_system rm_system_from_sums(const float *sums, size_t count);

double rm_system_rmse(const struct rm_system *system);

/* How well the weakest direction of motion is constrained, from 0, not at all, to about 0.3.
 * Rotations count by how far they move the points, so the figure does not depend on the scene's
 * size. */
double rm_system_conditioning(const struct rm_system *system);

#endif
