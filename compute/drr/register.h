/* Rigid 2D/3D registration: the motion of the volume that best explains some X-rays. */
#ifndef RM_DRR_REGISTER_H
#define RM_DRR_REGISTER_H

#include "compute/drr/similarity.h"

#define RM_REGISTER_MAX_VIEWS 16
#define RM_REGISTER_MIN_SIDE 8
/* The mean score below which a settled pose is taken for a false match. */
#define RM_REGISTER_GOOD_SCORE 0.5

struct rm_registration {
    struct rm_mat4 world_from_volume;
    float scores[RM_REGISTER_MAX_VIEWS]; /* as rm_score gives them */
    double score;                        /* their mean */
    size_t iterations, renders;
    bool converged; /* the pose stopped moving, at a good match */
};

bool rm_register(struct rm_task *task, const struct rm_volume *volume,
                 const struct rm_comparison *comparison, const struct rm_mat4 *initial,
                 struct rm_registration *result);

#endif
