/* A search for the least cost that needs no derivatives and crosses local minima: the covariance
 * matrix adaptation evolution strategy (CMA-ES), with the settings of Hansen's tutorial. It suits
 * up to some tens of unknowns, and only the order of the costs matters.
 *
 * Several searches can run side by side. Each generation of them all is scored in one batch, which
 * fills a GPU, and their separate answers show whether the best has rivals. The same seed and costs
 * give the same answers, to the bit. */
#ifndef RM_SOLVE_POPULATION_H
#define RM_SOLVE_POPULATION_H

#include "compute/runtime/task.h"

struct rm_population_search {
    void *context;
    size_t unknowns;
    const double *spread;           /* each unknown's standard deviation at the start, above 0 */
    const double *lowest, *highest; /* bounds on each unknown, or both NULL */
    /* Candidates in a generation of one search, at least 4. 0 gives 4 + 3 ln(unknowns), which suits
     * a smooth cost; a rugged one needs several times that. */
    size_t population;
    int max_generations;
    double settled_spread; /* a search ends when every spread is down to this share of its first */
    uint64_t seed;
    /* `candidates` is [count, unknowns], as many from each unsettled search in turn. NaN ranks
     * last. Gives false only with the task failed. A long search makes its checkpoints here. */
    bool (*costs)(struct rm_task *task, void *context, const double *candidates, size_t count,
                  double *costs);
};

struct rm_search_outcome {
    double cost; /* INFINITY if no candidate had one */
    int generations;
    bool settled;
};

/* Runs a search from each of `points`, [count, unknowns], and replaces each point by the best that
 * its search tried, which may be the start. False only if the task failed. */
bool rm_search_population(struct rm_task *task, const struct rm_population_search *search,
                          double *points, size_t count, struct rm_search_outcome *outcomes);

#endif
