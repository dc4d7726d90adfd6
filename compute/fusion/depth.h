/* A depth frame on the device. It lies on an ideal pinhole grid, whatever the sensor's lens, or
 * for a lidar on a spherical one. Its buffers are the task's scratch. */
#ifndef RM_FUSION_DEPTH_H
#define RM_FUSION_DEPTH_H

#include "compute/fusion/launch.h"
#include "compute/fusion/settings.h"

/* Each pixel's normal, NaN if it has none, and its depth, 0 if it has none. */
struct rm_surfels {
    struct rm_sensor camera;
    struct rm_buffer *pixels;
};

struct rm_depth_frame {
    const struct rm_depth_settings *settings;
    struct rm_sensor camera; /* its grid, with the sensor's noise */
    /* Unfiltered, and ranges on a spherical grid. 0 is no reading, or one that is masked or too
     * near; -1 is one beyond max_depth. */
    struct rm_buffer *metres;
    /* NULL, or a uchar4 a pixel: red, green, blue, and 255 if the colour is known, else 0. */
    struct rm_buffer *colors;
    struct rm_surfels levels[RM_MAX_LEVELS];
    struct rm_buffer *report;
    /* As of the last rm_depth_read_report. */
    struct fusion_report *reported;
    uint32_t valid_pixels, out_of_range_pixels;
};

/* The grid of the settings' own camera. */
struct rm_sensor rm_depth_camera(const struct rm_depth_settings *settings);
/* Whether a sensor's grid is other than its own pixels. */
bool rm_depth_is_resampled(const struct rm_depth_settings *settings,
                           const struct rm_sensor *sensor);

/* Gives a frame on that grid its buffers, with nothing in them. */
bool rm_depth_frame_new(struct rm_task *task, const struct rm_depth_settings *settings,
                        const struct rm_sensor *grid, struct rm_depth_frame *frame);

/* A sensor's pixels on the device. */
struct rm_readings {
    const struct rm_sensor *sensor;
    const struct rm_buffer *raw;
    enum rm_dtype dtype;          /* RM_UINT16 or RM_FLOAT32 */
    const struct rm_buffer *mask; /* a byte each, 0 to leave it out; or NULL */
};

bool rm_depth_convert_readings(struct rm_task *task, const struct rm_depth_settings *settings,
                               const struct rm_readings *readings, struct rm_depth_frame *frame);
/* The same for the settings' own camera, without a mask. */
bool rm_depth_convert(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_buffer *raw, enum rm_dtype dtype,
                      struct rm_depth_frame *frame);
/* Filters the frame and fills in its levels. */
bool rm_depth_build_pyramid(struct rm_task *task, struct rm_depth_frame *frame);
/* Uploads an image and does both. */
bool rm_depth_filter(struct rm_task *task, const struct rm_depth_settings *settings,
                     const struct rm_array *image, struct rm_depth_frame *frame);
/* Waits for all that is queued. */
bool rm_depth_read_report(struct rm_task *task, struct rm_depth_frame *frame);
/* The same in two halves, for a caller that waits for the device between them. */
bool rm_depth_ask_report(struct rm_task *task, struct rm_depth_frame *frame);
void rm_depth_count_readings(struct rm_depth_frame *frame);

#endif
