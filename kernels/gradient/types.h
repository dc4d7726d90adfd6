/* What the host and the kernels of gradients and back-projection share. */
#ifndef KERNELS_GRADIENT_TYPES_H
#define KERNELS_GRADIENT_TYPES_H

#include "kernels/drr/types.h"

#define GRADIENT_MOTIONS 6

/* Every small change of a view moves the points of its rays by an affine field: a 3x4 matrix on
 * (x, y, z, 1), in voxels from the volume's centre. */
#define GRADIENT_FIELD 12

struct gradient_fields {
    float of[GRADIENT_MOTIONS][GRADIENT_FIELD];
};

/* A view's planes: its derivative for each field; its image and then those; or its image and then
 * the image plus each, which is the image after that motion, to first order. */
enum gradient_planes { GRADIENT_JACOBIAN, GRADIENT_WITH_IMAGE, GRADIENT_EXTRAPOLATED };
#define GRADIENT_PLANE_COUNT(planes) (GRADIENT_MOTIONS + ((planes) != GRADIENT_JACOBIAN))

/* A work group takes a tile of a few lines of pixels, which are rows or columns. */
#define GRADIENT_LINE_PIXELS 32
#define GRADIENT_LINES 4
#define GRADIENT_TILE (GRADIENT_LINE_PIXELS * GRADIENT_LINES)

struct gradient_tiling {
    rm_i32 width, height;
    rm_i32 across, bands; /* the launch's groups along its first and third axes */
};

/* Of a back-projection's sums, one after another. */
struct gradient_copies {
    rm_i32 count, elements;
};

#endif
