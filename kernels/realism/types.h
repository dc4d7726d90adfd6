/* What the host and the kernels of realistic X-rays share. Kernels include it first. */
#ifndef KERNELS_REALISM_TYPES_H
#define KERNELS_REALISM_TYPES_H

#include "kernels/drr/types.h"

/* Neighbouring rays take different ways through a mesh's tree, so they share no vector. */
#define ONE_LANE

#define REALISM_MAX_MESHES 64
#define REALISM_MAX_MATERIALS 16
#define REALISM_TRIANGLE_BITS 22
#define REALISM_MAX_CROSSINGS 1024 /* of one ray with all meshes' surfaces */
#define REALISM_MAX_TESTS 100000   /* of one ray against triangles */

/* A mesh's own units put it within 1 of their origin, and its corners on a grid this fine. */
#define REALISM_GRID_BITS 22

struct realism_triangle {
    float corners[3][3];
};

/* A box of a mesh's tree. Nodes are in depth-first order, and count from their mesh's first. */
struct realism_node {
    float low[3], high[3];
    rm_u32 after;                     /* the next node that is not below this one */
    rm_u32 first_triangle, triangles; /* none but in a leaf */
};

/* Depth is rm_view's w, less its value where the view's drr_rays start. */
struct realism_view {
    struct drr_rays rays;
    float share_a_depth; /* of a drr_rays' span */
    float source, detector;
    float direction[3][3]; /* times (u, v, 1): millimetres for a unit of depth */
};

/* One mesh in one view. In the mesh's units, the ray of pixel (u, v) is at point * (u, v, 1) at
 * `depth`, and moves by direction * (u, v, 1) for each unit more. */
struct realism_mesh {
    float point[3][3], direction[3][3], depth;
    rm_u32 first_node, first_triangle, material;
    rm_i32 inside_bits; /* a point is inside if its winding number has any of these */
};

struct realism_counts {
    rm_i32 meshes, materials;
};

/* Scatter is smooth, so it is spread over at most this many cells a side. */
#define REALISM_SCATTER_CELLS 64

struct realism_cells {
    rm_i32 pixels; /* along a cell's side */
    rm_i32 columns, rows;
};

#endif
