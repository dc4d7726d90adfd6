/* A frame in tiles of about a degree. What holds for a tile and those around it holds despite noise
 * and a small error of the pose.
 *
 * A tile's extent is its least and greatest depth, in which readings beyond max_depth count as
 * that; where the map puts its nearest reading; and the share of it that has no reading. An empty
 * tile's depths are INFINITY and 0. */
#include "kernels/fusion/sight.h"

enum place { UNKNOWN_PLACE, ON_A_SURFACE, NEAR_A_SURFACE, IN_FREE_SPACE };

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

/* Finds what enum TILE_ lists, and counts how the frame fits. */
INLINE void judge_tile(const struct fusion_sight *sight, int column, int row,
                       global const float4 *extents, global float4 *findings,
                       global struct fusion_report *report) {
    int at = row * sight->tiles[0] + column, place = extents[at].z;
    float3 around = extent_around(extents, sight, column, row, 1);
    float clear = around.x;
    int reach = sight->pose_slack * fabs(sight->camera.fy) / sight->tile[1] + 0.25f;
    for (int step = reach; step > 1; step /= 2)
        clear = min(clear, extent_around(extents, sight, column, row, step).x);
    if ((place == ON_A_SURFACE || place == NEAR_A_SURFACE) && !((column | row) & 1))
        atomic_inc(place == ON_A_SURFACE ? &report->tiles_on_surfaces
                                         : &report->tiles_near_surfaces);
    /* Colour is best on a surface that faces the camera, away from edges and holes. */
    float facing = facing_of(sight, around.x, around.y);
    findings[at] =
        (float4)(clear, place == IN_FREE_SPACE, (facing * facing + 1e-4f) / (1 + around.z),
                 facing > LEAST_SMOOTH_FACING && around.z == 0);
}
