#include "api/drr/drr.h"

void drr_add_labels(const json_t *list, uint32_t *label_set) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t label = json_integer_value(json_array_get(list, i));
        label_set[label / 32] |= UINT32_C(1) << label % 32;
    }
}

bool drr_check_labelled(struct api_job *job) {
    const struct rm_volume *volume = job->state;
    return volume->labels ||
           rm_fail_param(&job->task, "labels",
                         "the volume '%s' has no labels: upload it with a 'labels' part",
                         job->name);
}

bool drr_has_any_label(const struct rm_volume *volume, const uint32_t *label_set) {
    for (size_t label = 0; label < volume->label_end; label++)
        if (rm_has_label(label_set, label) && !rm_hull_is_empty(&volume->label_hulls[label]))
            return true;
    return false;
}
