/* A bundle as a binary cloud file. It has "vertices" or "vertex" (float32 or float64, [..., 3]),
 * and may have for each a "normals" or "normal", a "colors" or "color" (uint8), and any number of
 * "fields/NAME" of one value. Points with a NaN are left out, unless a PLY file has "triangles"
 * (32-bit integers, [n, 3]). */
#ifndef API_CLOUD_WRITE_H
#define API_CLOUD_WRITE_H

#include "api/core/bundle.h"

#define CLOUD_FIELD_PREFIX "fields/"

bool ply_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out);
bool pcd_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out);
/* LAS 1.4, in point format 6, or 7 with colours. */
bool las_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out);
/* Binary glTF, which needs "triangles" and takes no fields. */
bool glb_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out);

#endif
