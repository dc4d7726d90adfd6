/* The kernels that render: one for each common request, and two for all the others. */
#include "kernels/drr/tile.h"
#if RM_GPU
#include "kernels/drr/gpu_tile.h"
#else
#include "kernels/drr/cpu_tile.h"
#endif

/* What a kernel is built for. The compiler drops the code of the features that it lacks. */
enum feature {
    FLOATS = 1,
    LABELS = 2,
    LINEAR = 4,
    SPECTRUM = 8,
    MIP = 16,
    IN_TURN = 32,
    FANS = 64
};

INLINE int features_asked(const struct drr_layout *layout, const struct drr_exposure *exposure) {
    return (layout->is_float ? FLOATS : 0) | (exposure->method == DRR_LINEAR ? LINEAR : 0) |
           (exposure->energies ? SPECTRUM : 0) | (exposure->quantity == DRR_MIP ? MIP : 0);
}

/* A single view comes as an argument, which saves a transfer. */
#define RENDER_KERNEL(name, features)                                                              \
    kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void name(                           \
        global const void *restrict voxels, global const ushort *restrict labels,                  \
        global const uchar *restrict channels_of_label, struct drr_layout layout,                  \
        struct drr_rays only_view, global const struct drr_rays *views,                            \
        struct drr_exposure exposure, global const struct drr_energy *spectrum,                    \
        global float *restrict images, global uint *restrict hits) {                               \
        local struct workspace shared;                                                             \
        struct drr_rays rays = only_view;                                                          \
        if (views)                                                                                 \
            rays = views[get_group_id(1)];                                                         \
        int has = features;                                                                        \
        struct shot shot = {.medium = {.voxels = voxels,                                           \
                                       .labels = labels,                                           \
                                       .channels_of_label = channels_of_label,                     \
                                       .is_float = has & FLOATS,                                   \
                                       .is_labelled = has & LABELS,                                \
                                       .wants_bone = has & SPECTRUM,                               \
                                       .wants_peak = has & MIP,                                    \
                                       .first = layout.first,                                      \
                                       .cutoff_hu = exposure.cutoff_hu,                            \
                                       .offset_hu = exposure.offset_hu,                            \
                                       .bone_density = exposure.bone_density},                     \
                            .linear = has & LINEAR,                                                \
                            .in_turn = has & IN_TURN,                                              \
                            .sums_fans = has & FANS,                                               \
                            .layout = &layout,                                                     \
                            .rays = &rays,                                                         \
                            .exposure = &exposure,                                                 \
                            .spectrum = has & SPECTRUM ? spectrum : 0,                             \
                            .images = images};                                                     \
        uint count = render_tile(&shot, &shared);                                                  \
        if (hits && get_local_id(0) == 0)                                                          \
            hits[get_group_id(1) * get_num_groups(0) + get_group_id(0)] = count;                   \
    }

#define RENDER_KERNELS(name, features)                                                             \
    RENDER_KERNEL(name##_int16, features)                                                          \
    RENDER_KERNEL(name##_float, features | FLOATS)

RENDER_KERNELS(drr_render, FANS)
RENDER_KERNELS(drr_render_channels, LABELS)
RENDER_KERNELS(drr_render_linear, LINEAR)
RENDER_KERNELS(drr_render_spectrum, SPECTRUM | FANS)
#if RM_GPU
RENDER_KERNELS(drr_render_in_turn, IN_TURN)
#endif
RENDER_KERNEL(drr_render_any, features_asked(&layout, &exposure))
RENDER_KERNEL(drr_render_any_channels, features_asked(&layout, &exposure) | LABELS)
