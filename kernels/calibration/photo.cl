/* The steps from a photo to its edge maps; compute/calibration/edge_maps.h describes them. The
 * third axis of a launch is the frame. */
#include "kernels/calibration/types.h"

INLINE bool find_pixel(int2 size, int2 *at) {
    *at = (int2)(get_global_id(0), get_global_id(1));
    return at->x < size.x && at->y < size.y;
}

INLINE size_t frame_start(int2 size) {
    return get_global_id(2) * size.y * size.x;
}

INLINE size_t place_of(int2 size, int2 at) {
    return frame_start(size) + at.y * size.x + at.x;
}

/* A map that was halved until it is `factor` times smaller, at a pixel of the larger one. */
INLINE float4 enlarged(global const float4 *maps, int2 size, float factor, int2 at) {
    float2 there = max((convert_float2(at) + 0.5f) / factor - 0.5f, (float2)0);
    int2 low = min(convert_int2(there), size - 1), high = min(low + 1, size - 1);
    float2 share = there - convert_float2(low);
    global const float4 *top = maps + place_of(size, (int2)(0, low.y));
    global const float4 *bottom = maps + place_of(size, (int2)(0, high.y));
    return (1 - share.y) * ((1 - share.x) * top[low.x] + share.x * top[high.x]) +
           share.y * ((1 - share.x) * bottom[low.x] + share.x * bottom[high.x]);
}

/* The logarithm makes an edge as strong in shadow as in the sun. `dark` keeps noise out of it. */
kernel void calibration_brightness(global const uchar *photos, int2 photo_size, int bin, float dark,
                                   int2 size, global float *brightness) {
    int2 at;
    if (!find_pixel(size, &at))
        return;
    float sum = 0;
    for (int row = 0; row < bin; row++) {
        global const uchar *rgb = photos + 3 * place_of(photo_size, at * bin + (int2)(0, row));
        for (int i = 0; i < bin; i++, rgb += 3)
            sum += rgb[0] + 2 * rgb[1] + rgb[2];
    }
    brightness[place_of(size, at)] = log(sum / (4.0f * bin * bin) + dark);
}

/* Sobel's slopes along x and y, and their length. The border has none. */
kernel void calibration_slopes(global const float *brightness, int2 size, global float4 *slopes) {
    int2 at;
    if (!find_pixel(size, &at))
        return;
    float2 slope = 0;
    if (at.x > 0 && at.y > 0 && at.x < size.x - 1 && at.y < size.y - 1) {
        global const float *middle = brightness + place_of(size, at);
        float3 above = vload3(0, middle - size.x - 1), below = vload3(0, middle + size.x - 1);
        float3 across = above + 2 * vload3(0, middle - 1) + below, down = below - above;
        slope = (float2)(across.z - across.x, down.x + 2 * down.y + down.z) / 8;
    }
    slopes[place_of(size, at)] = (float4)(slope, sqrt(slope.x * slope.x + slope.y * slope.y), 0);
}

/* Half the size, under a blur of 1 3 3 1. */
kernel void calibration_halve(global const float4 *maps, int2 size, int2 half_size,
                              global float4 *halves) {
    int2 at;
    if (!find_pixel(half_size, &at))
        return;
    int2 first = max(2 * at - 1, (int2)0), last = size - 1;
    int2 second = min(2 * at, last), third = min(2 * at + 1, last), fourth = min(2 * at + 2, last);
    int rows[4] = {first.y, second.y, third.y, fourth.y};
    float4 sum = 0;
    for (int i = 0; i < 4; i++) {
        global const float4 *row = maps + place_of(size, (int2)(0, rows[i]));
        sum += (i % 3 ? 3.0f : 1.0f) *
               (row[first.x] + 3 * (row[second.x] + row[third.x]) + row[fourth.x]);
    }
    halves[place_of(half_size, at)] = sum / 64;
}

/* Turns slopes into edges: the slope over its neighbourhood's mean length, and the same at twice
 * its angle, which is alike for a rise and a fall. */
kernel void calibration_normalize(global float4 *maps, int2 size, global const float4 *means,
                                  int2 mean_size, float factor, float faint) {
    int2 at;
    if (!find_pixel(size, &at))
        return;
    float4 slope = maps[place_of(size, at)];
    float usual = enlarged(means, mean_size, factor, at).z + faint + slope.z / 3;
    float2 doubled = (float2)(slope.x * slope.x - slope.y * slope.y, 2 * slope.x * slope.y);
    maps[place_of(size, at)] = (float4)(slope.xy, slope.z > 0 ? doubled / slope.z : 0) / usual;
}

kernel void calibration_subtract(global float4 *maps, int2 size, global const float4 *means,
                                 int2 mean_size, float factor) {
    int2 at;
    if (find_pixel(size, &at))
        maps[place_of(size, at)] -= enlarged(means, mean_size, factor, at);
}
