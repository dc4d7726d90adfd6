/* A plane for each pixel of a spherical range image. On a plane, 1 over the range is nearly linear
 * in the angles, however far apart the readings lie. */
#include "kernels/fusion/camera.h"

/* A surface is taken as whole across a gap of fewer pixels than this. */
#define SCAN_GAP 3
/* The tangent of the steepest incidence that two readings alone may show. Steeper steps are edges,
 * unless the next step is alike. */
#define PLAIN_SLANT 3.0f
#define LEAST_COSINE 0.03f

/* The next two readings one way from a pixel. Steps are of 1 over the range, for each pixel along
 * the axis, and NaN where there is none. */
struct beside {
    float inverse, pixels; /* of the first */
    float outer_step;      /* between the two */
};

INLINE struct beside readings_beside(global const float *line, int stride, int length, int from,
                                     int way) {
    struct beside found = {NAN, NAN, NAN};
    for (int at = from + way, last = from; at >= 0 && at < length && abs(at - last) <= SCAN_GAP;
         at += way) {
        float range = line[at * stride];
        if (range < 0)
            break;
        if (range > 0 && last != from) {
            found.outer_step = (1 / range - found.inverse) / (at - last);
            break;
        }
        if (range > 0) {
            found = (struct beside){1 / range, at - from, NAN};
            last = at;
        }
    }
    return found;
}

/* Beams are unevenly spaced, so the steps on one plane differ by up to this factor. */
INLINE bool are_alike(float a, float b) {
    return a * b > 0 && fabs(a) < 4 * fabs(b) && fabs(b) < 4 * fabs(a);
}

INLINE bool is_surface(float step, float next_step, float plain_step) {
    return fabs(step) < plain_step || are_alike(step, next_step);
}

/* 1 over the range at a pixel, and its step along a line of the image. A pixel without a reading
 * gets both from the readings on either side, or else 0. */
INLINE float2 fit_line(global const float *line, int stride, int length, int at, float focal) {
    struct beside before = readings_beside(line, stride, length, at, -1);
    struct beside after = readings_beside(line, stride, length, at, 1);
    if (line[at * stride] == 0) {
        float step = (after.inverse - before.inverse) / (after.pixels - before.pixels);
        float plain = PLAIN_SLANT * before.inverse / fabs(focal);
        bool is_whole =
            after.pixels - before.pixels <= SCAN_GAP &&
            (is_surface(step, before.outer_step, plain) || are_alike(step, after.outer_step));
        return is_whole ? (float2)(before.inverse - before.pixels * step, step) : (float2)(0);
    }
    float inverse = 1 / line[at * stride], plain = PLAIN_SLANT * inverse / fabs(focal);
    float back = (before.inverse - inverse) / before.pixels;
    float on = (after.inverse - inverse) / after.pixels;
    if (are_alike(back, on))
        return (float2)(inverse, (back + on) / 2);
    back = is_surface(back, before.outer_step, plain) ? back : INFINITY;
    on = is_surface(on, after.outer_step, plain) ? on : INFINITY;
    float step = fabs(back) < fabs(on) ? back : on;
    return (float2)(inverse, step < INFINITY ? step : 0);
}

/* A plane is the steps along x and y, the cosine of the incidence, and 1 over the range: 0 for no
 * reading and -1 for one beyond max_depth. */
kernel void fusion_scan_planes(global const float *metres, struct kernel_sensor camera,
                               global float4 *planes) {
    int x = get_global_id(0), y = get_global_id(1), at = y * camera.width + x;
    if (x >= camera.width || y >= camera.height)
        return;
    if (metres[at] < 0) {
        planes[at] = (float4)(0, 0, 1, -1);
        return;
    }
    float2 row = fit_line(metres + y * camera.width, 1, camera.width, x, camera.fx);
    float2 column = fit_line(metres + x, camera.width, camera.height, y, camera.fy);
    float inverse = row.x > 0 ? row.x : column.x;
    float2 slant = (float2)(row.y * camera.fx, column.y * camera.fy) / (inverse > 0 ? inverse : 1);
    float cosine = 1 / sqrt(1 + slant.x * slant.x + slant.y * slant.y);
    planes[at] = (float4)(row.y, column.y, max(cosine, LEAST_COSINE), inverse);
}
