/* What most of a set of points agree on, by RANSAC with a fixed seed. */
#ifndef RM_TRACKING_CONSENSUS_H
#define RM_TRACKING_CONSENSUS_H

#include "compute/tracking/places.h"

/* Fewer pairs than this agree by chance. */
#define RM_LEAST_CONSENSUS 10

/* Finds the motion that the most pairs agree on, moves those to the front, and gives their number.
 */
size_t rm_consensus(const struct rm_sensor *camera, struct rm_point_pair *pairs, size_t count,
                    struct rm_mat4 *other_from_own);
size_t rm_pairs_agreeing(const struct rm_sensor *camera, const struct rm_point_pair *pairs,
                         size_t count, const struct rm_mat4 *other_from_own);

/* Takes out the points of large planes, such as walls and floors, and gives the number left. */
size_t rm_remove_planes(const struct rm_sensor *camera, struct rm_vec3 *points, size_t count);

#endif
