/* The images that frames are tracked on and that keyframes keep: depth and colour on one grid, of
 * about 320 x 240 pixels. kernels/tracking/types.h has their layout. */
#ifndef RM_TRACKING_RGBD_H
#define RM_TRACKING_RGBD_H

#include "compute/fusion/depth.h"
#include "compute/geometry/pose.h"
#include "kernels/tracking/types.h"

/* Its buffers are resident, and are never written again, so copies of a scene share them. */
struct rm_rgbd {
    struct rm_sensor camera;
    struct rm_buffer *words;
    struct rm_buffer *colors; /* or NULL */
};

struct rm_rgbd rm_rgbd_share(const struct rm_rgbd *image);
/* Leaves it empty. With a task, the buffers last until that has drained its queue. */
void rm_rgbd_drop(struct rm_task *task, struct rm_rgbd *image);
size_t rm_rgbd_bytes(const struct rm_rgbd *image);

/* How many times smaller each way than a frame's grid its image is. */
int rm_rgbd_reduction(const struct rm_sensor *grid, const struct rm_scene_settings *settings);

/* These fill in an image, which the caller drops even after a failure. */
bool rm_rgbd_from_frame(struct rm_task *task, const struct rm_depth_frame *frame, int reduction,
                        struct rm_rgbd *image);

/* A frame, as it relates to a keyframe. Its camera has the noise that was measured. */
struct rm_rgbd_sighting {
    const struct rm_rgbd *frame;
    struct rm_mat4 keyframe_from_frame;
    struct kernel_twist sweep; /* the camera's motion from the first row to the last */
};

/* A keyframe's next image, with the frame's depths averaged in. */
bool rm_rgbd_merge(struct rm_task *task, const struct rm_depth_settings *settings,
                   const struct rm_rgbd *keyframe, const struct rm_rgbd_sighting *sighting,
                   struct rm_rgbd *merged);
/* A new keyframe's first image. `before`, the keyframe that the frame was placed on or NULL, shows
 * what in it is moving. */
bool rm_rgbd_begin(struct rm_task *task, const struct rm_depth_settings *settings,
                   const struct rm_rgbd *before, const struct rm_rgbd_sighting *sighting,
                   struct rm_rgbd *begun);

/* A frame, in scratch, that can be fused. */
bool rm_rgbd_to_frame(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_rgbd *image, struct rm_depth_frame *frame);

struct tracking_filter rm_tracking_filter(const struct rm_depth_settings *settings);

static inline double rm_depth_step(const struct rm_depth_settings *settings) {
    return settings->max_depth / TRACKING_DEPTH_STEPS;
}

#endif
