/* A thick-target model. An electron slows from the tube's voltage to rest, and emits at each energy
 * on the way: bremsstrahlung by Kramers' 1/E law, and tungsten's K lines while it can ionise that
 * shell. Its depth follows the Thomson-Whiddington law, and the anode absorbs on the way out.
 *
 * The seven constants below were fitted to SpekPy 2.5.4's spectra and half-value layers. */
#include "compute/drr/tube.h"

#include "compute/geometry/matrix.h"

#define DEPTH_AT_100_KV 0.01018 /* g/cm², the mean of an electron that has all but stopped */
#define DEPTH_POWER 1.302       /* of the voltage */
#define DEPTH_SHAPE 2.654       /* of the gamma distribution of depths at one energy */
#define SHAPE_SLOPE (-1.585)    /* Kramers' law is bent by a parabola in photon / electron energy */
#define SHAPE_CURVE 1.153
#define LINE_YIELD 0.2495
#define LINE_POWER 1.115 /* of the logarithm of the overvoltage */

#define K_EDGE_KEV 69.525
#define LOWEST_KEV 5
#define STEPS 32

static const struct {
    double kev, share;
} k_lines[] = {{57.98, 0.29}, {59.32, 0.5}, {67.15, 0.165}, {69.07, 0.045}};

/* Mass energy absorption of dry air, from the same NIST tables as the substances. */
static const struct rm_curve air_absorption = RM_CURVE(
    {5, 39.31}, {6, 22.7}, {8, 9.446}, {10, 4.742}, {15, 1.334}, {20, 0.5389}, {30, 0.1537},
    {40, 0.06833}, {50, 0.04098}, {60, 0.03041}, {80, 0.02407}, {100, 0.02325}, {150, 0.02496});

struct anode {
    double kvp;
    double longest_exit_mm; /* the way out from the depth of an electron that has all but stopped */
    struct rm_material tungsten;
};

typedef double emission(double electron_kev, double photon_kev);

static double bremsstrahlung(double electron_kev, double photon_kev) {
    double share = photon_kev / electron_kev;
    return (1 + SHAPE_SLOPE * share + SHAPE_CURVE * share * share) / photon_kev;
}

static double fluorescence(double electron_kev, double photon_kev) {
    (void)photon_kev;
    return LINE_YIELD * pow(log(electron_kev / K_EDGE_KEV), LINE_POWER);
}

/* The photons that get out while an electron slows to `least_kev`. */
static double escaping(const struct anode *anode, emission *emit, double kev, double least_kev) {
    double thickness = rm_material_mu(&anode->tungsten, kev) * anode->longest_exit_mm;
    double step = (anode->kvp - least_kev) / STEPS, photons = 0;
    for (int i = 0; i < STEPS; i++) {
        double electron_kev = least_kev + (i + 0.5) * step, left = electron_kev / anode->kvp;
        double shading = 1 + thickness * (1 - left * left) / DEPTH_SHAPE;
        photons += emit(electron_kev, kev) * pow(shading, -DEPTH_SHAPE) * step;
    }
    return photons;
}

struct rm_tube_spectrum rm_tube_spectrum(double kvp, double anode_degrees) {
    struct anode anode = {.kvp = kvp};
    rm_material_find("tungsten", &anode.tungsten);
    anode.longest_exit_mm = 10 * DEPTH_AT_100_KV / anode.tungsten.density *
                            pow(kvp / 100, DEPTH_POWER) / sin(rm_radians(anode_degrees));
    struct rm_tube_spectrum spectrum = {.count = (size_t)ceil(kvp) - LOWEST_KEV};
    for (size_t i = 0; i < spectrum.count; i++) {
        double low = (double)(LOWEST_KEV + i), high = fmin(low + 1, kvp), kev = (low + high) / 2;
        spectrum.kev[i] = kev;
        spectrum.photons[i] = escaping(&anode, bremsstrahlung, kev, kev) * (high - low);
    }
    for (size_t i = 0; kvp > K_EDGE_KEV && i < RM_COUNT(k_lines); i++)
        spectrum.photons[(size_t)k_lines[i].kev - LOWEST_KEV] +=
            k_lines[i].share * escaping(&anode, fluorescence, k_lines[i].kev, K_EDGE_KEV);
    return spectrum;
}

void rm_tube_filter(struct rm_tube_spectrum *spectrum, const struct rm_material *filter,
                    double mm) {
    for (size_t i = 0; i < spectrum->count; i++)
        spectrum->photons[i] *= exp(-rm_material_mu(filter, spectrum->kev[i]) * mm);
}

bool rm_tube_normalise(struct rm_tube_spectrum *spectrum) {
    double total = 0;
    for (size_t i = 0; i < spectrum->count; i++)
        total += spectrum->photons[i];
    if (!(total > 1e-30))
        return false;
    size_t first = 0;
    while (spectrum->photons[first] < 1e-6 * total)
        first++;
    spectrum->count -= first;
    for (size_t i = 0; i < spectrum->count; i++) {
        spectrum->kev[i] = spectrum->kev[first + i];
        spectrum->photons[i] = spectrum->photons[first + i] / total;
    }
    return true;
}

/* Newton's method on the logarithm of the kerma, which is convex, so it never overshoots. */
double rm_tube_half_value_layer(const struct rm_tube_spectrum *spectrum) {
    struct rm_material aluminium;
    rm_material_find("aluminium", &aluminium);
    double kerma[RM_TUBE_MAX_KVP], mu[RM_TUBE_MAX_KVP], whole = 0, mm = 0;
    for (size_t i = 0; i < spectrum->count; i++) {
        double kev = spectrum->kev[i];
        whole += kerma[i] = spectrum->photons[i] * kev * rm_curve_at(&air_absorption, kev);
        mu[i] = rm_material_mu(&aluminium, kev);
    }
    for (int step = 0; step < 8; step++) {
        double left = 0, slope = 0;
        for (size_t i = 0; i < spectrum->count; i++) {
            double through = kerma[i] * exp(-mu[i] * mm);
            left += through;
            slope += through * mu[i];
        }
        mm += log(2 * left / whole) * left / slope;
    }
    return mm;
}
