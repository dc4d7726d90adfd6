#include "api/lidar/calibration/calibration.h"

static bool warm(struct rm_task *task) {
    enum { COUNT = 64 }; /* enough to compile the kernels of real scans, not lidar_tiny */
    static const float records[4 * COUNT] = {0, 0, 1, 1};
    struct rm_lidar_sweep sweep = {.cloud = {records, COUNT, 1, .record = {4, 0, 1, 2, 3}}};
    struct rm_lidar_camera camera = {{.width = 1, .height = 1, .fx = 1, .fy = 1},
                                     rm_mat4_identity()};
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    struct rm_lidar_result result;
    return rm_lidar_upload(task, &sweep, 1, &points) &&
           rm_lidar_project(task, &points, &camera, (struct rm_depth_range){0, INFINITY},
                            1 << LIDAR_PIXELS, &zbuffer) &&
           rm_lidar_images(task, &zbuffer, NULL, NULL, rm_alloc(task, 1, sizeof(int32_t))) &&
           rm_lidar_collect(task, &zbuffer, &result);
}

const struct api_module api_lidar_module = {
    .kind = &lidar_rig_kind,
    .operations =
        (const struct api_operation *const[]){&lidar_project, &lidar_range, &lidar_birdseye,
                                              &lidar_create_rig, &lidar_project_rig,
                                              &lidar_calibrate, &lidar_calibrate_rig, NULL},
    .warm = warm,
};
