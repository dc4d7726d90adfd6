/* From what a ray gathered to its pixel's value: spectrum, noise and quantity. */
#include "kernels/common/lanes.h"
#include "kernels/drr/types.h"

/* A counter-based generator, so that a pixel's noise depends only on the seed and its place. */
static ulong scramble(ulong bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9UL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBUL;
    return bits ^ bits >> 31;
}

/* Strictly between 0 and 1. */
static float uniform_of(uint bits) {
    return ((bits >> 9) + 0.5f) * 0x1p-23f;
}

/* Exact by inversion for small means; above, a normal corrected for skew. */
static float poisson(float mean, ulong bits) {
    float chance = uniform_of((uint)bits);
    if (mean >= 64) {
        float normal = sqrt(-2 * log(chance)) * cospi(2 * uniform_of((uint)(bits >> 32)));
        return rint(mean + sqrt(mean) * normal + (normal * normal - 1) / 6);
    }
    float count = 0, term = exp(-mean);
    /* The second test ends the tail, where rounding may keep the sum below `chance`. */
    while (chance > term && (count < mean || term > 1e-8f)) {
        chance -= term;
        term *= mean / ++count;
    }
    return count;
}

/* What a ray met besides the CT's tissue. */
struct other_matter {
    int count;
    const float *mm;        /* in each material */
    global const float *mu; /* [count, DRR_PADDED_ENERGIES] */
};

/* A CPU takes several energies of one ray at once. */
#if RM_GPU
#define BINS 1
typedef float bins;
#define load_bins(at, step) (*(at))
#define reduce_bins(operation, values) (values)
#else
#define BINS RM_CPU_LANES
typedef float8 bins;
#define load_bins(at, step)                                                                        \
    (float8)((at)[0], (at)[step], (at)[2 * (step)], (at)[3 * (step)], (at)[4 * (step)],            \
             (at)[5 * (step)], (at)[6 * (step)], (at)[7 * (step)])
#define reduce_four(operation, four) operation(operation(four.x, four.y), operation(four.z, four.w))
#define reduce_bins(operation, values)                                                             \
    operation(reduce_four(operation, values.lo), reduce_four(operation, values.hi))
#endif

INLINE float plus(float a, float b) {
    return a + b;
}

/* The logarithm of the signal that gets through, from energy `first` on. */
INLINE bins log_signal(global const struct drr_energy *spectrum, int energies, int first,
                       float water_mm, float bone_mm, struct other_matter other) {
    global const float *row = &spectrum[first].log_weight;
    bins exponent =
        load_bins(row, 3) - load_bins(row + 1, 3) * water_mm - load_bins(row + 2, 3) * bone_mm;
    for (int i = 0; i < other.count; i++)
        exponent -=
            load_bins(other.mu + i * DRR_PADDED_ENERGIES(energies) + first, 1) * other.mm[i];
    return exponent;
}

/* Summed about the most penetrating energy, so that thick paths do not underflow. */
INLINE float hardened_integral(global const struct drr_energy *spectrum, int energies,
                               float water_mm, float bone_mm, struct other_matter other) {
    bins highest = -MAXFLOAT, sums = 0;
    for (int i = 0; i < energies; i += BINS)
        highest = max(highest, log_signal(spectrum, energies, i, water_mm, bone_mm, other));
    float best = reduce_bins(max, highest);
    /* The limits keep off slow denormals, and off a term that rounds above the best. */
    for (int i = 0; i < energies; i += BINS)
        sums += exp(clamp(log_signal(spectrum, energies, i, water_mm, bone_mm, other) - best,
                          -60.0f, 0.0f));
    return fmax(-best - log(reduce_bins(plus, sums)), 0.0f);
}

/* The sums are one lane of a tally, in millimetres. */
INLINE float spectral_integral(float all_sum, float bone_sum, struct other_matter other,
                               const struct drr_exposure *exposure,
                               global const struct drr_energy *spectrum) {
    if (all_sum <= 0 && !other.count)
        return 0;
    return hardened_integral(spectrum, exposure->energies,
                             (all_sum - bone_sum) / exposure->offset_hu,
                             bone_sum / (exposure->offset_hu * exposure->bone_density), other);
}

/* Each channel has noise of its own, by bits that no seed has. */
INLINE ulong seed_of(const struct drr_exposure *exposure, bool is_labelled, int channel) {
    return exposure->seed + (is_labelled ? (exposure->first_channel + channel + 1UL) << 54 : 0);
}

INLINE float pixel_value(float integral, const struct drr_exposure *exposure, ulong seed, int view,
                         int u, int v) {
    if (exposure->photons == 0)
        return exposure->quantity == DRR_ATTENUATION ? integral : exp(-integral);
    ulong place = (ulong)(exposure->first_view + view) << 32 | (uint)v << 16 | (uint)u;
    ulong bits = scramble(scramble(seed + 1) + place * 0x9E3779B97F4A7C15UL);
    float count = poisson(exposure->photons * exp(-integral), bits);
    /* A pixel that no photon reached counts as half of one, to keep its logarithm finite. */
    return exposure->quantity == DRR_ATTENUATION ? log(exposure->photons / fmax(count, 0.5f))
                                                 : count / exposure->photons;
}

/* From one lane of a tally. */
INLINE float detect(float all_sum, float bone_sum, float peak_hu,
                    const struct drr_exposure *exposure, global const struct drr_energy *spectrum,
                    ulong seed, int view, int u, int v) {
    if (exposure->quantity == DRR_MIP)
        return peak_hu > DRR_VOID_HU ? peak_hu : exposure->missed_hu;
    float integral = spectrum ? spectral_integral(all_sum, bone_sum, (struct other_matter){0},
                                                  exposure, spectrum)
                              : all_sum * exposure->mu_per_hu;
    return pixel_value(integral, exposure, seed, view, u, v);
}
