/* Finds a camera's extrinsic from sweeps and photos of ordinary scenes, by laying the sweeps' edges
 * on the photos'. docs/calibration.md has the method. */
#ifndef RM_CALIBRATION_CALIBRATE_H
#define RM_CALIBRATION_CALIBRATE_H

#include "compute/calibration/search.h"
#include "compute/lidar/lidar.h"

#define RM_CALIBRATION_MAX_FRAMES 64

struct rm_calibration_request {
    struct rm_lidar_camera mounted; /* where the search starts */
    struct rm_vec3 lidar_position;  /* in the clouds' coordinates */
    size_t frames;
    /* Each one's twist moves its points to where they were at its `time`, and `lidar_from_sweep`
     * then to the lidar's frame when the photo was taken. */
    const struct rm_lidar_sweep *sweeps;
    /* For a cloud without times: how much later a point was taken for each radian that it lies to
     * the left of the camera's axis. */
    double seconds_a_radian;
    bool estimates_skew;
    const uint8_t *photos[RM_CALIBRATION_MAX_FRAMES]; /* [height, width, 3] */
    struct rm_search_limits limits;
};

struct rm_calibration {
    struct rm_mat4 camera_from_lidar;
    struct rm_found_correction found;
    /* Standard deviations about and along the camera's axes; INFINITY where nothing was found. */
    double turn_deviations[3], shift_deviations[3];
    /* The share by which the frames show that the focal length should grow; 0 if they do not. */
    double focal_change;
    size_t edges[RM_CALIBRATION_MAX_FRAMES];
    /* Patches that are in view, and those of them that fit best where the answer puts them. */
    size_t voters[RM_CALIBRATION_MAX_FRAMES], votes[RM_CALIBRATION_MAX_FRAMES];
};

/* An estimate of the peak. */
double rm_calibration_device_bytes(const struct rm_sensor *camera, size_t frames);

/* If the sweeps have no edges in view, the answer is the start. */
bool rm_calibrate(struct rm_task *task, const struct rm_calibration_request *request,
                  struct rm_calibration *result);

/* The skew that was found, in the lidar's frame: metres for each radian of azimuth. */
struct rm_vec3 rm_calibration_skew(const struct rm_calibration *result);

/* Draws a frame's points on its photo, uint8 [height, width, 3]: as the request has them, or with
 * `result` if that is not NULL. */
bool rm_calibration_overlay(struct rm_task *task, const struct rm_calibration_request *request,
                            size_t frame, const struct rm_calibration *result,
                            struct rm_overlay_style style, uint8_t *overlay);

#endif
