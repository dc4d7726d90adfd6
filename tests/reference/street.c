#include "tests/reference/street.h"

#include <string.h>

#define REACH 80

static double box_hit(struct rm_vec3 origin, struct rm_vec3 direction, struct rm_vec3 low,
                      struct rm_vec3 size) {
    const double starts[] = {low.x - origin.x, low.y - origin.y, low.z - origin.z};
    const double sizes[] = {size.x, size.y, size.z};
    const double steps[] = {direction.x, direction.y, direction.z};
    double enter = 0, leave = INFINITY;
    for (int axis = 0; axis < 3; axis++) {
        double a = starts[axis] / steps[axis], b = (starts[axis] + sizes[axis]) / steps[axis];
        enter = fmax(enter, fmin(a, b));
        leave = fmin(leave, fmax(a, b));
    }
    return enter <= leave ? enter : INFINITY;
}

double street_hit(struct rm_vec3 origin, struct rm_vec3 direction, double car_x) {
    double hit = fabs((copysign(9, direction.y) - origin.y) / direction.y);
    if (direction.z < 0)
        hit = fmin(hit, -origin.z / direction.z);
    hit = fmin(hit, box_hit(origin, direction, (struct rm_vec3){car_x, -0.9, 0.2},
                            (struct rm_vec3){4, 1.8, 1.3}));
    double end = origin.x + fmax(fmin(hit * direction.x, REACH), -REACH);
    for (int block = (int)floor(fmin(origin.x, end) / STREET_PERIOD);
         block * STREET_PERIOD <= fmax(origin.x, end); block++) {
        double x = block * STREET_PERIOD;
        hit = fmin(hit, box_hit(origin, direction, (struct rm_vec3){x + 1, -6, 0},
                                (struct rm_vec3){4, 1.8, 1.5}));
        hit = fmin(hit, box_hit(origin, direction, (struct rm_vec3){x + 3, 5, 0},
                                (struct rm_vec3){0.3, 0.3, 6}));
    }
    return hit * rm_vec3_length(direction) <= REACH ? hit : INFINITY;
}

void street_scan(const struct street_lidar *lidar, double lidar_x, double car_x, float *records) {
    for (size_t laser = 0; laser < lidar->lasers; laser++)
        for (size_t i = 0; i < lidar->bearings; i++, records += 4) {
            double elevation = rm_radians(2 - 26.0 * (double)laser / (double)(lidar->lasers - 1));
            double bearing = lidar->field * (((double)i + 0.37) / (double)lidar->bearings - 0.5);
            struct rm_vec3 beam = {cos(bearing), sin(bearing), tan(elevation)};
            double hit = street_hit((struct rm_vec3){lidar_x, 0, STREET_LIDAR_HEIGHT}, beam, car_x);
            beam = rm_vec3_scale(beam, isinf(hit) ? NAN : hit);
            memcpy(records, (float[]){(float)beam.x, (float)beam.y, (float)beam.z, 0.5F},
                   4 * sizeof *records);
        }
}
