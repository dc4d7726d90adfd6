/* Back-projection: a second user of the DRR's walks, which writes voxels where rendering reads. */
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"
#include "tests/unit/walk/probe.h"
#if RM_GPU
#include "kernels/drr/blocks.h"
#endif

struct deposit {
    global float *voxels;
    int first;
    floats amount; /* for each unit of length */
};

INLINE void deposit_piece(const struct deposit *deposit, struct piece piece) {
    for (int lane = 0; lane < LANES; lane++)
        deposit->voxels[LANE(int, piece.element, lane)] +=
            lane_of(deposit->amount * piece.length, lane);
}

INLINE void deposit_slab(const struct deposit *deposit, struct slab slab) {
    for (int i = 0; i < (slab.has_third ? 3 : 2); i++)
        deposit_piece(deposit, slab.pieces[i]);
}

static void along_slabs(struct deposit deposit, struct ray ray, struct stretch stretch, int part,
                        int parts) {
    struct slab_run run = slab_run_of(ray, stretch, part, parts);
    if (!any_lane(run.hits))
        return;
    deposit.amount *= slab_mm(ray);
    struct walk walk = start_run(&run, ray, deposit.first);
    deposit_slab(&deposit, first_slab(&walk, &run));
    for (int i = 0, count = take_whole_slabs(&run); i < count; i++)
        deposit_slab(&deposit, whole_slab(&walk));
    while (any_lane(run.left > 0))
        deposit_slab(&deposit, closing_slab(&walk, &run));
}

static void deposit_sample(const struct deposit *deposit, struct sample sample) {
    for (int corner = 0; corner < sample.corners; corner++)
        deposit_piece(deposit, sample_corner(&sample, deposit->first, corner, sample.length));
}

static void along_samples(struct deposit deposit, struct ray ray, struct stretch stretch, int part,
                          int parts) {
    struct slab_run run = slab_run_of(ray, stretch, part, parts);
    deposit.amount = run.hits ? deposit.amount * slab_mm(ray) : 0;
    for (struct sampler sampler = start_sampling(ray, run); any_lane(has_samples(&sampler));) {
        deposit_sample(&deposit, face_sample(&sampler));
        deposit_sample(&deposit, middle_sample(&sampler));
    }
}

#if RM_GPU
static void deposit_gentle_block(const struct deposit *deposit, struct block_run *run) {
    for (struct z_face face = first_z_face(run); face.at < DRR_BLOCK; face = next_z_face(run, face))
        for (int i = 0; i < 4; i++)
            deposit_piece(deposit, corrections_at(run, face).pieces[i]);
    for (int i = 0; i < DRR_BLOCK; i++) {
        struct gentle_slab slab = gentle_slab(&run->walk, i);
        deposit_piece(deposit, slab.before);
        deposit_piece(deposit, slab.after);
    }
}

static void along_blocks(struct deposit deposit, struct ray ray, struct stretch stretch, int part,
                         int parts, bool may_be_gentle) {
    struct block_run run = block_run_of(ray, stretch, deposit.first, part, parts);
    deposit.amount *= slab_mm(ray);
    for (int block = run.first; block < run.end; block++) {
        if (may_be_gentle && is_gentle(&run))
            deposit_gentle_block(&deposit, &run);
        else
            for (int i = 0; i < DRR_BLOCK; i++)
                deposit_slab(&deposit, whole_slab(&run.walk));
    }
}
#endif

static void along(int kind, struct deposit deposit, struct ray ray, struct stretch stretch,
                  int part, int parts) {
#if RM_GPU
    if (kind >= PROBE_BLOCKS && stretch.hits && passes_through(stretch)) {
        along_blocks(deposit, ray, stretch, part, parts, kind == PROBE_GENTLE_BLOCKS);
        return;
    }
#endif
    if (kind == PROBE_SAMPLES)
        along_samples(deposit, ray, stretch, part, parts);
    else
        along_slabs(deposit, ray, stretch, part, parts);
}

/* One work item takes every ray, so that no two write at once. */
kernel void walk_back_project(global const float *image, int width, int height,
                              struct drr_rays rays, struct drr_layout layout, int kind, int parts,
                              global float *voxels) {
    for (int v = 0; v < height; v++)
        for (int first = 0; first < width; first += LANES) {
            ints u = min(first + LANE_NUMBERS, (ints)(width - 1)),
                 wanted = first + LANE_NUMBERS < width;
            struct ray ray = ray_of(&rays, &layout, u, (ints)v);
            struct sides sides = sides_of(ray);
            struct deposit deposit = {voxels, layout.first,
                                      gather(image, v * width + u) / to_floats(sides.count)};
            for (int side = 0; any_lane(side < sides.count); side++) {
                move_to_side(&ray, sides, side);
                for (int part = 0; part < parts; part++)
                    along(kind, deposit, ray, stretch_of(ray, wanted && side < sides.count), part,
                          parts);
            }
        }
}
