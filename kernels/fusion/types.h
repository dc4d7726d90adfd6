/* What the host and the fusion kernels share. */
#ifndef KERNELS_FUSION_TYPES_H
#define KERNELS_FUSION_TYPES_H

#include "kernels/common/geometry.h"

/* A GPU spreads an image row or a block over a group's items. A CPU gives it to one item, which
 * takes eight values at a time. */
#define FUSION_GPU_GROUP 256
#ifdef __OPENCL_VERSION__
#define GROUP (RM_GPU ? FUSION_GPU_GROUP : 1)
#endif

struct fusion_readings {
    rm_i32 is_float; /* else uint16 */
    rm_i32 resampled;
    float units_per_metre, min_depth, max_depth;
};

/* A photo, as a depth frame's grid sees it. */
struct fusion_photo {
    struct kernel_sensor camera;
    struct kernel_affine color_from_depth;
    float footprint[2]; /* the photo's pixels that one of the grid's spans, across and down */
    float typical_depth, max_depth; /* stand in for no reading, and for one beyond the range */
    rm_i32 cells[2];                /* of its z-buffer, each as large as a pixel of the grid */
    /* A point is hidden by one whose inverse distance is greater by this much, which makes a pixel
     * of parallax. No slanted surface then hides itself, unless it passes between the cameras. */
    float hiding_step;
};

enum fusion_match {
    FUSION_MATCHED,
    FUSION_NO_INPUT,
    FUSION_OUTSIDE,
    FUSION_NO_MODEL,
    FUSION_TOO_FAR,
    FUSION_WRONG_NORMAL,
};

struct fusion_gates {
    float max_distance, min_normal_dot;
    rm_i32 jacobian_at_target;
};

/* The sums of one linearisation. */
enum fusion_sum {
    FUSION_SUM_JTJ = 0, /* the upper triangle, by rows */
    FUSION_SUM_JTR = 21,
    FUSION_SUM_SQUARES = 27, /* of the residuals */
    FUSION_SUM_MATCHED,
    FUSION_SUMS,
};

struct fusion_row_counts {
    rm_u16 valid, out_of_range;
};

/* What a frame did to one of the map's tables of blocks. */
struct fusion_tally {
    rm_u32 listed, added, overflowed;
};

/* All that the host reads back of a frame. The counts of its rows follow it in the buffer. */
struct fusion_report {
    struct fusion_tally surface, space;
    rm_u32 tiles_on_surfaces, tiles_near_surfaces; /* of the map before the frame */
};

enum fusion_layer {
    FUSION_DEPTH,
    FUSION_VERTEX,
    FUSION_NORMAL,
    FUSION_COLOR,
    FUSION_SHADED,
    FUSION_DEPTH_MAP,
    FUSION_NORMAL_MAP,
    FUSION_LAYERS,
};

#endif
