/* On a GPU a work item has a ray, or in a small image one part of it. */
#include "kernels/drr/tile.h"

#define GROUP DRR_GPU_GROUP

struct workspace {
    struct tally tallies[GROUP];
    uint hits;
};

/* Gives the tile's hits. */
INLINE uint render_tile(const struct shot *shot, local struct workspace *shared) {
    int item = get_local_id(0), log_items = shot->exposure->log_items;
    int pixels = GROUP >> log_items, part = (item << log_items) / GROUP;
    int count = 1 << shot->exposure->log_parts;
    int2 at = tile_corner(shot, DRR_GPU_LINE_PIXELS, pixels / DRR_GPU_LINE_PIXELS) +
              (int2)(item % DRR_GPU_LINE_PIXELS, (item - part * pixels) / DRR_GPU_LINE_PIXELS);
    at = shot->rays->lines_along_u ? at : at.yx;
    if (item == 0)
        shared->hits = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    struct tally tallies[DRR_CHANNELS];
    struct parts parts = {part, part + (count >> log_items), count};
    struct traced traced = trace(shot, at.x, at.y, parts, tallies);
    if (traced.hits && part == 0)
        atomic_inc(&shared->hits);
#pragma unroll 1
    for (int channel = 0; channel < channel_count(shot); channel++) {
        struct tally tally = take_tally(&shot->medium, tallies);
        shared->tallies[item] = tally;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (part == 0) {
            for (int other = item + pixels; other < GROUP; other += pixels)
                tally = join(tally, shared->tallies[other]);
            store(shot, channel, at.x, at.y, tally.all * traced.mm_a_unit,
                  tally.bone * traced.mm_a_unit, tally.peak_hu);
        }
        if (shot->medium.is_labelled)
            barrier(CLK_LOCAL_MEM_FENCE);
    }
    return shared->hits;
}
