#ifndef API_LIDAR_PROJECT_H
#define API_LIDAR_PROJECT_H

#include "api/lidar/lidar.h"

struct lidar_paint {
    struct image *arrays; /* at the index of their files; NULL unless `painted` is wanted */
    bool is_given;        /* they are paint parts, and not the photos */
    size_t bytes_a_point;
};

/* A decoded request to project. */
struct projection {
    struct lidar_sweeps sweeps;
    const struct lidar_rig *rig; /* NULL when it is a stored one */
    struct image *photos;        /* at the index of their files; some may have only their size */
    bool needs_pixels;
    struct lidar_paint paint;
    struct rm_depth_range depths, overlay_depths;
    bool cut_for_png; /* depths.max is what a PNG holds, not what was asked */
};

/* Fills the job's result. */
bool lidar_run_projection(struct api_job *job, const struct projection *projection,
                          const struct lidar_rig *rig);

/* paint.c */

bool lidar_has_paint(const struct api_job *job);
bool lidar_decode_paint(struct api_job *job, struct lidar_paint *paint);
/* Sets the camera's array among the outputs, if it has one. */
bool lidar_aim_paint(struct api_job *job, const struct lidar_paint *paint,
                     const struct lidar_named_camera *camera, size_t camera_count,
                     struct rm_point_outputs *outputs);
/* Adds `painted`, once every camera has had its turn. */
bool lidar_add_painted(struct api_job *job, const struct lidar_paint *paint,
                       const struct rm_buffer *sources, size_t count);

#endif
