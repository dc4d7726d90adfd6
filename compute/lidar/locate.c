/* The outputs that have a value for each point. */
#include "compute/lidar/internal.h"

bool rm_lidar_colors_start(struct rm_task *task, const struct rm_lidar_points *points,
                           struct rm_lidar_colors *colors) {
    size_t count = points->layout.count;
    colors->colors = lidar_zeros(task, rm_divide_up(count * 3, sizeof(uint32_t)));
    colors->best_facing = lidar_zeros(task, count);
    return rm_ok(task);
}

struct rm_buffer *rm_lidar_paint_start(struct rm_task *task, const struct rm_lidar_points *points) {
    return lidar_zeros(task,
                       points->layout.count * sizeof(struct lidar_paint_source) / sizeof(uint32_t));
}

bool rm_lidar_locate(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer, double margin,
                     struct rm_point_outputs outputs) {
    bool colours = outputs.colors && outputs.photo;
    if (!outputs.uv && !outputs.visible && !colours && !outputs.paint.id)
        return rm_ok(task);
    const struct rm_lidar_points *points = zbuffer->points;
    size_t count = points->layout.count;
    struct rm_buffer *uv = lidar_scratch_for(task, outputs.uv, count, 2 * sizeof(float));
    struct rm_buffer *visible = lidar_scratch_for(task, outputs.visible, count, 1);
    struct rm_buffer *photo =
        colours ? rm_upload(task, outputs.photo, lidar_pixels(zbuffer), 3) : NULL;
    struct rm_lidar_colors colors = colours ? *outputs.colors : (struct rm_lidar_colors){0};
    return RM_LAUNCH(task, "lidar_locate", rm_grid1(count, LIDAR_GROUP), RM_BUFFER(points->records),
                     RM_VALUE(points->layout), RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys),
                     RM_BUFFER(zbuffer->cover), RM_BUFFER(zbuffer->moved), RM_FLOAT(margin),
                     RM_BUFFER(uv), RM_BUFFER(visible), RM_BUFFER(photo),
                     RM_BUFFER(colors.best_facing), RM_BUFFER(colors.colors),
                     RM_VALUE(outputs.paint), RM_BUFFER(outputs.paint_sources)) &&
           lidar_read_all(task, uv, outputs.uv) && lidar_read_all(task, visible, outputs.visible);
}
