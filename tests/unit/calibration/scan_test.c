/* A board 8 m away, before a wall at 20 m that has a bright stripe. */
#include "compute/calibration/scan_edges.h"
#include "tests/unit/support.h"

enum { COLUMNS = 201, ROWS = 41, POINTS = COLUMNS * ROWS };
#define COLUMN_STEP 0.003
#define ROW_STEP 0.007
#define BOARD_HALF_WIDTH (30.5 * COLUMN_STEP)
#define BOARD_HALF_HEIGHT (10.35 * ROW_STEP)
#define STRIPE_FROM (60.5 * COLUMN_STEP)
#define STRIPE_TO (70.5 * COLUMN_STEP)

typedef float record[4];

static record *board_before_wall(float intensity_scale) {
    record *points = rm_alloc(test_host_task(), (size_t)2 * POINTS, sizeof *points);
    for (int i = 0; i < POINTS; i++) {
        int column = i % COLUMNS - COLUMNS / 2, row = i / COLUMNS - ROWS / 2;
        double azimuth = column * COLUMN_STEP, elevation = row * ROW_STEP;
        double x = fabs(azimuth) < BOARD_HALF_WIDTH && fabs(elevation) < BOARD_HALF_HEIGHT ? 8 : 20;
        points[i][0] = (float)x;
        points[i][1] = (float)(x * tan(azimuth));
        points[i][2] = (float)(x / cos(azimuth) * tan(elevation));
        points[i][3] = intensity_scale * (azimuth > STRIPE_FROM && azimuth < STRIPE_TO ? 4 : 1);
    }
    return points;
}

static struct rm_scan_edges edges_of(record *points, size_t count) {
    struct rm_task *task = test_host_task();
    struct rm_lidar_camera mounted = {{640, 480, .fx = 500, .fy = 500, .cx = 320, .cy = 240},
                                      {{{0, -1, 0, 0}, {0, 0, -1, 0}, {1, 0, 0, 0}, {0, 0, 0, 1}}}};
    struct rm_scan_view view = rm_scan_view_of(&mounted, (struct rm_vec3){0});
    struct rm_cloud cloud = {points, count, 1, .record = {4, 0, 1, 2, 3}};
    struct rm_polar_scan scan;
    struct rm_scan_edges edges = {0};
    assert_ok(task, rm_make_scan(task, &view, &cloud, 0, &scan) &&
                        rm_find_scan_edges(task, &scan, &cloud, &edges));
    return edges;
}

START_TEST(edges_lie_on_the_outline_and_the_stripe) {
    struct rm_scan_edges edges = edges_of(board_before_wall(1), POINTS);
    size_t outlines = 0;
    for (const struct rm_scan_edge *edge = edges.items; edge < edges.items + edges.count; edge++) {
        double x = edge->place.azimuth, y = edge->place.elevation;
        outlines += edge->is_outline;
        if (edge->is_outline) {
            ck_assert_float_lt(edge->place.range, 9);
            ck_assert_double_eq_tol(fmax(fabs(x) - BOARD_HALF_WIDTH, fabs(y) - BOARD_HALF_HEIGHT),
                                    0, 1e-5);
            ck_assert_double_gt(edge->normal[0] * x + edge->normal[1] * y, 0);
        } else {
            ck_assert_double_eq_tol(x, edge->normal[0] > 0 ? STRIPE_FROM : STRIPE_TO, 1e-5);
            ck_assert_float_eq_tol(edge->normal[1], 0, 1e-3F);
        }
    }
    ck_assert_uint_eq(outlines, 2 * 61 + 2 * 21);
    ck_assert_uint_eq(edges.count - outlines, (size_t)2 * ROWS);
}
END_TEST

START_TEST(order_repeats_and_the_scale_of_intensity_change_nothing) {
    struct rm_scan_edges plain = edges_of(board_before_wall(1), POINTS);
    record *points = board_before_wall(6000);
    for (size_t i = 0; i < POINTS; i++)
        memcpy(points[POINTS + i], points[i * 4099 % POINTS], sizeof *points);
    for (size_t i = 0; i < POINTS; i++)
        memcpy(points[i], points[2 * POINTS - 1 - i], sizeof *points);
    points[7][0] = NAN;
    points[9][1] = INFINITY;
    struct rm_scan_edges mixed = edges_of(points, (size_t)2 * POINTS);
    ck_assert_uint_eq(mixed.count, plain.count);
    for (size_t i = 0; i < plain.count; i++) {
        ck_assert_float_eq(mixed.items[i].place.azimuth, plain.items[i].place.azimuth);
        ck_assert_float_eq(mixed.items[i].weight, plain.items[i].weight);
    }
}
END_TEST

START_TEST(level_ground_has_no_edges) {
    record *points = board_before_wall(0);
    for (int i = 0; i < POINTS; i++) {
        int row = i / COLUMNS;
        double azimuth = (i % COLUMNS - 100) * COLUMN_STEP, reach = 1.7 / tan((row + 2) * ROW_STEP);
        points[i][0] = (float)(reach * cos(azimuth));
        points[i][1] = (float)(reach * sin(azimuth));
        points[i][2] = -1.7F;
    }
    ck_assert_uint_eq(edges_of(points, POINTS).count, 0);
    ck_assert_uint_eq(edges_of(points, 1).count, 0);
    ck_assert_uint_eq(edges_of(points, 0).count, 0);
}
END_TEST

TEST_CASE(scan) {
    tcase_add_test(tests, edges_lie_on_the_outline_and_the_stripe);
    tcase_add_test(tests, order_repeats_and_the_scale_of_intensity_change_nothing);
    tcase_add_test(tests, level_ground_has_no_edges);
}
