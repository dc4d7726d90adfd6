/* Cameras as OpenCV defines them: x right, y down, z forward, pixel centres on whole numbers. */
#ifndef RM_CAMERA_H
#define RM_CAMERA_H

#include "compute/geometry/matrix.h"

enum rm_lens { RM_PLUMB_BOB, RM_RATIONAL_POLYNOMIAL, RM_EQUIDISTANT };

struct rm_camera {
    int width, height;
    double fx, fy, cx, cy, skew; /* pixels; a focal length may be negative */
    enum rm_lens lens;
    double distortion[8]; /* k1 k2 p1 p2 k3 k4 k5 k6, or k1 to k4 if equidistant; the rest 0 */
};

bool rm_camera_is_pinhole(const struct rm_camera *camera);

/* Where the lens model stops growing and would fold points back into the picture: a radius
 * hypot(x, y) / z, or for an equidistant lens an angle in radians. INFINITY if it never does. */
double rm_camera_fold_limit(const struct rm_camera *camera);

/* The pixel of a point in the camera's frame. False behind the camera or past `fold_limit`. */
bool rm_camera_project(const struct rm_camera *camera, double fold_limit, struct rm_vec3 point,
                       double *u, double *v);

#endif
