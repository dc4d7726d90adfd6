#include "tests/unit/heightmap/scene.h"

struct rm_heightmap scene_map(int width, int height, int layers) {
    return (struct rm_heightmap){.grid = {.cell_size = {1, 1},
                                          .cells = {0, 0, width, height},
                                          .z_top = 100,
                                          .dz = 0.5,
                                          .layers = layers}};
}

struct rm_raster scene_raster(const void *samples, enum rm_dtype dtype, int width, int height) {
    return (struct rm_raster){
        .samples = {dtype, RM_SHAPE((size_t)height, (size_t)width), (void *)samples}, .scale = 1};
}

struct rm_coverage scene_add(struct rm_heightmap *map, struct rm_source source) {
    struct rm_task *task = test_task();
    if (source.outlier_rate == 0) {
        source.sigma = 0.5;
        source.outlier_rate = 0.1;
    }
    struct rm_observation observation;
    struct rm_coverage coverage;
    assert_ok(task, rm_heightmap_observe(task, &map->grid, &source, &observation, &coverage) &&
                        rm_heightmap_add(task, map, &observation));
    return coverage;
}

float *scene_heights(const struct rm_heightmap *map, struct random *random) {
    int width = map->grid.cells.width;
    size_t count = rm_rect_area(map->grid.cells);
    double range = map->grid.layers * map->grid.dz;
    float *heights = rm_alloc(test_task(), count, sizeof *heights);
    for (size_t i = 0; i < count; i++) {
        int x = (int)i % width;
        /* The ground touches both ends of the range, and the word boundary at layer 256. */
        double depth = x < width / 3       ? 0.3 * x
                       : x < 2 * width / 3 ? fmin(126 + 0.3 * x, range)
                                           : range;
        double luck = random_between(random, 0, 1);
        heights[i] = luck < 0.25   ? NAN
                     : luck < 0.45 ? (float)(100 - random_between(random, -3, range + 3))
                                   : (float)(100 - depth + 0.5 * random_normal(random));
    }
    return heights;
}

struct rm_image_sink *scene_sink(size_t count) {
    struct rm_image_sink *sink = rm_alloc(test_task(), 1, sizeof *sink);
    *sink = (struct rm_image_sink){.data = rm_alloc(test_task(), count, sizeof(float))};
    return sink;
}

struct rm_estimate scene_estimate(const struct rm_heightmap *map, struct hm_rect cells,
                                  struct rm_smoothing smoothing) {
    struct rm_task *task = test_task();
    size_t count = rm_rect_area(cells);
    struct rm_estimate estimate = {.cells = cells,
                                   .smoothing = smoothing,
                                   .mode_radius = 1,
                                   .cell_metres = {map->grid.cell_size[0], map->grid.cell_size[1]},
                                   .height = scene_sink(count),
                                   .variance = scene_sink(count),
                                   .confidence = scene_sink(count),
                                   .median = scene_sink(count),
                                   .slope = scene_sink(count),
                                   .count = rm_alloc(task, count, sizeof(int32_t)),
                                   .hillshade = rm_alloc(task, count, 1)};
    assert_ok(task, rm_heightmap_estimate(task, map, &estimate) && rm_finish(task));
    return estimate;
}
