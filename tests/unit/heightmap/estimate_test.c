#include "tests/reference/heightmap/heightmap.h"
#include "tests/unit/heightmap/scene.h"

static const struct rm_smoothing usual = {.beta = 0.5, .tau = 1, .rho = 0.1, .radius = 1};

static void add_heights(struct rm_heightmap *map, const float *heights) {
    struct rm_raster raster =
        scene_raster(heights, RM_FLOAT32, map->grid.cells.width, map->grid.cells.height);
    scene_add(map, (struct rm_source){.height = &raster});
}

static struct rm_occupancy occupancy_of(const struct rm_heightmap *map, const float *prior,
                                        bool by_voxel) {
    struct rm_task *task = test_task();
    struct rm_occupancy occupancy = {map->grid.cells, prior, by_voxel, {0}};
    for (int i = 0; i < RM_OCCUPANCY_OUTPUTS; i++)
        occupancy.outputs[i] = scene_sink(rm_rect_area(map->grid.cells) * map->grid.layers);
    assert_ok(task, rm_heightmap_occupancy(task, map, &occupancy) && rm_finish(task));
    return occupancy;
}

/* Adds three observations, one with variances from 0 up, and checks the device's totals against the
 * twin's. Returns the device's, as [cell, layer], so that read-outs can be compared closely. */
static double *fill_and_check_totals(struct rm_heightmap *map, struct random *random) {
    struct hm_rect rect = map->grid.cells;
    size_t cells = rm_rect_area(rect), layers = (size_t)map->grid.layers;
    struct reference_column column = {map->grid.layers, 100, 0.5};
    double *totals = rm_alloc_zeroed(test_task(), cells * layers, sizeof *totals);
    float *variances = rm_alloc(test_task(), cells, sizeof *variances);
    for (size_t i = 0; i < cells; i++)
        variances[i] = i % 11 == 3 ? 400 : i % 11 == 7 ? NAN : (float)(i % 5) / 4;
    for (int k = 0; k < 3; k++) {
        float *heights = scene_heights(map, random);
        struct rm_raster height = scene_raster(heights, RM_FLOAT32, rect.width, rect.height);
        struct rm_raster variance = scene_raster(variances, RM_FLOAT32, rect.width, rect.height);
        double sigma = 0.2 + 0.3 * k, rate = 0.05 + 0.1 * k;
        scene_add(map, (struct rm_source){.height = &height,
                                          .variance = k ? NULL : &variance,
                                          .sigma = sigma,
                                          .outlier_rate = rate});
        for (size_t i = 0; i < cells; i++)
            reference_add_evidence(column, heights[i], k ? sigma * sigma : variances[i], rate,
                                   totals + i * layers);
    }
    const struct rm_image_sink *evidence = occupancy_of(map, NULL, false).outputs[RM_EVIDENCE];
    double worst = 0, differing = 0;
    for (size_t i = 0; i < cells * layers; i++) {
        double total = 1024.0 * value_at(evidence, i % layers * cells + i / layers);
        worst = fmax(worst, fabs(total - totals[i]));
        differing += total != totals[i];
        totals[i] = total;
    }
    ck_assert_double_le(worst, 2); /* each observation may round the other way */
    ck_assert_double_le(differing, 2 + 0.005 * (double)(cells * layers));
    return totals;
}

static const struct {
    int layers;
    struct rm_smoothing smoothing;
} cases[] = {
    {21, {.beta = 0.5, .empty_beta = 0.5, .tau = 1, .rho = 0.1, .radius = 1}},
    {300, {.beta = 0.5, .tau = 1, .rho = 0.1, .radius = 1}},
    {300, {.radius = 1}},
    {1, {.beta = 0.5, .tau = 1, .rho = 0.1, .radius = 1}},
    {5, {.beta = 1, .tau = 4, .rho = 0.01, .radius = 1}}, /* a blur wider than the column */
    {64, {.beta = 0.3, .empty_beta = 0.3, .tau = 3.1, .rho = 0.3, .radius = 2}},
    {43, {.empty_beta = 2, .tau = 0, .rho = 0.1, .radius = 3}},
};

START_TEST(estimates_match_the_twin) {
    struct random random = random_seeded((uint32_t)_i);
    int width = test_small() ? 4 : 37, height = test_small() ? 2 : 5;
    struct rm_heightmap map = scene_map(width, height, cases[_i].layers);
    double *totals = fill_and_check_totals(&map, &random);
    struct rm_estimate got = scene_estimate(&map, map.grid.cells, cases[_i].smoothing);
    int compared = 0;
    for (int i = 0; i < width * height; i++) {
        struct reference_surface wanted =
            reference_read_out((struct reference_column){map.grid.layers, 100, 0.5}, totals, width,
                               height, i % width, i / width, &cases[_i].smoothing, 1);
        ck_assert_int_eq(isnan(value_at(got.height, i)) != 0, isnan(wanted.height) != 0);
        if (isnan(wanted.height) || (wanted.lead > 0 && wanted.lead < 1e-4))
            continue;
        compared++;
        ck_assert_double_eq_tol(value_at(got.height, i), wanted.height, 1e-4);
        ck_assert_double_eq_tol(value_at(got.variance, i), wanted.variance, 1e-4);
        ck_assert_double_eq_tol(value_at(got.confidence, i), wanted.confidence, 1e-4);
        /* Between two modes the cumulative curve is nearly flat, which magnifies rounding. */
        ck_assert_double_eq_tol(value_at(got.median, i), wanted.median, 1e-2);
    }
    ck_assert_int_ge(compared, width * height / 2);
    rm_heightmap_release(&map);
}
END_TEST

START_TEST(filling_matches_the_twin) {
    struct random random = random_seeded(9);
    int width = test_small() ? 9 : 37, height = test_small() ? 3 : 19;
    struct rm_heightmap map = scene_map(width, height, 40);
    float *heights = scene_heights(&map, &random);
    for (int i = 0; i < width * height; i++)
        heights[i] = i % 23 == 1 ? (float)random_between(&random, 85, 95) : NAN;
    add_heights(&map, heights);
    const float *bare = scene_estimate(&map, map.grid.cells, (struct rm_smoothing){0}).height->data;
    struct rm_estimate got = {.cells = map.grid.cells,
                              .mode_radius = 1,
                              .cell_metres = {1, 1},
                              .fill_distance = 4,
                              .height = scene_sink(rm_rect_area(map.grid.cells)),
                              .variance = scene_sink(rm_rect_area(map.grid.cells))};
    assert_ok(test_task(),
              rm_heightmap_estimate(test_task(), &map, &got) && rm_finish(test_task()));
    int filled = 0;
    for (int i = 0; i < width * height; i++) {
        if (!isnan(bare[i])) {
            ck_assert_float_eq(value_at(got.height, i), bare[i]);
            continue;
        }
        struct reference_surface wanted =
            reference_fill(bare, width, height, i % width, i / width, 4);
        ck_assert_int_eq(isnan(value_at(got.height, i)) != 0, isnan(wanted.height) != 0);
        if (isnan(wanted.height))
            continue;
        filled++;
        ck_assert_double_eq_tol(value_at(got.height, i), wanted.height, 1e-4);
        ck_assert_double_eq_tol(value_at(got.variance, i), wanted.variance + 0.25 / 12, 1e-3);
    }
    ck_assert_int_ge(filled, width * height / 3);
    rm_heightmap_release(&map);
}
END_TEST

START_TEST(messages_match_enumeration) {
    enum { LAYERS = 10, CELLS = 12 };
    struct random random = random_seeded(20);
    struct rm_heightmap map = scene_map(4, 3, LAYERS);
    double *totals = fill_and_check_totals(&map, &random);
    float *prior = rm_alloc(test_task(), (size_t)LAYERS * CELLS, sizeof *prior);
    for (int i = 0; i < LAYERS * CELLS; i++)
        prior[i] = i % 17 ? (float)random_between(&random, -5, 3) : i % 2 ? 30 : -30;
    struct rm_occupancy got = occupancy_of(&map, _i ? prior : NULL, _i == 2);
    for (int cell = 0; cell < CELLS; cell++) {
        double evidence[LAYERS], odds[LAYERS], messages[LAYERS], free_so_far = 0;
        for (int i = 0; i < LAYERS; i++) {
            evidence[i] = totals[cell * LAYERS + i] / 1024;
            odds[i] = _i == 0 ? -log(LAYERS - i) : prior[_i == 2 ? i * CELLS + cell : i];
        }
        reference_enumerate_messages(LAYERS, evidence, odds, messages);
        for (int i = 0; i < LAYERS; i++) {
            size_t at = (size_t)i * CELLS + cell;
            ck_assert_double_eq_tol(value_at(got.outputs[RM_MESSAGE], at), messages[i], 5e-5);
            ck_assert_double_eq_tol(value_at(got.outputs[RM_LOG_ODDS], at), odds[i] + messages[i],
                                    5e-5);
            ck_assert_double_eq_tol(value_at(got.outputs[RM_VISIBILITY], at), free_so_far, 5e-5);
            free_so_far -= log1p(exp(odds[i]));
        }
        ck_assert_float_eq(value_at(got.outputs[RM_PRE], cell), -1e30F);
        ck_assert_float_eq(value_at(got.outputs[RM_POST], (LAYERS - 1) * CELLS + cell), 0);
    }
    rm_heightmap_release(&map);
}
END_TEST

/* `part` must equal the same cells of `whole`, bit for bit. */
static void assert_same(const struct rm_estimate *part, const struct rm_estimate *whole) {
    size_t width = (size_t)part->cells.width;
    for (int row = 0; row < part->cells.height; row++) {
        size_t at = row * width;
        size_t in_whole = (size_t)(part->cells.y + row) * whole->cells.width + part->cells.x;
        const void *images[][2] = {{part->height->data, whole->height->data},
                                   {part->variance->data, whole->variance->data},
                                   {part->confidence->data, whole->confidence->data},
                                   {part->median->data, whole->median->data},
                                   {part->slope->data, whole->slope->data},
                                   {part->count, whole->count}};
        for (size_t i = 0; i < RM_COUNT(images); i++)
            ck_assert_mem_eq((const float *)images[i][0] + at,
                             (const float *)images[i][1] + in_whole, 4 * width);
    }
}

START_TEST(order_tiles_and_bounds_change_no_bit) {
    struct random random = random_seeded(30);
    int width = test_small() ? 11 : 70, height = test_small() ? 3 : 41;
    struct rm_heightmap map = scene_map(width, height, 270), other = map;
    float *heights[4];
    for (int k = 0; k < 4; k++)
        heights[k] = scene_heights(&map, &random);
    for (int k = 0; k < 3; k++)
        add_heights(&map, heights[k]);
    for (int k = 0; k < 4; k++)
        add_heights(&other, heights[(int[]){2, 3, 0, 1}[k]]);
    rm_heightmap_remove(test_task(), &other, 1);
    struct rm_estimate whole = scene_estimate(&map, map.grid.cells, usual);

    other.workspace_bytes = 1;
    struct rm_estimate tiled = scene_estimate(&other, map.grid.cells, usual);
    assert_same(&tiled, &whole);
    struct rm_estimate part = scene_estimate(&map, (struct hm_rect){3, 1, 5, 2}, usual);
    assert_same(&part, &whole);
    rm_heightmap_release(&map);
    rm_heightmap_release(&other);
}
END_TEST

START_TEST(a_plane_has_its_slope_and_shade) {
    struct rm_heightmap map = scene_map(5, 4, 40);
    map.grid.cell_size[1] = 2;
    float heights[20];
    for (int i = 0; i < 20; i++) /* on layer centres, rising to the east and the south */
        heights[i] = i == 7 ? NAN : 85.25F + 0.5F * (float)(i % 5) + 1.5F * floorf((float)i / 5);
    add_heights(&map, heights);
    struct rm_estimate got = scene_estimate(&map, map.grid.cells, (struct rm_smoothing){0});
    struct rm_vec3 normal = rm_vec3_unit((struct rm_vec3){-0.5, 0.75, 1});
    double light = rm_vec3_dot(normal, (struct rm_vec3){-0.5, 0.5, M_SQRT1_2});
    for (int i = 0; i < 20; i++) {
        ck_assert_int_eq(got.count[i], i != 7);
        ck_assert_int_eq(got.hillshade[i], i == 7 ? 0 : lround(1 + 254 * light));
        if (i == 7)
            continue;
        ck_assert_float_eq_tol(value_at(got.height, i), heights[i], 1e-4);
        ck_assert_double_eq_tol(rm_radians(value_at(got.slope, i)), acos(normal.z), 1e-4);
    }
    ck_assert(isnan(value_at(got.slope, 7)));
    rm_heightmap_release(&map);
}
END_TEST

START_TEST(a_datum_shift_shows_even_out_of_range) {
    struct rm_task *task = test_task();
    int side = test_small() ? 4 : 150;
    struct rm_heightmap map = scene_map(side, side, 100);
    float *heights = rm_alloc(task, (size_t)side * side, sizeof *heights);
    for (int i = 0; i < side * side; i++)
        heights[i] = 70 + (float)(i % side) / 7;
    add_heights(&map, heights);
    struct rm_raster raster = scene_raster(heights, RM_FLOAT32, side, side);
    struct rm_source source = {.height = &raster, .sigma = 0.5, .offset = 47, .outlier_rate = 0.1};
    struct rm_observation observation;
    struct rm_coverage coverage;
    struct rm_difference difference;
    assert_ok(task,
              rm_heightmap_observe(task, &map.grid, &source, &observation, &coverage) &&
                  rm_heightmap_compare(task, &map, &observation, coverage.known, &difference));
    ck_assert_uint_eq(coverage.out_of_range, (size_t)side * side);
    ck_assert_double_eq_tol(difference.median, 47, 0.002);
    ck_assert_uint_eq(difference.cells, test_small() ? 16 : 2500);
    rm_observation_retire(task, &observation);
    rm_heightmap_release(&map);
}
END_TEST

START_TEST(totals_cannot_overflow) {
    struct rm_task *task = test_task();
    struct reference_column tallest = {RM_HEIGHTMAP_MAX_LAYERS, 100, 0.5};
    double *totals = rm_alloc_zeroed(task, RM_HEIGHTMAP_MAX_LAYERS, sizeof *totals);
    reference_add_evidence(tallest, 99.75, 0, RM_HEIGHTMAP_MIN_OUTLIER_RATE, totals);
    ck_assert_double_lt((totals[0] + 1) * RM_HEIGHTMAP_MAX_OBSERVATIONS, INT32_MAX);
    struct rm_heightmap map = scene_map(1, 1, 1);
    while (rm_heightmap_add(task, &map, &(struct rm_observation){0}))
        continue;
    assert_failed(task, RM_TOO_LARGE, "overflow");
    ck_assert_uint_eq(map.count, RM_HEIGHTMAP_MAX_OBSERVATIONS);
    rm_heightmap_release(&map);
}
END_TEST

TEST_CASE(estimate) {
    tcase_add_loop_test(tests, estimates_match_the_twin, 0, test_small() ? 2 : RM_COUNT(cases));
    tcase_add_test(tests, filling_matches_the_twin);
    tcase_add_loop_test(tests, messages_match_enumeration, 0, 3);
    tcase_add_test(tests, order_tiles_and_bounds_change_no_bit);
    tcase_add_test(tests, a_plane_has_its_slope_and_shade);
    tcase_add_test(tests, a_datum_shift_shows_even_out_of_range);
    tcase_add_test(tests, totals_cannot_overflow);
}
