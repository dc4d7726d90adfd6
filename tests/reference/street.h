/* A street that repeats every STREET_PERIOD metres along x: a road at z = 0 between two walls, with
 * parked cars and poles. A car drives along its middle. */
#ifndef TESTS_REFERENCE_STREET_H
#define TESTS_REFERENCE_STREET_H

#include "compute/geometry/matrix.h"

#include <stddef.h>

#define STREET_PERIOD 8
#define STREET_LIDAR_HEIGHT 1.73

/* How many times `direction` a ray goes before it hits something, when the car's rear is at
 * `car_x`; INFINITY if it hits nothing within 80 m. */
double street_hit(struct rm_vec3 origin, struct rm_vec3 direction, double car_x);

/* Lasers run from 2 degrees above the horizon to 24 below; bearings are centred on +x. */
struct street_lidar {
    size_t lasers, bearings;
    double field; /* radians of bearing */
};

/* Fills in x, y, z and intensity for each beam of a lidar at `lidar_x`; NaN for no return. */
void street_scan(const struct street_lidar *lidar, double lidar_x, double car_x, float *records);

#endif
