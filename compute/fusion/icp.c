#include "compute/fusion/icp.h"

#include "compute/solve/gauss_newton.h"
#include "compute/solve/modes.h"

/* Rows that one item adds in float32, before the host adds the rest in double. */
#define SUM_RUN 256

static struct fusion_gates gates_of(const struct rm_icp_settings *settings) {
    return (struct fusion_gates){.max_distance = settings->max_distance,
                                 .min_normal_dot = settings->min_normal_dot};
}

enum rm_loss rm_icp_verdict(const struct rm_icp_settings *settings, const struct rm_system *system,
                            size_t valid) {
    if (valid == 0)
        return RM_NO_DEPTH;
    if (system->matched < fmax(6, settings->min_inlier_share * (double)valid))
        return RM_FEW_MATCHES;
    if (!(rm_system_rmse(system) <= settings->max_rmse))
        return RM_HIGH_RESIDUAL;
    bool is_held = rm_system_conditioning(system) >= settings->min_conditioning &&
                   system->structure >= settings->min_structure;
    return is_held ? RM_NOT_LOST : RM_DEGENERATE;
}

static struct rm_rows new_rows(struct rm_task *task, size_t count) {
    struct rm_rows rows = {.count = count, .jacobians = rm_scratch(task, count, 6 * sizeof(float))};
    rows.residuals = rm_scratch(task, count, sizeof(float));
    rows.statuses = rm_scratch(task, count, 1);
    return rows;
}

bool rm_rows_of_pixels(struct rm_task *task, const struct rm_icp_settings *settings,
                       const struct rm_surfels *source, const struct rm_surfels *target,
                       const struct rm_mat4 *target_from_source, bool jacobian_at_target,
                       struct rm_rows *rows) {
    *rows = new_rows(task, rm_pixel_count(&source->camera));
    struct fusion_gates gates = gates_of(settings);
    gates.jacobian_at_target = jacobian_at_target;
    struct kernel_affine pose = rm_kernel_affine(target_from_source);
    struct kernel_sensor camera = rm_kernel_sensor(&source->camera);
    struct kernel_sensor target_camera = rm_kernel_sensor(&target->camera);
    return RM_LAUNCH(task, "fusion_pixel_rows", rm_fusion_lanes(task, &source->camera),
                     RM_BUFFER(source->pixels), RM_VALUE(camera), RM_BUFFER(target->pixels),
                     RM_VALUE(target_camera), RM_VALUE(gates), RM_VALUE(pose),
                     RM_BUFFER(rows->jacobians), RM_BUFFER(rows->residuals),
                     RM_BUFFER(rows->statuses));
}

bool rm_rows_sum(struct rm_task *task, const struct rm_rows *rows, struct rm_system *system) {
    const struct rm_buffer *mark = task->scratch;
    size_t runs = rm_divide_up(rows->count, SUM_RUN);
    struct rm_buffer *partials = rm_scratch(task, runs, FUSION_SUMS * sizeof(float));
    RM_LAUNCH(task, "fusion_sum_rows", rm_fusion_items(runs), RM_BUFFER(rows->jacobians),
              RM_BUFFER(rows->residuals), RM_BUFFER(rows->statuses), RM_INT(rows->count),
              RM_INT(SUM_RUN), RM_BUFFER(partials));
    struct rm_array sums;
    rm_fetch(task, partials, RM_FLOAT32, RM_SHAPE(runs, FUSION_SUMS), &sums);
    rm_scratch_release(task, mark);
    if (!rm_ok(task))
        return false;
    *system = rm_system_from_sums(sums.data, runs);
    rm_free(task, sums.data);
    return true;
}

bool rm_pairs_upload(struct rm_task *task, const struct rm_array *source_points,
                     const struct rm_array *target_points, const struct rm_array *target_normals,
                     struct rm_pairs *pairs) {
    pairs->count = rm_shape_count(&source_points->shape) / 3;
    pairs->source = rm_points_upload(task, source_points, rm_points_centre(source_points));
    pairs->target = rm_points_upload(task, target_points, rm_points_centre(target_points));
    pairs->normals = rm_points_upload(task, target_normals, (struct rm_vec3){0});
    return rm_ok(task);
}

static bool fill_pair_rows(struct rm_task *task, const struct rm_pairs *pairs,
                           const struct rm_mat4 *local_motion, struct rm_vec3 lever_origin,
                           bool jacobian_at_target, const struct rm_rows *rows) {
    struct kernel_affine pose = rm_kernel_affine(local_motion);
    float origin[4] = {lever_origin.x, lever_origin.y, lever_origin.z};
    return RM_LAUNCH(
        task, "fusion_pair_rows", rm_fusion_items(pairs->count), RM_BUFFER(pairs->source.records),
        RM_BUFFER(pairs->target.records), RM_BUFFER(pairs->normals.records), RM_INT(pairs->count),
        RM_INT(jacobian_at_target), RM_VALUE(pose), RM_VALUE(origin), RM_BUFFER(rows->jacobians),
        RM_BUFFER(rows->residuals), RM_BUFFER(rows->statuses));
}

bool rm_rows_of_pairs(struct rm_task *task, const struct rm_pairs *pairs,
                      const struct rm_mat4 *target_from_source, bool jacobian_at_target,
                      struct rm_rows *rows) {
    *rows = new_rows(task, pairs->count);
    struct rm_mat4 motion =
        rm_pose_rebased(target_from_source, pairs->source.origin, pairs->target.origin);
    return fill_pair_rows(task, pairs, &motion, pairs->target.origin, jacobian_at_target, rows);
}

/* The solver's state is the motion between the two clouds' own origins. */
struct pair_problem {
    const struct rm_pairs *pairs;
    struct rm_rows rows;
};

static bool sum_pairs(struct rm_task *task, const struct pair_problem *problem,
                      const struct rm_mat4 *motion, struct rm_system *system) {
    return fill_pair_rows(task, problem->pairs, motion, (struct rm_vec3){0}, false,
                          &problem->rows) &&
           rm_rows_sum(task, &problem->rows, system);
}

static bool linearize_pairs(struct rm_task *task, void *context, const void *motion,
                            struct rm_normal_equations *equations) {
    struct rm_system system;
    if (!sum_pairs(task, context, motion, &system))
        return false;
    rm_normal_add_sums(equations, (const double *)system.JtJ, system.Jtr);
    return true;
}

static void move_pairs(void *context, const double *step, void *motion) {
    (void)context;
    struct rm_mat4 change =
        rm_pose_exp((struct rm_twist){{step[0], step[1], step[2]}, {step[3], step[4], step[5]}});
    *(struct rm_mat4 *)motion = rm_mat4_multiply(&change, motion);
}

bool rm_pairs_align(struct rm_task *task, const struct rm_icp_settings *settings,
                    const struct rm_pairs *pairs, const struct rm_mat4 *guess,
                    struct rm_alignment *alignment) {
    const struct rm_buffer *mark = task->scratch;
    struct pair_problem context = {pairs, new_rows(task, pairs->count)};
    struct rm_mat4 motion = rm_pose_rebased(guess, pairs->source.origin, pairs->target.origin);
    struct rm_least_squares problem = {
        .context = &context,
        .unknowns = 6,
        .state_bytes = sizeof motion,
        .rules = {.max_iterations = settings->iterations[0],
                  .settled_step = settings->min_step,
                  .same_unit = 3,
                  .free_below = RM_FLOAT_SUMS_FREE_BELOW},
        .linearize = linearize_pairs,
        .move = move_pairs,
    };
    struct rm_fit fit;
    if (rm_gauss_newton(task, &problem, &motion, &fit))
        sum_pairs(task, &context, &motion, &alignment->system);
    alignment->target_from_source = rm_pose_rebased(
        &motion, rm_vec3_scale(pairs->source.origin, -1), rm_vec3_scale(pairs->target.origin, -1));
    rm_scratch_release(task, mark);
    return rm_ok(task);
}
