/* A pixel's ray through the voxel grid, and what it gathers there. */
#include "kernels/drr/types.h"

#define INLINE static inline __attribute__((always_inline))

/* Closer than this to a face, in voxels, a ray lies in it. */
#define IN_FACE 0x1p-26f

/* One coordinate of a ray: start + span * t for t in 0..1. It is measured from the voxel face
 * nearest the start, which keeps float32 precise where it matters, and mirrored so that it grows.
 */
struct axis {
    float start, span;
    int low, high; /* the volume's ends */
    int stride;
    int first; /* voxel 0's share of the element index */
};

struct ray {
    struct axis x, y, z;
    float length_mm;
};

/* Fields that a kernel sets to constants cost it nothing. */
struct medium {
    global const void *voxels;
    global const ushort *labels; /* null for all voxels */
    global const uint *label_set;
    bool is_float, wants_bone, wants_peak;
    float cutoff_hu, offset_hu, bone_density;
};

/* Sums of HU + offset, which is proportional to mu, times length. */
struct tally {
    float all, bone;
    float peak_hu;
};

INLINE long at_pixel(const long row[3], int u, int v) {
    return row[0] * u + row[1] * v + row[2];
}

INLINE float from_fixed(long value) {
    return (float)value * (1.0f / (1L << DRR_FRACTION_BITS));
}

INLINE struct axis axis_of(long start, long span, int size, int stride) {
    long face = (start + (1L << (DRR_FRACTION_BITS - 1))) >> DRR_FRACTION_BITS;
    float past = from_fixed(start - face * (1L << DRR_FRACTION_BITS));
    int at = (int)face;
    /* Wraps for a far start, and wraps back once the ray's own voxel is added. */
    int first = (int)((uint)(at - (span < 0)) * (uint)stride);
    if (span < 0)
        return (struct axis){-past, -from_fixed(span), at - size, at, -stride, first};
    return (struct axis){past, from_fixed(span), -at, size - at, stride, first};
}

INLINE struct ray ray_of(const struct drr_rays *rays, const struct drr_layout *layout, int u,
                         int v) {
    struct axis axes[3];
    float span[3], squared_mm = 0;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        long fixed_span = at_pixel(rays->span[i], u, v);
        span[i] = from_fixed(fixed_span);
        axes[i] =
            axis_of(at_pixel(rays->start[i], u, v), fixed_span, layout->size[i], layout->stride[i]);
    }
#pragma unroll
    for (int i = 0; i < 9; i += 3) {
        float mm = layout->mm_from_voxel[i] * span[0] + layout->mm_from_voxel[i + 1] * span[1] +
                   layout->mm_from_voxel[i + 2] * span[2];
        squared_mm += mm * mm;
    }
    return (struct ray){axes[0], axes[1], axes[2], sqrt(squared_mm)};
}

/* Renames the axes so that the ray moves fastest along x. */
INLINE struct ray along_x(struct ray ray) {
    if (ray.y.span > ray.x.span)
        ray = (struct ray){ray.y, ray.x, ray.z, ray.length_mm};
    if (ray.z.span > ray.x.span)
        ray = (struct ray){ray.z, ray.y, ray.x, ray.length_mm};
    return ray;
}

INLINE bool lies_in_face(struct axis axis) {
    return axis.span < IN_FACE && fabs(axis.start) < IN_FACE;
}

INLINE float2 clip_axis(float2 t, struct axis axis) {
    float per_voxel = 1 / fmax(axis.span, 1e-20f);
    return (float2)(fmax(t.x, (axis.low - axis.start) * per_voxel),
                    fmin(t.y, (axis.high - axis.start) * per_voxel));
}

/* Where the ray enters and leaves the volume. It misses unless x < y. */
INLINE float2 clip_ray(struct ray ray) {
    return clip_axis(clip_axis(clip_axis((float2)(0, 1), ray.x), ray.y), ray.z);
}

INLINE int element_of(struct axis axis, int voxel) {
    return (int)((uint)axis.first + (uint)voxel * (uint)axis.stride);
}

INLINE float hu_at(const struct medium *medium, int element) {
    if (medium->labels) {
        uint label = medium->labels[element];
        if (!(medium->label_set[label / 32] >> (label % 32) & 1))
            return DRR_VOID_HU;
    }
    return medium->is_float ? ((global const float *)medium->voxels)[element]
                            : ((global const short *)medium->voxels)[element];
}

/* A voxel denser than water is a mix of water and cortical bone, and past that, denser bone. */
INLINE void absorb(const struct medium *medium, struct tally *tally, float hu, float length) {
    if (hu < medium->cutoff_hu)
        return;
    float amount = hu + medium->offset_hu;
    tally->all += amount * length;
    if (medium->wants_bone)
        tally->bone += length * clamp(hu * medium->bone_density / (medium->bone_density - 1), 0.0f,
                                      fmax(amount, 0.0f));
}
