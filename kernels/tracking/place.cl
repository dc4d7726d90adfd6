/* Describing a view, and comparing it with many others. */
#include "kernels/tracking/pixel.h"

/* Shi and Tomasi's measure of a corner over 5 x 5 pixels; 0 where one of them has no colour. */
kernel void tracking_corners(global const int *colors, int width, int height,
                             global float *scores) {
    int x = get_global_id(0) * LANES, y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    floats xx = 0, xy = 0, yy = 0;
    ints least = y >= 3 && y < height - 3 ? 255 : 0;
    for (int v = max(y - 2, 1); v <= min(y + 2, height - 2); v++)
        for (int u = x - 2; u <= x + 2; u++) {
            global const int *row = colors + v * width;
            ints left = grey_of(load_words(row, u - 1, 0, width));
            ints right = grey_of(load_words(row, u + 1, 0, width));
            ints up = grey_of(load_words(row - width, u, 0, width));
            ints down = grey_of(load_words(row + width, u, 0, width));
            least = min(least, min(min(left, right), min(up, down)));
            floats across = to_floats(right - left), along = to_floats(down - up);
            xx += across * across;
            xy += across * along;
            yy += along * along;
        }
    floats score = xx + yy - sqrt((xx - yy) * (xx - yy) + 4 * xy * xy);
    score = least > TRACKING_PAINT_ONLY ? score : (floats)0;
    for (int lane = 0; lane < min(LANES, width - x); lane++)
        scores[y * width + x + lane] = lane_of(score, lane);
}

/* About what noise of one grey level scores. */
#define LEAST_CORNER 100

/* The cell's strongest peak, or -1. */
INLINE int best_corner(global const float *scores, int width, int2 low, int2 end) {
    int best = -1;
    float strongest = LEAST_CORNER;
    for (int y = low.y; y < end.y; y++)
        for (int at = y * width + low.x; at < y * width + end.x; at++) {
            float score = scores[at];
            if (score <= strongest)
                continue;
            bool is_peak = true;
            for (int i = 0; i < 9; i++)
                is_peak &= scores[at + (i / 3 - 1) * width + i % 3 - 1] <= score;
            best = is_peak ? at : best;
            strongest = is_peak ? score : strongest;
        }
    return best;
}

/* Corners often lie on an edge in depth, where they belong to the nearer side, or in its hole. */
INLINE int nearest_depth(global const int *words, int width, int at) {
    int nearest = TRACKING_FAR;
    for (int reach = 1; reach <= 3 && nearest == TRACKING_FAR; reach += 2)
        for (int v = -reach; v <= reach; v++)
            for (int u = -reach; u <= reach; u++) {
                int word = words[at + v * width + u];
                nearest = has_depth(word) ? min(nearest, depth_code(word)) : nearest;
            }
    int own = depth_code(words[at]);
    return has_depth(own) && own < 1.05f * nearest ? own : nearest;
}

INLINE float grey_between(global const int *colors, int2 size, float2 position) {
    position = clamp(position, (float2)0, convert_float2(size) - 1.001f);
    int2 low = convert_int2(position);
    float2 t = position - convert_float2(low);
    colors += low.y * size.x + low.x;
    float top = grey_of(colors[0]), bottom = grey_of(colors[size.x]);
    top += t.x * (grey_of(colors[1]) - top);
    bottom += t.x * (grey_of(colors[size.x + 1]) - bottom);
    return top + t.y * (bottom - top);
}

#define SAMPLES 64

INLINE float2 turned_by(float2 v, float2 turn) {
    return (float2)(v.x * turn.x - v.y * turn.y, v.x * turn.y + v.y * turn.x);
}

/* Samples a disc along a sunflower's spiral that starts along `axis`, whose length is the disc's
 * radius. Gives the direction in which the disc gets brighter. */
INLINE float2 sample_disc(global const int *colors, int2 size, float2 centre, float2 axis,
                          float greys[SAMPLES]) {
    const float2 golden_angle = (float2)(-0.73736888f, 0.67549029f);
    float2 moment = 0, middle = 0;
    float sum = 0;
    for (int i = 0; i < SAMPLES; i++, axis = turned_by(axis, golden_angle)) {
        float2 offset = axis * sqrt((i + 0.5f) / SAMPLES);
        greys[i] = grey_between(colors, size, centre + offset);
        moment += greys[i] * offset;
        middle += offset;
        sum += greys[i];
    }
    return moment - middle * (sum / SAMPLES);
}

/* Each bit says which of two samples is brighter. The disc is turned towards its bright side, and
 * is larger for a near corner, so that the bits hold when the camera rolls or comes closer. */
INLINE void describe(global const int *colors, int2 size, float2 centre, float radius,
                     global uint *descriptor) {
    float greys[SAMPLES];
    float2 bright =
        sample_disc(colors, size, centre, (float2)(radius, 0), greys) + (float2)(1e-3f, 0);
    sample_disc(colors, size, centre,
                bright * (radius / sqrt(bright.x * bright.x + bright.y * bright.y)), greys);
    /* On the spiral, samples that are a Fibonacci number apart are neighbours. */
    const int apart[4] = {5, 13, 21, 30};
    for (int word = 0; word < 8; word++) {
        uint bits = 0;
        for (int bit = 0, i = word / 4 * 32; bit < 32; bit++, i++)
            bits |= (uint)(greys[i] > greys[(i + apart[word % 4]) % SAMPLES]) << bit;
        descriptor[word] = bits;
    }
}

/* The depth of the pixel with one that is nearest to the tile's middle, of nine. */
INLINE float tile_depth(global const int *words, int2 size, int tile) {
    int2 tiles = (int2)(TRACKING_THUMBNAIL_WIDTH, TRACKING_THUMBNAIL_HEIGHT);
    int2 middle = (2 * (int2)(tile % tiles.x, tile / tiles.x) + 1) * size / (2 * tiles);
    for (int i = 0; i < 9; i++) {
        int2 pixel = clamp(middle + (int2)((i + 1) % 3, (i / 3 + 1) % 3) - 1, (int2)0, size - 1);
        int word = words[pixel.y * size.x + pixel.x];
        if (has_depth(word))
            return depth_code(word);
    }
    return 0;
}

/* An item a cell, and then an item a tile. `scores` is null without colour, and else `coarse` is
 * the pyramid's. */
kernel void tracking_describe(global const int *words, global const float *scores,
                              global const int *coarse, struct kernel_sensor camera,
                              float depth_step, float lever, global struct tracking_place *place) {
    int cell = get_global_id(0), tile = cell - TRACKING_FEATURES;
    int2 size = (int2)(camera.width, camera.height);
    if (tile >= 0) {
        if (tile < TRACKING_TILES)
            place->thumbnail[tile] = tile_depth(words, size, tile) * depth_step;
        return;
    }
    int2 cells = (int2)(TRACKING_CELL_COLUMNS, TRACKING_CELL_ROWS), inner_size = size - 8;
    int2 own = (int2)(cell % cells.x, cell / cells.x);
    int at = scores ? best_corner(scores, size.x, 4 + own * inner_size / cells,
                                  4 + (own + 1) * inner_size / cells)
                    : -1;
    int code = at < 0 ? TRACKING_FAR : nearest_depth(words, size.x, at);
    if (code == TRACKING_FAR) {
        vstore3((float3)0, 0, place->points[cell]);
        vstore8((uint8)0, 0, place->descriptors[cell]);
        return;
    }
    int2 pixel = (int2)(at % size.x, at / size.x);
    float depth = code * depth_step;
    vstore3(pinhole_ray(&camera, pixel.x, pixel.y) * depth, 0, place->points[cell]);
    describe(coarse + (size.x / 2) * (size.y / 2), size / 2, (convert_float2(pixel) - 0.5f) / 2,
             9 * clamp(sqrt(lever / depth), 0.65f, 1.5f), place->descriptors[cell]);
}

/* Of 256 bits. A match must also be clearly nearer than the next. */
#define MOST_DIFFERENT 60
#define MATCH_RATIO 0.8f

/* For every `stride`-th feature of the query, its match in each of the places that `slots` lists.
 */
kernel void tracking_match(global const struct tracking_place *query,
                           global const struct tracking_place *places, global const uint *slots,
                           int stride, global ushort *matches) {
    int item = get_global_id(0), count = TRACKING_FEATURES / stride,
        feature = item * stride + item % stride;
    if (item >= count)
        return;
    global const struct tracking_place *place = places + slots[get_global_id(1)];
    ulong4 own = as_ulong4(vload8(0, query->descriptors[feature]));
    int best = TRACKING_NO_MATCH, least = 256, next = 256;
    for (int i = query->points[feature][2] > 0 ? 0 : TRACKING_FEATURES; i < TRACKING_FEATURES;
         i++) {
        if (place->points[i][2] <= 0)
            continue;
        ulong4 unlike = own ^ as_ulong4(vload8(0, place->descriptors[i]));
        int distance =
            popcount(unlike.x) + popcount(unlike.y) + popcount(unlike.z) + popcount(unlike.w);
        next = min(next, max(least, distance));
        best = distance < least ? i : best;
        least = min(least, distance);
    }
    matches[get_global_id(1) * count + item] =
        least <= MOST_DIFFERENT && least < MATCH_RATIO * next ? best : TRACKING_NO_MATCH;
}

/* How unlike the query's thumbnail is to each place's, at each shift: 0 for the same depths, 1 for
 * depths that differ by `unlike` metres or more, and 0.5 where the place has none. */
kernel void tracking_compare(global const struct tracking_place *query,
                             global const struct tracking_place *places, global const uint *slots,
                             float unlike, global float *differences) {
    int shift = get_global_id(0);
    if (shift >= TRACKING_SHIFTS * TRACKING_SHIFTS)
        return;
    global const float *stored = places[slots[get_global_id(1)]].thumbnail;
    int dx = 2 * (shift % TRACKING_SHIFTS - TRACKING_SHIFTS / 2);
    int dy = 2 * (shift / TRACKING_SHIFTS - TRACKING_SHIFTS / 2);
    float sum = 0, count = 0;
    for (int y = 1; y < TRACKING_THUMBNAIL_HEIGHT; y += 2)
        for (int x = 1; x < TRACKING_THUMBNAIL_WIDTH; x += 2) {
            float own = query->thumbnail[y * TRACKING_THUMBNAIL_WIDTH + x];
            bool inside = x + dx >= 0 && x + dx < TRACKING_THUMBNAIL_WIDTH && y + dy >= 0 &&
                          y + dy < TRACKING_THUMBNAIL_HEIGHT;
            float other = inside ? stored[(y + dy) * TRACKING_THUMBNAIL_WIDTH + x + dx] : 0;
            float gap = fabs(own - other) / unlike;
            sum += own <= 0 ? 0 : other <= 0 ? 0.5f : gap < 1 ? gap : 1;
            count += own > 0;
        }
    differences[get_global_id(1) * TRACKING_SHIFTS * TRACKING_SHIFTS + shift] =
        count > 0 ? sum / count : 1;
}
