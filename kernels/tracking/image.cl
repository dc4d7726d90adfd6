/* RGB-D images: made from frames, and turned back into frames. */
#include "kernels/tracking/pixel.h"

/* Each pixel is the mean of the nearest surface in a square of the frame. */
kernel void tracking_reduce(global const float *metres, global const int *frame_colors,
                            int frame_width, int factor, int width, int height,
                            struct tracking_filter filter, global int *words, global int *colors) {
    int x = get_global_id(0) * LANES, y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    ints first = (y * frame_width + min(x + LANE_NUMBERS, (ints)(width - 1))) * factor;
    floats nearest = INFINITY, far = 0, sum = 0, count = 0;
    struct color_sum color = {0, 0, 0, 0};
    for (int row = 0; row < factor; row++)
        for (int column = 0; column < factor; column++) {
            ints at = first + row * frame_width + column;
            floats depth = gather(metres, at);
            nearest = depth > 0 && depth < nearest ? depth : nearest;
            far += count_of(depth < 0);
            if (colors)
                add_color(&color, gather_ints(frame_colors, at), 1);
        }
    floats limit = nearest + lesser(SAME_SURFACE * nearest, (floats)filter.pyramid_range);
    for (int row = 0; row < factor; row++)
        for (int column = 0; column < factor; column++) {
            ints at = first + row * frame_width + column;
            floats depth = gather(metres, at), alike = count_of(depth > 0 && depth <= limit);
            sum += alike * depth;
            count += alike;
        }
    ints none = 2 * far > (float)(factor * factor) ? (ints)TRACKING_FAR : (ints)0;
    ints word = depth_words(sum / (greater(count, (floats)1) * filter.depth_step), 1, 0);
    store_words(count > 0 ? word : none, words + y * width, x, width);
    if (colors)
        store_words(mean_color(&color, 0), colors + y * width, x, width);
}

/* As a frame's depths and colours, for fusing it. What is moving is left out. */
kernel void tracking_unpack(global const int *words, global const int *colors, int count,
                            float depth_step, global float *metres, global int *frame_colors) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    int word = words[at];
    bool is_contradicted = doubt_of(word) >= TRACKING_MOVING;
    metres[at] = is_contradicted                    ? 0
                 : depth_code(word) == TRACKING_FAR ? -1
                                                    : depth_code(word) * depth_step;
    if (colors)
        frame_colors[at] = colors[at] ? colors[at] | 0xff << 24 : 0;
}
