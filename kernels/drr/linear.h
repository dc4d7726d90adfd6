/* A walk by trilinear samples, two a slab: one on the face where it starts, shared among eight
 * voxels, and one in its middle, where only four have any weight. The volume's outer half voxel
 * counts as its edge.
 *
 * A sample stands for the part of the run within a quarter of a slab of it. So as a ray moves, the
 * samples at its ends fade in and out, and the sum has no steps:
 *
 *   for (struct sampler sampler = start_sampling(ray, run, 1); any_lane(has_samples(&sampler));) {
 *       use(face_sample(&sampler));
 *       use(middle_sample(&sampler));
 *   }
 *
 * Slabs across another axis give a slightly different sum. So a ray that is nearly as fast along a
 * second or third axis is walked once for each, and lead_of blends the sums. */
#include "kernels/drr/ray.h"

/* Adding this rounds a float32 to a whole number, and leaves that number in its low bits. A GPU
 * adds four times as fast as it rounds or converts. */
#define ROUNDER 0x1.8p23f

/* An axis starts to count when its speed is within this share of the fastest's: about 1 degree. */
#define LEAD_BAND (1.0f / 32)

/* 1 for the fastest axis, falling to 0 across the band. */
INLINE floats claim_of(struct ray ray, struct axis axis) {
    return saturated((axis.span * inverse(greater(ray.x.span, 1e-20f)) - 1) / LEAD_BAND + 1);
}

/* A ray with one of its axes put first, and that walk's share of the sum, which is mostly 1 or 0.
 */
struct lead {
    struct ray ray;
    floats share;
};

INLINE struct lead lead_of(struct ray ray, int axis) {
    floats y = claim_of(ray, ray.y), z = claim_of(ray, ray.z), whole = inverse(1 + y + z);
    if (axis == 1)
        return (struct lead){{ray.y, ray.x, ray.z, ray.length_mm}, y * whole};
    if (axis == 2)
        return (struct lead){{ray.z, ray.y, ray.x, ray.length_mm}, z * whole};
    return (struct lead){ray, whole};
}

/* One axis of a ray, as a function of x. It is in shares of the way from the first voxel's centre
 * to the last's, since a GPU clamps to 0..1 at no cost. */
struct line {
    floats at_zero, slope;
    floats last_voxel;
    /* Voxel 0 is `first` strides from the volume's first, once ROUNDER's bits are added. */
    ints first, stride;
};

/* `first` is the lower of two voxels, as its share of an element's index. */
struct neighbours {
    ints first, stride;
    floats second_weight;
};

struct sampler {
    struct line y, z;
    floats slab, enter, leave, high, weight;
    ints plane, last_plane, stride; /* this slab's and the one before, as shares of an index */
};

struct sample {
    ints plane, last_plane;
    int corners; /* 4 if only the first plane counts, else 8 */
    struct neighbours y, z;
    floats length; /* in slabs, times the weight; 0 in the lanes whose runs do not reach it */
};

INLINE struct line line_of(struct axis axis, struct axis x, ints hits) {
    floats last = axis.high - axis.low - 1, per_voxel = 1 / greater(last, 1.0f);
    floats slope = hits ? axis.span / x.span : 0;
    return (struct line){(axis.start - 0.5f - axis.low - slope * x.start) * per_voxel,
                         slope * per_voxel, last, axis.origin + to_ints(axis.low) - as_int(ROUNDER),
                         axis.stride};
}

INLINE struct neighbours neighbours_at(struct line line, floats x) {
    floats at = saturated(line.at_zero + line.slope * x) * line.last_voxel - 0.5f;
    floats rounded = at + ROUNDER;
    return (struct neighbours){(as_ints(rounded) + line.first) * line.stride, line.stride,
                               at - (rounded - ROUNDER) + 0.5f};
}

INLINE struct sampler start_sampling(struct ray ray, struct slab_run run, floats weight) {
    floats enter = run.hits ? run.enter : ray.x.low, slab = floor(enter);
    ints plane = element_of(ray.x, slab, run.hits), stride = run.hits ? ray.x.stride : 0;
    return (struct sampler){line_of(ray.y, ray.x, run.hits),
                            line_of(ray.z, ray.x, run.hits),
                            slab,
                            enter,
                            run.hits ? run.leave : enter - 1,
                            ray.x.high,
                            run.hits ? weight : 0,
                            plane,
                            slab > ray.x.low ? plane - stride : plane,
                            stride};
}

INLINE ints has_samples(const struct sampler *sampler) {
    return sampler->slab - 0.25f < sampler->leave;
}

INLINE struct sample sample_at(const struct sampler *sampler, floats x, int corners) {
    floats before_leave = saturated((sampler->leave - x) * 2 + 0.5f);
    floats before_enter = saturated((sampler->enter - x) * 2 + 0.5f);
    return (struct sample){sampler->plane,
                           sampler->last_plane,
                           corners,
                           neighbours_at(sampler->y, x),
                           neighbours_at(sampler->z, x),
                           saturated((before_leave - before_enter) / 2) * sampler->weight};
}

INLINE struct sample face_sample(const struct sampler *sampler) {
    return sample_at(sampler, sampler->slab, 8);
}

/* Also moves to the next slab. */
INLINE struct sample middle_sample(struct sampler *sampler) {
    struct sample sample = sample_at(sampler, sampler->slab + 0.5f, 4);
    sampler->slab += 1;
    sampler->last_plane = sampler->plane;
    sampler->plane += sampler->slab < sampler->high ? sampler->stride : 0;
    return sample;
}

/* The corners share `length` among them. */
INLINE struct piece sample_corner(const struct sample *sample, int first_element, int corner,
                                  floats length) {
    floats plane = sample->corners == 8 ? length / 2 : length;
    floats row = plane * sample->y.second_weight;
    row = corner & 2 ? row : plane - row;
    floats voxel = row * sample->z.second_weight;
    return (struct piece){first_element + (corner & 4 ? sample->last_plane : sample->plane) +
                              sample->y.first + sample->z.first +
                              (corner & 2 ? sample->y.stride : 0) +
                              (corner & 1 ? sample->z.stride : 0),
                          corner & 1 ? voxel : row - voxel};
}
