#include "compute/drr/tube.h"
#include "api/drr/realism/realism.h"

#define DEFAULT_ANODE_DEGREES 12
#define DEFAULT_ALUMINIUM_MM 2.5
#define LEAST_ALUMINIUM_MM 1 /* below it, tungsten's L lines get through */
#define L_LINE_KEV 10

static const struct api_param thickness_item = {.type = API_NUMBER, "mm", .min = 0, .max = 1000};

/* None has a fallback, since a spectrum of energies and weights takes none of them. */
const struct api_param drr_tube_params[] = {
    {"kvp", API_NUMBER, "kV", .min = RM_TUBE_MIN_KVP, .max = RM_TUBE_MAX_KVP,
     .help = "The voltage of an X-ray tube with a tungsten anode. Give it in place of `energies` "
             "and `weights`."},
    {"filtration", API_MAP, .item = &thickness_item, .max_count = 16,
     .help = "Millimetres of each filter material, including the tube's inherent filtration. The "
             "default is {\"Al\": 2.5}."},
    {"anode_angle", API_NUMBER, "degrees", .min = 6, .max = 30,
     .help = "The angle between the anode's face and the central ray. The default is 12."},
    {"detector", API_STRING, .choices = API_CHOICES("integrating", "counting"),
     .help = "`integrating`, the default, weights each photon by its energy. `counting` weights "
             "all photons equally."},
    {0},
};

bool drr_names_a_tube(const json_t *spectrum) {
    const struct api_param *row = drr_tube_params;
    while (row->name && !api_has(spectrum, row->name))
        row++;
    return row->name;
}

/* `soft_integral` is the filters' attenuation at tungsten's L lines. */
static bool filter(struct rm_task *task, const char *name, double mm, struct rm_tube_spectrum *tube,
                   double *soft_integral) {
    struct rm_material material;
    if (!drr_find_material(task, name, "spectrum.filtration", &material))
        return false;
    rm_tube_filter(tube, &material, mm);
    *soft_integral += rm_material_mu(&material, L_LINE_KEV) * mm;
    return true;
}

static bool read_photons(struct rm_task *task, const json_t *given, struct rm_tube_spectrum *tube,
                         double *soft_integral) {
    if (!api_has(given, "kvp") || api_has(given, "energies") || api_has(given, "weights"))
        return rm_fail_param(task, "spectrum",
                             "a tube's spectrum needs a kvp, and takes no energies or weights");
    *tube = rm_tube_spectrum(api_number(given, "kvp"),
                             api_number_or(given, "anode_angle", DEFAULT_ANODE_DEGREES));
    *soft_integral = 0;
    json_t *filters = json_object_get(given, "filtration"), *mm;
    if (!filters)
        filter(task, "Al", DEFAULT_ALUMINIUM_MM, tube, soft_integral);
    const char *name;
    json_object_foreach(filters, name, mm) {
        filter(task, name, json_number_value(mm), tube, soft_integral);
    }
    return rm_ok(task) &&
           (rm_tube_normalise(tube) ||
            rm_fail_param(task, "spectrum.filtration",
                          "the filtration stops the whole beam: it is in millimetres"));
}

static void weigh(const json_t *given, const struct rm_tube_spectrum *tube, double *weights) {
    bool counts = api_is(given, "detector", "counting");
    for (size_t i = 0; i < tube->count; i++)
        weights[i] = tube->photons[i] * (counts ? 1 : tube->kev[i]);
}

bool drr_read_tube(struct rm_task *task, const json_t *given, struct rm_spectrum *spectrum) {
    struct rm_tube_spectrum tube;
    double weights[RM_TUBE_MAX_KVP], soft_integral;
    if (!read_photons(task, given, &tube, &soft_integral))
        return false;
    weigh(given, &tube, weights);
    return rm_spectrum_make(task, tube.kev, weights, tube.count, spectrum);
}

bool drr_report_tube(struct api_job *job) {
    const json_t *given = json_object_get(job->params, "spectrum");
    struct rm_tube_spectrum tube;
    struct rm_material aluminium;
    double weights[RM_TUBE_MAX_KVP], soft_integral, mean_kev = 0;
    if (!drr_names_a_tube(given) || !read_photons(&job->task, given, &tube, &soft_integral))
        return rm_ok(&job->task);
    rm_material_find("Al", &aluminium);
    if (soft_integral < LEAST_ALUMINIUM_MM * rm_material_mu(&aluminium, L_LINE_KEV))
        api_warn(job,
                 "the tube's model leaves out tungsten's L lines, so it is too hard behind less "
                 "than 1 mm of aluminium: filtration must include the tube's own");
    weigh(given, &tube, weights);
    for (size_t i = 0; i < tube.count; i++)
        mean_kev += tube.photons[i] * tube.kev[i];
    return api_report(job, "spectrum",
                      json_pack("{s:f, s:f, s:o, s:o, s:o}", "half_value_layer",
                                rm_tube_half_value_layer(&tube), "mean_energy", mean_kev,
                                "energies", api_json_numbers(tube.kev, tube.count), "fluence",
                                api_json_numbers(tube.photons, tube.count), "weights",
                                api_json_numbers(weights, tube.count)));
}
