#include "api/drive/internal.h"
#include "api/lidar/lidar.h"

const struct api_module api_drive_module = {
    .kind = &drive_kind,
    .operations =
        (const struct api_operation *const[]){&drive_create, &drive_add_sweeps, &drive_list_sweeps,
                                              &drive_add_photos, &drive_list_photos, &drive_depth,
                                              &drive_map, &drive_calibrate, NULL},
    .known_answer = &lidar_known_answer,
};
