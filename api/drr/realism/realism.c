#include "api/drr/realism/realism.h"

#include "api/formats/bytes/reader.h"

#define LABELS (UINT16_MAX + 1)

static const struct api_param material_item = {DRR_MATERIAL};

static const struct api_param scatter_fields[] = {
    {"ratio", API_NUMBER, .fallback = "1", .min = 0, .max = 100,
     .help = "The scatter-to-primary ratio behind a wide slab of water that is 200 mm thick."},
    {"width", API_NUMBER, "mm", "50", .min = 1e-3, .max = 1e6,
     .help = "How far scatter spreads: the standard deviation of a Gaussian, measured at the depth "
             "of the volume's centre."},
    {0},
};

const struct api_param drr_realism_params[] = {
    {"materials", API_MAP, .item = &material_item, .max_count = LABELS,
     .help = "Maps label values to materials, such as {\"5\": \"titanium\"}. The material replaces "
             "the HU of those voxels."},
    {"meshes", API_LIST, .item = &drr_mesh_item, .max_count = REALISM_MAX_MESHES,
     .help = "The material and pose of each `mesh` part, in order. A mesh replaces whatever it "
             "encloses, including earlier meshes."},
    {"blur", API_NUMBER, "pixels", .min = 0, .max = RM_REALISM_MAX_BLUR,
     .help = "The standard deviation of the detector's Gaussian blur."},
    {"scatter", API_OBJECT, .fields = scatter_fields,
     .help = "Adds an approximation of scatter. It is a Gaussian haze, and not a simulation of "
             "photons."},
    {0},
};

static bool read_label(const char *key, size_t *label) {
    return text_count(bytes_of_text(key), label) && *label < LABELS;
}

static bool read_label_materials(struct rm_task *task, json_t *given, struct rm_matter *matter) {
    if (json_object_size(given))
        matter->material_of_label = rm_alloc_zeroed(task, LABELS, 1);
    const char *key;
    json_t *material;
    json_object_foreach(given, key, material) {
        size_t label, index;
        if (!read_label(key, &label))
            return rm_fail_param(task, "materials",
                                 "'materials' has the key '%s', which is no label from 0 to 65535: "
                                 "write it as {\"5\": \"titanium\"}",
                                 key);
        if (!drr_add_material(task, material, rm_format(task, "materials.%s", key), matter, &index))
            return false;
        if (matter->material_of_label[label])
            return rm_fail_param(task, "materials", "'materials' has label %zu twice", label);
        matter->material_of_label[label] = (uint8_t)(index + 1);
    }
    return true;
}

static bool check_settings(struct rm_task *task, const struct rm_drr_settings *settings,
                           const struct rm_spread *spread) {
    if (settings->quantity == DRR_MIP)
        return rm_fail_param(
            task, "quantity",
            "mip is the largest HU, so it takes no materials, meshes, blur or scatter");
    return !rm_spreads(spread) ||
           settings->width * settings->height <= RM_REALISM_MAX_SPREAD_PIXELS ||
           rm_fail_param(
               task, "width",
               "blur and scatter take images of up to 4096 x 4096 pixels' area, not %zu x %zu",
               settings->width, settings->height);
}

static bool find_energy(struct rm_task *task, const struct rm_drr_settings *settings,
                        struct rm_matter *matter) {
    double mu = settings->attenuation.mu_water;
    return !matter->material_count || settings->spectrum.count ||
           rm_energy_of_water(mu, &matter->kev) ||
           rm_fail_param(
               task, "mu_water",
               "materials attenuate at the energy where water has mu_water, and none from "
               "1 to 1000 keV gives %g per millimetre: 0.02 is usual, or give a spectrum",
               mu);
}

bool drr_read_realism(struct api_job *job, const struct rm_drr_settings *settings,
                      size_t view_count, struct rm_realism **realism) {
    struct rm_task *task = &job->task;
    const json_t *scatter = json_object_get(job->params, "scatter");
    json_t *materials = json_object_get(job->params, "materials");
    struct rm_spread spread = {api_number(job->params, "blur"), api_number(scatter, "ratio"),
                               api_number(scatter, "width")};
    if (!rm_spreads(&spread) && !json_object_size(materials) && !api_file(job, "mesh", 0) &&
        !json_array_size(json_object_get(job->params, "meshes")))
        return true;
    if (!check_settings(task, settings, &spread) ||
        !(*realism = rm_alloc_zeroed(task, 1, sizeof **realism)))
        return false;
    (*realism)->spread = spread;
    struct rm_matter *matter = &(*realism)->matter;
    return read_label_materials(task, materials, matter) &&
           drr_read_meshes(job, view_count, matter) && find_energy(task, settings, matter);
}

double drr_realism_bytes(const struct rm_realism *realism, double slice_bytes, double view_values) {
    if (!realism)
        return 0;
    /* Two floats of tissue, the integral and its blurred copy. */
    double bytes = fmax(slice_bytes, rm_spreads(&realism->spread) ? 16 * view_values : 0);
    for (size_t i = 0; i < realism->matter.solid_count; i++) {
        const struct rm_solid *solid = &realism->matter.solids[i];
        bytes += (double)(solid->triangle_count * sizeof *solid->triangles +
                          solid->node_count * sizeof *solid->nodes);
    }
    return bytes;
}

bool drr_prepare_realism(struct api_job *job, struct rm_realism *realism) {
    const struct rm_volume *volume = job->state;
    uint8_t *materials = realism ? realism->matter.material_of_label : NULL;
    if (!materials || !drr_check_labelled(job))
        return rm_ok(&job->task);
    uint32_t present[DRR_LABEL_WORDS] = {0};
    for (size_t i = 0; i < volume->overlap_count; i++) {
        struct rm_overlap overlap = volume->overlaps[i];
        present[overlap.first / 32] |= UINT32_C(1) << overlap.first % 32;
        present[overlap.second / 32] |= UINT32_C(1) << overlap.second % 32;
    }
    size_t absent = 0, first_absent = 0;
    for (size_t label = 0; label < LABELS; label++)
        if (materials[label] && !rm_has_label(present, label) &&
            (label >= volume->label_end || rm_hull_is_empty(&volume->label_hulls[label])) &&
            !absent++)
            first_absent = label;
    if (absent)
        api_warn(job, "the volume lacks %zu of the labels in 'materials', such as %zu", absent,
                 first_absent);
    for (size_t i = 0; i < volume->overlap_count; i++) {
        struct rm_overlap overlap = volume->overlaps[i];
        if (!materials[overlap.label])
            materials[overlap.label] =
                materials[overlap.second] ? materials[overlap.second] : materials[overlap.first];
    }
    return true;
}

static json_t *described(const struct rm_matter *matter, size_t index, bool has_spectrum) {
    const struct rm_material *material = &matter->materials[index];
    return json_pack("{s:f, s:o*}", "density", material->density, "mu",
                     has_spectrum ? NULL : json_real(rm_material_mu(material, matter->kev)));
}

static bool report_matter(struct api_job *job, const struct rm_matter *matter, bool has_spectrum) {
    json_t *labels = json_object(), *meshes = json_array(), *given;
    const char *key;
    bool is_whole = labels && meshes;
    json_object_foreach(json_object_get(job->params, "materials"), key, given) {
        size_t label;
        read_label(key, &label);
        size_t index = matter->material_of_label[label] - 1U;
        is_whole &= !json_object_set_new(labels, key, described(matter, index, has_spectrum));
    }
    for (size_t i = 0; i < matter->mesh_count; i++)
        is_whole &= !json_array_append_new(
            meshes, described(matter, matter->meshes[i].material, has_spectrum));
    is_whole &= api_report(job, "materials", labels);
    is_whole &= api_report(job, "meshes", meshes);
    if (!is_whole)
        return rm_fail(&job->task, RM_FULL, "the server is out of memory for the summary");
    return has_spectrum || api_report(job, "energy", json_real(matter->kev));
}

bool drr_report_realism(struct api_job *job, const struct rm_realism *realism,
                        const struct rm_drr_settings *settings, const struct rm_view *views,
                        size_t view_count) {
    if (!realism)
        return true;
    drr_explain_meshes(job, &realism->matter, settings, views, view_count);
    return (!realism->matter.material_count ||
            report_matter(job, &realism->matter, settings->spectrum.count)) &&
           (realism->spread.scatter_ratio == 0 ||
            api_report(job, "scatter", json_string("kernel approximation")));
}
