/* Depth fusion's steps, plainly and in double precision. Images are depths in metres, 0 for none.
 */
#ifndef TESTS_FUSION_TWIN_H
#define TESTS_FUSION_TWIN_H

#include "compute/fusion/map.h"
#include "tests/reference/sensor.h"

struct twin_image {
    struct rm_sensor camera;
    double *depth;
};

/* Images are in the task's memory. */
struct twin_image twin_convert(struct rm_task *task, const struct rm_depth_settings *settings,
                               const uint16_t *raw);
struct twin_image twin_bilateral(struct rm_task *task, const struct rm_depth_settings *settings,
                                 const struct twin_image *image);
struct twin_image twin_halve(struct rm_task *task, const struct twin_image *image, double range);
/* False where there is none. */
bool twin_normal(const struct twin_image *image, int x, int y, struct rm_vec3 *normal);

/* `row` gets the Jacobian and the residual of a match. */
enum fusion_match twin_match(const struct rm_icp_settings *settings,
                             const struct twin_image *source, const struct twin_image *target,
                             const struct rm_mat4 *pose, int x, int y, double row[7]);

struct twin_voxel {
    double distance, weight; /* metres and frames */
};

/* Updates the voxel at a point of the camera's frame. Returns its pixel, or -1. */
int twin_fuse(const struct rm_scene_settings *settings, const struct twin_image *image,
              struct rm_vec3 point, struct twin_voxel *voxel);

/* A saved map whose origin is zero. */
struct twin_map {
    const struct rm_scene_settings *settings;
    struct rm_blocks blocks;
};

struct rm_vec3 twin_voxel_centre(const struct twin_map *map, size_t index);
/* The index of the voxel or cell that holds the point, for those of that size; or -1. */
ptrdiff_t twin_find(const struct rm_blocks *blocks, double size, struct rm_vec3 point);
/* Of the voxel that holds the point. */
struct twin_voxel twin_voxel_at(const struct twin_map *map, struct rm_vec3 point);
/* Trilinear; a weight of 0 beside unseen voxels. */
struct twin_voxel twin_sample(const struct twin_map *map, struct rm_vec3 point);
/* The multiple of the ray at which the field first falls through zero, by small steps; or 0. */
double twin_raycast(const struct twin_map *map, struct rm_vec3 eye, struct rm_vec3 ray);

#endif
