/* When and from where each camera of a request looks at a drive. */
#ifndef API_DRIVE_FRAMES_H
#define API_DRIVE_FRAMES_H

#include "api/drive/internal.h"

extern const struct api_param drive_frame_params[];

struct drive_frame {
    double time;
    size_t own; /* the sweep nearest in time */
    struct rm_mat4 world_from_lidar;
};

/* The number that each camera has: that of the longest list of sweeps or timestamps, or 1. */
size_t drive_frame_count(const json_t *params);
/* [cameras, frames], or NULL. */
struct drive_frame *drive_read_frames(struct api_job *job, const struct lidar_rig *rig);

#endif
