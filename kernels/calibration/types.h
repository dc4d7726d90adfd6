/* What the host and the calibration kernels share. */
#ifndef KERNELS_CALIBRATION_TYPES_H
#define KERNELS_CALIBRATION_TYPES_H

#include "kernels/common/geometry.h"

#define CALIBRATION_PATCH_EDGES 128
#define CALIBRATION_REGIONS 16

/* Edges of one scan that lie near each other in its photo, strongest first. Unused places have no
 * pattern. Positions are in the frame of the camera where the search starts. */
struct calibration_patch {
    float x[CALIBRATION_PATCH_EDGES], y[CALIBRATION_PATCH_EDGES], z[CALIBRATION_PATCH_EDGES];
    float azimuth[CALIBRATION_PATCH_EDGES]; /* radians left of the camera's axis */
    float lever[CALIBRATION_PATCH_EDGES];   /* a marking's range, or 0 for an outline */
    /* What the photo's edge map should hold there, times the edge's weight. */
    float pattern[CALIBRATION_PATCH_EDGES][4];
    rm_u32 frame;
    rm_u32 region;     /* the part of the picture, which is about the same in every frame */
    rm_u32 padding[2]; /* so that each pattern is aligned as a float4 */
};

/* An edge is at camera_from_start * position + azimuth * skew + lever * slip, and its pixel is
 * then moved away from the principal point by the share `zoom`. */
struct calibration_pose {
    rm_u64 frames;  /* a bit for each whose patches count */
    rm_u32 regions; /* likewise */
    struct kernel_affine camera_from_start;
    float skew[3], slip[3], zoom;
};

#endif
