/* What looks at a pixel's surroundings: the occlusion filter, dense depth and the overlay. */
#include "compute/lidar/internal.h"
#include "compute/runtime/slice.h"

/* Bounds the work at a pixel, whatever the focal length. */
#define MAX_REACH_PIXELS 160
#define PIXEL_STEPS 64

static int reach_of(const struct lidar_view *view, double angle) {
    double focal = fmaxf(fabsf(view->sensor.fx), fabsf(view->sensor.fy));
    return (int)fmin(ceil(focal * angle), MAX_REACH_PIXELS);
}

static struct rm_grid pixel_grid(const struct rm_lidar_zbuffer *zbuffer) {
    return rm_grid2(zbuffer->view.sensor.width, zbuffer->view.sensor.height, LIDAR_TILE_WIDTH,
                    LIDAR_TILE_HEIGHT);
}

bool rm_lidar_occlude(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer, double max_gap,
                      double margin) {
    return lidar_occlude(task, zbuffer, max_gap, margin, (struct lidar_cover_rule){0});
}

bool lidar_occlude(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer, double max_gap,
                   double margin, struct lidar_cover_rule rule) {
    const struct rm_lidar_points *points = zbuffer->points;
    /* The same camera, moved to the origin of the cloud. */
    struct lidar_view from_lidar = zbuffer->view;
    for (int axis = 0; axis < 3; axis++) {
        from_lidar.placement.target_from_pivot.m[4 * axis + 3] = 0;
        from_lidar.placement.pivot[axis] = 0;
    }
    struct rm_buffer *places = rm_scratch(task, lidar_pixels(zbuffer), 4 * sizeof(float));
    zbuffer->listed = false;
    if (!zbuffer->cover)
        zbuffer->cover = lidar_zeros(task, lidar_pixels(zbuffer));
    return RM_LAUNCH(task, "lidar_parallax", rm_grid1(lidar_pixels(zbuffer), LIDAR_GROUP),
                     RM_BUFFER(points->records), RM_VALUE(points->layout), RM_VALUE(zbuffer->view),
                     RM_VALUE(from_lidar), RM_BUFFER(zbuffer->keys), RM_BUFFER(places)) &&
           RM_LAUNCH_SLICED(task, "lidar_cover", pixel_grid(zbuffer), rm_whole_job(PIXEL_STEPS),
                            RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys),
                            RM_INT(reach_of(&zbuffer->view, max_gap)), RM_VALUE(rule),
                            RM_BUFFER(places), RM_BUFFER(zbuffer->cover)) &&
           RM_LAUNCH(task, "lidar_occlude", rm_grid1(lidar_pixels(zbuffer), LIDAR_GROUP),
                     RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys), RM_BUFFER(zbuffer->cover),
                     RM_FLOAT(margin));
}

bool rm_lidar_densify(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer, double max_gap,
                      double min_camera_height, struct rm_image_sink *dense_depth) {
    struct rm_buffer *row_neighbours = rm_scratch(task, lidar_pixels(zbuffer), 2 * sizeof(int16_t));
    struct rm_buffer *dense = rm_scratch(task, lidar_pixels(zbuffer), sizeof(float));
    return RM_LAUNCH(task, "lidar_row_neighbours", rm_grid1(zbuffer->view.sensor.height, 32),
                     RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys),
                     RM_BUFFER(row_neighbours)) &&
           RM_LAUNCH_SLICED(task, "lidar_densify", pixel_grid(zbuffer), rm_whole_job(PIXEL_STEPS),
                            RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys),
                            RM_INT(reach_of(&zbuffer->view, max_gap)), RM_FLOAT(min_camera_height),
                            RM_BUFFER(row_neighbours), RM_BUFFER(dense)) &&
           lidar_read_image(task, dense, dense_depth);
}

bool rm_lidar_overlay(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                      const uint8_t *photo, struct rm_overlay_style style, uint8_t *overlay) {
    size_t bytes = lidar_pixels(zbuffer) * 3;
    struct rm_buffer *picture = photo ? rm_upload(task, photo, bytes, 1)
                                      : lidar_zeros(task, rm_divide_up(bytes, sizeof(uint32_t)));
    return RM_LAUNCH_SLICED(task, "lidar_overlay", pixel_grid(zbuffer), rm_whole_job(PIXEL_STEPS),
                            RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys), RM_INT(style.radius),
                            RM_FLOAT(style.depths.min), RM_FLOAT(style.depths.max),
                            RM_BUFFER(picture)) &&
           rm_read(task, picture, 0, overlay, bytes);
}
