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

/* Summed about the most penetrating energy, so that thick paths do not underflow. */
static float hardened_integral(global const struct drr_energy *spectrum, int energies,
                               float water_mm, float bone_mm) {
    float best = -MAXFLOAT, sum = 0;
    for (int i = 0; i < energies; i++) {
        struct drr_energy energy = spectrum[i];
        float exponent = energy.log_weight - energy.water_mu * water_mm - energy.bone_mu * bone_mm;
        float ratio = exp(-fabs(exponent - best));
        sum = exponent > best ? sum * ratio + 1 : sum + ratio;
        best = fmax(best, exponent);
    }
    return fmax(-best - log(sum), 0.0f);
}

/* From one lane of a tally. */
INLINE float detect(float all_sum, float bone_sum, float peak_hu,
                    const struct drr_exposure *exposure, global const struct drr_energy *spectrum,
                    ulong seed, int view, int u, int v) {
    if (exposure->quantity == DRR_MIP)
        return peak_hu > DRR_VOID_HU ? peak_hu : exposure->missed_hu;
    float integral = all_sum * exposure->mu_per_hu;
    if (spectrum && all_sum > 0)
        integral = hardened_integral(spectrum, exposure->energies,
                                     (all_sum - bone_sum) / exposure->offset_hu,
                                     bone_sum / (exposure->offset_hu * exposure->bone_density));
    if (exposure->photons == 0)
        return exposure->quantity == DRR_ATTENUATION ? integral : exp(-integral);
    ulong place = (ulong)(exposure->first_view + view) << 32 | (uint)v << 16 | (uint)u;
    ulong bits = scramble(scramble(seed + 1) + place * 0x9E3779B97F4A7C15UL);
    float count = poisson(exposure->photons * exp(-integral), bits);
    /* A pixel that no photon reached counts as half of one, to keep its logarithm finite. */
    return exposure->quantity == DRR_ATTENUATION ? log(exposure->photons / fmax(count, 0.5f))
                                                 : count / exposure->photons;
}
