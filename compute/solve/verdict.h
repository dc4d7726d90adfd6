/* How far an estimated pose can be trusted, from worst to best. */
#ifndef RM_SOLVE_VERDICT_H
#define RM_SOLVE_VERDICT_H

enum rm_pose_verdict { RM_POSE_FAILED, RM_POSE_DOUBTFUL, RM_POSE_GOOD };

static inline const char *rm_verdict_name(enum rm_pose_verdict verdict) {
    return verdict == RM_POSE_GOOD ? "good" : verdict == RM_POSE_DOUBTFUL ? "doubtful" : "failed";
}

#endif
