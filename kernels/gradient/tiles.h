/* Which pixels a work item takes. A launch's second axis is the view, and its third a band of
 * tiles side by side. So all views pass through one layer of the volume while it is in the cache.
 *
 *   FOR_PACKETS(first)
 *       use(packet_at(&tiling, &rays, first));
 */
#include "kernels/common/lanes.h"
#include "kernels/gradient/types.h"

#if RM_GPU
#define GROUP GRADIENT_TILE
#define FOR_PACKETS(first) for (int first = get_local_id(0), more = 1; more; more = 0)
#else
#define GROUP 1
#define FOR_PACKETS(first) for (int first = 0; first < GRADIENT_TILE; first += LANES)
#endif

#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

/* A lane outside the image has the index 0. */
struct packet {
    ints u, v, index, is_inside;
};

INLINE int tile_number(const struct gradient_tiling *tiling) {
    return get_global_id(2) * tiling->across + get_global_id(0) / GROUP;
}

/* The tile's first pixel, as (u, v). */
INLINE int2 tile_start(const struct gradient_tiling *tiling, bool lines_along_u) {
    uint lines = lines_along_u ? tiling->height : tiling->width;
    uint across = (lines + GRADIENT_LINES - 1) / GRADIENT_LINES, tile = tile_number(tiling);
    int2 start = (int2)(tile / across * GRADIENT_LINE_PIXELS, tile % across * GRADIENT_LINES);
    return lines_along_u ? start : start.yx;
}

INLINE struct packet packet_at(const struct gradient_tiling *tiling, const struct drr_rays *rays,
                               int first) {
    int2 start = tile_start(tiling, rays->lines_along_u);
    ints along = first % GRADIENT_LINE_PIXELS + LANE_NUMBERS, line = first / GRADIENT_LINE_PIXELS;
    ints u = start.x + (rays->lines_along_u ? along : line),
         v = start.y + (rays->lines_along_u ? line : along);
    ints is_inside = u < tiling->width && v < tiling->height;
    return (struct packet){u, v, is_inside ? v * tiling->width + u : 0, is_inside};
}

/* Adds the group's counts of rays that met the volume to their view's, unless that is null. Call
 * it under no condition: PoCL 3.1 can miscompile what follows a conditional barrier. */
INLINE void count_hits(floats count, volatile local uint *shared, volatile global uint *hits) {
    if (get_local_id(0) == 0)
        *shared = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (sum_lanes(count) > 0)
        atomic_add(shared, (uint)sum_lanes(count));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0 && hits && *shared)
        atomic_add(hits, *shared);
}
