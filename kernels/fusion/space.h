/* Free space: coarse cells, each of which is free once a frame has seen past its centre. */
#include "kernels/fusion/tiles.h"

/* Lists the blocks of cells along a part of a tile's middle ray, and adds those that are missing.
 */
INLINE void list_space(const struct listing *list, const struct fusion_space *space,
                       const struct fusion_sight *sight, float4 extent, int column, int row,
                       int part) {
    float depth = extent.y + (extent.z == IN_FREE_SPACE ? NEW_THICKNESS * sight->typical_depth : 0);
    if (depth == 0)
        return;
    /* The outermost rays follow the picture's edges. */
    int x = column * (sight->camera.width - 1) / max(sight->tiles[0] - 1, 1);
    int y = row * (sight->camera.height - 1) / max(sight->tiles[1] - 1, 1);
    float3 point = pixel_point(sight, x, y, min(depth, sight->free_reach),
                               sight->camera.model == SENSOR_SPHERICAL);
    float3 ray = affine_direction(&sight->grid_from_camera, point), eye = eye_of(sight);
    int steps = 1 + (int)(sqrt(inner(ray, ray)) / (2 * FUSION_RAY_PARTS << space->shift));
    ulong last = FUSION_NO_KEY;
    for (int i = part * steps + 1; i <= (part + 1) * steps; i++) {
        int3 voxel = floored(eye + ray * ((float)i / (FUSION_RAY_PARTS * steps)));
        ulong key =
            block_key(&space->grid, (voxel + vload3(0, space->offset)) >> (space->shift + 3));
        if (key != last)
            list_block(list, key, true);
        last = key;
    }
}

/* A free cell may reach behind a surface as far as the voxels there overrule it. A reading beyond
 * max_depth is the likeliest to be false, so the tiles around it must agree. */
INLINE void clear_cells(global uchar *cells, struct vectors centres, global const float *image,
                        const struct fusion_sight *sight, global const float *findings,
                        const struct fusion_grid *grid, bool is_scan) {
    float truncation = grid->truncation * grid->voxel_size;
    struct sighting seen;
    look(image, sight, centres, truncation, is_scan, &seen);
    ints is_free =
        seen.depth > 0 && seen.distance > max(0.87f * grid->voxel_size - truncation, 0.0f);
    if (any_lane(seen.depth < 0))
        is_free |= seen.depth < 0 && seen.own < finding(findings, sight, &seen, TILE_CLEAR);
    ints is_inside = is_just_behind(sight, &seen) && to_ints(load_lanes(cells)) > 0;
    if (any_lane(is_inside))
        is_inside &= finding(findings, sight, &seen, TILE_IS_NEW) > 0;
    set_lives(cells, is_free || is_inside, is_free ? (ints)FUSION_WHOLE_LIFE : (ints)0);
}

/* So many `groups` take the listed blocks in turn, from the first of the launch. */
INLINE void clear_space(global const float *image, const struct fusion_sight *sight,
                        global const float *findings, const struct fusion_space *space,
                        global const struct fusion_slot *slots, global const uint *listed_slots,
                        global const struct fusion_report *report, global uchar *cells, int groups,
                        bool is_scan) {
    uint count = has_overflowed(report) ? 0 : report->space.listed;
    float side = 1 << space->shift;
    float3 middle = (side - 1) / 2 - convert_float3(vload3(0, space->offset));
    float3 along_x = affine_direction(&sight->camera_from_grid, (float3)(side, 0, 0));
    for (uint i = get_group_id(0); i < count; i += groups) {
        struct fusion_slot slot = slots[listed_slots[i]];
        int3 first = first_voxel(&space->grid, slot.key);
        for (int at = get_local_id(0) * LANES; at < FUSION_BLOCK_VOXELS; at += GROUP * LANES) {
            float3 centre = convert_float3(first + voxel_in_block(at)) * side + middle;
            clear_cells(cells + slot.block * FUSION_BLOCK_VOXELS + at,
                        run_of_points(affine_point(&sight->camera_from_grid, centre), along_x),
                        image, sight, findings, &space->grid, is_scan);
        }
    }
}
