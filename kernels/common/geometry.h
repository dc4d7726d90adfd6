/* Geometry as the host hands it to kernels. compute/geometry/ makes these from its own types. */
#ifndef KERNELS_GEOMETRY_H
#define KERNELS_GEOMETRY_H

#include "kernels/common/shared.h"

/* The top three rows of an affine matrix. */
struct kernel_affine {
    float m[12];
};

/* A motion in the moving body's own frame: lengths, then radians. */
struct kernel_twist {
    float linear[3], angular[3];
};

/* compute/geometry/sensor.h describes the models. */
enum sensor_model {
    SENSOR_PINHOLE,
    SENSOR_POLYNOMIAL,
    SENSOR_RATIONAL,
    SENSOR_FISHEYE,
    SENSOR_SPHERICAL,
    SENSOR_ORTHOGRAPHIC,
    SENSOR_OMNIDIRECTIONAL,
    SENSOR_FOV,
    /* Only in a kernel_sensor: a rational lens with a prism, a tilt or a ring. The usual rational
     * lens then pays nothing for them. */
    SENSOR_FULL_RATIONAL,
};

/* Places in a kernel_sensor's `terms`. The models share them, since a kernel has little room for
 * arguments. */
enum { OMNI_XI, OMNI_ALPHA, OMNI_BETA };
enum { FOV_STRETCH };
enum { PRISM_S1, PRISM_S2, PRISM_S3, PRISM_S4, TILT_SINE_X, TILT_SINE_Y, RING_POLE, RING_REACH };

/* struct rm_sensor, with every lens's coefficients in one form: for s = x^2 + y^2, the radial
 * factor is (1 + numerator[0] s + ...) / (1 + denominator[0] s + ...). The plane is scaled so that
 * the focal lengths are pixels a radian at the axis, in every model that has one. */
struct kernel_sensor {
    rm_i32 width, height;
    float fx, fy, cx, cy, skew;
    rm_i32 model, measures_range;
    float numerator[4], denominator[3], tangential[2];
    float fold_limit_squared;
    float noise_floor, noise_growth;
    float terms[8];
};

#define KERNEL_NO_FIELD 0xFFFFFFFFU

/* A cloud's float32 records. The stride and the fields' offsets count floats. */
struct kernel_records {
    rm_u32 count, stride, x, y, z, intensity;
};

/* A stored point p is at target_from_pivot * (p - pivot). The pivot is near the points that matter,
 * so that large coordinates cancel before anything is rounded. */
struct kernel_placement {
    struct kernel_affine target_from_pivot;
    float pivot[3];
};

#endif
