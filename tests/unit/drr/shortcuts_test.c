/* The quick ways to an image must give the plain way's: skipping air, summing upright views as
 * fans, taking a ray's parts in turn, and gathering many channels in one walk. */
#include "tests/unit/drr/scene.h"

/* Level and upright, with unequal sides, off the origin. */
static struct rm_voxels level_voxels(struct random *random, enum rm_dtype dtype, size_t side) {
    struct rm_voxels hu = random_voxels(random, dtype, side);
    hu.world_from_voxel =
        rm_mat4_from_columns((struct rm_vec3){0.6, 0.3, 0}, (struct rm_vec3){0.4, -0.8, 0},
                             (struct rm_vec3){0, 0, 1.7}, random_vector(random, 300));
    return hu;
}

/* Leaves a slanted block of noise, off centre, in a scanner's padding. */
static void pad(struct rm_voxels *hu) {
    const size_t *size = hu->values.shape.size;
    int16_t *value = hu->values.data;
    for (size_t z = 0; z < size[0]; z++)
        for (size_t y = 0; y < size[1]; y++)
            for (size_t x = 0; x < size[2]; x++, value++)
                if (x < size[2] / 4 || x > y + 2 || x + y > size[1] + 2 || z > size[0] / 2)
                    *value = -2048;
}

START_TEST(skipping_air_loses_nothing) {
    struct random random = random_seeded(1);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 8 : 41);
    pad(&hu);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct drr_hull hull = rm_hull_of_matter(volume->peaks, -1000);
    ck_assert(!hull.is_whole);
    ck_assert_float_lt(hull.high[2], 0.5F * (float)volume->layout.size[2] + 3);
    struct rm_drr_settings settings = test_small() ? unit_settings(5, 4) : unit_settings(37, 33);
    settings.method = _i;
    for (int i = 0; i < (test_small() ? 1 : 10); i++) {
        settings.attenuation.threshold_hu = i % 2 ? 2900 : -1000;
        struct rm_view view = random_view(&random, volume, i % 2 ? 4 : i % 4, &settings);
        ck_assert_double_lt(error_from_twin(&hu, volume, &settings, view), 3e-5);
    }
}

static struct rm_view upright_view(struct random *random, const struct rm_volume *volume, int kind,
                                   const struct rm_drr_settings *settings) {
    /* As for random_view. The second has steep rays too. */
    double radius = rm_volume_radius_mm(volume), pixel_mm = 2 * radius / (double)settings->height;
    struct rm_carm carm = {
        .primary_degrees = random_between(random, -180, 180),
        .sid_mm = (double[]){7, 0.6, 1e4, 3, 0}[kind] * radius,
        .sod_mm = (double[]){4, 0.1, 5e3, 3, 0}[kind] * radius,
        .pixel_mm = {4 * pixel_mm, pixel_mm},
        .isocenter = rm_vec3_add(rm_volume_center(volume), random_vector(random, radius / 10)),
        .parallel = kind == 4};
    return rm_view_of_carm(&carm, volume, settings->width, settings->height);
}

START_TEST(upright_views_match_siddon) {
    struct random random = random_seeded(2);
    struct rm_voxels hu = level_voxels(&random, _i ? RM_FLOAT32 : RM_INT16, test_small() ? 6 : 90);
    if (!_i)
        pad(&hu);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(2, 9) : unit_settings(17, 141);
    for (int i = 0; i < (test_small() ? 1 : 10); i++) {
        struct rm_view view = upright_view(&random, volume, i % 5, &settings);
        struct drr_rays rays;
        rm_view_rays(test_task(), &view, volume, settings.width, settings.height, &rays);
        ck_assert(rays.is_upright);
        ck_assert_double_lt(error_from_twin(&hu, volume, &settings, view), 1e-5);
        struct rm_drr_batch band = {.views = &view, .count = 1, .first_row = 3, .rows = 5};
        ck_assert_mem_eq(render_batch(volume, &settings, band, NULL),
                         render(volume, &settings, view) + band.first_row * settings.width,
                         band.rows * settings.width * sizeof(float));
    }
}

/* A tilt too small to show takes a view off the upright path. */
START_TEST(upright_views_harden_as_others_do) {
    struct random random = random_seeded(3);
    struct rm_voxels hu = level_voxels(&random, RM_INT16, test_small() ? 6 : 70);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(2, 6) : unit_settings(20, 90);
    assert_ok(test_task(), rm_spectrum_make(test_task(), (double[]){30, 80}, (double[]){1, 1}, 2,
                                            &settings.spectrum));
    struct rm_carm carm = {33, 0, 900, 600, .isocenter = rm_volume_center(volume)};
    const float *images[2];
    for (int tilted = 0; tilted < 2; tilted++) {
        carm.secondary_degrees = tilted * 1e-7;
        images[tilted] = render(volume, &settings,
                                rm_view_of_carm(&carm, volume, settings.width, settings.height));
    }
    ck_assert_float_gt(images[0][(settings.height + 1) * settings.width / 2], 1e-3);
    for (size_t i = 0; i < settings.width * settings.height; i++)
        ck_assert_float_eq_tol(images[0][i], images[1][i], 1e-4);
}

START_TEST(a_batch_that_fills_the_device_changes_no_bit) {
    struct random random = random_seeded(4);
    struct rm_voxels hu = random_voxels(&random, _i ? RM_FLOAT32 : RM_INT16, 90);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(40, 30);
    size_t count = 5 * (size_t)rm_task_device(test_task())->compute_units, pixels = 1200;
    struct rm_view *views = rm_alloc(test_task(), count, sizeof *views);
    for (size_t i = 0; i < count; i++)
        views[i] = random_view(&random, volume, (int)(i % 5), &settings);
    const float *all = render_batch(volume, &settings,
                                    (struct rm_drr_batch){.views = views, .count = count}, NULL);
    for (size_t i = 0; i < count; i++)
        ck_assert_mem_eq(render(volume, &settings, views[i]), all + i * pixels,
                         pixels * sizeof *all);
}

/* Labels in blocks, on the voxels' own grid. Channel c has labels c and c + 3, so some overlap. */
static const uint32_t *label_in_blocks(const struct rm_voxels *hu, struct rm_voxels *labels) {
    const size_t *size = hu->values.shape.size;
    *labels = *hu;
    labels->values.dtype = RM_UINT16;
    uint16_t *label = labels->values.data =
        rm_alloc(test_task(), rm_shape_count(&hu->values.shape), sizeof *label);
    for (size_t z = 0; z < size[0]; z++)
        for (size_t y = 0; y < size[1]; y++)
            for (size_t x = 0; x < size[2]; x++)
                *label++ =
                    (uint16_t)(3 * x / size[2] + 3 * (2 * y / size[1]) + 6 * (2 * z / size[0]));
    uint32_t *sets =
        rm_alloc_zeroed(test_task(), (size_t)DRR_CHANNELS * DRR_LABEL_WORDS, sizeof *sets);
    for (size_t channel = 0; channel < DRR_CHANNELS; channel++)
        sets[channel * DRR_LABEL_WORDS] = 9U << channel;
    return sets;
}

static struct rm_voxels masked(const struct rm_voxels *hu, const struct rm_voxels *labels,
                               const uint32_t *set) {
    struct rm_voxels kept = *hu;
    size_t count = rm_shape_count(&hu->values.shape);
    int16_t *values = kept.values.data = rm_alloc(test_task(), count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int16_t)(rm_has_label(set, ((const uint16_t *)labels->values.data)[i])
                                  ? ((const int16_t *)hu->values.data)[i]
                                  : -2048);
    return kept;
}

START_TEST(each_channel_sees_its_own_labels_whatever_the_others_are) {
    struct random random = random_seeded(5);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 5 : 50), labels;
    const uint32_t *sets = label_in_blocks(&hu, &labels);
    const struct rm_volume *volume = upload(&hu, &labels);
    struct rm_drr_settings settings = test_small() ? unit_settings(3, 3) : unit_settings(23, 19);
    settings.method = _i;
    size_t pixels = settings.width * settings.height;
    struct rm_view view = random_view(&random, volume, 0, &settings);
    struct rm_drr_batch batch = {
        .views = &view, .count = 1, .label_set = sets, .channels = DRR_CHANNELS};
    const float *all = render_batch(volume, &settings, batch, NULL);
    for (size_t channel = 0; channel < DRR_CHANNELS; channel += test_small() ? 7 : 1) {
        batch.label_set = sets + channel * DRR_LABEL_WORDS;
        batch.channels = 1;
        const float *pixel = all + channel * pixels;
        ck_assert_mem_eq(render_batch(volume, &settings, batch, NULL), pixel, pixels * sizeof *all);
        struct rm_voxels kept = masked(&hu, &labels, batch.label_set);
        for (size_t v = 0; v < settings.height; v++)
            for (size_t u = 0; u < settings.width; u++, pixel++) {
                double at[2] = {(double)u, (double)v};
                double twin =
                    _i == DRR_LINEAR
                        ? reference_linear(&kept, &settings.attenuation, &view, at[0], at[1])
                        : reference_siddon(&kept, &settings.attenuation, &view, at[0], at[1])
                              .integral;
                /* Callers take a channel that is above 0 as a mask. */
                ck_assert_double_eq_tol(*pixel, twin, twin > 0 ? 2e-3 : 1e-30);
            }
    }
}

TEST_CASE(shortcuts) {
    tcase_add_checked_fixture(tests, NULL, drop_upload);
    tcase_add_loop_test(tests, skipping_air_loses_nothing, DRR_EXACT, DRR_LINEAR + 1);
    tcase_add_loop_test(tests, upright_views_match_siddon, 0, 2);
    tcase_add_test(tests, upright_views_harden_as_others_do);
    if (!test_small())
        tcase_add_loop_test(tests, a_batch_that_fills_the_device_changes_no_bit, 0, 2);
    tcase_add_loop_test(tests, each_channel_sees_its_own_labels_whatever_the_others_are, DRR_EXACT,
                        DRR_LINEAR + 1);
}
