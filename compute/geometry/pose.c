#include "compute/geometry/pose.h"

/* Radians. Below it the closed forms cancel badly, and their limits at 0 are exact enough. */
#define SMALL_ANGLE 1e-4

/* v + first (axis x v) + second (axis x (axis x v)) */
static struct rm_vec3 cross_series(struct rm_vec3 axis, struct rm_vec3 v, double first,
                                   double second) {
    struct rm_vec3 once = rm_vec3_cross(axis, v), twice = rm_vec3_cross(axis, once);
    return rm_vec3_add(v, rm_vec3_add(rm_vec3_scale(once, first), rm_vec3_scale(twice, second)));
}

struct rm_mat4 rm_pose_exp(struct rm_twist twist) {
    double angle = rm_vec3_length(twist.angular);
    bool small = angle < SMALL_ANGLE;
    double first = small ? 0.5 : (1 - cos(angle)) / (angle * angle);
    double second = small ? 1.0 / 6 : (angle - sin(angle)) / (angle * angle * angle);
    struct rm_mat4 shift =
        rm_mat4_translation(cross_series(twist.angular, twist.linear, first, second));
    struct rm_mat4 rotation = rm_mat4_rotation(twist.angular);
    return rm_mat4_multiply(&shift, &rotation);
}

struct rm_twist rm_pose_log(const struct rm_mat4 *motion) {
    double pose[7];
    rm_mat4_to_pose7(motion, pose);
    struct rm_vec3 axis = {pose[3], pose[4], pose[5]};
    double sine = rm_vec3_length(axis), half = atan2(sine, pose[6]);
    struct rm_vec3 angular = rm_vec3_scale(axis, sine > 0 ? 2 * half / sine : 0);
    double second = half > SMALL_ANGLE ? (1 - half / tan(half)) / (4 * half * half) : 1.0 / 12;
    return (struct rm_twist){cross_series(angular, rm_mat4_column(motion, 3), -0.5, second),
                             angular};
}

struct rm_mat4 rm_pose_between(const struct rm_mat4 *world_from_start,
                               const struct rm_mat4 *world_from_end) {
    struct rm_mat4 start_from_world = rm_mat4_inverse(world_from_start);
    return rm_mat4_multiply(&start_from_world, world_from_end);
}

struct rm_twist rm_twist_between(const struct rm_mat4 *world_from_start,
                                 const struct rm_mat4 *world_from_end) {
    struct rm_mat4 motion = rm_pose_between(world_from_start, world_from_end);
    return rm_pose_log(&motion);
}

struct rm_mat4 rm_pose_interpolate(const struct rm_mat4 *world_from_start,
                                   const struct rm_mat4 *world_from_end, double share) {
    struct rm_mat4 motion =
        rm_pose_exp(rm_twist_scale(rm_twist_between(world_from_start, world_from_end), share));
    return rm_mat4_multiply(world_from_start, &motion);
}

struct rm_mat4 rm_pose_turned(const struct rm_mat4 *pose, const struct rm_mat4 *rotation,
                              struct rm_vec3 pivot) {
    struct rm_mat4 back =
        rm_mat4_translation(rm_vec3_subtract(pivot, rm_mat4_direction(rotation, pivot)));
    struct rm_mat4 motion = rm_mat4_multiply(&back, rotation);
    return rm_mat4_multiply(&motion, pose);
}

struct rm_mat4 rm_pose_orthonormalized(const struct rm_mat4 *motion) {
    double pose[7];
    rm_mat4_to_pose7(motion, pose);
    return rm_mat4_from_pose7(pose);
}

/* Higham's iteration: the mean of a matrix and its inverse's transpose is nearer to a rotation. */
bool rm_pose_nearest_rigid(const struct rm_mat4 *motion, struct rm_mat4 *rigid) {
    struct rm_mat4 inverse;
    *rigid = *motion;
    for (int step = 0; step < 6; step++) {
        if (!rm_mat4_invert(rigid, &inverse))
            return false;
        for (int i = 0; i < 9; i++)
            rigid->m[i / 3][i % 3] = (rigid->m[i / 3][i % 3] + inverse.m[i % 3][i / 3]) / 2;
    }
    for (int i = 0; i < 9; i++)
        if (fabs(rigid->m[i / 3][i % 3] - motion->m[i / 3][i % 3]) > 0.1)
            return false;
    return !rm_mat4_rigid_fault(rigid);
}

struct rm_mat4 rm_pose_rebased(const struct rm_mat4 *target_from_source,
                               struct rm_vec3 source_origin, struct rm_vec3 target_origin) {
    const struct rm_mat4 *motion = target_from_source;
    return rm_mat4_from_columns(
        rm_mat4_column(motion, 0), rm_mat4_column(motion, 1), rm_mat4_column(motion, 2),
        rm_vec3_subtract(rm_mat4_point(motion, source_origin), target_origin));
}

struct kernel_affine rm_kernel_affine(const struct rm_mat4 *matrix) {
    struct kernel_affine affine;
    rm_mat4_to_floats(matrix, affine.m);
    return affine;
}

struct kernel_twist rm_kernel_twist(struct rm_twist twist) {
    struct rm_vec3 v = twist.linear, w = twist.angular;
    return (struct kernel_twist){{(float)v.x, (float)v.y, (float)v.z},
                                 {(float)w.x, (float)w.y, (float)w.z}};
}
