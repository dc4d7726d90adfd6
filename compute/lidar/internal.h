#ifndef RM_LIDAR_INTERNAL_H
#define RM_LIDAR_INTERNAL_H

#include "compute/lidar/lidar.h"
#include "compute/runtime/launch.h"

#define LIDAR_GROUP 128 /* of the kernels that take one point or pixel an item */

static inline size_t lidar_pixels(const struct rm_lidar_board *board) {
    return (size_t)board->view.width * (size_t)board->view.height;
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

/* For all but the tiny contest, which needs no upload. */
static inline bool lidar_send_few(struct rm_task *task, const struct rm_lidar_points *points) {
    return !points->few ||
           rm_write(task, points->records, 0, points->few, rm_buffer_size(points->records));
}

/* Clears the board and plays the contest, for a board whose points, view and lists are set. */
bool lidar_contest(struct rm_task *task, struct rm_lidar_board *board);

#endif
