/* The derivatives of the edges' match. One walk along the rays gives a pose's image and its
 * Jacobian, and so its probes: the images after a small motion along each freedom. The differences
 * of their edges are the derivatives, and the device sums their products. A model that has no
 * Jacobian renders two probes for each freedom instead.
 *
 * The six freedoms are not the world's axes. They are motions that each move the body's pixels by
 * 1, in the root mean square, so that a probe and a step suit a long bone as well as a round one.
 */
#ifndef RM_REGISTRATION_PROBES_H
#define RM_REGISTRATION_PROBES_H

#include "compute/registration/level.h"
#include "compute/solve/normal.h"

/* Each row is a shift in millimetres, and a rotation in radians about the extent's centre. */
struct rm_basis {
    double motions[REGISTRATION_FREEDOMS][REGISTRATION_FREEDOMS];
};

struct rm_basis rm_basis_at(const struct rm_level *level, const struct rm_mat4 *pose);
struct rm_mat4 rm_basis_step(const struct rm_level *level, const struct rm_mat4 *pose,
                             const struct rm_basis *basis, const double *step);

size_t rm_images_a_pose(const struct rm_level *level);
/* The renders of each pose and its probes, in the task's memory. */
bool rm_plan_probes(struct rm_task *task, const struct rm_level *level, const struct rm_mat4 *poses,
                    size_t count, struct rm_level_batch *batch);

/* One view's products: [poses, tiles, REGISTRATION_PRODUCTS]. */
struct rm_products {
    const float *sums;
    size_t tiles, tiles_across;
};

/* Gives the products of each view, in the task's memory. */
bool rm_probe(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *poses,
              size_t count, struct rm_products *products);

/* Operand 0 is the X-ray, 1 the render, and the rest its differences. */
struct rm_gram {
    double of[REGISTRATION_OPERANDS][REGISTRATION_OPERANDS];
};

void rm_gram_add(struct rm_gram *gram, const float *sums, size_t tiles);

/* A view's score is X.R / |R| over the level's side, for the X-ray's edges X and the render's R.
 * The cost is minus that. */
void rm_add_view_score(const struct rm_level *level, const struct rm_gram *gram,
                       struct rm_normal_equations *equations);
/* The share of that score's slope that comes from a part of the view. */
void rm_score_slope(const struct rm_level *level, const struct rm_gram *whole,
                    const struct rm_gram *part, double *slope);

#endif
