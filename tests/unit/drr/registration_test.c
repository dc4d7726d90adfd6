/* The kernels that registration's search is made of. */
#include "compute/geometry/pose.h"
#include "compute/registration/probes.h"
#include "compute/registration/shifts.h"
#include "compute/registration/sweep.h"
#include "tests/reference/drr/registration.h"
#include "tests/unit/drr/scene.h"

#define SHIFT_REACH 2

struct study {
    struct rm_body body;
    struct rm_xray_set set;
    struct rm_level level;
};

static void *read_all(const struct rm_buffer *buffer) {
    void *values = rm_alloc(test_task(), rm_buffer_size(buffer), 1);
    rm_read(test_task(), buffer, 0, values, rm_buffer_size(buffer));
    assert_ok(test_task(), rm_finish(test_task()));
    return values;
}

/* One X-ray of lumps at `truth`, which `study_at` then prepares. */
static struct study *lumpy_study(const struct rm_mat4 *truth) {
    struct random random = random_seeded(3);
    struct rm_voxels hu = lumpy_voxels(&random, test_small() ? 5 : 24);
    const struct rm_volume *volume = upload(&hu, NULL);
    struct rm_drr_settings settings = test_small() ? unit_settings(13, 11) : unit_settings(61, 45);
    settings.method = DRR_LINEAR;
    struct study *study = rm_alloc_zeroed(test_task(), 1, sizeof *study);
    study->set.count = 1;
    study->set.xrays[0] = xray_of(volume, settings, 30, truth);
    assert_ok(test_task(),
              rm_body_survey(test_task(), volume, &(struct rm_comparison){.settings = settings},
                             RM_IN_AIR, &study->body));
    return study;
}

static void study_at(struct study *study, double bin, int shift_reach) {
    struct rm_task *task = test_task();
    const struct rm_xray *xray = &study->set.xrays[0];
    struct rm_mat4 identity = rm_mat4_identity();
    study->level.extent = rm_extent_of_body(&study->body, NULL, 0, &identity);
    struct rm_level_plan plan = {{bin},
                                 bin * rm_view_pixel_mm(&xray->view, study->level.extent.center),
                                 .side = 20,
                                 .shift_reach = shift_reach};
    assert_ok(task, rm_target_make(task, xray, &study->set.targets[0]) &&
                        rm_level_make(task, &study->body, &study->set, &plan, &study->level));
}

/* The twin of the X-ray's edges, [height, width]. */
static reference_edge *xray_twin(const struct rm_xray *xray, double bin, int width, int height) {
    size_t count = (size_t)width * (size_t)height;
    double *image = rm_alloc(test_task(), count, sizeof *image);
    bool *counts = rm_alloc(test_task(), count, sizeof *counts);
    reference_edge *slopes = rm_alloc(test_task(), count, sizeof *slopes);
    reference_edge *edges = rm_alloc(test_task(), count, sizeof *edges);
    for (int i = 0; i < width * height; i++) {
        int u = i % width, v = i / width, size[2] = {(int)xray->width, (int)xray->height};
        image[i] = reference_shrunk(xray->pixels, size[0], size[1], bin, u, v);
        counts[i] = u > 0 && v > 0 && u < width - 1 && v < height - 1;
        for (int k = 0; xray->mask && counts[i] && k < 9; k++)
            counts[i] = reference_shrunk(xray->mask, size[0], size[1], bin, u + k % 3 - 1,
                                         v + k / 3 - 1) > 1 - 1e-9;
    }
    reference_slopes(image, counts, width, height, slopes);
    reference_edges(slopes, width, height, RM_FAINT_XRAY_SLOPE, edges);
    for (size_t i = 0; i < count; i++)
        if (hypot(slopes[i][0], slopes[i][1]) < 1e-9)
            edges[i][0] = edges[i][1] = edges[i][2] = 0;
    return edges;
}

START_TEST(an_x_ray_s_edges_match_their_twin) {
    struct rm_mat4 identity = rm_mat4_identity();
    struct study *study = lumpy_study(&identity);
    struct rm_xray *xray = &study->set.xrays[0];
    struct random random = random_seeded(4);
    float *pixels = rm_alloc(test_task(), xray->width * xray->height, sizeof *pixels);
    float *mask = rm_alloc(test_task(), xray->width * xray->height, sizeof *mask);
    for (size_t i = 0; i < xray->width * xray->height; i++) {
        bool is_saturated = i % xray->width < xray->width / 3;
        pixels[i] = is_saturated ? 0.7F : (float)random_between(&random, 0, 1);
        mask[i] = (float)(i % 97 != 50);
    }
    *xray = (struct rm_xray){xray->view, xray->width,      xray->height,
                             pixels,     _i ? mask : NULL, {DRR_AS_INTEGRAL, 0, 1}};
    double bin = _i ? 1.25 : 1;
    study_at(study, bin, 0);
    const struct rm_level_view *view = &study->level.views[0];
    const struct registration_planes *planes = &view->xray.planes;
    const float *edges = read_all(view->xray.edges);
    reference_edge *twin = xray_twin(xray, bin, view->width, view->height);
    double counted = 0;
    for (int i = 0; i < view->width * view->height; i++) {
        int at = planes->first + (i / view->width + view->margin) * planes->pitch +
                 i % view->width + view->margin;
        for (int k = 0; k < 3; k++)
            ck_assert_double_eq_tol(edges[k * planes->plane + at], twin[i][k], 1e-4);
        counted += twin[i][2];
    }
    ck_assert(counted > 0 && counted < 0.75 * view->width * view->height);
}

START_TEST(a_shrunk_x_ray_lines_up_with_its_view) {
    float ramp[9 * 10];
    for (int i = 0; i < 9 * 10; i++)
        ramp[i] = (float)(i % 10);
    struct rm_view view = {rm_mat4_identity(), _i, INFINITY}, binned = rm_view_binned(&view, 2.5);
    /* Its second pixel covers half of column 2, and columns 3 and 4. */
    ck_assert_double_eq_tol(reference_shrunk(ramp, 10, 9, 2.5, 1, 0), 3.2, 1e-12);
    struct rm_vec3 at = rm_view_pixel(&binned, (struct rm_vec3){3.25, 0.75, 1});
    ck_assert_double_lt(hypot(at.x - 1, at.y), 1e-12);
}

static bool next_index(const int32_t size[3], int32_t index[3]) {
    for (int axis = 0; axis < 3; index[axis++] = 0)
        if (++index[axis] < size[axis])
            return true;
    return false;
}

START_TEST(a_reduced_body_holds_the_means_of_its_labels) {
    struct rm_task *task = test_task();
    struct random random = random_seeded(5);
    struct rm_voxels hu = random_voxels(&random, RM_INT16, test_small() ? 5 : 17), labels = hu;
    size_t count = rm_shape_count(&hu.values.shape);
    uint16_t *label = labels.values.data = rm_alloc(task, count, sizeof *label);
    labels.values.dtype = RM_UINT16;
    for (size_t i = 0; i < count; i++)
        label[i] = (uint16_t)(40 * random_below(&random, 3));
    uint32_t *set = rm_alloc_zeroed(task, DRR_LABEL_WORDS, sizeof *set);
    set[40 / 32] = 1 << 40 % 32;
    struct rm_drr_settings settings = unit_settings(1, 1);
    settings.attenuation.threshold_hu = 200;
    struct rm_comparison comparison = {.settings = settings, .label_set = set};
    enum rm_surroundings surroundings = _i ? RM_IN_TISSUE : RM_IN_AIR;
    struct rm_body body;
    struct rm_body_model model;
    assert_ok(task, rm_body_survey(task, upload(&hu, &labels), &comparison, surroundings, &body) &&
                        rm_body_model(task, &body, 2.1, &model));
    const struct drr_layout *layout = &model.volume.layout;
    const float *reduced = read_all(model.volume.voxels);
    double *twin = rm_alloc_zeroed(task, rm_buffer_size(model.volume.voxels) / 4, sizeof *twin);
    struct rm_mat4 cell_from_voxel =
        rm_mat4_multiply(&model.volume.voxel_from_world, &hu.world_from_voxel);
    double share = fabs(rm_mat4_determinant(&cell_from_voxel));
    ck_assert_double_eq_tol(share, 1 / 6.0, 1e-6);
    int32_t index[3] = {0};
    size_t i = 0;
    do {
        int16_t value = ((const int16_t *)hu.values.data)[i];
        struct rm_vec3 cell =
            rm_mat4_point(&cell_from_voxel, (struct rm_vec3){index[0], index[1], index[2]});
        if (label[i++] == 40 && value >= 200)
            twin[layout->first + lround(cell.x) * layout->stride[0] +
                 lround(cell.y) * layout->stride[1] + lround(cell.z) * layout->stride[2]] +=
                (value - surroundings) * share;
    } while (next_index(body.volume->layout.size, index));
    do {
        int at = layout->first + index[0] * layout->stride[0] + index[1] * layout->stride[1] +
                 index[2] * layout->stride[2];
        ck_assert_double_eq_tol(reduced[at], twin[at] + surroundings, 1e-2);
    } while (next_index(layout->size, index));
}

/* What the device holds of one render, and of the X-ray that it lies on. */
struct pair {
    struct registration_planes planes, xray_planes;
    const float *render, *xray; /* both from the render's first pixel */
};

static struct pair pair_of(const struct study *study, const struct rm_edge_stack *renders) {
    const struct rm_edge_stack *xray = &study->level.views[0].xray;
    return (struct pair){renders->planes, xray->planes,
                         (const float *)read_all(renders->edges) + renders->planes.first,
                         (const float *)read_all(xray->edges) +
                             *(const int32_t *)read_all(renders->anchors)};
}

static double shifted_score(const struct pair *pair, int du, int dv) {
    double products = 0, energy = 1;
    for (int y = 0; y < pair->planes.height; y++)
        for (int x = 0; x < pair->planes.width; x++) {
            const float *own = pair->render + y * pair->planes.pitch + x;
            const float *xray = pair->xray + (y + dv) * pair->xray_planes.pitch + x + du;
            double u = own[0], v = own[pair->planes.plane];
            if (u * u + v * v <= REGISTRATION_EMPTY_ENERGY)
                continue;
            products += u * xray[0] + v * xray[pair->xray_planes.plane];
            energy += (u * u + v * v) * xray[2 * (ptrdiff_t)pair->xray_planes.plane];
        }
    return products / sqrt(energy);
}

START_TEST(shift_scores_match_their_twin) {
    struct rm_task *task = test_task();
    struct rm_mat4 pose = rm_mat4_identity();
    struct study *study = lumpy_study(&pose);
    study_at(study, 1, SHIFT_REACH);
    struct rm_edge_stack renders;
    struct rm_shift_maps maps;
    struct rm_level_batch batch = {&pose, 1, 1, SHIFT_REACH, REGISTRATION_TILE, NULL};
    assert_ok(task,
              rm_level_render(task, &study->level, 0, &batch, &renders) &&
                  rm_shift_maps_make(task, 1, 1, SHIFT_REACH, &maps) &&
                  rm_shift_scores(task, &renders, &study->level.views[0].xray, 0, 1, &maps, 0));
    const float *scores = read_all(maps.scores);
    struct pair pair = pair_of(study, &renders);
    double unshifted = shifted_score(&pair, 0, 0);
    for (int dv = -SHIFT_REACH; dv <= SHIFT_REACH; dv++)
        for (int du = -SHIFT_REACH; du <= SHIFT_REACH; du++) {
            double score = scores[(dv + SHIFT_REACH) * maps.map.pitch + du + SHIFT_REACH];
            ck_assert_double_eq_tol(score, shifted_score(&pair, du, dv), 1e-4 * unshifted);
            ck_assert(score < unshifted || !(du || dv));
        }
}

static struct rm_gram gram_at(struct rm_level *level, const struct rm_mat4 *pose) {
    struct rm_products products;
    struct rm_gram gram = {0};
    assert_ok(test_task(), rm_probe(test_task(), level, pose, 1, &products));
    rm_gram_add(&gram, products.sums, products.tiles);
    return gram;
}

START_TEST(products_match_their_twin) {
    struct rm_task *task = test_task();
    struct rm_mat4 truth = rm_mat4_identity(),
                   pose = rm_mat4_translation((struct rm_vec3){1, 0, 2});
    struct study *study = lumpy_study(&truth);
    study_at(study, 1, 0);
    study->level.renders_probes = _i;
    struct rm_gram gram = gram_at(&study->level, &pose), twin = {0};

    struct rm_edge_stack renders;
    struct rm_level_batch batch;
    assert_ok(task, rm_plan_probes(task, &study->level, &pose, 1, &batch) &&
                        rm_level_render(task, &study->level, 0, &batch, &renders));
    ck_assert_uint_eq(renders.count, _i ? 13 : 7);
    struct pair pair = pair_of(study, &renders);
    ptrdiff_t image = 3 * (ptrdiff_t)pair.planes.plane;
    for (int i = 0; i < 2 * pair.planes.width * pair.planes.height; i++) {
        int plane = i % 2, x = i / 2 % pair.planes.width, y = i / 2 / pair.planes.width;
        const float *own = pair.render + plane * pair.planes.plane + y * pair.planes.pitch + x;
        double operands[REGISTRATION_OPERANDS] = {
            pair.xray[plane * pair.xray_planes.plane + y * pair.xray_planes.pitch + x], *own};
        for (int k = 0; k < REGISTRATION_FREEDOMS; k++)
            operands[2 + k] = _i ? own[(1 + 2 * k) * image] - own[(2 + 2 * k) * image]
                                 : own[(1 + k) * image] - *own;
        for (int a = 0; a < REGISTRATION_OPERANDS; a++)
            for (int b = 0; b < REGISTRATION_OPERANDS; b++)
                twin.of[a][b] += operands[a] * operands[b];
    }
    for (int a = 0; a < REGISTRATION_OPERANDS; a++)
        for (int b = 0; b < REGISTRATION_OPERANDS; b++)
            ck_assert_double_eq_tol(gram.of[a][b], twin.of[a][b],
                                    1e-5 * sqrt(twin.of[a][a] * twin.of[b][b]));
    /* A render of the X-ray's own volume has nearly its edges. */
    ck_assert_double_gt(gram.of[0][1], 0.3 * sqrt(gram.of[0][0] * gram.of[1][1]));
}

START_TEST(the_jacobian_gives_the_score_s_slope) {
    struct rm_mat4 turn = rm_mat4_rotation((struct rm_vec3){0.5, -0.3, 0.4});
    struct rm_mat4 identity = rm_mat4_identity();
    struct study *study = lumpy_study(&identity);
    struct rm_vec3 center = rm_volume_center(study->body.volume);
    struct rm_mat4 truth = rm_pose_turned(&identity, &turn, center);
    study->set.xrays[0] = xray_of(study->body.volume, unit_settings(61, 45), 30, &truth);
    study_at(study, 1, 0);
    struct rm_level *level = &study->level;
    struct rm_basis basis = rm_basis_at(level, &truth);
    struct rm_mat4 pose =
        rm_basis_step(level, &truth, &basis, (double[]){0.3, -0.4, 0.3, 0.4, -0.3, 0.3});
    basis = rm_basis_at(level, &pose);
    struct rm_gram gram = gram_at(level, &pose);
    double slope[REGISTRATION_FREEDOMS], size = 0, error = 0;
    rm_score_slope(level, &gram, &gram, slope);
    for (int i = 0; i < REGISTRATION_FREEDOMS; i++) {
        double difference = 0;
        for (int sign = -1; sign <= 1; sign += 2) {
            double step[REGISTRATION_FREEDOMS] = {0};
            step[i] = 0.02 * sign;
            struct rm_mat4 moved = rm_basis_step(level, &pose, &basis, step);
            struct rm_gram near = gram_at(level, &moved);
            difference += near.of[0][1] / sqrt(near.of[1][1] + 1) / level->side / (2 * step[i]);
        }
        size = hypot(size, difference);
        error = hypot(error, slope[i] - difference);
    }
    ck_assert_double_lt(error, 0.01 * size);
}

START_TEST(a_sweep_finds_a_translation) {
    struct rm_task *task = test_task();
    struct rm_mat4 start = rm_mat4_identity();
    struct rm_mat4 truth = rm_mat4_translation((struct rm_vec3){8, 4.6, -9});
    struct study *study = lumpy_study(&truth);
    struct rm_search_range range = {.mm = 12};
    study_at(study, 1, test_small() ? 3 : 12);
    struct rm_level *level = &study->level;
    ck_assert_int_le(rm_sweep_reach(&range, level->pixel_mm), test_small() ? 3 : 12);
    struct rm_candidate *candidates;
    size_t count;
    assert_ok(task,
              rm_sweep(task, level, &start, level->extent.center, &range, &candidates, &count));
    ck_assert_uint_ge(count, 1);
    ck_assert_double_lt(rm_level_distance(level, &candidates->pose, &truth), 0.8);
}

TEST_CASE(registration) {
    tcase_add_checked_fixture(tests, NULL, drop_upload);
    tcase_add_loop_test(tests, an_x_ray_s_edges_match_their_twin, 0, 2);
    tcase_add_loop_test(tests, a_shrunk_x_ray_lines_up_with_its_view, 0, 2);
    tcase_add_loop_test(tests, a_reduced_body_holds_the_means_of_its_labels, 0, 2);
    tcase_add_test(tests, shift_scores_match_their_twin);
    tcase_add_loop_test(tests, products_match_their_twin, 0, test_small() ? 1 : 2);
    if (!test_small())
        tcase_add_test(tests, the_jacobian_gives_the_score_s_slope);
    tcase_add_test(tests, a_sweep_finds_a_translation);
}
