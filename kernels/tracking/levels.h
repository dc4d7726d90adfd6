/* Where a pyramid keeps its levels. The surfels of all levels follow each other in one buffer. A
 * second has, for each level but the first, its words and then its greys. */
#include "kernels/tracking/pixel.h"

INLINE struct kernel_sensor level_camera(const struct tracking_pyramid *pyramid, int level) {
    float scale = 1.0f / (1 << level);
    return (struct kernel_sensor){.width = pyramid->width >> level,
                                  .height = pyramid->height >> level,
                                  .fx = pyramid->fx * scale,
                                  .fy = pyramid->fy * scale,
                                  .cx = (pyramid->cx + 0.5f) * scale - 0.5f,
                                  .cy = (pyramid->cy + 0.5f) * scale - 0.5f,
                                  .noise_floor = pyramid->noise_floor,
                                  .noise_growth = pyramid->noise_growth};
}

INLINE int level_pixels(const struct tracking_pyramid *pyramid, int level) {
    return (pyramid->width >> level) * (pyramid->height >> level);
}

INLINE int surfels_start(const struct tracking_pyramid *pyramid, int level) {
    int start = 0;
    for (int i = 0; i < level; i++)
        start += level_pixels(pyramid, i);
    return start;
}

INLINE int words_start(const struct tracking_pyramid *pyramid, int level) {
    return 2 * (surfels_start(pyramid, level) - level_pixels(pyramid, 0));
}

INLINE int greys_start(const struct tracking_pyramid *pyramid, int level) {
    return words_start(pyramid, level) + level_pixels(pyramid, level);
}
