/* The sensor model under every job. kernels/common/sensor.h is the device's side.
 *
 * Frames are OpenCV's: x right, y down, z forward, and pixel centres on whole numbers. A point
 * becomes a pixel in three steps. The model maps it to a plane, the lens distorts that plane, and
 * the focal lengths, skew and centre scale it to pixels.
 *
 *   model          plane                                              distortion
 *   pinhole        (x, y) / z                                         none
 *   polynomial     (x, y) / z                                         k1 k2 p1 p2 k3
 *   rational       (x, y) / z                                         k1 k2 p1 p2 k3 k4 k5 k6
 *                                                                     s1 s2 s3 s4 tx ty
 *   fisheye        the angle from the axis, along (x, y)              k1 k2 k3 k4
 *   spherical      longitude from z towards x; latitude, towards y    none
 *   orthographic   (x, y)                                             none
 *   omni           (x, y) / (alpha d + (1 - alpha) k), where          k1 k2 p1 p2
 *                  k = z + xi |p| and d^2 = beta (x^2 + y^2) + k^2
 *   fov            a fisheye's of (c x, c y, z), over w;              w
 *                  c = 2 tan(w / 2)
 *
 * The omnidirectional model is Mei's unified one if alpha is 0, the extended unified one if xi is
 * 0, and the double sphere if beta is 1. */
#ifndef RM_SENSOR_H
#define RM_SENSOR_H

#include "compute/geometry/matrix.h"
#include "kernels/common/geometry.h"

#include <stddef.h>

/* A reading's standard deviation is hypot(floor, growth * depth^2). A time-of-flight sensor has
 * only a floor, and one that triangulates has both. */
struct rm_sensor_noise {
    double floor, growth;
};

#define RM_SENSOR_COEFFICIENTS 14

struct rm_sensor {
    int width, height;
    double fx, fy, cx, cy, skew; /* pixels; a focal length may be negative */
    enum sensor_model model;
    double distortion[RM_SENSOR_COEFFICIENTS]; /* 0 past the model's own */
    /* Depth is the distance from the sensor, and not z. Only then does a fisheye see past 180
     * degrees. A spherical sensor always measures range, and an orthographic one never does. */
    bool measures_range;
    struct rm_sensor_noise noise;
    double xi, alpha, beta; /* of the omnidirectional model */
};

static inline size_t rm_pixel_count(const struct rm_sensor *sensor) {
    return (size_t)sensor->width * (size_t)sensor->height;
}

bool rm_sensor_measures_range(const struct rm_sensor *sensor);
/* Whether the middle of an edge of its image looks more than 90 degrees from the axis, through a
 * lens. It sees that far only if it measures range. */
bool rm_sensor_is_wider_than_180(const struct rm_sensor *sensor);
/* Whether it is a pinhole with no distortion and no skew, whose depth is z. */
bool rm_sensor_is_ideal(const struct rm_sensor *sensor);
/* The ideal pinhole with the same size, centre, noise, and scale at the axis. */
struct rm_sensor rm_sensor_ideal(const struct rm_sensor *sensor);
/* The sensor whose pixels are squares of `factor` pixels; odd ones at the end are left out. */
struct rm_sensor rm_sensor_binned(const struct rm_sensor *sensor, int factor);
/* The sensor that shows the same picture at another size. */
struct rm_sensor rm_sensor_resized(const struct rm_sensor *sensor, int width, int height);

/* The radius on the plane at which distortion stops growing, and would fold points back into the
 * picture. INFINITY if it never does. Finding it takes microseconds, so keep it for many points.
 * A rational lens's pole that a root of its numerator all but cancels is no limit: only a thin ring
 * about it counts as folded. */
double rm_sensor_fold_limit(const struct rm_sensor *sensor);

struct rm_projection {
    double u, v, depth;
    struct rm_vec3 du, dv; /* the Jacobian: the gradients of u and v by the point */
};

/* False for a point that the sensor cannot see at any image size: behind it, or past the fold. */
bool rm_sensor_project(const struct rm_sensor *sensor, double fold_limit, struct rm_vec3 point,
                       struct rm_projection *projection);
/* Whether the nearest pixel is in the image. */
bool rm_sensor_contains(const struct rm_sensor *sensor, double u, double v);

/* A pixel's point at some depth is origin + depth * direction. */
struct rm_ray {
    struct rm_vec3 origin, direction;
};

/* False for a pixel that no ray leads to. */
bool rm_sensor_unproject(const struct rm_sensor *sensor, double fold_limit, double u, double v,
                         struct rm_ray *ray);

/* The projection as a matrix, leaving out distortion. It takes a point to (u z, v z, z), or for an
 * orthographic sensor to (u, v, z). Other models have none. */
struct rm_mat4 rm_sensor_matrix(const struct rm_sensor *sensor);

double rm_sensor_deviation(const struct rm_sensor *sensor, double depth);

struct kernel_sensor rm_kernel_sensor(const struct rm_sensor *sensor);

#endif
