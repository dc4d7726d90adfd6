#include "compute/tracking/placing.h"

#include "compute/solve/modes.h"

#include <string.h>

/* Shares of the image. Fewer pixels than these say nothing. */
#define LEAST_DEPTHS 0.01
#define LEAST_GREYS 0.03
/* Grey levels a pixel. A smoother picture is mostly noise. */
#define LEAST_TEXTURE 1.5
/* Colour whose shifts differ from the depth's by more than LENS_TOLERANCE of them is not
 * registered. It is then trusted to LENS_SLACK times the error that this would make. LENS_INERTIA,
 * in squared radians, damps the first frames' say. */
#define LENS_TOLERANCE 0.03
#define LENS_SLACK 4
#define LENS_INERTIA 0.001
/* Colour that ends this many deviations from the depth's pose has dragged that along, as a late
 * photo does. The frame is aligned again, allowing for SLACKENING times the gap. */
#define MOST_STRAIN 5.0
#define SLACKENING 2.0
/* Radians. Within this of a keyframe's pose, far readings share their errors with the keyframe's,
 * and hold the pose well enough that near things, which may be moving, need not be trusted. */
#define SAME_VIEW 0.05
/* A guess counts as much as a direction that is this many times as firm as a free one. */
#define GUESS_FIRMNESS 4
/* Of a pixel. Smaller steps are the jitter of pixels that change partners. */
#define SETTLED_SHARE 0.03
/* Radians. A direction whose deviation is larger than this is free. */
#define LOOSEST 0.02

static struct rm_pyramid *whole_pyramid(struct rm_task *task, struct rm_tracking *tracking) {
    if (!tracking->pyramid.count)
        tracking->pyramid = rm_pyramid_of(task, &tracking->image, tracking->learnt.noise,
                                          RM_MAX(tracking->settings->depth.levels, 2));
    return &tracking->pyramid;
}

const struct rm_place *rm_tracking_place(struct rm_task *task, struct rm_tracking *tracking) {
    const struct rm_depth_settings *settings = &tracking->settings->depth;
    bool has_corners = tracking->image.colors && !rm_sensor_measures_range(&tracking->image.camera);
    if (!tracking->place.host &&
        (!has_corners || rm_pyramids_fill(task, settings, NULL, whole_pyramid(task, tracking))))
        rm_place_describe(task, settings, &tracking->image, &tracking->pyramid, &tracking->place);
    return rm_ok(task) ? &tracking->place : NULL;
}

/* The directions of motion and how firmly each is held, where a shift of the view's depth counts as
 * a radian. */
struct directions {
    double depth, firmness[6], vectors[6][6];
    double free_below;
};

static double unit_of(const struct directions *directions, int axis) {
    return axis < 3 ? directions->depth : 1;
}

static struct directions directions_of(const struct rm_tracking *tracking,
                                       const struct rm_placing *attempt) {
    const struct rm_icp_settings *icp = &tracking->settings->icp;
    struct directions found = {.depth = tracking->history->keyframes[attempt->link.from].depth};
    double scaled[6][6];
    for (int i = 0; i < 36; i++)
        scaled[i / 6][i % 6] = attempt->match.information[i / 6][i % 6] * unit_of(&found, i / 6) *
                               unit_of(&found, i % 6);
    rm_diagonalize((double *)scaled, 6, (double *)found.vectors);
    for (int i = 0; i < 6; i++)
        found.firmness[i] = fmax(scaled[i][i], 0);
    double share = fmax(icp->min_conditioning, icp->min_structure / 6);
    found.free_below = share * attempt->match.weight * found.depth * found.depth;
    if (share > 0)
        found.free_below = fmax(found.free_below, 1 / (LOOSEST * LOOSEST));
    return found;
}

/* What is free counts as barely held, so that the graph can always be solved. */
static bool weigh_link(const struct rm_tracking *tracking, struct rm_placing *attempt) {
    struct directions directions = directions_of(tracking, attempt);
    bool is_held = true;
    double variances[6] = {0};
    memset(attempt->link.information, 0, sizeof attempt->link.information);
    double least = INFINITY;
    for (int mode = 0; mode < 6; mode++) {
        const double *vector = directions.vectors[mode];
        least = fmin(least, directions.firmness[mode]);
        is_held &= directions.firmness[mode] >= directions.free_below;
        double firmness = fmax(directions.firmness[mode], 1 / (LOOSEST * LOOSEST));
        for (int i = 0; i < 6; i++)
            variances[i] += pow(vector[i] * unit_of(&directions, i), 2) / firmness;
        for (int i = 0; i < 36; i++)
            attempt->link.information[i / 6][i % 6] +=
                firmness * vector[i / 6] * vector[i % 6] /
                (unit_of(&directions, i / 6) * unit_of(&directions, i % 6));
    }
    for (int i = 0; i < 6; i++)
        attempt->deviations[i] = sqrt(variances[i]);
    attempt->looseness = 1 / sqrt(fmax(least, 1));
    return is_held;
}

void rm_placing_keep_guess(const struct rm_tracking *tracking, struct rm_placing *attempt,
                           const struct rm_mat4 *keyframe_from_guess) {
    struct directions directions = directions_of(tracking, attempt);
    struct rm_twist twist = rm_twist_between(keyframe_from_guess, &attempt->link.from_from_to);
    const double change[6] = {twist.linear.x,  twist.linear.y,  twist.linear.z,
                              twist.angular.x, twist.angular.y, twist.angular.z};
    double kept[6] = {0};
    for (int mode = 0; mode < 6; mode++) {
        double along = 0, held = pow(directions.firmness[mode], 2),
               loose = pow(GUESS_FIRMNESS * directions.free_below, 2);
        for (int i = 0; i < 6; i++)
            along += directions.vectors[mode][i] * change[i] / unit_of(&directions, i);
        for (int i = 0; i < 6 && held > 0; i++)
            kept[i] += held / (held + loose) * along * directions.vectors[mode][i] *
                       unit_of(&directions, i);
    }
    struct rm_mat4 motion =
        rm_pose_exp((struct rm_twist){{kept[0], kept[1], kept[2]}, {kept[3], kept[4], kept[5]}});
    attempt->link.from_from_to = rm_mat4_multiply(keyframe_from_guess, &motion);
    attempt->loss = attempt->loss == RM_DEGENERATE ? RM_NOT_LOST : attempt->loss;
}

/* `max_rmse` is for the sensor that the settings describe, at the typical depth. */
static double rmse_limit(const struct rm_tracking *tracking, double depth) {
    const struct rm_depth_settings *settings = &tracking->settings->depth;
    double measured = rm_sensor_deviation(&tracking->image.camera, 1.5 * depth);
    return tracking->settings->icp.max_rmse *
           fmax(1, measured / rm_sensor_deviation(&settings->camera, settings->typical_depth));
}

static void judge(const struct rm_tracking *tracking, struct rm_placing *attempt) {
    const struct rm_rgbd_fit *match = &attempt->match;
    const struct rm_keyframe *keyframe = &tracking->history->keyframes[attempt->link.from];
    double pixels = (double)rm_pixel_count(&keyframe->image.camera);
    double readings =
        tracking->frame->valid_pixels / (double)rm_pixel_count(&tracking->frame->camera) * pixels;
    attempt->overlap = match->overlap / fmax(readings - match->moving, fmax(match->overlap, 1));
    attempt->fit =
        match->overlap >= fmax(LEAST_DEPTHS * pixels, 12) ? match->agreeing / match->overlap : -1;
    attempt->has_color =
        match->color_pixels >= LEAST_GREYS * pixels && match->texture >= LEAST_TEXTURE;
    bool has_depth =
        match->matched >= fmax(tracking->settings->icp.min_inlier_share * readings, 12);
    bool is_held = weigh_link(tracking, attempt);
    if (!has_depth && !(attempt->has_color && match->correlation >= RM_SURE_CORRELATION))
        attempt->loss = RM_FEW_MATCHES;
    else if (!(match->rmse <= rmse_limit(tracking, keyframe->depth)))
        attempt->loss = RM_HIGH_RESIDUAL;
    else
        attempt->loss = is_held ? RM_NOT_LOST : RM_DEGENERATE;
}

static struct rm_placing align(struct rm_task *task, struct rm_tracking *tracking,
                               uint32_t keyframe, const struct rm_icp_settings *icp,
                               struct rm_align_guess guess) {
    struct rm_placing attempt = {
        .link = {.from = keyframe, .to = RM_NO_NODE, .from_from_to = rm_mat4_identity()},
        .loss = RM_NO_DEPTH,
        .fit = -1};
    const struct rm_depth_settings *settings = &tracking->settings->depth;
    struct rm_sensor_noise noise = tracking->learnt.noise;
    struct rm_pyramid *target = icp->iterations[0] ? whole_pyramid(task, tracking) : NULL, finest;
    const struct rm_buffer *mark = task->scratch;
    struct rm_pyramid source = rm_pyramid_of(task, &tracking->history->keyframes[keyframe].image,
                                             noise, target ? settings->levels : 1);
    if (!target) {
        finest = rm_pyramid_of(task, &tracking->image, noise, 1);
        target = &finest;
    }
    if (rm_pyramids_fill(task, settings, &source, target) &&
        (tracking->frame->valid_pixels || rm_depth_ask_report(task, tracking->frame)) &&
        rm_align(task, icp, rm_lever(settings), &source, target, &guess, &attempt.match)) {
        rm_depth_count_readings(tracking->frame);
        attempt.link.from_from_to = rm_mat4_inverse(&attempt.match.target_from_source);
        judge(tracking, &attempt);
    }
    rm_scratch_release(task, mark);
    return attempt;
}

struct rm_placing rm_place_on(struct rm_task *task, struct rm_tracking *tracking, uint32_t keyframe,
                              const struct rm_mat4 *keyframe_from_camera) {
    const struct rm_tracker_state *learnt = &tracking->learnt;
    /* Colour from another lens is off in proportion to the motion from the keyframe. */
    struct rm_mat4 same = rm_mat4_identity();
    double lever = rm_lever(&tracking->settings->depth);
    double moved = rm_motion_size(&same, keyframe_from_camera, lever);
    double misfit =
        fmax(fabs(learnt->shifts[1]) / (learnt->shifts[0] + LENS_INERTIA) - LENS_TOLERANCE, 0);
    double slack = LENS_SLACK * misfit * (moved + LENS_TOLERANCE);
    bool is_moving =
        rm_vec3_length(tracking->motion.angular) + rm_vec3_length(tracking->motion.linear) > 0;
    struct rm_align_guess guess = {
        .target_from_source = rm_mat4_inverse(keyframe_from_camera),
        .settled_share = SETTLED_SHARE,
        .wariness = fmax(1 - pow(moved / SAME_VIEW, 2), 0),
        .motion = rm_kernel_twist(tracking->motion),
        .shutter = is_moving ? learnt->shutter : 0,
        .color_noise = tracking->settings->tracks_color ? learnt->color_noise : 0,
        .color_offset = {learnt->color_offset[0] + slack * lever, learnt->color_offset[1] + slack}};
    struct rm_placing attempt = align(task, tracking, keyframe, &tracking->settings->icp, guess);
    double shift = rm_vec3_length(attempt.match.color_offset.linear);
    double turn = rm_vec3_length(attempt.match.color_offset.angular);
    if (hypot(shift / guess.color_offset[0], turn / guess.color_offset[1]) <= MOST_STRAIN)
        return attempt;
    guess.color_offset[0] += SLACKENING * shift;
    guess.color_offset[1] += SLACKENING * turn;
    return align(task, tracking, keyframe, &tracking->settings->icp, guess);
}

struct rm_placing rm_measure_on(struct rm_task *task, struct rm_tracking *tracking,
                                uint32_t keyframe, const struct rm_mat4 *keyframe_from_camera) {
    struct rm_icp_settings icp = tracking->settings->icp;
    memset(icp.iterations, 0, sizeof icp.iterations);
    return align(
        task, tracking, keyframe, &icp,
        (struct rm_align_guess){.target_from_source = rm_mat4_inverse(keyframe_from_camera)});
}

bool rm_placing_is_usual(const struct rm_tracking *tracking, const struct rm_placing *attempt,
                         double share) {
    const struct rm_tracker_state *usual = &tracking->learnt;
    bool compares_color = attempt->has_color && usual->correlation >= RM_USELESS_CORRELATION;
    return (attempt->fit < 0 || attempt->fit >= share * usual->fit) &&
           (!compares_color || attempt->match.correlation >= share * share * usual->correlation);
}

double rm_twist_size(struct rm_twist twist, double depth) {
    return hypot(rm_vec3_length(twist.linear) / depth, rm_vec3_length(twist.angular));
}

double rm_motion_size(const struct rm_mat4 *from, const struct rm_mat4 *to, double depth) {
    return rm_twist_size(rm_twist_between(from, to), depth);
}
