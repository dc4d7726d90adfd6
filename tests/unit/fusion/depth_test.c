#include "tests/unit/fusion/fixture.h"

static void check_level(const struct rm_surfels *level, const struct twin_image *twin) {
    struct rm_task *task = test_task();
    int width = twin->camera.width, height = twin->camera.height;
    ck_assert(level->camera.width == width && level->camera.height == height);
    struct rm_array found;
    rm_fetch(task, level->pixels, RM_FLOAT32, RM_SHAPE(height, width, 4), &found);
    assert_ok(task, rm_finish(task));
    int wrong = 0;
    for (int i = 0; i < width * height; i++) {
        const float *surfel = (const float *)found.data + 4 * i;
        struct rm_vec3 normal;
        bool has_normal = twin_normal(twin, i % width, i / width, &normal);
        double turn = rm_vec3_length(rm_vec3_subtract(normal, vector_at(surfel, 0)));
        wrong += !(fabs(surfel[3] - twin->depth[i]) < 3e-6) ||
                 (has_normal ? !(turn < 1e-3) : !isnan(turn));
    }
    ck_assert_int_eq(wrong, 0);
}

static void check_report(const struct rm_depth_frame *frame, const struct twin_image *twin) {
    uint32_t valid = 0;
    for (size_t i = 0; i < rm_pixel_count(&frame->camera); i++)
        valid += twin->depth[i] > 0;
    ck_assert_uint_eq(frame->valid_pixels, valid);
}

START_TEST(the_pyramid_matches_its_twin) {
    static const int sides[][2] = {{27, 13}, {1, 1}, {7, 2}, {8, 9}, {263, 101}};
    struct rm_task *task = test_task();
    struct rm_depth_settings settings = room_settings().depth;
    settings.camera.width = sides[_i][0];
    settings.camera.height = sides[_i][1];
    settings.camera.fy *= _i % 2 ? -1 : 1;
    settings.radius += _i == 3;
    struct rm_mat4 pose = room_pose(3);
    struct rm_array image = room_frame(&settings, &pose).depth;
    struct random random = random_seeded(_i);
    static const uint16_t faults[] = {0, 65535, 1999, 2000, 40000, 40001};
    for (size_t i = 0; i < rm_shape_count(&image.shape); i++) {
        uint16_t *pixel = (uint16_t *)image.data + i;
        size_t fault = random_below(&random, 60);
        *pixel = fault < RM_COUNT(faults) ? faults[fault] : *pixel + random_below(&random, 200);
    }
    struct rm_depth_frame frame;
    assert_ok(task, rm_depth_filter(task, &settings, &image, &frame) &&
                        rm_depth_read_report(task, &frame));
    struct twin_image twin = twin_convert(task, &settings, image.data);
    check_report(&frame, &twin);
    twin = twin_bilateral(task, &settings, &twin);
    for (int level = 0; level < settings.levels; level++) {
        check_level(&frame.levels[level], &twin);
        twin = twin_halve(task, &twin, settings.pyramid_range);
    }
}

/* The sensor shows a ramp, so each undistorted pixel tells where the kernel's lens sent it. */
START_TEST(lenses_match_the_double_precision_camera) {
    struct rm_task *task = test_task();
    struct rm_depth_settings settings = room_settings().depth;
    struct rm_sensor *sensor = &settings.camera, ideal = *sensor;
    sensor->model = _i ? SENSOR_FISHEYE : SENSOR_RATIONAL;
    sensor->skew = 0.7;
    const double terms[8] = {-0.25, 0.08, 0.01, -0.02, 0.01, 0.03, -0.01, 0.005};
    for (int i = 0; i < (_i ? 4 : 8); i++)
        sensor->distortion[i] = terms[i];
    int width = sensor->width, count = width * sensor->height;
    float *ramp = rm_alloc(task, count, sizeof *ramp);
    for (int i = 0; i < count; i++) {
        int row = i / width;
        ramp[i] = 1 + 0.004 * (i % width) + 0.007 * row;
    }
    struct rm_depth_frame frame;
    struct rm_array found;
    rm_depth_convert(task, &settings, rm_upload(task, ramp, count, sizeof *ramp), RM_FLOAT32,
                     &frame);
    rm_fetch(task, frame.metres, RM_FLOAT32, RM_SHAPE(count), &found);
    assert_ok(task, rm_finish(task));
    int right = 0;
    for (int i = 0; i < count; i++) {
        double u, v;
        right +=
            twin_sensor_project(sensor, INFINITY, room_ray(&ideal, i % width, i / width), &u, &v) &&
            fabs(((const float *)found.data)[i] - (1 + 0.004 * u + 0.007 * v)) < 2e-6;
    }
    ck_assert_int_gt(right, 0.97 * count);
}

TEST_CASE(depth) {
    tcase_add_loop_test(tests, the_pyramid_matches_its_twin, 0, test_small() ? 2 : 5);
    tcase_add_loop_test(tests, lenses_match_the_double_precision_camera, 0, 2);
}
