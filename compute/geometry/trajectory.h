/* Poses with the times at which they held. */
#ifndef RM_TRAJECTORY_H
#define RM_TRAJECTORY_H

#include "compute/geometry/pose.h"

#include <stddef.h>

struct rm_trajectory {
    const struct rm_mat4 *poses;
    const double *times; /* none is less than the one before */
    size_t count;        /* at least 1 */
};

/* The pose at any time: on a constant twist between its two neighbours, and the first or last pose
 * outside them all. `gap` gets the time to the nearest pose. */
struct rm_mat4 rm_trajectory_at(const struct rm_trajectory *trajectory, double time, double *gap);
/* The same, but outside them all the first or last twist goes on. */
struct rm_mat4 rm_trajectory_extended(const struct rm_trajectory *trajectory, double time);
/* The steady twist, a second, that leads from its pose at one time to that at a later one. */
struct rm_twist rm_trajectory_twist(const struct rm_trajectory *trajectory, double from, double to);
/* The index of the pose that is nearest in time; of two, the earlier. */
size_t rm_trajectory_nearest(const struct rm_trajectory *trajectory, double time);

#endif
