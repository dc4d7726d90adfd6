/* What the routes that calibrate share. Each gathers frames in its own way. */
#ifndef API_LIDAR_CALIBRATION_H
#define API_LIDAR_CALIBRATION_H

#include "api/lidar/lidar.h"
#include "compute/calibration/calibrate.h"

extern const struct api_operation lidar_calibrate, lidar_calibrate_rig;
extern const struct api_known_answer calibration_known_answer;

/* run.c */

extern const struct api_param lidar_calibration_params[];
extern const struct api_output lidar_calibration_outputs[];
#define LIDAR_CALIBRATION_FORMATS (API_SAFETENSORS | API_JSON | API_NPY | API_PNG | API_CALIBRATION)

/* `cloud_bytes` is the largest cloud's size. */
struct api_cost lidar_calibration_cost(const struct api_job *job, const struct rm_sensor *camera,
                                       size_t frames, double cloud_bytes);
/* Completes a request that has its camera, sweeps and motion, and fills the job's result. The
 * photos, one a frame, have only their headers read. */
bool lidar_run_calibration(struct api_job *job, struct rm_calibration_request *request,
                           struct image *photos);
bool lidar_encode_calibration(struct api_job *job);

/* findings.c */

bool lidar_report_calibration(struct api_job *job, const struct rm_calibration_request *request,
                              const struct rm_calibration *result);

#endif
