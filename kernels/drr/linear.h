/* Trilinear samples, two or more a voxel. It is mu that is interpolated, so that a scanner's
 * padding does not darken its neighbours; the outer half voxel holds the edge's value. */
#include "kernels/drr/ray.h"

struct neighbours {
    uint element[2];
    float weight[2];
};

INLINE struct neighbours neighbours_at(struct axis axis, float t) {
    float at = clamp(axis.start + axis.span * t - 0.5f, (float)axis.low, axis.high - 1.0f);
    float below = floor(at);
    uint element = element_of(axis, (int)below);
    return (struct neighbours){{element, element + axis.stride}, {1 - (at - below), at - below}};
}

/* Part `part` of `parts` of the stretch `t`. */
INLINE struct tally trace_linear(const struct medium *medium, int first, struct ray ray, float2 t,
                                 int part, int parts) {
    struct tally tally = {0, 0, DRR_VOID_HU};
    int samples = (int)ceil(2 * ray.x.span * (t.y - t.x));
    float step = (t.y - t.x) / samples;
    for (int i = part; i < samples; i += parts) {
        float at = t.x + (i + 0.5f) * step, sample_hu = 0;
        struct neighbours x = neighbours_at(ray.x, at), y = neighbours_at(ray.y, at),
                          z = neighbours_at(ray.z, at);
#pragma unroll
        for (int corner = 0; corner < 8; corner++) {
            int a = corner & 1, b = corner >> 1 & 1, c = corner >> 2;
            float weight = x.weight[a] * y.weight[b] * z.weight[c];
            float hu = hu_at(medium, (int)(first + x.element[a] + y.element[b] + z.element[c]));
            absorb(medium, &tally, hu, weight);
            sample_hu += weight * (hu > DRR_VOID_HU ? hu : -1000);
        }
        tally.peak_hu = fmax(tally.peak_hu, sample_hu);
    }
    float step_mm = ray.length_mm * step;
    return (struct tally){tally.all * step_mm, tally.bone * step_mm, tally.peak_hu};
}
