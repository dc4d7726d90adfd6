#include "api/drr/study.h"

#include "api/drr/drr.h"

const struct api_param drr_study_params[] = {
    {.type = API_INCLUDE, .fields = drr_xray_params},
    {"labels", API_LIST, .item = &drr_label_item, .min_count = 1, .max_count = UINT16_MAX + 1,
     .help = "Compare only the voxels that have these labels, such as those of one bone."},
    {"metric", API_STRING, .fallback = "\"both\"",
     .choices = API_CHOICES("both", "ncc", "gradient_ncc"),
     .help = "What the scores measure. `ncc` is the normalised cross-correlation of the line "
             "integrals, `gradient_ncc` is that of their image gradients, and `both` is the mean "
             "of the two."},
    {.type = API_INCLUDE, .fields = drr_beam_params},
    {.type = API_INCLUDE, .fields = drr_frame_params},
    {0},
};

/* Signed or standardised grey levels have an arbitrary zero, and a logarithm would lose all that is
 * below it. Noise about a true zero stays near it, and dead pixels are few. */
static bool lift_signed_levels(struct rm_task *task, struct rm_xray *xray) {
    size_t count = xray->width * xray->height, counted = 0, far_below = 0;
    float low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++)
        if (!xray->mask || xray->mask[i] != 0) {
            low = RM_MIN(low, xray->pixels[i]);
            high = RM_MAX(high, xray->pixels[i]);
            counted++;
        }
    for (size_t i = 0; low < 0 && i < count; i++)
        far_below += (!xray->mask || xray->mask[i] != 0) && xray->pixels[i] < -high / 20;
    if (far_below <= counted / 100 || !isfinite(low))
        return true;
    float *lifted = rm_alloc(task, count, sizeof *lifted);
    if (!lifted)
        return false;
    for (size_t i = 0; i < count; i++)
        lifted[i] = xray->pixels[i] - low;
    xray->pixels = lifted;
    return true;
}

/* Among many X-rays, a refusal must say which one it means. */
static bool name_refused_xray(struct rm_task *task, const struct drr_xrays *given, size_t index) {
    if (task->error.cause != RM_INVALID || given->frames * given->views == 1)
        return false;
    struct rm_error error = rm_take_error(task);
    if (given->frames == 1)
        return rm_fail_param(task, error.param, "view %zu: %s", index, error.detail);
    return rm_fail_param(task, error.param, "frame %zu of view %zu: %s", index / given->views,
                         index % given->views, error.detail);
}

bool drr_read_study(struct api_job *job, struct drr_study *study) {
    struct drr_xrays *given = &study->given;
    if (!drr_read_xrays(job, given))
        return false;
    study->comparison = (struct rm_comparison){
        .xrays = given->xrays,
        .count = given->views,
        .metric = api_is(job->params, "metric", "ncc")            ? RM_NCC
                  : api_is(job->params, "metric", "gradient_ncc") ? RM_GRADIENT_NCC
                                                                  : RM_BOTH_NCC};
    for (size_t i = 0; i < given->frames * given->views; i++) {
        bool is_transmission = given->polarity[i % given->views] != DRR_POLARITY_ATTENUATION;
        if ((is_transmission && !study->is_linear &&
             !lift_signed_levels(&job->task, &given->xrays[i])) ||
            !rm_xray_measure(&job->task, &given->xrays[i], is_transmission))
            return name_refused_xray(&job->task, given, i);
    }
    return drr_read_beam(job, &study->comparison.settings);
}

bool drr_place_study(struct api_job *job, struct drr_study *study) {
    return drr_place_xrays(job, &study->given) &&
           api_report(job, "frame", json_string(drr_frame_name(job->params)));
}

const uint32_t *drr_read_labels(struct api_job *job, const json_t *labels) {
    const struct rm_volume *volume = job->state;
    if (!labels || !drr_check_labelled(job))
        return NULL;
    uint32_t *set = rm_alloc_zeroed(&job->task, DRR_LABEL_WORDS, sizeof *set);
    if (!set)
        return NULL;
    drr_add_labels(labels, set);
    rm_volume_add_overlaps(volume, set);
    if (!drr_has_any_label(volume, set))
        rm_fail_param(&job->task, "labels", "the volume '%s' has no label %lld%s", job->name,
                      json_integer_value(json_array_get(labels, 0)),
                      json_array_size(labels) > 1 ? ", nor any other of that list" : "");
    return set;
}

struct rm_mat4 drr_read_pose(const struct api_job *job, const json_t *value) {
    struct rm_mat4 given = api_matrix(value);
    return drr_frame_motion(job->params, &given);
}
