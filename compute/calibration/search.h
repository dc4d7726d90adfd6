/* The search for the correction that scores best: over a grid of turns at the widest blur, and then
 * by populations, from the grid's peaks, at finer and finer ones. */
#ifndef RM_CALIBRATION_SEARCH_H
#define RM_CALIBRATION_SEARCH_H

#include "compute/calibration/unknowns.h"

struct rm_search_limits {
    double turn, shift; /* how far off the start may be: radians and metres */
    uint64_t seed;
};

struct rm_found_correction {
    struct rm_correction correction;
    double score;
    /* The best other peak: its score over the answer's, or 0 if there is none, and how far it is.
     */
    double rival_share, rival_turn;
};

bool rm_search_correction(struct rm_task *task, const struct rm_match *match,
                          struct rm_search_limits limits, struct rm_search_ways ways,
                          struct rm_found_correction *found);

#define RM_MOST_SEARCHES 10

/* Searches again near a correction, once with each set of patches. Its skew and slip may change in
 * size. */
bool rm_search_subsets(struct rm_task *task, const struct rm_match *match,
                       struct rm_search_limits limits, const struct rm_correction *start,
                       const struct rm_patch_set *sets, size_t count, struct rm_correction *found);

/* Searches again near what was found, with the focal length free. `gain` is the share by which that
 * raises the score. */
bool rm_search_zoom(struct rm_task *task, const struct rm_match *match,
                    struct rm_search_limits limits, const struct rm_found_correction *found,
                    struct rm_correction *zoomed, double *gain);

#endif
