/* The heightmap's model, dense and in double precision. */
#ifndef TESTS_REFERENCE_HEIGHTMAP_H
#define TESTS_REFERENCE_HEIGHTMAP_H

#include "compute/heightmap/estimate.h"

struct reference_column {
    int layers;
    double z_top, dz;
};

struct reference_surface {
    double height, variance, confidence, median;
    double lead; /* of the best layer over the next, in nats: near 0, rounding picks the mode */
};

/* Adds one observation's integer evidence to a column's totals. */
void reference_add_evidence(struct reference_column column, double height, double variance,
                            double outlier_rate, double *totals);

/* Cell (x, y) of totals that are [height, width, layers]. The height is NaN for nodata. */
struct reference_surface reference_read_out(struct reference_column column, const double *totals,
                                            int width, int height, int x, int y,
                                            const struct rm_smoothing *smoothing,
                                            double mode_radius);

/* The height and variance that filling gives cell (x, y) of [height, width] square cells. */
struct reference_surface reference_fill(const float *heights, int width, int height, int x, int y,
                                        int distance);

/* Each layer's message, by adding up all 2^layers states of occupancy. Evidence is in nats. */
void reference_enumerate_messages(int layers, const double *evidence, const double *prior,
                                  double *messages);

#endif
