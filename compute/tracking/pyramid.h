/* What alignment reads of an RGB-D image: its points, normals and greys at several sizes. */
#ifndef RM_TRACKING_PYRAMID_H
#define RM_TRACKING_PYRAMID_H

#include "compute/tracking/rgbd.h"

/* Each level has half the sides of the one before. Its own buffers are scratch, laid out as
 * kernels/tracking/levels.h says. */
struct rm_pyramid {
    int count;
    struct rm_sensor camera;                /* of the first level */
    const struct rm_buffer *words, *colors; /* the image's */
    struct rm_buffer *coarse, *surfels;
    struct rm_buffer *moving; /* what tracking_halve finds in a keyframe, or NULL */
    bool is_filled;
};

/* Makes room for at most `levels`, and for fewer of a tiny image. The noise decides how widely
 * normals are averaged. */
struct rm_pyramid rm_pyramid_of(struct rm_task *task, const struct rm_rgbd *image,
                                struct rm_sensor_noise noise, int levels);

/* Fills a keyframe's pyramid, which may be NULL, and a frame's unless it is filled. They share
 * their launches, which take most of a GPU's time here. A keyframe's with several levels gets
 * `moving`. */
bool rm_pyramids_fill(struct rm_task *task, const struct rm_depth_settings *settings,
                      struct rm_pyramid *keyframe, struct rm_pyramid *frame);

/* Of a depth frame that has its levels. It has no words or colours. */
struct rm_pyramid rm_pyramid_of_frame(struct rm_task *task, const struct rm_depth_frame *frame);

struct tracking_pyramid rm_kernel_pyramid(const struct rm_pyramid *pyramid);

#endif
