/* Calibration's edge maps and scores, plainly and in double precision. */
#ifndef TESTS_REFERENCE_CALIBRATION_H
#define TESTS_REFERENCE_CALIBRATION_H

#include "compute/calibration/match.h"

struct twin_edge_map {
    int width, height;
    double *values; /* [height, width, 4] */
};

/* `photo` is [height, width, 3], of which squares of side `bin` make a pixel. The first level is
 * `first` times halved from that. */
void twin_edge_maps(struct rm_task *task, const uint8_t *photo, int width, int height, int bin,
                    int first, struct twin_edge_map levels[RM_EDGE_LEVELS]);

/* Of the patch's first `edges`. `camera` has the map's size. */
double twin_patch_score(const struct calibration_patch *patch, size_t edges,
                        const struct rm_correction *correction, const struct rm_sensor *camera,
                        const struct twin_edge_map *map);

#endif
