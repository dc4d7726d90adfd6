#include "compute/calibration/search.h"

#include "compute/solve/population.h"

#include <stdlib.h>

#define COARSEST (RM_EDGE_LEVELS - 1)
#define GRID_STEP_PIXELS 0.85
#define GRID_EDGES 4000
#define PEAKS RM_MOST_SEARCHES
#define FINALISTS 3
/* Peaks are distinct if they are this many of the coarsest pixels apart. */
#define DISTINCT_PIXELS 1.5
/* A shift counts as the turn that moves things at this range as much: a street's usual one. */
#define USUAL_RANGE_M 15.0
/* For each radian. At ten sweeps a second, this is 13 m/s. */
#define USUAL_SKEW_M 0.2
#define USUAL_AZIMUTH 0.5 /* radians, of near edges from the view's middle */
/* A skew is nearly a shift, so it must raise the score by this share, or by more if it is large. */
#define SKEW_MUST_GAIN 0.04
/* Shifts are tried past their limit, or a lesser peak within it could pass for the answer. */
#define SHIFT_OVERREACH 2
#define USUAL_ZOOM 0.02
#define SETTLED_SPREAD 0.05

struct stage {
    int level;
    size_t edges;         /* 0 for all */
    double spread_pixels; /* of that level */
    size_t population;
    int generations;
};

static const struct stage from_grid = {COARSEST, 4000, 0.6, 20, 14};
static const struct stage from_peaks = {1, 6000, 0.7, 20, 16};
static const struct stage finalists = {0, 12000, 0.6, 16, 20};
static const struct stage with_skew = {1, 8000, 0.5, 20, 18};
static const struct stage finest = {0, 0, 0.55, 20, 28};
static const struct stage with_slip = {0, 0, 0.25, 20, 20};
static const struct stage of_subset = {0, 0, 0.45, 14, 24};
static const struct stage with_zoom = {0, 0, 0.45, 20, 24};

struct candidate {
    struct rm_correction correction;
    double score;
};

struct climb {
    const struct rm_match *match;
    struct rm_search_limits limits;
    struct rm_search_ways ways;
    struct rm_unknowns unknowns;
    struct rm_match_scope scope;
    struct rm_correction *tried; /* a generation, and its scores */
    float *scores;
};

static bool costs_of(struct rm_task *task, void *context, const double *points, size_t count,
                     double *costs) {
    const struct climb *climb = context;
    for (size_t i = 0; i < count; i++)
        climb->tried[i] = rm_correction_at(&climb->unknowns, points + i * climb->unknowns.count);
    if (!rm_match_totals(task, climb->match, climb->scope, climb->tried, count, climb->scores))
        return false;
    for (size_t i = 0; i < count; i++)
        costs[i] = -climb->scores[i];
    return true;
}

static int best_first(const void *a, const void *b) {
    double first = ((const struct candidate *)a)->score;
    double second = ((const struct candidate *)b)->score;
    return (first < second) - (first > second);
}

static double pixel_angle(const struct rm_match *match, int level) {
    return rm_pixel_angle(&match->maps.cameras[level]);
}

/* Moves each candidate to the best that a population finds near it. It sorts them, unless each
 * has its own set of patches. */
static bool climb_from(struct rm_task *task, struct climb climb, struct stage stage,
                       struct candidate *candidates, size_t count) {
    climb.unknowns = rm_choose_unknowns(
        climb.match, climb.ways, climb.limits.turn, SHIFT_OVERREACH * climb.limits.shift,
        stage.spread_pixels * pixel_angle(climb.match, stage.level));
    size_t n = climb.unknowns.count;
    double spread[RM_MOST_UNKNOWNS], points[PEAKS * RM_MOST_UNKNOWNS];
    for (size_t i = 0; i < n; i++)
        spread[i] = 1;
    for (size_t i = 0; i < count; i++)
        rm_point_of(&climb.unknowns, &candidates[i].correction, points + i * n);
    climb.scope.level = stage.level;
    climb.scope.edges = stage.edges;
    climb.tried = rm_alloc(task, count * stage.population, sizeof *climb.tried);
    climb.scores = rm_alloc(task, count * stage.population, sizeof *climb.scores);
    /* A search that settled would leave the batch, and shift the others off their sets. */
    struct rm_population_search search = {.context = &climb,
                                          .unknowns = n,
                                          .spread = spread,
                                          .population = stage.population,
                                          .max_generations = stage.generations,
                                          .settled_spread =
                                              climb.scope.set_count ? 0 : SETTLED_SPREAD,
                                          .seed = climb.limits.seed,
                                          .costs = costs_of};
    struct rm_search_outcome outcomes[PEAKS];
    if (!climb.scores || !rm_search_population(task, &search, points, count, outcomes))
        return false;
    rm_free(task, climb.scores);
    rm_free(task, climb.tried);
    for (size_t i = 0; i < count; i++)
        candidates[i] = (struct candidate){rm_correction_at(&climb.unknowns, points + i * n),
                                           -outcomes[i].cost};
    if (!climb.scope.set_count)
        qsort(candidates, count, sizeof *candidates, best_first);
    return true;
}

/* About how far apart two corrections put the middle of the picture, or its sides. */
static double angle_between(const struct rm_correction *a, const struct rm_correction *b) {
    struct rm_vec3 turn = rm_vec3_subtract(a->turn, b->turn);
    struct rm_vec3 shift = rm_vec3_scale(rm_vec3_subtract(a->shift, b->shift), 1 / USUAL_RANGE_M);
    return rm_vec3_length((struct rm_vec3){turn.x - shift.y, turn.y + shift.x, turn.z / 2});
}

static bool is_distinct(const struct rm_match *match, const struct rm_correction *correction,
                        const struct candidate *others, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (angle_between(correction, &others[i].correction) <
            DISTINCT_PIXELS * pixel_angle(match, COARSEST))
            return false;
    return true;
}

/* Keeps up to `most` of the sorted candidates, leaving out each that is near a better one. */
static size_t keep_distinct(const struct rm_match *match, struct candidate *candidates,
                            size_t count, size_t most) {
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < most; i++)
        if (is_distinct(match, &candidates[i].correction, candidates, kept))
            candidates[kept++] = candidates[i];
    return kept;
}

/* Gives the number of peaks, or 0 with the task failed. */
static size_t find_peaks(struct rm_task *task, const struct rm_match *match, double reach,
                         struct candidate peaks[PEAKS]) {
    double step = fmax(GRID_STEP_PIXELS * pixel_angle(match, COARSEST), rm_radians(0.4));
    int half = (int)(reach / step);
    size_t side = 2 * (size_t)half + 1, found = 0;
    struct rm_mark mark = rm_mark_of(task);
    struct rm_correction *grid = rm_alloc(task, side * side * side, sizeof *grid);
    float *scores = rm_alloc(task, side * side * side, sizeof *scores);
    if (!rm_ok(task))
        return 0;
    size_t count = 0;
    for (int z = -half; z <= half; z++)
        for (int y = -half; y <= half; y++)
            for (int x = -half; x <= half; x++)
                if (sqrt(x * x + y * y + z * z) <= reach / step + 1)
                    grid[count++] = (struct rm_correction){.turn = {x * step, y * step, z * step}};
    struct rm_match_scope scope = {COARSEST, .edges = GRID_EDGES};
    if (!rm_match_totals(task, match, scope, grid, count, scores))
        return 0;
    for (; found < PEAKS; found++) {
        size_t best = count;
        for (size_t i = 0; i < count; i++)
            if ((best == count || scores[i] > scores[best]) &&
                is_distinct(match, &grid[i], peaks, found))
                best = i;
        if (best == count)
            break;
        peaks[found] = (struct candidate){grid[best], scores[best]};
    }
    return rm_release_since(task, mark) ? found : 0;
}

/* Takes a candidate to the top of its peak, with a skew only if that fits clearly better. */
static bool finish(struct rm_task *task, struct climb climb, struct rm_vec3 travel,
                   struct candidate *best) {
    /* A peak has several summits, and one population may settle on a lower one. */
    struct candidate still[] = {*best, *best};
    if (!climb_from(task, climb, finest, still, RM_COUNT(still)))
        return false;
    *best = still[0];
    if (rm_vec3_length(travel) == 0)
        return true;
    /* Without its skew, a pose makes up for it by a shift, if one side of the street has more
     * edges. So each way of travel starts with that shift undone for either side, and for none. */
    struct candidate moving[6];
    for (size_t i = 0; i < RM_COUNT(moving); i++) {
        double skew = i < 3 ? -USUAL_SKEW_M : USUAL_SKEW_M;
        double shift = ((double)(i % 3) - 1) * USUAL_AZIMUTH * USUAL_SKEW_M;
        moving[i] = *best;
        moving[i].correction.skew = rm_vec3_scale(travel, skew);
        moving[i].correction.shift =
            rm_vec3_add(best->correction.shift, rm_vec3_scale(travel, shift));
    }
    climb.ways.skew = travel;
    if (!climb_from(task, climb, with_skew, moving, RM_COUNT(moving)))
        return false;
    moving[2] = *best;
    if (!climb_from(task, climb, finest, moving, 3))
        return false;
    double skew = rm_vec3_length(moving->correction.skew) / USUAL_SKEW_M;
    if (moving->score > (1 + SKEW_MUST_GAIN * fmax(skew, 1)) * best->score)
        *best = *moving;
    return true;
}

static struct rm_vec3 way_of(struct rm_vec3 vector) {
    return rm_vec3_length(vector) > 0 ? rm_vec3_unit(vector) : vector;
}

bool rm_search_correction(struct rm_task *task, const struct rm_match *match,
                          struct rm_search_limits limits, struct rm_search_ways ways,
                          struct rm_found_correction *found) {
    struct climb climb = {match, .limits = limits};
    struct candidate peaks[PEAKS];
    size_t count = find_peaks(task, match, limits.turn, peaks);
    if (!count || !climb_from(task, climb, from_grid, peaks, count) ||
        !climb_from(task, climb, from_peaks, peaks, count))
        return false;
    count = keep_distinct(match, peaks, count, FINALISTS);
    if (!rm_checkpoint(task, 0.4) || !climb_from(task, climb, finalists, peaks, count))
        return false;
    *found = (struct rm_found_correction){0};
    if (keep_distinct(match, peaks, count, 2) == 2 && peaks[1].score > 0) {
        found->rival_share = peaks[1].score / peaks[0].score;
        found->rival_turn = angle_between(&peaks[0].correction, &peaks[1].correction);
    }
    if (!finish(task, climb, ways.skew, peaks))
        return false;
    /* The slip comes last, or it could stand in for a skew. */
    climb.ways = (struct rm_search_ways){way_of(peaks[0].correction.skew), .slip = ways.slip};
    peaks[1] = peaks[0];
    if (!climb_from(task, climb, with_slip, peaks, 2))
        return false;
    found->correction = peaks[0].correction;
    found->score = peaks[0].score;
    return true;
}

/* For searches near an answer, which no limit must hold to it. */
static struct climb climb_near(const struct rm_match *match, struct rm_search_limits limits,
                               const struct rm_correction *answer) {
    limits.turn += rm_radians(2);
    limits.shift += 0.5;
    return (struct climb){match, limits,
                          .ways = {.skew = way_of(answer->skew), .slip = way_of(answer->slip)}};
}

bool rm_search_subsets(struct rm_task *task, const struct rm_match *match,
                       struct rm_search_limits limits, const struct rm_correction *start,
                       const struct rm_patch_set *sets, size_t count, struct rm_correction *found) {
    struct climb climb = climb_near(match, limits, start);
    climb.scope = (struct rm_match_scope){.set_count = count, .sets = sets};
    struct candidate candidates[RM_MOST_SEARCHES];
    for (size_t i = 0; i < RM_MOST_SEARCHES; i++)
        candidates[i] = (struct candidate){.correction = *start};
    if (!climb_from(task, climb, of_subset, candidates, count))
        return false;
    for (size_t i = 0; i < count; i++)
        found[i] = candidates[i].correction;
    return true;
}

bool rm_search_zoom(struct rm_task *task, const struct rm_match *match,
                    struct rm_search_limits limits, const struct rm_found_correction *found,
                    struct rm_correction *zoomed, double *gain) {
    struct climb climb = climb_near(match, limits, &found->correction);
    climb.ways.zooms = true;
    /* A longer lens from farther back sees nearly the same, so the peaks lie along that ridge. */
    struct candidate candidates[3];
    for (size_t i = 0; i < RM_COUNT(candidates); i++) {
        double zoom = ((double)i - 1) * USUAL_ZOOM;
        candidates[i] = (struct candidate){.correction = found->correction};
        candidates[i].correction.zoom = zoom;
        candidates[i].correction.shift.z += zoom * USUAL_RANGE_M;
    }
    if (!climb_from(task, climb, with_zoom, candidates, RM_COUNT(candidates)))
        return false;
    *zoomed = candidates->correction;
    *gain = found->score > 0 ? candidates->score / found->score - 1 : 0;
    return true;
}
