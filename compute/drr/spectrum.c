#include "compute/drr/spectrum.h"

#include <math.h>

#define SCANNER_KEV 70
#define BONE_GRAMS_PER_CM3 1.92

/* Mass attenuation in cm²/g of liquid water and ICRU-44 cortical bone, from Hubbell and Seltzer's
 * tables (NIST Standard Reference Database 126). */
static const struct {
    double kev, water, bone;
} table[] = {
    {5, 42.58, 191.7},       {6, 24.64, 117.1},        {8, 10.37, 53.23},
    {10, 5.329, 28.51},      {15, 1.673, 9.032},       {20, 0.8096, 4.001},
    {30, 0.3756, 1.331},     {40, 0.2683, 0.6655},     {50, 0.2269, 0.4242},
    {60, 0.2059, 0.3148},    {80, 0.1837, 0.2229},     {100, 0.1707, 0.1855},
    {150, 0.1505, 0.1480},   {200, 0.1370, 0.1309},    {300, 0.1186, 0.1113},
    {400, 0.1061, 0.09908},  {500, 0.09687, 0.09022},  {600, 0.08956, 0.08332},
    {800, 0.07865, 0.07308}, {1000, 0.07072, 0.06566},
};

/* Log-log interpolation. Below the table, where a millimetre stops the beam, the line goes on. */
static struct drr_energy energy_at(double kev, double weight) {
    size_t above = 1;
    while (above + 1 < RM_COUNT(table) && table[above].kev < kev)
        above++;
    size_t below = above - 1;
    double share = log(kev / table[below].kev) / log(table[above].kev / table[below].kev);
    double water = table[below].water * pow(table[above].water / table[below].water, share);
    double bone = table[below].bone * pow(table[above].bone / table[below].bone, share);
    return (struct drr_energy){(float)log(weight), (float)(water / 10),
                               (float)(bone * BONE_GRAMS_PER_CM3 / 10)};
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
    struct drr_energy *energies = rm_alloc(task, count, sizeof *energies);
    if (!energies)
        return false;
    *spectrum = (struct rm_spectrum){energies, 0};
    for (size_t i = 0; i < count; i++)
        if (weights[i] / total > 0)
            energies[spectrum->count++] = energy_at(kev[i], weights[i] / total);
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
