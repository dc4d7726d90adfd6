/* What the host and the map's kernels share. */
#ifndef KERNELS_FUSION_MAP_TYPES_H
#define KERNELS_FUSION_MAP_TYPES_H

#include "kernels/fusion/types.h"

/* A voxel is 32 bits: below, a signed distance in 32767ths of the truncation; above, a weight in
 * 64ths, 0 if unseen. A colour is red, green, blue and a weight, a byte each. */
#define FUSION_BLOCK_VOXELS 512
#define FUSION_DISTANCE_STEPS 32767
#define FUSION_WEIGHT_STEPS 64

/* A voxel's doubt is two bits, which count the frames in a row that have contradicted it. */
#define FUSION_DOUBTS_PER_WORD 16
#define FUSION_MAX_DOUBT 3

/* A life is a byte: the ticks of decay that a voxel or a free cell has left, or 0 if it is unknown.
 * The first tick may come at once, so a whole life is one more than the ticks of a decay time. */
#define FUSION_DECAY_TICKS 16
#define FUSION_WHOLE_LIFE (FUSION_DECAY_TICKS + 1)

/* A key is a block's z, y and x, 21 bits each and biased to be positive. */
#define FUSION_KEY_BITS 21
#define FUSION_KEY_BIAS (1 << 20)
#define FUSION_NO_KEY (~(rm_u64)0)

struct fusion_slot {
    rm_u64 key;
    rm_i32 block;
    rm_u32 visit; /* the last that listed the block */
};

/* Kernels place points on the grid: in voxels, from the first voxel of a block near the work, the
 * anchor. That keeps floats small however far the scene reaches. */
struct fusion_grid {
    rm_i32 anchor[3];
    rm_u32 slot_mask;
    float voxel_size; /* metres */
    float truncation; /* voxels */
};

/* Free space has a coarser grid, on which a voxel's cell is (voxel + offset) >> shift. */
struct fusion_space {
    struct fusion_grid grid;
    rm_i32 offset[3], shift;
};

/* One frame's search of a table for the blocks that it updates. */
struct fusion_visit {
    rm_u32 number, block_count, block_capacity;
};

/* A frame, as the map's kernels see it. Lengths are metres. */
struct fusion_sight {
    struct kernel_sensor camera;
    struct kernel_affine grid_from_camera, camera_from_grid;
    struct kernel_twist sweep; /* the camera's motion from the first row to the last */
    float max_depth, typical_depth;
    float free_reach;   /* the greatest depth at which space is marked as free */
    float turn, travel; /* of the camera since the frame before; the turn in radians */
    float pose_slack;   /* radians: how far the pose and the calibration may misplace a reading */
    rm_i32 tile[2], tiles[2]; /* a tile's pixels, and the frame's tiles, along x and y */
    rm_i32 pixel_stride;      /* between the rays that list blocks */
    rm_u32 phase;             /* moves those rays from frame to frame */
    rm_i32 averages_only;
};

/* The tangent of the steepest incidence, 88.3 degrees, at which a scan shows a surface. A level
 * road reaches it at 33 times the lidar's height; a steeper step between readings is an edge. */
#define FUSION_STEEPEST_SLANT 33.0f

/* On a GPU, so many items share a tile's survey. */
#define FUSION_SURVEY_GROUP 32

/* A tile's rays through free space are cut into this many parts, an item each. */
#define FUSION_RAY_PARTS 4

/* How a frame counts. */
struct fusion_vote {
    float frames, max_weight;
    rm_u32 version; /* that it makes */
};

/* Corner c of a cube is at (c & 1, c >> 1 & 1, c >> 2). An edge is 4 * its lower corner + axis. */
struct fusion_cube {
    rm_u8 triangle_count;
    rm_u8 edges[15];
};

/* Meshing takes a block in eight slabs of 64 voxels. */
#define FUSION_SLAB_VOXELS 64
#define FUSION_BLOCK_SLABS 8

struct fusion_slab {
    rm_u32 vertices, triangles; /* how many, and then where they start */
};

struct fusion_box {
    float low[3], high[3];
};

#define FUSION_LEAF_POINTS 16
#define FUSION_ESDF_RUN 8 /* cells along x that one item takes */

/* In the grid's units. */
struct fusion_field {
    rm_i32 size[3];
    float first[3], spacing, max_distance;
};

/* As in a ROS OccupancyGrid. Costs between free and touching rise towards an obstacle. */
enum fusion_cost { FUSION_UNKNOWN = -1, FUSION_FREE, FUSION_TOUCHING = 99, FUSION_OCCUPIED };

/* A cost map's cells, with a margin on every side. Their z is 0 to 1 over the band of heights. */
struct fusion_plan {
    struct kernel_affine grid_from_cells, cells_from_grid;
    rm_i32 size[2], margin, layers;
    float min_weight; /* in steps */
    float min_seen;
    float cell_size, robot_radius, inflation_radius, max_distance; /* metres */
};

#endif
