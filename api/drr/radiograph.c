/* The window comes from the image's own histogram, so that a metal implant or a wide border of air
 * does not set it. */
#include "api/drr/drr.h"

#define BINS 4096
#define WHITE_SHARE 0.003
#define BLACK_SHARE 0.2
/* Soft tissue takes the darker half of the integrals, and bone gets most of the greys. */
#define GAMMA 1.8
#define MIP_BLACK_HU (-200)

struct window {
    float black, white;
};

/* Of the pixels above the lowest value, which is the background. */
static struct window window_of(const float *values, size_t count) {
    float lowest = INFINITY, highest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        lowest = RM_MIN(lowest, values[i]);
        highest = RM_MAX(highest, values[i]);
    }
    if (!(highest - lowest > 1e-4F * fabsf(highest)))
        return (struct window){fminf(lowest, 0), highest};
    uint32_t histogram[BINS] = {0};
    double bin_width = ((double)highest - lowest) / (BINS - 1);
    for (size_t i = 0; i < count; i++)
        histogram[(size_t)((values[i] - (double)lowest) / bin_width + 0.5)]++;
    double shown = (double)(count - histogram[0]);
    size_t top = BINS - 1, bottom = 0;
    for (double above = histogram[top]; top > 1 && above < WHITE_SHARE * shown;)
        above += histogram[--top];
    /* The cap keeps black from swallowing an object of even thickness. */
    for (double below = histogram[1]; bottom + 1 < top * 2 / 5 && below < BLACK_SHARE * shown;)
        below += histogram[++bottom + 1];
    return (struct window){(float)(lowest + (double)bottom * bin_width),
                           (float)(lowest + (double)top * bin_width)};
}

void drr_develop(const float *values, bool is_mip, struct rm_array *picture) {
    size_t count = rm_shape_count(&picture->shape);
    struct window window = window_of(values, count);
    if (is_mip && window.white > MIP_BLACK_HU + 100)
        window.black = fmaxf(window.black, MIP_BLACK_HU);
    float gain = window.white > window.black ? 1 / (window.white - window.black) : 0;
    for (size_t i = 0; i < count; i++) {
        float grey = fminf(fmaxf((values[i] - window.black) * gain, 0), 1);
        grey = is_mip ? grey : powf(grey, GAMMA);
        if (picture->dtype == RM_UINT16)
            ((uint16_t *)picture->data)[i] = (uint16_t)lrintf(grey * UINT16_MAX);
        else
            ((uint8_t *)picture->data)[i] = (uint8_t)lrintf(grey * UINT8_MAX);
    }
}
