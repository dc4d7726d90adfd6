/* An X-ray's sums along each of the walks. Lengths are in slabs. */
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"
#include "kernels/drr/medium.h"
#if RM_GPU
#include "kernels/drr/blocks.h"
#endif

INLINE void absorb_piece(const struct medium *medium, struct tally *tallies, struct piece piece) {
    struct voxel voxel = voxel_at(medium, piece.element);
    absorb(medium, tallies, voxel, piece.length);
    /* A ray through an edge meets the voxels beside it only by rounding. */
    if (medium->wants_peak)
        FOR_CHANNELS(medium, c) {
            tallies[c].peak_hu = piece.length > 1e-4f && is_in_channel(voxel, c)
                                     ? greater(tallies[c].peak_hu, voxel.hu)
                                     : tallies[c].peak_hu;
        }
}

INLINE void absorb_slab(const struct medium *medium, struct tally *tallies, struct slab slab) {
    absorb_piece(medium, tallies, slab.pieces[0]);
    absorb_piece(medium, tallies, slab.pieces[1]);
    if (slab.has_third)
        absorb_piece(medium, tallies, slab.pieces[2]);
}

INLINE void trace_exact(const struct medium *medium, struct tally *tallies, struct ray ray,
                        struct slab_run run) {
    struct walk walk = start_run(&run, ray, medium->first);
    absorb_slab(medium, tallies, first_slab(&walk, &run));
#if RM_NVIDIA
#pragma unroll 4
#endif
    for (int i = 0, count = take_whole_slabs(&run); i < count; i++)
        absorb_slab(medium, tallies, whole_slab(&walk));
    while (any_lane(run.left > 0))
        absorb_slab(medium, tallies, closing_slab(&walk, &run));
}

/* It is mu that is interpolated, so that a scanner's padding does not darken its neighbours. A
 * projection of the densest voxel interpolates HU, and takes what a channel cannot see as air. */
INLINE void absorb_sample(const struct medium *medium, struct tally *tallies,
                          struct sample sample) {
    floats hu[DRR_CHANNELS] = {0};
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        if (corner >= sample.corners)
            continue;
        struct piece piece =
            sample_corner(&sample, medium->first, corner, medium->wants_peak ? 1 : sample.length);
        struct voxel voxel = voxel_at(medium, piece.element);
        if (!medium->wants_peak)
            absorb(medium, tallies, voxel, piece.length);
        else
            FOR_CHANNELS(medium, c) {
                hu[c] += piece.length *
                         (voxel.hu > DRR_VOID_HU && is_in_channel(voxel, c) ? voxel.hu : -1000);
            }
    }
    if (medium->wants_peak)
        FOR_CHANNELS(medium, c) {
            tallies[c].peak_hu =
                sample.length > 0 ? greater(tallies[c].peak_hu, hu[c]) : tallies[c].peak_hu;
        }
}

INLINE void trace_linear(const struct medium *medium, struct tally *tallies, struct ray ray,
                         struct slab_run run, floats weight) {
#if RM_NVIDIA
#pragma unroll 2
#endif
    for (struct sampler sampler = start_sampling(ray, run, weight);
         any_lane(has_samples(&sampler));) {
        absorb_sample(medium, tallies, face_sample(&sampler));
        absorb_sample(medium, tallies, middle_sample(&sampler));
    }
}

#if RM_GPU
/* The corrections come first, since their scattered reads then fetch the block's cache lines all at
 * once. */
INLINE void absorb_gentle_block(const struct medium *medium, struct tally *total,
                                struct block_run *run) {
    struct tally tally = empty_tally();
    for (struct z_face face = first_z_face(run); face.at < DRR_BLOCK;
         face = next_z_face(run, face)) {
        struct corrections corrections = corrections_at(run, face);
#pragma unroll
        for (int i = 0; i < 4; i++)
            absorb_piece(medium, &tally, corrections.pieces[i]);
    }
#pragma unroll
    for (int i = 0; i < DRR_BLOCK; i++) {
        struct gentle_slab slab = gentle_slab(&run->walk, i);
        absorb_piece(medium, &tally, slab.before);
        absorb_piece(medium, &tally, slab.after);
    }
    *total = join(*total, tally);
}

/* Not for channels, whose empty pixels must be exactly 0: corrections cancel only to rounding. */
INLINE struct tally trace_blocks(const struct medium *medium, struct ray ray,
                                 struct stretch stretch, int part, int parts) {
    struct tally tally = empty_tally();
    struct block_run run = block_run_of(ray, stretch, medium->first, part, parts);
    bool gentle = !medium->wants_peak && is_gentle(&run);
#pragma unroll 1
    for (int block = run.start; block < run.end; block++) {
        if (block < run.first)
            continue;
        if (gentle) {
            absorb_gentle_block(medium, &tally, &run);
            continue;
        }
#pragma unroll 4
        for (int slab = 0; slab < DRR_BLOCK; slab++)
            absorb_slab(medium, &tally, whole_slab(&run.walk));
    }
    /* Corrections subtract, and rounding may leave a sum just out of its range. */
    tally.all = max(tally.all, 0.0f);
    tally.bone = clamp(tally.bone, 0.0f, tally.all);
    return tally;
}
#endif
