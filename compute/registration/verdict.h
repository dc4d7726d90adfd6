/* How far a registration can be trusted, from evidence other than the score that it maximised. */
#ifndef RM_REGISTRATION_VERDICT_H
#define RM_REGISTRATION_VERDICT_H

#include "compute/registration/search.h"
#include "compute/solve/verdict.h"

struct rm_judgement {
    enum rm_pose_verdict verdict;
    bool is_unseen;     /* no view shows the body */
    uint32_t unmatched; /* a bit for each view that does not confirm the pose */
    bool shows_little;  /* the views have too few patches to tell a false match */
    bool has_rival;     /* another pose fits nearly as well */
    bool is_loose;      /* some motion that the views should show is hardly held */
};

struct rm_judgement rm_judge_search(const struct rm_search *search,
                                    const struct rm_search_result *result);

#endif
