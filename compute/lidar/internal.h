#ifndef RM_LIDAR_INTERNAL_H
#define RM_LIDAR_INTERNAL_H

#include "compute/lidar/lidar.h"
#include "compute/runtime/slice.h"

#define LIDAR_GROUP 128 /* of the kernels that take one point or pixel an item */

static inline size_t lidar_pixels(const struct rm_lidar_zbuffer *zbuffer) {
    return (size_t)zbuffer->view.sensor.width * (size_t)zbuffer->view.sensor.height;
}

/* Scratch for an output, or NULL if it is not wanted. */
static inline struct rm_buffer *lidar_scratch_for(struct rm_task *task, const void *output,
                                                  size_t count, size_t size) {
    return output ? rm_scratch(task, count, size) : NULL;
}

static inline bool lidar_read_all(struct rm_task *task, const struct rm_buffer *buffer,
                                  void *output) {
    return output ? rm_read(task, buffer, 0, output, rm_buffer_size(buffer)) : rm_ok(task);
}

static inline bool lidar_read_image(struct rm_task *task, const struct rm_buffer *image,
                                    struct rm_image_sink *sink) {
    size_t count = rm_buffer_size(image) / sizeof(float);
    return sink ? rm_read_image(task, image, count, sink, 0) : rm_ok(task);
}

static inline struct rm_buffer *lidar_zeros(struct rm_task *task, size_t words) {
    struct rm_buffer *buffer = rm_scratch(task, words, sizeof(uint32_t));
    return rm_fill(task, buffer, 0, words * sizeof(uint32_t), 0) ? buffer : NULL;
}

/* Uploads inline records, for the kernels that read them from the buffer. */
static inline bool lidar_upload_inline(struct rm_task *task, const struct rm_lidar_points *points) {
    return !points->inline_records || rm_write(task, points->records, 0, points->inline_records,
                                               rm_buffer_size(points->records));
}

struct rm_lidar_zbuffer lidar_new_zbuffer(const struct rm_lidar_points *points,
                                          const struct rm_lidar_camera *mounted,
                                          struct rm_depth_range depths);
/* Clears and fills a z-buffer whose points, view and lists are set. */
bool lidar_rasterize(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer);
/* The same with only some of its points. */
bool lidar_rasterize_span(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer,
                          struct lidar_span span);
/* For the kernels that give each group a run of points. */
struct rm_slice lidar_point_slices(const struct rm_task *task, size_t points, double steps);
struct rm_grid lidar_point_groups(const struct rm_task *task, size_t points);

/* rm_lidar_occlude under a rule. A second call adds to the first one's cover. */
bool lidar_occlude(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer, double max_gap,
                   double margin, struct lidar_cover_rule rule);

#endif
