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

/* A thumbnail holds the nearest depth of each tile of a frame, in 65535ths of max_depth, or 0. */
#define FUSION_THUMBNAIL_WIDTH 64
#define FUSION_THUMBNAIL_HEIGHT 48
#define FUSION_THUMBNAIL_TILES (FUSION_THUMBNAIL_WIDTH * FUSION_THUMBNAIL_HEIGHT)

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

struct fusion_icp_rules {
    struct fusion_gates gates;
    float robust_width; /* deviations */
    float prior, min_step;
    float lever; /* the length that counts as much as a radian, in the prior and in a step's size */
    /* A rolling shutter takes `shutter` of a frame's time, in which the camera moves by `motion`
     * plus what the iterations add. */
    struct kernel_twist motion;
    float shutter;
};

/* The sums of one linearisation. */
enum fusion_sum {
    FUSION_SUM_JTJ = 0, /* the upper triangle, by rows */
    FUSION_SUM_JTR = 21,
    FUSION_SUM_SQUARES = 27, /* of the residuals, unweighted */
    FUSION_SUM_MATCHED,
    FUSION_SUM_OVERLAP, /* pixels that met the model, matched or not */
    FUSION_SUM_WEIGHT,
    FUSION_SUM_AGREEING, /* matched within the noise */
    /* With s, the Jacobian's column for the shutter: s'J, s'r and s's. */
    FUSION_SUM_SHUTTER,
    /* The symmetric part of the source's normal times the model's: xx, yy, zz, xy, yz, zx. */
    FUSION_SUM_FACING = FUSION_SUM_SHUTTER + 8,
    FUSION_SUMS = FUSION_SUM_FACING + 6,
};

struct fusion_icp_state {
    struct kernel_affine target_from_source;
    float travelled[6]; /* the sum of the steps */
    float sums[FUSION_SUMS];
    rm_i32 summed_level; /* whose partial sums wait to be solved, or -1 */
    rm_i32 settled_level;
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
    struct fusion_icp_state icp[2];                /* launches alternate between them */
    rm_u16 thumbnail[FUSION_THUMBNAIL_TILES];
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
