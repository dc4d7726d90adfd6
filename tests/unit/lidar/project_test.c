#include "tests/unit/lidar/scene.h"

#define ALL_LISTS ((1U << LIDAR_LISTS) - 1)

static struct images project(struct rm_cloud cloud, const struct rm_lidar_camera *camera,
                             struct rm_depth_range depths, struct rm_lidar_zbuffer *zbuffer) {
    struct rm_task *task = test_task();
    assert_ok(task, rm_lidar_project(task, upload(cloud), camera, depths, ALL_LISTS, zbuffer));
    return read_images(zbuffer);
}

static struct rm_vec3 random_vector(struct random *random, double size) {
    return (struct rm_vec3){size * random_normal(random), size * random_normal(random),
                            size * random_normal(random)};
}

static const struct rm_sensor lenses[] = {
    {301, 37, 90, 30, 150.2, 17.7, .skew = 0.4},
    {67, 45, 40, -41, 33, 22, 0, .model = SENSOR_POLYNOMIAL,
     .distortion = {-0.3, 0.02, 0.004, -0.003, -0.001}},
    {67, 45, 40, 41, 33, 22, 0, .model = SENSOR_RATIONAL,
     .distortion = {0.4, -0.2, 0.001, 0.002, 0, 0.7, 0, 0.01}},
    {67, 45, 30, 30, 33, 22, 0, .model = SENSOR_FISHEYE,
     .distortion = {-0.054, -0.078, 0.096, -0.0515}},
    {67, 45, 15, 15, 33, 22, 0, .model = SENSOR_FISHEYE, .distortion = {0.01, -0.008},
     .measures_range = true},
    {67, 45, 40, 41, 33, 22, .measures_range = true},
    {67, 45, 40, 41, 33, 22, 0, .model = SENSOR_OMNIDIRECTIONAL, .distortion = {-0.9},
     .measures_range = true, .xi = 1.2, .beta = 1},
    {67, 45, 12, 16, 33, 22, 0, .model = SENSOR_SPHERICAL},
    {67, 45, 3, 2, 33, 22, 0.1, .model = SENSOR_ORTHOGRAPHIC},
};

/* Points that rounding could send either way, at a pixel's edge or at the fold, become NaN. */
static struct rm_cloud unambiguous_cloud(struct random *random,
                                         const struct rm_lidar_camera *camera,
                                         struct rm_depth_range depths, size_t count) {
    struct point *points = rm_alloc(test_task(), count, sizeof *points);
    double limit = rm_sensor_fold_limit(&camera->camera);
    for (size_t i = 0; i < count; i++) {
        struct rm_vec3 p = random_vector(random, 10);
        points[i] = (struct point){p.x, p.y, p.z, (float)random_below(random, 256)};
        struct twin_projection at = twin_project_point(camera, INFINITY, depths, p);
        if (fabs(remainder(at.u, 1)) > 0.499 || fabs(remainder(at.v, 1)) > 0.499 ||
            twin_project_point(camera, limit * 0.9999, depths, p).status !=
                twin_project_point(camera, limit * 1.0001, depths, p).status)
            points[i].y = NAN;
    }
    return cloud_of(points, count);
}

static void assert_lists_match(const struct images *images, size_t pixels) {
    void *const *lists = images->result.lists;
    size_t entry = 0;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        if (images->index[pixel] < 0)
            continue;
        if (((int32_t *)lists[LIDAR_PIXELS])[entry] != (int32_t)pixel ||
            ((float *)lists[LIDAR_DEPTHS])[entry] != images->depth[pixel] ||
            ((float *)lists[LIDAR_INTENSITIES])[entry] != images->intensity[pixel] ||
            ((int32_t *)lists[LIDAR_INDICES])[entry] != images->index[pixel])
            ck_abort_msg("entry %zu is not pixel %zu", entry, pixel);
        entry++;
    }
    ck_assert_uint_eq(images->result.filled_pixels, entry);
}

static void assert_places_match(const struct rm_lidar_zbuffer *zbuffer,
                                const struct rm_cloud *cloud, const struct rm_lidar_camera *camera,
                                struct rm_depth_range depths, const double *front) {
    struct rm_task *task = test_task();
    struct rm_point_outputs out = {.uv = rm_alloc(task, cloud->count, 2 * sizeof(float)),
                                   .visible = rm_alloc(task, cloud->count, 1)};
    assert_ok(task, rm_lidar_locate(task, zbuffer, 0.05, out) && rm_finish(task));
    double limit = rm_sensor_fold_limit(&camera->camera);
    for (size_t i = 0; i < cloud->count; i++) {
        struct twin_projection at =
            twin_project_point(camera, limit, depths, rm_cloud_point(cloud, i));
        bool in_image = at.status == LIDAR_IN_IMAGE;
        if (out.visible[i] != (in_image && at.depth <= 1.05 * front[at.pixel]) ||
            (in_image && !(hypot(out.uv[2 * i] - at.u, out.uv[2 * i + 1] - at.v) < 1e-3)) ||
            (!in_image && at.status != LIDAR_OUTSIDE && !isnan(out.uv[2 * i])))
            ck_abort_msg("point %zu is at %g, %g, not %g, %g", i, out.uv[2 * i], out.uv[2 * i + 1],
                         at.u, at.v);
    }
}

START_TEST(matches_the_twin) {
    struct rm_task *task = test_task();
    struct random random = random_seeded(_i);
    struct rm_mat4 turn = rm_mat4_rotation(random_vector(&random, 1));
    struct rm_mat4 shift = rm_mat4_translation(random_vector(&random, 0.5));
    struct rm_lidar_camera camera = {lenses[_i], rm_mat4_multiply(&shift, &turn)};
    struct rm_depth_range depths = {0.5, 20};
    struct rm_cloud cloud = unambiguous_cloud(&random, &camera, depths, test_small() ? 601 : 30011);
    size_t pixels = (size_t)camera.camera.width * camera.camera.height,
           status_counts[LIDAR_STATUSES];
    int32_t *index = rm_alloc(task, pixels, sizeof *index);
    double *depth = rm_alloc(task, pixels, sizeof *depth);
    twin_project(&cloud, &camera, depths, index, depth, status_counts);

    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud, &camera, depths, &zbuffer);
    ck_assert_mem_eq(images.result.status_counts, status_counts, sizeof status_counts);
    ck_assert(camera.camera.distortion[0] == 0 || status_counts[LIDAR_FOLDED] > 0);
    for (size_t i = 0; i < pixels; i++)
        if (images.index[i] != index[i] || fabs(images.depth[i] - depth[i]) > 1e-5 ||
            images.intensity[i] != (index[i] < 0 ? 0 : rm_cloud_value(&cloud, index[i], 3)))
            ck_abort_msg("pixel %zu has point %d, not %d", i, images.index[i], index[i]);
    assert_lists_match(&images, pixels);
    assert_places_match(&zbuffer, &cloud, &camera, depths, depth);
}
END_TEST

START_TEST(rounds_half_up_and_keeps_the_depth_range) {
    static const struct point points[] = {
        {-1, 0, 2, 1},    /* u = -0.5 is column 0 */
        {-1.5F, 2, 2, 2}, /* u = -0.75 would be too, if truncated */
        {3, 4, 2, 3},     {7, 0, 2, 4},        {1, 1, 1, 5},  {4, 4, 4, 6},
        {0, 5, 5, 7},     {INFINITY, 0, 2, 8}, {0, 0, -2, 9},
    };
    struct rm_lidar_camera camera = plain_camera(4, 3, 1);
    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud_of(points, RM_COUNT(points)), &camera,
                                   (struct rm_depth_range){1, 4}, &zbuffer);
    static const int32_t index[] = {0, -1, -1, -1, -1, 5, -1, -1, -1, -1, 2, -1};
    static const size_t status_counts[LIDAR_STATUSES] = {3, 1, 2, 1, 0, 2};
    ck_assert_mem_eq(images.index, index, sizeof index);
    ck_assert_mem_eq(images.result.status_counts, status_counts, sizeof status_counts);
    ck_assert_float_eq(images.depth[5], 4);
    ck_assert_int_eq(images.result.max_row, 2);
    assert_lists_match(&images, RM_COUNT(index));
}
END_TEST

/* Thousands of points fight over each pixel, with few depths and intensities among them. */
START_TEST(one_point_fills_every_output) {
    struct random random = random_seeded(_i);
    size_t count = test_small() ? 700 : 200000, status_counts[LIDAR_STATUSES];
    struct point *points = rm_alloc(test_task(), count, sizeof *points);
    for (size_t i = 0; i < count; i++) {
        float z = 2 + (float)random_below(&random, 2), levels = _i % 2 ? 1000 : 3;
        points[i] = (struct point){z * random_below(&random, 5), z * random_below(&random, 3), z,
                                   floor(random_between(&random, -levels, levels))};
    }
    struct rm_cloud cloud = cloud_of(points, count);
    struct rm_lidar_camera camera = plain_camera(5, 3, 1);
    int32_t index[15];
    double depth[15];
    twin_project(&cloud, &camera, ANY_DEPTH, index, depth, status_counts);
    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud, &camera, ANY_DEPTH, &zbuffer);
    ck_assert_mem_eq(images.index, index, sizeof index);
    for (int i = 0; i < 15; i++)
        ck_assert_float_eq(images.intensity[i], points[index[i]].intensity);
}
END_TEST

/* More pixels are filled than the first read allows for. */
START_TEST(lists_a_full_image) {
    int width = test_small() ? 30 : 300, height = test_small() ? 7 : 101, count = width * height;
    struct point *points = rm_alloc(test_task(), count, sizeof *points);
    for (int i = 0; i < count; i++)
        points[count - 1 - i] = (struct point){i % width, floor((double)i / width), 1, i};
    struct rm_lidar_camera camera = plain_camera(width, height, 1);
    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud_of(points, count), &camera, ANY_DEPTH, &zbuffer);
    ck_assert_uint_eq(images.result.filled_pixels, count);
    assert_lists_match(&images, count);
}
END_TEST

/* On a GPU, few points reach a small image and a large one by different ways. */
START_TEST(lists_a_few_points) {
    static const struct point points[] = {{59, 69, 1, 1}, {0, 0, 2, 2}, {3, 1, 1, 3}, {3, 1, 1, 4}};
    int width = _i ? 120 : 60;
    struct rm_lidar_camera camera = plain_camera(width, 70, 1);
    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud_of(points, 4), &camera, ANY_DEPTH, &zbuffer);
    assert_lists_match(&images, width * 70);
    const int32_t *nearest = images.result.lists[LIDAR_INDICES];
    ck_assert(nearest[0] == 1 && nearest[1] == 3 && nearest[2] == 0);
}
END_TEST

START_TEST(an_empty_cloud_gives_an_empty_image) {
    struct rm_lidar_camera camera = plain_camera(3, 2, 1);
    struct rm_lidar_zbuffer zbuffer;
    struct images images = project(cloud_of(NULL, 0), &camera, ANY_DEPTH, &zbuffer);
    ck_assert_uint_eq(images.result.filled_pixels, 0);
    ck_assert_int_eq(images.result.min_row, -1);
    ck_assert_int_eq(images.index[5], -1);
}
END_TEST

START_TEST(keeps_millimetres_far_from_the_origin) {
    static const struct point points[] = {{3000.25F, -2000, 17, 0}};
    struct rm_cloud cloud = cloud_of(points, 1);
    cloud.origin = (struct rm_vec3){5e5, 5.4e6, 0};
    struct rm_lidar_camera camera = plain_camera(1, 1, 1000);
    struct rm_mat4 turn = rm_mat4_rotation((struct rm_vec3){1, 0.5, 0.3});
    struct rm_vec3 turned = rm_mat4_point(&turn, rm_cloud_point(&cloud, 0));
    struct rm_mat4 shift =
        rm_mat4_translation(rm_vec3_subtract((struct rm_vec3){0, 0, 7.0003}, turned));
    camera.camera_from_lidar = rm_mat4_multiply(&shift, &turn);
    struct rm_lidar_zbuffer zbuffer;
    ck_assert_double_eq_tol(project(cloud, &camera, ANY_DEPTH, &zbuffer).depth[0], 7.0003, 3e-6);
}
END_TEST

START_TEST(autoware_rounds_distance_once) {
    struct rm_task *task = test_task();
    static const struct point points[] = {
        {0, 0.01F, 31.7F, 0}, {0, 0, -1, 0}, {5, 0, -0.25F, 0}, {47.3F, 0, 47.3F, 0}};
    struct rm_cloud cloud = cloud_of(points, 4);
    cloud.rows = 2;
    struct rm_lidar_camera camera = plain_camera(3, 1, 1);
    camera.camera_from_lidar = rm_mat4_rotation((struct rm_vec3){0.01, 0.02, 0.03});
    struct rm_lidar_zbuffer zbuffer;
    project(cloud, &camera, ANY_DEPTH, &zbuffer);
    struct rm_autoware_images out = {float_sink(&zbuffer), float_sink(&zbuffer),
                                     float_sink(&zbuffer)};
    assert_ok(task,
              rm_lidar_autoware(task, &zbuffer, &camera.camera_from_lidar, out) && rm_finish(task));
    float distance[3] = {0};
    for (int i = 0; i < 2; i++)
        distance[i] =
            100 * rm_mat4_point(&camera.camera_from_lidar, rm_cloud_point(&cloud, 3 * i)).z;
    static const float low[] = {31.7F, -1.25F, 0}, high[] = {-0.25F, 0, 0};
    ck_assert_mem_eq(out.distance_cm->data, distance, sizeof distance);
    ck_assert_mem_eq(out.min_height->data, low, sizeof low);
    ck_assert_mem_eq(out.max_height->data, high, sizeof high);
}
END_TEST

START_TEST(range_image_turns_clockwise_from_behind) {
    struct rm_task *task = test_task();
    static const struct point points[] = {{-3, 0, 0.1F, 0},   {1, 3, 1, 0}, {3, -4, -1, 0},
                                          {-3, -0.0F, -1, 0}, {1, 0, 9, 0}, {6, -8, -2, 0}};
    struct rm_lidar_sphere sphere = {4, 2, -M_PI / 4, M_PI / 4};
    struct rm_lidar_zbuffer zbuffer;
    assert_ok(task,
              rm_lidar_range(task, upload(cloud_of(points, 6)), &sphere, ANY_DEPTH, &zbuffer));
    struct images images = read_images(&zbuffer);
    ck_assert_int_eq(images.index[0], 0);
    ck_assert_int_eq(images.index[1], 1);
    ck_assert_int_eq(images.index[6], 2);
    ck_assert_double_eq_tol(images.depth[6], sqrt(26), 1e-6);
    ck_assert_uint_eq(images.result.filled_pixels, 4);
    ck_assert_uint_eq(images.result.status_counts[LIDAR_OUTSIDE], 1);
}
END_TEST

START_TEST(top_view_keeps_the_highest_point) {
    struct rm_task *task = test_task();
    static const struct point points[] = {{0.9F, 1.4F, -2, 1},
                                          {0.8F, 1.3F, -1, 2},
                                          {0.1F, 0.1F, 0, 3},
                                          {0.1F, 0.2F, 2, 4},
                                          {0.1F, 0.2F, 3, 5}};
    struct rm_lidar_top top = {3, 2, 0.5, -2, {1, 1.5, 2}};
    struct rm_lidar_zbuffer zbuffer;
    assert_ok(task, rm_lidar_top(task, upload(cloud_of(points, 5)), &top, &zbuffer));
    uint32_t *density = rm_alloc(task, 6, sizeof *density);
    rm_read(task, zbuffer.density, 0, density, 6 * sizeof *density);
    struct images images = read_images(&zbuffer);
    static const uint32_t expected[] = {2, 0, 0, 0, 0, 2};
    ck_assert_mem_eq(density, expected, sizeof expected);
    ck_assert_float_eq(images.depth[0], -1);
    ck_assert_float_eq(images.depth[5], 2);
    ck_assert_float_eq(images.intensity[5], 4);
    ck_assert_float_nan(images.depth[1]);
}
END_TEST

TEST_CASE(project) {
    tcase_add_loop_test(tests, matches_the_twin, 0, RM_COUNT(lenses));
    tcase_add_test(tests, rounds_half_up_and_keeps_the_depth_range);
    tcase_add_loop_test(tests, one_point_fills_every_output, 0, 4);
    tcase_add_test(tests, lists_a_full_image);
    tcase_add_loop_test(tests, lists_a_few_points, 0, 2);
    tcase_add_test(tests, an_empty_cloud_gives_an_empty_image);
    tcase_add_test(tests, keeps_millimetres_far_from_the_origin);
    tcase_add_test(tests, autoware_rounds_distance_once);
    tcase_add_test(tests, range_image_turns_clockwise_from_behind);
    tcase_add_test(tests, top_view_keeps_the_highest_point);
}
