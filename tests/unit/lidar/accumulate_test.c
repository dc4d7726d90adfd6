#include "compute/lidar/accumulate.h"
#include "compute/lidar/thinning.h"
#include "tests/reference/street.h"
#include "tests/unit/lidar/scene.h"

enum { SWEEPS = 3, OWN = 1, REACH = 14, CAR_AHEAD = 7 };
#define FILTERS                                                                                    \
    ((struct rm_lidar_filters){(REACH - 0.5) * 2 / LIDAR_WITNESS_ROWS, 0.03, 0.01, false})

struct drive {
    struct rm_lidar_sweep sweeps[SWEEPS];
    struct rm_mat4 poses[SWEEPS];
    struct rm_lidar_points points;
    struct rm_lidar_accumulation accumulation;
};

static void accumulate(struct drive *drive) {
    struct rm_task *task = test_task();
    for (size_t i = 0; i < SWEEPS; i++)
        drive->sweeps[i].lidar_from_sweep = &drive->poses[i];
    assert_ok(task, rm_lidar_upload(task, drive->sweeps, SWEEPS, &drive->points) &&
                        rm_lidar_accumulate(task, &drive->points, drive->sweeps, SWEEPS, OWN,
                                            FILTERS, &drive->accumulation));
}

/* The lidar goes 0.7 m from one sweep to the next, and the car ahead 1 m. */
static void drive_the_street(struct drive *drive) {
    struct street_lidar lidar = {test_small() ? 12 : 48, test_small() ? 24 : 300, rm_radians(70)};
    size_t count = lidar.lasers * lidar.bearings;
    for (int i = 0; i < SWEEPS; i++) {
        struct point *points = rm_alloc(test_task(), count, sizeof *points);
        street_scan(&lidar, 0.7 * (i - OWN), CAR_AHEAD + i - OWN, &points->x);
        drive->poses[i] = rm_mat4_translation((struct rm_vec3){0.7 * (i - OWN), 0, 0});
        drive->sweeps[i] = (struct rm_lidar_sweep){.cloud = cloud_of(points, count)};
    }
    accumulate(drive);
}

static const uint8_t *find_moved(const struct drive *drive) {
    struct rm_task *task = test_task();
    uint8_t *moved = rm_alloc(task, drive->sweeps[OWN].cloud.count, 1);
    assert_ok(task, rm_lidar_find_moved(task, &drive->accumulation, moved) && rm_finish(task));
    return moved;
}

/* Scattered points with holes, all round the lidar or in a patch, so that every branch is taken. */
static void scatter(struct drive *drive, double field) {
    struct random random = random_seeded(5);
    size_t count = test_small() ? 101 : field < 1 ? 1501 : 20001;
    for (int i = 0; i < SWEEPS; i++) {
        struct point *points = rm_alloc(test_task(), count, sizeof *points);
        for (size_t j = 0; j < count; j++) {
            double bearing = M_PI + random_between(&random, -field, field);
            double slope = random_between(&random, -0.15, 0.1) * (i == OWN ? 1.3 : 1);
            double range = random_between(&random, i == OWN ? 7 : 9, 11);
            if (i != OWN && fabs(slope) < 0.06 && sin(15 * bearing) > 0)
                range = NAN;
            points[j] =
                (struct point){range * cos(bearing), range * sin(bearing), range * slope, 0};
        }
        drive->poses[i] =
            rm_mat4_from_pose7((double[]){0.3 * (i - OWN), 0, 0, 0, 0, 0.02 * (i - OWN), 1});
        drive->sweeps[i] = (struct rm_lidar_sweep){.cloud = cloud_of(points, count)};
    }
    accumulate(drive);
}

START_TEST(the_see_through_rule_matches_the_twin) {
    struct drive drive;
    scatter(&drive, _i ? M_PI : 0.3);
    const struct rm_cloud *own = &drive.sweeps[OWN].cloud;
    const uint8_t *found = find_moved(&drive);
    bool *expected = rm_alloc_zeroed(test_task(), own->count, sizeof *expected);
    for (int i = 0; i < SWEEPS; i += 2) {
        struct twin_witness *witness = rm_alloc_zeroed(test_task(), 1, sizeof *witness);
        struct rm_mat4 witness_from_own = rm_mat4_inverse(&drive.poses[i]);
        twin_draw_witness(&drive.sweeps[i].cloud, witness);
        for (size_t j = 0; j < own->count; j++)
            expected[j] |= twin_sees_through(
                witness, rm_mat4_point(&witness_from_own, rm_cloud_point(own, j)), REACH, 0.01);
    }
    size_t moved = 0, different = 0;
    for (size_t j = 0; j < own->count; j++) {
        moved += expected[j];
        different += expected[j] != found[j];
    }
    ck_assert(moved > own->count / 20 && moved < own->count * 0.9);
    ck_assert_uint_le(different, own->count / 2000); /* float32 moves a point on a cell's edge */
}
END_TEST

START_TEST(only_the_car_has_moved) {
    struct drive drive;
    drive_the_street(&drive);
    const uint8_t *moved = find_moved(&drive);
    size_t on_rear = 0, rear_moved = 0, others_moved = 0, count = drive.sweeps[OWN].cloud.count;
    for (size_t i = 0; i < count; i++) {
        struct rm_vec3 point = rm_cloud_point(&drive.sweeps[OWN].cloud, i);
        bool on_car = fabs(point.y) <= 0.91 && point.z > 0.1 - STREET_LIDAR_HEIGHT;
        bool rear = on_car && point.x < CAR_AHEAD + 0.01;
        on_rear += rear;
        rear_moved += rear && moved[i];
        others_moved += !on_car && moved[i];
    }
    ck_assert_uint_gt(rear_moved, on_rear * (test_small() ? 0.5 : 0.99));
    ck_assert_uint_le(others_moved, count / (test_small() ? 20 : 200));
}
END_TEST

START_TEST(depth_is_that_of_the_street_at_the_own_sweeps_time) {
    struct drive drive;
    drive_the_street(&drive);
    int scale = test_small() ? 1 : 10, width = 41 * scale, height = 17 * scale;
    struct rm_lidar_camera camera = plain_camera(width, height, 40 * scale);
    camera.camera.cx = width / 2.0;
    camera.camera_from_lidar = rm_mat4_from_pose7((double[]){0.3, 0, 0, 0.5, -0.5, 0.5, 0.5});
    struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&camera.camera_from_lidar);
    struct rm_lidar_zbuffer zbuffer;
    assert_ok(test_task(), rm_lidar_project_accumulated(test_task(), &drive.accumulation, &camera,
                                                        ANY_DEPTH, 0, &zbuffer));
    struct images images = read_images(&zbuffer);
    size_t filled = 0, own = 0, off = 0, count = drive.sweeps->cloud.count;
    for (int i = 0; i < width * height; i++) {
        if (images.index[i] < 0)
            continue;
        struct rm_vec3 eye = {0, 0.3, STREET_LIDAR_HEIGHT};
        size_t sweep = (size_t)images.index[i] / count;
        struct rm_vec3 point =
            rm_mat4_point(&drive.poses[sweep], rm_cloud_point(&drive.sweeps[sweep].cloud,
                                                              (size_t)images.index[i] % count));
        struct rm_vec3 ray = rm_vec3_subtract(point, rm_mat4_column(&lidar_from_camera, 3));
        filled++;
        own += sweep == OWN;
        off += !(fabs(street_hit(eye, ray, CAR_AHEAD) - 1) < 0.03);
    }
    const size_t *counts = images.result.status_counts;
    ck_assert_uint_eq(images.result.filled_pixels, filled);
    ck_assert(counts[LIDAR_MOVED] > 0 && counts[LIDAR_OCCLUDED] > counts[LIDAR_MOVED]);
    ck_assert_uint_gt(filled, own * 1.5);
    ck_assert_uint_lt(off, filled / (test_small() ? 10 : 200));
}
END_TEST

START_TEST(thinning_keeps_a_point_a_voxel_and_then_a_preferred_one) {
    struct rm_thinning *thinning = rm_thinning_new(test_host_task(), 0.5, 20000);
    struct random random = random_seeded(2);
    size_t admitted[2] = {0, 0};
    for (int i = 0; i < 40000; i++) {
        struct rm_vec3 point = {random_between(&random, -2.5, 2.5),
                                5e6 + random_between(&random, 0, 5),
                                random_between(&random, -1, 4)};
        admitted[i / 20000] += rm_thinning_admits(thinning, point, i >= 20000);
    }
    ck_assert(admitted[0] == 1000 && admitted[1] == 1000);
    ck_assert(!rm_thinning_admits(thinning, (struct rm_vec3){-0.0, 5e6, -0.0}, false));
}
END_TEST

TEST_CASE(accumulate) {
    tcase_add_loop_test(tests, the_see_through_rule_matches_the_twin, 0, test_small() ? 1 : 2);
    tcase_add_test(tests, only_the_car_has_moved);
    tcase_add_test(tests, depth_is_that_of_the_street_at_the_own_sweeps_time);
    tcase_add_test(tests, thinning_keeps_a_point_a_voxel_and_then_a_preferred_one);
}
