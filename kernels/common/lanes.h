/* Lets a kernel be written once for both kinds of device. A work item handles LANES values at a
 * time: one on a GPU, whose work items already run in step, and a vector of eight on a CPU, where
 * PoCL leaves loops scalar.
 *
 * Code on these types chooses with ?: or select, and branches only on any_lane. A true comparison
 * is 1 on a GPU and -1 on a CPU, so never use it as a number.
 *
 * A program whose work items cannot keep in step defines ONE_LANE first, and has one everywhere. */
#ifndef KERNELS_COMMON_LANES_H
#define KERNELS_COMMON_LANES_H

#include "kernels/common/shared.h"

#if RM_GPU || defined(ONE_LANE)
#define LANES 1
#define LANE_NUMBERS 0
#define WIDE(name) name
#else
#define LANES RM_CPU_LANES
#define LANE_NUMBERS ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#define WIDE(name) name##8
#endif

typedef WIDE(float) floats;
typedef WIDE(int) ints;
typedef WIDE(long) longs;
#define to_floats WIDE(convert_float)
#define to_ints WIDE(convert_int)
#define to_longs WIDE(convert_long)
#define as_floats WIDE(as_float)
#define as_ints WIDE(as_int)

/* One lane of a variable, whose scalars are of that type. */
#define LANE(type, lanes, lane) (((type *)&(lanes))[lane])

/* load_lanes and store_lanes move consecutive elements, and load_strided every `step`-th. gather
 * and gather_ints read an element for each lane of `at`. lesser and greater are min and max, for
 * values that are not NaN. least_lane and sum_lanes reduce the lanes to one value. */
#if RM_GPU || defined(ONE_LANE)
#define load_lanes(from) (*(from))
#define store_lanes(values, to) (*(to) = (values))
#define gather_as(type, from, at) ((type)(from)[at])
#define any_lane(mask) (mask)
#define lesser min
#define greater max

INLINE floats load_strided(global const float *from, size_t step) {
    return *from;
}

INLINE int least_lane(ints values) {
    return values;
}

INLINE float sum_lanes(floats values) {
    return values;
}
#else
#define load_lanes(from) vload8(0, from)
#define store_lanes(values, to) vstore8(values, 0, to)
#define gather_as(type, from, at)                                                                  \
    ((type)((from)[(at).s0], (from)[(at).s1], (from)[(at).s2], (from)[(at).s3], (from)[(at).s4],   \
            (from)[(at).s5], (from)[(at).s6], (from)[(at).s7]))

/* PoCL's built-in `any` is too slow for an inner loop. */
INLINE bool any_lane(ints mask) {
    long2 halves = as_long2(mask.lo | mask.hi);
    return (halves.x | halves.y) != 0;
}

/* One instruction each, where the built-ins also look for NaN. */
INLINE floats lesser(floats a, floats b) {
    return a < b ? a : b;
}

INLINE floats greater(floats a, floats b) {
    return a > b ? a : b;
}

INLINE floats load_strided(global const float *from, size_t step) {
    return (float8)(from[0], from[step], from[2 * step], from[3 * step], from[4 * step],
                    from[5 * step], from[6 * step], from[7 * step]);
}

INLINE int least_lane(ints values) {
    int4 four = min(values.lo, values.hi);
    return min(min(four.x, four.y), min(four.z, four.w));
}

INLINE float sum_lanes(floats values) {
    float4 halves = values.lo + values.hi;
    return (halves.x + halves.y) + (halves.z + halves.w);
}
#endif

#define gather(from, at) gather_as(floats, from, at)
#define gather_ints(from, at) gather_as(ints, from, at)

/* As LANE, for the value of an expression. */
INLINE float lane_of(floats values, int lane) {
    float each[LANES];
    store_lanes(values, each);
    return each[lane];
}

/* A 3D point or direction in each lane. */
struct vectors {
    floats x, y, z;
};

INLINE floats wide_inner(struct vectors a, struct vectors b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

INLINE struct vectors wide_cross(struct vectors a, struct vectors b) {
    return (struct vectors){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

#endif
