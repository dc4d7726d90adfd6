#ifndef TESTS_FUSION_FIXTURE_H
#define TESTS_FUSION_FIXTURE_H

#include "compute/fusion/scene.h"
#include "tests/reference/fusion/room.h"
#include "tests/reference/fusion/twin.h"
#include "tests/unit/support.h"

/* The service's defaults, for a camera whose sides no group divides, and voxels to suit it. */
struct rm_scene_settings room_settings(void);
/* The room from that pose, in the task's memory. */
struct rm_frame room_frame(const struct rm_depth_settings *settings, const struct rm_mat4 *pose);
/* The caller frees it. */
struct rm_scene *empty_scene(const struct rm_scene_settings *settings);
/* The greatest difference between two matrices' entries. */
double matrix_gap(const struct rm_mat4 *a, const struct rm_mat4 *b);
struct rm_vec3 vector_at(const void *floats, size_t index);

#endif
