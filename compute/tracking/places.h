/* Recognising places: which keyframes look like a frame, and where that would put its camera. */
#ifndef RM_TRACKING_PLACES_H
#define RM_TRACKING_PLACES_H

#include "compute/tracking/history.h"

#define RM_MAX_RECOVERY_TRIES 16

/* A view's place, in scratch and in the task's memory. */
struct rm_place {
    struct rm_sensor camera;
    struct rm_buffer *buffer;
    const struct tracking_place *host;
    size_t feature_count;
    double depth; /* the median */
};

/* Colour counts if the pyramid has it on two levels. Waits for the device. */
bool rm_place_describe(struct rm_task *task, const struct rm_depth_settings *settings,
                       const struct rm_rgbd *image, const struct rm_pyramid *pyramid,
                       struct rm_place *place);

/* Two views' points, each in its camera's frame. */
struct rm_point_pair {
    struct rm_vec3 own, other;
};

struct rm_suggestion {
    uint32_t keyframe;
    struct rm_mat4 keyframe_from_camera;
    /* The corners that matched and agree on that pose; none if depth alone suggested it. */
    const struct rm_point_pair *pairs;
    size_t pair_count;
};

/* Both give at most `wanted` suggestions from among those keyframes, best first, and how many. */
size_t rm_places_by_corners(struct rm_task *task, const struct rm_history *history,
                            const struct rm_place *place, const uint32_t *keyframes, size_t count,
                            size_t wanted, struct rm_suggestion *suggestions);
size_t rm_places_by_shape(struct rm_task *task, const struct rm_history *history,
                          const struct rm_place *place, const uint32_t *keyframes, size_t count,
                          size_t wanted, struct rm_suggestion *suggestions);

#endif
