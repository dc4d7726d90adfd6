/* What became of the points, and the likely cause when that looks wrong. */
#include "api/lidar/lidar.h"

#include "compute/runtime/lent.h"

#include <stdio.h>

#define SAMPLE 512

static json_t *json_row(int row) {
    return row < 0 ? json_null() : json_integer(row);
}

json_t *lidar_json_result(const struct rm_lidar_result *result) {
    json_int_t status_counts[LIDAR_STATUSES], filled = (json_int_t)result->filled_pixels;
    for (int status = 0; status < LIDAR_STATUSES; status++)
        status_counts[status] = (json_int_t)result->status_counts[status];
    return json_pack("{s:I, s:I, s:o, s:o, s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I}}",
                     "points_in_image", status_counts[LIDAR_IN_IMAGE], "filled_pixels", filled,
                     "min_row", json_row(result->min_row), "max_row", json_row(result->max_row),
                     "dropped", "not_finite", status_counts[LIDAR_NOT_FINITE], "too_near",
                     status_counts[LIDAR_TOO_NEAR], "too_far", status_counts[LIDAR_TOO_FAR],
                     "folded", status_counts[LIDAR_FOLDED], "outside", status_counts[LIDAR_OUTSIDE],
                     "lost_pixel",
                     status_counts[LIDAR_IN_IMAGE] - filled - status_counts[LIDAR_OCCLUDED],
                     "occluded", status_counts[LIDAR_OCCLUDED]);
}

void lidar_explain_empty(struct api_job *job, const char *label, const char *advice,
                         const struct rm_lidar_result *result) {
    const size_t *status_counts = result->status_counts;
    size_t outside = status_counts[LIDAR_OUTSIDE] + status_counts[LIDAR_FOLDED];
    if (status_counts[LIDAR_NOT_FINITE] + status_counts[LIDAR_TOO_NEAR] +
            status_counts[LIDAR_TOO_FAR] + outside ==
        0)
        api_warn(job, "%s is empty, since the cloud has no points", label);
    else
        api_warn(job,
                 "%s is empty: %zu points are not finite, %zu too near or behind, %zu too far and "
                 "%zu outside it; %s",
                 label, status_counts[LIDAR_NOT_FINITE], status_counts[LIDAR_TOO_NEAR],
                 status_counts[LIDAR_TOO_FAR], outside, advice);
}

/* Whether some of a sample of the cloud would be in the image with the extrinsic inverted. */
static bool inverse_would_see(struct rm_task *task, const struct rm_lidar_sweep *sweep,
                              const struct rm_lidar_camera *mounted) {
    const struct rm_sensor *camera = &mounted->camera;
    struct rm_mat4 inverse = rm_mat4_identity();
    rm_mat4_invert(&mounted->camera_from_lidar, &inverse);
    if (sweep->lidar_from_sweep)
        inverse = rm_mat4_multiply(&inverse, sweep->lidar_from_sweep);
    double fold_limit = rm_sensor_fold_limit(camera);
    struct rm_projection at;
    struct rm_cloud cloud = sweep->cloud;
    if (rm_is_on_device(cloud.records)) {
        void *copy = rm_alloc(task, rm_cloud_bytes(&cloud), 1);
        if (!rm_move(task, copy, cloud.records, rm_cloud_bytes(&cloud)))
            return false;
        cloud.records = copy;
    }
    for (size_t i = 0; i < cloud.count; i += cloud.count / SAMPLE + 1)
        if (rm_sensor_project(camera, fold_limit,
                              rm_mat4_point(&inverse, rm_cloud_point(&cloud, i)), &at) &&
            at.depth > 0 && rm_sensor_contains(camera, at.u, at.v))
            return true;
    return false;
}

/* A lidar's z is up and an upright camera's y is down. */
static bool only_inverse_is_upright(const struct rm_mat4 *camera_from_lidar) {
    const double upright = -0.9;
    return camera_from_lidar->m[1][2] > upright && camera_from_lidar->m[2][1] < upright;
}

void lidar_explain(struct api_job *job, const struct lidar_sweeps *sweeps,
                   const struct lidar_named_camera *camera, const struct rm_lidar_result *result) {
    static const char inverted[] = "the extrinsic is likely inverted: if it takes camera "
                                   "coordinates to the lidar's, give it as lidar_from_camera, and "
                                   "otherwise as camera_from_lidar";
    bool tilted = only_inverse_is_upright(&camera->mounted.camera_from_lidar);
    if (result->filled_pixels && !tilted)
        return;
    char label[96];
    snprintf(label, sizeof label, "the image%s%s", camera->name[0] ? " of " : "", camera->name);
    if (result->filled_pixels)
        api_warn(job,
                 "%s is not upright if the lidar's z is up, and would be with the inverse "
                 "extrinsic. Unless the camera is mounted so, %s",
                 label, inverted);
    else
        lidar_explain_empty(job, label,
                            tilted || inverse_would_see(&job->task, sweeps->items, &camera->mounted)
                                ? inverted
                                : "check the extrinsic's direction (the camera's z is forward), "
                                  "the cloud's layout and units, min_depth and max_depth",
                            result);
}
