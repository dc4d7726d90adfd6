/* Reading the words of an RGB-D image. */
#include "kernels/fusion/camera.h"
#include "kernels/tracking/types.h"

#define depth_code(word) ((word)&0xffff)
#define reading_count(word) ((word) >> 16 & 0xff)
#define doubt_of(word) ((word) >> 24 & 0x7f)
#define MOVER_BIT INT_MIN
#define grey_of(color) ((color) >> 24 & 0xff)

/* A CPU's group is one item, and PoCL 7 miscompiles barriers that lie in branches. */
INLINE void wait_for_group(void) {
#if RM_GPU
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

INLINE bool has_depth(int word) {
    return depth_code(word) != 0 && depth_code(word) != TRACKING_FAR;
}

/* Metres, or 0 for a pixel that is empty, far or moving. */
INLINE floats steady_depths(ints words, float depth_step) {
    ints steady = depth_code(words) != TRACKING_FAR && doubt_of(words) < TRACKING_MOVING;
    return steady ? to_floats(depth_code(words)) * depth_step : (floats)0;
}

/* LANES words from `first` on, with 0 for those before `low` and from `end` on. */
INLINE ints load_words(global const int *words, int first, int low, int end) {
    if (!RM_GPU && first >= low && first + LANES <= end)
        return load_lanes(words + first);
    ints at = first + LANE_NUMBERS, inside = clamp(at, (ints)low, (ints)(end - 1));
    ints found = gather_ints(words, inside);
    return at == inside ? found : (ints)0;
}

INLINE floats count_of(ints condition) {
    return condition ? (floats)1 : (floats)0;
}

INLINE void store_words(ints values, global int *row, int first, int end) {
    if (first + LANES <= end)
        store_lanes(values, row + first);
    else
        for (int lane = 0; lane < end - first; lane++)
            row[first + lane] = LANE(int, values, lane);
}

/* Neighbouring pixels lie on one surface if their depths differ by less than this share. */
#define SAME_SURFACE 0.05f

INLINE ints have_depth(ints words) {
    return depth_code(words) != 0 && depth_code(words) != TRACKING_FAR;
}

INLINE ints depth_words(floats steps, ints count, ints doubt) {
    return to_ints(lesser(greater(steps, (floats)1), (floats)TRACKING_DEPTH_STEPS) + 0.5f) |
           count << 16 | doubt << 24;
}

/* A weighted sum of colours, leaving out those that are unknown. */
struct color_sum {
    floats red, green, blue, weight;
};

INLINE void add_color(struct color_sum *sum, ints colors, floats weight) {
    weight = grey_of(colors) != 0 ? weight : (floats)0;
    sum->red += weight * to_floats(colors & 0xff);
    sum->green += weight * to_floats(colors >> 8 & 0xff);
    sum->blue += weight * to_floats(colors >> 16 & 0xff);
    sum->weight += weight;
}

/* No colour where the weight is `least` or less. */
INLINE ints mean_color(const struct color_sum *sum, float least) {
    floats share = 1 / greater(sum->weight, (floats)1e-6f);
    floats grey = (0.299f * sum->red + 0.587f * sum->green + 0.114f * sum->blue) * share;
    ints color = to_ints(sum->red * share + 0.5f) | to_ints(sum->green * share + 0.5f) << 8 |
                 to_ints(sum->blue * share + 0.5f) << 16 |
                 to_ints(greater(grey, (floats)(TRACKING_PAINT_ONLY + 1)) + 0.5f) << 24;
    return sum->weight > least ? color : (ints)0;
}
