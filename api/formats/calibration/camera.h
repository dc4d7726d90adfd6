/* Cameras from calibration files of any format. */
#ifndef API_FORMATS_CAMERA_H
#define API_FORMATS_CAMERA_H

#include "api/core/job.h"

/* `select` and `rectified`, for an API_INCLUDE row. */
extern const struct api_param calibration_params[];

/* The input of a route that has one camera, and takes only its intrinsics. */
#define API_CALIBRATION_INPUT                                                                      \
    {                                                                                              \
        "calibration", .repeated = true, .kind = FILE_CAMERA, .part_only = true,                   \
                       .help = "A calibration file. It gives the camera's size, K and lens, "      \
                               "unless the parameters give them."                                  \
    }

struct camera_request {
    const char *name; /* the parts "calibration.NAME" count as well as "calibration"; or NULL */
    /* Checked against calibration_params; with an extrinsic, source_frame and nearest_rigid too. */
    const json_t *options;
    bool with_extrinsic;
};

/* Adds to `camera` the fields that it lacks and the job's calibration parts have: those of
 * api_camera_fields, and camera_from_lidar if it is asked for. */
bool read_camera(struct api_job *job, struct camera_request request, json_t *camera);
/* The names in the `cameras` of a rig that was sent as the one calibration part, as a new list.
 * NULL if the parts are no such thing. */
json_t *read_rig_names(struct api_job *job);

#endif
