#include "tests/unit/drr/scene.h"

#include <string.h>

START_TEST(exact_matches_siddon_from_any_direction) {
    struct random random = random_seeded((uint32_t)_i);
    struct rm_voxels hu = random_voxels(&random, _i ? RM_FLOAT32 : RM_INT16, test_small() ? 6 : 37);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(5, 7) : unit_settings(45, 39);
    for (int i = 0; i < (test_small() ? 5 : 30); i++) {
        settings.attenuation = (struct rm_attenuation){0.037, 0.00046, i % 2 ? -1000 : 150.5};
        struct rm_view view = random_view(&random, volume, i % 5, &settings);
        ck_assert_double_lt(error_from_twin(&hu, volume, &settings, view), 1e-5);
    }
}

/* Where such a ray changes rows is very sensitive to rounding in its set-up. */
START_TEST(rays_that_graze_faces_stay_accurate) {
    struct random random = random_seeded(3);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 8 : 120);
    hu.world_from_voxel = rm_mat4_identity();
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(4, 4) : unit_settings(40, 40);
    for (int i = 0; i < 4; i++) {
        struct rm_carm carm = {.primary_degrees = 90 * i + 1e-4,
                               .secondary_degrees = -2e-4,
                               .sid_mm = 1500,
                               .sod_mm = 1000,
                               .pixel_mm = {1e-5, 1e-5},
                               .isocenter = {3.5, 4.5, 2.5}};
        struct rm_view view = rm_view_of_carm(&carm, volume, settings.width, settings.height);
        ck_assert_double_lt(error_from_twin(&hu, volume, &settings, view), 5e-5);
    }
}

START_TEST(linear_matches_its_twin) {
    struct random random = random_seeded(4);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 6 : 20);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(4, 3) : unit_settings(21, 18);
    settings.method = DRR_LINEAR;
    for (int kind = 0; kind < 5; kind++)
        ck_assert_double_lt(
            error_from_twin(&hu, volume, &settings, random_view(&random, volume, kind, &settings)),
            1e-5);
}

/* White noise is the worst case for two samples a voxel. */
START_TEST(linear_is_near_the_trilinear_integral) {
    struct random random = random_seeded(7);
    struct rm_voxels hu = random_voxels(&random, RM_FLOAT32, test_small() ? 6 : 20);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(4, 3) : unit_settings(21, 18);
    settings.method = DRR_LINEAR;
    struct rm_view view = random_view(&random, volume, 0, &settings);
    const float *pixel = render(volume, &settings, view);
    double worst = 0, largest = 0;
    for (size_t v = 0; v < settings.height; v++)
        for (size_t u = 0; u < settings.width; u++) {
            double fine =
                reference_trilinear(&hu, &settings.attenuation, &view, (double)u, (double)v);
            worst = fmax(worst, fabs(*pixel++ - fine));
            largest = fmax(largest, fine);
        }
    ck_assert_double_lt(worst, 0.03 * largest);
}

START_TEST(ten_unit_voxels_integrate_to_ten) {
    struct rm_voxels hu = uniform_voxels(10, 10, 10, 0);
    const struct rm_volume *volume = upload(&hu, NULL);
    const double angles[][2] = {{0, 0}, {90, 0}, {180, 0}, {-90, 0}, {0, 90}, {0, -90}};
    struct rm_drr_settings settings = unit_settings(3, 3);
    settings.method = _i;
    for (size_t i = 0; i < RM_COUNT(angles); i++) {
        struct rm_carm carm = {angles[i][0], angles[i][1], .pixel_mm = {1.5, 2}, .parallel = true};
        const float *image = render(volume, &settings, rm_view_of_carm(&carm, volume, 3, 3));
        for (int pixel = 0; pixel < 9; pixel++)
            ck_assert_float_eq_tol(image[pixel], 10, 1e-5);
    }
    struct rm_carm diagonal = {45, atan(M_SQRT1_2) * 180 / M_PI, 1200, 800, .pixel_mm = {1, 1}};
    ck_assert_float_eq_tol(render(volume, &settings, rm_view_of_carm(&diagonal, volume, 3, 3))[4],
                           10 * sqrt(3), 1e-4);
}

START_TEST(a_ray_in_a_face_takes_the_mean_of_both_sides) {
    struct rm_voxels hu = uniform_voxels(2, 1, 2, 0);
    memcpy(hu.values.data, (int16_t[]){0, 1000, 3000, 7000}, 8); /* mu 1, 2 below; 4, 8 above */
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(3, 3);
    struct rm_carm carm = {.pixel_mm = {1, 1}, .parallel = true};
    const float *image = render(volume, &settings, rm_view_of_carm(&carm, volume, 3, 3));
    const float expected[9] = {1, 3, 2, 1.25F, 3.75F, 2.5F, 0.25F, 0.75F, 0.5F};
    for (int pixel = 0; pixel < 9; pixel++)
        ck_assert_float_eq_tol(image[pixel], expected[pixel], 1e-5);
    for (int turn = 0; turn < 4; turn++) {
        carm = (struct rm_carm){90 * turn, 0, 1200, 800, .pixel_mm = {0.1, 0.1}};
        image = render(volume, &settings, rm_view_of_carm(&carm, volume, 3, 3));
        ck_assert_float_eq_tol(image[4], turn % 2 ? 7.5 : 3.75, 1e-5);
    }
}

START_TEST(rays_run_from_the_source_to_the_detector) {
    struct rm_voxels hu = uniform_voxels(9, 40, 9, 0);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(1, 1);
    /* sod, sid and the length inside: source in, detector in, both, both in one voxel. */
    const double cases[][3] = {{5.25, 100, 25.25}, {100, 103.5, 23.5}, {2, 9, 9}, {0.6, 0.3, 0.3}};
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_carm carm = {.sod_mm = cases[i][0], .sid_mm = cases[i][1], .pixel_mm = {1, 1}};
        ck_assert_float_eq_tol(render(volume, &settings, rm_view_of_carm(&carm, volume, 1, 1))[0],
                               cases[i][2], 1e-4);
    }
}

START_TEST(padding_adds_nothing_and_lungs_stay) {
    struct rm_voxels hu = uniform_voxels(1, 6, 1, 0);
    memcpy(hu.values.data, (int16_t[]){-3024, -1500, -850, -1000, -1001, INT16_MIN}, 12);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_view view = rm_view_of_carm(&(struct rm_carm){.parallel = true}, volume, 1, 1);
    struct rm_drr_settings settings = unit_settings(1, 1);
    settings.method = _i;
    settings.attenuation = (struct rm_attenuation){0.037, 0.00046, -1000};
    double lung_and_air = 0.037 - 0.85 * 0.03654 + 0.00046;
    ck_assert_float_eq_tol(render(volume, &settings, view)[0], lung_and_air, 2e-7);
    settings.attenuation.threshold_hu = -1e9;
    ck_assert_float_eq_tol(render(volume, &settings, view)[0], lung_and_air + 0.00046 - 0.00003654,
                           2e-7);
}

START_TEST(batches_and_bands_change_no_bit) {
    struct random random = random_seeded(5);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 5 : 30);
    const struct rm_volume *volume = upload(&hu, NULL);
    size_t width = test_small() ? 5 : 150, height = test_small() ? 6 : 133, pixels = width * height;
    struct rm_drr_settings settings = unit_settings(width, height);
    settings.attenuation.mu_water = 0.02;
    settings.photons = _i * 1e4;
    struct rm_view views[5];
    for (int i = 0; i < 5; i++)
        views[i] = random_view(&random, volume, i, &settings);
    const float *all =
        render_batch(volume, &settings, (struct rm_drr_batch){.views = views, .count = 5}, NULL);
    for (size_t i = 0; i < 5; i++) {
        struct rm_drr_batch band = {
            .views = &views[i], .count = 1, .first_view = i, .first_row = i, .rows = height - i};
        ck_assert_mem_eq(render_batch(volume, &settings, band, NULL), all + i * pixels + i * width,
                         band.rows * width * sizeof *all);
    }
}

START_TEST(mip_is_the_largest_value_met) {
    struct random random = random_seeded(6);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, 7);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(9, 8);
    settings.quantity = DRR_MIP;
    struct rm_view view = random_view(&random, volume, 0, &settings);
    const float *image = render(volume, &settings, view);
    for (int v = 0; v < 8; v++)
        for (int u = 0; u < 9; u++) {
            double peak = reference_siddon(&hu, &settings.attenuation, &view, u, v).peak_hu;
            ck_assert_double_eq(image[v * 9 + u], fmax(peak, volume->lowest_hu));
        }
}

START_TEST(labels_follow_their_own_affine) {
    struct rm_voxels hu = uniform_voxels(4, 3, 1, 0), labels = uniform_voxels(1, 2, 1, 0);
    /* Two coarse voxels whose y axis runs from the patient's left to the right. */
    labels.values.dtype = RM_UINT16;
    memcpy(labels.values.data, (uint16_t[]){60000, 7}, 4);
    labels.world_from_voxel =
        rm_mat4_from_columns((struct rm_vec3){0, 1.5, 0}, (struct rm_vec3){-2, 0, 0},
                             (struct rm_vec3){0, 0, 5}, (struct rm_vec3){1, 0.5, 0});
    const struct rm_volume *volume = upload(&hu, &labels);
    uint32_t *set = rm_alloc_zeroed(test_task(), DRR_LABEL_WORDS, sizeof *set);
    set[60000 / 32] = 1U << 60000 % 32;
    struct rm_view view =
        rm_view_of_carm(&(struct rm_carm){.pixel_mm = {1, 1}, .parallel = true}, volume, 4, 1);
    struct rm_drr_settings settings = unit_settings(4, 1);
    const float *image =
        render_batch(volume, &settings,
                     (struct rm_drr_batch){.views = &view, .count = 1, .label_set = set}, NULL);
    for (int u = 0; u < 4; u++)
        ck_assert_float_eq_tol(image[u], u < 2 ? 0 : 2, 1e-5);
}

START_TEST(a_spectrum_hardens_by_nist_s_tables) {
    struct rm_voxels hu = uniform_voxels(3, 20, 1, 0);
    hu.values = (struct rm_array){RM_FLOAT32, hu.values.shape, rm_alloc(test_task(), 60, 4)};
    double bone_hu = 1000 * (rm_bone_density() - 1);
    for (int i = 0; i < 60; i++)
        ((float *)hu.values.data)[i] = (float)(bone_hu * (i % 3) / 2);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(3, 1);
    assert_ok(test_task(), rm_spectrum_make(test_task(), (double[]){30, 55, 80},
                                            (double[]){1, 0, 3}, 3, &settings.spectrum));
    struct rm_carm carm = {.pixel_mm = {1, 1}, .parallel = true};
    const float *image = render(volume, &settings, rm_view_of_carm(&carm, volume, 3, 1));
    for (int u = 0; u < 3; u++) {
        double bone_grams = u * 1.92, water_grams = 2 - u; /* a square centimetre */
        double transmitted = 0.25 * exp(-0.3756 * water_grams - 1.331 * bone_grams) +
                             0.75 * exp(-0.1837 * water_grams - 0.2229 * bone_grams);
        ck_assert_float_eq_tol(image[u], -log(transmitted), 1e-5);
    }
}

START_TEST(noise_is_poisson) {
    struct rm_voxels hu = uniform_voxels(1, 1, 1, 0);
    const struct rm_volume *volume = upload(&hu, NULL);
    size_t side = test_small() ? 16 : 300, count = side * side;
    struct rm_drr_settings settings = unit_settings(side, side);
    settings.quantity = DRR_TRANSMISSION;
    double mean = (double[]){0.7, 40, 90, 1e5}[_i];
    settings.photons = mean * M_E;
    struct rm_carm carm = {.pixel_mm = {1e-3, 1e-3}, .parallel = true};
    const float *image = render(volume, &settings, rm_view_of_carm(&carm, volume, side, side));
    double moments[4] = {0}, neighbours = 0, last = 0;
    for (size_t i = 0; i < count; i++) {
        double photons = image[i] * settings.photons, z = (photons - mean) / sqrt(mean);
        ck_assert_double_eq_tol(photons, round(photons), 0.03);
        for (int power = 1; power <= 3; power++)
            moments[power] += pow(z, power) / (double)count;
        neighbours += z * last / (double)count;
        last = z;
    }
    double sigma = 1 / sqrt((double)count);
    ck_assert_double_eq_tol(moments[1], 0, 4 * sigma);
    ck_assert_double_eq_tol(moments[2], 1, 8 * sigma);
    ck_assert_double_eq_tol(moments[3], 1 / sqrt(mean), 25 * sigma);
    ck_assert_double_eq_tol(neighbours, 0, 4 * sigma);
}

TEST_CASE(render) {
    tcase_add_checked_fixture(tests, NULL, drop_upload);
    tcase_add_loop_test(tests, exact_matches_siddon_from_any_direction, 0, 2);
    tcase_add_test(tests, rays_that_graze_faces_stay_accurate);
    tcase_add_test(tests, linear_matches_its_twin);
    tcase_add_test(tests, linear_is_near_the_trilinear_integral);
    tcase_add_loop_test(tests, ten_unit_voxels_integrate_to_ten, DRR_EXACT, DRR_LINEAR + 1);
    tcase_add_test(tests, a_ray_in_a_face_takes_the_mean_of_both_sides);
    tcase_add_test(tests, rays_run_from_the_source_to_the_detector);
    tcase_add_loop_test(tests, padding_adds_nothing_and_lungs_stay, DRR_EXACT, DRR_LINEAR + 1);
    tcase_add_loop_test(tests, batches_and_bands_change_no_bit, 0, 2);
    tcase_add_test(tests, mip_is_the_largest_value_met);
    tcase_add_test(tests, labels_follow_their_own_affine);
    tcase_add_test(tests, a_spectrum_hardens_by_nist_s_tables);
    tcase_add_loop_test(tests, noise_is_poisson, 0, 4);
}
