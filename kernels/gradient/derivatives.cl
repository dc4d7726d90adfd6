/* Images' derivatives by their views: for each pixel, or summed with a weight for each. */
#include "kernels/gradient/pixel.h"
#include "kernels/gradient/tiles.h"

/* A tile's values wait here, a row for each plane or sum, so that they can leave in any order. */
typedef float tile_row[GRADIENT_TILE + 1];

INLINE void put_planes(const struct pixel *pixel, global const struct gradient_fields *fields,
                       int form, local tile_row *rows, int first) {
    store_lanes(pixel->value, &rows[0][first]);
#pragma unroll 1
    for (int motion = 0; motion < GRADIENT_MOTIONS; motion++) {
        floats change = 0;
#pragma unroll
        for (int i = 0; i < GRADIENT_FIELD; i++)
            change += pixel->by_field[i] * fields->of[motion][i];
        store_lanes(form == GRADIENT_EXTRAPOLATED ? pixel->value + change : change,
                    &rows[1 + motion][first]);
    }
}

INLINE void put_weighted(const struct pixel *pixel, floats weight, local tile_row *rows,
                         int first) {
#pragma unroll
    for (int i = 0; i < GRADIENT_FIELD; i++)
        store_lanes(weight * pixel->by_field[i], &rows[i][first]);
}

/* Neighbouring items write neighbouring pixels of a row, whichever way the tile's lines run. */
INLINE void store_planes(const struct gradient_tiling *tiling, bool lines_along_u,
                         local const tile_row *rows, int count, global float *planes) {
    int2 corner = tile_start(tiling, lines_along_u);
    int width = lines_along_u ? GRADIENT_LINE_PIXELS : GRADIENT_LINES;
    for (int i = get_local_id(0); i < GRADIENT_TILE; i += GROUP) {
        int2 in_tile = (int2)(i % width, i / width), at = corner + in_tile;
        int from = lines_along_u ? i : in_tile.x * GRADIENT_LINE_PIXELS + in_tile.y;
        if (at.x < tiling->width && at.y < tiling->height)
            for (int plane = 0; plane < count; plane++)
                planes[((size_t)plane * tiling->height + at.y) * tiling->width + at.x] =
                    rows[plane][from];
    }
}

INLINE void store_sums(local const tile_row *rows, global float *totals) {
    for (int i = get_local_id(0); i < GRADIENT_FIELD; i += GROUP) {
        float total = 0;
        for (int pixel = 0; pixel < GRADIENT_TILE; pixel++)
            total += rows[i][pixel];
        totals[i] = total;
    }
}

/* Given `weights`, [views, height, width], `out` is [views, tiles, GRADIENT_FIELD]. Else it is the
 * views' planes, in that `form`. Each view's rays that meet the volume are added to its `hits`. */
#define DERIVATIVE_KERNEL(name, has_floats, is_linear)                                             \
    TILE_KERNEL name(global const void *restrict voxels, struct drr_layout layout,                 \
                     global const struct drr_rays *views, struct drr_exposure exposure,            \
                     struct gradient_tiling tiling, global const struct gradient_fields *fields,   \
                     int form, global const float *restrict weights, global float *restrict out,   \
                     volatile global uint *hits) {                                                 \
        local tile_row rows[GRADIENT_FIELD];                                                       \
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
        floats count = 0;                                                                          \
        FOR_PACKETS(first) {                                                                       \
            struct packet at = packet_at(&tiling, &rays, first);                                   \
            struct pixel pixel = differentiate(&scene, at.u, at.v, at.is_inside);                  \
            count += pixel.hits ? (floats)1 : 0;                                                   \
            if (weights)                                                                           \
                put_weighted(&pixel, at.is_inside ? gather(weights + view * pixels, at.index) : 0, \
                             rows, first);                                                         \
            else                                                                                   \
                put_planes(&pixel, fields + view, form, rows, first);                              \
        }                                                                                          \
        count_hits(count, &tile_hits, &hits[view]); /* its barriers complete the rows too */       \
        size_t tile = view * tiling.across * tiling.bands + tile_number(&tiling);                  \
        int planes = GRADIENT_PLANE_COUNT(form);                                                   \
        if (weights)                                                                               \
            store_sums(rows, out + tile * GRADIENT_FIELD);                                         \
        else                                                                                       \
            store_planes(&tiling, rays.lines_along_u, rows + 1 + GRADIENT_MOTIONS - planes,        \
                         planes, out + view * planes * pixels);                                    \
    }

DERIVATIVE_KERNEL(gradient_exact_int16, false, false)
DERIVATIVE_KERNEL(gradient_exact_float, true, false)
DERIVATIVE_KERNEL(gradient_linear_int16, false, true)
DERIVATIVE_KERNEL(gradient_linear_float, true, true)
