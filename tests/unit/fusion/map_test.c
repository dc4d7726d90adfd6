#include "tests/unit/fusion/fixture.h"

#include "compute/fusion/esdf.h"
#include "compute/fusion/mesh.h"
#include "compute/fusion/model_view.h"
#include "compute/fusion/view.h"

#include <string.h>

#define FRAMES 2

static struct rm_scene *scene;
static struct twin_map map;
static struct rm_mat4 poses[FRAMES];
static struct twin_image images[FRAMES];

static uint8_t tint_of(int frame, size_t byte) {
    return (uint8_t)(byte / 3 % 5 * 20 + byte % 3 * 30 + 90 * frame);
}

/* The two poses are close, so that each frame lists the blocks of the other. */
static void fuse_room(void) {
    struct rm_task *task = test_task();
    struct rm_scene_settings settings = room_settings();
    settings.max_weight = 1.5;
    scene = empty_scene(&settings);
    for (int i = 0; i < FRAMES; i++) {
        poses[i] = room_pose(2 + 0.1 * i);
        struct rm_frame frame = room_frame(&settings.depth, &poses[i]);
        size_t bytes = 3 * rm_shape_count(&frame.depth.shape);
        uint8_t *color = rm_alloc(task, bytes, 1);
        for (size_t k = 0; k < bytes; k++)
            color[k] = tint_of(i, k);
        frame.color = color;
        images[i] = twin_convert(task, &settings.depth, frame.depth.data);
        assert_ok(task, rm_scene_replay_record(
                            task, scene, &frame,
                            &(struct rm_frame_record){poses[i], .keyframe = RM_NO_NODE}));
    }
    map.settings = &scene->settings;
    assert_ok(task, rm_table_save(task, &scene->map.surface, &map.blocks));
}

static void free_room(void) {
    rm_scene_free(scene);
}

static bool voxel_is_the_twins(size_t index) {
    struct rm_vec3 centre = twin_voxel_centre(&map, index);
    struct twin_voxel wanted = {0}, found = twin_voxel_at(&map, centre);
    double green = 0, painted = 0;
    for (int i = 0; i < FRAMES; i++) {
        struct rm_mat4 camera_from_world = rm_mat4_inverse(&poses[i]);
        struct rm_vec3 point = rm_mat4_point(&camera_from_world, centre);
        int pixel = twin_fuse(map.settings, &images[i], point, &wanted);
        if (pixel >= 0 && fabs(images[i].depth[pixel] - point.z) <= map.settings->truncation)
            green += (tint_of(i, 3 * pixel + 1) - green) / ++painted;
    }
    return fabs(found.distance - wanted.distance) < 2e-5 && found.weight == wanted.weight &&
           fabs(((const uint8_t *)map.blocks.pools[RM_POOL_COLORS])[4 * index + 1] - green) <= 0.5;
}

/* Exceptions are voxels on a pixel's edge, and blocks that only one frame's band grazed. */
START_TEST(voxels_match_the_twin) {
    size_t count = 0, wrong = 0;
    for (size_t i = 0; i < map.blocks.count * FUSION_BLOCK_VOXELS; i += 7, count++)
        wrong += !voxel_is_the_twins(i);
    ck_assert_uint_gt(count, 500);
    ck_assert_uint_le(wrong, count / 100);
}

START_TEST(rays_match_the_twin_and_the_room) {
    struct rm_task *task = test_task();
    const struct rm_sensor *camera = &map.settings->depth.camera;
    struct rm_map_view view = {*camera, room_pose(3), 0.2, 4, .smooth = _i};
    struct rm_array vertices, normals;
    size_t hits;
    rm_map_view_cast(task, &scene->map, &view);
    rm_map_view_fetch(task, &scene->map, &view, FUSION_VERTEX, &vertices);
    rm_map_view_fetch(task, &scene->map, &view, FUSION_NORMAL, &normals);
    assert_ok(task, rm_map_view_count_hits(task, &view, &hits));
    double size = map.settings->voxel_size, count = 0, like_twin = 0, like_room = 0, found = 0;
    struct rm_vec3 eye = rm_mat4_column(&view.world_from_camera, 3);
    for (int at = 0; at < camera->width * camera->height; at++) {
        struct rm_vec3 vertex = vector_at(vertices.data, at);
        struct rm_vec3 lifted =
            rm_vec3_add(vertex, rm_vec3_scale(vector_at(normals.data, at), size));
        found += !isnan(vertex.x);
        like_room += fabs(room_distance(vertex)) < 0.3 * size && room_distance(lifted) > 0.7 * size;
        if (at % (test_small() ? 3 : 41))
            continue;
        struct rm_vec3 ray = rm_mat4_direction(
            &view.world_from_camera, room_ray(camera, at % camera->width, at / camera->width));
        double depth = twin_raycast(&map, eye, ray);
        struct rm_vec3 miss = rm_vec3_subtract(vertex, rm_vec3_add(eye, rm_vec3_scale(ray, depth)));
        like_twin += depth > 0 ? rm_vec3_length(miss) < 0.1 * size : isnan(vertex.x);
        count++;
    }
    ck_assert(hits == (size_t)found && found > 0.4 * camera->width * camera->height);
    ck_assert_double_gt(like_twin / count, 0.9);
    ck_assert_double_gt(like_room / found, test_small() ? 0.6 : 0.93);
}

START_TEST(queries_match_the_twin) {
    struct rm_task *task = test_task();
    enum { COUNT = 333 };
    struct rm_vec3 points[COUNT];
    struct random random = random_seeded(5);
    for (int i = 0; i < COUNT; i++)
        points[i] = (struct rm_vec3){random_between(&random, -0.8, 0.8),
                                     random_between(&random, -0.9, -0.5),
                                     random_between(&random, 1.85, 2.15)};
    struct rm_samples found;
    assert_ok(task,
              rm_map_query(task, &scene->map,
                           &(struct rm_array){RM_FLOAT64, RM_SHAPE(COUNT, 3), points}, &found));
    double seen = 0, slope = 0;
    for (int i = 0; i < COUNT; i++) {
        struct twin_voxel wanted = twin_sample(&map, points[i]);
        float distance = ((const float *)found.distance.data)[i];
        ck_assert_double_eq_tol(((const float *)found.weight.data)[i], wanted.weight, 1e-4);
        ck_assert(wanted.weight > 0 ? fabs(distance - wanted.distance) < 2e-6 : isnan(distance));
        if (fabsf(distance) < map.settings->truncation / 2) {
            slope += rm_vec3_unit(vector_at(found.gradient.data, i)).z;
            seen++;
        }
    }
    ck_assert(seen > 30 && slope / seen < -0.95);
}

START_TEST(the_esdf_is_the_distance_to_the_nearest_vertex) {
    struct rm_task *task = test_task();
    enum { WIDTH = 11, HEIGHT = 5, CELLS = WIDTH * HEIGHT * 9 };
    float distances[CELLS];
    uint8_t observed[CELLS];
    struct rm_image_sink sink = {.data = distances};
    struct rm_esdf esdf = {{-0.6, -0.4, 0.9}, 0.15, 10, {WIDTH, HEIGHT, 9}, &sink, observed};
    struct rm_mesh mesh;
    struct rm_array vertices;
    rm_esdf_compute(task, &scene->map, &esdf);
    rm_mesh_extract(task, &scene->map, &(struct rm_mesh_request){.wanted[RM_VERTICES] = true},
                    &mesh);
    rm_mesh_fetch(task, &mesh, RM_VERTICES, &vertices);
    assert_ok(task, rm_finish(task));
    int seen = 0;
    double size = map.settings->voxel_size;
    for (int i = 0; i < CELLS; i++) {
        int row = i / WIDTH, layer = row / HEIGHT;
        struct rm_vec3 steps = {i % WIDTH, row % HEIGHT, layer};
        struct rm_vec3 cell = rm_vec3_add(esdf.first, rm_vec3_scale(steps, esdf.spacing));
        ck_assert(observed[i] == !isnan(distances[i]));
        if (!observed[i])
            continue;
        double nearest = INFINITY;
        for (size_t k = 0; k < mesh.vertex_count; k++)
            nearest =
                fmin(nearest, rm_vec3_length(rm_vec3_subtract(cell, vector_at(vertices.data, k))));
        ck_assert(fabsf(distances[i]) < nearest + 1e-5 &&
                  fabsf(distances[i]) > nearest - 0.61 * size);
        ck_assert(room_distance(cell) > -map.settings->truncation - size);
        ck_assert(room_distance(cell) > -size || distances[i] < 0);
        seen++;
    }
    ck_assert_int_gt(seen, CELLS / 3);
}

START_TEST(the_last_frame_matches_its_own_model) {
    struct rm_task *task = test_task();
    struct rm_array picture;
    assert_ok(task, rm_tracking_picture(task, scene, &scene->map, &picture) && rm_finish(task));
    size_t count = rm_array_bytes(&picture) / 3, grey = 0;
    for (size_t i = 0; i < count; i++)
        grey += !memcmp((const uint8_t *)picture.data + 3 * i, "\x80\x80\x80", 3);
    ck_assert(grey > count / (test_small() ? 5 : 2) && !((const uint8_t *)picture.data)[0]);
}

/* Slices of less than a row of groups, and then of a few rows. */
START_TEST(a_view_cast_in_slices_is_the_same) {
    struct rm_task *task = test_task();
    struct rm_device_profile *profile = (struct rm_device_profile *)&rm_task_device(task)->profile;
    struct rm_device_profile usual = *profile;
    profile->slice_steps = _i ? 2e5 : 1;
    struct rm_array depths[2];
    /* The sliced one is first, so that its buffer cannot hold the other's answer. */
    for (int sliced = 1; sliced >= 0; sliced--) {
        struct rm_map_view view = {map.settings->depth.camera, room_pose(5 + _i), 0.2, 4,
                                   .sliced = sliced};
        rm_map_view_cast(task, &scene->map, &view);
        rm_map_view_fetch(task, &scene->map, &view, FUSION_DEPTH, &depths[sliced]);
    }
    *profile = usual;
    assert_ok(task, rm_finish(task));
    ck_assert_mem_eq(depths[0].data, depths[1].data, rm_array_bytes(&depths[0]));
}

TEST_CASE(map) {
    tcase_add_checked_fixture(tests, fuse_room, free_room);
    tcase_add_test(tests, voxels_match_the_twin);
    tcase_add_loop_test(tests, rays_match_the_twin_and_the_room, test_small(), 2);
    tcase_add_loop_test(tests, a_view_cast_in_slices_is_the_same, 0, 2);
    tcase_add_test(tests, queries_match_the_twin);
    tcase_add_test(tests, the_esdf_is_the_distance_to_the_nearest_vertex);
    tcase_add_test(tests, the_last_frame_matches_its_own_model);
}
