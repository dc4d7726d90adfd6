#include "compute/registration/search.h"

#include "compute/registration/refine.h"

#include <string.h>

/* Finer pixels would show only the voxels' steps. */
#define FINEST_PIXEL_VOXELS 0.8
/* Interpolating costs several times as much as taking voxels as boxes. It is worth that where
 * pixels under this share of the slices' thickness would show stripes, */
#define STRIPED_PIXEL_SLICES 0.75
/* and in the last step, where pixels under this many voxels would bias the pose. */
#define BIASED_PIXEL_VOXELS 1.5
#define LEAST_SIDE_VOXELS 5
#define LEAST_BINNED_SIDE 8
/* Less than this would blur an X-ray and save little. */
#define LEAST_BIN 1.2
/* A larger sweep has more false peaks that outscore the true one before it is refined. */
#define PEAKS_A_START 150
#define MOST_STARTS 320
#define STARTS_APART_PIXELS 2
#define OPTIMA_APART_PIXELS 1.5
#define RIVAL_APART_PIXELS 3
/* A candidate with less of the best score is not worth a finer level. */
#define BEATEN_SHARE 0.75

/* A search starts at SWEEP. Without one, a coarser level widens the reach of the local step. */
enum { REACH, SWEEP, SIFT, EVIDENCE, FINISH, STAGES };

static const struct stage {
    double side; /* in pixels: the root of the area in which the body shows */
    /* If the next level's pixels are over this share of this one's, it takes this one's place. */
    double refining;
    size_t candidates;
    struct rm_refinement refinement;
} stages[STAGES] = {
    [REACH] = {13, 1, 1, {.max_iterations = 10, .settled_pixels = 0.1}},
    [SWEEP] = {26, 1, 32, {.max_iterations = 8, .settled_pixels = 0.1}},
    [SIFT] = {52, 0.85, 10, {.max_iterations = 8, .settled_pixels = 0.1}},
    [EVIDENCE] = {104, 0.7, 3, {.max_iterations = 5, .settled_pixels = 0.15}},
    [FINISH] = {208, 0, 1, {.max_iterations = 10, .settled_pixels = 0.03}},
};

/* For a body of thin parts, such as ribs, which the usual sweep blurs away. */
#define THOROUGH_SIDE 38

/* Small X-rays and coarse volumes have fewer levels than there are stages. */
struct pyramid {
    struct rm_level_plan plans[STAGES];
    int first, evidence, last;
};

static struct rm_level_plan plan_level(const struct rm_xray_set *set, const double *own_mm,
                                       double pixel_mm, double side_mm) {
    struct rm_level_plan plan = {.shift_reach = RM_AGREEMENT_REACH};
    for (size_t i = 0; i < set->count; i++) {
        double shorter = (double)RM_MIN(set->xrays[i].width, set->xrays[i].height);
        double bin = fmin(pixel_mm / own_mm[i], shorter / LEAST_BINNED_SIDE);
        plan.bins[i] = bin < LEAST_BIN ? 1 : bin;
        plan.pixel_mm += plan.bins[i] * own_mm[i] / (double)set->count;
    }
    plan.side = fmax(side_mm / plan.pixel_mm, 1);
    return plan;
}

static struct pyramid plan_levels(const struct rm_search *search,
                                  const struct rm_body_extent *whole) {
    const struct rm_xray_set *set = search->set;
    struct rm_vec3 center = rm_mat4_point(&search->start, whole->center);
    double own_mm[RM_REGISTER_MAX_VIEWS], side_mm = 0, voxel_mm = rm_body_voxel_mm(search->body);
    for (size_t i = 0; i < set->count; i++) {
        own_mm[i] = fmax(rm_view_pixel_mm(&set->xrays[i].view, center), 1e-3 * voxel_mm);
        side_mm += fmin(sqrt(whole->shadow_mm2), sqrt(set->counted_pixels[i]) * own_mm[i]) /
                   (double)set->count;
    }
    double finest_mm = fmin(FINEST_PIXEL_VOXELS * voxel_mm, side_mm / stages[SIFT].side);
    struct pyramid pyramid = {.first = rm_searches(&search->range) ? SWEEP : REACH};
    for (int stage = pyramid.first; stage < STAGES; stage++) {
        double side = stage == SWEEP && search->is_thorough ? THOROUGH_SIDE : stages[stage].side;
        struct rm_level_plan plan =
            plan_level(set, own_mm, fmax(side_mm / side, finest_mm), side_mm);
        if (stage <= SWEEP)
            pyramid.last = stage;
        else if (plan.pixel_mm <
                 stages[pyramid.last].refining * pyramid.plans[pyramid.last].pixel_mm)
            pyramid.last++;
        pyramid.plans[pyramid.last] = plan;
    }
    struct rm_level_plan *sweep = &pyramid.plans[SWEEP];
    sweep->shift_reach =
        RM_MAX(sweep->shift_reach, rm_sweep_reach(&search->range, sweep->pixel_mm));
    pyramid.evidence = RM_MIN(pyramid.last, EVIDENCE);
    return pyramid;
}

struct searcher {
    const struct rm_search *search;
    struct rm_search_result *result;
    struct pyramid pyramid;
    struct rm_vec3 pivot;
    struct rm_level level;
    size_t count;
    struct rm_candidate candidates[];
};

static bool sweep(struct rm_task *task, struct searcher *searcher) {
    const struct rm_search *search = searcher->search;
    struct rm_candidate *found;
    size_t count;
    if (!rm_sweep(task, &searcher->level, &search->start, searcher->pivot, &search->range, &found,
                  &count))
        return false;
    size_t most = RM_MIN(RM_MAX(count / PEAKS_A_START, stages[SWEEP].candidates), MOST_STARTS);
    searcher->count = rm_keep_distinct(&searcher->level, found, count, STARTS_APART_PIXELS, most);
    memcpy(searcher->candidates, found, searcher->count * sizeof *found);
    return true;
}

/* A rival is compared at the last level that it reached. */
static void note_rival(const struct searcher *searcher) {
    const struct rm_level *level = &searcher->level;
    const struct rm_candidate *best = searcher->candidates;
    for (size_t i = 1; i < searcher->count && best->score > 0; i++)
        if (rm_level_distance(level, &best->pose, &best[i].pose) > RIVAL_APART_PIXELS) {
            searcher->result->rival_share = best[i].score / best->score;
            searcher->result->rival_mm =
                rm_extent_distance_mm(&level->extent, &best->pose, &best[i].pose);
            return;
        }
}

/* Refines the candidates, and keeps those that the next stage has room for, best first. */
static bool sift(struct rm_task *task, struct searcher *searcher, int stage) {
    struct rm_level *level = &searcher->level;
    if (!rm_refine(task, level, &stages[stage].refinement, searcher->candidates, searcher->count))
        return false;
    searcher->count = rm_keep_distinct(level, searcher->candidates, searcher->count,
                                       OPTIMA_APART_PIXELS, searcher->count);
    if (stage >= RM_MIN(SIFT, searcher->pyramid.evidence))
        note_rival(searcher);
    searcher->count = RM_MIN(searcher->count, stages[RM_MIN(stage + 1, FINISH)].candidates);
    while (stage >= SIFT && searcher->count > 1 &&
           searcher->candidates[searcher->count - 1].score <
               BEATEN_SHARE * searcher->candidates->score)
        searcher->count--;
    return true;
}

static bool finish(struct rm_task *task, struct searcher *searcher) {
    struct rm_level *level = &searcher->level;
    if (level->pixel_mm < BIASED_PIXEL_VOXELS * rm_body_voxel_mm(searcher->search->body))
        level->model.settings.method = DRR_LINEAR;
    return rm_refine(task, level, &stages[FINISH].refinement, searcher->candidates, 1) &&
           rm_measure_spread(task, level, &searcher->candidates->pose, &searcher->result->spread);
}

static bool run_stage(struct rm_task *task, struct searcher *searcher, int stage) {
    const struct rm_search *search = searcher->search;
    const struct pyramid *pyramid = &searcher->pyramid;
    struct rm_search_result *result = searcher->result;
    struct rm_level *level = &searcher->level;
    level->progress =
        search->progress_from + (search->progress_to - search->progress_from) * stage / STAGES;
    if (stage == pyramid->first || stage == SIFT)
        result->extent =
            rm_extent_of_body(search->body, search->set->xrays, search->set->count, &result->pose);
    level->extent = result->extent;
    if (!rm_level_make(task, search->body, search->set, &pyramid->plans[stage], level))
        return false;
    enum drr_method *method = &level->model.settings.method;
    bool is_striped = level->pixel_mm < STRIPED_PIXEL_SLICES * rm_body_slice_mm(search->body);
    /* At the later stages, stripes do no harm to a choice among a few good poses. */
    *method = is_striped && stage <= SIFT ? DRR_LINEAR : *method;
    if (stage == SWEEP && rm_searches(&search->range) && !result->shows_few_voxels &&
        !sweep(task, searcher))
        return false;
    /* The start joins late too, since a coarse level may lead away from a right one. */
    if (stage <= SIFT)
        searcher->candidates[searcher->count++].pose = search->start;
    bool is_last = stage == pyramid->last && !search->is_rough;
    if ((searcher->count > 1 || !is_last) && !sift(task, searcher, stage))
        return false;
    *method = is_striped ? DRR_LINEAR : *method;
    if (is_last && !finish(task, searcher))
        return false;
    result->pose = searcher->candidates->pose;
    if (stage != pyramid->evidence)
        return true;
    result->score = searcher->candidates->score;
    result->significance = result->score * level->side / sqrt((double)level->count);
    /* The anatomy round a label pulls each view its own way, though the views are right. */
    bool tries_alone = !search->body->label_set;
    return rm_measure_agreement(task, level, &result->pose, tries_alone, result->agreements);
}

bool rm_search_pose(struct rm_task *task, const struct rm_search *search,
                    struct rm_search_result *result) {
    *result = (struct rm_search_result){.pose = search->start, .spread = RM_UNKNOWN_SPREAD};
    if (!search->body->cell_count)
        return true;
    struct rm_mark outer = rm_mark_of(task);
    struct searcher *searcher = rm_alloc_zeroed(
        task, 1, sizeof *searcher + (MOST_STARTS + 1) * sizeof(struct rm_candidate));
    if (!searcher)
        return false;
    struct rm_body_extent whole = rm_extent_of_body(search->body, NULL, 0, &search->start);
    searcher->search = search;
    searcher->result = result;
    searcher->pivot = whole.center;
    searcher->pyramid = plan_levels(search, &whole);
    const struct rm_level_plan *plan = &searcher->pyramid.plans[SWEEP];
    result->shows_few_voxels =
        plan->side * plan->pixel_mm < LEAST_SIDE_VOXELS * rm_body_voxel_mm(search->body);
    int last = search->is_rough ? searcher->pyramid.evidence : searcher->pyramid.last;
    for (int stage = searcher->pyramid.first; stage <= last && rm_ok(task); stage++) {
        struct rm_mark mark = rm_mark_of(task);
        run_stage(task, searcher, stage);
        rm_release_since(task, mark);
    }
    result->renders = searcher->level.renders;
    result->iterations = searcher->level.iterations;
    return rm_release_since(task, outer);
}
