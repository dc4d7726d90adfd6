/* Small maps for the heightmap's tests. */
#ifndef TESTS_HEIGHTMAP_SCENE_H
#define TESTS_HEIGHTMAP_SCENE_H

#include "compute/heightmap/estimate.h"
#include "compute/heightmap/observe.h"
#include "tests/unit/support.h"

/* Cells of 1 m with the top-left corner at (0, 0), and layers of 0.5 m down from 100 m. */
struct rm_heightmap scene_map(int width, int height, int layers);
struct rm_raster scene_raster(const void *samples, enum rm_dtype dtype, int width, int height);
/* Adds an observation with sigma 0.5 and outlier rate 0.1, unless the source has others. */
struct rm_coverage scene_add(struct rm_heightmap *map, struct rm_source source);
/* A step and a slope, with noise, outliers and holes. */
float *scene_heights(const struct rm_heightmap *map, struct random *random);

struct rm_image_sink *scene_sink(size_t count);
/* Every output, over `cells`. */
struct rm_estimate scene_estimate(const struct rm_heightmap *map, struct hm_rect cells,
                                  struct rm_smoothing smoothing);

static inline float value_at(const struct rm_image_sink *sink, size_t index) {
    return ((const float *)sink->data)[index];
}

#endif
