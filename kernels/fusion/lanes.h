/* Lets one kernel be scalar on a GPU and eight wide on a CPU, where PoCL leaves loops scalar. */
#include "kernels/fusion/types.h"

#if RM_GPU
#define GROUP FUSION_GPU_GROUP
#define LANES 1
#define LANE_NUMBERS 0
#define WIDE(name) name
#define load_lanes(from) (*(from))
#define store_lanes(values, to) (*(to) = (values))
#define any_lane(mask) (mask)
#define gather(from, at) ((from)[at])
#else
#define GROUP 1
#define LANES FUSION_CPU_LANES
#define LANE_NUMBERS ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#define WIDE(name) name##8
#define load_lanes(from) vload8(0, from)
#define store_lanes(values, to) vstore8(values, 0, to)
#define any_lane(mask) any(mask)
#define gather(from, at)                                                                           \
    ((float8)((from)[(at).s0], (from)[(at).s1], (from)[(at).s2], (from)[(at).s3], (from)[(at).s4], \
              (from)[(at).s5], (from)[(at).s6], (from)[(at).s7]))
#endif

typedef WIDE(float) floats;
typedef WIDE(int) ints;
#define to_floats WIDE(convert_float)
#define to_ints WIDE(convert_int)

/* Left to themselves, compilers keep the larger helpers as calls and their arrays in memory. */
#define INLINE static inline __attribute__((always_inline))
