/* A folder of lidar sweeps: a drive of KITTI's raw data, a sequence of its odometry set, or just
 * clouds. */
#ifndef COMMAND_KITTI_H
#define COMMAND_KITTI_H

#include "client/command/common/session.h"

struct kitti_frame {
    const char *name;           /* of the sweep's file, without its folder and ending */
    const char *points, *photo; /* paths; `photo` may be NULL */
    /* Seconds, of both. The lidar triggers KITTI's cameras as it faces forward; their own stamps
     * are 10 to 17 ms later, and differ between cameras that share the trigger. */
    double time;
    double world_from_lidar[12];
};

struct kitti_drive {
    const char *layout;
    struct kitti_frame *frames;
    size_t count, listed; /* of the frames that were asked for, and of all in the folder */
    bool has_poses;
    /* Raw sweeps turn clockwise in this many seconds. 0 for those that need no correction. */
    double turn_seconds;
    struct inputs calibration; /* its files, as `calibration` parts; there may be none */
    const char *select;        /* the camera's name in them */
};

struct kitti_choice {
    int camera;         /* KITTI's number, 0 to 3 */
    size_t most_frames; /* the first so many */
    bool own_poses;     /* whether to read the folder's, if it has any */
    const char *poses;  /* a file with a 3x4 world_from_lidar on each line, or NULL */
};

bool read_kitti(struct session *session, const char *folder, struct kitti_choice choice,
                struct kitti_drive *drive);
/* The ending that marks a file as a sweep, or NULL. */
const char *sweep_ending(const char *path);

#endif
