/* What the files of the lidar binding share. */
#ifndef API_LIDAR_H
#define API_LIDAR_H

#include "api/core/job.h"
#include "api/formats/registry.h"
#include "compute/lidar/accumulate.h"

#define LIDAR_MAX_CAMERAS 64
#define LIDAR_MAX_SWEEPS 1024
/* KITTI's depth images are uint16, in steps of this many metres. */
#define LIDAR_KITTI_STEP_M (1.0 / 256)
#define LIDAR_KITTI_MAX_M (65534 * LIDAR_KITTI_STEP_M)

extern const struct api_kind lidar_rig_kind;
extern const struct api_operation lidar_create_rig, lidar_project, lidar_project_rig, lidar_range,
    lidar_birdseye;
extern const struct api_known_answer lidar_known_answer;
extern const char *const lidar_extensions[];

/* sweeps.c: the `points` parts, with their motion and poses. */

extern const struct api_param lidar_sweep_params[];
#define LIDAR_POINTS_INPUT                                                                         \
    {                                                                                              \
        "points", .required = true, .repeated = true, .kind = FILE_CLOUD,                          \
                  .help = "A point cloud. Repeat the part for several sweeps."                     \
    }

struct lidar_sweeps {
    struct rm_lidar_sweep *items;
    size_t count;
    size_t points;
    double device_bytes;
};
bool lidar_decode_sweeps(struct api_job *job, struct lidar_sweeps *sweeps);
/* The parameter `twist`, in radians; false if there is none. */
bool lidar_given_twist(const json_t *params, struct rm_twist *twist);

/* point_times.c: for sweeps that each have a time of their own. */

extern const struct api_param lidar_spin_params[], lidar_point_time_params[];
extern const char *const lidar_spins[];
bool lidar_check_point_times(struct rm_task *task, const json_t *params);
bool lidar_has_absolute_times(const json_t *params);
/* `turn_seconds` is negative for a lidar that turns clockwise. */
const float *lidar_times_from_bearings(struct rm_task *task, const struct rm_cloud *cloud,
                                       double turn_seconds);
const float *lidar_times_from_field(struct rm_task *task, const json_t *params,
                                    const struct rm_cloud *cloud, double sweep_time);

/* cameras.c: cameras from parameters, calibration files and photos. */

extern const struct api_param lidar_camera_params[];
#define LIDAR_CALIBRATION_INPUT                                                                    \
    {                                                                                              \
        "calibration",                                                                             \
            .repeated = true, .suffixed = true, .kind = FILE_CAMERA,                               \
            .help = "A calibration file with a camera's intrinsics, its extrinsic, or both."       \
    }

struct lidar_named_camera {
    char name[65]; /* empty for the one of `camera` */
    struct rm_lidar_camera mounted;
    bool keeps_z; /* it could see behind itself, but its depth_measure was given as z */
};

/* As it is for outputs that hold no depth: a lens wider than 180 degrees sees points that have no
 * positive z, so it measures range unless its depth was given as z. */
static inline struct rm_lidar_camera lidar_seeing_behind(const struct lidar_named_camera *camera) {
    struct rm_lidar_camera mounted = camera->mounted;
    mounted.camera.measures_range |=
        !camera->keeps_z && rm_sensor_is_wider_than_180(&mounted.camera);
    return mounted;
}

/* One block of memory, lidar_rig_bytes long. */
struct lidar_rig {
    size_t count;
    struct lidar_named_camera cameras[];
};

static inline size_t lidar_rig_bytes(size_t count) {
    return sizeof(struct lidar_rig) + count * sizeof(struct lidar_named_camera);
}

/* In the task's memory, or NULL. `job`, if not NULL, gives parts and gets warnings. */
struct lidar_rig *lidar_make_rig(struct rm_task *task, json_t *params, struct api_job *job);
/* A new object that is accepted back as a camera. */
json_t *lidar_json_camera(const struct rm_lidar_camera *mounted);
/* The index among the job's files of that camera's part of a kind, or the number of files. */
size_t lidar_find_part(const struct api_job *job, const char *kind, const char *camera,
                       size_t camera_count);
size_t lidar_find_photo(const struct api_job *job, const char *camera, size_t camera_count);
/* Fails if a photo or paint is for no camera of the rig, or a camera has parts of two names. */
bool lidar_check_photos(struct api_job *job, const struct lidar_rig *rig);
bool lidar_check_photo_size(struct rm_task *task, const struct image *photo,
                            const struct rm_sensor *camera);
/* NULL if there is none. An empty name stands for a rig's only camera. */
const struct lidar_named_camera *lidar_find_camera(const struct lidar_rig *rig, const char *name);

/* filters.c: the settings of what removes hidden points and trails, and of what fills gaps. */

extern const struct api_param lidar_filter_params[], lidar_dense_params[];
struct rm_lidar_filters lidar_filters(const json_t *params);
/* For a projection with `occlusion` of several sweeps with poses. Others leave `points` NULL. */
bool lidar_accumulate(struct api_job *job, const struct lidar_sweeps *sweeps,
                      const struct rm_lidar_points *points,
                      struct rm_lidar_accumulation *accumulation);

/* report.c: summaries and warnings. */

/* A new object of counts and rows. */
json_t *lidar_json_result(const struct rm_lidar_result *result);
void lidar_explain(struct api_job *job, const struct lidar_sweeps *sweeps,
                   const struct lidar_named_camera *camera, const struct rm_lidar_result *result);
/* Warn of a camera whose image cannot be the calibrated one, and of one that would face the usual
 * way if its quaternion were read with w first. */
void lidar_doubt_size(struct api_job *job, const struct lidar_named_camera *camera,
                      bool is_photos_size);
void lidar_doubt_quaternion(struct api_job *job, const struct lidar_named_camera *camera,
                            const struct rm_mat4 *w_first, size_t camera_count);
/* Warns if only the inverse of its extrinsic would make the camera upright. */
void lidar_doubt_inverse(struct api_job *job, const struct lidar_named_camera *camera);
void lidar_explain_empty(struct api_job *job, const char *label, const char *advice,
                         const struct rm_lidar_result *result);

#endif
