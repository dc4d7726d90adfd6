#include "compute/tracking/consensus.h"

#include "compute/solve/modes.h"

#define MOTION_DRAWS 400
#define PLANE_DRAWS 60
/* How far a corner may be from its match: across the ray as a share of the image's width, and along
 * it as a share of its depth. */
#define ACROSS 0.012
#define ALONG 0.05
/* A plane is large if it holds this share of a view's points. */
#define LARGE_PLANE 0.1
#define MAX_PLANES 5

static size_t draw(uint64_t *seed, size_t count) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((*seed >> 32) * count >> 32);
}

/* Residuals of x / z, y / z and z, each in units of what is allowed, and their gradients by the
 * moved point. */
static double pair_misses(const struct rm_sensor *camera, struct rm_vec3 moved,
                          struct rm_vec3 other, double misses[3], struct rm_vec3 gradients[3]) {
    double across = fabs(camera->fx) / (ACROSS * camera->width), along = 1 / (ALONG * other.z);
    double x = moved.x / moved.z, y = moved.y / moved.z;
    misses[0] = across * (other.x / other.z - x);
    misses[1] = across * (other.y / other.z - y);
    misses[2] = along * (other.z - moved.z);
    if (gradients) {
        gradients[0] = rm_vec3_scale((struct rm_vec3){1, 0, -x}, across / moved.z);
        gradients[1] = rm_vec3_scale((struct rm_vec3){0, 1, -y}, across / moved.z);
        gradients[2] = (struct rm_vec3){0, 0, along};
    }
    return misses[0] * misses[0] + misses[1] * misses[1] + misses[2] * misses[2];
}

static bool agrees(const struct rm_sensor *camera, const struct rm_point_pair *pair,
                   const struct rm_mat4 *motion, double slack) {
    double misses[3];
    return pair_misses(camera, rm_mat4_point(motion, pair->own), pair->other, misses, NULL) <
           slack * slack;
}

static size_t count_agreeing(const struct rm_sensor *camera, const struct rm_point_pair *pairs,
                             size_t count, const struct rm_mat4 *motion, double slack) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += agrees(camera, &pairs[i], motion, slack);
    return found;
}

size_t rm_pairs_agreeing(const struct rm_sensor *camera, const struct rm_point_pair *pairs,
                         size_t count, const struct rm_mat4 *other_from_own) {
    return count_agreeing(camera, pairs, count, other_from_own, 2);
}

static struct rm_mat4 triangle_frame(struct rm_vec3 a, struct rm_vec3 b, struct rm_vec3 c) {
    struct rm_vec3 x = rm_vec3_unit(rm_vec3_subtract(b, a));
    struct rm_vec3 z = rm_vec3_unit(rm_vec3_cross(x, rm_vec3_subtract(c, a)));
    return rm_mat4_from_columns(x, rm_vec3_cross(z, x), z,
                                rm_vec3_scale(rm_vec3_add(rm_vec3_add(a, b), c), 1.0 / 3));
}

/* False unless the triangle has the same sides in both views. */
static bool triangle_motion(const struct rm_point_pair *const corners[3], struct rm_mat4 *motion) {
    for (int i = 0; i < 3; i++) {
        const struct rm_point_pair *from = corners[i], *to = corners[(i + 1) % 3];
        double own = rm_vec3_length(rm_vec3_subtract(to->own, from->own));
        double other = rm_vec3_length(rm_vec3_subtract(to->other, from->other));
        if (own < 2 * ALONG * from->own.z || fabs(own - other) > ALONG * from->own.z)
            return false;
    }
    struct rm_mat4 own = triangle_frame(corners[0]->own, corners[1]->own, corners[2]->own);
    struct rm_mat4 other = triangle_frame(corners[0]->other, corners[1]->other, corners[2]->other),
                   back;
    if (!rm_mat4_invert(&own, &back))
        return false;
    *motion = rm_mat4_multiply(&other, &back);
    return true;
}

/* One step of least squares on the pairs that nearly agree. */
static void refine(const struct rm_sensor *camera, const struct rm_point_pair *pairs, size_t count,
                   double slack, struct rm_mat4 *motion) {
    double JtJ[36] = {0}, Jtr[6] = {0}, step[6], storage[RM_MODES_STORAGE(6)];
    for (size_t i = 0; i < count; i++) {
        struct rm_vec3 moved = rm_mat4_point(motion, pairs[i].own), gradients[3];
        double misses[3];
        if (!(pair_misses(camera, moved, pairs[i].other, misses, gradients) < slack * slack))
            continue;
        for (int axis = 0; axis < 3; axis++) {
            struct rm_vec3 g = gradients[axis], moment = rm_vec3_cross(moved, g);
            const double row[6] = {g.x, g.y, g.z, moment.x, moment.y, moment.z};
            for (int k = 0; k < 36; k++)
                JtJ[k] += row[k / 6] * row[k % 6];
            for (int k = 0; k < 6; k++)
                Jtr[k] += row[k] * misses[axis];
        }
    }
    struct rm_modes modes = rm_modes_of(JtJ, 6, 3, storage);
    rm_modes_solve(&modes, 1e-9, Jtr, step);
    struct rm_mat4 change =
        rm_pose_exp((struct rm_twist){{step[0], step[1], step[2]}, {step[3], step[4], step[5]}});
    *motion = rm_mat4_multiply(&change, motion);
}

size_t rm_consensus(const struct rm_sensor *camera, struct rm_point_pair *pairs, size_t count,
                    struct rm_mat4 *other_from_own) {
    uint64_t seed = 0;
    size_t most = 0;
    for (int i = 0; i < MOTION_DRAWS && count >= RM_LEAST_CONSENSUS && (i < 40 || 2 * most < count);
         i++) {
        const struct rm_point_pair *corners[3];
        for (int k = 0; k < 3; k++)
            corners[k] = &pairs[draw(&seed, count)];
        struct rm_mat4 motion;
        size_t found = triangle_motion(corners, &motion)
                           ? count_agreeing(camera, pairs, count, &motion, 2)
                           : 0;
        if (found > most) {
            most = found;
            *other_from_own = motion;
        }
    }
    if (most < RM_LEAST_CONSENSUS / 2)
        return 0;
    for (int slack = 3; slack > 0; slack--)
        refine(camera, pairs, count, slack, other_from_own);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (agrees(camera, &pairs[i], other_from_own, 1))
            pairs[kept++] = pairs[i];
    return kept;
}

static bool is_on_plane(const struct rm_sensor *camera, const struct rm_mat4 *plane,
                        struct rm_vec3 point) {
    double height =
        rm_vec3_dot(rm_mat4_column(plane, 2), rm_vec3_subtract(point, rm_mat4_column(plane, 3)));
    return fabs(height) < 3 * rm_sensor_deviation(camera, point.z) + 0.01 * point.z;
}

size_t rm_remove_planes(const struct rm_sensor *camera, struct rm_vec3 *points, size_t count) {
    uint64_t seed = 0;
    size_t least = (size_t)(LARGE_PLANE * (double)count) + 3;
    for (int planes = 0; planes < MAX_PLANES && count >= least; planes++) {
        struct rm_mat4 largest = {0};
        size_t most = 0, kept = 0;
        for (int i = 0; i < PLANE_DRAWS; i++) {
            size_t a = draw(&seed, count), b = draw(&seed, count), found = 0;
            struct rm_mat4 plane = triangle_frame(points[a], points[b], points[draw(&seed, count)]);
            for (size_t k = 0; k < count; k++)
                found += is_on_plane(camera, &plane, points[k]);
            if (found > most) {
                most = found;
                largest = plane;
            }
        }
        if (most < least)
            break;
        for (size_t k = 0; k < count; k++)
            if (!is_on_plane(camera, &largest, points[k]))
                points[kept++] = points[k];
        count = kept;
    }
    return count;
}
