/* How far a calibration can be trusted, and whether it shows that the rig has moved. */
#ifndef RM_CALIBRATION_VERDICT_H
#define RM_CALIBRATION_VERDICT_H

#include "compute/calibration/calibrate.h"
#include "compute/solve/verdict.h"

struct rm_calibration_judgement {
    enum rm_pose_verdict verdict;
    bool has_no_edges, has_few_edges, has_one_frame;
    bool is_unmatched;   /* too few patches agree */
    uint64_t odd_frames; /* a bit for each that disagrees with a pose that the others confirm */
    bool has_rival;      /* another pose fits nearly as well */
    bool is_loose;       /* halves of the frames, or of the picture, give different poses */
    bool is_too_far;     /* the answer is not clearly within the search's limits */
    bool has_wrong_focal_length;
};

struct rm_calibration_judgement rm_judge_calibration(const struct rm_calibration *result,
                                                     const struct rm_calibration_request *request);

enum rm_rig_movement { RM_RIG_UNMOVED, RM_RIG_MOVED, RM_RIG_UNKNOWN };

/* Whether the start is farther from the answer than that turn, in radians, or that shift. */
enum rm_rig_movement rm_judge_movement(const struct rm_calibration *result,
                                       const struct rm_calibration_judgement *judgement,
                                       double turn, double shift);

#endif
