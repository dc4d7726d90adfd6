/* A voxel's colour is a mean in which sharp views count far more than others. Its fourth byte is
 * the logarithm of the weights' sum, in eighths of a doubling. Rounding it stops the sum at about
 * twenty like views, where a mean of bytes would stop following small changes. */
#include "kernels/fusion/sight.h"

/* The bytes up to this one are counts of views, from fusion_paint_evenly. */
#define MAX_COLOR_COUNT 11
#define COUNTED_VIEW_WEIGHT 0.01f
/* A float's bits are nearly its logarithm. This gives a weight of 1 the byte 200. */
#define WEIGHT_BYTE_BIAS (127 * 8 - 200)

/* Of the past's weight, at each view. Poorer views so win in the end, if a colour has changed. */
#define KEPT_COLOR 0.95f
#define SMEAR 1.0f
#define GAPW 16.0f

INLINE floats color_weight(ints color) {
    ints byte = color >> 24 & 0xff;
    return byte > MAX_COLOR_COUNT ? as_floats((byte + WEIGHT_BYTE_BIAS) << 20)
                                  : to_floats(byte) * COUNTED_VIEW_WEIGHT;
}

INLINE ints blended(ints old, ints color, floats past, floats added) {
    floats share = added / (past + added);
    ints byte = ((as_ints(past + added) + (1 << 19)) >> 20) - WEIGHT_BYTE_BIAS;
    ints result = clamp(byte, (ints)(MAX_COLOR_COUNT + 1), (ints)255) << 24;
#pragma unroll
    for (int shift = 0; shift < 24; shift += 8) {
        floats mean = to_floats(old >> shift & 0xff);
        result |= to_ints(mean + (to_floats(color >> shift & 0xff) - mean) * share + 0.5f) << shift;
    }
    return result;
}

/* Beside its tile's quality, a view counts by how near it is, by how little the camera's turn
 * smears it, and by how well its depth agrees with the voxel's past, which a bad pose does not.
 * `gap` is in truncations. */
INLINE floats view_weight(const struct fusion_sight *sight, floats depth, floats gap,
                          float voxel_size) {
    floats nearness = sight->typical_depth / (4 * depth),
           smear = depth * (sight->turn / voxel_size);
    floats sharpness = nearness / ((1 + SMEAR * smear * smear) * (1 + GAPW * gap * gap));
    return sharpness * sharpness;
}
