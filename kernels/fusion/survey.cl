/* A frame in tiles of about a degree, before it is fused. What holds for a tile and those around it
 * holds despite noise and a small error of the pose. */
#include "kernels/fusion/sight.h"

/* An extent is a tile's least and greatest depth, in which readings beyond max_depth count as that;
 * the place in it of its nearest reading within range, or -1; and the share of it that has no
 * reading. An empty tile's depths are INFINITY and 0. As the map's first kernel, this also clears
 * the report's counts. */
kernel void fusion_tile_extents(global const float *metres, struct fusion_sight sight,
                                global float4 *extents, global struct fusion_report *report) {
    int column = get_global_id(0), row = get_global_id(1);
    if (column >= sight.tiles[0] || row >= sight.tiles[1])
        return;
    if (column == 0 && row == 0) {
        report->surface = report->space = (struct fusion_tally){0, 0, 0};
        report->tiles_on_surfaces = report->tiles_near_surfaces = 0;
    }
    int width = sight.camera.width, left = column * sight.tile[0], top = row * sight.tile[1];
    int right = min(left + sight.tile[0], width);
    int bottom = min(top + sight.tile[1], sight.camera.height), nearest = -1;
    float least = INFINITY, greatest = 0, lowest = 0, holes = 0;
    for (int y = top; y < bottom; y++)
        for (int at = y * width + left; at < y * width + right; at++) {
            float depth = metres[at], known = depth > 0 ? depth : INFINITY;
            nearest = known < least ? at : nearest;
            least = known < least ? known : least;
            greatest = depth > greatest ? depth : greatest;
            holes += depth == 0;
            lowest = depth < lowest ? depth : lowest;
        }
    if (lowest < 0) {
        least = min(least, sight.max_depth);
        greatest = sight.max_depth;
    }
    int place = (nearest / width - top) * sight.tile[0] + nearest % width - left;
    extents[row * sight.tiles[0] + column] = (float4)(least, greatest, nearest < 0 ? -1 : place,
                                                      holes / (sight.tile[0] * sight.tile[1]));
}

/* In truncations; NaN where nothing is known. */
INLINE float known_distance(struct cursor *map, struct space_cursor *space, float3 point) {
    int3 at = floored(point);
    int voxel = voxel_at(map, find_voxel(map, at));
    if (is_seen(voxel))
        return (short)voxel * (1.0f / FUSION_DISTANCE_STEPS);
    return is_in_free_cell(space, at) ? 1 : NAN;
}

enum place { UNKNOWN_PLACE, ON_A_SURFACE, NEAR_A_SURFACE, IN_FREE_SPACE };

#define PROBE_STEPS 3

/* Where the map puts a reading. It is in free space only if that holds as far as it may be off,
 * along its ray and to each side. */
INLINE enum place place_of(struct cursor *map, struct space_cursor *space,
                           const struct fusion_sight *sight, float3 point, float depth) {
    float3 ray = affine_direction(&sight->grid_from_camera, point), centre = eye_of(sight) + ray;
    float distance = known_distance(map, space, centre);
    if (!(distance >= CONTRADICTION))
        return distance > -CONTRADICTION ? ON_A_SURFACE
               : distance < 0            ? NEAR_A_SURFACE
                                         : UNKNOWN_PLACE;
    float3 ahead = unit(ray), down = affine_direction(&sight->grid_from_camera, (float3)(0, 1, 0));
    float3 aside = unit(cross(ahead, down));
    float along = max(lane_of(depth_slack(sight, depth), 0) / map->grid.voxel_size, 1.0f);
    float across = max(sight->pose_slack * depth / map->grid.voxel_size, 1.0f);
    for (int i = 0; i < 6 * PROBE_STEPS; i++) {
        float share = (i & 1 ? -1.0f : 1.0f) / PROBE_STEPS * (1 + i / 6);
        float3 way =
            i % 3 == 0 ? ahead * along : (i % 3 == 1 ? aside : cross(ahead, aside)) * across;
        distance = known_distance(map, space, centre + way * share);
        if (!(distance >= 0))
            return distance < 0 ? NEAR_A_SURFACE : UNKNOWN_PLACE;
    }
    return IN_FREE_SPACE;
}

/* The least and greatest depths of 3 x 3 tiles that lie `step` apart, and how many tiles' worth of
 * them is holes. */
INLINE float3 extent_around(global const float4 *extents, const struct fusion_sight *sight,
                            int column, int row, int step) {
    float3 around = (float3)(sight->max_depth, 0, 9);
    for (int i = 0; i < 9; i++) {
        int x = column + (i % 3 - 1) * step, y = row + (i / 3 - 1) * step;
        if (x < 0 || x >= sight->tiles[0] || y < 0 || y >= sight->tiles[1])
            continue;
        float4 other = extents[y * sight->tiles[0] + x];
        around.x = other.x < around.x ? other.x : around.x;
        around.y = other.y > around.y ? other.y : around.y;
        around.z -= 1 - other.w;
    }
    return around;
}

/* The squared cosine of the slant that the depths of 3 x 3 tiles show. An edge makes it small too.
 */
INLINE float facing_of(const struct fusion_sight *sight, float least, float greatest) {
    float span = 3 * sight->tile[1] / fabs(sight->camera.fy) * least;
    float rise = greatest - least - lane_of(noise_at(&sight->camera, least), 0) / 3;
    return 1 / (1 + (rise > 0 ? rise * rise / (span * span) : 0));
}

#define LEAST_SMOOTH_FACING 0.15f

/* Finds what enum TILE_ lists, and counts how the frame fits. It reads the map as it was before. */
kernel void fusion_survey(MAP_ARGUMENTS, SPACE_ARGUMENTS, struct fusion_sight sight,
                          global const float4 *extents, global float4 *findings,
                          global struct fusion_report *report) {
    int column = get_global_id(0), row = get_global_id(1), at = row * sight.tiles[0] + column;
    if (column >= sight.tiles[0] || row >= sight.tiles[1])
        return;
    float3 around = extent_around(extents, &sight, column, row, 1);
    float clear = around.x;
    int reach = sight.pose_slack * fabs(sight.camera.fy) / sight.tile[1] + 0.25f;
    for (int step = reach; step > 1; step /= 2)
        clear = min(clear, extent_around(extents, &sight, column, row, step).x);
    struct cursor map = NEW_CURSOR;
    struct space_cursor free_space = NEW_SPACE_CURSOR;
    float4 own = extents[at];
    enum place place = UNKNOWN_PLACE;
    if (own.z >= 0 && !sight.averages_only) {
        int x = column * sight.tile[0] + (int)own.z % sight.tile[0],
            y = row * sight.tile[1] + (int)own.z / sight.tile[0];
        float3 point = pixel_point(&sight, x, y, own.x, sight.camera.model == SENSOR_SPHERICAL);
        place = place_of(&map, &free_space, &sight, point, own.x);
    }
    if ((place == ON_A_SURFACE || place == NEAR_A_SURFACE) && !((column | row) & 1))
        atomic_inc(place == ON_A_SURFACE ? &report->tiles_on_surfaces
                                         : &report->tiles_near_surfaces);
    /* Colour is best on a surface that faces the camera, away from edges and holes. */
    float facing = facing_of(&sight, around.x, around.y);
    findings[at] =
        (float4)(clear, place == IN_FREE_SPACE, (facing * facing + 1e-4f) / (1 + around.z),
                 facing > LEAST_SMOOTH_FACING && around.z == 0);
}
