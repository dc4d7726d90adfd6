#include "tests/unit/fusion/fixture.h"

#include "compute/fusion/mesh.h"

#include <string.h>

/* A field fills the eight blocks around zero. Its outer layer is free space, so its surfaces close.
 */
#define BLOCKS 8
#define VOXELS ((size_t)BLOCKS * FUSION_BLOCK_VOXELS)

struct meshed {
    struct rm_scene_settings settings;
    struct twin_map map;
    struct rm_mesh mesh;
    struct rm_array parts[RM_MESH_PARTS];
};

/* `field` gives distances in voxels, at points in voxels. */
static void mesh_field(double (*field)(struct rm_vec3, struct random *), uint32_t seed,
                       struct meshed *out) {
    struct rm_task *task = test_task();
    out->settings = (struct rm_scene_settings){.voxel_size = 1, .truncation = 4};
    uint64_t *keys = rm_alloc_zeroed(task, BLOCKS, sizeof *keys);
    uint32_t *voxels = rm_alloc(task, VOXELS, sizeof *voxels);
    out->map = (struct twin_map){&out->settings,
                                 {BLOCKS, {[RM_POOL_KEYS] = keys, [RM_POOL_VOXELS] = voxels}}};
    struct random random = random_seeded(seed);
    for (size_t i = 0; i < 3 * BLOCKS; i++)
        keys[i / 3] |= (FUSION_KEY_BIAS - (i / 3 >> i % 3 & 1)) << FUSION_KEY_BITS * (i % 3);
    for (size_t i = 0; i < VOXELS; i++) {
        struct rm_vec3 at = twin_voxel_centre(&out->map, i);
        bool is_outer = fmax(fabs(at.x), fmax(fabs(at.y), fabs(at.z))) > 7;
        double share = fmax(-1, fmin(1, (is_outer ? 1.5 : field(at, &random)) / 4));
        voxels[i] = 1 << 22 | (uint16_t)(int16_t)(share * FUSION_DISTANCE_STEPS);
    }
    struct rm_map map;
    rm_map_open(task, &map, &out->settings);
    rm_map_load(task, &map, &(struct rm_map_contents){.surface = out->map.blocks});
    rm_mesh_extract(task, &map, &(struct rm_mesh_request){.wanted = {1, 1, 1, 1}}, &out->mesh);
    for (int part = 0; part < RM_MESH_PARTS; part++)
        rm_mesh_fetch(task, &out->mesh, part, &out->parts[part]);
    assert_ok(task, rm_finish(task));
    rm_map_close(&map);
}

static int by_ends(const void *left, const void *right) {
    return memcmp(left, right, sizeof(int32_t[2]));
}

/* Each edge is used exactly once in each direction. */
static void assert_closed(const struct meshed *meshed) {
    size_t count = 3 * meshed->mesh.triangle_count, faults = 0;
    const int32_t *corners = meshed->parts[RM_TRIANGLES].data;
    int32_t(*edges)[2] = rm_alloc(test_task(), count, sizeof *edges);
    for (size_t i = 0; i < count; i++) {
        edges[i][0] = corners[i];
        edges[i][1] = corners[i - i % 3 + (i + 1) % 3];
    }
    qsort(edges, count, sizeof *edges, by_ends);
    for (size_t i = 0; i < count; i++)
        faults +=
            (i && !by_ends(edges[i], edges[i - 1])) ||
            !bsearch((int32_t[]){edges[i][1], edges[i][0]}, edges, count, sizeof *edges, by_ends);
    ck_assert_uint_eq(faults, 0);
}

static double noise(struct rm_vec3 at, struct random *random) {
    (void)at;
    return random_below(random, 20) ? random_between(random, -2, 2) : 0;
}

/* Noise meets all 256 cases, and the ambiguous faces in every pairing. */
START_TEST(any_field_gives_a_closed_mesh_on_its_zeros) {
    struct meshed meshed;
    mesh_field(noise, _i, &meshed);
    assert_closed(&meshed);
    size_t crossings = 0, off_zero = 0;
    for (size_t i = 0; i < 3 * VOXELS; i++) {
        struct rm_vec3 at = twin_voxel_centre(&meshed.map, i / 3),
                       step = {i % 3 == 0, i % 3 == 1, i % 3 == 2};
        crossings += (twin_voxel_at(&meshed.map, at).distance < 0) !=
                     (twin_voxel_at(&meshed.map, rm_vec3_add(at, step)).distance < 0);
    }
    ck_assert_uint_eq(meshed.mesh.vertex_count, crossings);
    for (size_t i = 0; i < crossings; i++)
        off_zero += !(
            fabs(twin_sample(&meshed.map, vector_at(meshed.parts[RM_VERTICES].data, i)).distance) <
            0.005);
    ck_assert_uint_eq(off_zero, 0);
}

static double ball(struct rm_vec3 at, struct random *random) {
    (void)random;
    return rm_vec3_length(at) - 5;
}

START_TEST(a_ball_is_round_and_wound_outwards) {
    struct meshed meshed;
    mesh_field(ball, 0, &meshed);
    const void *vertices = meshed.parts[RM_VERTICES].data;
    for (size_t i = 0; i < meshed.mesh.vertex_count; i++) {
        struct rm_vec3 vertex = vector_at(vertices, i);
        ck_assert_double_eq_tol(rm_vec3_length(vertex), 5, 0.03);
        ck_assert_double_gt(
            rm_vec3_dot(vector_at(meshed.parts[RM_NORMALS].data, i), rm_vec3_unit(vertex)), 0.999);
    }
    double volume = 0;
    const int32_t *corner = meshed.parts[RM_TRIANGLES].data;
    for (size_t i = 0; i < meshed.mesh.triangle_count; i++, corner += 3)
        volume += rm_vec3_dot(vector_at(vertices, corner[0]),
                              rm_vec3_cross(vector_at(vertices, corner[1]),
                                            vector_at(vertices, corner[2]))) /
                  6;
    ck_assert_double_eq_tol(volume / (4 * M_PI / 3 * 125), 1, 0.03);
}

TEST_CASE(mesh) {
    tcase_add_loop_test(tests, any_field_gives_a_closed_mesh_on_its_zeros, 0, test_small() ? 0 : 8);
    tcase_add_test(tests, a_ball_is_round_and_wound_outwards);
}
