/* Rigid motions. A pose is a 4x4 matrix named for what it maps, such as `world_from_camera`. */
#ifndef RM_POSE_H
#define RM_POSE_H

#include "compute/geometry/matrix.h"
#include "kernels/common/geometry.h"

/* A velocity in the moving body's own frame: lengths and radians, for each unit of time. */
struct rm_twist {
    struct rm_vec3 linear, angular;
};

static inline struct rm_twist rm_twist_scale(struct rm_twist twist, double factor) {
    return (struct rm_twist){rm_vec3_scale(twist.linear, factor),
                             rm_vec3_scale(twist.angular, factor)};
}

/* The motion that a constant twist makes in unit time. */
struct rm_mat4 rm_pose_exp(struct rm_twist twist);
/* The inverse of rm_pose_exp. It turns by at most half a circle. */
struct rm_twist rm_pose_log(const struct rm_mat4 *motion);

/* start_from_end, for two poses in one world. */
struct rm_mat4 rm_pose_between(const struct rm_mat4 *world_from_start,
                               const struct rm_mat4 *world_from_end);
/* The constant twist that takes a body from one pose to the other in unit time. */
struct rm_twist rm_twist_between(const struct rm_mat4 *world_from_start,
                                 const struct rm_mat4 *world_from_end);
/* The pose along that twist: the start at a `share` of 0, the end at 1, and onwards beyond 1. */
struct rm_mat4 rm_pose_interpolate(const struct rm_mat4 *world_from_start,
                                   const struct rm_mat4 *world_from_end, double share);

/* The pose after a rotation about a point of the world. */
struct rm_mat4 rm_pose_turned(const struct rm_mat4 *pose, const struct rm_mat4 *rotation,
                              struct rm_vec3 pivot);

/* Removes the scale and shear that rounding has added to a rigid motion. */
struct rm_mat4 rm_pose_orthonormalized(const struct rm_mat4 *motion);
/* The motion with the nearest rotation, by least squares, and the same translation. False unless
 * the matrix is within a tenth of a rigid one in every entry. */
bool rm_pose_nearest_rigid(const struct rm_mat4 *motion, struct rm_mat4 *rigid);
/* The same motion, for points that count from `source_origin` and results that count from
 * `target_origin`. Large coordinates cancel here, in double precision. */
struct rm_mat4 rm_pose_rebased(const struct rm_mat4 *target_from_source,
                               struct rm_vec3 source_origin, struct rm_vec3 target_origin);

struct kernel_affine rm_kernel_affine(const struct rm_mat4 *matrix);
struct kernel_twist rm_kernel_twist(struct rm_twist twist);

#endif
