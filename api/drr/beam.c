#include "api/drr/drr.h"

#include "api/drr/realism/realism.h"

#define MAX_ENERGIES 1024

static const struct api_param spectrum_fields[] = {
    {"energies", API_NUMBERS, "keV", .min = RM_SPECTRUM_MIN_KEV, .max = RM_SPECTRUM_MAX_KEV,
     .min_count = 1, .max_count = MAX_ENERGIES,
     .help = "The photon energy of each bin of the spectrum."},
    {"weights", API_NUMBERS, .min = 0, .max = 1e30, .min_count = 1, .max_count = MAX_ENERGIES,
     .help = "Each bin's share of the detected signal. The shares need not add up to 1."},
    {.type = API_INCLUDE, .fields = drr_tube_params},
    {0},
};

const struct api_param drr_beam_params[] = {
    {"method", API_STRING, .fallback = "\"exact\"", .choices = API_CHOICES("exact", "linear"),
     .help = "How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. "
             "`linear` interpolates trilinearly, which is smoother and slower."},
    {"mu_water", API_NUMBER, "1/mm", "0.037", .min = 1e-9, .max = 1e6,
     .help = "The linear attenuation coefficient at 0 HU. The default is that of water at about 30 "
             "keV. For a diagnostic beam it is nearer 0.02."},
    {"mu_air", API_NUMBER, "1/mm", "0.00046", .min = 0, .max = 1e6,
     .help = "The linear attenuation coefficient at -1000 HU."},
    {"threshold", API_NUMBER, "HU", "-1000",
     .help = "Voxels below this value do not attenuate. About 200 leaves only bone."},
    {"spectrum", API_OBJECT, .fields = spectrum_fields,
     .help = "The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a "
             "tube's `kvp`. By default the beam has one energy."},
    {0},
};

static bool read_spectrum(struct rm_task *task, const json_t *given, struct rm_spectrum *spectrum) {
    if (drr_names_a_tube(given))
        return drr_read_tube(task, given, spectrum);
    if (!api_has(given, "energies") && !api_has(given, "weights"))
        return rm_fail_param(task, "spectrum", "the spectrum needs a kvp, or energies and weights");
    double kev[MAX_ENERGIES], weights[MAX_ENERGIES];
    size_t count = api_numbers(given, "energies", kev, MAX_ENERGIES);
    size_t weight_count = api_numbers(given, "weights", weights, MAX_ENERGIES);
    if (count != weight_count)
        return rm_fail_param(task, "spectrum",
                             "the spectrum has %zu energies and %zu weights: give one weight for "
                             "each energy",
                             count, weight_count);
    return rm_spectrum_make(task, kev, weights, count, spectrum);
}

bool drr_read_beam(struct api_job *job, struct rm_drr_settings *settings) {
    const json_t *params = job->params;
    struct rm_attenuation attenuation = {api_number(params, "mu_water"),
                                         api_number(params, "mu_air"),
                                         api_number(params, "threshold")};
    if (attenuation.mu_air > attenuation.mu_water)
        return rm_fail_param(&job->task, "mu_air", "mu_air (%g) must not exceed mu_water (%g)",
                             attenuation.mu_air, attenuation.mu_water);
    settings->attenuation = attenuation;
    settings->method = api_is(params, "method", "linear") ? DRR_LINEAR : DRR_EXACT;
    return !api_has(params, "spectrum") ||
           read_spectrum(&job->task, json_object_get(params, "spectrum"), &settings->spectrum);
}
