#include "tests/reference/drr/siddon.h"
#include "tests/unit/support.h"
#include "tests/unit/walk/probe.h"

enum { NX = 21, NY = 37, NZ = 18, VOXELS = NX * NY * NZ };
enum {
    ROW = NX + DRR_MARGIN,
    SLICE = ROW * (NY + DRR_MARGIN),
    FIRST = DRR_MARGIN * (1 + ROW + SLICE)
};
enum { ELEMENTS = FIRST + SLICE * (NZ + DRR_MARGIN) };

/* The grid alone, since a walk reads no voxels. */
static struct rm_volume grid_of(float dx, float dy, float dz) {
    struct rm_volume volume = {.layout = {.size = {NX, NY, NZ},
                                          .stride = {1, ROW, SLICE},
                                          .first = FIRST,
                                          .mm_from_voxel = {dx, 0, 0, 0, dy, 0, 0, 0, dz}},
                               .world_from_voxel = rm_mat4_from_columns(
                                   (struct rm_vec3){dx, 0, 0}, (struct rm_vec3){0, dy, 0},
                                   (struct rm_vec3){0, 0, dz}, (struct rm_vec3){0})};
    volume.voxel_from_world = rm_mat4_inverse(&volume.world_from_voxel);
    return volume;
}

/* Gives [z, y, x]. */
static const float *back_project(const struct rm_volume *volume, const struct rm_view *view,
                                 const float *image, size_t width, size_t height,
                                 enum probe_walk walk, int parts) {
    struct rm_task *task = test_task();
    struct drr_rays rays;
    rm_view_rays(task, view, volume, width, height, &rays);
    struct rm_buffer *sums = rm_scratch(task, ELEMENTS, sizeof(float));
    float *values = rm_alloc(task, ELEMENTS, sizeof *values);
    rm_fill(task, sums, 0, rm_buffer_size(sums), 0);
    RM_LAUNCH(task, "walk_back_project", rm_grid1(1, 1),
              RM_BUFFER(rm_upload(task, image, width * height, sizeof *image)), RM_INT(width),
              RM_INT(height), RM_VALUE(rays), RM_VALUE(volume->layout), RM_INT(walk), RM_INT(parts),
              RM_BUFFER(sums));
    rm_read(task, sums, 0, values, rm_buffer_size(sums));
    assert_ok(task, rm_finish(task));
    for (int i = 0; i < VOXELS; i++)
        values[i] = values[FIRST + i % NX + i / NX % NY * ROW + i / NX / NY * SLICE];
    return values;
}

/* For any volume x and image y, render(x) . y = x . back_project(y). The render is the twin's. */
START_TEST(back_projection_is_the_adjoint_of_rendering) {
    enum { WIDTH = 19, HEIGHT = 13 };
    struct random random = random_seeded(1);
    struct rm_volume volume = grid_of(0.7F, 0.9F, 2.5F);
    float *hu = rm_alloc(test_task(), VOXELS, sizeof *hu), image[WIDTH * HEIGHT];
    for (int i = 0; i < VOXELS; i++)
        hu[i] = (float)random_between(&random, -1000, 3000);
    struct rm_voxels voxels = {{RM_FLOAT32, RM_SHAPE(NZ, NY, NX), hu}, volume.world_from_voxel};
    struct rm_attenuation unit = {.mu_water = 1, .threshold_hu = -1000};
    for (int trial = 0; trial < 12; trial++) {
        struct rm_carm carm = {.primary_degrees = random_between(&random, -180, 180),
                               .sid_mm = 200,
                               .sod_mm = trial % 4 ? 120 : 5, /* the source may be inside */
                               .pixel_mm = {4, 6},
                               .isocenter = rm_volume_center(&volume)};
        carm.secondary_degrees = random_between(&random, -70, 70);
        struct rm_view view = rm_view_of_carm(&carm, &volume, WIDTH, HEIGHT);
        double on_image = 0, on_volume = 0, size = 0;
        for (int v = 0; v < HEIGHT; v++)
            for (int u = 0; u < WIDTH; u++) {
                /* Of both signs, so that errors do not average out against a large sum. */
                image[v * WIDTH + u] = (float)random_normal(&random);
                double term =
                    image[v * WIDTH + u] *
                    (_i == PROBE_SAMPLES ? reference_linear(&voxels, &unit, &view, u, v)
                                         : reference_siddon(&voxels, &unit, &view, u, v).integral);
                on_image += term;
                size = hypot(size, term);
            }
        const float *sums =
            back_project(&volume, &view, image, WIDTH, HEIGHT, _i, trial % 2 ? 4 : 1);
        for (int i = 0; i < VOXELS; i++)
            on_volume += (1 + hu[i] / 1000.0) * sums[i];
        ck_assert_double_gt(size, 100);
        ck_assert_double_eq_tol(on_volume, on_image, size * 1e-5);
    }
}

/* One ray along each edge of the grid, each shared by the four columns round it. */
START_TEST(an_even_beam_gives_each_voxel_its_thickness) {
    enum { WIDTH = NX + 1, HEIGHT = NZ + 1 };
    struct rm_volume volume = grid_of(1, 2, 1);
    struct rm_carm carm = {
        .pixel_mm = {1, 1}, .isocenter = rm_volume_center(&volume), .parallel = true};
    struct rm_view view = rm_view_of_carm(&carm, &volume, WIDTH, HEIGHT);
    float ones[WIDTH * HEIGHT];
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        ones[i] = 1;
    const float *sums = back_project(&volume, &view, ones, WIDTH, HEIGHT, _i, 1);
    for (int i = 0; i < VOXELS; i++)
        ck_assert_float_eq_tol(sums[i], 2, 1e-4);
}

TEST_CASE(back_projection) {
    tcase_add_loop_test(tests, back_projection_is_the_adjoint_of_rendering, PROBE_SLABS,
                        PROBE_GENTLE_BLOCKS + 1);
    tcase_add_loop_test(tests, an_even_beam_gives_each_voxel_its_thickness, PROBE_SLABS,
                        PROBE_GENTLE_BLOCKS + 1);
}
