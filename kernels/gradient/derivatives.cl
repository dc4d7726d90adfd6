/* Images' derivatives by their views: for each pixel, or summed with a weight for each. */
#include "kernels/gradient/pixel.h"
#include "kernels/gradient/tiles.h"

/* A view's planes are its image, if `with_image`, and then its derivative for each field. */
INLINE void store_planes(const struct pixel *pixel, struct packet at,
                         global const struct gradient_fields *fields, int with_image, size_t pixels,
                         global float *planes) {
#pragma unroll 1
    for (int plane = -with_image; plane < GRADIENT_MOTIONS; plane++, planes += pixels) {
        floats value = plane < 0 ? pixel->value : 0;
        if (plane >= 0)
#pragma unroll
            for (int i = 0; i < GRADIENT_FIELD; i++)
                value += pixel->by_field[i] * fields->of[plane][i];
        for (int lane = 0; lane < LANES; lane++)
            if (LANE(int, at.is_inside, lane))
                planes[LANE(int, at.index, lane)] = LANE(float, value, lane);
    }
}

INLINE void add_weighted(floats *sums, const struct pixel *pixel, struct packet at,
                         global const float *weights) {
    floats weight = at.is_inside ? gather(weights, at.index) : 0;
#pragma unroll
    for (int i = 0; i < GRADIENT_FIELD; i++)
        sums[i] += weight * pixel->by_field[i];
}

/* The group's sums, in a fixed order. PoCL 3.1 miscompiles a barrier that is under a condition, so
 * every group comes here, and `totals` is null if it has none. */
INLINE void store_sums(const floats *sums, local float (*shared)[GROUP + 1], global float *totals) {
    int item = get_local_id(0);
#pragma unroll
    for (int i = 0; i < GRADIENT_FIELD; i++)
        shared[i][item] = sum_lanes(sums[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = totals ? item : GRADIENT_FIELD; i < GRADIENT_FIELD; i += GROUP) {
        float total = 0;
        for (int other = 0; other < GROUP; other++)
            total += shared[i][other];
        totals[i] = total;
    }
}

/* Given `weights`, [views, height, width], `out` is [views, tiles, GRADIENT_FIELD]. Else it is the
 * views' planes. Each view's rays that meet the volume are added to its `hits`. */
#define DERIVATIVE_KERNEL(name, has_floats, is_linear)                                             \
    TILE_KERNEL name(global const void *restrict voxels, struct drr_layout layout,                 \
                     global const struct drr_rays *views, struct drr_exposure exposure,            \
                     struct gradient_tiling tiling, global const struct gradient_fields *fields,   \
                     int with_image, global const float *restrict weights,                         \
                     global float *restrict out, volatile global uint *hits) {                     \
        local float shared[GRADIENT_FIELD][GROUP + 1];                                             \
        local uint tile_hits;                                                                      \
        size_t view = get_global_id(1), pixels = (size_t)tiling.width * tiling.height;             \
        struct drr_rays rays = views[view];                                                        \
        struct scene scene = {{.voxels = voxels,                                                   \
                               .is_float = has_floats,                                             \
                               .first = layout.first,                                              \
                               .cutoff_hu = exposure.cutoff_hu,                                    \
                               .offset_hu = exposure.offset_hu},                                   \
                              is_linear,                                                           \
                              &layout,                                                             \
                              &rays,                                                               \
                              &exposure};                                                          \
        floats sums[GRADIENT_FIELD] = {(floats)0}, count = 0;                                      \
        FOR_PACKETS(first) {                                                                       \
            struct packet at = packet_at(&tiling, &rays, first);                                   \
            struct pixel pixel = differentiate(&scene, at.u, at.v, at.is_inside);                  \
            count += pixel.hits ? (floats)1 : 0;                                                   \
            if (weights)                                                                           \
                add_weighted(sums, &pixel, at, weights + view * pixels);                           \
            else                                                                                   \
                store_planes(&pixel, at, fields + view, with_image, pixels,                        \
                             out + view * (with_image + GRADIENT_MOTIONS) * pixels);               \
        }                                                                                          \
        size_t tile = view * tiling.across * tiling.bands + tile_number(&tiling);                  \
        store_sums(sums, shared, weights ? out + tile *GRADIENT_FIELD : 0);                        \
        count_hits(count, &tile_hits, &hits[view]);                                                \
    }

DERIVATIVE_KERNEL(gradient_exact_int16, false, false)
DERIVATIVE_KERNEL(gradient_exact_float, true, false)
DERIVATIVE_KERNEL(gradient_linear_int16, false, true)
DERIVATIVE_KERNEL(gradient_linear_float, true, true)
