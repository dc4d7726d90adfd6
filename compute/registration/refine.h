/* The local step: Gauss-Newton on the match of the edges, for many poses at once. */
#ifndef RM_REGISTRATION_REFINE_H
#define RM_REGISTRATION_REFINE_H

#include "compute/registration/candidates.h"

struct rm_refinement {
    int max_iterations;
    double settled_pixels;
};

/* Moves each candidate to the best pose near it, and sets its score: the sum over the views of the
 * edges' correlation, which is less where only part of the body shows. */
bool rm_refine(struct rm_task *task, struct rm_level *level, const struct rm_refinement *how,
               struct rm_candidate *candidates, size_t count);

#endif
