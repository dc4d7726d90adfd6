#include "tests/unit/fusion/fixture.h"

#include "compute/tracking/align.h"

struct views {
    struct rm_scene_settings settings;
    struct rm_mat4 target_from_source;
    struct rm_depth_frame frames[2]; /* source, target */
    struct twin_image twins[2];
};

static void take_views(struct views *views) {
    struct rm_task *task = test_task();
    views->settings = room_settings();
    views->settings.icp.max_distance = test_small() ? 0.2 : 0.1;
    struct rm_depth_settings *settings = &views->settings.depth;
    settings->radius = 0;
    const struct rm_mat4 poses[2] = {room_pose(1.5), rm_mat4_identity()};
    views->target_from_source = poses[0];
    for (int i = 0; i < 2; i++) {
        struct rm_array image = room_frame(settings, &poses[i]).depth;
        ((uint16_t *)image.data)[10 * settings->camera.width + 12] = 0;
        assert_ok(task, rm_depth_filter(task, settings, &image, &views->frames[i]));
        views->twins[i] = twin_convert(task, settings, image.data);
    }
}

/* A few pixels lie on a gate's edge, where float32 may decide otherwise. */
START_TEST(rows_and_their_sums_match_the_twin) {
    struct rm_task *task = test_task();
    struct views views;
    take_views(&views);
    struct rm_mat4 pose = room_pose(0.7);
    struct rm_rows rows;
    struct rm_array jacobians, residuals, statuses;
    struct rm_system system;
    rm_rows_of_pixels(task, &views.settings.icp, views.frames[0].levels, views.frames[1].levels,
                      &pose, false, &rows);
    rm_fetch(task, rows.jacobians, RM_FLOAT32, RM_SHAPE(rows.count, 6), &jacobians);
    rm_fetch(task, rows.residuals, RM_FLOAT32, RM_SHAPE(rows.count), &residuals);
    rm_fetch(task, rows.statuses, RM_UINT8, RM_SHAPE(rows.count), &statuses);
    assert_ok(task, rm_rows_sum(task, &rows, &system));
    int width = views.settings.depth.camera.width, wrong = 0, kinds = 0;
    double sums[6][7] = {0};
    for (int at = 0; at < (int)rows.count; at++) {
        double row[7] = {0}, found[7] = {[6] = ((const float *)residuals.data)[at]};
        enum fusion_match status = twin_match(&views.settings.icp, &views.twins[0], &views.twins[1],
                                              &pose, at % width, at / width, row);
        kinds |= 1 << status;
        bool agrees =
            status == ((const uint8_t *)statuses.data)[at] && fabs(row[6] - found[6]) < 1e-5;
        for (int i = 0; i < 6; i++) {
            found[i] = ((const float *)jacobians.data)[6 * at + i];
            agrees &= fabs(row[i] - found[i]) < 2e-4;
        }
        wrong += !agrees;
        for (int i = 0; i < 42; i++)
            sums[i / 7][i % 7] += found[i / 7] * found[i % 7];
    }
    ck_assert_int_le(wrong, rows.count / 1000);
    ck_assert(test_small() || kinds == (1 << (FUSION_WRONG_NORMAL + 1)) - 1);
    for (int i = 0; i < 6; i++) {
        for (int j = 0; j < 6; j++)
            ck_assert_double_eq_tol(system.JtJ[i][j], sums[i][j], 1e-5 * system.matched);
        ck_assert_double_eq_tol(system.Jtr[i], sums[i][6], 1e-7 * system.matched);
    }
}

START_TEST(iterations_find_the_true_motion) {
    struct rm_task *task = test_task();
    struct views views;
    take_views(&views);
    struct rm_mat4 guess = rm_mat4_identity();
    struct rm_rgbd_fit found;
    assert_ok(task, rm_align_frames(task, &views.settings.icp, &views.frames[0], &views.frames[1],
                                    &guess, &found));
    ck_assert_double_lt(matrix_gap(&views.target_from_source, &found.target_from_source), 5e-4);
    ck_assert_double_gt(rm_rgbd_fit_structure(&found), 0.01);
}

START_TEST(pairs_give_the_motion_between_them) {
    struct rm_task *task = test_task();
    enum { COUNT = 301 };
    struct rm_vec3 values[3][COUNT];
    struct rm_mat4 motion = room_pose(4), identity = rm_mat4_identity();
    struct random random = random_seeded(7);
    for (int i = 0; i < COUNT; i++) {
        values[0][i] = (struct rm_vec3){random_normal(&random), random_normal(&random),
                                        random_normal(&random)};
        values[1][i] = rm_mat4_point(&motion, values[0][i]);
        values[2][i] =
            rm_vec3_unit((struct rm_vec3){random_normal(&random), random_normal(&random), 1});
    }
    values[1][0].y = NAN;
    struct rm_array arrays[3];
    for (int i = 0; i < 3; i++)
        arrays[i] = (struct rm_array){RM_FLOAT64, RM_SHAPE(COUNT, 3), values[i]};
    struct rm_icp_settings settings = room_settings().icp;
    struct rm_pairs pairs;
    struct rm_alignment found;
    rm_pairs_upload(task, &arrays[0], &arrays[1], &arrays[2], &pairs);
    assert_ok(task, rm_pairs_align(task, &settings, &pairs, &identity, &found));
    ck_assert_double_lt(matrix_gap(&motion, &found.target_from_source), 2e-6);
    ck_assert_double_eq(found.system.matched, COUNT - 1);
}

TEST_CASE(icp) {
    tcase_add_test(tests, rows_and_their_sums_match_the_twin);
    tcase_add_test(tests, pairs_give_the_motion_between_them);
    if (!test_small())
        tcase_add_test(tests, iterations_find_the_true_motion);
}
