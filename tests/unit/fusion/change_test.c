/* The map on its own: change, free space, scans, decay and the cost map, in views of flat things.
 */
#include "tests/unit/fusion/fixture.h"

#include "compute/fusion/map/costmap.h"
#include "compute/fusion/mesh.h"

static struct rm_scene_settings settings;
static struct rm_map map;
static size_t frames;

static void open_map(void) {
    settings = room_settings();
    settings.decay = 100;
    frames = 0;
    assert_ok(test_task(), rm_map_open(test_task(), &map, &settings));
}

static void close_map(void) {
    rm_map_close(&map);
}

/* From the identity, of the plane of points p with normal . p = 1. It stands for `count` frames. */
static void fuse_plane(const struct rm_sensor *sensor, struct rm_vec3 normal, double time,
                       double count) {
    struct rm_task *task = test_task();
    float *depths = rm_alloc(task, rm_pixel_count(sensor), sizeof *depths);
    for (int at = 0; at < sensor->width * sensor->height; at++) {
        struct rm_ray ray;
        int row = at / sensor->width;
        ck_assert(rm_sensor_unproject(sensor, INFINITY, at % sensor->width, row, &ray));
        depths[at] = (float)(1 / rm_vec3_dot(normal, ray.direction));
    }
    struct rm_frame frame = {
        .camera = sensor, .depth = {RM_FLOAT32, RM_SHAPE(sensor->height, sensor->width), depths}};
    struct rm_depth_frame prepared;
    struct rm_integration integration = {.frame = &prepared,
                                         .world_from_camera = rm_mat4_identity(),
                                         .max_weight = settings.max_weight,
                                         .frame_number = frames++,
                                         .frames = count,
                                         .time = time};
    assert_ok(task, rm_frame_prepare(task, &settings.depth, &frame, &prepared) &&
                        rm_map_fuse(task, &map, &integration));
}

static void fuse_wall(double depth, double time, double count) {
    fuse_plane(&settings.depth.camera, (struct rm_vec3){0, 0, 1 / depth}, time, count);
}

static struct twin_voxel voxel_on_axis(double z) {
    struct twin_map saved = {.settings = &settings};
    assert_ok(test_task(), rm_table_save(test_task(), &map.surface, &saved.blocks));
    return twin_voxel_at(&saved, (struct rm_vec3){0.001, 0.001, z});
}

/* The wall goes beyond max_depth, or comes from there. */
START_TEST(the_fourth_contradiction_starts_a_voxel_again) {
    double size = settings.voxel_size, wall = (floor(1.2 / size) + 0.5) * size;
    fuse_wall(wall, 0, 50);
    for (int is_back = 0; is_back < 2; is_back++) {
        double wanted = is_back ? 0 : settings.truncation;
        for (int i = 0; i < 3; i++)
            fuse_wall(is_back ? wall : 9, 0, 1);
        ck_assert_double_gt(fabs(voxel_on_axis(wall).distance - wanted), settings.truncation / 2);
        fuse_wall(is_back ? wall : 9, 0, 1);
        ck_assert_double_eq_tol(voxel_on_axis(wall).distance, wanted, 1e-4);
        ck_assert_double_le(voxel_on_axis(wall).weight, 1);
        fuse_wall(9, 0, 50);
    }
}

START_TEST(free_cells_are_those_that_the_camera_saw_past) {
    const struct rm_sensor *camera = &settings.depth.camera;
    fuse_wall(2.01, 0, 1);
    struct rm_blocks space;
    assert_ok(test_task(), rm_table_save(test_task(), &map.space, &space));
    const uint8_t *lives = space.pools[RM_POOL_LIVES];
    double side = ldexp(map.voxel_size, map.cell_shift), free_cells = 0, wrong = 0;
    for (size_t i = 0; i < space.count * FUSION_BLOCK_VOXELS; i++) {
        uint64_t key = ((const uint64_t *)space.pools[RM_POOL_KEYS])[i / FUSION_BLOCK_VOXELS];
        double at[3], u, v;
        for (int axis = 0; axis < 3; axis++)
            at[axis] = (8.0 * rm_key_block(key, axis) + (double)(i >> 3 * axis & 7) + 0.5) * side;
        bool is_free =
            at[2] > 0 && at[2] < 2.01 &&
            twin_sensor_project(camera, INFINITY, (struct rm_vec3){at[0], at[1], at[2]}, &u, &v) &&
            rm_sensor_contains(camera, u, v);
        wrong += is_free != (lives[i] > 0);
        free_cells += is_free;
    }
    double pyramid = pow(2.01, 3) / 3 * camera->width * camera->height / (camera->fx * camera->fy);
    ck_assert_double_le(wrong, free_cells / 1000);
    ck_assert_double_eq_tol(free_cells * pow(side, 3) / pyramid, 1, test_small() ? 0.1 : 0.03);
}

/* At its far end the ground is seen at 6 degrees, and the rows are 8 voxels apart on it. */
START_TEST(a_scan_of_the_ground_is_whole_and_level) {
    struct rm_task *task = test_task();
    double height = 0.41, rows = test_small() ? 20 : 150;
    struct rm_sensor lidar = {.width = test_small() ? 9 : 61,
                              .height = (int)(rows * 0.4),
                              .fx = rows,
                              .fy = rows,
                              .cx = test_small() ? 4 : 30,
                              .model = SENSOR_SPHERICAL};
    fuse_plane(&lidar, (struct rm_vec3){0, 1 / height, 0}, 0, 1);
    const double bounds[6] = {-0.3, -1, 1.8, 0.3, 1, 3.6};
    struct rm_mesh mesh;
    struct rm_array vertices;
    rm_mesh_extract(task, &map,
                    &(struct rm_mesh_request){.bounds = bounds, .wanted[RM_VERTICES] = true},
                    &mesh);
    assert_ok(task, rm_mesh_fetch(task, &mesh, RM_VERTICES, &vertices) && rm_finish(task));
    double size = map.voxel_size;
    if (test_small())
        ck_assert_uint_gt(mesh.vertex_count, 20);
    else
        ck_assert_double_eq(mesh.vertex_count, round(0.6 * 1.8 / (size * size)));
    for (size_t i = 0; i < mesh.vertex_count; i++)
        ck_assert_double_eq_tol(vector_at(vertices.data, i).y, height, 0.1 * size);
}

START_TEST(what_has_decayed_is_dropped) {
    fuse_wall(2, 0, 1);
    size_t far_blocks = map.surface.count;
    fuse_wall(0.3, 107, 1);
    ck_assert(voxel_on_axis(2).weight == 0 && voxel_on_axis(0.3).weight > 0);
    struct twin_voxel near = voxel_on_axis(0.3);
    size_t all = map.surface.count, cells = map.space.count;
    map.history.version = 512;
    assert_ok(test_task(), rm_map_prune(test_task(), &map));
    ck_assert(map.surface.count <= all - far_blocks / 2 && map.space.count < cells);
    ck_assert(voxel_on_axis(0.3).distance == near.distance && map.history.oldest_version == 256);
}

/* For a plan whose up is -y, so that its y is the world's z. */
static int twin_state(const struct rm_costmap_request *request, const struct twin_map *voxels,
                      const struct rm_blocks *space, const struct rm_array mesh[2], int x, int y) {
    const double low[3] = {request->corner[0] + x * request->cell_size, -request->max_height,
                           request->corner[1] + y * request->cell_size};
    const double sides[3] = {request->cell_size, request->max_height - request->min_height,
                             request->cell_size};
    const float(*vertices)[3] = mesh[RM_VERTICES].data;
    const int32_t(*triangles)[3] = mesh[RM_TRIANGLES].data;
    for (size_t i = 0; i < mesh[RM_TRIANGLES].shape.size[0]; i++) {
        const float *a = vertices[triangles[i][0]], *b = vertices[triangles[i][1]],
                    *c = vertices[triangles[i][2]];
        bool meets = true;
        for (int k = 0; k < 3 && meets; k++)
            meets = fmaxf(a[k], fmaxf(b[k], c[k])) >= low[k] &&
                    fminf(a[k], fminf(b[k], c[k])) < low[k] + sides[k];
        if (meets)
            return FUSION_OCCUPIED;
    }
    int layers = (int)ceil(sides[1] / map.voxel_size), free_layers = 0;
    for (int layer = 0; layer < layers; layer++) {
        struct rm_vec3 point = {low[0] + sides[0] / 2, low[1] + (layer + 0.5) * sides[1] / layers,
                                low[2] + sides[2] / 2};
        struct twin_voxel voxel = twin_voxel_at(voxels, point);
        if (voxel.distance < -map.voxel_size)
            return FUSION_OCCUPIED;
        ptrdiff_t cell = twin_find(space, ldexp(map.voxel_size, map.cell_shift), point);
        free_layers += voxel.weight > 0
                           ? voxel.distance >= 0
                           : cell >= 0 && ((const uint8_t *)space->pools[RM_POOL_LIVES])[cell];
    }
    return free_layers >= request->min_seen * layers ? FUSION_FREE : FUSION_UNKNOWN;
}

static int twin_cost(const struct rm_costmap_request *request, int state, double clearance) {
    double nearness = (request->inflation_radius - clearance) /
                      (request->inflation_radius - request->robot_radius);
    return state == FUSION_OCCUPIED                   ? state
           : nearness >= 1                            ? FUSION_TOUCHING
           : state == FUSION_UNKNOWN || nearness <= 0 ? state
                                                      : 1 + (int)(98 * nearness * nearness);
}

static void check_states(const struct rm_costmap_request *request, const int8_t *states) {
    struct rm_task *task = test_task();
    struct twin_map voxels = {.settings = &settings};
    struct rm_blocks space;
    struct rm_mesh mesh;
    struct rm_array parts[2];
    assert_ok(task, rm_mesh_extract(task, &map, &(struct rm_mesh_request){.wanted = {true, true}},
                                    &mesh) &&
                        rm_mesh_fetch(task, &mesh, RM_VERTICES, &parts[RM_VERTICES]) &&
                        rm_mesh_fetch(task, &mesh, RM_TRIANGLES, &parts[RM_TRIANGLES]) &&
                        rm_table_save(task, &map.surface, &voxels.blocks) &&
                        rm_table_save(task, &map.space, &space));
    for (int y = 0; y < (int)request->size[1]; y++)
        for (int x = 0; x < (int)request->size[0]; x++)
            ck_assert_int_eq(*states++, twin_state(request, &voxels, &space, parts, x, y));
}

START_TEST(the_cost_map_matches_its_twin) {
    struct rm_task *task = test_task();
    fuse_plane(&settings.depth.camera, (struct rm_vec3){0.3, 0, 0.6}, 0, 1);
    struct rm_costmap_request request = {.world_from_plan =
                                             rm_plan_frame((struct rm_vec3){0, -1, 0}),
                                         .corner = {-3.003, 0.003},
                                         .cell_size = 0.2,
                                         .size = {23, 17},
                                         .min_height = -0.207,
                                         .max_height = 0.2,
                                         .min_seen = 0.3,
                                         .robot_radius = 0.25,
                                         .inflation_radius = 0.7,
                                         .max_distance = 0.9};
    struct rm_costmap found;
    assert_ok(task, rm_costmap_compute(task, &map, &request, &found));
    const int8_t *states = found.occupancy.data;
    check_states(&request, states);
    int occupied = 0, capped = 0;
    for (int at = 0; at < 23 * 17; at++) {
        int x = at % 23, y = at / 23;
        double wanted = request.max_distance, clearance = ((const float *)found.clearance.data)[at];
        for (int other = 0, row = 0; other < 23 * 17; row = ++other / 23)
            if (states[other] == FUSION_OCCUPIED)
                wanted = fmin(wanted, 0.2 * hypot(other % 23 - x, row - y));
        ck_assert(states[at] == FUSION_UNKNOWN ? isnan(clearance)
                                               : fabs(clearance - wanted) < 1e-6);
        ck_assert_int_eq(((const int8_t *)found.cost.data)[at],
                         twin_cost(&request, states[at], wanted));
        double behind = (0.3 * (0.2 * x - 2.9) + 0.6 * (0.2 * y + 0.1) - 1) / hypot(0.3, 0.6);
        ck_assert(states[at] != FUSION_FREE || behind < 0);
        ck_assert(states[at] != FUSION_OCCUPIED ||
                  (behind > -0.2 && behind < 0.15 + settings.truncation));
        occupied += states[at] == FUSION_OCCUPIED;
        capped += clearance > 0.899;
    }
    ck_assert(occupied > 10 && capped > 0);
}

TEST_CASE(change) {
    tcase_add_checked_fixture(tests, open_map, close_map);
    tcase_add_test(tests, the_fourth_contradiction_starts_a_voxel_again);
    tcase_add_test(tests, free_cells_are_those_that_the_camera_saw_past);
    tcase_add_test(tests, a_scan_of_the_ground_is_whole_and_level);
    tcase_add_test(tests, what_has_decayed_is_dropped);
    tcase_add_test(tests, the_cost_map_matches_its_twin);
}
