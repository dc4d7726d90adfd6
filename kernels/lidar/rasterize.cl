/* Projects points and keeps the nearest at each pixel. */
#include "kernels/lidar/lists.h"
#include "kernels/lidar/see_through.h"

static inline bool wins_tie(global const float *records, const struct kernel_records *layout,
                            ulong key, ulong other) {
    float own = fmax(load_intensity(records, layout, key_index(key)), -INFINITY);
    float theirs = fmax(load_intensity(records, layout, key_index(other)), -INFINITY);
    return own > theirs || (own == theirs && key > other);
}

/* Keys leave intensity out, so atom_max settles a tie of depths by index alone. The work item that
 * causes a tie sees both keys, and swaps the brighter point back in unless a better one has come
 * since. Each displaced key is compared again, so the same point wins in any order. */
static inline void break_tie(global const float *records, const struct kernel_records *layout,
                             global ulong *pixel, ulong key, ulong previous) {
    ulong held = max(key, previous), displaced = min(key, previous);
    while (held >> 32 == displaced >> 32 && wins_tie(records, layout, displaced, held)) {
        ulong seen = atom_cmpxchg(pixel, held, displaced);
        if (seen == held)
            return;
        held = seen;
    }
}

/* What a point must pass to join the pixels of the frame's own sweep. */
struct gate {
    struct lidar_span own;
    const struct lidar_witnesses *witnesses;
    global const uint *drawn, *cover;
    float margin;
    global uchar *moved;
};

struct raster {
    global const float *records;
    const struct kernel_records *layout;
    const struct lidar_view *view;
    global ulong *zbuffer;
    global uint *density;    /* if not null, counts the points on each pixel */
    const struct gate *gate; /* or null */
};

INLINE void tally_one(local uint *tally, enum lidar_status status) {
    if (RM_GPU)
        atomic_inc(&tally[status]);
    else
        tally[status]++;
}

INLINE bool passes_gate(const struct raster *raster, uint index, float depth, int pixel,
                        local uint *tally) {
    const struct gate *gate = raster->gate;
    bool hidden = gate->cover[pixel] && hides(depth_of(gate->cover[pixel]), depth, gate->margin);
    bool moved = !hidden && has_moved(gate->witnesses, gate->drawn, index,
                                      load_point(raster->records, raster->layout, index));
    if (moved) {
        gate->moved[index] = true;
        tally_one(tally, LIDAR_MOVED);
    }
    if (hidden || moved)
        tally_one(tally, LIDAR_OCCLUDED);
    /* The atom_max is an atomic read: other points may be landing on the pixel. */
    return !hidden && !moved &&
           !span_holds(gate->own, key_index(atom_max(&raster->zbuffer[pixel], 0UL)));
}

/* Pixels of one row that a work item has filled and not yet counted. On a CPU, neighbours in a scan
 * mostly share a row, and an atomic for each would be a quarter of the kernel's time. */
struct fills {
    int row;
    uint count;
};

INLINE void count_fills(const struct raster *raster, struct fills *fills) {
    if (fills->count)
        atomic_add(&row_counts(raster->zbuffer, raster->view)[fills->row], fills->count);
    fills->count = 0;
}

INLINE void note_fill(const struct raster *raster, struct fills *fills, int row) {
    if (row != fills->row)
        count_fills(raster, fills);
    fills->row = row;
    fills->count++;
    if (RM_GPU)
        count_fills(raster, fills);
}

INLINE void depth_test(const struct raster *raster, uint index, float depth, int row, int pixel,
                       struct fills *fills) {
    ulong key = make_key(depth, index), previous = atom_max(&raster->zbuffer[pixel], key);
    if (!previous)
        note_fill(raster, fills, row);
    else if (previous >> 32 == key >> 32)
        break_tie(raster->records, raster->layout, &raster->zbuffer[pixel], key, previous);
    if (raster->density)
        atomic_inc(&raster->density[pixel]);
}

/* Rasterizes `lanes` points from `index` on: LANES of them, or one. */
INLINE void rasterize_points(const struct raster *raster, uint index, int lanes, local uint *tally,
                             struct fills *fills) {
    struct projections at;
    project_points(raster->view, load_points(raster->records, raster->layout, index, lanes > 1),
                   &at);
#if !RM_GPU
    /* Neighbours in a scan mostly miss the image together. */
    if (at.status.s0 != LIDAR_IN_IMAGE && all(at.status == at.status.s0)) {
        tally[at.status.s0] += lanes;
        return;
    }
#endif
    for (int lane = 0; lane < lanes; lane++) {
        int status = LANE(int, at.status, lane);
        tally_one(tally, status);
        if (status != LIDAR_IN_IMAGE)
            continue;
        float depth = LANE(float, at.depth, lane);
        int pixel = LANE(int, at.pixel, lane);
        if (!raster->gate || passes_gate(raster, index + lane, depth, pixel, tally))
            depth_test(raster, index + lane, depth, LANE(int, at.row, lane), pixel, fills);
    }
}

/* A group rasterizes a run of points, and adds their statuses to the z-buffer's counts once. */
INLINE void rasterize_run(const struct raster *raster, uint first, local uint *tally) {
    for (int status = get_local_id(0); status < LIDAR_STATUSES; status += GROUP)
        tally[status] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint end = min(first + LIDAR_POINTS_A_GROUP(RM_GPU), raster->layout->count);
    struct lidar_span drawn = raster->gate ? raster->gate->own : (struct lidar_span){0, 0};
    struct fills fills = {0, 0};
    for (uint i = first + get_local_id(0); i < end;) {
        uint stop = i < drawn.first + drawn.count ? min(end, drawn.first) : end;
        int lanes = i + LANES <= stop ? LANES : 1;
        if (!span_holds(drawn, i))
            rasterize_points(raster, i, lanes, tally, &fills);
        i += lanes * GROUP;
    }
    count_fills(raster, &fills);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int status = get_local_id(0); status < LIDAR_STATUSES; status += GROUP)
        if (tally[status])
            atomic_add(&status_counts(raster->zbuffer, raster->view)[status], tally[status]);
}

/* On a CPU this is several times quicker than the driver's fill, which takes one core. */
kernel void lidar_clear(global ulong *zbuffer, uint count) {
    uint first = get_group_id(0) * LIDAR_CLEARED_A_GROUP(RM_GPU);
    uint end = min(first + LIDAR_CLEARED_A_GROUP(RM_GPU), count);
    for (uint i = first + get_local_id(0); i < end; i += GROUP)
        zbuffer[i] = 0;
}

kernel void lidar_rasterize(global const float *records, struct kernel_records layout, uint first,
                            struct lidar_view view, global ulong *zbuffer, global uint *density) {
    local uint tally[LIDAR_STATUSES];
    struct raster raster = {records, &layout, &view, zbuffer, density, 0};
    rasterize_run(&raster, first + get_group_id(0) * LIDAR_POINTS_A_GROUP(RM_GPU), tally);
}

/* Adds the points of other sweeps to a z-buffer that holds those of `own`. `moved` starts as zeros.
 */
kernel void lidar_rasterize_others(global const float *records, struct kernel_records layout,
                                   uint first, struct lidar_view view, global ulong *zbuffer,
                                   struct lidar_span own, struct lidar_witnesses witnesses,
                                   global const uint *drawn, global const uint *cover, float margin,
                                   global uchar *moved) {
    local uint tally[LIDAR_STATUSES];
    struct gate gate = {own, &witnesses, drawn, cover, margin, moved};
    struct raster raster = {records, &layout, &view, zbuffer, 0, &gate};
    rasterize_run(&raster, first + get_group_id(0) * LIDAR_POINTS_A_GROUP(RM_GPU), tally);
}

#if RM_GPU
/* A tiny job's time is all launch overhead, so one group does the upload, the clearing, the points
 * and the lists in a single launch. */
kernel void lidar_tiny(global float *records, struct kernel_records layout,
                       struct lidar_inline_records few, struct lidar_view view,
                       global ulong *zbuffer, global uint *density, uint cleared, uint wanted) {
    local uint tally[LIDAR_STATUSES];
    local uint4 sums[GROUP];
    /* One item copies, with fixed indices: otherwise every item would first copy the whole
     * argument. */
    if (get_local_id(0) == 0) {
#pragma unroll
        for (int i = 0; i < LIDAR_INLINE_FLOATS; i++)
            if (i < layout.count * layout.stride)
                records[i] = few.floats[i];
    }
    for (uint i = get_local_id(0); i < cleared; i += GROUP)
        zbuffer[i] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
    struct raster raster = {records, &layout, &view, zbuffer, density, 0};
    rasterize_run(&raster, 0, tally);
    barrier(CLK_GLOBAL_MEM_FENCE);
    list_pixels(records, &layout, &view, zbuffer, wanted, 0, view.sensor.height, sums);
}
#endif
