/* Calibration from a stored drive's photos, each with the sweep that is nearest in time. */
#include "api/drive/internal.h"
#include "api/lidar/calibration/calibration.h"

#include <stdlib.h>

struct frames {
    struct rm_lidar_sweep sweeps[RM_CALIBRATION_MAX_FRAMES];
    struct rm_mat4 lidar_from_sweep[RM_CALIBRATION_MAX_FRAMES];
    struct image photos[RM_CALIBRATION_MAX_FRAMES];
    double times[RM_CALIBRATION_MAX_FRAMES];
};

static bool decode(struct api_job *job) {
    job->decoded = (void *)drive_decode_cameras(job);
    return job->decoded || api_has(job->params, "rig") ||
           rm_fail_param(&job->task, "camera",
                         "calibration needs a camera and a rough extrinsic: give camera, send a "
                         "calibration part, or name a stored rig");
}

static const struct lidar_named_camera *chosen_camera(const struct api_job *job) {
    const struct lidar_rig *rig = drive_rig(job, job->decoded);
    const char *name = api_string(job->params, "camera_name");
    return rig ? lidar_find_camera(rig, name ? name : "") : NULL;
}

static struct api_cost cost(const struct api_job *job) {
    const struct drive *drive = job->state;
    const struct lidar_named_camera *camera = chosen_camera(job);
    uint64_t points = 0;
    for (size_t i = 0; drive && i < drive->sweep_count; i++)
        points = RM_MAX(points, drive->sweeps[i].points);
    return camera ? lidar_calibration_cost(job, &camera->mounted.camera,
                                           (size_t)api_integer(job->params, "frames"),
                                           4.0 * sizeof(float) * (double)points)
                  : (struct api_cost){0};
}

static int by_time(const void *a, const void *b) {
    double first = ((const struct drive_photo *)a)->time;
    double second = ((const struct drive_photo *)b)->time;
    return (first > second) - (first < second);
}

/* The camera's photos that have a sweep, in order of time. Gives their number. */
static size_t list_photos(const struct api_job *job, const struct lidar_named_camera *camera,
                          struct drive_photo *photos) {
    const struct drive *drive = job->state;
    const struct lidar_rig *rig = drive_rig(job, job->decoded);
    struct rm_trajectory path = drive_path(drive);
    double range[2] = {-INFINITY, INFINITY};
    api_numbers(job->params, "time_range", range, RM_COUNT(range));
    size_t count = 0;
    for (size_t i = 0; i < drive->photo_count; i++) {
        const struct drive_photo *photo = &drive->photos[i];
        double gap = fabs(drive->times[rm_trajectory_nearest(&path, photo->time)] - photo->time);
        if (drive_photo_is_of(photo, rig, (size_t)(camera - rig->cameras)) &&
            gap <= drive->sweep_duration && photo->time >= range[0] && photo->time <= range[1])
            photos[count++] = *photo;
    }
    qsort(photos, count, sizeof *photos, by_time);
    return count;
}

static bool read_frame(struct api_job *job, const struct drive_photo *photo, size_t index,
                       struct frames *frames) {
    const struct drive *drive = job->state;
    struct rm_trajectory path = drive_path(drive);
    size_t own = rm_trajectory_nearest(&path, photo->time);
    if (!drive_read_sweep(job, own, &frames->sweeps[index], NULL))
        return false;
    struct rm_mat4 world_from_lidar = drive_photo_pose(drive, photo);
    frames->lidar_from_sweep[index] = drive_lidar_from_sweep(drive, own, &world_from_lidar);
    frames->sweeps[index].lidar_from_sweep = &frames->lidar_from_sweep[index];
    frames->times[index] = photo->time;
    return drive_read_photo_header(job, photo, IMAGE_PHOTO, &frames->photos[index]);
}

static bool run(struct api_job *job) {
    const struct drive *drive = job->state;
    const struct lidar_named_camera *camera = chosen_camera(job);
    if (!camera)
        return rm_fail_param(&job->task, "camera_name",
                             "camera_name must name the camera to calibrate, as the rig names it");
    struct frames *frames = rm_alloc(&job->task, 1, sizeof *frames);
    struct drive_photo *photos = rm_alloc(&job->task, drive->photo_count, sizeof *photos);
    if (!rm_ok(&job->task) || !drive_check_sweeps(job))
        return false;
    size_t count = list_photos(job, camera, photos);
    if (!count)
        return rm_fail(&job->task, RM_CONFLICT,
                       "the drive '%s' has no photo of that camera%s within %g s of a sweep; send "
                       "them to /v1/drives/%s/photos",
                       job->name, api_has(job->params, "time_range") ? " in time_range and" : "",
                       drive->sweep_duration, job->name);
    struct rm_calibration_request request = {
        .mounted = camera->mounted,
        .frames = RM_MIN(count, (size_t)api_integer(job->params, "frames")),
        .sweeps = frames->sweeps,
        .estimates_skew = true};
    for (size_t i = 0; i < request.frames; i++) {
        if (!read_frame(job, &photos[(2 * i + 1) * count / (2 * request.frames)], i, frames))
            return false;
        request.estimates_skew &= !frames->sweeps[i].cloud.times;
    }
    return api_report(job, "timestamps", api_json_numbers(frames->times, request.frames)) &&
           lidar_run_calibration(job, &request, frames->photos);
}

const struct api_operation drive_calibrate = {
    .id = "calibrate_drive",
    .method = "POST",
    .path = "/v1/drives/{name}/calibrate",
    .help = "Finds or checks a camera's extrinsic from the sweeps and photos of a stored drive.",
    .access = API_READ,
    .kind = &drive_kind,
    .references = drive_rig_references,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = drive_camera_params},
            {"camera_name", API_STRING, .help = "Which camera to calibrate, if there are several."},
            {"frames", API_INTEGER, .fallback = "10", .min = 1, .max = RM_CALIBRATION_MAX_FRAMES,
             .help =
                 "How many of the camera's photos to use. They are spread evenly over the drive."},
            {"time_range", API_NUMBERS, "s", .min_count = 2, .max_count = 2,
             .help = "Use only the photos taken between these two times."},
            {.type = API_INCLUDE, .fields = lidar_calibration_params},
            {0},
        },
    .inputs = drive_camera_inputs,
    .outputs = lidar_calibration_outputs,
    .formats = LIDAR_CALIBRATION_FORMATS,
    .prefers_json = true,
    .decode = decode,
    .cost = cost,
    .run = run,
    .encode = lidar_encode_calibration,
    .known_answers = API_KNOWN_ANSWERS(&calibration_known_answer),
};
