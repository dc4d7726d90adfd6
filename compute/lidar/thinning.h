/* Thins a stream of points to one a voxel, in bounded memory. It remembers the voxels that were hit
 * last, some millions of them, so a place that is left for long may get a second point. */
#ifndef RM_LIDAR_THINNING_H
#define RM_LIDAR_THINNING_H

#include "compute/geometry/matrix.h"
#include "compute/runtime/task.h"

struct rm_thinning;

/* In the task's memory. `points` is about how many will be offered. */
struct rm_thinning *rm_thinning_new(struct rm_task *task, double voxel_size, size_t points);
/* True for a voxel's first point, and for its first `preferred` one. */
bool rm_thinning_admits(struct rm_thinning *thinning, struct rm_vec3 point, bool preferred);

#endif
