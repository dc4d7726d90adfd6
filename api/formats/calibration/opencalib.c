/* OpenCalib's extrinsics. Each takes the points of sensor_name to target_sensor_name. */
#include "api/formats/calibration/calibration.h"

#include <string.h>

bool opencalib_interpret(struct calibration *calibration, struct calibration_file *file) {
    EACH_CHILD(relation, &file->entries.root) {
        struct entry *matrix = entry_child(entry_child(relation, "param"), "sensor_calib");
        if (!matrix)
            continue;
        const char *source = entry_word(relation, "sensor_name");
        const char *target = entry_word(relation, "target_sensor_name");
        bool from_camera = !strcasestr(target, "cam") && strcasestr(source, "cam");
        bool to_lidar = !strcasestr(target, "cam") && strcasestr(target, "lidar");
        bool to_body = key_is_among(target, "car_center car vehicle gnss imu");
        if ((from_camera != to_lidar || to_body) && calibration->wants_extrinsic)
            return rm_fail_param(file->entries.task, "calibration",
                                 "the calibration's extrinsic is from %s to %s; send the one "
                                 "between the lidar and the camera",
                                 source, target);
        if (!calibration_take(
                file, from_camera ? CALIBRATION_LIDAR_FROM_CAMERA : CALIBRATION_CAMERA_FROM_LIDAR,
                matrix, entry_value(matrix).count == 12 ? 12 : 16))
            return false;
    }
    return true;
}
