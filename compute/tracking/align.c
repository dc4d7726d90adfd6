#include "compute/tracking/align.h"

#include "compute/solve/modes.h"

/* Every work group adds up the partial sums of all groups, so more groups than this are slower. */
#define GPU_GROUPS 60
#define CPU_GROUPS 8
/* Most alignments end within this many launches. The others take a second wait. */
#define USUAL_LAUNCHES 11
/* A picture this wide is tracked at half its size, where its slopes stand clear of its noise. */
#define HALVED_COLOR_FROM 256

static struct tracking_rules rules_of(const struct rm_icp_settings *settings, double lever,
                                      const struct rm_align_guess *guess) {
    return (struct tracking_rules){
        .max_distance = settings->max_distance,
        .min_normal_dot = settings->min_normal_dot,
        .robust_width = settings->robust_width,
        .prior = settings->prior,
        .min_step = settings->min_step,
        .lever = lever,
        .settled_share = guess->settled_share,
        .wariness = guess->wariness,
        .color_noise = guess->color_noise,
        .color_stiffness = {pow(guess->color_offset[0], -2), pow(guess->color_offset[1], -2)},
        .motion = guess->motion,
        .shutter = guess->shutter};
}

/* What the sums say of the shutter once the pose has explained all it can. */
static void read_shutter(const float *sums, struct rm_rgbd_fit *match) {
    double JtJ[6][6], column[6], step[6], storage[RM_MODES_STORAGE(6)];
    for (int i = 0, at = TRACKING_JTJ; i < 6; i++) {
        for (int j = i; j < 6; j++)
            JtJ[i][j] = JtJ[j][i] = sums[at++];
        column[i] = sums[TRACKING_SHUTTER + i];
    }
    struct rm_modes modes = rm_modes_of((const double *)JtJ, 6, 3, storage);
    rm_modes_solve(&modes, RM_FLOAT_SUMS_FREE_BELOW, column, step);
    match->shutter_pull = sums[TRACKING_SHUTTER + 6];
    match->shutter_information = sums[TRACKING_SHUTTER + 7];
    for (int i = 0; i < 6; i++) {
        match->shutter_pull -= step[i] * sums[TRACKING_JTR + i];
        match->shutter_information -= step[i] * column[i];
    }
}

/* Few pixels say little, so the share starts from a half. */
static double largeness(const float pair[2], double pixels) {
    return (pair[1] + 0.01 * pixels + 0.5) / (pair[0] + 0.02 * pixels + 1);
}

static void read_colors(const struct tracking_state *state, struct rm_rgbd_fit *match) {
    const float *sums = state->sums[TRACKING_COLOR], *slopes = sums + TRACKING_SLOPES;
    match->color_pixels = sums[TRACKING_MATCHED];
    match->largeness[2] = largeness(sums + TRACKING_COLOR_NOISE, match->color_pixels);
    match->texture = sqrt(fminf(slopes[0], slopes[1]) / fmax(match->color_pixels, 1));
    match->correlation = match->texture > 0 ? slopes[2] / sqrt((double)slopes[0] * slopes[1]) : 0;
    const float *offset = state->color_offset;
    match->color_offset =
        (struct rm_twist){{offset[0], offset[1], offset[2]}, {offset[3], offset[4], offset[5]}};
}

static double symmetric(const float matrix[36], int row, int column) {
    double value = ((double)matrix[6 * row + column] + matrix[6 * column + row]) / 2;
    return isfinite(value) ? value : 0;
}

static struct rm_rgbd_fit match_of(const struct tracking_state *state) {
    const float *sums = state->sums[TRACKING_DEPTH];
    struct rm_rgbd_fit match = {
        .target_from_source = rm_mat4_identity(),
        .weight = state->weight,
        .last_step = state->last_step,
        .valid = sums[TRACKING_VALID],
        .in_view = sums[TRACKING_IN_VIEW],
        .overlap = sums[TRACKING_OVERLAP],
        .matched = sums[TRACKING_MATCHED],
        .agreeing = sums[TRACKING_AGREEING],
        .seen_through = sums[TRACKING_SEEN_THROUGH],
        .hidden = sums[TRACKING_HIDDEN],
        .rmse = sqrt(sums[TRACKING_SQUARES] / fmax(sums[TRACKING_MATCHED], 1)),
        .largeness = {largeness(sums + TRACKING_NOISE, sums[TRACKING_MATCHED]),
                      largeness(sums + TRACKING_NOISE + 2, sums[TRACKING_MATCHED])}};
    for (int i = 0; i < 12; i++)
        match.target_from_source.m[i / 4][i % 4] = state->target_from_source.m[i];
    match.target_from_source = rm_pose_orthonormalized(&match.target_from_source);
    for (int i = 0; i < 36; i++) {
        match.information[i / 6][i % 6] = symmetric(state->information, i / 6, i % 6);
        match.depth_information[i / 6][i % 6] = symmetric(state->depth_information, i / 6, i % 6);
    }
    read_shutter(sums, &match);
    read_colors(state, &match);
    return match;
}

#define PYRAMID_ARGUMENTS(pyramid, shape)                                                          \
    RM_VALUE(shape), RM_BUFFER((pyramid)->surfels), RM_BUFFER((pyramid)->colors),                  \
        RM_BUFFER((pyramid)->coarse)

bool rm_align(struct rm_task *task, const struct rm_icp_settings *settings, double lever,
              const struct rm_pyramid *source, const struct rm_pyramid *target,
              const struct rm_align_guess *guess, struct rm_rgbd_fit *match) {
    struct tracking_rules rules = rules_of(settings, lever, guess);
    int levels = RM_MIN(source->count, target->count), steps = 0;
    rules.terms = source->colors && target->colors && guess->color_noise > 0 ? 2 : 1;
    rules.groups = rm_task_device(task)->gpu_shaped ? GPU_GROUPS : CPU_GROUPS;
    rules.finest_color = levels > 1 && source->camera.width >= HALVED_COLOR_FROM;
    for (int level = 0; level < levels; level++) {
        uint32_t count = RM_MIN(settings->iterations[level], 100);
        rules.iterations[level / 4] |= count << level % 4 * 8;
        steps += (int)count;
    }
    rules.iterations[0] |= steps == 0;
    size_t groups = (size_t)rules.terms * rules.groups;
    struct rm_buffer *partials = rm_scratch(task, 2 * groups * TRACKING_SUMS, sizeof(float));
    struct rm_buffer *states = rm_scratch(task, 2, sizeof(struct tracking_state));
    struct tracking_state *state = rm_alloc(task, RM_MAX(sizeof *state, 4096), 1);
    struct kernel_affine start = rm_kernel_affine(&guess->target_from_source);
    struct tracking_pyramid from = rm_kernel_pyramid(source), to = rm_kernel_pyramid(target);
    int launch = 0, most = RM_MAX(steps, 1) + 1;
    for (int end = RM_MIN(USUAL_LAUNCHES, most); launch < end; end = state->level < 0 ? 0 : most) {
        for (; launch < end; launch++)
            RM_LAUNCH(task, "tracking_align", rm_fusion_groups(task, groups),
                      PYRAMID_ARGUMENTS(source, from), PYRAMID_ARGUMENTS(target, to),
                      RM_BUFFER(source->moving), RM_VALUE(rules), RM_VALUE(start), RM_INT(launch),
                      RM_BUFFER(partials), RM_BUFFER(states));
        rm_read(task, states, ((launch - 1) & 1) * sizeof *state, state, sizeof *state);
        if (!rm_finish(task))
            return false;
    }
    *match = match_of(state);
    match->moving = state->moving_share * (double)rm_pixel_count(&source->camera);
    match->color_pixels *= 1 << 2 * rules.finest_color;
    if (steps == 0)
        match->target_from_source = guess->target_from_source;
    rm_free(task, state);
    return true;
}

bool rm_align_frames(struct rm_task *task, const struct rm_icp_settings *settings,
                     const struct rm_depth_frame *source, const struct rm_depth_frame *target,
                     const struct rm_mat4 *target_from_source, struct rm_rgbd_fit *match) {
    struct rm_pyramid from = rm_pyramid_of_frame(task, source),
                      to = rm_pyramid_of_frame(task, target);
    return rm_align(task, settings, rm_lever(source->settings), &from, &to,
                    &(struct rm_align_guess){.target_from_source = *target_from_source}, match);
}

double rm_rgbd_fit_structure(const struct rm_rgbd_fit *match) {
    double shifts[9], vectors[9];
    for (int i = 0; i < 9; i++)
        shifts[i] = match->depth_information[i / 3][i % 3];
    rm_diagonalize(shifts, 3, vectors);
    return match->weight > 0 ? fmax(fmin(shifts[0], fmin(shifts[4], shifts[8])), 0) / match->weight
                             : 0;
}
