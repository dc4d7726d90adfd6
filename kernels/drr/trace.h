/* From a pixel to what its ray gathers, by whichever walk suits the ray and the request. */
#include "kernels/drr/attenuation.h"

struct shot {
    struct medium medium;
    bool linear;
    bool in_turn;   /* on a GPU, a work item may have several parts of a ray */
    bool sums_fans; /* on a CPU, upright views are summed as upright.h says */
    const struct drr_layout *layout;
    const struct drr_rays *rays;
    const struct drr_exposure *exposure;
    global const struct drr_energy *spectrum;
    global float *images;
};

/* A work item's share of a ray that is summed in `count` parts. */
struct parts {
    int first, end, count;
};

/* Parts are added in order, whichever work items take them, so that they round alike. */
#define FOR_PARTS(shot, part, parts)                                                               \
    _Pragma("unroll 1") for (int part = (parts).first, more = 1; more;                             \
                             more = (shot)->in_turn && ++part < (parts).end)

struct traced {
    ints hits;        /* which rays met the volume */
    floats mm_a_unit; /* scales their sums */
};

/* Walks over labels start afresh at this many fixed places. One that leaves out the sections where
 * its channels have no voxel then rounds as any other would, so channels do not affect each other.
 */
#define LABEL_SECTIONS 16

/* The weight is for the linear walk. */
INLINE void trace_sections(const struct shot *shot, struct tally *tallies, struct ray ray,
                           floats weight, struct stretch stretch, struct stretch labelled, int part,
                           int parts) {
    const struct medium *medium = &shot->medium;
    int sections = medium->is_labelled ? LABEL_SECTIONS / parts : 1;
#pragma unroll 1
    for (int section = part * sections; section < (part + 1) * sections; section++) {
        struct slab_run run = slab_run_of(ray, stretch, section, parts * sections);
        if (medium->is_labelled)
            run.hits = run.hits &&
                       slab_run_of(ray, overlap(stretch, labelled), section, LABEL_SECTIONS).hits;
        if (!any_lane(run.hits))
            continue;
        if (shot->linear)
            trace_linear(medium, tallies, ray, run, weight);
        else
            trace_exact(medium, tallies, ray, run);
    }
}

/* Sums are in the slabs of the ray's fastest axis, whichever leads. */
INLINE void trace_side(const struct shot *shot, struct tally *tallies, struct ray ray,
                       struct stretch stretch, struct stretch labelled, int part, int parts) {
#pragma unroll 1
    for (int axis = 0; axis < (shot->linear ? 3 : 1); axis++) {
        struct lead lead = shot->linear ? lead_of(ray, axis) : (struct lead){ray, (floats)1};
        struct stretch led = {stretch.enter, stretch.leave, stretch.hits && lead.share > 0};
        if (!shot->linear || any_lane(led.hits))
            trace_sections(shot, tallies, lead.ray, lead.share * (ray.x.span / lead.ray.x.span),
                           led, labelled, part, parts);
    }
}

INLINE ints is_in_image(const struct shot *shot, ints u, ints row) {
    return u < shot->exposure->width && row < shot->exposure->rows;
}

/* Fills each channel's tally. */
INLINE struct traced trace(const struct shot *shot, ints u, ints row, struct parts parts,
                           struct tally *tallies) {
    const struct medium *medium = &shot->medium;
    ints v = row + shot->exposure->first_row, inside = is_in_image(shot, u, row), hits = 0;
    struct stretch matter = stretch_in_hull(&shot->exposure->matter, shot->rays, u, v);
    struct stretch labelled = stretch_in_hull(&shot->exposure->labelled, shot->rays, u, v);
    struct ray ray = ray_of(shot->rays, shot->layout, u, v);
    struct sides sides = sides_of(ray);
    FOR_CHANNELS(medium, c) {
        tallies[c] = empty_tally();
    }
#if RM_GPU
    /* The usual ray stays out of the loops below, which would hold on to many registers. */
    if (sides.count == 1 && !shot->linear && !medium->is_labelled) {
        struct stretch whole = stretch_of(ray, inside), stretch = overlap(whole, matter);
        if (!stretch.hits)
            return (struct traced){whole.hits, 0};
        if (passes_through(stretch)) {
            FOR_PARTS(shot, part, parts) {
                *tallies = join(*tallies, trace_blocks(medium, ray, stretch, part, parts.count));
            }
            return (struct traced){true, slab_mm(ray) * sum_unit(medium)};
        }
    }
#endif
    FOR_PARTS(shot, part, parts) {
        struct tally earlier = *tallies;
        *tallies = empty_tally();
#pragma unroll 1
        for (int side = 0; any_lane(side < sides.count); side++) {
            move_to_side(&ray, sides, side);
            struct stretch whole = stretch_of(ray, inside && side < sides.count);
            hits |= whole.hits;
            trace_side(shot, tallies, ray, overlap(whole, matter), labelled, part, parts.count);
        }
        *tallies = join(earlier, *tallies);
    }
    return (struct traced){hits,
                           hits ? slab_mm(ray) * sum_unit(medium) / to_floats(sides.count) : 0};
}
