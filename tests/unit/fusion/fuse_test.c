/* What a frame's kernels leave in the map, against their twins. */
#include "tests/unit/fusion/fixture.h"

#include "tests/reference/fusion/twin_fuse.h"

#include <stdlib.h>

#define FRAMES 2

static struct rm_scene_settings settings;
static struct rm_map map;

static void open_map(void) {
    settings = room_settings();
    settings.depth.max_depth = 20;
    settings.voxel_size *= test_small() ? 1 : 2;
    assert_ok(test_task(), rm_map_open(test_task(), &map, &settings));
}

static void close_map(void) {
    rm_map_close(&map);
}

static void fuse(const struct rm_frame *frame, struct rm_mat4 pose, size_t number) {
    struct rm_task *task = test_task();
    struct rm_depth_frame prepared;
    struct rm_integration integration = {.frame = &prepared,
                                         .world_from_camera = pose,
                                         .max_weight = settings.max_weight,
                                         .frame_number = number,
                                         .frames = 1};
    assert_ok(task, rm_frame_prepare(task, &settings.depth, frame, &prepared) &&
                        rm_map_fuse(task, &map, &integration));
}

static struct twin_map saved_map(void) {
    struct twin_map saved = {.settings = &settings};
    assert_ok(test_task(), rm_table_save(test_task(), &map.surface, &saved.blocks));
    return saved;
}

struct view {
    struct rm_mat4 camera_from_world;
    struct twin_image image;
    uint8_t *rgb;
    double turn, travel;
};

static double column_gap(const struct rm_mat4 *a, const struct rm_mat4 *b, int column) {
    return rm_vec3_length(rm_vec3_subtract(rm_mat4_column(a, column), rm_mat4_column(b, column)));
}

/* Each frame has stripes of its own, and a hole. */
static struct view fuse_view(int number, struct rm_mat4 *pose) {
    struct rm_mat4 last = *pose;
    *pose = room_pose(2 + (test_small() ? 4 : 1.5) * number);
    struct rm_frame frame = room_frame(&settings.depth, pose);
    size_t pixels = rm_shape_count(&frame.depth.shape);
    struct view view = {rm_mat4_inverse(pose), .rgb = rm_alloc(test_task(), pixels, 3),
                        .turn = fmax(column_gap(pose, &last, 0), column_gap(pose, &last, 2)),
                        .travel = column_gap(pose, &last, 3)};
    for (size_t i = 0; i < 3 * pixels; i++)
        view.rgb[i] = (uint8_t)(i / 3 % (5 + number) * 20 + 90 * (size_t)number);
    for (size_t i = number; i < pixels; i += 97)
        ((uint16_t *)frame.depth.data)[i] = 0;
    frame.color = view.rgb;
    view.image = twin_convert(test_task(), &settings.depth, frame.depth.data);
    fuse(&frame, *pose, number);
    return view;
}

/* Exceptions are voxels on a pixel's edge, and blocks that only one frame's band grazed. A colour's
 * weight is kept to 6%, which moves a blend of two by up to 3. */
START_TEST(distances_and_colors_match_their_twins) {
    struct rm_mat4 pose = {0};
    struct view views[FRAMES];
    for (int i = 0; i < FRAMES; i++)
        views[i] = fuse_view(i, &pose);
    struct twin_map saved = saved_map();
    const uint8_t *colors = saved.blocks.pools[RM_POOL_COLORS];
    size_t near = 0, wrong = 0, tinted = 0;
    for (size_t at = 0; at < saved.blocks.count * FUSION_BLOCK_VOXELS; at += 3) {
        struct rm_vec3 centre = twin_voxel_centre(&saved, at);
        struct twin_voxel wanted = {0};
        struct twin_color color = {0};
        for (const struct view *view = views; view < views + FRAMES; view++) {
            struct rm_vec3 point = rm_mat4_point(&view->camera_from_world, centre);
            struct twin_voxel alone = {0};
            int pixel = twin_fuse(&settings, &view->image, point, &alone);
            twin_fuse(&settings, &view->image, point, &wanted);
            if (alone.weight > 0 && alone.distance < settings.truncation * (1 - 1e-9))
                twin_paint(&settings, &view->image, view->rgb, view->turn, view->travel, point,
                           pixel, &color);
        }
        if (color.weight == 0)
            continue;
        struct twin_voxel found = twin_voxel_at(&saved, centre);
        near++;
        wrong += fabs(found.distance - wanted.distance) > 2e-5 || found.weight != wanted.weight;
        tinted += fabs(colors[4 * at + 1] - color.green) > 3.5;
    }
    ck_assert_uint_gt(near, 400);
    ck_assert_uint_le(wrong, near / 100);
    ck_assert_uint_le(tinted, near / 100);
}

/* The ground, a wall at 5 m, and a low box at 2 m whose top is seen at 4 degrees. */
static double yard_range(struct rm_vec3 ray) {
    double ground = ray.y > 0 ? 0.41 / ray.y : INFINITY, top = ray.y > 0 ? 0.15 / ray.y : INFINITY;
    double box = fmax(top, 2 / ray.z);
    return fmin(fmin(ground, 5 / ray.z), ray.x > 0 && box * ray.z < 2.5 ? box : INFINITY);
}

START_TEST(a_scans_distances_match_their_twin_and_bridge_no_edge) {
    double rows = test_small() ? 20 : 150;
    struct rm_sensor lidar = {.width = test_small() ? 9 : 61,
                              .height = (int)(rows * 0.4),
                              .fx = rows,
                              .fy = rows,
                              .cx = test_small() ? 4.3 : 30.3,
                              .cy = 1.2,
                              .model = SENSOR_SPHERICAL};
    int pixels = lidar.width * lidar.height;
    float *ranges = rm_alloc(test_task(), pixels, sizeof *ranges);
    struct twin_image scan = {lidar, rm_alloc(test_task(), pixels, sizeof *scan.depth)};
    for (int at = 0, row = 0; at < pixels; row = ++at / lidar.width) {
        struct rm_ray ray;
        ck_assert(rm_sensor_unproject(&lidar, INFINITY, at % lidar.width, row, &ray));
        scan.depth[at] = ranges[at] = (float)yard_range(ray.direction);
    }
    fuse(&(struct rm_frame){&lidar,
                            .depth = {RM_FLOAT32, RM_SHAPE(lidar.height, lidar.width), ranges}},
         rm_mat4_identity(), 0);
    struct twin_map saved = saved_map();
    size_t seen = 0, wrong = 0, in_the_air = 0;
    for (size_t at = 0; at < saved.blocks.count * FUSION_BLOCK_VOXELS; at++) {
        struct rm_vec3 centre = twin_voxel_centre(&saved, at);
        struct twin_voxel found = twin_voxel_at(&saved, centre);
        double wanted = twin_scan_distance(&scan, settings.truncation, centre);
        seen += found.weight > 0;
        wrong += wanted >= -settings.truncation
                     ? found.weight == 0 ||
                           fabs(found.distance - fmin(wanted, settings.truncation)) > 1e-3
                     : found.weight > 0;
        in_the_air += found.distance < 0 && centre.y < 0.35 && centre.z > 3 && centre.z < 4.7;
    }
    ck_assert_uint_gt(seen, 100);
    ck_assert_uint_le(wrong, seen / 100);
    ck_assert(test_small() || in_the_air == 0);
}

START_TEST(changes_spread_to_the_blocks_around) {
    struct rm_task *task = test_task();
    struct rm_mat4 pose = room_pose(0);
    struct rm_frame frame = room_frame(&settings.depth, &pose);
    fuse(&frame, pose, 0);
    struct rm_block_list list;
    assert_ok(task, rm_table_list(task, &map.surface, &list));
    uint32_t *values = rm_alloc(task, list.count, sizeof *values), limit = 90;
    for (size_t i = 0; i < list.count; i++)
        values[i] = (uint32_t)(list.keys[i] % 101);
    values[0] = limit + 1;
    struct rm_array found;
    rm_fetch(task, rm_map_spread(task, &map, rm_upload(task, values, list.count, 4), limit),
             RM_UINT32, RM_SHAPE(list.count), &found);
    assert_ok(task, rm_finish(task));
    for (size_t i = 0; i < list.count; i++) {
        uint32_t wanted = 0;
        for (size_t k = 0; k < list.count; k++) {
            bool counts = values[k] > RM_MAX(limit, wanted);
            for (int axis = 0; axis < 3; axis++)
                counts &=
                    abs(rm_key_block(list.keys[i], axis) - rm_key_block(list.keys[k], axis)) < 2;
            wanted = counts ? values[k] : wanted;
        }
        ck_assert_uint_eq(((const uint32_t *)found.data)[i], wanted);
    }
}

TEST_CASE(fuse) {
    tcase_add_checked_fixture(tests, open_map, close_map);
    tcase_add_test(tests, distances_and_colors_match_their_twins);
    tcase_add_test(tests, a_scans_distances_match_their_twin_and_bridge_no_edge);
    tcase_add_test(tests, changes_spread_to_the_blocks_around);
}
