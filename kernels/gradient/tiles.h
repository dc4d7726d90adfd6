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

INLINE struct packet packet_at(const struct gradient_tiling *tiling, const struct drr_rays *rays,
                               int first) {
    uint lines = rays->lines_along_u ? tiling->height : tiling->width;
    uint across = (lines + GRADIENT_LINES - 1) / GRADIENT_LINES, tile = tile_number(tiling);
    ints along =
        (int)(tile / across) * GRADIENT_LINE_PIXELS + first % GRADIENT_LINE_PIXELS + LANE_NUMBERS;
    ints line = (int)(tile % across) * GRADIENT_LINES + first / GRADIENT_LINE_PIXELS;
    ints u = rays->lines_along_u ? along : line, v = rays->lines_along_u ? line : along;
    ints is_inside = u < tiling->width && v < tiling->height;
    return (struct packet){u, v, is_inside ? v * tiling->width + u : 0, is_inside};
}

/* Adds the group's counts of rays that met the volume to their view's. */
INLINE void count_hits(floats count, volatile local uint *shared, volatile global uint *hits) {
    if (get_local_id(0) == 0)
        *shared = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (sum_lanes(count) > 0)
        atomic_add(shared, (uint)sum_lanes(count));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0 && *shared)
        atomic_add(hits, *shared);
}
