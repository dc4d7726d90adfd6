/* Volumes, views and renders for the DRR tests. */
#ifndef TESTS_DRR_SCENE_H
#define TESTS_DRR_SCENE_H

#include "compute/drr/similarity.h"
#include "tests/reference/drr/siddon.h"
#include "tests/unit/support.h"

/* Unit voxels of one value, with the volume's centre at the origin. */
struct rm_voxels uniform_voxels(size_t x, size_t y, size_t z, int16_t hu);
/* Independent values from padding to metal, on an oblique, sheared, mirrored grid. */
struct rm_voxels random_voxels(struct random *random, enum rm_dtype dtype, size_t side);
/* Soft lumps in air, 64 mm across. */
struct rm_voxels lumpy_voxels(struct random *random, size_t side);
struct rm_vec3 random_vector(struct random *random, double reach);

/* The volume lasts until the next call. */
const struct rm_volume *upload(const struct rm_voxels *hu, const struct rm_voxels *labels);
void drop_upload(void);

/* Integrals, with water at 1 per millimetre and air at 0. */
struct rm_drr_settings unit_settings(size_t width, size_t height);
float *render_batch(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                    struct rm_drr_batch batch, size_t *first_hits);
float *render(const struct rm_volume *volume, const struct rm_drr_settings *settings,
              struct rm_view view);
/* A measured X-ray of the moved volume, from a C-arm at that angle. */
struct rm_xray xray_of(const struct rm_volume *volume, struct rm_drr_settings settings,
                       double primary, const struct rm_mat4 *world_from_volume);

/* Kinds 0 to 4: an ordinary view, a source inside the volume, one a kilometre away, a detector
 * inside the volume, and a parallel beam. */
struct rm_view random_view(struct random *random, const struct rm_volume *volume, int kind,
                           const struct rm_drr_settings *settings);
/* The largest difference from the method's twin, over the image's largest integral. */
double error_from_twin(const struct rm_voxels *hu, const struct rm_volume *volume,
                       const struct rm_drr_settings *settings, struct rm_view view);

#endif
