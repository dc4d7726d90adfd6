/* The sums that registration needs of its images, so that no image leaves the device. */
#include "kernels/drr/types.h"

/* Averages blocks of `bin` by `bin` in each image of a stack, dropping what is left over. */
kernel void drr_bin(global const float *source, int2 source_size, struct drr_levels levels, int bin,
                    global float *binned) {
    int2 at = (int2)(get_global_id(0), get_global_id(1)), size = source_size / bin;
    size_t image = get_global_id(2);
    if (at.x >= size.x || at.y >= size.y)
        return;
    source += (image * source_size.y + at.y * bin) * source_size.x + at.x * bin;
    float sum = 0;
    for (int v = 0; v < bin; v++)
        for (int u = 0; u < bin; u++) {
            float value = source[v * source_size.x + u];
            sum += levels.reading == DRR_AS_MASK ? (float)(value != 0)
                   : levels.reading == DRR_AS_TRANSMISSION
                       ? log(levels.high) - log(fmax(value, levels.low))
                       : (value - levels.low) / (levels.high - levels.low);
        }
    binned[(image * size.y + at.y) * size.x + at.x] = sum / (bin * bin);
}

struct images {
    global const float *fixed, *stack;
    size_t pixels;
};

static float operand_at(struct images images, struct drr_operand operand, int pixel) {
    if (operand.plus == DRR_FIXED)
        return images.fixed[pixel];
    float value = images.stack[operand.plus * images.pixels + pixel];
    return operand.minus < 0 ? value : value - images.stack[operand.minus * images.pixels + pixel];
}

/* The value for a `reach` of 0, else the central difference over that many elements. */
static float feature_at(struct images images, struct drr_operand operand, int pixel, int reach) {
    float ahead = operand_at(images, operand, pixel + reach);
    return reach ? ahead - operand_at(images, operand, pixel - reach) : ahead;
}

/* A binned pixel counts only if all of its block did. */
static bool is_masked(global const float *mask, int pixel, int reach) {
    return mask && fmin(mask[pixel], fmin(mask[pixel - reach], mask[pixel + reach])) < 0.99999f;
}

/* Group (chunk, pair) sums every moment of every feature over its chunk of the pixels. */
kernel __attribute__((reqd_work_group_size(DRR_MOMENT_GROUP, 1, 1))) void
drr_moments(global const float *fixed, global const float *mask, global const float *stack,
            int2 size, global const struct drr_pair *pairs, global float *moments) {
    local float partial[DRR_FEATURES * DRR_MOMENTS][DRR_MOMENT_GROUP + 1];
    int item = get_local_id(0), chunk = get_group_id(0), chunks = get_num_groups(0);
    struct images images = {fixed, stack, size.x * size.y};
    struct drr_pair pair = pairs[get_group_id(1)];
    int length = (size.x * size.y + chunks - 1) / chunks;
    int end = min((chunk + 1) * length, size.x * size.y);
    for (int feature = 0; feature < DRR_FEATURES; feature++) {
        int2 edge = (int2)(feature == 1, feature == 2);
        int reach = edge.x + edge.y * size.x;
        float sums[DRR_MOMENTS] = {0};
        for (int pixel = chunk * length + item; pixel < end; pixel += DRR_MOMENT_GROUP) {
            int u = pixel % size.x, v = pixel / size.x;
            if (u < edge.x || v < edge.y || u >= size.x - edge.x || v >= size.y - edge.y ||
                is_masked(mask, pixel, reach))
                continue;
            float a = feature_at(images, pair.a, pixel, reach);
            float b = feature_at(images, pair.b, pixel, reach);
            sums[DRR_N] += 1;
            sums[DRR_A] += a;
            sums[DRR_B] += b;
            sums[DRR_AA] += a * a;
            sums[DRR_BB] += b * b;
            sums[DRR_AB] += a * b;
        }
#pragma unroll
        for (int moment = 0; moment < DRR_MOMENTS; moment++)
            partial[feature * DRR_MOMENTS + moment][item] = sums[moment];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < DRR_FEATURES * DRR_MOMENTS) {
        float total = 0;
        for (int i = 0; i < DRR_MOMENT_GROUP; i++)
            total += partial[item][i];
        moments[(get_group_id(1) * chunks + chunk) * DRR_FEATURES * DRR_MOMENTS + item] = total;
    }
}
