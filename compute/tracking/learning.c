#include "compute/tracking/learning.h"

/* What is assumed until frames have been tracked. */
#define FIRST_FIT 0.7
#define FIRST_COLOR_NOISE 3
#define FIRST_COLOR_OFFSET 0.002
#define FIRST_CORRELATION 0.45 /* under RM_SURE_CORRELATION: colour must earn its veto */
/* How much of what was learnt each frame keeps. */
#define MEMORY 0.9
#define LENS_MEMORY 0.998
/* The power of its miss by which a deviation moves in a frame. */
#define NOISE_RATE 0.25
/* Limits on how far the colour's pose is expected to lie from the depth's, in radians or levers. */
#define LEAST_COLOR_OFFSET 0.0005
#define MOST_COLOR_TURN 0.05
#define MOST_COLOR_SHIFT 0.001
/* Damps the shutter's estimate while the camera is still, in squared deviations a pixel. */
#define SHUTTER_INERTIA 0.1
/* The measured noise stays within these multiples of the settings'. */
#define LEAST_NOISE 0.2
#define MOST_NOISE 8

struct rm_tracker_state rm_tracker_state(const struct rm_history *history,
                                         const struct rm_scene_settings *settings) {
    struct rm_tracker_state state = {.shutter = isnan(settings->shutter) ? 0 : settings->shutter};
    if (history->frame_count)
        state = history->records[history->frame_count - 1].tracker;
    /* Records of version 1 have only the shutter. */
    if (state.color_noise > 0)
        return state;
    return (struct rm_tracker_state){
        FIRST_FIT,
        state.shutter,
        state.shutter_information,
        settings->depth.camera.noise,
        FIRST_COLOR_NOISE,
        {FIRST_COLOR_OFFSET * rm_lever(&settings->depth), FIRST_COLOR_OFFSET},
        {0},
        RM_MOST_COASTED,
        FIRST_CORRELATION};
}

/* A deviation that residuals of that largeness would bear out better. */
static double rescaled(double deviation, double largeness, double least, double most) {
    return fmin(fmax(deviation * pow(largeness / (1 - largeness), NOISE_RATE), least), most);
}

static double remembered(double usual, double now) {
    return MEMORY * usual + (1 - MEMORY) * now;
}

/* How far a twist shifts the middle of a view, in radians. */
static struct rm_vec3 view_shift(struct rm_twist twist, double depth) {
    return (struct rm_vec3){twist.angular.y + twist.linear.x / depth,
                            twist.linear.y / depth - twist.angular.x, 0};
}

static void learn_lens(const struct rm_placing *attempt, double depth,
                       struct rm_tracker_state *learnt) {
    struct rm_vec3 shift = view_shift(rm_pose_log(&attempt->match.target_from_source), depth);
    struct rm_vec3 further = view_shift(attempt->match.color_offset, depth);
    learnt->shifts[0] = LENS_MEMORY * learnt->shifts[0] + rm_vec3_dot(shift, shift);
    learnt->shifts[1] = LENS_MEMORY * learnt->shifts[1] + rm_vec3_dot(shift, further);
}

void rm_tracker_learn(const struct rm_scene_settings *settings, const struct rm_placing *attempt,
                      double depth, bool shows_shutter, struct rm_tracker_state *learnt) {
    const struct rm_rgbd_fit *match = &attempt->match;
    struct rm_sensor_noise assumed = settings->depth.camera.noise, *noise = &learnt->noise;
    if (attempt->fit >= 0) {
        learnt->fit = remembered(learnt->fit, attempt->fit);
        noise->floor = rescaled(noise->floor, match->largeness[0], LEAST_NOISE * assumed.floor,
                                MOST_NOISE * assumed.floor);
        noise->growth = rescaled(noise->growth, match->largeness[1], LEAST_NOISE * assumed.growth,
                                 MOST_NOISE * assumed.growth);
    }
    if (attempt->has_color) {
        learnt->correlation = remembered(learnt->correlation, fmax(match->correlation, 0));
        learnt->color_noise = rescaled(learnt->color_noise, match->largeness[2], 0.5, 30);
        learn_lens(attempt, depth, learnt);
        for (int i = 0; i < 2; i++) {
            double unit = i ? 1 : rm_lever(&settings->depth);
            double offset = sqrt(remembered(
                pow(learnt->color_offset[i], 2),
                pow(rm_vec3_length(i ? match->color_offset.angular : match->color_offset.linear),
                    2) /
                    3));
            learnt->color_offset[i] = unit * fmin(fmax(offset / unit, LEAST_COLOR_OFFSET),
                                                  i ? MOST_COLOR_TURN : MOST_COLOR_SHIFT);
        }
    }
    /* A rolling shutter bends a moving camera's frames in a way that no pose explains. Each frame's
     * evidence moves the estimate by its share of the recent frames' information. */
    if (!shows_shutter || !isnan(settings->shutter) || !(match->shutter_information > 0))
        return;
    learnt->shutter_information =
        MEMORY * learnt->shutter_information + match->shutter_information / match->matched;
    double change =
        match->shutter_pull / match->matched / (learnt->shutter_information + SHUTTER_INERTIA);
    learnt->shutter = fmin(fmax(learnt->shutter + change, 0), 1);
}
