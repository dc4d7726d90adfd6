#include "tests/unit/lidar/scene.h"

static double fold_limit(enum rm_lens lens, const double distortion[8]) {
    struct rm_camera camera = {.lens = lens};
    memcpy(camera.distortion, distortion, sizeof camera.distortion);
    return rm_camera_fold_limit(&camera);
}

START_TEST(finds_where_each_model_folds) {
    ck_assert_double_infinite(fold_limit(RM_PLUMB_BOB, (double[8]){0.1, 0.1, 0.5, 0.5}));
    /* r - r^3 / 12 peaks at 2, and r / (1 + r^2) at 1; r / (1 - r^2 / 9) has a pole at 3. */
    ck_assert_double_eq_tol(fold_limit(RM_PLUMB_BOB, (double[8]){-1.0 / 12}), 2, 1e-12);
    ck_assert_double_eq_tol(fold_limit(RM_RATIONAL_POLYNOMIAL, (double[8]){[5] = 1}), 1, 1e-12);
    ck_assert_double_eq_tol(fold_limit(RM_RATIONAL_POLYNOMIAL, (double[8]){[5] = -1.0 / 9}), 3,
                            1e-12);
    ck_assert_double_eq_tol(fold_limit(RM_EQUIDISTANT, (double[8]){[3] = -1.0 / 9}), 1, 1e-12);
}
END_TEST

/* The derivative is (1 - s)(1 - s / 1.0001), below zero only for a moment. */
START_TEST(finds_a_narrow_dip) {
    double distortion[8] = {-(1 + 1 / 1.0001) / 3, 1 / 1.0001 / 5};
    ck_assert_double_eq_tol(fold_limit(RM_PLUMB_BOB, distortion), 1, 1e-9);
}
END_TEST

START_TEST(projects_by_each_model) {
    struct rm_camera camera = {9, 9, 100, 200, 10, 20, .distortion = {0.5, 0, 0.01, 0.02}};
    double u, v;
    ck_assert(rm_camera_project(&camera, INFINITY, (struct rm_vec3){2, 0, 2}, &u, &v));
    ck_assert_double_eq_tol(u, 10 + 100 * (1.5 + 0.06), 1e-9);
    ck_assert_double_eq_tol(v, 20 + 200 * 0.01, 1e-9);
    ck_assert(!rm_camera_project(&camera, 0.9, (struct rm_vec3){2, 0, 2}, &u, &v));
    camera = (struct rm_camera){9, 9, 100, 100, .lens = RM_EQUIDISTANT};
    ck_assert(rm_camera_project(&camera, INFINITY, (struct rm_vec3){0, 2, 2}, &u, &v));
    ck_assert_double_eq_tol(v, 25 * M_PI, 1e-9);
    ck_assert(!rm_camera_project(&camera, INFINITY, (struct rm_vec3){0, 2, -2}, &u, &v));
}
END_TEST

TEST_CASE(camera) {
    tcase_add_test(tests, finds_where_each_model_folds);
    tcase_add_test(tests, finds_a_narrow_dip);
    tcase_add_test(tests, projects_by_each_model);
}
