#include "compute/realism/steps.h"

bool rm_realism_render(struct rm_task *task, const struct rm_volume *volume,
                       const struct rm_drr_settings *settings, const struct rm_realism *realism,
                       const struct rm_drr_batch *batch, struct rm_drr_images *images) {
    bool has_matter = realism->matter.material_count;
    struct rm_drr_settings tissue = *settings;
    tissue.quantity = has_matter && settings->spectrum.count ? DRR_TISSUE : DRR_ATTENUATION;
    tissue.photons = 0;
    if (!rm_drr_render(task, volume, &tissue, batch, images))
        return false;
    images->exposure.quantity = settings->quantity;
    images->exposure.photons = (float)settings->photons;
    struct rm_rendered rendered = {volume, settings, batch, images,
                                   batch->count * (size_t)images->exposure.channels};
    return (!has_matter || rm_add_matter(task, &rendered, &realism->matter)) &&
           rm_detect(task, &rendered, &realism->spread);
}

void rm_realism_widen_range(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                            const struct rm_realism *realism, double range[2]) {
    double brightening = 1 + rm_scatter_bound(settings, &realism->spread);
    if (settings->quantity == DRR_TRANSMISSION) {
        range[1] *= brightening;
        return;
    }
    range[0] -= log(brightening);
    if (!settings->photons)
        range[1] += rm_matter_bound(volume, &settings->spectrum, &realism->matter);
}
