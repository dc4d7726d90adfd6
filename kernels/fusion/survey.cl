/* Measures a frame's tiles, against the map as it was before the frame. */
#include "kernels/fusion/tiles.h"

#define SURVEY_GROUP (RM_GPU ? FUSION_SURVEY_GROUP : 1)

/* Depths are positive floats, whose bits are in the same order. */
struct tile_sums {
    int least, greatest, holes, is_far;
    int nearest; /* the first pixel of the least depth */
    int outcome; /* 4 times the first probe that settles its place, plus that place */
};

/* Gives the pixel of this item's nearest reading within range, or -1. */
INLINE int measure_tile(global const float *metres, const struct fusion_sight *sight, int left,
                        int top, local struct tile_sums *sums) {
    int columns = min(sight->tile[0], sight->camera.width - left);
    int rows = min(sight->tile[1], sight->camera.height - top), nearest = -1, holes = 0;
    int item = get_local_id(0), across = RM_GPU ? 8 : 1;
    float least = INFINITY, greatest = 0, lowest = 0;
    for (int y = item / across; y < rows; y += SURVEY_GROUP / across)
        for (int x = item % across; x < columns; x += across) {
            int at = (top + y) * sight->camera.width + left + x;
            float depth = metres[at], known = depth > 0 ? depth : INFINITY;
            nearest = known < least ? at : nearest;
            least = known < least ? known : least;
            greatest = depth > greatest ? depth : greatest;
            holes += depth == 0;
            lowest = depth < lowest ? depth : lowest;
        }
    atomic_min(&sums->least, as_int(least));
    atomic_max(&sums->greatest, as_int(greatest));
    if (holes)
        atomic_add(&sums->holes, holes);
    if (lowest < 0)
        atomic_or(&sums->is_far, 1);
    return nearest;
}

/* In truncations; NaN where nothing is known. */
INLINE float known_distance(struct cursor *map, struct space_cursor *space, float3 point) {
    int3 at = floored(point);
    int voxel = voxel_at(map, find_voxel(map, at));
    if (is_seen(voxel))
        return (short)voxel * (1.0f / FUSION_DISTANCE_STEPS);
    return is_in_free_cell(space, at) ? 1 : NAN;
}

#define PROBE_STEPS 3
#define PROBES (1 + 6 * PROBE_STEPS)

/* A reading is in free space only if that holds as far as it may be off. So after the first, probes
 * lie along its ray and to each side. */
INLINE float3 probe_offset(const struct fusion_sight *sight, float voxel_size, float3 ray,
                           float depth, int probe) {
    if (probe == 0)
        return 0;
    float3 ahead = unit(ray), down = affine_direction(&sight->grid_from_camera, (float3)(0, 1, 0));
    float3 aside = unit(cross(ahead, down));
    float along = max(lane_of(depth_slack(sight, depth), 0) / voxel_size, 1.0f);
    float across = max(sight->pose_slack * depth / voxel_size, 1.0f);
    int i = probe - 1;
    float share = (i & 1 ? -1.0f : 1.0f) / PROBE_STEPS * (1 + i / 6);
    return share *
           (i % 3 == 0 ? ahead * along : (i % 3 == 1 ? aside : cross(ahead, aside)) * across);
}

INLINE enum place place_by(int probe, float distance) {
    if (distance >= (probe ? 0 : CONTRADICTION))
        return IN_FREE_SPACE;
    return !probe && distance > -CONTRADICTION ? ON_A_SURFACE
           : distance < 0                      ? NEAR_A_SURFACE
                                               : UNKNOWN_PLACE;
}

/* The group's items share the probes, since each waits on several reads of the map in turn. */
INLINE void place_reading(struct cursor *map, struct space_cursor *space,
                          const struct fusion_sight *sight, int pixel, float depth,
                          local int *outcome) {
    float3 point = pixel_point(sight, pixel % sight->camera.width, pixel / sight->camera.width,
                               depth, sight->camera.model == SENSOR_SPHERICAL);
    float3 ray = affine_direction(&sight->grid_from_camera, point), centre = eye_of(sight) + ray;
    for (int probe = get_local_id(0); probe < PROBES; probe += SURVEY_GROUP) {
        float3 offset = probe_offset(sight, map->grid.voxel_size, ray, depth, probe);
        enum place place = place_by(probe, known_distance(map, space, centre + offset));
        if (place != IN_FREE_SPACE) {
            atomic_min(outcome, 4 * probe + (int)place);
            return;
        }
    }
}

/* A group a tile. As the map's first kernel, this also clears the report's counts. */
kernel void fusion_survey(global const float *metres, MAP_ARGUMENTS, SPACE_ARGUMENTS,
                          struct fusion_sight sight, global float4 *extents,
                          global struct fusion_report *report) {
    local struct tile_sums sums;
    int tile = get_group_id(0);
    if (get_global_id(0) == 0) {
        report->surface = report->space = (struct fusion_tally){0, 0, 0};
        report->tiles_on_surfaces = report->tiles_near_surfaces = 0;
    }
    if (get_local_id(0) == 0)
        sums = (struct tile_sums){as_int(INFINITY), 0, 0, 0, INT_MAX, 4 * PROBES + IN_FREE_SPACE};
    barrier(CLK_LOCAL_MEM_FENCE);
    int nearest = measure_tile(metres, &sight, tile % sight.tiles[0] * sight.tile[0],
                               tile / sight.tiles[0] * sight.tile[1], &sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (nearest >= 0 && as_int(metres[nearest]) == sums.least)
        atomic_min(&sums.nearest, nearest);
    barrier(CLK_LOCAL_MEM_FENCE);
    float least = sums.is_far ? fmin(as_float(sums.least), sight.max_depth) : as_float(sums.least);
    bool is_placed = sums.nearest < INT_MAX && !sight.averages_only;
    struct cursor map = NEW_CURSOR;
    struct space_cursor free_space = NEW_SPACE_CURSOR;
    if (is_placed)
        place_reading(&map, &free_space, &sight, sums.nearest, least, &sums.outcome);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        extents[tile] = (float4)(least, sums.is_far ? sight.max_depth : as_float(sums.greatest),
                                 is_placed ? sums.outcome % 4 : UNKNOWN_PLACE,
                                 (float)sums.holes / (sight.tile[0] * sight.tile[1]));
}
