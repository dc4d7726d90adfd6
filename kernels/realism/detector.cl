/* From integrals to what a detector records: scatter, then noise, then blur. Images stay integrals
 * until the last step, since the transmission of thick metal underflows. */
#include "kernels/realism/types.h"

#include "kernels/drr/detector.h"

/* Stands for a pixel that no photon reached. */
#define DARKEST 1e-30f

/* What a ray scatters forwards grows with the matter on it, and is shaded as the ray is. */
kernel void realism_scatter_sources(global const float *integrals, int width, int height,
                                    struct realism_cells cells, float strength,
                                    global float *sources) {
    int column = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (column >= cells.columns || row >= cells.rows)
        return;
    int first_u = column * cells.pixels, first_v = row * cells.pixels;
    global const float *image = integrals + (size_t)plane * height * width;
    float sum = 0;
    for (int v = first_v; v < min(first_v + cells.pixels, height); v++)
        for (int u = first_u; u < min(first_u + cells.pixels, width); u++)
            sum += image[v * width + u] * exp(-image[v * width + u]);
    sources[(plane * cells.rows + row) * cells.columns + column] =
        sum * strength / (cells.pixels * cells.pixels);
}

/* One axis of a convolution, with nothing beyond the image. `weights` is [views, 2 axes,
 * REALISM_SCATTER_CELLS], by distance. */
kernel void realism_spread_scatter(global const float *from, int channels,
                                   struct realism_cells cells, int axis,
                                   global const float *weights, global float *to) {
    int column = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (column >= cells.columns || row >= cells.rows)
        return;
    int at = (plane * cells.rows + row) * cells.columns + column, place = axis ? row : column;
    weights += (plane / channels * 2 + axis) * REALISM_SCATTER_CELLS;
    float sum = 0;
    for (int i = -place; i < (axis ? cells.rows : cells.columns) - place; i++)
        sum += weights[abs(i)] * from[at + i * (axis ? cells.columns : 1)];
    to[at] = sum;
}

/* Bilinear, and carried on past the centres of the outer cells. */
INLINE float scatter_at(global const float *scatter, struct realism_cells cells, int u, int v) {
    int2 last = (int2)(cells.columns, cells.rows) - 1;
    float2 at = ((float2)(u, v) + 0.5f) / cells.pixels - 0.5f;
    int2 low = max(min(convert_int2(at), last - 1), (int2)0), high = min(low + 1, last);
    float2 share = at - convert_float2(low);
    global const float *above = scatter + low.y * cells.columns;
    global const float *below = scatter + high.y * cells.columns;
    float2 left = (float2)(above[low.x], below[low.x]),
           right = (float2)(above[high.x], below[high.x]);
    float2 between = left + (right - left) * share.x;
    return between.x + (between.y - between.x) * share.y;
}

/* In place. `scatter` may be null. If blur is to follow, the values stay integrals. */
kernel void realism_detect(global float *values, struct drr_exposure exposure, int is_labelled,
                           global const float *scatter, struct realism_cells cells,
                           int blur_follows) {
    int u = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (u >= exposure.width || row >= exposure.rows)
        return;
    int v = exposure.first_row + row;
    size_t at = ((size_t)plane * exposure.rows + row) * exposure.width + u;
    float integral = values[at];
    float scattered =
        scatter ? scatter_at(scatter + plane * cells.rows * cells.columns, cells, u, v) : 0;
    if (scattered > DARKEST)
        integral = -log(exp(-integral) + scattered);
    bool blurs_counts = blur_follows && exposure.photons;
    if (blur_follows)
        exposure.quantity = blurs_counts ? DRR_TRANSMISSION : DRR_ATTENUATION;
    ulong seed = seed_of(&exposure, is_labelled, plane % exposure.channels);
    float value = pixel_value(integral, &exposure, seed, plane / exposure.channels, u, v);
    values[at] = blurs_counts ? -log(max(value, DARKEST)) : value;
}

/* Blurs the transmission along one axis, u and then v. Pixels beyond the image repeat its edge. */
kernel void realism_blur(global const float *from, struct drr_exposure exposure, int axis,
                         int radius, global const float *weights, global float *to) {
    int u = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (u >= exposure.width || row >= exposure.rows)
        return;
    size_t at = ((size_t)plane * exposure.rows + row) * exposure.width + u;
    int place = axis ? row : u, step = axis ? exposure.width : 1;
    int first = -place, last = (axis ? exposure.rows : exposure.width) - 1 - place;
    from += at;
    float least = *from, sum = 0, total = 0;
    for (int i = max(-radius, first); i <= min(radius, last); i++)
        least = min(least, from[i * step]);
    for (int i = -radius; i <= radius; i++) {
        sum += weights[abs(i)] * exp(least - from[clamp(i, first, last) * step]);
        total += weights[abs(i)];
    }
    float integral = least - log(sum / total);
    if (axis && exposure.quantity == DRR_TRANSMISSION)
        to[at] = exp(-integral);
    else
        to[at] = axis && exposure.photons ? min(integral, log(2 * exposure.photons)) : integral;
}
