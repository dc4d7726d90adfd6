#include "compute/picture/tone.h"

#include "compute/solve/robust.h"

#include <math.h>
#include <string.h>

#define BINS 4096
#define WHITE_SHARE 0.003
#define AIR_LEVEL 0.05 /* of white; what is fainter is not the body */
#define TYPICAL_GREY 0.38
#define MAX_GAMMA 3.5
#define MIP_BLACK_HU (-200)
#define QUANTILES 64
#define EQUALIZED_SHARE 0.85 /* the rest is linear, which keeps the noise of flat areas down */

typedef float floats __attribute__((vector_size(16)));
typedef int32_t integers __attribute__((vector_size(16)));
enum { LANES = sizeof(floats) / sizeof(float) };

static inline floats choose(integers where, floats these, floats others) {
    return (floats)(((integers)these & where) | ((integers)others & ~where));
}

/* The values from `at` on, with NaN in place of infinities and past the end. */
static inline floats finite_values(const float *values, size_t at, size_t count) {
    floats some = {NAN, NAN, NAN, NAN};
    if (at + LANES <= count)
        memcpy(&some, values + at, sizeof some);
    else
        memcpy(&some, values + at, (count - at) * sizeof *values);
    return some + some * 0;
}

struct rm_tone_curve rm_tone_full_range(const float *values, size_t count) {
    floats lowest = (floats){0} + INFINITY, highest = -lowest;
    for (size_t i = 0; i < count; i += LANES) {
        floats some = finite_values(values, i, count);
        lowest = choose(some < lowest, some, lowest);
        highest = choose(some > highest, some, highest);
    }
    struct rm_tone_curve curve = {INFINITY, -INFINITY, 1};
    for (int lane = 0; lane < LANES; lane++) {
        curve.black = RM_MIN(curve.black, lowest[lane]);
        curve.white = RM_MAX(curve.white, highest[lane]);
    }
    return curve;
}

/* The nearest of BINS steps from black to white; 0 for what is not finite. */
static inline integers bins_of(struct rm_tone_curve curve, floats values) {
    const floats top = (floats){0} + (BINS - 1);
    floats levels = (values - curve.black) / (curve.white - curve.black) * top + 0.5F;
    levels = choose(levels > 0, choose(levels < top, levels, top), (floats){0});
    return __builtin_convertvector(levels, integers);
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
    for (size_t i = 0; i < count; i += LANES) {
        integers bins = bins_of(range, finite_values(integrals, i, count));
        /* Bin 0 is never read, and a run of air would wait for each count in turn. */
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++)
            if (bins[lane])
                histogram[bins[lane]]++;
    }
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

/* By a table, whose steps are under a quarter of a grey at the steepest gamma. */
static void apply_gamma_to_bytes(struct rm_tone_curve curve, const float *values, size_t count,
                                 uint8_t *grey) {
    uint8_t table[BINS];
    for (int i = 0; i < BINS; i++)
        table[i] = (uint8_t)(UINT8_MAX * powf((float)i / (BINS - 1), curve.gamma) + 0.5F);
    for (size_t i = 0; i < count; i += LANES) {
        integers bins = bins_of(curve, finite_values(values, i, count));
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++)
            if (i + lane < count)
                grey[i + lane] = table[bins[lane]];
    }
}

void rm_tone_apply(struct rm_tone_curve curve, const float *values,
                   const struct rm_array *picture) {
    size_t count = rm_shape_count(&picture->shape);
    double top = picture->dtype == RM_UINT16 ? UINT16_MAX : UINT8_MAX;
    double gain = curve.white > curve.black ? top / ((double)curve.white - curve.black) : 0;
    if (picture->dtype == RM_UINT8 && curve.gamma != 1 && gain > 0) {
        apply_gamma_to_bytes(curve, values, count, picture->data);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double level = ((double)values[i] - curve.black) * gain;
        level = isfinite(level) && level > 0 ? RM_MIN(level, top) : 0;
        if (curve.gamma != 1 && level > 0)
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
