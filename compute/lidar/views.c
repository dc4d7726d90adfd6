/* The three kinds of view: a camera, a sphere around the lidar, and the ground from above. */
#include "compute/lidar/internal.h"

#include <float.h>

struct rm_lidar_zbuffer lidar_new_zbuffer(const struct rm_lidar_points *points,
                                          const struct rm_lidar_camera *mounted,
                                          struct rm_depth_range depths) {
    struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&mounted->camera_from_lidar);
    return (struct rm_lidar_zbuffer){
        .points = points,
        .view = {.placement = rm_cloud_placement(points->origin, &mounted->camera_from_lidar,
                                                 rm_mat4_column(&lidar_from_camera, 3)),
                 .sensor = rm_kernel_sensor(&mounted->camera),
                 .min_depth = (float)fmax(depths.min, -FLT_MAX),
                 .max_depth = (float)fmin(depths.max, FLT_MAX)}};
}

bool rm_lidar_project(struct rm_task *task, const struct rm_lidar_points *points,
                      const struct rm_lidar_camera *mounted, struct rm_depth_range depths,
                      unsigned lists, struct rm_lidar_zbuffer *zbuffer) {
    *zbuffer = lidar_new_zbuffer(points, mounted, depths);
    zbuffer->lists = lists;
    return lidar_rasterize(task, zbuffer);
}

struct rm_lidar_camera rm_lidar_sphere_camera(const struct rm_lidar_sphere *sphere) {
    double rows_a_radian = sphere->height / (sphere->max_elevation - sphere->min_elevation);
    return (struct rm_lidar_camera){
        .camera = {sphere->width, sphere->height, .fx = sphere->width / (2 * M_PI),
                   .fy = rows_a_radian, .cx = sphere->width / 2.0 - 0.5,
                   .cy = sphere->max_elevation * rows_a_radian - 0.5, .model = SENSOR_SPHERICAL},
        .camera_from_lidar = {{{0, -1, 0, 0}, {0, 0, -1, 0}, {1, 0, 0, 0}, {0, 0, 0, 1}}}};
}

bool rm_lidar_range(struct rm_task *task, const struct rm_lidar_points *points,
                    const struct rm_lidar_sphere *sphere, struct rm_depth_range ranges,
                    struct rm_lidar_zbuffer *zbuffer) {
    struct rm_lidar_camera upright = rm_lidar_sphere_camera(sphere);
    return rm_lidar_project(task, points, &upright, ranges, 0, zbuffer);
}

bool rm_lidar_top(struct rm_task *task, const struct rm_lidar_points *points,
                  const struct rm_lidar_top *top, struct rm_lidar_zbuffer *zbuffer) {
    /* The view looks down from z = 0, so depth is minus the height. Both bounds are inclusive. */
    struct rm_depth_range depths = {nextafterf((float)-top->max.z, -INFINITY), -top->min_z};
    struct rm_lidar_camera overhead = {
        .camera = {top->width, top->height, .fx = 1 / top->cell_size, .fy = 1 / top->cell_size,
                   .cx = -0.5, .cy = -0.5, .model = SENSOR_ORTHOGRAPHIC},
        .camera_from_lidar = {
            {{0, -1, 0, top->max.y}, {-1, 0, 0, top->max.x}, {0, 0, -1, 0}, {0, 0, 0, 1}}}};
    *zbuffer = lidar_new_zbuffer(points, &overhead, depths);
    zbuffer->view.gives_height = true;
    zbuffer->density = lidar_zeros(task, lidar_pixels(zbuffer));
    return lidar_rasterize(task, zbuffer);
}
