/* Finding the blocks that a frame updates. Rays are on the grid, from the eye. */
#include "kernels/fusion/space.h"

/* Lists the blocks within `reach` voxels of a ray's end, and adds those that are missing. */
INLINE void list_band(const struct listing *list, const struct fusion_grid *grid, float3 eye,
                      float3 ray, float reach) {
    float3 band = unit(ray) * reach;
    int steps = 2 * (int)(reach / 4 + 0.99f);
    ulong last = FUSION_NO_KEY;
    for (int i = 0; i <= steps; i++) {
        ulong key = block_key(grid, floored(eye + ray + band * (2.0f * i / steps - 1)) >> 3);
        if (key != last)
            list_block(list, key, true);
        last = key;
    }
}

/* Each block in view is met by about this many of the points that rays look at on their way. */
#define LOOKS_PER_BLOCK 4
#define MOST_LOOKS 32

/* Lists blocks before a ray's end, which hold the things that have since moved away. A tile of
 * 8 x 8 rays looks at points spread evenly along its length, and at more where it grows wide. */
INLINE void list_on_the_way(const struct listing *list, const struct fusion_grid *grid,
                            const struct fusion_sight *sight, int column, int row, float3 eye,
                            float3 ray) {
    uint turn = ((column & 7) * 8 + (row & 7)) * 27 + sight->phase;
    float share = turn % 64 * (1.0f / 64), length = sqrt(inner(ray, ray));
    list_block(list, block_key(grid, floored(eye + ray * share) >> 3), false);
    float width = length * sight->pixel_stride;
    float volume = width * width * length / fabs(3 * sight->camera.fx * sight->camera.fy);
    int looks = min(volume * LOOKS_PER_BLOCK / FUSION_BLOCK_VOXELS, (float)MOST_LOOKS);
    for (int i = 0; i < looks && !sight->averages_only; i++)
        list_block(list, block_key(grid, floored(eye + ray * sqrt((i + share) / looks)) >> 3),
                   false);
}

INLINE void list_for_pixel(const struct listing *list, const struct fusion_grid *grid,
                           const struct fusion_sight *sight, global const float *metres, int column,
                           int row) {
    int stride = sight->pixel_stride;
    if (column * stride >= sight->camera.width || row * stride >= sight->camera.height)
        return;
    int x = min(column * stride + (int)(sight->phase % stride), sight->camera.width - 1);
    int y = min(row * stride + (int)(sight->phase / stride % stride), sight->camera.height - 1);
    float depth = metres[y * sight->camera.width + x];
    if (depth == 0 || (depth < 0 && sight->averages_only))
        return;
    float3 point = pixel_point(sight, x, y, depth > 0 ? depth : sight->max_depth, false);
    float3 eye = eye_of(sight), ray = affine_direction(&sight->grid_from_camera, point);
    if (depth > 0)
        list_band(list, grid, eye, ray, grid->truncation);
    list_on_the_way(list, grid, sight, column, row, eye, ray);
}

/* A scan's bands reach this many voxels to either side of a plane, and lie as far apart. */
#define SCAN_BAND 1.5f
#define MOST_RAYS_PER_ROW 8

/* A scan's rows lie far apart, so each pixel has several rays, which end on its plane. */
INLINE void list_for_plane(const struct listing *list, const struct fusion_grid *grid,
                           const struct fusion_sight *sight, global const float4 *planes, int x,
                           int y) {
    if (x >= sight->camera.width || y >= sight->camera.height)
        return;
    float4 plane = planes[y * sight->camera.width + x];
    if (plane.w == 0)
        return;
    float3 eye = eye_of(sight), way = pixel_point(sight, x, y, 1, true);
    float range = plane.w > 0 ? 1 / plane.w : sight->max_depth;
    list_on_the_way(list, grid, sight, x, y, eye,
                    affine_direction(&sight->grid_from_camera, way * range));
    if (plane.w < 0)
        return;
    float3 next_row = ((float3)(0, 1, 0) - way * way.y) / sight->camera.fy;
    float height = range / fabs(sight->camera.fy) / grid->voxel_size;
    int rays = min(1 + height / SCAN_BAND, (float)MOST_RAYS_PER_ROW);
    for (int i = 0; i < rays; i++) {
        float off = (i + 0.5f) / rays - 0.5f;
        float3 point = (way + next_row * off) / max(plane.w + plane.y * off, plane.w / 2);
        list_band(list, grid, eye, affine_direction(&sight->grid_from_camera, point),
                  max(grid->truncation, SCAN_BAND / plane.z));
    }
}

/* One launch does three things that do not wait on each other, since each alone would leave a GPU
 * idle. The first `tile_rows` rows of items take the tiles in turn: they list free space, and then
 * judge them. The others are rays that list blocks of voxels. */
kernel void fusion_list(global const float *image, struct fusion_sight sight, int tile_rows,
                        global const float4 *extents, global float4 *findings,
                        global struct fusion_report *report, struct fusion_grid grid,
                        struct fusion_visit visit, global struct fusion_slot *slots,
                        global ulong *keys, global uint *listed_slots, struct fusion_space space,
                        struct fusion_visit space_visit, global struct fusion_slot *space_slots,
                        global ulong *space_keys, global uint *listed_space) {
    int column = get_global_id(0), row = (int)get_global_id(1) - tile_rows;
    if (row >= 0) {
        struct listing list = {slots, keys, listed_slots, &report->surface, visit, grid.slot_mask};
        if (sight.camera.model == SENSOR_SPHERICAL)
            list_for_plane(&list, &grid, &sight, (global const float4 *)image, column, row);
        else
            list_for_pixel(&list, &grid, &sight, image, column, row);
        return;
    }
    int group = get_group_id(1) * get_num_groups(0) + get_group_id(0);
    int item = (group * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
    int tiles = sight.tiles[0] * sight.tiles[1], tile = item % tiles, part = item / tiles;
    struct listing list = {space_slots,    space_keys,  listed_space,
                           &report->space, space_visit, space.grid.slot_mask};
    if (part < FUSION_RAY_PARTS)
        list_space(&list, &space, &sight, extents[tile], tile % sight.tiles[0],
                   tile / sight.tiles[0], part);
    else if (part == FUSION_RAY_PARTS)
        judge_tile(&sight, tile % sight.tiles[0], tile / sight.tiles[0], extents, findings, report);
}
