/* What the host tells the lidar kernels. */
#ifndef KERNELS_LIDAR_TYPES_H
#define KERNELS_LIDAR_TYPES_H

#include "kernels/common/geometry.h"

/* A GPU spreads a run of points or a row of pixels over a group; a CPU gives it to one item. */
#define LIDAR_GPU_GROUP 256
#define LIDAR_POINTS_A_GROUP(gpu) ((gpu) ? 512 : 4096)
#define LIDAR_CLEARED_A_GROUP(gpu) ((gpu) ? 1024 : 16384)
/* The group of the kernels that look at a pixel's surroundings. */
#define LIDAR_TILE_WIDTH 32
#define LIDAR_TILE_HEIGHT 4

/* A point's status in a view. An occluded one is also counted as in the image. */
enum lidar_status {
    LIDAR_IN_IMAGE,
    LIDAR_NOT_FINITE,
    LIDAR_TOO_NEAR,
    LIDAR_TOO_FAR,
    LIDAR_FOLDED, /* would be in the image, but only because the lens model folds back */
    LIDAR_OUTSIDE,
    LIDAR_OCCLUDED,
    LIDAR_MOVED, /* another sweep sees through it; it is also counted as occluded */
    LIDAR_STATUSES
};

/* The lists of filled pixels, as bit numbers and in the order stored. */
enum lidar_list { LIDAR_PIXELS, LIDAR_DEPTHS, LIDAR_INTENSITIES, LIDAR_INDICES, LIDAR_LISTS };

/* Records that travel as a kernel's argument. Every device takes 1,024 bytes of arguments. */
#define LIDAR_INLINE_FLOATS 192
struct lidar_inline_records {
    float floats[LIDAR_INLINE_FLOATS];
};

struct lidar_view {
    struct kernel_placement placement;
    struct kernel_sensor sensor;
    float min_depth, max_depth;
    rm_i32 gives_height; /* a top view: depth is minus the height */
};

/* An array that covers a camera's image at any scale. Its id is not 0. */
struct lidar_paint_array {
    rm_u32 id;
    rm_i32 width, height;
};

/* Where a point's paint comes from: all 0 while no camera has seen it. */
struct lidar_paint_source {
    rm_u32 array, pixel;
    float facing;
};

/* A point seen at time t is moved by the twist for t + time_shift seconds, then by the matrix. */
struct lidar_motion {
    struct kernel_affine gathered_from_stored;
    struct kernel_twist twist; /* m/s, rad/s */
    float origin[3];
    float time_shift;
    rm_i32 drops_zeros; /* a point at the lidar itself is no return */
};

/* The points of one sweep, among those of several. */
struct lidar_span {
    rm_u32 first, count;
};

/* Which pixels the occlusion filter's patches reach, besides or instead of all the filled ones. */
struct lidar_cover_rule {
    struct lidar_span spared;
    rm_i32 covers_empty_pixels;
};

/* see_through.h explains these. Near the horizon a cell is 0.35 degrees wide and 0.22 high. */
#define LIDAR_MAX_WITNESSES 5
#define LIDAR_WITNESS_COLUMNS 1024
#define LIDAR_WITNESS_ROWS 512
#define LIDAR_WITNESS_WORDS ((LIDAR_WITNESS_COLUMNS + 1) * (LIDAR_WITNESS_ROWS + 1))

struct lidar_witnesses {
    struct kernel_affine witness_from_points[LIDAR_MAX_WITNESSES];
    struct lidar_span spans[LIDAR_MAX_WITNESSES];
    rm_i32 count, reach; /* the reach is in cells */
    float margin;
};

#endif
