/* A plane for each pixel of a spherical range image. On a plane, 1 over the range is nearly linear
 * in the angles, however far apart the readings lie. */
#include "kernels/fusion/camera.h"
#include "kernels/fusion/map_types.h"

/* The tangent of the steepest incidence that two readings alone may show. A steeper step is an
 * edge, unless the next step is alike. */
#define PLAIN_SLANT 3.0f

/* NaN without a reading. */
INLINE float inverse_range(global const float *line, int stride, int length, int at) {
    float range = at >= 0 && at < length ? line[at * stride] : 0;
    return range > 0 ? 1 / range : NAN;
}

/* Beams are unevenly spaced, so the steps on one plane differ by up to this factor. */
INLINE bool are_alike(float a, float b) {
    return a * b > 0 && fabs(a) < 4 * fabs(b) && fabs(b) < 4 * fabs(a);
}

/* The step of 1 over the range from pixel to pixel, along a row or a column. Beside an edge it is
 * that of the pixel's own side. */
INLINE float inverse_step(global const float *line, int stride, int length, int at, float focal) {
    float own = 1 / line[at * stride], plain = PLAIN_SLANT * own / fabs(focal);
    float before = inverse_range(line, stride, length, at - 1), back = own - before;
    float after = inverse_range(line, stride, length, at + 1), on = after - own;
    float steepest = FUSION_STEEPEST_SLANT * own / fabs(focal);
    back = fabs(back) < steepest ? back : NAN;
    on = fabs(on) < steepest ? on : NAN;
    if (are_alike(back, on))
        return (back + on) / 2;
    if (!(fabs(back) < plain ||
          are_alike(back, before - inverse_range(line, stride, length, at - 2))))
        back = INFINITY;
    if (!(fabs(on) < plain || are_alike(on, inverse_range(line, stride, length, at + 2) - after)))
        on = INFINITY;
    float step = fabs(back) < fabs(on) ? back : on;
    return step < INFINITY ? step : 0;
}

/* A plane is the steps along x and y, the cosine of the incidence, and 1 over the range: 0 for no
 * reading and -1 for one beyond max_depth. */
kernel void fusion_scan_planes(global const float *metres, struct kernel_sensor camera,
                               global float4 *planes) {
    int x = get_global_id(0), y = get_global_id(1), at = y * camera.width + x;
    if (x >= camera.width || y >= camera.height)
        return;
    float range = metres[at];
    if (range <= 0) {
        planes[at] = (float4)(0, 0, 1, range);
        return;
    }
    float2 step = (float2)(inverse_step(metres + y * camera.width, 1, camera.width, x, camera.fx),
                           inverse_step(metres + x, camera.width, camera.height, y, camera.fy));
    float2 slant = step * (float2)(camera.fx, camera.fy) * range;
    float cosine = 1 / sqrt(1 + slant.x * slant.x + slant.y * slant.y);
    planes[at] = (float4)(step, cosine, 1 / range);
}
