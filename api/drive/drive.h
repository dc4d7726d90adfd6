/* A stored drive, as operations on it see it. Its state is only an index of times and poses. The
 * points and photos are blobs, which are read one at a time. */
#ifndef API_DRIVE_H
#define API_DRIVE_H

#include "api/lidar/lidar.h"
#include "compute/geometry/trajectory.h"

#define DRIVE_MAX_ITEMS 100000 /* sweeps and photos together */
#define DRIVE_NAME_SIZE 65

extern const struct api_kind drive_kind;

struct drive_sweep {
    struct api_blob blob;
    uint64_t points;
    uint64_t digest; /* of the blob */
};

struct drive_photo {
    struct api_blob blob;
    uint64_t digest;
    double time;
    bool has_pose; /* else it is the drive's at that time */
    struct rm_mat4 world_from_lidar;
    char camera[DRIVE_NAME_SIZE]; /* empty for a rig's only camera */
};

enum drive_spin { DRIVE_NO_SPIN, DRIVE_CLOCKWISE, DRIVE_COUNTERCLOCKWISE };

struct drive {
    enum drive_spin spin;
    double sweep_duration; /* seconds */
    size_t sweep_count, photo_count;
    struct drive_sweep *sweeps;
    double *times;              /* of each sweep, rising */
    struct rm_mat4 *poses;      /* world_from_lidar at those times */
    struct drive_photo *photos; /* in the order sent */
    struct api_blob *blobs;     /* of them all */
    struct drive_cache *cache;
};

/* For a drive that has sweeps. */
static inline struct rm_trajectory drive_path(const struct drive *drive) {
    return (struct rm_trajectory){drive->poses, drive->times, drive->sweep_count};
}

/* stored.c. These are for the `run` of an operation on a drive, and read into the task's memory. */

/* Fails, naming the cure, if the job's drive has no sweep. */
bool drive_check_sweeps(struct api_job *job);
/* A sweep in the lidar's frame, with NaN for a point that is no return. Its `time` is the sweep's,
 * and if its points have times, its twist is the drive's motion while they were taken. `fields` may
 * be NULL; they lack a float32 `intensity`, which is in the cloud's records. */
bool drive_read_sweep(struct api_job *job, size_t index, struct rm_lidar_sweep *sweep,
                      struct cloud_fields *fields);
/* That twist, for a sweep whose points were taken between those times. */
struct rm_twist drive_motion(const struct drive *drive, double first_time, double last_time);
/* Takes a sweep's points, at the sweep's time, to the lidar's frame at another pose. */
struct rm_mat4 drive_lidar_from_sweep(const struct drive *drive, size_t index,
                                      const struct rm_mat4 *world_from_lidar);

/* Whether it is a photo of that camera. One without a name is of a rig's only camera. */
bool drive_photo_is_of(const struct drive_photo *photo, const struct lidar_rig *rig, size_t camera);
/* world_from_lidar when it was taken. */
struct rm_mat4 drive_photo_pose(const struct drive *drive, const struct drive_photo *photo);
bool drive_read_photo_header(struct api_job *job, const struct drive_photo *photo,
                             enum image_use use, struct image *image);
/* Decodes it for that use, and fails unless it has the camera's size. */
bool drive_read_photo(struct api_job *job, const struct drive_photo *photo,
                      const struct rm_sensor *camera, enum image_use use, struct image *image);

#endif
