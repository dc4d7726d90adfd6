#include "compute/calibration/verdict.h"

/* Shares of the patches that stay where the answer puts them. By chance, about 0.05 do. */
#define GOOD_AGREEMENT 0.2
#define LEAST_AGREEMENT 0.1
/* A search can please this many patches of any photo, so their votes do not count. */
#define FREE_VOTES 3
#define LEAST_PATCHES 12
#define MOST_RIVAL_SHARE 0.85
#define MOST_TURN_DEGREES 0.35
#define MOST_SHIFT_M 0.1
#define MOST_FOCAL_CHANGE 0.007 /* at a range of 15 m, it looks like that shift */

static double length_of(const double vector[3]) {
    return rm_vec3_length((struct rm_vec3){vector[0], vector[1], vector[2]});
}

/* Frames that do not match, and whose votes are three deviations under what `share` would give. */
static uint64_t find_odd_frames(const struct rm_calibration *result, size_t frames, double share) {
    uint64_t odd = 0;
    for (size_t i = 0; i < frames; i++) {
        double voters = (double)result->voters[i], votes = (double)result->votes[i];
        if (votes < LEAST_AGREEMENT * voters &&
            share * voters - votes > 3 * sqrt(voters * share * (1 - share)))
            odd |= (uint64_t)1 << i;
    }
    return odd;
}

/* The length of a change, plus that many of its deviations in its own direction. */
static double length_with(struct rm_vec3 change, double times, const double deviations[3]) {
    double length = rm_vec3_length(change);
    double scaled[] = {change.x * deviations[0], change.y * deviations[1],
                       change.z * deviations[2]};
    return length > 0 ? length + times * length_of(scaled) / length : 0;
}

struct rm_calibration_judgement rm_judge_calibration(const struct rm_calibration *result,
                                                     const struct rm_calibration_request *request) {
    size_t frames = request->frames;
    double voters = 0, votes = 0, edges = 0;
    size_t seen = 0;
    for (size_t i = 0; i < frames; i++) {
        voters += (double)result->voters[i];
        votes += (double)result->votes[i];
        seen += result->voters[i] > 0;
        edges += (double)result->edges[i];
    }
    double agreement = (votes - FREE_VOTES) / fmax(voters, 1);
    struct rm_calibration_judgement judgement = {
        .has_wrong_focal_length = fabs(result->focal_change) > MOST_FOCAL_CHANGE};
    const struct rm_correction *change = &result->found.correction;
    judgement.is_too_far =
        length_with(change->turn, 1, result->turn_deviations) > request->limits.turn ||
        length_with(change->shift, 1, result->shift_deviations) > request->limits.shift;
    judgement.has_no_edges = edges == 0;
    judgement.has_few_edges = edges < LEAST_PATCHES * CALIBRATION_PATCH_EDGES;
    judgement.has_one_frame = seen == 1;
    judgement.is_unmatched = agreement < GOOD_AGREEMENT;
    judgement.odd_frames = find_odd_frames(result, frames, fmax(agreement, 0));
    judgement.has_rival = result->found.rival_share > MOST_RIVAL_SHARE;
    judgement.is_loose = length_of(result->turn_deviations) > rm_radians(MOST_TURN_DEGREES) ||
                         length_of(result->shift_deviations) > MOST_SHIFT_M;
    bool has_doubt = judgement.has_few_edges || judgement.has_one_frame || judgement.is_unmatched ||
                     judgement.has_rival || judgement.is_loose || judgement.is_too_far ||
                     judgement.has_wrong_focal_length;
    bool is_lost = agreement < LEAST_AGREEMENT || (judgement.is_unmatched && judgement.has_rival);
    judgement.verdict = is_lost ? RM_POSE_FAILED : has_doubt ? RM_POSE_DOUBTFUL : RM_POSE_GOOD;
    return judgement;
}

enum rm_rig_movement rm_judge_movement(const struct rm_calibration *result,
                                       const struct rm_calibration_judgement *judgement,
                                       double turn, double shift) {
    if (judgement->is_unmatched || judgement->has_rival)
        return RM_RIG_UNKNOWN;
    /* A doubtful answer shows a move only if that is far beyond its uncertainty. */
    bool is_good = judgement->verdict == RM_POSE_GOOD;
    double margin = is_good ? 0 : 2;
    const struct rm_correction *change = &result->found.correction;
    if (length_with(change->turn, -margin, result->turn_deviations) > turn ||
        length_with(change->shift, -margin, result->shift_deviations) > shift)
        return RM_RIG_MOVED;
    return is_good ? RM_RIG_UNMOVED : RM_RIG_UNKNOWN;
}
