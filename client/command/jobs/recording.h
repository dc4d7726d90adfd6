/* A folder of depth frames: the TUM RGB-D layout, the 7-Scenes layout, or just images. */
#ifndef COMMAND_RECORDING_H
#define COMMAND_RECORDING_H

#include "client/command/common/session.h"

struct frame {
    const char *depth, *color; /* paths; `color` may be NULL */
    double timestamp;
    const double *pose; /* its own world_from_camera, 4x4; or NULL */
    /* Or the recording's poses just before and after it, which may be the same one. Each is a time,
     * then tx ty tz qx qy qz qw. */
    const double *stamped[2];
};

struct recording {
    const char *layout;
    struct frame *frames;
    size_t count;
    double intrinsics[4];          /* fx, fy, cx, cy */
    const char *intrinsics_source; /* NULL if they are unknown */
    unsigned width, height;        /* that the intrinsics are for, or 0 for any */
    double depth_scale;            /* units a metre */
};

bool read_recording(struct session *session, const char *folder, bool with_poses,
                    struct recording *recording);

#endif
