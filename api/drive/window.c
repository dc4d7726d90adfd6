/* A sweep and its neighbours on the device, and the cameras that look at them. */
#include "api/drive/internal.h"

const struct api_param drive_window_params[] = {
    {"before", API_INTEGER, .fallback = "5", .min = 0, .max = DRIVE_MAX_NEIGHBOURS,
     .help = "How many earlier sweeps to use with each sweep."},
    {"after", API_INTEGER, .fallback = "5", .min = 0, .max = DRIVE_MAX_NEIGHBOURS,
     .help = "How many later sweeps to use with each sweep."},
    {.type = API_INCLUDE, .fields = lidar_filter_params},
    {0},
};

bool drive_window_open(struct api_job *job, size_t own, struct drive_window *window) {
    const struct drive *drive = job->state;
    window->own = own;
    window->first = own - RM_MIN(own, (size_t)api_integer(job->params, "before"));
    window->last = RM_MIN(own + (size_t)api_integer(job->params, "after"), drive->sweep_count - 1);
    for (size_t index = window->first; index <= window->last; index++) {
        struct rm_lidar_sweep *sweep = &window->sweeps[window->borrowed];
        if (!drive_borrow_sweep(job, index, sweep))
            return false;
        /* The own sweep's pose is exact, so that its points are those of a plain projection. */
        window->poses[window->borrowed] =
            index == own ? rm_mat4_identity()
                         : drive_lidar_from_sweep(drive, index, &drive->poses[own]);
        sweep->lidar_from_sweep = &window->poses[window->borrowed++];
    }
    return rm_lidar_upload(&job->task, window->sweeps, window->borrowed, &window->points) &&
           rm_lidar_accumulate(&job->task, &window->points, window->sweeps, window->borrowed,
                               own - window->first, lidar_filters(job->params),
                               &window->accumulation);
}

void drive_window_close(struct api_job *job, struct drive_window *window) {
    rm_finish(&job->task);
    while (window->borrowed)
        drive_return_sweep(&window->sweeps[--window->borrowed]);
}

/* A point has 20 bytes as stored, 16 once moved, and one to mark it. */
double drive_window_bytes(const struct api_job *job) {
    const struct drive *drive = job->state;
    double sweeps = api_number(job->params, "before") + 1 + api_number(job->params, "after");
    double points = drive->sweep_count ? (double)drive->sweeps[0].points : 0;
    return fmin(sweeps, (double)drive->sweep_count) * points * 37 +
           fmin(sweeps, LIDAR_MAX_WITNESSES) * LIDAR_WITNESS_WORDS * sizeof(uint32_t);
}

struct rm_lidar_camera drive_camera_on(const struct drive *drive, size_t own,
                                       const struct rm_lidar_camera *mounted,
                                       const struct rm_mat4 *world_from_lidar) {
    struct rm_mat4 lidar_from_sweep = drive_lidar_from_sweep(drive, own, world_from_lidar);
    return (struct rm_lidar_camera){
        mounted->camera, rm_mat4_multiply(&mounted->camera_from_lidar, &lidar_from_sweep)};
}

const struct drive_photo *drive_nearest_photo(const struct drive *drive,
                                              const struct lidar_rig *rig, size_t camera,
                                              double time, double most_seconds) {
    const struct drive_photo *nearest = NULL;
    for (const struct drive_photo *photo = drive->photos;
         photo && photo < drive->photos + drive->photo_count; photo++)
        if (fabs(photo->time - time) <= most_seconds && drive_photo_is_of(photo, rig, camera)) {
            most_seconds = fabs(photo->time - time);
            nearest = photo;
        }
    return nearest;
}
