#include "compute/gradient/tiling.h"

static size_t group_size(const struct rm_device_info *device) {
    return device->gpu_shaped ? GRADIENT_TILE : 1;
}

bool rm_tile_views(struct rm_task *task, const struct rm_volume *volume,
                   const struct rm_drr_settings *settings, const struct rm_view *views,
                   size_t count, struct rm_tiled_views *tiled) {
    size_t width = settings->width, height = settings->height, across = 1, tiles = 1;
    struct drr_rays *rays = rm_alloc(task, count, sizeof *rays);
    for (size_t i = 0; i < count; i++) {
        if (!rays || !rm_view_rays(task, &views[i], volume, width, height, &rays[i]))
            return false;
        /* Each view chooses which way its lines run. The first one's bands are the launch's. */
        size_t own = rm_divide_up(rays[i].lines_along_u ? height : width, GRADIENT_LINES);
        size_t bands = rm_divide_up(rays[i].lines_along_u ? width : height, GRADIENT_LINE_PIXELS);
        across = i ? across : own;
        tiles = RM_MAX(tiles, own * bands);
    }
    size_t group = group_size(rm_task_device(task)), bands = rm_divide_up(tiles, across);
    *tiled = (struct rm_tiled_views){
        .rays = rm_upload(task, rays, count, sizeof *rays),
        .hits = rm_scratch(task, count, sizeof(uint32_t)),
        .tiling = {(int32_t)width, (int32_t)height, (int32_t)across, (int32_t)bands},
        .grid = rm_grid3(across * group, count, bands, group, 1)};
    return rm_fill(task, tiled->hits, 0, count * sizeof(uint32_t), 0);
}

struct rm_work rm_tile_work(const struct rm_device_info *device, const struct rm_volume *volume,
                            const struct rm_drr_settings *settings, double renders) {
    double rays = (double)GRADIENT_TILE / (double)group_size(device);
    return (struct rm_work){.steps = renders * rays * rm_drr_ray_steps(volume, settings)};
}
