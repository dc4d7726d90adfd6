/* The z-buffer, and the images and lists that are read off it. */
#include "kernels/lidar/board.h"

static inline bool wins_tie(global const float *records, const struct lidar_records *layout,
                            ulong key, ulong other) {
    float own = fmax(load_intensity(records, layout, key_index(key)), -INFINITY);
    float theirs = fmax(load_intensity(records, layout, key_index(other)), -INFINITY);
    return own > theirs || (own == theirs && key > other);
}

/* Keys leave intensity out, so atom_max settles a tie of depths by index alone. But the item that
 * makes such a tie sees both keys, and here it puts the better one back unless a better still has
 * come. No candidate is ever lost sight of, so the winner is the same in any order. */
static inline void settle_tie(global const float *records, const struct lidar_records *layout,
                              global ulong *pixel, ulong key, ulong rival) {
    ulong held = max(key, rival), ousted = min(key, rival);
    while (held >> 32 == ousted >> 32 && wins_tie(records, layout, ousted, held)) {
        ulong seen = atom_cmpxchg(pixel, held, ousted);
        if (seen == held)
            return;
        held = seen;
    }
}

/* On a CPU this is several times quicker than the driver's fill, which takes one core. */
kernel void lidar_clear(global ulong *board, uint count) {
    uint first = get_group_id(0) * LIDAR_CLEARED_A_GROUP(RM_GPU);
    uint end = min(first + LIDAR_CLEARED_A_GROUP(RM_GPU), count);
    for (uint i = first + get_local_id(0); i < end; i += GROUP)
        board[i] = 0;
}

struct contest {
    global const float *records;
    const struct lidar_records *layout;
    const struct lidar_view *view;
    global ulong *board;
    global uint *density; /* if not null, counts the points on each pixel */
};

INLINE void enter(const struct contest *contest, uint index, float depth, int row, int pixel) {
    ulong key = make_key(depth, index), rival = atom_max(&contest->board[pixel], key);
    if (!rival)
        atomic_inc(&row_counts(contest->board, contest->view)[row]);
    else if (rival >> 32 == key >> 32)
        settle_tie(contest->records, contest->layout, &contest->board[pixel], key, rival);
    if (contest->density)
        atomic_inc(&contest->density[pixel]);
}

/* Plays `lanes` points from `index` on: LANES of them, or one. */
INLINE void play(const struct contest *contest, uint index, int lanes, local uint *tally) {
    struct landings at =
        land(contest->view, load_points(contest->records, contest->layout, index, lanes > 1));
#if !RM_GPU
    /* Neighbours in a scan mostly miss the image together. */
    if (at.fate.s0 != LIDAR_LANDED && all(at.fate == at.fate.s0)) {
        tally[at.fate.s0] += lanes;
        return;
    }
#endif
    for (int lane = 0; lane < lanes; lane++) {
        int fate = LANE(int, at.fate, lane);
        if (RM_GPU)
            atomic_inc(&tally[fate]);
        else
            tally[fate]++;
        if (fate == LIDAR_LANDED)
            enter(contest, index + lane, LANE(float, at.depth, lane), LANE(int, at.row, lane),
                  LANE(int, at.pixel, lane));
    }
}

/* A group plays a run of points, and adds their fates to the board's counts once. */
kernel void lidar_contest(global const float *records, struct lidar_records layout, uint first,
                          struct lidar_view view, global ulong *board, global uint *density) {
    local uint tally[LIDAR_FATES];
    for (int fate = get_local_id(0); fate < LIDAR_FATES; fate += GROUP)
        tally[fate] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    struct contest contest = {records, &layout, &view, board, density};
    first += get_group_id(0) * LIDAR_POINTS_A_GROUP(RM_GPU);
    uint end = min(first + LIDAR_POINTS_A_GROUP(RM_GPU), layout.count);
    for (uint i = first + get_local_id(0); i < end;) {
        int lanes = i + LANES <= end ? LANES : 1;
        play(&contest, i, lanes, tally);
        i += lanes * GROUP;
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    for (int fate = get_local_id(0); fate < LIDAR_FATES; fate += GROUP)
        if (tally[fate])
            atomic_add(&fate_counts(board, &view)[fate], tally[fate]);
}

/* A group a row. Any of the images may be null. A top view's depth is minus the height. */
kernel void lidar_images(global const float *records, struct lidar_records layout,
                         struct lidar_view view, global const ulong *board, global float *depth,
                         global float *intensity, global int *index) {
    int first = get_group_id(0) * view.width + get_local_id(0);
    int end = (get_group_id(0) + 1) * view.width;
    float sign = view.lens == LIDAR_TOP ? -1 : 1, empty = view.lens == LIDAR_TOP ? NAN : 0;
    for (int i = first; depth && i < end; i += GROUP)
        depth[i] = board[i] ? sign * key_depth(board[i]) : empty;
    for (int i = first; intensity && i < end; i += GROUP)
        intensity[i] = board[i] ? load_intensity(records, &layout, key_index(board[i])) : 0;
    for (int i = first; index && i < end; i += GROUP)
        index[i] = key_index(board[i]);
}

/* Sums over the group: x and y of all its items, and z of those before this one. */
static inline uint4 sum_over_group(uint4 own, local uint4 *sums) {
#if RM_GPU
    int item = get_local_id(0);
    uint4 running = sums[item] = own;
    for (int step = 1; step < GROUP; step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        running += item >= step ? sums[item - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[item] = running;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return (uint4)(sums[GROUP - 1].xy, running.z - own.z, 0);
#else
    return (uint4)(own.xy, 0, 0);
#endif
}

/* A group a row, and an item a span of it. The lists whose bits are set in `wanted` are stored one
 * after another, with no room between them. */
kernel void lidar_lists(global const float *records, struct lidar_records layout,
                        struct lidar_view view, global ulong *board, uint wanted) {
    local uint4 sums[GROUP];
    global uint *counts = row_counts(board, &view);
    int row = get_group_id(0), span = (view.width + GROUP - 1) / GROUP;
    int first = row * view.width + get_local_id(0) * span;
    int end = counts[row] ? min(first + span, (row + 1) * view.width) : first;

    uint4 filled = 0; /* in the rows above, in the image, and in the span */
    for (int other = get_local_id(0); other < view.height; other += GROUP) {
        filled.x += other < row ? counts[other] : 0;
        filled.y += counts[other];
    }
    for (int i = first; RM_GPU && i < end; i++)
        filled.z += board[i] != 0;
    filled = sum_over_group(filled, sums);

    global uint *entry = counts + view.height + filled.x + filled.z;
    /* Without a branch a pixel, which a CPU would mispredict at every filled one. */
    for (; first < end; first += 32) {
        uint mask = 0;
        for (int i = 0; i < min(end - first, 32); i++)
            mask |= (uint)(board[first + i] != 0) << i;
        for (; mask; mask &= mask - 1, entry++) {
            int pixel = first + 31 - clz(mask & -mask), index = key_index(board[pixel]);
            uint values[LIDAR_LISTS] = {pixel, as_uint(key_depth(board[pixel])),
                                        as_uint(load_intensity(records, &layout, index)), index};
            for (int list = 0, stored = 0; list < LIDAR_LISTS; list++)
                if (wanted >> list & 1)
                    entry[(size_t)filled.y * stored++] = values[list];
        }
    }
}

/* One factor of a dot product whose value is sum.x + sum.y, to twice float precision. */
static inline float2 add_product(float2 sum, float high, float low, float factor) {
    float product = high * factor, total = sum.x + product, taken = total - sum.x;
    float lost = (sum.x - (total - taken)) + (product - taken) + fma(high, factor, -product);
    return (float2)(total, sum.y + fma(low, factor, lost));
}

/* Autoware computes distance in double precision and rounds once, so the row that gives it comes
 * as high + low. Heights are those of a two-row cloud's upper and lower point. */
kernel void lidar_autoware(global const float *records, struct lidar_records layout,
                           global const ulong *board, uint pixels, float4 high, float4 low,
                           uint upper_row_end, float origin_z, global float *distance_cm,
                           global float *min_height, global float *max_height) {
    uint pixel = get_global_id(0);
    if (pixel >= pixels)
        return;
    int index = key_index(board[pixel]);
    float2 distance = 0, heights = 0;
    if (index >= 0) {
        float3 p = load_point(records, &layout, index);
        distance = add_product((float2)(high.w, low.w), high.x, low.x, p.x);
        distance = add_product(distance, high.y, low.y, p.y);
        distance = add_product(distance, high.z, low.z, p.z);
        heights = (float2)(-1.25f, 0);
        if (index < upper_row_end)
            heights =
                origin_z + (float2)(p.z, load_point(records, &layout, index + upper_row_end).z);
    }
    distance_cm[pixel] = distance.x + distance.y;
    min_height[pixel] = heights.x;
    max_height[pixel] = heights.y;
}
