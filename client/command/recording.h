/* A folder of depth frames: the TUM RGB-D layout, the 7-Scenes layout, or just PNG files. */
#ifndef COMMAND_RECORDING_H
#define COMMAND_RECORDING_H

#include "client/command/session.h"

struct frame {
    const char *depth, *color; /* paths; `color` may be NULL */
    double timestamp;
    double pose[16]; /* world from camera: 16 numbers, or tx ty tz qx qy qz qw */
    size_t pose_size;
};

struct recording {
    const char *layout;
    struct frame *frames;
    size_t count;
    unsigned width, height;
    double intrinsics[4];          /* fx, fy, cx, cy */
    const char *intrinsics_source; /* NULL if they are unknown */
    double depth_scale;            /* units a metre */
};

bool read_recording(struct session *session, const char *folder, bool with_poses,
                    struct recording *recording);

#endif
