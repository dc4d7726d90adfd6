#include "api/drr/drr.h"

#include "api/drr/gradient/gradient.h"

const struct api_module api_drr_module = {
    .kind = &drr_volume_kind,
    .operations =
        (const struct api_operation *const[]){&drr_put_volume, &drr_get_volume, &drr_render,
                                              &drr_register, &drr_score, &drr_gradient,
                                              &drr_backproject, &drr_put_voxels, NULL},
    .known_answer = &drr_known_answer,
};
