/* What became of the points, and the likely cause when that looks wrong. */
#include "api/lidar/lidar.h"

#include "compute/geometry/upload.h"

#include <stdio.h>

#define SAMPLE 512
#define ALONG 0.9         /* the cosine within which two axes count as the same */
#define SMALLEST_PHOTO 64 /* pixels a side */
#define INVERTED                                                                                   \
    "the extrinsic is likely inverted: if it takes camera coordinates to the lidar's, give it as " \
    "lidar_from_camera, and otherwise as camera_from_lidar"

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
    if (!rm_cloud_to_host(task, &cloud))
        return false;
    for (size_t i = 0; i < cloud.count; i += cloud.count / SAMPLE + 1)
        if (rm_sensor_project(camera, fold_limit,
                              rm_mat4_point(&inverse, rm_cloud_point(&cloud, i)), &at) &&
            at.depth > 0 && rm_sensor_contains(camera, at.u, at.v))
            return true;
    return false;
}

/* A lidar's z is up and an upright camera's y is down. */
static bool is_upright(const struct rm_mat4 *camera_from_lidar) {
    return camera_from_lidar->m[1][2] < -ALONG;
}

static bool only_inverse_is_upright(const struct rm_mat4 *camera_from_lidar) {
    return !is_upright(camera_from_lidar) && camera_from_lidar->m[2][1] < -ALONG;
}

static const char *of_camera(const struct lidar_named_camera *camera) {
    return camera->name[0] ? " of " : "";
}

void lidar_doubt_quaternion(struct api_job *job, const struct lidar_named_camera *camera,
                            const struct rm_mat4 *w_first, size_t camera_count) {
    const struct rm_mat4 *given = &camera->mounted.camera_from_lidar;
    bool stands_up = !is_upright(given) && is_upright(w_first);
    /* This mistake turns the usual camera to face backward, as one of a rig's may really do. */
    bool turns_round = camera_count == 1 && given->m[2][0] < -ALONG && w_first->m[2][0] > ALONG &&
                       is_upright(w_first);
    if (stands_up || turns_round)
        api_warn(job,
                 "the extrinsic%s%s gives a camera that %s, but would not if its quaternion had w "
                 "first. Unless the camera is mounted so, move w to the end: tx ty tz qx qy qz qw",
                 of_camera(camera), camera->name, stands_up ? "is not upright" : "faces backward");
}

void lidar_doubt_size(struct api_job *job, const struct lidar_named_camera *camera,
                      bool is_photos_size) {
    const struct rm_sensor *sensor = &camera->mounted.camera;
    double width = sensor->width, height = sensor->height;
    if (sensor->model == SENSOR_SPHERICAL || sensor->model == SENSOR_ORTHOGRAPHIC ||
        fmin(width, height) < SMALLEST_PHOTO)
        return;
    /* How far the principal point is from the middle, in shares of the size. */
    double across = fabs(sensor->cx / width - 0.5), down = fabs(sensor->cy / height - 0.5);
    double swapped = fmax(fabs(sensor->cx / height - 0.5), fabs(sensor->cy / width - 0.5));
    if (fmin(across, down) > 0.08 && swapped < fmax(across, down) / 2 && swapped < 0.15)
        api_warn(job,
                 "the image%s%s is %d by %d pixels, but its principal point (%g, %g) is in the "
                 "middle of one of %d by %d; are the width and the height swapped?",
                 of_camera(camera), camera->name, sensor->width, sensor->height, sensor->cx,
                 sensor->cy, sensor->height, sensor->width);
    else if (is_photos_size && (across > 0.2 || fmin(across, down) > 0.08))
        api_warn(job,
                 "the photo%s%s is %d by %d pixels, but the principal point (%g, %g) suggests that "
                 "the calibration's size is about %.0f by %.0f; if the photo was resized or "
                 "cropped, change K to match",
                 of_camera(camera), camera->name, sensor->width, sensor->height, sensor->cx,
                 sensor->cy, 2 * sensor->cx, 2 * sensor->cy);
}

void lidar_doubt_inverse(struct api_job *job, const struct lidar_named_camera *camera) {
    if (only_inverse_is_upright(&camera->mounted.camera_from_lidar))
        api_warn(
            job,
            "the image%s%s is not upright if the lidar's z is up, and would be with the inverse "
            "extrinsic. Unless the camera is mounted so, " INVERTED,
            of_camera(camera), camera->name);
}

void lidar_explain(struct api_job *job, const struct lidar_sweeps *sweeps,
                   const struct lidar_named_camera *camera, const struct rm_lidar_result *result) {
    if (result->filled_pixels) {
        lidar_doubt_inverse(job, camera);
        return;
    }
    char label[96];
    snprintf(label, sizeof label, "the image%s%s", of_camera(camera), camera->name);
    lidar_explain_empty(job, label,
                        only_inverse_is_upright(&camera->mounted.camera_from_lidar) ||
                                inverse_would_see(&job->task, sweeps->items, &camera->mounted)
                            ? INVERTED
                            : "check the extrinsic's direction (the camera's z is forward), "
                              "the cloud's layout and units, min_depth and max_depth",
                        result);
}
