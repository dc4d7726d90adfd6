/* A folder of depth frames: as TUM RGB-D, 7-Scenes, Open3D, ScanNet or Replica lay it out, or just
 * images. */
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

struct intrinsics {
    const char *source; /* NULL if they are unknown */
    double fx, fy, cx, cy;
    double width, height; /* that they are for, or 0 for any */
};

struct recording {
    const char *layout;
    struct frame *frames;
    size_t count;
    struct intrinsics camera;
    struct intrinsics color_camera; /* known only where it sees something else than `camera` */
    double depth_scale;             /* units a metre */
    bool doubts_scale;              /* other tools write its layout too, in other units */
};

bool read_recording(struct session *session, const char *folder, bool with_poses,
                    struct recording *recording);

/* For the readers of layouts. */

/* `start` and `end` joined, if there is such a file; else NULL. */
const char *existing(struct session *session, const char *start, const char *end);
/* Frames are a thirtieth of a second apart until they get a timestamp. */
struct frame *add_frame(struct session *session, struct recording *recording, const char *depth);
/* Leaves out the frames that have no pose, with a warning that names `source`. */
bool keep_posed_frames(struct session *session, const char *source, struct recording *recording);

/* tum.c */
bool read_tum(struct session *session, const char *folder, bool with_poses,
              struct recording *recording);

#endif
