/* The Euclidean signed distance to a scene's surface, on a regular grid. */
#ifndef RM_FUSION_ESDF_H
#define RM_FUSION_ESDF_H

#include "compute/fusion/map.h"
#include "compute/runtime/narrow.h"

struct rm_esdf {
    struct rm_vec3 first; /* the centre of cell (0, 0, 0) */
    double spacing, max_distance;
    size_t size[3];                 /* x, y, z */
    struct rm_image_sink *distance; /* [z, y, x], NaN where unseen; or NULL */
    uint8_t *observed;              /* [z, y, x] */
};

/* Runs in slices, with checkpoints. */
bool rm_esdf_compute(struct rm_task *task, const struct rm_map *map, const struct rm_esdf *esdf);

#endif
