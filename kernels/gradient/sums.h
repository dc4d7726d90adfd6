/* A ray's sum along each walk, and how that sum changes as the ray moves. Axes are the ray's own,
 * and lengths are in slabs.
 *
 * Moving an exact ray sideways only moves the places where it crosses faces. So its derivative is
 * the sum of the jumps in attenuation at those faces, over the ray's slope. */
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"
#include "kernels/drr/medium.h"
#if RM_GPU
#include "kernels/drr/blocks.h"
#endif

/* A ray flatter than this counts as parallel to a face. Its true derivative there is huge, holds
 * for a motion of under a hundredth of a voxel, and mostly comes of a pose's rounding. */
#define LEAST_SLOPE 1e-5f

/* Derivatives for a shift of the whole ray along an axis, and for a change in its slope, which
 * moves each point by its distance along x from the ray's start. */
struct sway {
    floats shift, tilt;
};

struct sums {
    floats total;
    struct sway y, z;
    floats at_start, at_end; /* the attenuation there, which is 0 outside the volume */
};

INLINE floats amount_at(const struct medium *medium, ints element) {
    struct voxel voxel = voxel_at(medium, element);
    return voxel.attenuates ? voxel.amount : 0;
}

INLINE void add_sway(struct sway *sway, floats change, floats distance) {
    sway->shift += change;
    sway->tilt += change * distance;
}

/* Adds what jumps at an axis's faces come to. */
INLINE void add_jumps(struct sway *sway, struct sway jumps, struct axis axis, struct axis x) {
    floats gap = axis.span > LEAST_SLOPE * x.span ? x.span / axis.span : 0;
    sway->shift += jumps.shift * gap;
    sway->tilt += jumps.tilt * gap;
}

/* `walk` is as it was before the slab, of which the part `from` to `to` counts. */
INLINE void add_slab(const struct medium *medium, struct sums *jumps, struct walk walk,
                     struct slab slab, floats distance, bool is_whole, floats from, floats to) {
    floats first = amount_at(medium, slab.pieces[0].element);
    floats second = amount_at(medium, slab.pieces[1].element);
    floats third = slab.has_third ? amount_at(medium, slab.pieces[2].element) : second;
    jumps->total += first * slab.pieces[0].length + second * slab.pieces[1].length +
                    third * slab.pieces[2].length;
    floats y = walk.y.next, z = walk.z.next, early = second - first, late = third - second;
    ints has_y = is_whole ? y < to : y < to && y >= from;
    ints has_z = is_whole ? z < to : z < to && z >= from;
    add_sway(&jumps->y, has_y ? (y < z ? early : late) : 0, distance + y);
    add_sway(&jumps->z, has_z ? (y < z ? late : early) : 0, distance + z);
}

INLINE struct sums jumps_along_slabs(const struct medium *medium, struct ray ray,
                                     struct stretch stretch) {
    struct sums jumps = {(floats)0};
    struct slab_run run = slab_run_of(ray, stretch, 0, 1);
    if (!any_lane(run.hits))
        return jumps;
    struct walk walk = start_run(&run, ray, medium->first), before = walk;
    floats distance = floor(run.enter) - ray.x.start;
    add_slab(medium, &jumps, before, first_slab(&walk, &run), distance, false,
             run.enter - floor(run.enter), lesser(run.left, 1.0f));
    for (int i = 0, count = take_whole_slabs(&run); i < count; i++) {
        before = walk;
        add_slab(medium, &jumps, before, whole_slab(&walk), distance += 1, true, 0, 1);
    }
    while (any_lane(run.left > 0)) {
        floats to = lesser(run.left, 1.0f);
        before = walk;
        add_slab(medium, &jumps, before, closing_slab(&walk, &run), distance += 1, false, 0, to);
    }
    return jumps;
}

#if RM_GPU
/* The slabs take a y face's jump in the layer where its slab starts, so one that follows a z face
 * in its slab needs a correction. */
INLINE void add_gentle_block(const struct medium *medium, struct sums *jumps, struct block_run *run,
                             float distance) {
    float total = 0;
    for (struct z_face face = first_z_face(run); face.at < DRR_BLOCK;
         face = next_z_face(run, face)) {
        struct corrections corrections = corrections_at(run, face);
        const struct piece *pieces = corrections.pieces;
        float early = amount_at(medium, pieces[1].element) - amount_at(medium, pieces[0].element);
        float late = amount_at(medium, pieces[3].element) - amount_at(medium, pieces[2].element);
        total += early * pieces[1].length + late * pieces[3].length;
        add_sway(&jumps->z, early, distance + face.at);
        add_sway(&jumps->y, pieces[3].length > 0 ? late - early : 0,
                 distance + face.at + pieces[1].length);
    }
    /* A slab without a y face has the same voxel twice, and so no jump. */
    float shift = 0, by_slab = 0, in_slab = 0;
#pragma unroll
    for (int i = 0; i < DRR_BLOCK; i++) {
        struct gentle_slab slab = gentle_slab(&run->walk, i);
        float after = amount_at(medium, slab.after.element);
        float jump = after - amount_at(medium, slab.before.element);
        total += after;
        shift += jump;
        by_slab += jump * i;
        in_slab += jump * slab.before.length;
    }
    jumps->total += total - in_slab;
    add_sway(&jumps->y, shift, distance);
    jumps->y.tilt += by_slab + in_slab;
}

/* The ray must be no faster along z than along y, as block_run_of would make it. */
INLINE struct sums jumps_along_blocks(const struct medium *medium, struct ray ray,
                                      struct stretch stretch) {
    struct sums jumps = {0};
    struct block_run run = block_run_of(ray, stretch, medium->first, 0, 1);
    bool gentle = is_gentle(&run);
#pragma unroll 1
    for (int block = run.start; block < run.end; block++) {
        if (block < run.first)
            continue;
        float distance = ray.x.low + block * DRR_BLOCK - ray.x.start;
        if (gentle) {
            add_gentle_block(medium, &jumps, &run, distance);
            continue;
        }
#pragma unroll 4
        for (int slab = 0; slab < DRR_BLOCK; slab++) {
            struct walk before = run.walk;
            add_slab(medium, &jumps, before, whole_slab(&run.walk), distance + slab, true, 0, 1);
        }
    }
    jumps.total = max(jumps.total, 0.0f);
    return jumps;
}
#endif

/* At the share `t` of the ray, where `is_there`. */
INLINE floats amount_along(const struct medium *medium, struct ray ray, float t, ints is_there) {
    ints element = medium->first +
                   element_of(ray.x, floor(ray.x.start + t * ray.x.span), is_there) +
                   element_of(ray.y, floor(ray.y.start + t * ray.y.span), is_there) +
                   element_of(ray.z, floor(ray.z.start + t * ray.z.span), is_there);
    return is_there ? amount_at(medium, element) : 0;
}

/* A walk starts and ends a little outside the volume's sides, to meet the jumps there. */
INLINE struct stretch widened_stretch(struct ray ray, struct stretch matter, ints wanted) {
    ray.y.low -= 0.5f, ray.y.high += 0.5f, ray.z.low -= 0.5f, ray.z.high += 0.5f;
    return overlap(stretch_of(ray, wanted), matter);
}

INLINE struct sums sums_of_jumps(struct sums jumps, struct ray ray) {
    struct sums sums = {jumps.total};
    add_jumps(&sums.y, jumps.y, ray.y, ray.x);
    add_jumps(&sums.z, jumps.z, ray.z, ray.x);
    return sums;
}

INLINE struct sums exact_sums(const struct medium *medium, struct ray ray, struct stretch matter,
                              ints wanted) {
    struct stretch stretch = widened_stretch(ray, matter, wanted);
    struct sums sums = sums_of_jumps(jumps_along_slabs(medium, ray, stretch), ray);
    sums.at_start = amount_along(medium, ray, 0, stretch.hits && stretch.enter <= 0);
    sums.at_end = amount_along(medium, ray, 1, stretch.hits && stretch.leave >= 1);
    return sums;
}

/* The volume's outer half voxel is flat. */
INLINE ints is_between_centres(struct line line, floats x) {
    floats share = line.at_zero + line.slope * x;
    return share > 0 && share < 1 && line.last_voxel > 0;
}

/* The sums' ends get the first and the last sample of the run. */
INLINE void add_sample(const struct medium *medium, struct sums *sums,
                       const struct sampler *sampler, struct sample sample, floats x,
                       floats x_start) {
    floats corners[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        corners[i] = amount_at(medium, sample_corner(&sample, medium->first, i, 0).element);
        if (sample.corners == 8)
            corners[i] =
                (corners[i] +
                 amount_at(medium, sample_corner(&sample, medium->first, 4 + i, 0).element)) /
                2;
    }
    floats near_rise = corners[1] - corners[0], far_rise = corners[3] - corners[2];
    floats near = corners[0] + near_rise * sample.z.second_weight;
    floats along_y = corners[2] + far_rise * sample.z.second_weight - near;
    floats along_z = near_rise + (far_rise - near_rise) * sample.y.second_weight;
    floats amount = near + along_y * sample.y.second_weight;
    sums->total += amount * sample.length;
    add_sway(&sums->y, is_between_centres(sampler->y, x) ? along_y * sample.length : 0,
             x - x_start);
    add_sway(&sums->z, is_between_centres(sampler->z, x) ? along_z * sample.length : 0,
             x - x_start);
    sums->at_start = x - 0.25f <= sampler->enter ? amount : sums->at_start;
    sums->at_end = sample.length > 0 ? amount : sums->at_end;
}

INLINE struct stretch stretch_along(struct axis axis) {
    struct stretch stretch = {(floats)0, (floats)1};
    clip(&stretch, axis);
    return stretch;
}

/* A ray that enters or leaves by one of the volume's sides has a jump there. */
INLINE struct sway side_jumps(const struct sums *sums, struct ray ray, ints enters, ints leaves,
                              struct stretch stretch) {
    struct sway jumps = {(floats)0, (floats)0};
    add_sway(&jumps, enters ? sums->at_start : 0, stretch.enter * ray.x.span);
    add_sway(&jumps, leaves ? -sums->at_end : 0, stretch.leave * ray.x.span);
    return jumps;
}

INLINE struct sums linear_sums(const struct medium *medium, struct ray ray, struct stretch matter,
                               ints wanted) {
    struct sums sums = {(floats)0};
    struct stretch stretch = overlap(stretch_of(ray, wanted), matter);
    struct sampler sampler = start_sampling(ray, slab_run_of(ray, stretch, 0, 1), 1);
    while (any_lane(has_samples(&sampler))) {
        floats x = sampler.slab;
        add_sample(medium, &sums, &sampler, face_sample(&sampler), x, ray.x.start);
        add_sample(medium, &sums, &sampler, middle_sample(&sampler), x + 0.5f, ray.x.start);
    }
    /* Where the hull cuts the ray, its samples are 0, so it need not be told from a side. */
    struct stretch x = stretch_along(ray.x), y = stretch_along(ray.y), z = stretch_along(ray.z);
    add_jumps(&sums.y,
              side_jumps(&sums, ray, y.enter > x.enter && y.enter >= z.enter,
                         y.leave < x.leave && y.leave <= z.leave, stretch),
              ray.y, ray.x);
    add_jumps(&sums.z,
              side_jumps(&sums, ray, z.enter > x.enter && z.enter > y.enter,
                         z.leave < x.leave && z.leave < y.leave, stretch),
              ray.z, ray.x);
    sums.at_start = stretch.enter <= 0 ? sums.at_start : 0;
    sums.at_end = stretch.leave >= 1 ? sums.at_end : 0;
    return sums;
}
