#include "tests/unit/lidar/scene.h"

static const double *gather(const struct rm_lidar_sweep *sweeps, size_t count) {
    struct rm_task *task = test_task();
    struct rm_lidar_points points;
    struct rm_array vertices;
    assert_ok(task, rm_lidar_upload(task, sweeps, count, &points) &&
                        rm_lidar_vertices(task, &points, &vertices));
    return rm_array_doubles(task, &vertices);
}

static double distance(const double *vertex, struct rm_vec3 to) {
    return rm_vec3_length(rm_vec3_subtract((struct rm_vec3){vertex[0], vertex[1], vertex[2]}, to));
}

static struct rm_mat4 motion_in(struct rm_twist twist, double seconds) {
    return rm_pose_exp(rm_twist_scale(twist, seconds));
}

START_TEST(matches_the_twin) {
    enum { COUNT = 301 };
    struct random random = random_seeded(1);
    static struct point points[COUNT];
    static float times[COUNT];
    for (int i = 0; i < COUNT; i++) {
        points[i] = (struct point){20 * random_normal(&random), 20 * random_normal(&random), 1, 0};
        times[i] = (float)random_between(&random, 0, 0.5);
    }
    struct rm_mat4 pose = rm_mat4_from_pose7((double[]){4e5, 5e6, 30, 0.1, 0.2, 0.3, 0.9});
    struct rm_lidar_sweep sweeps[2] = {{cloud_of(points, COUNT),
                                        {{20, 1, -2}, {0.2, -0.3, 1.5}},
                                        1.7e9 + 0.25,
                                        .lidar_from_sweep = &pose},
                                       {cloud_of(points, COUNT), .lidar_from_sweep = &pose}};
    sweeps[0].cloud.times = times;
    sweeps[0].cloud.first_time = 1.7e9;
    sweeps[1].cloud.origin = (struct rm_vec3){256, 0, 0};
    const double *vertices = gather(sweeps, 2);
    for (int i = 0; i < COUNT; i++) {
        struct rm_mat4 motion = motion_in(sweeps[0].twist, times[i] - 0.25);
        struct rm_vec3 moved = rm_mat4_point(&motion, rm_cloud_point(&sweeps[0].cloud, i));
        struct rm_vec3 still = rm_cloud_point(&sweeps[1].cloud, i);
        ck_assert_double_lt(distance(vertices + 3 * i, rm_mat4_point(&pose, moved)), 1e-4);
        ck_assert_double_lt(distance(vertices + 3 * (COUNT + i), rm_mat4_point(&pose, still)),
                            1e-4);
    }
}
END_TEST

/* After a quarter of a left circle of radius 10, its centre is still on the left, and the place
 * a metre past the drive's start is behind and to the left. */
START_TEST(follows_a_turn) {
    static const struct point points[] = {{0, 10, 0, 0}, {1, 0, 0, 0}};
    static const float times[] = {0, 0};
    struct rm_lidar_sweep sweep = {
        cloud_of(points, 2), {{5 * M_PI, 0, 0}, {0, 0, M_PI / 2}}, .time = 1};
    sweep.cloud.times = times;
    const double *vertices = gather(&sweep, 1);
    ck_assert_double_lt(distance(vertices, (struct rm_vec3){0, 10, 0}), 1e-5);
    ck_assert_double_lt(distance(vertices + 3, (struct rm_vec3){-10, 9, 0}), 1e-5);
}
END_TEST

TEST_CASE(motion) {
    tcase_add_test(tests, matches_the_twin);
    tcase_add_test(tests, follows_a_turn);
}
