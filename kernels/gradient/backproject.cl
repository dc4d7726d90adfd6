/* Back-projection writes to the voxels that a render reads, through the same walks. It adds whole
 * numbers, whose sum does not depend on their order. */
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"
#include "kernels/gradient/tiles.h"
#if RM_GPU
#include "kernels/drr/blocks.h"
#endif

struct deposit {
    global int *sums;
    bool is_own; /* no other group is adding to them */
    int first;
    /* If not 0, it is each piece's rounding error that is added, times this. */
    float residual_scale;
    floats per_slab;
};

/* On a CPU, without the call that rint may be. */
INLINE ints nearest_ints(floats value) {
    return to_ints(RM_GPU ? rint(value) : value + (value < 0 ? (floats)-0.5f : 0.5f));
}

INLINE void deposit_piece(const struct deposit *deposit, struct piece piece) {
    floats amount = deposit->per_slab * piece.length;
    if (deposit->residual_scale != 0)
        amount = (amount - to_floats(nearest_ints(amount))) * deposit->residual_scale;
    ints whole = nearest_ints(amount);
    if (deposit->is_own) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            deposit->sums[LANE(int, piece.element, lane)] += LANE(int, whole, lane);
    } else {
        for (int lane = 0; lane < LANES; lane++)
            if (LANE(int, whole, lane))
                atomic_add(deposit->sums + LANE(int, piece.element, lane), LANE(int, whole, lane));
    }
}

INLINE void deposit_slab(const struct deposit *deposit, struct slab slab) {
    deposit_piece(deposit, slab.pieces[0]);
    deposit_piece(deposit, slab.pieces[1]);
    if (slab.has_third)
        deposit_piece(deposit, slab.pieces[2]);
}

INLINE void deposit_exact(struct deposit deposit, struct ray ray, struct stretch stretch,
                          floats value) {
    deposit.per_slab = stretch.hits ? value * slab_mm(ray) : 0;
#if RM_GPU
    if (passes_through(stretch)) {
        struct block_run run = block_run_of(ray, stretch, deposit.first, 0, 1);
#pragma unroll 1
        for (int block = run.start; block < run.end; block++)
            if (block >= run.first)
#pragma unroll 4
                for (int slab = 0; slab < DRR_BLOCK; slab++)
                    deposit_slab(&deposit, whole_slab(&run.walk));
        return;
    }
#endif
    struct slab_run run = slab_run_of(ray, stretch, 0, 1);
    if (!any_lane(run.hits))
        return;
    struct walk walk = start_run(&run, ray, deposit.first);
    deposit_slab(&deposit, first_slab(&walk, &run));
    for (int i = 0, count = take_whole_slabs(&run); i < count; i++)
        deposit_slab(&deposit, whole_slab(&walk));
    while (any_lane(run.left > 0))
        deposit_slab(&deposit, closing_slab(&walk, &run));
}

INLINE void deposit_sample(const struct deposit *deposit, struct sample sample) {
#pragma unroll
    for (int corner = 0; corner < 8; corner++)
        if (corner < sample.corners)
            deposit_piece(deposit, sample_corner(&sample, deposit->first, corner, sample.length));
}

INLINE void deposit_linear(struct deposit deposit, struct ray ray, struct stretch stretch,
                           floats value) {
#pragma unroll 1
    for (int axis = 0; axis < 3; axis++) {
        struct lead lead = lead_of(ray, axis);
        struct slab_run run = slab_run_of(lead.ray, stretch, 0, 1);
        run.hits = run.hits && lead.share > 0;
        deposit.per_slab = run.hits ? value * slab_mm(lead.ray) : 0;
        struct sampler sampler = start_sampling(lead.ray, run, lead.share);
        while (any_lane(has_samples(&sampler))) {
            deposit_sample(&deposit, face_sample(&sampler));
            deposit_sample(&deposit, middle_sample(&sampler));
        }
    }
}

/* Gives the rays that met the volume. */
INLINE ints deposit_pixel(struct deposit deposit, bool linear, struct ray ray, ints wanted,
                          floats value) {
    struct sides sides = sides_of(ray);
    ints hits = 0;
    value /= to_floats(sides.count);
#pragma unroll 1
    for (int side = 0; any_lane(side < sides.count); side++) {
        move_to_side(&ray, sides, side);
        struct stretch stretch = stretch_of(ray, wanted && side < sides.count);
        hits |= stretch.hits;
        stretch.hits = stretch.hits && value != 0;
        if (!any_lane(stretch.hits))
            continue;
        if (linear)
            deposit_linear(deposit, ray, stretch, value);
        else
            deposit_exact(deposit, ray, stretch, value);
    }
    return hits;
}

/* An atomic addition is slow on a CPU, so there each group takes a copy of the sums that no other
 * has. There is one for each core. */
INLINE int take_copy(volatile global int *taken, int copies) {
    int copy = 0;
    while (atomic_xchg(&taken[copy], 1))
        copy = (copy + 1) % copies;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    return copy;
}

INLINE void give_back_copy(volatile global int *taken, int copy) {
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(&taken[copy], 0);
}

/* Each copy of `sums` has the volume's layout; without `taken`, all groups share one. A pixel is
 * multiplied by both factors of `scale`, since their product may be beyond a float. */
#define BACKPROJECT_KERNEL(name, linear)                                                           \
    TILE_KERNEL name(global const float *restrict images, float2 scale, float residual_scale,      \
                     struct drr_layout layout, global const struct drr_rays *views,                \
                     struct gradient_tiling tiling, global int *sums,                              \
                     struct gradient_copies copies, volatile global int *taken,                    \
                     volatile global uint *hits) {                                                 \
        local uint tile_hits;                                                                      \
        size_t view = get_global_id(1);                                                            \
        struct drr_rays rays = views[view];                                                        \
        bool is_own = !RM_GPU && taken;                                                            \
        int copy = is_own ? take_copy(taken, copies.count) : 0;                                    \
        struct deposit deposit = {sums + (size_t)copy * copies.elements, is_own, layout.first,     \
                                  residual_scale};                                                 \
        images += view * tiling.width * tiling.height;                                             \
        floats count = 0;                                                                          \
        FOR_PACKETS(first) {                                                                       \
            struct packet at = packet_at(&tiling, &rays, first);                                   \
            ints met = deposit_pixel(deposit, linear, ray_of(&rays, &layout, at.u, at.v),          \
                                     at.is_inside, gather(images, at.index) * scale.x * scale.y);  \
            count += met ? (floats)1 : 0;                                                          \
        }                                                                                          \
        if (is_own)                                                                                \
            give_back_copy(taken, copy);                                                           \
        count_hits(count, &tile_hits, hits ? &hits[view] : 0);                                     \
    }

BACKPROJECT_KERNEL(gradient_backproject_exact, false)
BACKPROJECT_KERNEL(gradient_backproject_linear, true)

/* Sets `volume`, which is [z, y, x], to the sums times both factors of `unit`, or adds them to it.
 */
kernel void gradient_collect(global const int *restrict sums, struct gradient_copies copies,
                             struct drr_layout layout, float2 unit, int adds,
                             global float *restrict volume) {
    int x = get_global_id(0), z = get_global_id(1), y = get_global_id(2);
    if (x >= layout.size[0] || z >= layout.size[2])
        return;
    int from = layout.first + x * layout.stride[0] + y * layout.stride[1] + z * layout.stride[2];
    int to = (z * layout.size[1] + y) * layout.size[0] + x;
    int sum = 0;
    for (size_t copy = 0; copy < copies.count; copy++)
        sum += sums[copy * copies.elements + from];
    volume[to] = sum * unit.x * unit.y + (adds ? volume[to] : 0);
}
