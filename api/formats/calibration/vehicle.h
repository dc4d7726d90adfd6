/* What the data sets share that place each sensor on a vehicle. */
#ifndef API_CALIBRATION_VEHICLE_H
#define API_CALIBRATION_VEHICLE_H

#include "api/formats/calibration/calibration.h"

/* Reads a translation and a quaternion that starts with w. Either entry may be NULL; `within` is
 * for the message. */
bool vehicle_read_pose(struct calibration *calibration, struct entry *within,
                       struct entry *translation, struct entry *rotation, struct rm_mat4 *pose);
/* Sets the extrinsic, or with a source_frame the pose from that frame. */
bool vehicle_mount(struct calibration *calibration, struct calibration_file *file,
                   struct entry *entry, const struct rm_mat4 *vehicle_from_camera,
                   const struct rm_mat4 *vehicle_from_source);

#endif
