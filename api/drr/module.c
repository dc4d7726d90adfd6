#include "api/drr/drr.h"

#include "api/drr/gradient/gradient.h"
#include "compute/registration/body.h"

static bool warm(struct rm_task *task) {
    struct rm_voxels water = {{RM_INT16, RM_SHAPE(2, 2, 2), rm_alloc_zeroed(task, 8, 2)},
                              rm_mat4_identity()};
    struct rm_volume *volume = rm_ok(task) ? rm_volume_create(task, &water, NULL) : NULL;
    if (!volume)
        return false;
    struct rm_drr_settings settings = {.width = 2, .height = 2, .attenuation = {.mu_water = 1}};
    struct rm_view view = rm_view_of_carm(&(struct rm_carm){.parallel = true}, volume, 2, 2);
    struct rm_drr_images images;
    rm_drr_render(task, volume, &settings, &(struct rm_drr_batch){.views = &view, .count = 1},
                  &images);
    struct rm_body body; /* builds the kernels of registration */
    rm_body_survey(task, volume, &(struct rm_comparison){.settings = settings}, RM_IN_AIR, &body);
    rm_finish(task);
    rm_volume_destroy(volume);
    return rm_ok(task);
}

const struct api_module api_drr_module = {
    .kind = &drr_volume_kind,
    .operations =
        (const struct api_operation *const[]){&drr_put_volume, &drr_get_volume, &drr_render,
                                              &drr_register, &drr_score, &drr_gradient,
                                              &drr_backproject, &drr_put_voxels, NULL},
    .warm = warm,
};
