/* RGB-D images: made from frames, halved, given normals, and turned back into frames. */
#include "kernels/tracking/pixel.h"

/* Each pixel is the mean of the nearest surface in a square of the frame. */
kernel void tracking_reduce(global const float *metres, global const int *frame_colors,
                            int frame_width, int factor, int width, int height,
                            struct tracking_filter filter, global int *words, global int *colors) {
    int x = get_global_id(0) * LANES, y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    ints first = (y * frame_width + min(x + LANE_NUMBERS, width - 1)) * factor;
    floats nearest = INFINITY, far = 0, sum = 0, count = 0;
    struct color_sum color = {0, 0, 0, 0};
    for (int row = 0; row < factor; row++)
        for (int column = 0; column < factor; column++) {
            ints at = first + row * frame_width + column;
            floats depth = gather(metres, at);
            nearest = depth > 0 && depth < nearest ? depth : nearest;
            far += count_of(depth < 0);
            if (colors)
                add_color(&color, gather_ints(frame_colors, at), 1);
        }
    floats limit = nearest + lesser(SAME_SURFACE * nearest, (floats)filter.pyramid_range);
    for (int row = 0; row < factor; row++)
        for (int column = 0; column < factor; column++) {
            ints at = first + row * frame_width + column;
            floats depth = gather(metres, at), alike = count_of(depth > 0 && depth <= limit);
            sum += alike * depth;
            count += alike;
        }
    ints none = 2 * far > (float)(factor * factor) ? (ints)TRACKING_FAR : (ints)0;
    ints word = depth_words(sum / (greater(count, (floats)1) * filter.depth_step), 1, 0);
    store_words(count > 0 ? word : none, words + y * width, x, width);
    if (colors)
        store_words(mean_color(&color, 0), colors + y * width, x, width);
}

INLINE ints halved_words(global const int *words, const ints square[4],
                         const struct tracking_filter *filter) {
    floats depths[4], nearest = INFINITY, sum = 0, count = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        depths[i] = steady_depths(gather_ints(words, square[i]), 1);
        nearest = depths[i] > 0 && depths[i] < nearest ? depths[i] : nearest;
    }
    floats limit = nearest + lesser(SAME_SURFACE * nearest,
                                    (floats)(filter->pyramid_range / filter->depth_step));
#pragma unroll
    for (int i = 0; i < 4; i++) {
        floats alike = count_of(depths[i] > 0 && depths[i] <= limit);
        sum += alike * depths[i];
        count += alike;
    }
    return count > 0 ? depth_words(sum / greater(count, (floats)1), 1, 0) : (ints)0;
}

/* Grey alone, which is all that the coarser levels need. */
INLINE ints halved_greys(global const int *colors, const ints square[4]) {
    ints sum = 2, known = -1;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        ints grey = grey_of(gather_ints(colors, square[i]));
        sum += grey;
        known = grey > TRACKING_PAINT_ONLY ? known : (ints)0;
    }
    return sum >> 2 << 24 & known;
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
                                     const struct tracking_filter *filter, int radius, int x,
                                     int y) {
    int width = camera->width, reach = radius * filter->stride;
    floats centre = steady_depths(load_words(words + y * width, x, 0, width), filter->depth_step);
    floats noise = 4 * sqrt(sensor_variance(camera, centre));
    floats steepest = centre * (3 / fabs(camera->fx)); /* a pixel's rise at 72 degrees */
    float falloff = 0.5f / (filter->sigma_space * filter->sigma_space);
    floats n = 0, su = 0, sv = 0, suu = 0, suv = 0, svv = 0, sd = 0, sud = 0, svd = 0;
    UNROLL_WINDOW
    for (int row = -radius; row <= radius; row++)
        UNROLL_WINDOW
    for (int column = -radius; column <= radius; column++) {
        int u = column * filter->stride, v = row * filter->stride;
        bool is_inside = y + v >= 0 && y + v < camera->height;
        floats other =
            steady_depths(load_words(words + (is_inside ? y + v : y) * width, x + u, 0, width),
                          is_inside ? filter->depth_step : 0);
        float apart = u * u > v * v ? (u < 0 ? -u : u) : (v < 0 ? -v : v);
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

/* Makes one level's surfels and, unless `half_words` is null, the next level's image. */
kernel void tracking_level(global const int *words, global const int *colors,
                           struct kernel_sensor camera, struct tracking_filter filter,
                           global float4 *surfels, global int *half_words,
                           global int *half_colors) {
    int first = get_global_id(0) * LANES, y = get_global_id(1), width = camera.width;
    if (first >= width || y >= camera.height)
        return;
    struct surfels found = RM_NVIDIA && filter.radius == 2
                               ? fitted_surfels(words, &camera, &filter, 2, first, y)
                               : fitted_surfels(words, &camera, &filter, filter.radius, first, y);
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        if (first + lane < width)
            surfels[y * width + first + lane] =
                (float4)(lane_of(found.normal.x, lane), lane_of(found.normal.y, lane),
                         lane_of(found.normal.z, lane), lane_of(found.depth, lane));
    if (!half_words || first >= width / 2 || y >= camera.height / 2)
        return;
    ints corner = 2 * (y * width + min(first + LANE_NUMBERS, width / 2 - 1));
    ints square[4] = {corner, corner + 1, corner + width, corner + width + 1};
    store_words(halved_words(words, square, &filter), half_words + y * (width / 2), first,
                width / 2);
    if (half_colors)
        store_words(halved_greys(colors, square), half_colors + y * (width / 2), first, width / 2);
}

/* As a frame's depths and colours, for fusing it. What is moving is left out. */
kernel void tracking_unpack(global const int *words, global const int *colors, int count,
                            float depth_step, global float *metres, global int *frame_colors) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    int word = words[at];
    bool is_contradicted = doubt_of(word) >= TRACKING_MOVING;
    metres[at] = is_contradicted                    ? 0
                 : depth_code(word) == TRACKING_FAR ? -1
                                                    : depth_code(word) * depth_step;
    if (colors)
        frame_colors[at] = colors[at] ? colors[at] | 0xff << 24 : 0;
}
