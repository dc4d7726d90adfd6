/* The window comes from the image's own histogram. A metal implant does not set white, and the
 * curve puts the body's typical thickness at a dark grey, which leaves the light ones to bone. */
#include "api/drr/drr.h"

#define BINS 4096
#define WHITE_SHARE 0.003
#define AIR_LEVEL 0.05 /* of white; what is fainter is not the body */
#define TYPICAL_GREY 0.38
#define MAX_GAMMA 3.5
#define MIP_BLACK_HU (-200)

struct window {
    float black, white, gamma;
};

/* The bin that has that share of the pixels from bin `first` on at or above it. */
static size_t bin_under(const uint32_t histogram[BINS], size_t first, double share) {
    double total = 0, above = 0;
    for (size_t bin = first; bin < BINS; bin++)
        total += histogram[bin];
    size_t bin = BINS;
    while (bin > first && above < share * total)
        above += histogram[--bin];
    return bin;
}

static struct window window_of(const float *values, size_t count) {
    float lowest = INFINITY, highest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        lowest = RM_MIN(lowest, values[i]);
        highest = RM_MAX(highest, values[i]);
    }
    if (!(highest - lowest > 1e-4F * fabsf(highest)))
        return (struct window){fminf(lowest, 0), highest, 1};
    uint32_t histogram[BINS] = {0};
    double bin_width = ((double)highest - lowest) / (BINS - 1);
    for (size_t i = 0; i < count; i++)
        histogram[lrint((values[i] - (double)lowest) / bin_width)]++;
    double white = (double)bin_under(histogram, 1, WHITE_SHARE);
    double typical = (double)bin_under(histogram, (size_t)ceil(AIR_LEVEL * white), 0.5);
    double gamma = log(TYPICAL_GREY) / log(fmin(typical / white, 0.99));
    return (struct window){lowest, (float)(lowest + white * bin_width),
                           (float)fmin(fmax(gamma, 1), MAX_GAMMA)};
}

void drr_develop(const float *values, bool is_mip, struct rm_array *picture) {
    size_t count = rm_shape_count(&picture->shape);
    struct window window = window_of(values, count);
    if (is_mip && window.white > MIP_BLACK_HU + 100)
        window = (struct window){fmaxf(window.black, MIP_BLACK_HU), window.white, 1};
    float gain = window.white > window.black ? 1 / (window.white - window.black) : 0;
    for (size_t i = 0; i < count; i++) {
        float grey = powf(fminf(fmaxf((values[i] - window.black) * gain, 0), 1), window.gamma);
        if (picture->dtype == RM_UINT16)
            ((uint16_t *)picture->data)[i] = (uint16_t)lrintf(grey * UINT16_MAX);
        else
            ((uint8_t *)picture->data)[i] = (uint8_t)lrintf(grey * UINT8_MAX);
    }
}
