/* Several sweeps in one camera, without the trails that moving things leave in them.
 *
 * One sweep is the frame's own: it shows the scene as it was at the photo's instant. Its points are
 * drawn first, and keep their pixels. A point of another sweep is added only if no witness sees
 * through it (kernels/lidar/see_through.h), and no surface hides it from the camera. */
#ifndef RM_LIDAR_ACCUMULATE_H
#define RM_LIDAR_ACCUMULATE_H

#include "compute/lidar/lidar.h"

struct rm_lidar_filters {
    double max_gap;          /* radians between the points of one surface, at most */
    double occlusion_margin; /* as rm_lidar_occlude's */
    double motion_margin;    /* how far a witness must see past a point, as a share of its range */
    bool spares_own;         /* the own sweep keeps even the points that its surfaces hide */
};

/* Sweeps on the device, with their witnesses drawn. It serves any number of cameras. */
struct rm_lidar_accumulation {
    const struct rm_lidar_points *points;
    struct rm_lidar_filters filters;
    struct lidar_span own;
    struct lidar_witnesses witnesses;
    struct rm_buffer *drawn;
};

/* `points` are rm_lidar_upload's of `sweeps`, which are in order of time and have poses. The
 * witnesses are the own sweep, the first, the last, and those half way to each. */
bool rm_lidar_accumulate(struct rm_task *task, const struct rm_lidar_points *points,
                         const struct rm_lidar_sweep *sweeps, size_t count, size_t own,
                         struct rm_lidar_filters filters,
                         struct rm_lidar_accumulation *accumulation);

/* As rm_lidar_project followed by rm_lidar_occlude. */
bool rm_lidar_project_accumulated(struct rm_task *task,
                                  const struct rm_lidar_accumulation *accumulation,
                                  const struct rm_lidar_camera *camera,
                                  struct rm_depth_range depths, unsigned lists,
                                  struct rm_lidar_zbuffer *zbuffer);

/* For a map: queues a read of whether the others see through each point of the own sweep. */
bool rm_lidar_find_moved(struct rm_task *task, const struct rm_lidar_accumulation *accumulation,
                         uint8_t *moved);

#endif
