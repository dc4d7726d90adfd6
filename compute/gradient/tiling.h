/* Views as the kernels of gradients and back-projection take them. */
#ifndef RM_GRADIENT_TILING_H
#define RM_GRADIENT_TILING_H

#include "compute/drr/render.h"
#include "compute/runtime/slice.h"
#include "kernels/gradient/types.h"

/* The buffers are scratch. */
struct rm_tiled_views {
    struct rm_buffer *rays, *hits; /* for each view; the hits start at 0 */
    struct gradient_tiling tiling;
    struct rm_grid grid;
};

/* For up to RM_DRR_MAX_BATCH views. */
bool rm_tile_views(struct rm_task *task, const struct rm_volume *volume,
                   const struct rm_drr_settings *settings, const struct rm_view *views,
                   size_t count, struct rm_tiled_views *tiled);

/* For a work item of such a launch, whose rays each cost as much as `renders` of a render's. */
struct rm_work rm_tile_work(const struct rm_device_info *device, const struct rm_volume *volume,
                            const struct rm_drr_settings *settings, double renders);

#endif
