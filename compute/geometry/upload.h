/* Points on their way to the device and back. origin.h says where their coordinates count from. */
#ifndef RM_GEOMETRY_UPLOAD_H
#define RM_GEOMETRY_UPLOAD_H

#include "compute/geometry/cloud.h"
#include "compute/geometry/origin.h"
#include "compute/geometry/pose.h"
#include "compute/runtime/array.h"
#include "compute/runtime/buffer.h"

struct rm_device_cloud {
    struct rm_buffer *records; /* the task's scratch */
    struct kernel_records layout;
    struct rm_vec3 origin;
};

/* The records go as they are, with no pass over them on the host. */
struct rm_device_cloud rm_cloud_upload(struct rm_task *task, const struct rm_cloud *cloud);
/* Lets the host read a cloud whose records may be on a caller's GPU (compute/runtime/lent.h). */
bool rm_cloud_to_host(struct rm_task *task, struct rm_cloud *cloud);
struct kernel_records rm_kernel_records(const struct rm_cloud *cloud);

/* How a kernel brings offsets from `origin` into a target's frame. `focus` is near the points that
 * matter, such as a camera's position, in the cloud's coordinates. A float32 file's records may be
 * far from their origin, so the kernel first subtracts the focus, if that is far too. */
struct kernel_placement rm_cloud_placement(struct rm_vec3 origin,
                                           const struct rm_mat4 *target_from_cloud,
                                           struct rm_vec3 focus);

/* `points` is [n, 3], of any type. */
struct rm_vec3 rm_points_centre(const struct rm_array *points);
/* Uploads them as packed float32 offsets from `origin`. */
struct rm_device_cloud rm_points_upload(struct rm_task *task, const struct rm_array *points,
                                        struct rm_vec3 origin);
/* Turns float32 offsets [..., 3] from `origin` into float64 points. Waits for the device. */
bool rm_points_widen(struct rm_task *task, struct rm_array *points, struct rm_vec3 origin);

#endif
