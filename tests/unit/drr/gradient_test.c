#include "compute/gradient/derivatives.h"
#include "tests/unit/drr/scene.h"

enum { PLANES = 1 + GRADIENT_MOTIONS, VIEW_KINDS = 5 };

static const struct rm_twist axes[GRADIENT_MOTIONS] = {
    {.linear = {1, 0, 0}},    {.linear = {0, 1, 0}},    {.linear = {0, 0, 1}},
    {.angular = {0.1, 0, 0}}, {.angular = {0, 0.1, 0}}, {.angular = {0, 0, 0.1}}};

static const float *planes_of(const struct rm_volume *volume,
                              const struct rm_drr_settings *settings, struct rm_view view) {
    struct rm_task *task = test_task();
    struct rm_buffer *planes = rm_drr_jacobian(
        task, volume, settings, &(struct rm_derivative_batch){.views = &view, .count = 1}, axes,
        GRADIENT_WITH_IMAGE);
    float *values = rm_alloc(task, rm_buffer_size(planes), 1);
    rm_read(task, planes, 0, values, rm_buffer_size(planes));
    assert_ok(task, rm_finish(task));
    return values;
}

static double twin_pixel(const struct rm_voxels *hu, const struct rm_drr_settings *settings,
                         const struct rm_view *view, size_t pixel) {
    size_t u = pixel % settings->width, v = pixel / settings->width;
    double integral = reference_integral(hu, settings, view, (double)u, (double)v);
    return settings->quantity == DRR_TRANSMISSION ? exp(-integral) : integral;
}

static struct rm_view moved_by(const struct rm_view *view, const struct rm_volume *volume,
                               struct rm_twist twist, double amount) {
    struct rm_mat4 turn = rm_mat4_rotation(rm_vec3_scale(twist.angular, amount));
    struct rm_mat4 shift = rm_mat4_translation(rm_vec3_scale(twist.linear, amount));
    struct rm_mat4 motion = rm_pose_turned(&shift, &turn, rm_volume_center(volume));
    return rm_view_moved(view, &motion);
}

/* Plane 0 is the image, and the others are central differences. */
static const double *twin_plane(const struct rm_voxels *hu, const struct rm_volume *volume,
                                const struct rm_drr_settings *settings, struct rm_view view,
                                int plane) {
    const double step = 2e-6;
    size_t pixels = settings->width * settings->height;
    double *values = rm_alloc(test_task(), pixels, sizeof *values);
    struct rm_twist twist = plane ? axes[plane - 1] : (struct rm_twist){0};
    struct rm_view ahead = moved_by(&view, volume, twist, step),
                   behind = moved_by(&view, volume, twist, -step);
    for (size_t i = 0; i < pixels; i++) {
        values[i] = twin_pixel(hu, settings, &ahead, i);
        if (plane)
            values[i] = (values[i] - twin_pixel(hu, settings, &behind, i)) / (2 * step);
    }
    return values;
}

/* A derivative jumps where a ray meets a voxel's edge, and rounding may put a ray on either side.
 */
static void assert_like_twin(const struct rm_voxels *hu, const struct rm_volume *volume,
                             const struct rm_drr_settings *settings, struct rm_view view) {
    size_t pixels = settings->width * settings->height;
    const float *found = planes_of(volume, settings, view);
    for (int plane = 0; plane < PLANES; plane++, found += pixels) {
        const double *expected = twin_plane(hu, volume, settings, view, plane);
        double typical = 0, tolerance = plane ? 3e-4 : 1e-5;
        size_t wrong = 0;
        for (size_t i = 0; i < pixels; i++)
            typical += fabs(expected[i]) / (double)pixels;
        for (size_t i = 0; i < pixels; i++)
            wrong += !(fabs(found[i] - expected[i]) <= tolerance * (fabs(expected[i]) + typical));
        ck_assert_double_gt(typical, 0);
        ck_assert_msg(wrong <= (plane ? 1 : 0), "%zu of %zu pixels differ in plane %d", wrong,
                      pixels, plane);
    }
}

/* Near the origin, where the twin's differences keep their digits. */
static struct rm_voxels nearby_voxels(struct random *random, enum rm_dtype dtype) {
    struct rm_voxels hu = random_voxels(random, dtype, test_small() ? 5 : 19);
    for (int axis = 0; axis < 3; axis++)
        hu.world_from_voxel.m[axis][3] *= 1e-4;
    return hu;
}

START_TEST(jacobians_are_the_twins_differences) {
    struct random random = random_seeded(11 + (uint64_t)_i);
    struct rm_voxels hu = nearby_voxels(&random, _i & 2 ? RM_FLOAT32 : RM_INT16);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(5, 4) : unit_settings(13, 11);
    settings.method = _i & 1;
    for (int kind = 0; kind < (test_small() ? 2 : VIEW_KINDS); kind++) {
        /* A kilometre leaves the twin's differences too few digits. */
        struct rm_view view = random_view(&random, volume, kind == 2 ? 0 : kind, &settings);
        settings.quantity = kind == 2 ? DRR_TRANSMISSION : DRR_ATTENUATION;
        settings.attenuation.mu_water = kind == 2 ? 0.02 : 1;
        assert_like_twin(&hu, volume, &settings, view);
    }
}

/* The rays are all near a diagonal of the grid, where `linear` blends two or three walks. */
START_TEST(linear_has_no_step_where_the_fastest_axis_changes) {
    struct random random = random_seeded(5);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 5 : 12);
    hu.world_from_voxel = rm_mat4_identity();
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(6, 5);
    settings.method = DRR_LINEAR;
    struct rm_carm carm = {45.1,       _i ? 35.2 : 10,           400,  300,
                           {1.7, 1.7}, rm_volume_center(volume), false};
    assert_like_twin(&hu, volume, &settings, rm_view_of_carm(&carm, volume, 6, 5));
    const float *sides[2];
    carm.parallel = true;
    carm.pixel_mm[0] = carm.pixel_mm[1] = 0.7;
    for (int side = 0; side < 2; side++) {
        carm.primary_degrees = side ? 45.00001 : 44.99999;
        sides[side] = render(volume, &settings, rm_view_of_carm(&carm, volume, 6, 5));
    }
    for (int i = 0; i < 6 * 5; i++)
        ck_assert_float_eq_tol(sides[0][i], sides[1][i], 1e-5F * sides[0][i]);
}

/* A beam at an angle to a plate of thickness d crosses d / cos of it, which a turn changes by
 * d sin / cos^2 a radian, and a shift not at all. */
START_TEST(a_turning_plate_thickens_as_the_secant) {
    struct rm_voxels hu = uniform_voxels(20, 4, 6, 0);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(2, 2);
    settings.method = _i;
    struct rm_carm carm = {.primary_degrees = 55, .pixel_mm = {0.7, 0.7}, .parallel = true};
    const float *planes = planes_of(volume, &settings, rm_view_of_carm(&carm, volume, 2, 2));
    double angle = rm_radians(carm.primary_degrees), thickening = 4 * tan(angle) / cos(angle);
    const double expected[PLANES] = {4 / cos(angle), [6] = -axes[5].angular.z * thickening};
    for (int i = 0; i < 4 * PLANES; i++)
        ck_assert_double_eq_tol(planes[i], expected[i / 4], 1e-4);
}

/* Every ray lies in a face, so the image is the mean of its two sides. */
START_TEST(rays_in_faces_have_finite_derivatives) {
    struct random random = random_seeded(2);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, 5);
    hu.world_from_voxel = rm_mat4_identity();
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(6, 4);
    struct rm_carm carm = {
        .pixel_mm = {1, 1}, .isocenter = rm_volume_center(volume), .parallel = true};
    struct rm_view view = rm_view_of_carm(&carm, volume, 6, 4);
    const float *planes = planes_of(volume, &settings, view),
                *image = render(volume, &settings, view);
    for (int i = 0; i < 6 * 4 * PLANES; i++)
        ck_assert_float_eq_tol(planes[i], i < 6 * 4 ? image[i] : 0, 1e-4);
}

/* The two views' lines of pixels run different ways. */
START_TEST(the_product_is_the_weighted_jacobian) {
    enum { WIDTH = 35, HEIGHT = 6, PIXELS = WIDTH * HEIGHT };
    struct rm_task *task = test_task();
    struct random random = random_seeded(3);
    struct rm_voxels hu = nearby_voxels(&random, RM_INT16);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = unit_settings(WIDTH, HEIGHT);
    struct rm_view views[2] = {random_view(&random, volume, 1, &settings)};
    const double swap[9] = {0, 1, 0, 1, 0, 0, 0, 0, 1};
    rm_view_of_intrinsics(swap, &views[0].image_from_world, views[0].sid, &views[1]);
    float *weights = rm_alloc(task, 2, PIXELS * sizeof *weights);
    for (int i = 0; i < 2 * PIXELS; i++)
        weights[i] = (float)random_normal(&random);
    struct rm_view_gradient gradients[2];
    assert_ok(task, rm_drr_view_gradients(task, volume, &settings,
                                          &(struct rm_derivative_batch){.views = views, .count = 2},
                                          weights, gradients));
    for (int view = 0; view < 2; view++) {
        const float *planes = planes_of(volume, &settings, views[view]);
        for (int motion = 0; motion < GRADIENT_MOTIONS; motion++) {
            double sum = 0, size = 0;
            for (int i = 0; i < PIXELS; i++) {
                double term = weights[view * PIXELS + i] * planes[(1 + motion) * PIXELS + i];
                sum += term;
                size = hypot(size, term);
            }
            ck_assert_double_eq_tol(rm_gradient_by_twist(&gradients[view], volume, axes[motion]),
                                    sum, 1e-5 * size);
        }
    }
}

TEST_CASE(gradient) {
    tcase_add_checked_fixture(tests, NULL, drop_upload);
    tcase_add_loop_test(tests, jacobians_are_the_twins_differences, 0, 4);
    tcase_add_loop_test(tests, linear_has_no_step_where_the_fastest_axis_changes, 0, 2);
    tcase_add_loop_test(tests, a_turning_plate_thickens_as_the_secant, DRR_EXACT, DRR_LINEAR + 1);
    tcase_add_test(tests, rays_in_faces_have_finite_derivatives);
    tcase_add_test(tests, the_product_is_the_weighted_jacobian);
}
