#include "compute/picture/tone.h"

#include "compute/solve/robust.h"

#include <math.h>

#define BINS 4096
#define WHITE_SHARE 0.003
#define AIR_LEVEL 0.05 /* of white; what is fainter is not the body */
#define TYPICAL_GREY 0.38
#define MAX_GAMMA 3.5
#define MIP_BLACK_HU (-200)
#define QUANTILES 64
#define EQUALIZED_SHARE 0.85 /* the rest is linear, which keeps the noise of flat areas down */

struct rm_tone_curve rm_tone_full_range(const float *values, size_t count) {
    struct rm_tone_curve curve = {INFINITY, -INFINITY, 1};
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i])) {
            curve.black = RM_MIN(curve.black, values[i]);
            curve.white = RM_MAX(curve.white, values[i]);
        }
    return curve;
}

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

struct rm_tone_curve rm_tone_radiograph(const float *integrals, size_t count) {
    struct rm_tone_curve range = rm_tone_full_range(integrals, count);
    float lowest = range.black, highest = range.white;
    if (!(highest - lowest > 1e-4F * fabsf(highest)))
        return (struct rm_tone_curve){fminf(lowest, 0), highest, 1};
    uint32_t histogram[BINS] = {0};
    double bin_width = ((double)highest - lowest) / (BINS - 1);
    for (size_t i = 0; i < count; i++)
        if (isfinite(integrals[i]))
            histogram[(int)((integrals[i] - (double)lowest) * (1 / bin_width) + 0.5)]++;
    double white = (double)bin_under(histogram, 1, WHITE_SHARE);
    double typical = (double)bin_under(histogram, (size_t)ceil(AIR_LEVEL * white), 0.5);
    double gamma = log(TYPICAL_GREY) / log(fmin(typical / white, 0.99));
    return (struct rm_tone_curve){lowest, (float)(lowest + white * bin_width),
                                  (float)fmin(fmax(gamma, 1), MAX_GAMMA)};
}

struct rm_tone_curve rm_tone_mip(const float *hu, size_t count) {
    struct rm_tone_curve curve = rm_tone_radiograph(hu, count);
    /* An image of little but air would come out black. */
    if (curve.white <= MIP_BLACK_HU + 100)
        return curve;
    return (struct rm_tone_curve){fmaxf(curve.black, MIP_BLACK_HU), curve.white, 1};
}

/* From 0 at black to `top` at white, for a `gain` of `top` over their distance. */
static inline double level_of(float value, double black, double gain, double top) {
    double level = (value - black) * gain;
    return level > 0 && level < INFINITY ? RM_MIN(level, top) : 0;
}

/* By a table, whose steps are under a quarter of a grey at the steepest gamma. */
static void apply_gamma_to_bytes(struct rm_tone_curve curve, double gain, const float *values,
                                 size_t count, uint8_t *grey) {
    const double top = BINS - 1;
    uint8_t table[BINS];
    for (int i = 0; i < BINS; i++)
        table[i] = (uint8_t)(UINT8_MAX * powf((float)(i / top), curve.gamma) + 0.5F);
    for (size_t i = 0; i < count; i++)
        grey[i] = table[(int)(level_of(values[i], curve.black, gain * top, top) + 0.5)];
}

void rm_tone_apply(struct rm_tone_curve curve, const float *values,
                   const struct rm_array *picture) {
    size_t count = rm_shape_count(&picture->shape);
    double top = picture->dtype == RM_UINT16 ? UINT16_MAX : UINT8_MAX;
    double span = curve.white > curve.black ? (double)curve.white - curve.black : INFINITY;
    if (picture->dtype == RM_UINT8 && curve.gamma != 1) {
        apply_gamma_to_bytes(curve, 1 / span, values, count, picture->data);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double level = level_of(values[i], curve.black, top / span, top);
        if (curve.gamma != 1)
            level = top * powf((float)(level / top), curve.gamma);
        if (picture->dtype == RM_UINT16)
            ((uint16_t *)picture->data)[i] = (uint16_t)lrint(level);
        else
            ((uint8_t *)picture->data)[i] = (uint8_t)lrint(level);
    }
}

/* Rising values that have equal shares of the sample between them. Gives their number. */
static size_t find_quantiles(float *sample, size_t taken, float quantiles[QUANTILES + 1]) {
    size_t found = 0;
    rm_median(sample, &taken); /* sorts the finite ones to the front */
    for (size_t i = 0; taken && i <= QUANTILES; i++) {
        float value = sample[i * (taken - 1) / QUANTILES];
        if (!found || value > quantiles[found - 1])
            quantiles[found++] = value;
    }
    return found;
}

void rm_tone_equalize(float *sample, size_t samples, const float *values,
                      const struct rm_array *picture) {
    float quantiles[QUANTILES + 1];
    size_t count = rm_shape_count(&picture->shape),
           found = find_quantiles(sample, samples, quantiles);
    uint8_t *grey = picture->data;
    for (size_t i = 0; i < count; i++) {
        grey[i] = 0;
        if (found < 2 || !isfinite(values[i]))
            continue;
        size_t low = 0, high = found - 1;
        double black = quantiles[low], white = quantiles[high];
        double value = RM_MIN(RM_MAX((double)values[i], black), white);
        while (high - low > 1) {
            size_t middle = (low + high) / 2;
            low = value < quantiles[middle] ? low : middle;
            high = value < quantiles[middle] ? middle : high;
        }
        double rank =
            (double)low + (value - quantiles[low]) / ((double)quantiles[high] - quantiles[low]);
        grey[i] =
            (uint8_t)lrint(UINT8_MAX * (EQUALIZED_SHARE * rank / (double)(found - 1) +
                                        (1 - EQUALIZED_SHARE) * (value - black) / (white - black)));
    }
}
