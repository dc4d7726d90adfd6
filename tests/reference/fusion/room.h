/* A generated room: the inside of a box, with three balls. At the identity a camera stands in it,
 * with y down, and sees the far wall, the floor and both sides. */
#ifndef TESTS_FUSION_ROOM_H
#define TESTS_FUSION_ROOM_H

#include "compute/geometry/sensor.h"

#include <stdint.h>

/* To the nearest surface, in metres; negative inside a solid. */
double room_distance(struct rm_vec3 point);

/* Exact depths, in `units_per_metre`. `end_from_start`, if not NULL, is how the camera moves while
 * the rows are read: a translation and a rotation vector. */
void room_photograph(const struct rm_sensor *camera, const struct rm_mat4 *world_from_camera,
                     const struct rm_vec3 end_from_start[2], double units_per_metre,
                     uint16_t *depth);

/* RGB for those depths, by a pattern in space that does not repeat and has detail of about 10 cm.
 */
void room_paint(const struct rm_sensor *camera, const struct rm_mat4 *world_from_camera,
                const uint16_t *depth, double units_per_metre, uint8_t *color);

/* A smooth path that starts at the identity; about 1 cm and 1 degree a unit of time. */
struct rm_mat4 room_pose(double time);

/* The ray of a pixel of an ideal camera, with a z of 1. */
static inline struct rm_vec3 room_ray(const struct rm_sensor *camera, int x, int y) {
    return (struct rm_vec3){(x - camera->cx) / camera->fx, (y - camera->cy) / camera->fy, 1};
}

#endif
