#include "compute/calibration/unknowns.h"
#include "tests/unit/support.h"

#define STEP 1e-5 /* radians; far inside every reach */

static const struct rm_search_ways ways = {{0, 0, 1}, {-1, 0, 0}, true};

/* Edges from 5 to 40 m away, of which a third are markings. */
static struct rm_match match_of_random_edges(void) {
    enum { PATCHES = 200 };
    struct random random = random_seeded(3);
    struct calibration_patch *patches = rm_alloc_zeroed(test_host_task(), PATCHES, sizeof *patches);
    for (struct calibration_patch *patch = patches; patch < patches + PATCHES; patch++)
        for (int i = 0; i < CALIBRATION_PATCH_EDGES; i++) {
            patch->z[i] = (float)random_between(&random, 5, 40);
            patch->azimuth[i] = (float)random_between(&random, -0.7, 0.7);
            patch->x[i] = -patch->z[i] * tanf(patch->azimuth[i]);
            patch->y[i] = patch->z[i] * (float)random_between(&random, -0.1, 0.3);
            patch->lever[i] = i % 3 ? 0 : patch->z[i];
        }
    return (struct rm_match){.patch_count = PATCHES, .host_patches = patches};
}

/* The root mean square of the angles by which the edges move. */
static double motion_of(const struct rm_match *match, const struct rm_correction *correction) {
    struct rm_mat4 matrix = rm_correction_matrix(correction);
    size_t count = match->patch_count * CALIBRATION_PATCH_EDGES;
    double sum = 0;
    for (size_t at = 0; at < count; at++) {
        const struct calibration_patch *patch = &match->host_patches[at / CALIBRATION_PATCH_EDGES];
        size_t i = at % CALIBRATION_PATCH_EDGES;
        struct rm_vec3 from = {patch->x[i], patch->y[i], patch->z[i]};
        struct rm_vec3 to = rm_mat4_point(&matrix, from);
        to.x = (to.x + correction->slip.x * patch->lever[i]) * (1 + correction->zoom);
        to.y *= 1 + correction->zoom;
        to.z += correction->skew.z * patch->azimuth[i];
        sum += pow(rm_vec3_length(rm_vec3_subtract(rm_vec3_unit(to), rm_vec3_unit(from))), 2);
    }
    return sqrt(sum / (double)count);
}

START_TEST(every_coordinate_moves_the_edges_by_a_step_and_is_read_back) {
    struct rm_match match = match_of_random_edges();
    struct rm_unknowns unknowns = rm_choose_unknowns(&match, ways, 0.1, 0.4, STEP);
    ck_assert_uint_eq(unknowns.count, RM_MOST_UNKNOWNS);
    for (size_t i = 0; i < unknowns.count; i++) {
        double point[RM_MOST_UNKNOWNS] = {0}, back[RM_MOST_UNKNOWNS];
        point[i] = 1;
        struct rm_correction correction = rm_correction_at(&unknowns, point);
        ck_assert_double_eq_tol(motion_of(&match, &correction), STEP, 0.2 * STEP);
        rm_point_of(&unknowns, &correction, back);
        for (size_t j = 0; j < unknowns.count; j++)
            ck_assert_double_eq_tol(back[j], point[j], 1e-9);
    }
}
END_TEST

START_TEST(a_far_point_stays_within_reach_and_leaves_held_unknowns_alone) {
    struct rm_match match = match_of_random_edges();
    struct rm_unknowns unknowns =
        rm_choose_unknowns(&match, (struct rm_search_ways){0}, 0.1, 0.4, STEP);
    double point[RM_MOST_UNKNOWNS];
    rm_point_of(&unknowns, &(struct rm_correction){.turn.x = 1, .shift.z = -9, .zoom = 1}, point);
    struct rm_correction correction = rm_correction_at(&unknowns, point);
    ck_assert_double_eq(correction.turn.x, 0.1);
    ck_assert_double_eq(correction.shift.z, -0.4);
    ck_assert_double_eq(correction.zoom, 0);
}
END_TEST

TEST_CASE(unknowns) {
    tcase_add_test(tests, every_coordinate_moves_the_edges_by_a_step_and_is_read_back);
    tcase_add_test(tests, a_far_point_stays_within_reach_and_leaves_held_unknowns_alone);
}
