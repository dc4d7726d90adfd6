/* A frame in tiles of about a degree, before it is fused. What holds for a tile and those around it
 * holds despite noise and a small error of the pose. */
#include "kernels/fusion/sight.h"

/* An extent is a tile's least and greatest depth, in which readings beyond max_depth count as that,
 * and the column and row of its nearest reading within range, or -1. A tile without readings has
 * the depths INFINITY and 0. As the map's first kernel, this also clears the tallies. */
kernel void fusion_tile_extents(global const float *metres, struct fusion_sight sight,
                                global float4 *extents, global struct fusion_report *report) {
    int column = get_global_id(0), row = get_global_id(1);
    if (column >= sight.tiles[0] || row >= sight.tiles[1])
        return;
    if (column == 0 && row == 0)
        report->surface = report->space = (struct fusion_tally){0, 0, 0};
    int width = sight.camera.width, left = column * sight.tile[0], top = row * sight.tile[1];
    int right = min(left + sight.tile[0], width);
    int bottom = min(top + sight.tile[1], sight.camera.height), nearest = -1;
    float least = INFINITY, greatest = 0, lowest = 0;
    for (int y = top; y < bottom; y++)
        for (int at = y * width + left; at < y * width + right; at++) {
            float depth = metres[at], known = depth > 0 ? depth : INFINITY;
            nearest = known < least ? at : nearest;
            least = known < least ? known : least;
            greatest = depth > greatest ? depth : greatest;
            lowest = depth < lowest ? depth : lowest;
        }
    if (lowest < 0) {
        least = min(least, sight.max_depth);
        greatest = sight.max_depth;
    }
    extents[row * sight.tiles[0] + column] =
        (float4)(least, greatest, nearest < 0 ? -1 : nearest % width, nearest / width);
}

/* In truncations; -1 where nothing is known. */
INLINE float known_clearance(struct cursor *map, struct space_cursor *space, float3 point) {
    int3 at = floored(point);
    int voxel = voxel_at(map, find_voxel(map, at));
    if (is_seen(voxel))
        return (short)voxel * (1.0f / FUSION_DISTANCE_STEPS);
    return is_in_free_cell(space, at) ? 1 : -1;
}

/* Whether the map has free space at a reading, and all round it as far as the reading may be off.
 */
INLINE bool stands_in_free_space(struct cursor *map, struct space_cursor *space,
                                 const struct fusion_sight *sight, float3 point, float depth) {
    float3 ray = affine_direction(&sight->grid_from_camera, point), centre = eye_of(sight) + ray;
    if (known_clearance(map, space, centre) < CONTRADICTION)
        return false;
    float3 ahead = unit(ray), down = affine_direction(&sight->grid_from_camera, (float3)(0, 1, 0));
    float3 aside = unit(cross(ahead, down));
    float along = lane_of(depth_slack(&sight->camera, depth), 0) / map->grid.voxel_size;
    float across = max(POSE_SLACK * depth / map->grid.voxel_size, 1.0f);
    const float3 ways[3] = {ahead * max(along, 1.0f), aside * across, cross(ahead, aside) * across};
    for (int i = 0; i < 12; i++)
        if (known_clearance(map, space,
                            centre + ways[i % 3] * ((i / 3 & 1 ? 1 : -1) * (i < 6 ? 1 : 0.5f))) < 0)
            return false;
    return true;
}

/* A surface that faces the camera, away from the edges of things and of the picture, is best. */
INLINE float color_quality(const struct fusion_sight *sight, float least, float greatest,
                           int missing) {
    float span = 3 * sight->tile[1] / fabs(sight->camera.fy) * least;
    float slant =
        max(greatest - least - lane_of(depth_slack(&sight->camera, least), 0) / 3, 0.0f) / span;
    float facing = 1 / (1 + slant * slant);
    return (facing * facing + 1e-4f) / (1 + missing);
}

/* Finds what enum TILE_ lists. It reads the map as it was before the frame. */
kernel void fusion_survey(MAP_ARGUMENTS, SPACE_ARGUMENTS, struct fusion_sight sight,
                          global const float4 *extents, global float4 *findings) {
    int column = get_global_id(0), row = get_global_id(1), at = row * sight.tiles[0] + column;
    if (column >= sight.tiles[0] || row >= sight.tiles[1])
        return;
    float least = sight.max_depth, greatest = 0;
    int missing = 9;
    for (int y = max(row - 1, 0); y < min(row + 2, sight.tiles[1]); y++)
        for (int x = max(column - 1, 0); x < min(column + 2, sight.tiles[0]); x++) {
            float4 other = extents[y * sight.tiles[0] + x];
            least = other.x < least ? other.x : least;
            greatest = other.y > greatest ? other.y : greatest;
            missing -= other.y > 0;
        }
    struct cursor map = NEW_CURSOR;
    struct space_cursor free_space = NEW_SPACE_CURSOR;
    float4 own = extents[at];
    bool is_new = own.z >= 0 && !sight.averages_only &&
                  stands_in_free_space(&map, &free_space, &sight,
                                       pixel_point(&sight, own.z, own.w, own.x,
                                                   sight.camera.model == SENSOR_SPHERICAL),
                                       own.x);
    findings[at] = (float4)(least, is_new, color_quality(&sight, least, greatest, missing), 0);
}
