/* A voxel's colour is a mean in which sharp views count far more than others. Its fourth byte is
 * the logarithm of the weights' sum, in eighths of a doubling. Rounding it stops the sum at about
 * twenty like views, where a mean of bytes would stop following small changes. */
#include "kernels/fusion/sight.h"

/* The bytes up to this one are counts of views, from fusion_paint_evenly. */
#define MAX_COLOR_COUNT 11
#define COUNTED_VIEW_WEIGHT 0.01f
/* A float's bits are nearly its logarithm. This gives a weight of 1 the byte 200. */
#define WEIGHT_BYTE_BIAS (127 * 8 - 200)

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

/* The past loses a step of its weight at every so many frames, so that poorer views win in the end
 * where a colour has changed. */
#define FADING_FRAMES 16

INLINE floats past_color_weight(const struct fusion_sight *sight, ints color) {
    return color_weight(color) * (sight->phase % FADING_FRAMES ? 1 : 0.92f);
}

/* In voxels. Views further apart may not be of one video at all, and count alike. */
#define MOST_SMEAR 4.0f

/* Beside its tile's quality, a view counts by how near it is and how little the camera's motion
 * smears it. */
INLINE floats view_weight(const struct fusion_sight *sight, floats depth, float voxel_size) {
    floats smear = lesser((depth * sight->turn + sight->travel) * (1 / voxel_size), MOST_SMEAR);
    floats sharpness = sight->typical_depth / (4 * depth * (1 + smear * smear));
    return sharpness * sharpness;
}

/* The mean of four pixels across a voxel, since one would break fine lines into dashes. By an edge
 * it is the middle pixel alone. Known colours are negative, by their fourth byte. */
INLINE ints color_over_voxel(global const int *colors, const struct kernel_sensor *camera,
                             const struct sighting *seen, ints is_smooth, float voxel_size) {
    ints at = seen->y * camera->width + seen->x, middle = gather_ints(colors, at);
    floats reach = voxel_size / 4 * fabs(camera->fx) / greater(seen->own, voxel_size);
    ints off = is_smooth ? to_ints(reach + 0.25f) : (ints)0;
    ints red_blue = 0x20002, green = 0x200;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        ints x = seen->x + (i & 1 ? off : -off), y = seen->y + (i & 2 ? off : -off);
        ints place = x >= 0 && x < camera->width && y >= 0 && y < camera->height
                         ? y * camera->width + x
                         : at;
        ints color = gather_ints(colors, place);
        color = color < 0 ? color : middle;
        red_blue += color & 0xff00ff;
        green += color & 0xff00;
    }
    return (middle & ~0xffffff) | (red_blue >> 2 & 0xff00ff) | (green >> 2 & 0xff00);
}
