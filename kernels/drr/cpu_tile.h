/* On a CPU one work item does the whole tile, in packets of LANES rays. */
#include "kernels/drr/tile.h"
#include "kernels/drr/upright.h"

#define GROUP 1

struct workspace {
    uint unused;
};

struct packet {
    ints u, row;
};

INLINE struct packet packet_at(const struct shot *shot, int first_pixel, int line) {
    ints along = first_pixel + LANE_NUMBERS;
    return shot->rays->lines_along_u ? (struct packet){along, (ints)line}
                                     : (struct packet){(ints)line, along};
}

INLINE void trace_line_as_fan(const struct shot *shot, int first_pixel, int line, int packets,
                              struct fan *fan) {
    for (int i = 0; i < packets; i++) {
        struct packet at = packet_at(shot, first_pixel + i * LANES, line);
        ints v = at.row + shot->exposure->first_row;
        add_to_fan(fan, i, ray_of(shot->rays, shot->layout, at.u, v),
                   stretch_in_hull(&shot->exposure->matter, shot->rays, at.u, v),
                   is_in_image(shot, at.u, at.row));
    }
    trace_fan(&shot->medium, fan, packets);
}

/* Gives the packet's hits. `fan` is null if its line is not one. */
INLINE uint render_packet(const struct shot *shot, struct packet at, const struct fan *fan,
                          int index) {
    struct tally tallies[DRR_CHANNELS] = {empty_tally()};
    struct traced traced = {(ints)0, (floats)0};
    /* Oclgrind gets the negation of a vector of comparisons wrong. */
    if (!fan || least_lane(-fan->has[index]) == 0)
        traced = trace(shot, at.u, at.row, (struct parts){0, 1, 1}, tallies);
    if (fan) {
        ints has = fan->has[index];
        tallies->all = has ? fan->all[index] : tallies->all;
        tallies->bone = has ? lesser(fan->bone[index], fan->all[index]) : tallies->bone;
        traced = (struct traced){has ? fan->hits[index] : traced.hits,
                                 has ? fan->slab_mm[index] : traced.mm_a_unit};
    }
#pragma unroll 1
    for (int channel = 0; channel < channel_count(shot); channel++) {
        struct tally tally = take_tally(&shot->medium, tallies);
        floats all = tally.all * traced.mm_a_unit, bone = tally.bone * traced.mm_a_unit;
#pragma unroll 1
        for (int i = 0; i < LANES; i++)
            store(shot, channel, LANE(int, at.u, i), LANE(int, at.row, i), LANE(float, all, i),
                  LANE(float, bone, i), LANE(float, tally.peak_hu, i));
    }
    return sum_lanes(traced.hits ? (floats)1 : 0);
}

/* Gives the tile's hits. */
INLINE uint render_tile(const struct shot *shot, local struct workspace *shared) {
    int2 corner = tile_corner(shot, DRR_CPU_LINE_PIXELS, DRR_CPU_LINES);
    int length = shot->rays->lines_along_u ? shot->exposure->width : shot->exposure->rows;
    int packets = (min(DRR_CPU_LINE_PIXELS, length - corner.x) + LANES - 1) / LANES;
    bool as_fan = shot->sums_fans && shot->rays->is_upright;
    uint count = 0;
    for (int line = corner.y; line < corner.y + DRR_CPU_LINES; line++) {
        struct fan fan;
        if (as_fan)
            trace_line_as_fan(shot, corner.x, line, packets, &fan);
        for (int i = 0; i < packets; i++)
            count += render_packet(shot, packet_at(shot, corner.x + i * LANES, line),
                                   as_fan ? &fan : 0, i);
    }
    return count;
}
