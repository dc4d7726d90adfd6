/* Lidar projection. Points go to the device once; for each view they are rasterized into a
 * z-buffer. Every output is read from that z-buffer, so all show the same point at a pixel:
 *
 *   rm_lidar_upload, then for each view: rm_lidar_project, any outputs, rm_lidar_collect.
 *
 * Calls only queue work. Outputs are in host memory once rm_lidar_collect returns. */
#ifndef RM_LIDAR_H
#define RM_LIDAR_H

#include "compute/geometry/sensor.h"
#include "compute/geometry/upload.h"
#include "compute/runtime/narrow.h"
#include "kernels/lidar/types.h"

struct rm_lidar_sweep {
    struct rm_cloud cloud;
    /* If the cloud has times, the twist moves each point to where it is seen from at `time`. */
    struct rm_twist twist; /* m/s and rad/s */
    double time;
    const struct rm_mat4 *lidar_from_sweep; /* applied after that; NULL for the identity */
    /* Its points are not in the lidar's frame, where (0, 0, 0) marks a beam with no return. Those
     * become NaN in any other sweep that is moved or joined. */
    bool is_in_world;
    /* If not NULL, the cloud's records and times are on the device already. It needs a pose. */
    struct rm_buffer *resident_records, *resident_times;
};

/* On the device. Points are numbered through all the sweeps. */
struct rm_lidar_points {
    struct rm_buffer *records;
    struct kernel_records layout;
    struct rm_vec3 origin;
    size_t rows;
    /* If not NULL, the records are so few that they travel as a kernel's argument. */
    const void *inline_records;
};

bool rm_lidar_upload(struct rm_task *task, const struct rm_lidar_sweep *sweeps, size_t count,
                     struct rm_lidar_points *points);
/* [count, 3], origin added: float32, or float64 if the origin is not 0. Waits for the device. */
bool rm_lidar_vertices(struct rm_task *task, const struct rm_lidar_points *points,
                       struct rm_array *vertices);

struct rm_lidar_camera {
    struct rm_sensor camera;
    struct rm_mat4 camera_from_lidar;
};

/* Points with min < depth <= max are kept. */
struct rm_depth_range {
    double min, max;
};

struct rm_lidar_zbuffer {
    const struct rm_lidar_points *points;
    struct lidar_view view;
    unsigned lists; /* a bit for each enum lidar_list to make */
    bool listed;    /* they are made already */
    struct rm_buffer *keys;
    struct rm_buffer *cover;   /* after rm_lidar_occlude */
    struct rm_buffer *moved;   /* after rm_lidar_project_accumulated: a byte a point */
    struct rm_buffer *density; /* of a top view: uint32 points on each pixel */
};

bool rm_lidar_project(struct rm_task *task, const struct rm_lidar_points *points,
                      const struct rm_lidar_camera *camera, struct rm_depth_range depths,
                      unsigned lists, struct rm_lidar_zbuffer *zbuffer);

/* Depth is range. Columns run clockwise from straight behind, and rows down from max_elevation. */
struct rm_lidar_sphere {
    int width, height;
    double min_elevation, max_elevation; /* radians, at the image's edges */
};
struct rm_lidar_camera rm_lidar_sphere_camera(const struct rm_lidar_sphere *sphere);
bool rm_lidar_range(struct rm_task *task, const struct rm_lidar_points *points,
                    const struct rm_lidar_sphere *sphere, struct rm_depth_range ranges,
                    struct rm_lidar_zbuffer *zbuffer);

/* The highest point wins, and depth reads as its height. Rows run down from max.x, and columns
 * right from max.y. */
struct rm_lidar_top {
    int width, height;
    double cell_size, min_z;
    struct rm_vec3 max;
};
bool rm_lidar_top(struct rm_task *task, const struct rm_lidar_points *points,
                  const struct rm_lidar_top *top, struct rm_lidar_zbuffer *zbuffer);

/* Empties the pixels that lie behind a nearer surface by more than `margin` times its depth.
 * Points of one surface are at most `max_gap` radians apart. Call it before any output. */
bool rm_lidar_occlude(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer, double max_gap,
                      double margin);

/* The depths as float32 scratch, 0 where empty, for a caller that goes on with them on the device.
 */
struct rm_buffer *rm_lidar_depth_buffer(struct rm_task *task,
                                        const struct rm_lidar_zbuffer *zbuffer);

/* Each output below may be NULL. */
bool rm_lidar_images(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                     struct rm_image_sink *depth, struct rm_image_sink *intensity, int32_t *index);

struct rm_autoware_images {
    struct rm_image_sink *distance_cm, *min_height, *max_height;
};
bool rm_lidar_autoware(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                       const struct rm_mat4 *camera_from_lidar, struct rm_autoware_images images);

/* Pixels farther than `max_gap` radians from every point stay 0. Ground that is at least
 * `min_camera_height` below the camera counts as one surface. */
bool rm_lidar_densify(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer, double max_gap,
                      double min_camera_height, struct rm_image_sink *dense_depth);

struct rm_overlay_style {
    int radius;                   /* pixels */
    struct rm_depth_range depths; /* drawn red and blue */
};
/* Both pictures are uint8 [h, w, 3]. With no photo the ground is black. */
bool rm_lidar_overlay(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                      const uint8_t *photo, struct rm_overlay_style style, uint8_t *overlay);

/* The points' colours so far, over several cameras: uint8 [count, 3], black until one sees them. */
struct rm_lidar_colors {
    struct rm_buffer *colors, *best_facing;
};
bool rm_lidar_colors_start(struct rm_task *task, const struct rm_lidar_points *points,
                           struct rm_lidar_colors *colors);

/* A struct lidar_paint_source for each point. */
struct rm_buffer *rm_lidar_paint_start(struct rm_task *task, const struct rm_lidar_points *points);

struct rm_point_outputs {
    float *uv;        /* [count, 2] */
    uint8_t *visible; /* in the image, and not behind its pixel's surface by more than the margin */
    const struct rm_lidar_colors *colors;
    const uint8_t *photo; /* to take colours from */
    /* With an array, each point's source is kept up to date, as its colour is. */
    struct rm_buffer *paint_sources;
    struct lidar_paint_array paint;
};
bool rm_lidar_locate(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer, double margin,
                     struct rm_point_outputs outputs);

struct rm_lidar_result {
    size_t status_counts[LIDAR_STATUSES];
    size_t filled_pixels;
    int min_row, max_row;     /* -1 if no pixel is filled */
    void *lists[LIDAR_LISTS]; /* filled_pixels 32-bit values each, in the task's memory */
};
bool rm_lidar_collect(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                      struct rm_lidar_result *result);

#endif
