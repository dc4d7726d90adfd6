/* Seeded random numbers that are the same on every machine. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

struct random {
    unsigned short state[3];
};

static inline struct random random_seeded(uint32_t seed) {
    uint32_t spread = (seed + 1) * 2654435761U;
    return (struct random){{0x330E, (unsigned short)spread, (unsigned short)(spread >> 16)}};
}

static inline double random_between(struct random *random, double low, double high) {
    return low + (high - low) * erand48(random->state);
}

static inline size_t random_below(struct random *random, size_t count) {
    return (size_t)random_between(random, 0, (double)count);
}

static inline double random_normal(struct random *random) {
    double radius = sqrt(-2 * log(1 - erand48(random->state)));
    return radius * cos(2 * M_PI * erand48(random->state));
}

#endif
