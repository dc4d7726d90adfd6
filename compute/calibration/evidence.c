#include "compute/calibration/evidence.h"

/* A patch may shift by this many steps each way, and stays if it takes at most STAYS_WITHIN. */
#define POLL_STEPS 10
#define POLL_SIDE (2 * POLL_STEPS + 1)
#define STAYS_WITHIN 2

/* Errors that all halves share: those of a lidar's own calibration, and that of an edge which may
 * lie anywhere within its step. */
#define SHARED_STEPS 0.29 /* the root of 1/12 */
#define SHARED_TURN_DEGREES 0.07
#define SHARED_SHIFT_M 0.02

/* One more unknown raises any score a little, so it must raise it by this share. */
#define ZOOM_MUST_GAIN 0.04

bool rm_poll_patches(struct rm_task *task, const struct rm_match *match,
                     const struct rm_patches *patches, struct rm_calibration *result) {
    enum { SHIFTS = POLL_SIDE * POLL_SIDE };
    struct rm_correction *shifted = rm_alloc(task, SHIFTS, sizeof *shifted);
    float *scores = rm_alloc(task, patches->count * SHIFTS, sizeof *scores);
    if (!rm_ok(task))
        return false;
    double step = rm_pixel_angle(&match->maps.cameras[0]);
    bool stays[SHIFTS];
    for (int i = 0; i < SHIFTS; i++) {
        int x = i % POLL_SIDE - POLL_STEPS, y = i / POLL_SIDE - POLL_STEPS;
        shifted[i] = result->found.correction;
        shifted[i].turn.x += x * step;
        shifted[i].turn.y += y * step;
        stays[i] = x * x + y * y <= STAYS_WITHIN * STAYS_WITHIN;
    }
    struct rm_match_scope scope = {.level = 0};
    if (!rm_match_patches(task, match, scope, shifted, SHIFTS, scores))
        return false;
    for (size_t patch = 0; patch < patches->count; patch++, scores += SHIFTS) {
        float best[2] = {0, 0}; /* of shifts that leave, and that stay */
        for (int i = 0; i < SHIFTS; i++)
            best[stays[i]] = RM_MAX(best[stays[i]], scores[i]);
        uint32_t frame = patches->items[patch].frame;
        result->voters[frame] += scores[SHIFTS / 2] != 0;
        result->votes[frame] += scores[SHIFTS / 2] != 0 && best[1] > best[0];
    }
    return true;
}

/* Mean squares of how far the answers of halves are from that of the whole. */
struct scatter {
    double turns[3], shifts[3];
};

static void add_squares(double sums[3], struct rm_vec3 vector, double weight) {
    sums[0] += weight * vector.x * vector.x;
    sums[1] += weight * vector.y * vector.y;
    sums[2] += weight * vector.z * vector.z;
}

static struct scatter scatter_of(const struct rm_correction *whole,
                                 const struct rm_correction *halves, size_t count) {
    struct scatter scatter = {0};
    for (size_t i = 0; i < count; i++) {
        add_squares(scatter.turns, rm_vec3_subtract(halves[i].turn, whole->turn),
                    1 / (double)count);
        add_squares(scatter.shifts, rm_vec3_subtract(halves[i].shift, whole->shift),
                    1 / (double)count);
    }
    return scatter;
}

/* Alternate frames, and then the first and the last. Frames without patches are not counted. */
static size_t halve_frames(const struct rm_calibration *result, struct rm_patch_set halves[4]) {
    size_t frames[RM_CALIBRATION_MAX_FRAMES], count = 0;
    for (size_t i = 0; i < RM_CALIBRATION_MAX_FRAMES; i++)
        if (result->voters[i])
            frames[count++] = i;
    for (size_t i = 0; i < 4; i++)
        halves[i] = (struct rm_patch_set){0, UINT32_MAX};
    for (size_t i = 0; i < count; i++) {
        halves[i % 2].frames |= (uint64_t)1 << frames[i];
        halves[2 + (2 * i >= count)].frames |= (uint64_t)1 << frames[i];
    }
    return count < 2 ? 0 : count == 2 ? 2 : 4;
}

/* A half's answer varies about the whole's as much as the whole's does about the truth. Frames of
 * one place repeat each other's errors, and so do the parts of one frame, so both are halved, and
 * the wider scatter counts. */
bool rm_compare_halves(struct rm_task *task, const struct rm_match *match,
                       struct rm_search_limits limits, struct rm_calibration *result) {
    enum { OF_PICTURES = 6 };
    struct rm_patch_set sets[RM_MOST_SEARCHES] = {{UINT64_MAX, 0x3333}, {UINT64_MAX, 0xCCCC},
                                                  {UINT64_MAX, 0x0F0F}, {UINT64_MAX, 0xF0F0},
                                                  {UINT64_MAX, 0x3C3C}, {UINT64_MAX, 0xC3C3}};
    size_t of_frames = halve_frames(result, sets + OF_PICTURES);
    const struct rm_correction *whole = &result->found.correction;
    struct rm_correction halves[RM_MOST_SEARCHES];
    if (!rm_search_subsets(task, match, limits, whole, sets, OF_PICTURES + of_frames, halves))
        return false;
    struct scatter a = scatter_of(whole, halves, OF_PICTURES);
    struct scatter b = scatter_of(whole, halves + OF_PICTURES, of_frames);
    for (int axis = 0; axis < 3; axis++) {
        result->turn_deviations[axis] = sqrt(fmax(a.turns[axis], b.turns[axis]));
        result->shift_deviations[axis] = sqrt(fmax(a.shifts[axis], b.shifts[axis]));
    }
    return rm_ok(task);
}

void rm_allow_for_shared_errors(const struct rm_scan_view *view, const struct rm_patches *patches,
                                struct rm_calibration *result) {
    double steps[2] = {0, 0};
    for (size_t i = 0; i < patches->count; i++)
        for (int way = 0; way < 2; way++)
            steps[way] += patches->steps[patches->items[i].frame][way] / (double)patches->count;
    const struct rm_vec3 axes[] = {view->up, view->left, view->ahead};
    const double coarseness[] = {steps[0], steps[1], 0};
    double turns[3] = {0};
    for (int i = 0; i < 3; i++) {
        double error = fmax(SHARED_STEPS * coarseness[i], rm_radians(SHARED_TURN_DEGREES));
        add_squares(turns, rm_mat4_direction(&result->camera_from_lidar, axes[i]), error * error);
    }
    for (int axis = 0; axis < 3; axis++) {
        result->turn_deviations[axis] = hypot(result->turn_deviations[axis], sqrt(turns[axis]));
        result->shift_deviations[axis] = hypot(result->shift_deviations[axis], SHARED_SHIFT_M);
    }
}

bool rm_check_focal_length(struct rm_task *task, const struct rm_match *match,
                           struct rm_search_limits limits, struct rm_calibration *result) {
    struct rm_correction zoomed;
    double gain;
    if (!rm_search_zoom(task, match, limits, &result->found, &zoomed, &gain))
        return false;
    double along_view = zoomed.shift.z - result->found.correction.shift.z;
    if (gain > ZOOM_MUST_GAIN) {
        result->focal_change = zoomed.zoom;
        result->shift_deviations[2] = hypot(result->shift_deviations[2], along_view);
    }
    return true;
}
