/* Checks of a found correction that do not rest on its score. */
#ifndef RM_CALIBRATION_EVIDENCE_H
#define RM_CALIBRATION_EVIDENCE_H

#include "compute/calibration/patches.h"

/* Lets each patch shift by itself, and counts those that stay. Sets `voters` and `votes`. */
bool rm_poll_patches(struct rm_task *task, const struct rm_match *match,
                     const struct rm_patches *patches, struct rm_calibration *result);

/* Solves again from halves of the frames and of the picture, and sets the deviations from their
 * scatter. */
bool rm_compare_halves(struct rm_task *task, const struct rm_match *match,
                       struct rm_search_limits limits, struct rm_calibration *result);

/* Widens the deviations by the errors that no halves can show. */
void rm_allow_for_shared_errors(const struct rm_scan_view *view, const struct rm_patches *patches,
                                struct rm_calibration *result);

/* Solves again with the focal length free. If that fits clearly better, it sets `focal_change`,
 * and widens the deviation along the view by how far the pose then moves. */
bool rm_check_focal_length(struct rm_task *task, const struct rm_match *match,
                           struct rm_search_limits limits, struct rm_calibration *result);

#endif
