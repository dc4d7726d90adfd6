/* Each block of each X-ray asks for a step of its own, and the sum of their squares is the pose's
 * covariance: the sandwich estimate, which takes the noise from the data. To that is added an error
 * that the blocks share, such as that of the volume's outline, which they cannot show. */
#include "compute/registration/spread.h"

#include "compute/registration/probes.h"
#include "compute/solve/modes.h"

#define FREEDOMS REGISTRATION_FREEDOMS
/* The errors of squares this many to a body's side are taken as independent. */
#define BLOCKS_A_SIDE 5
/* A render has fine detail that the X-ray lacks, so the equations are about this much too stiff. */
#define OVERSTIFFNESS 2
/* The shared error, along a direction that is held as firmly as the mean one. */
#define SHARED_PIXELS 0.04
/* A bone's outline in a CT and in an X-ray differ by about this, which looks like magnification. */
#define OUTLINE_PIXELS 0.25
/* Views whose rays are within this of each other hold depth only by magnification. */
#define SAME_DIRECTION_DEGREES 15
/* Shares of the mean stiffness. */
#define FREE_BELOW 1e-7
#define DAMPING 1e-12
/* A deviation is scaled down to this before it is tried, so that its effect is linear. */
#define LONGEST_TRIAL 2.0

typedef double matrix[FREEDOMS][FREEDOMS];

static void add_square(matrix sum, const double *vector, double weight) {
    for (int i = 0; i < FREEDOMS; i++)
        for (int j = 0; j < FREEDOMS; j++)
            sum[i][j] += weight * vector[i] * vector[j];
}

static void add_blocks(const struct rm_level *level, const struct rm_products *products,
                       const struct rm_gram *whole, struct rm_normal_equations *equations,
                       matrix covariance) {
    size_t across = products->tiles_across, down = products->tiles / across;
    size_t side = (size_t)fmax(round(level->side / BLOCKS_A_SIDE / REGISTRATION_TILE), 1);
    for (size_t top = 0; top < down; top += side)
        for (size_t left = 0; left < across; left += side) {
            struct rm_gram block = {0};
            for (size_t row = top; row < RM_MIN(top + side, down); row++)
                rm_gram_add(&block, products->sums + (row * across + left) * REGISTRATION_PRODUCTS,
                            RM_MIN(side, across - left));
            double step[FREEDOMS];
            rm_score_slope(level, whole, &block, equations->Jtr);
            if (rm_normal_solve(equations, FREE_BELOW, step))
                add_square(covariance, step, OVERSTIFFNESS * OVERSTIFFNESS);
        }
}

/* False if nothing holds the pose at all. */
static bool add_shared_error(const struct rm_normal_equations *equations, matrix covariance) {
    matrix stiffness, directions;
    rm_normal_matrix(equations, &stiffness[0][0]);
    rm_diagonalize(&stiffness[0][0], FREEDOMS, &directions[0][0]);
    double mean = 0;
    for (int i = 0; i < FREEDOMS; i++)
        mean += stiffness[i][i] / FREEDOMS;
    for (int i = 0; mean > 0 && i < FREEDOMS; i++)
        add_square(covariance, directions[i],
                   SHARED_PIXELS * SHARED_PIXELS / fmax(stiffness[i][i] / mean, DAMPING));
    return mean > 0;
}

/* Gives false, and adds nothing, unless the views all look one way. */
static bool add_weak_depth(const struct rm_level *level, const struct rm_mat4 *pose,
                           double deviations[FREEDOMS]) {
    struct rm_vec3 center = rm_mat4_point(pose, level->extent.center);
    struct rm_vec3 ray = rm_view_ray(&level->views[0].view, center);
    for (size_t i = 1; i < level->count; i++)
        if (fabs(rm_vec3_dot(ray, rm_view_ray(&level->views[i].view, center))) <
            cos(rm_radians(SAME_DIRECTION_DEGREES)))
            return false;
    struct rm_mat4 shift = rm_mat4_translation(rm_vec3_scale(ray, level->pixel_mm));
    struct rm_mat4 deeper = rm_mat4_multiply(&shift, pose);
    double depth_mm =
        OUTLINE_PIXELS * level->pixel_mm / fmax(rm_level_distance(level, pose, &deeper), 1e-7);
    deviations[0] = hypot(deviations[0], depth_mm * ray.x);
    deviations[1] = hypot(deviations[1], depth_mm * ray.y);
    deviations[2] = hypot(deviations[2], depth_mm * ray.z);
    return true;
}

static struct rm_pose_spread spread_of(const struct rm_level *level, const struct rm_mat4 *pose,
                                       matrix covariance) {
    struct rm_basis basis = rm_basis_at(level, pose);
    struct rm_pose_spread spread = {0};
    double deviations[FREEDOMS] = {0};
    matrix modes;
    rm_diagonalize(&covariance[0][0], FREEDOMS, &modes[0][0]);
    for (int mode = 0; mode < FREEDOMS; mode++) {
        double deviation = sqrt(fmax(covariance[mode][mode], 1e-30)), step[FREEDOMS];
        double tried = fmin(deviation, LONGEST_TRIAL);
        for (int axis = 0; axis < FREEDOMS; axis++) {
            double motion = 0;
            for (int i = 0; i < FREEDOMS; i++)
                motion += deviation * modes[mode][i] * basis.motions[i][axis];
            deviations[axis] = hypot(deviations[axis], motion);
            step[axis] = tried * modes[mode][axis];
        }
        struct rm_mat4 moved = rm_basis_step(level, pose, &basis, step);
        spread.pixels = hypot(spread.pixels, rm_level_distance(level, pose, &moved));
    }
    spread.depth_is_weak = add_weak_depth(level, pose, deviations);
    double free_mm = 100 * level->side * level->pixel_mm;
    for (int axis = 0; axis < 3; axis++) {
        spread.shift_mm[axis] = deviations[axis] < free_mm ? deviations[axis] : INFINITY;
        spread.rotation_degrees[axis] =
            deviations[3 + axis] < M_PI ? deviations[3 + axis] / rm_radians(1) : INFINITY;
    }
    return spread;
}

static bool measure(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *pose,
                    struct rm_pose_spread *spread) {
    struct rm_mark mark = rm_mark_of(task);
    struct rm_products products[RM_REGISTER_MAX_VIEWS];
    struct rm_gram grams[RM_REGISTER_MAX_VIEWS] = {0};
    struct rm_normal_equations equations;
    if (!rm_normal_create(task, FREEDOMS, NULL, &equations) ||
        !rm_probe(task, level, pose, 1, products))
        return false;
    for (size_t view = 0; view < level->count; view++) {
        rm_gram_add(&grams[view], products[view].sums, products[view].tiles);
        rm_add_view_score(level, &grams[view], &equations);
    }
    matrix covariance = {{0}};
    for (size_t view = 0; view < level->count; view++)
        add_blocks(level, &products[view], &grams[view], &equations, covariance);
    *spread = add_shared_error(&equations, covariance) ? spread_of(level, pose, covariance)
                                                       : RM_UNKNOWN_SPREAD;
    return rm_release_since(task, mark);
}

bool rm_measure_spread(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *pose,
                       struct rm_pose_spread *spread) {
    /* By the Jacobian, the voxels' own steps would seem to hold a motion that is free. */
    level->renders_probes = true;
    bool measured = measure(task, level, pose, spread);
    level->renders_probes = false;
    return measured;
}
