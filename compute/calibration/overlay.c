#include "compute/calibration/calibrate.h"
#include "compute/calibration/scan.h"

/* Gives each point its azimuth as a time, so that a twist for each radian moves it. */
static bool time_by_azimuth(struct rm_task *task, const struct rm_calibration_request *request,
                            struct rm_lidar_sweep *sweep) {
    struct rm_scan_view view = rm_scan_view_of(&request->mounted, request->lidar_position);
    float *azimuths = rm_alloc(task, sweep->cloud.count, sizeof *azimuths);
    for (size_t i = 0; azimuths && i < sweep->cloud.count; i++)
        azimuths[i] = rm_scan_place(&view, rm_cloud_point(&sweep->cloud, i)).azimuth;
    sweep->cloud.times = azimuths;
    sweep->cloud.first_time = sweep->time = 0;
    return azimuths;
}

bool rm_calibration_overlay(struct rm_task *task, const struct rm_calibration_request *request,
                            size_t frame, const struct rm_calibration *result,
                            struct rm_overlay_style style, uint8_t *overlay) {
    struct rm_mark mark = rm_mark_of(task);
    struct rm_lidar_camera mounted = request->mounted;
    struct rm_lidar_sweep sweep = request->sweeps[frame];
    if (result)
        mounted.camera_from_lidar = result->camera_from_lidar;
    if (result && rm_vec3_length(result->found.correction.skew) > 0) {
        sweep.twist = (struct rm_twist){.linear = rm_calibration_skew(result)};
        time_by_azimuth(task, request, &sweep);
    } else if (!sweep.cloud.times && request->seconds_a_radian != 0) {
        sweep.twist = rm_twist_scale(sweep.twist, request->seconds_a_radian);
        time_by_azimuth(task, request, &sweep);
    }
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    struct rm_lidar_result counts;
    const uint8_t *photo = request->photos[frame];
    return rm_lidar_upload(task, &sweep, 1, &points) &&
           rm_lidar_project(task, &points, &mounted, (struct rm_depth_range){0.1, INFINITY}, 0,
                            &zbuffer) &&
           rm_lidar_overlay(task, &zbuffer, photo, style, overlay) &&
           rm_lidar_collect(task, &zbuffer, &counts) && rm_release_since(task, mark);
}
