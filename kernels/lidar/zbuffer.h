/* The z-buffer: a 64-bit key a pixel, then 32-bit counts of each status
 * and of each row's filled pixels, then the lists of filled pixels. One run of zeros clears it,
 * and one read fetches counts and lists.
 *
 * A key is a point's nearness over its inverted index: the larger key is the nearer point, then the
 * earlier one, and 0 is an empty pixel. */
#include "kernels/lidar/project.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define GROUP (RM_GPU ? LIDAR_GPU_GROUP : 1)

static inline global uint *status_counts(global const ulong *zbuffer,
                                         const struct lidar_view *view) {
    return (global uint *)(zbuffer + (size_t)view->sensor.width * view->sensor.height);
}

static inline global uint *row_counts(global const ulong *zbuffer, const struct lidar_view *view) {
    return status_counts(zbuffer, view) + LIDAR_STATUSES;
}

/* Turns a float's bits into a number that falls as the float rises, and back again. */
static inline uint reverse_order(uint bits) {
    return bits >> 31 ? bits : bits ^ 0x7FFFFFFF;
}

static inline uint nearness_of(float depth) {
    return reverse_order(as_uint(depth == 0 ? 0.0f : depth));
}

static inline float depth_of(uint nearness) {
    return as_float(reverse_order(nearness));
}

static inline ulong make_key(float depth, uint index) {
    return upsample(nearness_of(depth), ~index);
}

static inline float key_depth(ulong key) {
    return depth_of(key >> 32);
}

/* -1 for an empty pixel. */
static inline int key_index(ulong key) {
    return ~(uint)key;
}

/* Whether a surface at `front` hides a point, rather than being the point's own. */
static inline bool hides(float front, float depth, float margin) {
    return depth > fma(front, margin, front);
}

static inline bool span_holds(struct lidar_span span, uint index) {
    return index - span.first < span.count;
}
