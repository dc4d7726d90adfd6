/* A map seen from above, over a band of heights, for a robot on the ground. */
#ifndef RM_FUSION_COSTMAP_H
#define RM_FUSION_COSTMAP_H

#include "compute/fusion/map.h"

/* The plan's frame has the world's origin, and z up. Lengths are metres. */
struct rm_costmap_request {
    struct rm_mat4 world_from_plan;
    double corner[2], cell_size;
    size_t size[2]; /* columns along x, and rows along y */
    double min_height, max_height;
    double min_weight; /* frames */
    double min_seen;   /* the share of its band that a free cell needs to have been seen as free */
    double robot_radius, inflation_radius, max_distance;
};

/* Each [rows, columns], in the task's memory. */
struct rm_costmap {
    struct rm_array occupancy, cost; /* int8, of enum fusion_cost */
    struct rm_array clearance;       /* float32; NaN where unknown */
};

/* The plan's x is the world's, laid flat, or if that is nearly upright, the world's y. */
struct rm_mat4 rm_plan_frame(struct rm_vec3 up);
/* The plan's rectangle around all that the map knows: minima, then maxima. Zeros for an empty map.
 */
bool rm_plan_extent(struct rm_task *task, const struct rm_map *map,
                    const struct rm_mat4 *world_from_plan, double bounds[4]);
/* The cells around the grid, each way, that are searched for obstacles too. */
double rm_costmap_margin(const struct rm_costmap_request *request);

/* Runs in slices, with checkpoints. */
bool rm_costmap_compute(struct rm_task *task, const struct rm_map *map,
                        const struct rm_costmap_request *request, struct rm_costmap *costmap);

#endif
