#include "tests/reference/fusion/room.h"

#include "compute/geometry/pose.h"

#define BALLS 3

static const double low[3] = {-0.9, -1.0, -1.0}, high[3] = {1.0, 0.6, 2.0};
static const struct rm_vec3 centres[BALLS] = {
    {-0.4, 0.3, 1.3}, {0.45, -0.1, 1.5}, {0.1, 0.45, 1.0}};
static const double radii[BALLS] = {0.3, 0.25, 0.15};

double room_distance(struct rm_vec3 point) {
    const double at[3] = {point.x, point.y, point.z};
    double least = INFINITY;
    for (int axis = 0; axis < 3; axis++)
        least = fmin(least, fmin(at[axis] - low[axis], high[axis] - at[axis]));
    for (int i = 0; i < BALLS; i++)
        least = fmin(least, rm_vec3_length(rm_vec3_subtract(point, centres[i])) - radii[i]);
    return least;
}

static double reach(struct rm_vec3 eye, struct rm_vec3 ray) {
    const double from[3] = {eye.x, eye.y, eye.z}, along[3] = {ray.x, ray.y, ray.z};
    double least = INFINITY, square = rm_vec3_dot(ray, ray);
    for (int axis = 0; axis < 3; axis++)
        least =
            fmin(least, fabs(((along[axis] > 0 ? high : low)[axis] - from[axis]) / along[axis]));
    for (int i = 0; i < BALLS; i++) {
        struct rm_vec3 offset = rm_vec3_subtract(centres[i], eye);
        double middle = rm_vec3_dot(offset, ray) / square;
        double chord =
            middle * middle - (rm_vec3_dot(offset, offset) - radii[i] * radii[i]) / square;
        if (chord > 0 && middle > 0)
            least = fmin(least, middle - sqrt(chord));
    }
    return least;
}

void room_photograph(const struct rm_sensor *camera, const struct rm_mat4 *world_from_camera,
                     const struct rm_vec3 end_from_start[2], double units_per_metre,
                     uint16_t *depth) {
    for (int y = 0; y < camera->height; y++) {
        struct rm_mat4 pose = *world_from_camera;
        if (end_from_start) {
            double time = (y + 0.5) / camera->height - 0.5;
            struct rm_mat4 moved = rm_pose_exp((struct rm_twist){
                rm_vec3_scale(end_from_start[0], time), rm_vec3_scale(end_from_start[1], time)});
            pose = rm_mat4_multiply(&pose, &moved);
        }
        for (int x = 0; x < camera->width; x++) {
            struct rm_vec3 ray = rm_mat4_direction(&pose, room_ray(camera, x, y));
            *depth++ = (uint16_t)lround(reach(rm_mat4_column(&pose, 3), ray) * units_per_metre);
        }
    }
}

void room_paint(const struct rm_sensor *camera, const struct rm_mat4 *world_from_camera,
                const uint16_t *depth, double units_per_metre, uint8_t *color) {
    for (int y = 0; y < camera->height; y++)
        for (int x = 0; x < camera->width; x++) {
            struct rm_vec3 p =
                rm_mat4_point(world_from_camera,
                              rm_vec3_scale(room_ray(camera, x, y), *depth++ / units_per_metre));
            double across = sin(19 * p.x + 7 * p.z + 3 * sin(9 * p.y));
            double down = sin(23 * p.y - 11 * p.z + 3 * sin(7 * p.x + 5 * p.z));
            for (int channel = 0; channel < 3; channel++)
                *color++ = (uint8_t)lround(125 + (45 + 5 * channel) * across + 50 * down);
        }
}

struct rm_mat4 room_pose(double time) {
    return rm_pose_exp(
        (struct rm_twist){{0.06 * sin(time / 7), 0.03 * sin(time / 5), 0.08 * sin(time / 9)},
                          {0.04 * sin(time / 4), 0.08 * sin(time / 3), 0.05 * sin(time / 8)}});
}
