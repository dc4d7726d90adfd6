/* From a sensor's readings to the pyramid that tracking uses. Only a positive depth counts. */
#include "kernels/fusion/camera.h"

#define TOO_FAR (-1.0f)
#define TOO_NEAR (-2.0f)

/* Metres, or one of those two; 0 for no reading and for a masked one. `mask` may be null. */
INLINE float reading(global const void *raw, global const uchar *mask,
                     const struct fusion_readings *rules, int at) {
    float value =
        rules->is_float ? ((global const float *)raw)[at] : ((global const ushort *)raw)[at];
    if (!(value > 0 && value < INFINITY) || value == 65535 || (mask && !mask[at]))
        return 0;
    float metres = value / rules->units_per_metre;
    return metres < rules->min_depth ? TOO_NEAR : metres > rules->max_depth ? TOO_FAR : metres;
}

/* Blends the four pixels around a position if they lie on one surface, else takes the nearest. */
INLINE float reading_between(global const void *raw, global const uchar *mask,
                             const struct fusion_readings *rules,
                             const struct kernel_sensor *sensor, float2 at) {
    int nearest = pixel_index(sensor, at);
    if (nearest < 0)
        return 0;
    if (at.x >= 0 && at.x < sensor->width - 1 && at.y >= 0 && at.y < sensor->height - 1) {
        int first = (int)at.y * sensor->width + (int)at.x, below = first + sensor->width;
        float2 left = (float2)(reading(raw, mask, rules, first), reading(raw, mask, rules, below));
        float2 right =
            (float2)(reading(raw, mask, rules, first + 1), reading(raw, mask, rules, below + 1));
        float2 low = min(left, right), high = max(left, right);
        float least = min(low.x, low.y);
        if (least > 0 && max(high.x, high.y) < 1.05f * least) {
            float2 column = mix(left, right, at.x - (int)at.x);
            return mix(column.x, column.y, at.y - (int)at.y);
        }
    }
    return reading(raw, mask, rules, nearest);
}

/* A group a row. */
kernel void fusion_convert(global const void *raw, global const uchar *mask,
                           struct fusion_readings rules, struct kernel_sensor sensor,
                           struct kernel_sensor camera, global float *metres,
                           global struct fusion_report *report) {
    local uint counts;
    int y = get_group_id(0);
    if (get_local_id(0) == 0)
        counts = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint own = 0;
    for (int x = get_local_id(0); x < camera.width; x += GROUP) {
        int at = y * camera.width + x;
        float depth = rules.resampled
                          ? reading_between(raw, mask, &rules, &sensor,
                                            sensor_pixel(&sensor, pinhole_ray(&camera, x, y)))
                          : reading(raw, mask, &rules, at);
        metres[at] = depth == TOO_NEAR ? 0 : depth;
        own += (depth > 0) + ((depth < 0) << 16);
    }
    atomic_add(&counts, own);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        ((global struct fusion_row_counts *)(report + 1))[y] =
            (struct fusion_row_counts){counts & 0xffff, counts >> 16};
}

/* 0 beyond either end of the row. */
INLINE floats load_within(global const float *row, int x, int width) {
    if (x >= 0 && x + LANES <= width)
        return load_lanes(row + x);
    ints at = x + LANE_NUMBERS, inside = clamp(at, (ints)0, (ints)(width - 1));
    return at == inside ? gather(row, inside) : (floats)0;
}

/* exp(-x) for x >= 0, to 2e-6, as a quartic to the 32nd power, which stays in vectors. */
INLINE floats decay(floats x) {
    floats y = x < 32 ? x * (1.0f / 32) : (floats)1;
    floats power = 1 - y * (1 - y * (0.5f - y * (1.0f / 6 - y * (1.0f / 24))));
    power *= power;
    power *= power;
    power *= power;
    power *= power;
    return power * power;
}

/* A falloff is 1 / (2 deviation^2). */
kernel void fusion_bilateral(global const float *metres, int width, int height, int radius,
                             float space_falloff, float range_falloff, global float *smooth) {
    int x = get_global_id(0) * LANES, y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    floats centre = load_within(metres + y * width, x, width), shift = 0, total = 0;
    for (int dy = max(-radius, -y); dy <= min(radius, height - 1 - y); dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            floats other = load_within(metres + (y + dy) * width, x + dx, width);
            floats gap = other - centre;
            floats weight = decay((dx * dx + dy * dy) * space_falloff + gap * gap * range_falloff);
            weight = other > 0 ? weight : (floats)0;
            shift += weight * gap;
            total += weight;
        }
    floats result = centre > 0 ? centre + shift / total : (floats)0;
    if (x + LANES <= width)
        store_lanes(result, smooth + y * width + x);
    else
        for (int lane = 0; lane < width - x; lane++)
            smooth[y * width + x + lane] = lane_of(result, lane);
}

/* Normals by central differences, for which all five pixels need readings. */
INLINE struct surfels central_surfels(global const float *depth, const struct kernel_sensor *camera,
                                      int x, int y) {
    int width = camera->width;
    global const float *row = depth + y * width;
    floats centre = load_within(row, x, width);
    floats left = load_within(row, x - 1, width), right = load_within(row, x + 1, width);
    floats up = y > 0 ? load_within(row - width, x, width) : (floats)0;
    floats down = y + 1 < camera->height ? load_within(row + width, x, width) : (floats)0;
    struct vectors across = pinhole_points(camera, x + LANE_NUMBERS, (ints)y, right - left);
    struct vectors along = pinhole_points(camera, x + LANE_NUMBERS, (ints)y, down - up);
    across.x += (right + left) * (1 / camera->fx);
    along.y += (down + up) * (1 / camera->fy);
    struct vectors normal = wide_cross(along, across);
    /* A negative focal length mirrors the image, and would turn the normal from the camera. */
    floats scale = (camera->fx * camera->fy > 0 ? 1.0f : -1.0f) / sqrt(wide_inner(normal, normal));
    scale = centre > 0 && left > 0 && right > 0 && up > 0 && down > 0 ? scale : (floats)NAN;
    return (struct surfels){{normal.x * scale, normal.y * scale, normal.z * scale}, centre};
}

INLINE float square_mean(global const float *pixel, int width, float range) {
    float sum = 0, count = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float other = pixel[(i >> 1) * width + (i & 1)];
        float alike = (other > 0) & (fabs(other - *pixel) < range);
        sum += alike * other;
        count += alike;
    }
    return *pixel > 0 ? sum / count : 0;
}

/* Makes one level's surfels and, unless `halved` is null, the next level's depth. */
kernel void fusion_level(global const float *depth, struct kernel_sensor camera, float range,
                         global float4 *surfels, global float *halved) {
    int first = get_global_id(0) * LANES, y = get_global_id(1);
    if (first >= camera.width || y >= camera.height)
        return;
    struct surfels found = central_surfels(depth, &camera, first, y);
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        int x = first + lane, at = y * camera.width + x;
        if (x < camera.width)
            surfels[at] = (float4)(lane_of(found.normal.x, lane), lane_of(found.normal.y, lane),
                                   lane_of(found.normal.z, lane), lane_of(found.depth, lane));
        if (halved && !((x | y) & 1) && x + 1 < camera.width && y + 1 < camera.height)
            halved[y / 2 * (camera.width / 2) + x / 2] =
                square_mean(depth + at, camera.width, range);
    }
}
