/* The pyramids of two images at once. */
#include "kernels/tracking/levels.h"
#include "kernels/tracking/moving.h"

/* The nearest surface's mean, as a word. `range` is in steps. */
INLINE ints halved_words(const ints square[4], float range) {
    floats depths[4], nearest = INFINITY, sum = 0, count = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        depths[i] = steady_depths(square[i], 1);
        nearest = depths[i] > 0 && depths[i] < nearest ? depths[i] : nearest;
    }
    floats limit = nearest + lesser(SAME_SURFACE * nearest, (floats)range);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        floats alike = count_of(depths[i] > 0 && depths[i] <= limit);
        sum += alike * depths[i];
        count += alike;
    }
    return count > 0 ? depth_words(sum / greater(count, (floats)1), 1, 0) : (ints)0;
}

/* Grey alone, which is all that the coarser levels need. */
INLINE ints halved_greys(const ints square[4]) {
    ints sum = 2, known = -1;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        sum += grey_of(square[i]);
        known = grey_of(square[i]) > TRACKING_PAINT_ONLY ? known : (ints)0;
    }
    return sum >> 2 << 24 & known;
}

INLINE ints halved(const ints square[4], bool are_greys, float range) {
    return are_greys ? halved_greys(square) : halved_words(square, range);
}

INLINE ints halved_at(global const int *image, ints corner, int width, bool are_greys,
                      float range) {
    ints square[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        ints at = corner + i / 2 * width + i % 2;
        square[i] = gather_ints(image, at);
    }
    return halved(square, are_greys, range);
}

INLINE ints quartered_at(global const int *image, ints corner, int width, bool are_greys,
                         float range) {
    ints square[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        square[i] = halved_at(image, corner + 2 * (i / 2 * width + i % 2), width, are_greys, range);
    return halved(square, are_greys, range);
}

/* Makes the two levels after `level`. Each image has `rows` groups, of which each makes a row of
 * one of them. The very first group fills in the first image's `moving`, unless that is null. */
kernel void tracking_halve(struct tracking_pyramid first, global const int *first_words,
                           global const int *first_colors, global int *first_coarse,
                           struct tracking_pyramid second, global const int *second_words,
                           global const int *second_colors, global int *second_coarse,
                           struct tracking_filter filter, int level, int rows,
                           global float4 *moving) {
    local int counts[3 * BANDS];
    int group = (int)get_group_id(0) - 1;
    find_moving(first_words, first.width, first.height, filter.depth_step, counts,
                group < 0 ? moving : 0);
    bool is_second = group >= rows;
    struct tracking_pyramid pyramid = is_second ? second : first;
    int y = group % rows, steps = y < pyramid.height >> (level + 1) ? 1 : 2, made = level + steps;
    y -= steps == 1 ? 0 : pyramid.height >> (level + 1);
    if (group < 0 || made >= pyramid.levels || y >= pyramid.height >> made)
        return;
    global int *coarse = is_second ? second_coarse : first_coarse;
    global const int *words = is_second ? second_words : first_words;
    global const int *colors = is_second ? second_colors : first_colors;
    int width = pyramid.width >> level, made_width = pyramid.width >> made;
    float range = filter.pyramid_range / filter.depth_step;
    int kinds = colors ? 2 : 1;
    for (int kind = 0; kind < kinds; kind++) {
        global const int *from =
            level  ? coarse + words_start(&pyramid, level) + kind * level_pixels(&pyramid, level)
            : kind ? colors
                   : words;
        global int *to = coarse + words_start(&pyramid, made) +
                         kind * level_pixels(&pyramid, made) + y * made_width;
        for (int x = get_local_id(0) * LANES; x < made_width; x += GROUP * LANES) {
            ints corner = (y * width + min(x + LANE_NUMBERS, (ints)(made_width - 1))) << steps;
            store_words(steps == 1 ? halved_at(from, corner, width, kind, range)
                                   : quartered_at(from, corner, width, kind, range),
                        to, x, made_width);
        }
    }
}

/* With its loads side by side, a GPU fits the usual window in a third of the time. */
#if RM_NVIDIA
#define UNROLL_WINDOW _Pragma("unroll 5")
#else
#define UNROLL_WINDOW
#endif

/* The normal of the plane that best fits a window's pixels on the centre's surface. Unlike
 * differences of neighbours, it averages the noise and works beside holes. */
INLINE struct surfels fitted_surfels(global const int *words, const struct kernel_sensor *camera,
                                     const struct tracking_filter *filter, int radius, int stride,
                                     int x, int y) {
    int width = camera->width, reach = radius * stride;
    floats centre = steady_depths(load_words(words + y * width, x, 0, width), filter->depth_step);
    floats noise = 4 * sqrt(sensor_variance(camera, centre));
    floats steepest = centre * (3 / fabs(camera->fx)); /* a pixel's rise at 72 degrees */
    float falloff = 0.5f / (filter->sigma_space * filter->sigma_space);
    floats n = 0, su = 0, sv = 0, suu = 0, suv = 0, svv = 0, sd = 0, sud = 0, svd = 0;
    UNROLL_WINDOW
    for (int row = -radius; row <= radius; row++)
        UNROLL_WINDOW
    for (int column = -radius; column <= radius; column++) {
        int u = column * stride, v = row * stride;
        bool is_inside = y + v >= 0 && y + v < camera->height;
        floats other =
            steady_depths(load_words(words + (is_inside ? y + v : y) * width, x + u, 0, width),
                          is_inside ? filter->depth_step : 0);
        float apart = fmax(fabs((float)u), fabs((float)v));
        floats rise = other - centre;
        floats limit = lesser(noise + apart * steepest, (floats)(3 * filter->sigma_range));
        float weight = 1 / (1 + (u * u + v * v) * falloff);
        floats w = other > 0 && fabs(rise) < limit ? (floats)weight : (floats)0;
        floats wu = w * (float)u, wv = w * (float)v;
        n += w;
        su += wu;
        sv += wv;
        suu += wu * (float)u;
        suv += wu * (float)v;
        svv += wv * (float)v;
        sd += w * rise;
        sud += wu * rise;
        svd += wv * rise;
    }
    floats share = 1 / greater(n, (floats)1);
    suu -= su * su * share;
    suv -= su * sv * share;
    svv -= sv * sv * share;
    sud -= su * sd * share;
    svd -= sv * sd * share;
    floats determinant = suu * svv - suv * suv;
    floats per_u = (sud * svv - svd * suv) / determinant;
    floats per_v = (svd * suu - sud * suv) / determinant;
    struct vectors normal = {per_u * camera->fx, per_v * camera->fy,
                             -centre - per_u * (to_floats(x + LANE_NUMBERS) - camera->cx) -
                                 per_v * (y - camera->cy)};
    /* The pixels must spread both ways, as a quarter of the window's do. */
    float least = 0.5f * radius * reach * reach;
    floats scale = centre > 0 && determinant > least * least ? 1 / sqrt(wide_inner(normal, normal))
                                                             : (floats)NAN;
    return (struct surfels){{normal.x * scale, normal.y * scale, normal.z * scale}, centre};
}

/* The rows of all levels follow each other along y, and the images along z. */
kernel void tracking_surfels(struct tracking_pyramid first, global const int *first_words,
                             global const int *first_colors, global const int *first_coarse,
                             struct tracking_pyramid second, global const int *second_words,
                             global const int *second_colors, global const int *second_coarse,
                             struct tracking_filter filter, global float4 *first_surfels,
                             global float4 *second_surfels) {
    bool is_second = get_global_id(2);
    struct tracking_pyramid pyramid = is_second ? second : first;
    int x = get_global_id(0) * LANES, y = get_global_id(1), level = 0;
    for (; level < pyramid.levels && y >= pyramid.height >> level; level++)
        y -= pyramid.height >> level;
    struct kernel_sensor camera = level_camera(&pyramid, level);
    if (level == pyramid.levels || x >= camera.width)
        return;
    global const int *words =
        level       ? (is_second ? second_coarse : first_coarse) + words_start(&pyramid, level)
        : is_second ? second_words
                    : first_words;
    /* Where the noise is over half a pixel's size, a window takes every other pixel. */
    float pixel_size = filter.typical_depth / fabs(camera.fx);
    float variance = lane_of(sensor_variance(&camera, filter.typical_depth), 0);
    int stride = 4 * variance > pixel_size * pixel_size ? 2 : 1;
    /* PoCL lets a group's items share an argument, so it is not changed. */
    struct tracking_filter own = filter;
    own.sigma_range *= 1 << level;
    struct surfels found = RM_NVIDIA && filter.radius == 2
                               ? fitted_surfels(words, &camera, &own, 2, stride, x, y)
                               : fitted_surfels(words, &camera, &own, filter.radius, stride, x, y);
    global float4 *row = (is_second ? second_surfels : first_surfels) +
                         surfels_start(&pyramid, level) + y * camera.width;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        if (x + lane < camera.width)
            row[x + lane] = (float4)(lane_of(found.normal.x, lane), lane_of(found.normal.y, lane),
                                     lane_of(found.normal.z, lane), lane_of(found.depth, lane));
}
