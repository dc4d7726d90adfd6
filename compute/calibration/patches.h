/* The edges of all sweeps, as the device takes them. */
#ifndef RM_CALIBRATION_PATCHES_H
#define RM_CALIBRATION_PATCHES_H

#include "compute/calibration/calibrate.h"
#include "compute/calibration/scan.h"
#include "kernels/calibration/types.h"

#define RM_MOST_FRAME_PATCHES 24

struct rm_patches {
    struct calibration_patch *items; /* frame by frame */
    size_t count;
    size_t edges[RM_CALIBRATION_MAX_FRAMES];
    float steps[RM_CALIBRATION_MAX_FRAMES][2]; /* as a struct rm_polar_scan's */
};

/* Works on the host, with the frames shared among its cores. */
bool rm_make_patches(struct rm_task *task, const struct rm_calibration_request *request,
                     const struct rm_scan_view *view, struct rm_patches *patches);

#endif
