/* From a record to its pixel. Several kernels must put a point on the very same pixel, so every
 * fused multiply-add here is spelled out and the compiler makes none of its own. */
#include "kernels/lidar/types.h"

#pragma OPENCL FP_CONTRACT OFF

struct landing {
    enum lidar_fate fate;
    float depth;
    float u, v; /* NaN where the view has no place for the point */
    int column, row;
};

static inline float3 load_point(global const float *records, const struct lidar_records *layout,
                                uint index) {
    global const float *record = records + (size_t)index * layout->stride;
    return (float3)(record[layout->x], record[layout->y], record[layout->z]);
}

static inline float load_intensity(global const float *records, const struct lidar_records *layout,
                                   uint index) {
    if (layout->intensity == LIDAR_NO_FIELD)
        return 0;
    return records[(size_t)index * layout->stride + layout->intensity];
}

static inline float apply_row(const float *row, float3 p) {
    return fma(row[0], p.x, fma(row[1], p.y, fma(row[2], p.z, row[3])));
}

static inline float3 apply_rows(const float *rows, float3 p) {
    return (float3)(apply_row(rows, p), apply_row(rows + 4, p), apply_row(rows + 8, p));
}

static inline float3 in_view_frame(const struct lidar_view *view, float3 point) {
    return apply_rows(view->rows, point - (float3)(view->pivot[0], view->pivot[1], view->pivot[2]));
}

/* Both lenses take a point on the plane z = 1, and give the square of what the fold limit bounds.
 */
static inline float2 bend_polynomial(const float *k, float2 at, float *spread_squared) {
    float s = *spread_squared = fma(at.x, at.x, at.y * at.y);
    float above = fma(s, fma(s, fma(s, k[4], k[1]), k[0]), 1.0f);
    float below = fma(s, fma(s, fma(s, k[7], k[6]), k[5]), 1.0f);
    float cross = 2 * at.x * at.y;
    return at * (above / below) + (float2)(k[2] * cross + k[3] * fma(2 * at.x, at.x, s),
                                           k[3] * cross + k[2] * fma(2 * at.y, at.y, s));
}

static inline float2 bend_fisheye(const float *k, float2 at, float *spread_squared) {
    float radius = sqrt(fma(at.x, at.x, at.y * at.y)), angle = atan(radius);
    float s = *spread_squared = angle * angle;
    float bent = angle * fma(s, fma(s, fma(s, fma(s, k[3], k[2]), k[1]), k[0]), 1.0f);
    return radius > 0 ? at * (bent / radius) : at;
}

static inline float2 to_plane(const struct lidar_view *view, float3 p, float depth,
                              float *spread_squared) {
    if (view->lens == LIDAR_TOP)
        return p.xy;
    if (view->lens == LIDAR_SPHERE)
        return (float2)(atan2(p.y, p.x), atan2(p.z, sqrt(fma(p.x, p.x, p.y * p.y))));
    float2 at = p.xy / depth;
    if (view->lens == LIDAR_POLYNOMIAL)
        return bend_polynomial(view->distortion, at, spread_squared);
    return view->lens == LIDAR_FISHEYE ? bend_fisheye(view->distortion, at, spread_squared) : at;
}

static inline __attribute__((always_inline)) struct landing land(const struct lidar_view *view,
                                                                 float3 point) {
    struct landing at = {LIDAR_OUTSIDE, 0, NAN, NAN, 0, 0};
    float3 p = in_view_frame(view, point);
    at.depth = view->lens == LIDAR_SPHERE ? sqrt(fma(p.x, p.x, fma(p.y, p.y, p.z * p.z))) : p.z;
    /* Any coordinate that is not finite spreads to the depth, even through a factor of 0. */
    if (!(at.depth > view->min_depth && at.depth <= view->max_depth)) {
        at.fate = !(fabs(at.depth) <= FLT_MAX) ? LIDAR_NOT_FINITE
                  : at.depth > view->max_depth ? LIDAR_TOO_FAR
                                               : LIDAR_TOO_NEAR;
        return at;
    }
    float spread_squared = 0;
    float2 plane = to_plane(view, p, at.depth, &spread_squared);
    float u = fma(view->fx, plane.x, fma(view->skew, plane.y, view->cx));
    float v = fma(view->fy, plane.y, view->cy);
    if (view->lens == LIDAR_SPHERE) /* straight behind is both ends of a row */
        u = clamp(u, -0.25f, view->width - 0.75f);
    float across = u + 0.5f, down = v + 0.5f;
    bool inside = across >= 0 && across < view->width && down >= 0 && down < view->height;
    if (!(spread_squared <= view->fold_limit_squared)) {
        at.fate = inside ? LIDAR_FOLDED : LIDAR_OUTSIDE;
        return at;
    }
    at.u = u;
    at.v = v;
    if (inside) {
        at.fate = LIDAR_LANDED;
        at.column = (int)across;
        at.row = (int)down;
    }
    return at;
}
