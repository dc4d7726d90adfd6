/* Fills a lidar's range image between its beams, along its columns and then along its rows. Over a
 * few degrees of a plane, the inverse of the range is linear in the angle. */
#include "kernels/fusion/camera.h"
#include "kernels/fusion/map_types.h"

/* A column, or a row, which goes all the way round. */
struct scan_line {
    global const float *first;
    int stride, length, wraps, max_gap;
};

struct scan_return {
    int place;      /* along the line */
    float nearness; /* the inverse of its range; 0 if there is none */
};

INLINE void next_return(const struct scan_line *line, int from, int step,
                        struct scan_return *next) {
    *next = (struct scan_return){from, 0};
    for (int place = from + step; next->nearness == 0 && abs(place - from) <= line->max_gap;
         place += step) {
        int at = place;
        if (at < 0 || at >= line->length) {
            if (!line->wraps)
                break;
            at = (at + 4 * line->length) % line->length;
        }
        float range = line->first[at * line->stride];
        if (range > 0)
            *next = (struct scan_return){place, 1 / range};
    }
}

INLINE float return_slope(struct scan_return a, struct scan_return b) {
    return (b.nearness - a.nearness) / (b.place - a.place);
}

/* Whether the surface from `end` to the return beyond it goes on at about that slope. */
INLINE bool continues(float slope, struct scan_return end, struct scan_return beyond) {
    float ratio = beyond.nearness > 0 ? slope / return_slope(end, beyond) : 0;
    return ratio > 0.4f && ratio < 2.5f;
}

/* Two returns are on one surface if it slants by less than this tangent, 80 degrees. One that
 * slants more, as a road does, must come on alike from before the nearer of them, or else a car's
 * roof would be joined to the road behind it. Only where the returns start does the other count. */
#define FILLED_SLANT 5.7f

kernel void fusion_fill_scan(global const float *ranges, int width, int height, int across,
                             int max_gap, float pixel_angle, global float *filled) {
    int x = get_global_id(0), y = get_global_id(1), at = y * width + x;
    if (x >= width || y >= height)
        return;
    filled[at] = ranges[at];
    if (ranges[at] > 0)
        return;
    struct scan_line line = {ranges + (across ? y * width : x), across ? 1 : width,
                             across ? width : height, across, max_gap};
    int own = across ? x : y;
    struct scan_return before, a, b, after;
    next_return(&line, own, -1, &a);
    if (a.nearness == 0)
        return;
    next_return(&line, own, 1, &b);
    int gap = b.place - a.place;
    if (b.nearness == 0 || gap > max_gap)
        return;
    /* A gap far wider than those beside it is a hole, such as the sky between two posts. */
    next_return(&line, a.place, -1, &before);
    next_return(&line, b.place, 1, &after);
    if (gap > 2 * max(a.place - before.place, after.place - b.place) + 2)
        return;
    float slope = return_slope(a, b);
    float slant = fabs(slope) / (pixel_angle * min(a.nearness, b.nearness));
    bool by_a = a.nearness > b.nearness ? before.nearness > 0 : after.nearness == 0;
    if (slant < FILLED_SLANT ||
        (slant < FUSION_STEEPEST_SLANT && continues(slope, by_a ? a : b, by_a ? before : after)))
        filled[at] = 1 / (a.nearness + slope * (own - a.place));
}
