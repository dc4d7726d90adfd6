/* What the host and the DRR kernels share. */
#ifndef KERNELS_DRR_TYPES_H
#define KERNELS_DRR_TYPES_H

#include "kernels/common/shared.h"

/* A GPU walks rays in blocks of this many slabs. */
#define DRR_BLOCK 16

/* Every volume is wrapped in this many voxels of DRR_VOID_HU, which never attenuates. A ray may
 * then read a little past the volume, and its inner loop needs no bounds check. */
#define DRR_MARGIN (DRR_BLOCK + 3)
#define DRR_VOID_HU (-32768)

/* Rays are set up in fixed point. One that grazes a voxel face crosses it at a place that float32
 * positions cannot tell, and that alone would cost an error near 1e-3. */
#define DRR_FRACTION_BITS 40

/* A work group renders a tile of a few lines of pixels, which are rows or columns. */
#define DRR_GPU_GROUP 128
#define DRR_GPU_LINE_PIXELS 32
#define DRR_CPU_LINES 4
#define DRR_CPU_LINE_PIXELS 128
#define DRR_UPRIGHT_LAYERS 3
#define DRR_LABEL_WORDS 2048 /* one bit for each 16-bit label */
#define DRR_CHANNELS 8       /* sets of labels that one walk gathers */

enum drr_method { DRR_EXACT, DRR_LINEAR };
/* DRR_TISSUE needs a spectrum. It is two floats a pixel, a tally's sums of all and of bone. */
enum drr_quantity { DRR_TRANSMISSION, DRR_ATTENUATION, DRR_MIP, DRR_TISSUE };

/* Voxel (x, y, z) is element first + dot(stride, (x, y, z)). */
struct drr_layout {
    rm_i32 size[3], stride[3], first;
    rm_i32 is_float; /* else uint16, of HU - DRR_VOID_HU */
    float mm_from_voxel[9];
};

/* The ray of pixel (u, v) runs from start * (u, v, 1) for span * (u, v, 1). Units are voxels, and
 * voxel i covers i to i + 1. */
struct drr_rays {
    rm_i64 start[3][3], span[3][3];
    rm_i32 lines_along_u; /* which way neighbouring rays read neighbouring memory */
    /* Along a line, rays differ only in that axis of memory, and by at most DRR_UPRIGHT_LAYERS. */
    rm_i32 is_upright;
};

/* A convex solid round the voxels that matter, as bounds on x, y, z, x + y and x - y, in the units
 * of drr_rays. The diagonals cut off the corners that a scanner's round field of view leaves. */
#define DRR_HULL_AXES 5
struct drr_hull {
    float low[DRR_HULL_AXES], high[DRR_HULL_AXES];
    rm_i32 is_whole; /* it cuts nothing off the volume */
};

struct drr_exposure {
    rm_u64 seed;
    struct drr_hull matter, labelled; /* round the voxels that attenuate, and the channels' */
    rm_i32 width, first_row, rows, first_view;
    rm_i32 channels, first_channel; /* with labels; the second keys their noise */
    /* A ray is summed in 2^log_parts parts. 2^log_items work items share it: as many, or 1. */
    rm_i32 log_parts, log_items;
    rm_i32 method, quantity, energies;
    float cutoff_hu, offset_hu, mu_per_hu; /* mu = (HU + offset) * mu_per_hu, from the cutoff up */
    float bone_density;                    /* cortical bone's mu over water's, as CT sees them */
    float photons, missed_hu;
};

/* One energy of a spectrum; mu is per millimetre. */
struct drr_energy {
    float log_weight, water_mu, bone_mu;
};
/* A spectrum is filled up to whole vectors, with energies of no weight. */
#define DRR_PADDED_ENERGIES(count) (((count) + RM_CPU_LANES - 1) / RM_CPU_LANES * RM_CPU_LANES)

/* How pixels become the values that are compared: integrals, up to a scale and an offset. */
enum drr_reading { DRR_AS_INTEGRAL, DRR_AS_TRANSMISSION, DRR_AS_MASK };
struct drr_levels {
    rm_i32 reading;
    float low, high;
};

/* Images are compared by three features: value, and slope along u and along v. */
#define DRR_FEATURES 3
#define DRR_MOMENT_GROUP 64

enum drr_moment { DRR_N, DRR_A, DRR_B, DRR_AA, DRR_BB, DRR_AB, DRR_MOMENTS };

#endif
