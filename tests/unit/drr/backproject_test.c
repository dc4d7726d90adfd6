#include "compute/gradient/backproject.h"
#include "tests/unit/drr/scene.h"

/* Gives [z, y, x]. */
static const float *backproject(const struct rm_volume *volume,
                                const struct rm_drr_settings *settings, const struct rm_view *views,
                                size_t count, const float *images) {
    struct rm_task *task = test_task();
    struct rm_backprojection request = {views, count, images,
                                        rm_alloc(task, count, sizeof(uint32_t))};
    struct rm_buffer *sums = rm_backproject(task, volume, settings, &request);
    float *values = rm_alloc(task, rm_buffer_size(sums), 1);
    rm_read(task, sums, 0, values, rm_buffer_size(sums));
    assert_ok(task, rm_finish(task));
    return values;
}

/* For any volume x and images y, render(x) . y = x . backproject(y). The render is the twin's. The
 * images have both signs, so that errors do not average out against a large sum. */
static void assert_adjoint(struct random *random, const struct rm_voxels *hu,
                           const struct rm_volume *volume, const struct rm_drr_settings *settings,
                           const struct rm_view *views, size_t count, double scale) {
    float *images =
        rm_alloc(test_task(), count * settings->height * settings->width, sizeof *images);
    float *pixel = images;
    double on_images = 0, on_volume = 0, size = 0;
    for (size_t view = 0; view < count; view++)
        for (size_t v = 0; v < settings->height; v++)
            for (size_t u = 0; u < settings->width; u++, pixel++) {
                *pixel = (float)(scale * random_normal(random));
                double term =
                    *pixel * reference_integral(hu, settings, &views[view], (double)u, (double)v);
                on_images += term;
                size = hypot(size, term);
            }
    const float *sums = backproject(volume, settings, views, count, images);
    const float *values = hu->values.data;
    for (size_t i = 0; i < rm_shape_count(&hu->values.shape); i++)
        on_volume += fmax(1 + values[i] / 1000.0, 0) * sums[i];
    ck_assert_double_gt(size, scale);
    ck_assert_double_eq_tol(on_volume, on_images, size * 1e-5);
}

START_TEST(backprojection_is_the_adjoint_of_rendering) {
    struct random random = random_seeded(1);
    struct rm_voxels hu = random_voxels(&random, RM_FLOAT32, test_small() ? 5 : 21);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(5, 4) : unit_settings(35, 13);
    settings.method = _i;
    struct rm_view views[5];
    for (int kind = 0; kind < 5; kind++)
        views[kind] = random_view(&random, volume, kind, &settings);
    const double scales[] = {1, 1e-36, 1e30};
    for (size_t i = 0; i < (test_small() ? 1 : RM_COUNT(scales)); i++)
        assert_adjoint(&random, &hu, volume, &settings, views, RM_COUNT(views), scales[i]);
}

/* Every ray starts in one voxel, so whole numbers alone would leave the others few digits. */
START_TEST(a_source_inside_the_volume_keeps_the_precision) {
    struct random random = random_seeded(2);
    struct rm_voxels hu = random_voxels(&random, RM_FLOAT32, test_small() ? 3 : 21);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings =
        test_small() ? unit_settings(33, 32) : unit_settings(256, 200);
    struct rm_view view = random_view(&random, volume, 1, &settings);
    assert_adjoint(&random, &hu, volume, &settings, &view, 1, 1);
}

/* One ray along each edge of the grid, each shared by the four columns round it. */
START_TEST(an_even_beam_gives_each_voxel_its_thickness) {
    enum { NX = 5, NY = 18, NZ = 4, PIXELS = (NX + 1) * (NZ + 1) };
    struct rm_voxels air = uniform_voxels(NX, NY, NZ, -2000);
    air.world_from_voxel.m[1][1] = 2;
    const struct rm_volume *volume = upload(&air, NULL);
    struct rm_drr_settings settings = unit_settings(NX + 1, NZ + 1);
    settings.method = _i;
    struct rm_carm carm = {
        .pixel_mm = {1, 1}, .isocenter = rm_volume_center(volume), .parallel = true};
    struct rm_view view = rm_view_of_carm(&carm, volume, NX + 1, NZ + 1);
    float *ones = rm_alloc(test_task(), PIXELS, sizeof *ones);
    for (int i = 0; i < PIXELS; i++)
        ones[i] = 1;
    const float *sums = backproject(volume, &settings, &view, 1, ones);
    for (int i = 0; i < NX * NY * NZ; i++)
        ck_assert_float_eq_tol(sums[i], 2, 1e-4);
}

TEST_CASE(backproject) {
    tcase_add_checked_fixture(tests, NULL, drop_upload);
    tcase_add_loop_test(tests, backprojection_is_the_adjoint_of_rendering, DRR_EXACT,
                        DRR_LINEAR + 1);
    tcase_add_test(tests, a_source_inside_the_volume_keeps_the_precision);
    tcase_add_loop_test(tests, an_even_beam_gives_each_voxel_its_thickness, DRR_EXACT,
                        DRR_LINEAR + 1);
}
