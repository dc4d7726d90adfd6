#include "compute/geometry/matrix.h"
#include "tests/unit/support.h"

static struct rm_vec3 random_vector(struct random *random, double reach) {
    return (struct rm_vec3){random_between(random, -reach, reach),
                            random_between(random, -reach, reach),
                            random_between(random, -reach, reach)};
}

static void assert_same(const struct rm_mat4 *a, const struct rm_mat4 *b) {
    for (int i = 0; i < 16; i++)
        ck_assert_double_eq_tol(a->m[i / 4][i % 4], b->m[i / 4][i % 4], 1e-9);
}

START_TEST(poses_survive_quaternions_and_inversion) {
    struct random random = random_seeded(_i);
    struct rm_mat4 pose = rm_mat4_exponential(random_vector(&random, 9), random_vector(&random, 3));
    ck_assert_ptr_null(rm_mat4_rigid_fault(&pose));
    double seven[7];
    rm_mat4_to_pose7(&pose, seven);
    struct rm_mat4 again = rm_mat4_from_pose7(seven), inverse, identity = rm_mat4_identity();
    assert_same(&again, &pose);
    ck_assert(rm_mat4_invert(&pose, &inverse));
    struct rm_mat4 product = rm_mat4_multiply(&inverse, &pose);
    assert_same(&product, &identity);
}

START_TEST(a_constant_twist_drives_a_circle) {
    struct rm_mat4 quarter =
        rm_mat4_exponential((struct rm_vec3){M_PI / 2, 0, 0}, (struct rm_vec3){0, 0, M_PI / 2});
    assert_same(&quarter,
                &(struct rm_mat4){{{0, -1, 0, 1}, {1, 0, 0, 1}, {0, 0, 1, 0}, {0, 0, 0, 1}}});
}

START_TEST(only_rigid_motions_pass) {
    struct rm_mat4 matrix = rm_mat4_identity(), inverse;
    matrix.m[0][0] = 1.002;
    ck_assert_ptr_null(rm_mat4_rigid_fault(&matrix));
    matrix.m[0][0] = -1;
    ck_assert_str_eq(rm_mat4_rigid_fault(&matrix), "is mirrored");
    matrix.m[0][0] = 0;
    ck_assert_str_eq(rm_mat4_rigid_fault(&matrix), "is scaled or singular");
    ck_assert(!rm_mat4_invert(&matrix, &inverse));
}

TEST_CASE(matrix) {
    tcase_add_loop_test(tests, poses_survive_quaternions_and_inversion, 0, 20);
    tcase_add_test(tests, a_constant_twist_drives_a_circle);
    tcase_add_test(tests, only_rigid_motions_pass);
}
