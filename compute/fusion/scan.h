/* A lidar's scan as a depth frame: a spherical range image with square pixels, whose gaps between
 * beams are filled where they lie on one surface. */
#ifndef RM_FUSION_SCAN_H
#define RM_FUSION_SCAN_H

#include "compute/fusion/depth.h"
#include "compute/lidar/lidar.h"

/* The axes of a scan's frame are a camera's: it looks along the lidar's x, with its y down. */
struct rm_mat4 rm_scan_camera_from_lidar(void);

/* Makes the range image, in metres, and the sensor that it is of. That has the rows which the
 * scan's points span. They are in the lidar's frame: x forward, y left, z up. */
struct rm_buffer *rm_scan_ranges(struct rm_task *task, const struct rm_depth_settings *settings,
                                 const struct rm_lidar_sweep *scan, struct rm_sensor *sensor);

#endif
