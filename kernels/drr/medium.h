/* What an X-ray takes from each piece of a ray: attenuation, bone's share of it, and the densest
 * voxel, for the whole volume or for each channel's labels. */
#include "kernels/drr/ray.h"

/* Fields that a kernel sets to constants cost it nothing. */
struct medium {
    global const void *voxels;
    global const ushort *labels;
    global const uchar *channels_of_label; /* a bit for each channel that sees it */
    bool is_float, is_labelled, wants_bone, wants_peak;
    int first;
    float cutoff_hu, offset_hu, bone_density;
};

#define FOR_CHANNELS(medium, channel)                                                              \
    _Pragma("unroll") for (int channel = 0; channel < DRR_CHANNELS;                                \
                           channel++) if (channel == 0 || (medium)->is_labelled)

/* Sums of HU + offset, which is proportional to mu, times length. A channel has one. */
struct tally {
    floats all, bone;
    floats peak_hu;
};

INLINE struct tally empty_tally(void) {
    return (struct tally){(floats)0, (floats)0, (floats)DRR_VOID_HU};
}

INLINE struct tally join(struct tally a, struct tally b) {
    return (struct tally){a.all + b.all, a.bone + b.bone, greater(a.peak_hu, b.peak_hu)};
}

/* A 16-bit voxel's bits are a denormal float, of 2^-149 times its value. NVIDIA computes with those
 * at full speed, so one fma does for its slow conversion and the offset. A walk's sums are in this
 * unit. */
INLINE float sum_unit(const struct medium *medium) {
    return RM_NVIDIA && !medium->is_float ? 0x1p23f : 1;
}

struct voxel {
    floats hu;
    floats amount, bone; /* in the unit of sums */
    ints attenuates, channels;
};

/* A voxel denser than water is a mix of water and cortical bone, and past that, denser bone. */
INLINE struct voxel voxel_of(const struct medium *medium, floats hu, floats amount,
                             ints attenuates) {
    float bone_per_hu = medium->bone_density / (medium->bone_density - 1) / sum_unit(medium);
    return (struct voxel){hu, amount, lesser(greater(hu * bone_per_hu, 0.0f), amount), attenuates,
                          (ints)1};
}

INLINE struct voxel voxel_of_float(const struct medium *medium, floats hu) {
    return voxel_of(medium, hu, hu + medium->offset_hu, hu >= medium->cutoff_hu);
}

INLINE struct voxel voxel_of_uint16(const struct medium *medium, ints stored) {
#if RM_NVIDIA
    floats hu = fma(as_floats(stored), 0x1p126f, DRR_VOID_HU * 0x1p-23f) * 0x1p23f;
    floats amount = fma(as_floats(stored), 0x1p126f, (medium->offset_hu + DRR_VOID_HU) * 0x1p-23f);
    return voxel_of(medium, hu, amount,
                    stored >= convert_int_sat(ceil(medium->cutoff_hu) - DRR_VOID_HU));
#else
    return voxel_of_float(medium, to_floats(stored + DRR_VOID_HU));
#endif
}

INLINE struct voxel voxel_at(const struct medium *medium, ints element) {
    global const float *floating = medium->voxels;
    global const ushort *whole = medium->voxels;
    struct voxel voxel = medium->is_float ? voxel_of_float(medium, gather(floating, element))
                                          : voxel_of_uint16(medium, gather_ints(whole, element));
    if (medium->is_labelled) {
        ints label = gather_ints(medium->labels, element);
        voxel.channels = gather_ints(medium->channels_of_label, label);
    }
    return voxel;
}

/* Consecutive voxels, without their labels. */
INLINE struct voxel voxels_from(const struct medium *medium, int element) {
    global const float *floating = medium->voxels;
    global const ushort *whole = medium->voxels;
    return medium->is_float ? voxel_of_float(medium, load_lanes(floating + element))
                            : voxel_of_uint16(medium, to_ints(load_lanes(whole + element)));
}

INLINE ints is_in_channel(struct voxel voxel, int channel) {
    return (voxel.channels & 1 << channel) != 0;
}

/* The first form is one predicated instruction on a GPU. The second keeps the choice off the chain
 * of additions. */
INLINE void add_if(ints wanted, floats *sum, floats value, floats length) {
#if RM_GPU
    *sum = wanted ? *sum + value * length : *sum;
#else
    *sum += (wanted ? value : 0) * length;
#endif
}

INLINE void absorb(const struct medium *medium, struct tally *tallies, struct voxel voxel,
                   floats length) {
    if (medium->is_labelled)
        voxel.channels = voxel.attenuates ? voxel.channels : 0;
    FOR_CHANNELS(medium, c) {
        ints counts = medium->is_labelled ? is_in_channel(voxel, c) : voxel.attenuates;
        add_if(counts, &tallies[c].all, voxel.amount, length);
        if (medium->wants_bone)
            add_if(counts, &tallies[c].bone, voxel.bone, length);
    }
}
