/* A frame as a caller gives it, from a depth camera or a lidar, and its way onto the device. */
#ifndef RM_FUSION_FRAME_H
#define RM_FUSION_FRAME_H

#include "compute/fusion/depth.h"

struct rm_lidar_sweep;

/* A picture with a camera of its own. */
struct rm_photo {
    const uint8_t *pixels; /* RGB, at the camera's size */
    struct rm_sensor camera;
    struct rm_mat4 color_from_depth;
};

struct rm_frame {
    const struct rm_sensor *camera;    /* NULL for the scene's */
    struct rm_array depth;             /* RM_UINT16 or RM_FLOAT32, at the camera's size */
    const uint8_t *mask;               /* at that size, 0 where a pixel is left out; or NULL */
    const uint8_t *color;              /* RGB at that size, from that camera; or NULL */
    const struct rm_lidar_sweep *scan; /* in place of all four, or NULL */
    /* In place of `color`. A pixel takes its colour from the first that sees it. */
    const struct rm_photo *photos;
    size_t photo_count;

    const struct rm_mat4 *world_from_camera; /* or NULL */
    bool track;                              /* from that pose, rather than take it as given */
    /* For a rig's second and later cameras at one instant: the pose in the frame of that instant's
     * first camera, whose frame came before theirs. Else NULL. */
    const struct rm_mat4 *first_from_camera;
    double timestamp;
    uint64_t digest;
};

/* Uploads and converts a frame, applies its mask and registers its colour. It only queues work, so
 * the frame's pixels must stay as they are until the device has finished. */
bool rm_frame_prepare(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_frame *frame, struct rm_depth_frame *prepared);

#endif
