#include "api/formats/calibration/vehicle.h"

#include "compute/geometry/pose.h"

bool vehicle_read_pose(struct calibration *calibration, struct entry *within,
                       struct entry *translation, struct entry *rotation, struct rm_mat4 *pose) {
    struct rm_task *task = &calibration->job->task;
    if (!translation || !rotation)
        return rm_fail_param(task, "calibration",
                             "the sensor on line %zu of the calibration lacks a translation or a "
                             "rotation",
                             within->line);
    struct entry_value shift = entry_value(translation), turn = entry_value(rotation);
    const double *t = shift.numbers, *q = turn.numbers;
    return calibration_check(task, &shift, 3) && calibration_check(task, &turn, 4) &&
           calibration_pose(calibration,
                            &(struct entry_value){
                                rotation, 7, .numbers = {t[0], t[1], t[2], q[1], q[2], q[3], q[0]}},
                            pose);
}

bool vehicle_mount(struct calibration *calibration, struct calibration_file *file,
                   struct entry *entry, const struct rm_mat4 *vehicle_from_camera,
                   const struct rm_mat4 *vehicle_from_source) {
    struct rm_mat4 pose = rm_pose_between(vehicle_from_camera, vehicle_from_source);
    return calibration_put_pose(file,
                                calibration->source_frame ? CALIBRATION_CAMERA_FROM_SOURCE
                                                          : CALIBRATION_CAMERA_FROM_LIDAR,
                                entry, &pose);
}
