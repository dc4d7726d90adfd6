/* Gauss-Newton on the correlation, coarse to fine. One launch renders the pose and its twelve
 * neighbours, whose differences are the image's derivatives; the device sums their products, and
 * the host solves for six numbers. A second launch tries that step at several lengths. */
#include "compute/drr/register.h"

#include <string.h>

#define FREEDOMS 6
#define PROBES (1 + 2 * FREEDOMS)
/* The X-ray, the render, and its derivatives. */
#define OPERANDS (2 + FREEDOMS)
#define PAIRS (OPERANDS * (OPERANDS - 1) / 2)
#define COARSEST_SIDE 24
#define FINEST_SIDE 512
#define OVERSAMPLED_SIDE 48
#define MAX_ITERATIONS 30
#define SETTLED_PIXELS 0.03

static const double step_lengths[] = {0.3, 1, 2.5};

struct search {
    struct rm_task *task;
    const struct rm_volume *volume;
    const struct rm_comparison *comparison;
    struct rm_registration *result;
    struct drr_pair *pairs;
    struct rm_target targets[RM_REGISTER_MAX_VIEWS];
    struct rm_vec3 pivot; /* in the volume at rest */
    double lever_mm;      /* turns radians into millimetres, so that all six compare */
    double pixel_mm;      /* at the pivot, on this level */
    double progress;
};

struct normal_equations {
    double curvature[FREEDOMS][FREEDOMS], slope[FREEDOMS];
    double score;
};

static struct rm_mat4 stepped(const struct search *search, const double step[FREEDOMS],
                              double factor) {
    const struct rm_mat4 *pose = &search->result->world_from_volume;
    struct rm_vec3 pivot = rm_mat4_point(pose, search->pivot);
    struct rm_mat4 turn = rm_mat4_rotation(
        rm_vec3_scale((struct rm_vec3){step[3], step[4], step[5]}, factor / search->lever_mm));
    struct rm_vec3 shift = rm_vec3_scale((struct rm_vec3){step[0], step[1], step[2]}, factor);
    struct rm_mat4 back = rm_mat4_translation(
        rm_vec3_add(shift, rm_vec3_subtract(pivot, rm_mat4_direction(&turn, pivot))));
    struct rm_mat4 motion = rm_mat4_multiply(&back, &turn);
    return rm_mat4_multiply(&motion, pose);
}

static struct drr_operand operand_of(int index) {
    return index < 2 ? (struct drr_operand){index == 0 ? DRR_FIXED : 0, -1}
                     : (struct drr_operand){2 * index - 3, 2 * index - 2};
}

static void gram_of(const struct rm_moments *moments, int feature,
                    double gram[OPERANDS][OPERANDS]) {
    size_t pair = 0;
    for (int a = 0; a < OPERANDS; a++)
        for (int b = a + 1; b < OPERANDS; b++) {
            struct rm_covariance covariance = rm_moments_covariance(moments, pair++, feature);
            gram[a][a] = covariance.aa;
            gram[b][b] = covariance.bb;
            gram[a][b] = gram[b][a] = covariance.ab;
        }
}

/* With both images scaled to unit length, correlation is one less half their squared distance, and
 * only the part of a derivative that is across the render counts. `span_mm` is the distance between
 * the probes. */
static void add_feature(struct normal_equations *equations, double gram[OPERANDS][OPERANDS],
                        double weight, double span_mm) {
    double fixed = gram[0][0], moving = gram[1][1];
    if (!(fixed > 0 && moving > 0))
        return;
    double correlation = gram[0][1] / sqrt(fixed * moving);
    /* The curvature of a correlation that noise holds below 1 is lower by as much. */
    double stiffness = weight * fmax(correlation, 0.3) / (moving * span_mm * span_mm);
    equations->score += weight * correlation;
    for (int i = 0; i < FREEDOMS; i++) {
        const double *row = gram[2 + i];
        equations->slope[i] +=
            weight * (row[0] - row[1] * gram[0][1] / moving) / (sqrt(fixed * moving) * span_mm);
        for (int j = 0; j < FREEDOMS; j++)
            equations->curvature[i][j] +=
                stiffness * (row[2 + j] - row[1] * gram[1][2 + j] / moving);
    }
}

static bool linearise(struct search *search, struct normal_equations *equations) {
    const struct rm_comparison *comparison = search->comparison;
    struct rm_task *task = search->task;
    double reach_mm = search->pixel_mm / 2;
    struct rm_mat4 poses[PROBES] = {search->result->world_from_volume};
    for (int i = 0; i < 2 * FREEDOMS; i++) {
        double step[FREEDOMS] = {0};
        step[i / 2] = i % 2 ? -reach_mm : reach_mm;
        poses[1 + i] = stepped(search, step, 1);
    }
    *equations = (struct normal_equations){0};
    for (size_t i = 0; i < comparison->count; i++) {
        const struct rm_buffer *mark = task->scratch;
        struct rm_moments moments;
        rm_moments_queue(task, search->volume, &comparison->settings, &search->targets[i], poses,
                         PROBES, search->pairs, PAIRS, &moments);
        rm_scratch_release(task, mark);
        if (!rm_checkpoint(task, search->progress))
            return false;
        for (int feature = 0; feature < DRR_FEATURES; feature++) {
            double gram[OPERANDS][OPERANDS];
            gram_of(&moments, feature, gram);
            add_feature(equations, gram, rm_feature_weight(comparison->metric, feature),
                        2 * reach_mm);
        }
        rm_moments_free(task, &moments);
    }
    search->result->renders += PROBES * comparison->count;
    return true;
}

/* Gauss-Jordan, which a positive definite matrix needs no pivoting for. A little damping holds
 * still what the views cannot see, such as depth in one parallel beam. */
static bool solve(struct normal_equations *equations, double step[FREEDOMS]) {
    double(*matrix)[FREEDOMS] = equations->curvature, trace = 0;
    memcpy(step, equations->slope, sizeof equations->slope);
    for (int i = 0; i < FREEDOMS; i++)
        trace += matrix[i][i];
    for (int i = 0; i < FREEDOMS; i++)
        matrix[i][i] += 1e-5 * trace;
    for (int pivot = 0; pivot < FREEDOMS; pivot++) {
        if (!(matrix[pivot][pivot] > 0))
            return false;
        for (int row = 0; row < FREEDOMS; row++) {
            double factor = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
            step[row] -= factor * step[pivot];
            for (int column = 0; column < FREEDOMS; column++)
                matrix[row][column] -= factor * matrix[pivot][column];
        }
    }
    for (int i = 0; i < FREEDOMS; i++)
        step[i] /= matrix[i][i];
    return true;
}

/* Moves to the best of several lengths of the step. Gives that length, or 0 if none is better. */
static double advance(struct search *search, const double step[FREEDOMS], double scale,
                      double score) {
    size_t views = search->comparison->count;
    struct rm_mat4 poses[RM_COUNT(step_lengths)];
    float scores[RM_COUNT(step_lengths) * RM_REGISTER_MAX_VIEWS];
    for (size_t i = 0; i < RM_COUNT(poses); i++)
        poses[i] = stepped(search, step, scale * step_lengths[i]);
    if (!rm_score_targets(search->task, search->volume, search->comparison, search->targets, poses,
                          RM_COUNT(poses), scores))
        return 0;
    search->result->renders += RM_COUNT(poses) * views;
    double taken = 0;
    for (size_t i = 0; i < RM_COUNT(poses); i++) {
        double total = 0;
        for (size_t view = 0; view < views; view++)
            total += scores[i * views + view];
        if (total > score) {
            score = total;
            taken = scale * step_lengths[i];
            search->result->world_from_volume = poses[i];
        }
    }
    return taken;
}

/* True if the pose settled. */
static bool climb(struct search *search) {
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        struct normal_equations equations;
        double step[FREEDOMS], squared_mm = 0;
        if (!linearise(search, &equations) || !solve(&equations, step))
            return false;
        search->result->iterations++;
        for (int i = 0; i < FREEDOMS; i++)
            squared_mm += step[i] * step[i];
        double pixels = sqrt(squared_mm) / search->pixel_mm;
        /* Derivatives say little about poses more than a few pixels away. */
        double taken = advance(search, step, fmin(1, 4 / pixels), equations.score);
        if (taken * pixels < SETTLED_PIXELS)
            return true;
    }
    return false;
}

/* Level 0 is the finest that is worth its time, and each further one halves it. */
static size_t bin_at(const struct rm_xray *xray, int level) {
    size_t shorter = RM_MIN(xray->width, xray->height), bin = 1;
    while (RM_MAX(xray->width, xray->height) / bin > FINEST_SIDE &&
           shorter / (2 * bin) >= COARSEST_SIDE)
        bin *= 2;
    for (; level > 0 && shorter / (2 * bin) >= COARSEST_SIDE; level--)
        bin *= 2;
    return bin;
}

static int level_count(const struct rm_comparison *comparison) {
    int levels = 1;
    for (size_t i = 0; i < comparison->count; i++)
        while (bin_at(&comparison->xrays[i], levels) > bin_at(&comparison->xrays[i], levels - 1))
            levels++;
    return levels;
}

static bool prepare_level(struct search *search, int level) {
    const struct rm_comparison *comparison = search->comparison;
    struct rm_vec3 pivot = rm_mat4_point(&search->result->world_from_volume, search->pivot);
    double pixel_mm = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct rm_xray *xray = &comparison->xrays[i];
        size_t bin = bin_at(xray, level);
        /* One ray would alias in a pixel that covers many voxels. */
        bool coarse = bin > 1 && RM_MIN(xray->width, xray->height) / bin < OVERSAMPLED_SIDE;
        rm_target_make(search->task, xray, bin, coarse ? 2 : 1, &search->targets[i]);
        pixel_mm += rm_view_pixel_mm(&xray->view, pivot) * (double)bin / (double)comparison->count;
    }
    search->pixel_mm = fmin(fmax(pixel_mm, 1e-4 * search->lever_mm), search->lever_mm / 4);
    return rm_ok(search->task);
}

bool rm_register(struct rm_task *task, const struct rm_volume *volume,
                 const struct rm_comparison *comparison, const struct rm_mat4 *initial,
                 struct rm_registration *result) {
    *result = (struct rm_registration){.world_from_volume = *initial};
    struct search search = {.task = task,
                            .volume = volume,
                            .comparison = comparison,
                            .result = result,
                            .pairs = rm_alloc(task, PAIRS, sizeof(struct drr_pair)),
                            .pivot = rm_volume_center(volume),
                            .lever_mm = rm_volume_radius_mm(volume) / 3};
    if (!search.pairs)
        return false;
    for (int a = 0, pair = 0; a < OPERANDS; a++)
        for (int b = a + 1; b < OPERANDS; b++)
            search.pairs[pair++] = (struct drr_pair){operand_of(a), operand_of(b)};
    const struct rm_buffer *mark = task->scratch;
    bool settled = false;
    for (int levels = level_count(comparison), level = levels - 1; level >= 0; level--) {
        search.progress = 1 - (level + 1.0) / levels;
        settled = prepare_level(&search, level) && climb(&search);
        rm_scratch_release(task, mark);
    }
    if (!rm_ok(task) ||
        !rm_score(task, volume, comparison, &result->world_from_volume, 1, result->scores))
        return false;
    for (size_t i = 0; i < comparison->count; i++)
        result->score += result->scores[i] / (double)comparison->count;
    result->converged = settled && result->score >= RM_REGISTER_GOOD_SCORE;
    return true;
}
