/* X-rays with more in them than the CT: materials by label, meshes, scatter and detector blur. */
#ifndef RM_REALISM_H
#define RM_REALISM_H

#include "compute/drr/material.h"
#include "compute/drr/render.h"
#include "compute/realism/solid.h"

#define RM_REALISM_MAX_BLUR 32
#define RM_REALISM_MAX_SPREAD_PIXELS (4096 * 4096)

struct rm_placed_mesh {
    size_t solid, material; /* indices */
    double scale;           /* millimetres for a unit of the file */
    /* One for all views, or one for each of the job's. */
    const struct rm_mat4 *world_from_mesh;
    size_t pose_count;
};

struct rm_matter {
    struct rm_material materials[REALISM_MAX_MATERIALS];
    size_t material_count;
    double kev; /* at which they attenuate, if there is no spectrum */
    /* For each 16-bit label, 0 to keep its voxels' HU, or 1 more than its material. May be NULL. */
    uint8_t *material_of_label;
    struct rm_solid solids[REALISM_MAX_MESHES];
    struct rm_placed_mesh meshes[REALISM_MAX_MESHES]; /* where they overlap, the last counts */
    size_t solid_count, mesh_count;
};

/* Each is left out at 0. */
struct rm_spread {
    double blur_pixels;      /* a Gaussian's standard deviation */
    double scatter_ratio;    /* to the primary beam, behind a wide slab of 200 mm of water */
    double scatter_width_mm; /* a standard deviation, at the depth of the volume's centre */
};

struct rm_realism {
    struct rm_matter matter;
    struct rm_spread spread;
};

/* If so, a pixel depends on its neighbours, and a batch must have whole views. */
static inline bool rm_spreads(const struct rm_spread *spread) {
    return spread->blur_pixels > 0 || spread->scatter_ratio > 0;
}

/* As rm_drr_render, for transmission or attenuation. A channel sees its labels' materials, and has
 * a gap where a mesh is. */
bool rm_realism_render(struct rm_task *task, const struct rm_volume *volume,
                       const struct rm_drr_settings *settings, const struct rm_realism *realism,
                       const struct rm_drr_batch *batch, struct rm_drr_images *images);
/* Widens the bounds of rm_drr_value_range. */
void rm_realism_widen_range(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                            const struct rm_realism *realism, double range[2]);

/* From the units of a mesh's solid, in that view of the job. */
struct rm_mat4 rm_world_from_solid(const struct rm_matter *matter, size_t mesh, size_t view);

#endif
