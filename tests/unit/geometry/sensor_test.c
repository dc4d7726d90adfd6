#include "compute/runtime/buffer.h"
#include "tests/reference/sensor.h"
#include "tests/unit/geometry/probe.h"
#include "tests/unit/support.h"

#include <string.h>

static double fold_limit(enum sensor_model model, const double distortion[8]) {
    struct rm_sensor camera = {.model = model};
    memcpy(camera.distortion, distortion, 8 * sizeof *distortion);
    return rm_sensor_fold_limit(&camera);
}

START_TEST(finds_where_each_model_folds) {
    ck_assert_double_infinite(fold_limit(SENSOR_POLYNOMIAL, (double[8]){0.1, 0.1, 0.5, 0.5}));
    /* r - r^3 / 12 peaks at 2, and r / (1 + r^2) at 1; r / (1 - r^2 / 9) has a pole at 3. */
    ck_assert_double_eq_tol(fold_limit(SENSOR_POLYNOMIAL, (double[8]){-1.0 / 12}), 2, 1e-12);
    ck_assert_double_eq_tol(fold_limit(SENSOR_RATIONAL, (double[8]){[5] = 1}), 1, 1e-12);
    ck_assert_double_eq_tol(fold_limit(SENSOR_RATIONAL, (double[8]){[5] = -1.0 / 9}), 3, 1e-12);
    ck_assert_double_eq_tol(fold_limit(SENSOR_FISHEYE, (double[8]){[3] = -1.0 / 9}), 1, 1e-12);
}
END_TEST

/* The derivative is (1 - s)(1 - s / 1.0001), below zero only for a moment. */
START_TEST(finds_a_narrow_dip) {
    double distortion[8] = {-(1 + 1 / 1.0001) / 3, 1 / 1.0001 / 5};
    ck_assert_double_eq_tol(fold_limit(SENSOR_POLYNOMIAL, distortion), 1, 1e-9);
}
END_TEST

static const struct rm_sensor sensors[] = {
    {640, 480, 500, -510, 320.3, 240.6, 0.7, .noise = {0.003, 0.0015}},
    {640, 480, 500, 510, 320, 240, .measures_range = true, .noise = {0.02, 0}},
    {640, 480, 400, 410, 330, 230, 0.4, .model = SENSOR_POLYNOMIAL,
     .distortion = {-0.3, 0.02, 0.004, -0.003, -0.001}},
    {640, 480, 400, 410, 330, 230, 0, .model = SENSOR_POLYNOMIAL,
     .distortion = {0.3, 0.1, -0.002, 0.001, 0.05}},
    {640, 480, 400, 410, 330, 230, 0, .model = SENSOR_RATIONAL,
     .distortion = {0.4, -0.2, 1e-3, 2e-3, 0.01, 0.7, 0.1, 0.01}},
    {640, 480, 400, 410, 330, 230, 0.3, .model = SENSOR_RATIONAL,
     .distortion = {0.4, -0.2, 1e-3, 2e-3, 0.01, 0.7, 0.1, 0.01, 0.02, -0.01, -0.015, 0.005, 0.06,
                    -0.09}},
    {640, 480, 400, 410, 330, 230, 0, .model = SENSOR_FOV, .distortion = {0.93}},
    {640, 480, 700, 710, 330, 230, 0.5, .model = SENSOR_OMNIDIRECTIONAL,
     .distortion = {-0.1, 0.2, 2e-3, -1e-3}, .xi = 0.9, .beta = 1},
    {640, 480, 300, 290, 330, 230, 0.2, .model = SENSOR_FISHEYE,
     .distortion = {-0.054, -0.078, 0.096, -0.0515}},
    {640, 640, 110, 110, 320, 320, 0, .model = SENSOR_FISHEYE, .distortion = {0.01, -0.002},
     .measures_range = true},
    {640, 640, 110, 110, 320, 320, 0, .model = SENSOR_FOV, .distortion = {1.1},
     .measures_range = true},
    {640, 640, 400, 400, 320, 320, 0, .model = SENSOR_OMNIDIRECTIONAL,
     .distortion = {0.02, 1.6, 4e-4, 4e-4}, .measures_range = true, .xi = 1.8, .beta = 1},
    {512, 512, 130, 130, 255, 257, 0, .model = SENSOR_OMNIDIRECTIONAL, .measures_range = true,
     .xi = -0.17, .alpha = 0.59, .beta = 1},
    {512, 512, 160, 160, 255, 257, 0, .model = SENSOR_OMNIDIRECTIONAL, .measures_range = true,
     .alpha = 0.63, .beta = 1.04},
    {1024, 512, 163, 163, 511.5, 255.5, 0, .model = SENSOR_SPHERICAL},
    {640, 480, 20, 30, 320, 240, 1, .model = SENSOR_ORTHOGRAPHIC},
};

static double gap(struct rm_vec3 a, struct rm_vec3 b) {
    return rm_vec3_length(rm_vec3_subtract(a, b));
}

/* A point in the image. It keeps clear of the fold, where unprojecting is ill-conditioned. */
static struct rm_vec3 seen_point(struct random *random, const struct rm_sensor *sensor) {
    double limit = 0.85 * rm_sensor_fold_limit(sensor), u, v;
    for (;;) {
        struct rm_vec3 point = {(float)(5 * random_normal(random)),
                                (float)(5 * random_normal(random)),
                                (float)(5 * random_normal(random))};
        bool nears_rim =
            sensor->model == SENSOR_OMNIDIRECTIONAL && point.z < -0.3 * rm_vec3_length(point);
        if (!nears_rim && twin_sensor_project(sensor, limit, point, &u, &v) &&
            rm_sensor_contains(sensor, u, v))
            return point;
    }
}

/* The twin's projection, with a Jacobian by central differences. */
static struct rm_projection twin_projection(const struct rm_sensor *sensor, struct rm_vec3 point) {
    const double step = 1e-5;
    double slopes[2][3], ahead[2], behind[2];
    for (int axis = 0; axis < 3; axis++) {
        struct rm_vec3 nudge = {step * (axis == 0), step * (axis == 1), step * (axis == 2)};
        twin_sensor_project(sensor, INFINITY, rm_vec3_add(point, nudge), ahead, ahead + 1);
        twin_sensor_project(sensor, INFINITY, rm_vec3_subtract(point, nudge), behind, behind + 1);
        for (int i = 0; i < 2; i++)
            slopes[i][axis] = (ahead[i] - behind[i]) / (2 * step);
    }
    struct rm_projection at = {.depth = twin_sensor_depth(sensor, point),
                               .du = {slopes[0][0], slopes[0][1], slopes[0][2]},
                               .dv = {slopes[1][0], slopes[1][1], slopes[1][2]}};
    twin_sensor_project(sensor, INFINITY, point, &at.u, &at.v);
    return at;
}

/* All that one side says of a point and of a pixel. */
struct answer {
    bool projects, unprojects;
    struct rm_projection at;
    struct rm_ray ray;
    double deviation;
};

static struct answer on_host(const struct rm_sensor *sensor, struct rm_vec3 point, double u,
                             double v) {
    struct answer answer = {0};
    double limit = rm_sensor_fold_limit(sensor);
    answer.projects = rm_sensor_project(sensor, limit, point, &answer.at);
    answer.unprojects = rm_sensor_unproject(sensor, limit, u, v, &answer.ray);
    answer.deviation = rm_sensor_deviation(sensor, answer.at.depth);
    return answer;
}

static struct rm_vec3 vector_of(const float values[3]) {
    return (struct rm_vec3){values[0], values[1], values[2]};
}

static struct answer on_device(const struct rm_sensor *sensor, struct rm_vec3 point, double u,
                               double v) {
    struct rm_task *task = test_task();
    const struct rm_buffer *mark = task->scratch;
    struct kernel_sensor narrow = rm_kernel_sensor(sensor);
    struct probe_question question = {{point.x, point.y, point.z}, u, v};
    struct probe_answer found = {0};
    struct rm_buffer *result = rm_scratch(task, 1, sizeof found);
    RM_LAUNCH(task, "geometry_sensor", rm_grid1(1, 1), RM_VALUE(narrow), RM_VALUE(question),
              RM_BUFFER(result));
    assert_ok(task, rm_read(task, result, 0, &found, sizeof found) && rm_finish(task));
    rm_scratch_release(task, mark);
    return (struct answer){
        .projects = !isnan(found.u) && (found.depth > 0 || sensor->model == SENSOR_ORTHOGRAPHIC),
        .unprojects = !isnan(found.direction[0]),
        .at = {found.u, found.v, found.depth, vector_of(found.du), vector_of(found.dv)},
        .ray = {vector_of(found.origin), vector_of(found.direction)},
        .deviation = sqrt((double)found.variance)};
}

/* Tolerances are in pixels, and in shares of a length or a gradient. */
static const struct side {
    struct answer (*ask)(const struct rm_sensor *, struct rm_vec3, double, double);
    double pixels, share;
} sides[] = {{on_host, 1e-8, 1e-7}, {on_device, 1e-3, 2e-4}};

static void assert_round_trip(const struct side *side, const struct answer *found,
                              const struct rm_projection *twin, struct rm_vec3 point) {
    ck_assert(found->projects && found->unprojects);
    double size = rm_vec3_length(point),
           steepness = rm_vec3_length(twin->du) + rm_vec3_length(twin->dv);
    ck_assert_double_lt(hypot(found->at.u - twin->u, found->at.v - twin->v), side->pixels);
    ck_assert_double_lt(fabs(found->at.depth - twin->depth), side->share * size);
    ck_assert_double_lt(gap(found->at.du, twin->du) + gap(found->at.dv, twin->dv),
                        side->share * steepness);
    struct rm_vec3 back =
        rm_vec3_add(found->ray.origin, rm_vec3_scale(found->ray.direction, twin->depth));
    ck_assert_double_lt(gap(back, point), side->share * size);
}

START_TEST(matches_the_twin_and_its_differences_and_comes_back) {
    const struct side *side = &sides[_i % 2];
    const struct rm_sensor *sensor = &sensors[_i / 2];
    struct random random = random_seeded(_i / 2);
    int behind = 0;
    for (int i = 0; i < (test_small() ? 20 : 300); i++) {
        struct rm_vec3 point = seen_point(&random, sensor);
        struct rm_projection twin = twin_projection(sensor, point);
        struct answer found = side->ask(sensor, point, twin.u, twin.v);
        assert_round_trip(side, &found, &twin, point);
        double deviation =
            sqrt(pow(sensor->noise.floor, 2) + pow(sensor->noise.growth, 2) * pow(twin.depth, 4));
        ck_assert_double_le(fabs(found.deviation - deviation), side->share * deviation);
        behind += point.z < 0;
    }
    /* The last seven sensors see behind themselves. */
    ck_assert_int_eq(behind > 0, sensor >= sensors + RM_COUNT(sensors) - 7);
}

/* Focal lengths of 100 and 200 about (10, 20). A u of NaN is a point that is not seen. */
static const struct {
    enum sensor_model model;
    bool measures_range;
    double distortion[4];
    struct rm_vec3 point;
    double u, v, depth;
    double xi, alpha;
} known[] = {
    {SENSOR_PINHOLE, false, {0}, {1, -2, 4}, 35, -80, .depth = 4},
    {SENSOR_PINHOLE, true, {0}, {3, 0, 4}, 85, 20, .depth = 5},
    {SENSOR_PINHOLE, true, {0}, {3, 0, -4}, .u = NAN},
    {SENSOR_POLYNOMIAL, false, {0.5, 0, 0.01, 0.02}, {2, 0, 2}, 166, 22, .depth = 2},
    {SENSOR_POLYNOMIAL, false, {-1.0 / 12}, {2.1, 0, 1}, .u = NAN},
    {SENSOR_FISHEYE, false, {0}, {0, 2, 2}, 10, 20 + 50 * M_PI, .depth = 2},
    {SENSOR_FISHEYE, false, {0.1}, {0, 0, 3}, 10, 20, .depth = 3},
    {SENSOR_FISHEYE, false, {0}, {0, 2, -2}, .u = NAN},
    {SENSOR_FISHEYE, true, {0}, {2, 0, 0}, 10 + 50 * M_PI, 20, .depth = 2},
    {SENSOR_FISHEYE, true, {0}, {0, 2, -2}, 10, 20 + 150 * M_PI, .depth = 2 * M_SQRT2},
    {SENSOR_FISHEYE, true, {0}, {0, 0, -2}, .u = NAN},
    {SENSOR_SPHERICAL, false, {0}, {-1, 1, 0}, 10 - 50 * M_PI, 20 + 50 * M_PI, .depth = M_SQRT2},
    {SENSOR_SPHERICAL, false, {0}, {1, 0, -1}, 10 + 75 * M_PI, 20, .depth = M_SQRT2},
    {SENSOR_ORTHOGRAPHIC, false, {0}, {1, -2, -7}, 110, -380, .depth = -7},
    /* 2 tan(w / 2) is 2 here. */
    {SENSOR_FOV, false, {M_PI / 2}, {1, 0, 2}, 60, 20, .depth = 2},
    /* With a xi of 1, or an alpha of a half, the projection is stereographic. */
    {SENSOR_OMNIDIRECTIONAL, true, {0}, {4, 0, -3}, 210, 20, .depth = 5, .xi = 1},
    {SENSOR_OMNIDIRECTIONAL, true, {0}, {4, 0, -3}, 410, 20, .depth = 5, .alpha = 0.5},
    {SENSOR_OMNIDIRECTIONAL, false, {0}, {4, 0, -3}, .u = NAN, .xi = 1},
    {SENSOR_OMNIDIRECTIONAL, true, {0}, {4, 0, -3}, .u = NAN, .xi = 0.5},
    {SENSOR_OMNIDIRECTIONAL, true, {0}, {4, 0, -3}, .u = NAN, .xi = 2},
    {SENSOR_OMNIDIRECTIONAL, true, {0}, {4, 0, -3}, .u = NAN, .alpha = 0.7},
};

START_TEST(projects_known_points) {
    const struct side *side = &sides[_i % 2];
    int row = _i / 2;
    struct rm_sensor sensor = {9,
                               9,
                               100,
                               200,
                               10,
                               20,
                               0,
                               known[row].model,
                               .measures_range = known[row].measures_range,
                               .xi = known[row].xi,
                               .alpha = known[row].alpha,
                               .beta = 1};
    memcpy(sensor.distortion, known[row].distortion, sizeof known[row].distortion);
    struct answer found = side->ask(&sensor, known[row].point, known[row].u, known[row].v);
    ck_assert_int_eq(found.projects, !isnan(known[row].u));
    if (!found.projects)
        return;
    struct rm_projection expected = twin_projection(&sensor, known[row].point);
    expected.u = known[row].u;
    expected.v = known[row].v;
    expected.depth = known[row].depth;
    assert_round_trip(side, &found, &expected, known[row].point);
}

/* With focal lengths of 100 about (0, 0): a pixel that has a ray, and one further out that has
 * none. */
START_TEST(some_pixels_have_no_ray) {
    static const struct {
        struct rm_sensor sensor;
        double inside[2], outside[2];
    } rims[] = {
        /* r - r^3 / 12 peaks at 4 / 3. */
        {{.model = SENSOR_POLYNOMIAL, .distortion = {-1.0 / 12}}, {133, 0}, {134, 0}},
        {{.model = SENSOR_FISHEYE}, {0, 157}, {0, 158}},
        {{.model = SENSOR_FISHEYE, .measures_range = true}, {0, 314}, {0, 315}},
        {{.model = SENSOR_SPHERICAL}, {-314, 0}, {-315, 0}},
        {{.model = SENSOR_SPHERICAL}, {0, 157}, {0, 158}},
        /* The rim is at 1 / sqrt(xi^2 - 1), or 1 / sqrt(beta (2 alpha - 1)). */
        {{.model = SENSOR_OMNIDIRECTIONAL, .measures_range = true, .xi = 2, .beta = 1},
         {57, 0},
         {58, 0}},
        {{.model = SENSOR_OMNIDIRECTIONAL, .measures_range = true, .alpha = 0.75, .beta = 1},
         {141, 0},
         {142, 0}},
    };
    for (size_t i = 0; i < RM_COUNT(rims); i++) {
        struct rm_sensor sensor = rims[i].sensor;
        sensor.fx = sensor.fy = 100;
        struct rm_vec3 any = {0, 0, 1};
        ck_assert(sides[_i].ask(&sensor, any, rims[i].inside[0], rims[i].inside[1]).unprojects);
        ck_assert(!sides[_i].ask(&sensor, any, rims[i].outside[0], rims[i].outside[1]).unprojects);
    }
}

/* The radial factor is (1 - s / 1.001) (1 - s / 12) / (1 - s), so the lens folds at a radius of 2.
 */
START_TEST(a_cancelled_pole_spoils_only_a_ring) {
    struct rm_sensor sensor = {999,
                               999,
                               100,
                               100,
                               0,
                               0,
                               0,
                               .model = SENSOR_RATIONAL,
                               .distortion = {-1 / 1.001 - 1.0 / 12, 1 / 12.012, [5] = -1}};
    ck_assert_double_eq_tol(rm_sensor_fold_limit(&sensor), 2, 1e-9);
    static const double radii[] = {0.98, 0.99, 1.01, 1.02, 1.9, 2.1};
    for (size_t i = 0; i < RM_COUNT(radii); i++) {
        struct rm_vec3 point = {radii[i], 0, 1};
        struct answer found = sides[_i].ask(&sensor, point, 0, 0);
        ck_assert_int_eq(found.projects, fabs(radii[i] - 1) > 0.015 && radii[i] < 2);
        ck_assert(!found.projects || fabs(found.at.u - twin_projection(&sensor, point).u) < 0.01);
    }
}

START_TEST(smaller_pictures_show_a_point_at_the_same_place) {
    const struct rm_sensor *sensor = &sensors[_i];
    struct random random = random_seeded(_i);
    struct rm_vec3 point = seen_point(&random, sensor);
    struct rm_sensor binned = rm_sensor_binned(sensor, 3),
                     resized = rm_sensor_resized(sensor, 64, 16);
    struct rm_projection whole = twin_projection(sensor, point),
                         part = twin_projection(&binned, point);
    ck_assert_int_eq(binned.width, sensor->width / 3);
    ck_assert_double_lt(hypot(3 * part.u + 1 - whole.u, 3 * part.v + 1 - whole.v), 1e-9);
    part = twin_projection(&resized, point);
    ck_assert_double_eq_tol((part.u + 0.5) / 64, (whole.u + 0.5) / sensor->width, 1e-12);
    ck_assert_double_eq_tol((part.v + 0.5) / 16, (whole.v + 0.5) / sensor->height, 1e-12);
}

START_TEST(the_matrix_projects_as_the_sensor_does) {
    const struct rm_sensor *sensor = _i ? &sensors[RM_COUNT(sensors) - 1] : &sensors[0];
    struct rm_mat4 matrix = rm_sensor_matrix(sensor);
    struct rm_vec3 point = {1, -2, 5};
    struct rm_projection twin = twin_projection(sensor, point);
    double scale = _i ? 1 : point.z;
    ck_assert_double_lt(
        gap(rm_mat4_point(&matrix, point), (struct rm_vec3){twin.u * scale, twin.v * scale, 5}),
        1e-9);
}

TEST_CASE(sensor) {
    tcase_add_test(tests, finds_where_each_model_folds);
    tcase_add_test(tests, finds_a_narrow_dip);
    tcase_add_loop_test(tests, matches_the_twin_and_its_differences_and_comes_back, 0,
                        2 * RM_COUNT(sensors));
    tcase_add_loop_test(tests, projects_known_points, 0, 2 * RM_COUNT(known));
    tcase_add_loop_test(tests, a_cancelled_pole_spoils_only_a_ring, 0, 2);
    tcase_add_loop_test(tests, some_pixels_have_no_ray, 0, 2);
    tcase_add_loop_test(tests, smaller_pictures_show_a_point_at_the_same_place, 0,
                        RM_COUNT(sensors));
    tcase_add_loop_test(tests, the_matrix_projects_as_the_sensor_does, 0, 2);
}
