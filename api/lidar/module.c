#include "api/lidar/calibration/calibration.h"

const struct api_module api_lidar_module = {
    .kind = &lidar_rig_kind,
    .operations =
        (const struct api_operation *const[]){&lidar_project, &lidar_range, &lidar_birdseye,
                                              &lidar_create_rig, &lidar_project_rig,
                                              &lidar_calibrate, &lidar_calibrate_rig, NULL},
    .known_answer = &lidar_known_answer,
};
