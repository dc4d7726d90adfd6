#include "compute/drr/spectrum.h"

#include "compute/drr/material.h"

#include <math.h>

#define SCANNER_KEV 70

static struct drr_energy energy_at(double kev, double weight) {
    return (struct drr_energy){(float)log(weight), (float)rm_substance_mu(RM_WATER, kev),
                               (float)rm_substance_mu(RM_BONE, kev)};
}

double rm_bone_density(void) {
    struct drr_energy scanner = energy_at(SCANNER_KEV, 1);
    return (double)scanner.bone_mu / scanner.water_mu;
}

bool rm_spectrum_make(struct rm_task *task, const double *kev, const double *weights, size_t count,
                      struct rm_spectrum *spectrum) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    if (!(total > 0))
        return rm_fail_param(task, "spectrum", "the spectrum's weights are all zero");
    struct drr_energy *energies = rm_alloc(task, DRR_PADDED_ENERGIES(count), sizeof *energies);
    double *kept_kev = rm_alloc(task, count, sizeof *kept_kev);
    if (!kept_kev)
        return false;
    *spectrum = (struct rm_spectrum){energies, kept_kev, 0};
    for (size_t i = 0; i < count; i++)
        if (weights[i] / total > 0) {
            kept_kev[spectrum->count] = kev[i];
            energies[spectrum->count++] = energy_at(kev[i], weights[i] / total);
        }
    for (size_t i = spectrum->count; i < DRR_PADDED_ENERGIES(spectrum->count); i++)
        energies[i] = (struct drr_energy){.log_weight = -1e30F};
    return true;
}

/* Hardening only lowers attenuation, so the first millimetre's bounds every other's. */
double rm_spectrum_highest_mu(const struct rm_spectrum *spectrum) {
    double water = 0, bone = 0;
    for (size_t i = 0; i < spectrum->count; i++) {
        double weight = expf(spectrum->energies[i].log_weight);
        water += weight * spectrum->energies[i].water_mu;
        bone += weight * spectrum->energies[i].bone_mu;
    }
    return fmax(water, bone / rm_bone_density());
}

bool rm_energy_of_water(double mu, double *kev) {
    double low = RM_SPECTRUM_MIN_KEV, high = RM_SPECTRUM_MAX_KEV;
    if (mu > rm_substance_mu(RM_WATER, low) || mu < rm_substance_mu(RM_WATER, high))
        return false;
    for (int step = 0; step < 60; step++) {
        *kev = (low + high) / 2;
        *(rm_substance_mu(RM_WATER, *kev) > mu ? &low : &high) = *kev;
    }
    return true;
}
