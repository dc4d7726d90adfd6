/* The z-buffer. */
#include "kernels/lidar/lists.h"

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
    struct landings at;
    land(contest->view, load_points(contest->records, contest->layout, index, lanes > 1), &at);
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
INLINE void play_run(const struct contest *contest, uint first, local uint *tally) {
    for (int fate = get_local_id(0); fate < LIDAR_FATES; fate += GROUP)
        tally[fate] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint end = min(first + LIDAR_POINTS_A_GROUP(RM_GPU), contest->layout->count);
    for (uint i = first + get_local_id(0); i < end;) {
        int lanes = i + LANES <= end ? LANES : 1;
        play(contest, i, lanes, tally);
        i += lanes * GROUP;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int fate = get_local_id(0); fate < LIDAR_FATES; fate += GROUP)
        if (tally[fate])
            atomic_add(&fate_counts(contest->board, contest->view)[fate], tally[fate]);
}

/* On a CPU this is several times quicker than the driver's fill, which takes one core. */
kernel void lidar_clear(global ulong *board, uint count) {
    uint first = get_group_id(0) * LIDAR_CLEARED_A_GROUP(RM_GPU);
    uint end = min(first + LIDAR_CLEARED_A_GROUP(RM_GPU), count);
    for (uint i = first + get_local_id(0); i < end; i += GROUP)
        board[i] = 0;
}

kernel void lidar_contest(global const float *records, struct lidar_records layout, uint first,
                          struct lidar_view view, global ulong *board, global uint *density) {
    local uint tally[LIDAR_FATES];
    struct contest contest = {records, &layout, &view, board, density};
    play_run(&contest, first + get_group_id(0) * LIDAR_POINTS_A_GROUP(RM_GPU), tally);
}

#if RM_GPU
/* A tiny job costs only its commands, so one group does the upload, the clearing, the contest and
 * the lists in a single launch. */
kernel void lidar_tiny(global float *records, struct lidar_records layout, struct lidar_few few,
                       struct lidar_view view, global ulong *board, global uint *density,
                       uint cleared, uint wanted) {
    local uint tally[LIDAR_FATES];
    local uint4 sums[GROUP];
    /* One item copies, with fixed indices: any other way, each would first copy the argument. */
    if (get_local_id(0) == 0) {
#pragma unroll
        for (int i = 0; i < LIDAR_FEW_FLOATS; i++)
            if (i < layout.count * layout.stride)
                records[i] = few.floats[i];
    }
    for (uint i = get_local_id(0); i < cleared; i += GROUP)
        board[i] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
    struct contest contest = {records, &layout, &view, board, density};
    play_run(&contest, 0, tally);
    barrier(CLK_GLOBAL_MEM_FENCE);
    list_pixels(records, &layout, &view, board, wanted, 0, view.height, sums);
}
#endif
