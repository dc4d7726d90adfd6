#include "compute/registration/refine.h"

#include "compute/registration/probes.h"
#include "compute/runtime/launch.h"
#include "compute/solve/multistart.h"

/* Derivatives say little about poses that are farther away. */
#define LONGEST_STEP_PIXELS 1.5
/* Holds still what the views cannot see, such as depth in one parallel beam. */
#define DAMPING 1e-5

static void move(void *context, const double *step, void *moved) {
    const struct rm_level *level = context;
    struct rm_mat4 *pose = moved;
    struct rm_basis basis = rm_basis_at(level, pose);
    *pose = rm_basis_step(level, pose, &basis, step);
}

static bool linearize(struct rm_task *task, void *context, const void *states, size_t count,
                      struct rm_normal_equations *equations) {
    struct rm_level *level = context;
    const struct rm_mat4 *poses = states;
    size_t size = rm_divide_up(rm_level_slice(task, level), rm_images_a_pose(level));
    size = RM_MIN(size, RM_DRR_MAX_BATCH / rm_images_a_pose(level));
    for (size_t first = 0; first < count && rm_checkpoint(task, level->progress); first += size) {
        struct rm_mark mark = rm_mark_of(task);
        struct rm_products products[RM_REGISTER_MAX_VIEWS];
        size_t batch = RM_MIN(size, count - first);
        if (!rm_probe(task, level, poses + first, batch, products))
            return false;
        for (size_t i = 0; i < batch; i++)
            for (size_t view = 0; view < level->count; view++) {
                struct rm_gram gram = {0};
                size_t tiles = products[view].tiles;
                rm_gram_add(&gram, products[view].sums + i * tiles * REGISTRATION_PRODUCTS, tiles);
                rm_add_view_score(level, &gram, &equations[first + i]);
            }
        rm_release_since(task, mark);
    }
    return rm_ok(task);
}

bool rm_refine(struct rm_task *task, struct rm_level *level, const struct rm_refinement *how,
               struct rm_candidate *candidates, size_t count) {
    struct rm_mark mark = rm_mark_of(task);
    struct rm_mat4 *poses = rm_alloc(task, count, sizeof *poses);
    double *costs = rm_alloc(task, count, sizeof *costs);
    if (!costs)
        return false;
    for (size_t i = 0; i < count; i++)
        poses[i] = candidates[i].pose;
    struct rm_multistart problem = {.context = level,
                                    .unknowns = REGISTRATION_FREEDOMS,
                                    .state_bytes = sizeof *poses,
                                    .rules = {.max_iterations = how->max_iterations,
                                              .settled_step = how->settled_pixels,
                                              .longest_step = LONGEST_STEP_PIXELS,
                                              .damping = DAMPING},
                                    .linearize = linearize,
                                    .move = move};
    if (!rm_descend_together(task, &problem, poses, count, costs, &level->iterations))
        return false;
    for (size_t i = 0; i < count; i++)
        candidates[i] = (struct rm_candidate){poses[i], -costs[i]};
    return rm_release_since(task, mark);
}
