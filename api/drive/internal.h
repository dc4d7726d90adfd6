/* What the files of the drive binding share. */
#ifndef API_DRIVE_INTERNAL_H
#define API_DRIVE_INTERNAL_H

#include "api/drive/drive.h"

extern const struct api_operation drive_create, drive_add_sweeps, drive_list_sweeps,
    drive_add_photos, drive_list_photos, drive_depth, drive_map, drive_calibrate;

/* state.c: logs the sweeps and photos of `added`, whose blobs are kept, and appends them. */
bool drive_append(struct api_job *job, const struct drive *added);

/* stored.c: a sweep's blob. `points` is float32 [n, 3 or 4], and `times` is NULL or has each one's
 * seconds from the sweep's time. */
bool drive_pack_sweep(struct rm_task *task, struct rm_array points, const float *times,
                      const struct cloud_fields *fields, struct rm_bytes *blob);

/* cache.c: the sweeps used last, on the device. All the versions of a drive's state share it. */

/* For `load`. Its buffers will join the task's group. */
struct drive_cache *drive_cache_new(struct rm_task *task);
struct drive_cache *drive_cache_share(struct drive_cache *cache);
void drive_cache_release(struct drive_cache *cache); /* accepts NULL */
/* Puts a sweep on the device unless it is there, and lends it until drive_return_sweep. */
bool drive_borrow_sweep(struct api_job *job, size_t index, struct rm_lidar_sweep *sweep);
/* No queued command may still use it. */
void drive_return_sweep(const struct rm_lidar_sweep *sweep);

/* window.c: a sweep and its neighbours, in that sweep's frame and without the lidar's motion. */

#define DRIVE_MAX_NEIGHBOURS 50 /* on each side */
extern const struct api_param drive_window_params[];

struct drive_window {
    size_t own, first, last; /* sweeps of the drive */
    size_t borrowed;
    struct rm_lidar_sweep sweeps[2 * DRIVE_MAX_NEIGHBOURS + 1];
    struct rm_mat4 poses[2 * DRIVE_MAX_NEIGHBOURS + 1];
    struct rm_lidar_points points;
    struct rm_lidar_accumulation accumulation;
};

/* Ends a warning that many points were dropped as moved. */
#define DRIVE_POSES_ARE_OFF                                                                        \
    "Unless traffic fills the view, the poses are off: check that they are world_from_lidar, in "  \
    "the lidar's axes, or raise motion_margin if they are only noisy"

/* The window must be closed, or all zeros. It must be closed again after a failure too. */
bool drive_window_open(struct api_job *job, size_t own, struct drive_window *window);
/* Waits for the device. The window's scratch stays the task's. */
void drive_window_close(struct api_job *job, struct drive_window *window);
/* The device memory that a window may take, in bytes. */
double drive_window_bytes(const struct api_job *job);
/* A camera of the rig as mounted on sweep `own`'s lidar, for a photo taken at another pose. */
struct rm_lidar_camera drive_camera_on(const struct drive *drive, size_t own,
                                       const struct rm_lidar_camera *mounted,
                                       const struct rm_mat4 *world_from_lidar);
/* That camera's photo nearest in time, if it is within `most_seconds`; else NULL. */
const struct drive_photo *drive_nearest_photo(const struct drive *drive,
                                              const struct lidar_rig *rig, size_t camera,
                                              double time, double most_seconds);

/* cameras.c: those of the request, or of the stored rig that it names. */

extern const struct api_param drive_camera_params[];
extern const struct api_reference drive_rig_references[];
extern const struct api_input drive_camera_inputs[];
/* For `decode`. Gives NULL if the request names a rig or has no camera, or on failure. */
const struct lidar_rig *drive_decode_cameras(struct api_job *job);
/* What that gave, or else the stored rig, or else NULL. */
const struct lidar_rig *drive_rig(const struct api_job *job, const struct lidar_rig *decoded);
bool drive_check_cameras(struct api_job *job, const struct lidar_rig *rig);

#endif
