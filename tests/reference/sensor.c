#include "tests/reference/sensor.h"

double twin_sensor_depth(const struct rm_sensor *sensor, struct rm_vec3 point) {
    if (sensor->model == SENSOR_SPHERICAL)
        return rm_vec3_length(point);
    if (sensor->model == SENSOR_ORTHOGRAPHIC || !sensor->measures_range)
        return point.z;
    bool is_wide = sensor->model == SENSOR_FISHEYE || sensor->model == SENSOR_OMNIDIRECTIONAL ||
                   sensor->model == SENSOR_FOV;
    return is_wide || point.z > 0 ? rm_vec3_length(point) : point.z;
}

/* The omnidirectional model's radius on the plane, at an angle from the axis. */
static double omni_radius(const struct rm_sensor *sensor, double angle) {
    double k = cos(angle) + sensor->xi, d = hypot(sqrt(sensor->beta) * sin(angle), k);
    return sin(angle) / (sensor->alpha * d + (1 - sensor->alpha) * k);
}

/* As OpenCV's manual has it: a rotation, and then a projection along the rotated axis. */
static void tilt(double about_x, double about_y, double *x, double *y) {
    struct rm_mat4 first = rm_mat4_rotation((struct rm_vec3){-about_x, 0, 0});
    struct rm_mat4 second = rm_mat4_rotation((struct rm_vec3){0, -about_y, 0});
    struct rm_mat4 r = rm_mat4_multiply(&second, &first);
    struct rm_vec3 p = rm_mat4_direction(&r, (struct rm_vec3){*x, *y, 1});
    *x = r.m[2][2] * p.x / p.z - r.m[0][2];
    *y = r.m[2][2] * p.y / p.z - r.m[1][2];
}

bool twin_sensor_project(const struct rm_sensor *sensor, double fold_limit, struct rm_vec3 point,
                         double *u, double *v) {
    const double *k = sensor->distortion;
    double x = point.x, y = point.y, spread = 0;
    double t = acos(point.z / rm_vec3_length(point)), turn = atan2(point.y, point.x);
    if (sensor->model == SENSOR_SPHERICAL) {
        x = atan2(point.x, point.z);
        y = asin(point.y / rm_vec3_length(point));
    } else if (sensor->model == SENSOR_FISHEYE) {
        spread = t;
        double bent = t + k[0] * pow(t, 3) + k[1] * pow(t, 5) + k[2] * pow(t, 7) + k[3] * pow(t, 9);
        x = bent * cos(turn);
        y = bent * sin(turn);
    } else if (sensor->model == SENSOR_FOV) {
        double bent = atan2(2 * tan(k[0] / 2) * sin(t), cos(t)) / k[0];
        x = bent * cos(turn);
        y = bent * sin(turn);
    } else if (sensor->model != SENSOR_ORTHOGRAPHIC) {
        double a = point.x / point.z, b = point.y / point.z;
        if (sensor->model == SENSOR_OMNIDIRECTIONAL) {
            double radius = omni_radius(sensor, t);
            if (!(radius >= 0 && omni_radius(sensor, t + 1e-7) > radius)) {
                *u = *v = NAN;
                return false;
            }
            a = radius * cos(turn);
            b = radius * sin(turn);
        }
        double r = spread = hypot(a, b);
        double radial = (1 + k[0] * pow(r, 2) + k[1] * pow(r, 4) + k[4] * pow(r, 6)) /
                        (1 + k[5] * pow(r, 2) + k[6] * pow(r, 4) + k[7] * pow(r, 6));
        x = a * radial + 2 * k[2] * a * b + k[3] * (r * r + 2 * a * a);
        y = b * radial + k[2] * (r * r + 2 * b * b) + 2 * k[3] * a * b;
        x += k[8] * pow(r, 2) + k[9] * pow(r, 4);
        y += k[10] * pow(r, 2) + k[11] * pow(r, 4);
        tilt(k[12], k[13], &x, &y);
    }
    bool in_front = twin_sensor_depth(sensor, point) > 0 || sensor->model == SENSOR_ORTHOGRAPHIC;
    if (!in_front || !(spread <= fold_limit))
        return false;
    *u = sensor->fx * x + sensor->skew * y + sensor->cx;
    *v = sensor->fy * y + sensor->cy;
    return true;
}
