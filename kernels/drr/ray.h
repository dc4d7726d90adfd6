/* Pixels' rays through the voxel grid.
 *
 * A walk cuts a ray into pieces, and never reads a voxel: exact.h, blocks.h and linear.h. What is
 * done with the pieces is up to the caller, such as attenuation.h. Pieces may fall in the volume's
 * margin, where their lengths mean nothing, so a buffer that they index must have that margin. */
#include "kernels/common/lanes.h"
#include "kernels/drr/types.h"

/* Closer than this to a face, in voxels, a ray lies in it. */
#define IN_FACE 0x1p-26f

/* One coordinate of a ray: start + span * t for t in 0..1. It is measured from the voxel face
 * nearest the start, which keeps float32 precise where it matters, and mirrored so that it grows.
 */
struct axis {
    floats start, span;
    floats low, high; /* the volume's ends */
    ints stride;
    ints origin; /* the voxel that starts at 0 is this many strides from the volume's first */
};

struct ray {
    struct axis x, y, z;
    floats length_mm;
};

/* The part of a ray that is in the volume, if `hits`. */
struct stretch {
    floats enter, leave;
    ints hits;
};

/* A ray's share of one voxel. The length is in slabs. */
struct piece {
    ints element;
    floats length;
};

/* Clamped to 0..1, which costs a GPU nothing. */
INLINE floats saturated(floats value) {
#if RM_GPU
    return clamp(value, 0.0f, 1.0f);
#else
    return lesser(greater(value, 0.0f), 1.0f);
#endif
}

/* For a value from 1e-30 to 1e30, where NVIDIA's quick form is as exact as its division. */
INLINE floats inverse(floats value) {
    return RM_NVIDIA ? native_recip(value) : 1 / value;
}

INLINE floats from_fixed(longs value) {
    return to_floats(value) * (1.0f / (1L << DRR_FRACTION_BITS));
}

INLINE struct axis axis_of(longs start, floats span, int size, int stride) {
    longs face = (start + (1L << (DRR_FRACTION_BITS - 1))) >> DRR_FRACTION_BITS;
    floats past = from_fixed(start - face * (1L << DRR_FRACTION_BITS));
    ints at = to_ints(face), mirrored = span < 0;
    floats low = to_floats(mirrored ? at - size : -at);
    return (struct axis){mirrored ? -past : past,
                         fabs(span),
                         low,
                         low + size,
                         mirrored ? (ints)-stride : (ints)stride,
                         mirrored ? 1 - at : at};
}

INLINE longs at_pixel(const long row[3], ints u, ints v) {
    /* Without a sign, a pixel's index takes fewer multiplications. */
    return row[0] * to_longs(u & INT_MAX) + row[1] * to_longs(v & INT_MAX) + row[2];
}

INLINE struct axis either(ints first, struct axis a, struct axis b) {
    return (struct axis){first ? a.start : b.start,   first ? a.span : b.span,
                         first ? a.low : b.low,       first ? a.high : b.high,
                         first ? a.stride : b.stride, first ? a.origin : b.origin};
}

INLINE void put_faster_first(struct axis *first, struct axis *second) {
    ints faster = second->span > first->span;
    struct axis fastest = either(faster, *second, *first);
    *second = either(faster, *first, *second);
    *first = fastest;
}

/* The axes are renamed so that a ray moves fastest along x. They are no array, which Mesa's rusticl
 * compiles wrongly. */
INLINE struct ray ray_of(const struct drr_rays *rays, const struct drr_layout *layout, ints u,
                         ints v) {
    floats span[3], squared_mm = 0;
#pragma unroll
    for (int i = 0; i < 3; i++)
        span[i] = from_fixed(at_pixel(rays->span[i], u, v));
    struct axis x =
        axis_of(at_pixel(rays->start[0], u, v), span[0], layout->size[0], layout->stride[0]);
    struct axis y =
        axis_of(at_pixel(rays->start[1], u, v), span[1], layout->size[1], layout->stride[1]);
    struct axis z =
        axis_of(at_pixel(rays->start[2], u, v), span[2], layout->size[2], layout->stride[2]);
#pragma unroll
    for (int i = 0; i < 9; i += 3) {
        floats mm = layout->mm_from_voxel[i] * span[0] + layout->mm_from_voxel[i + 1] * span[1] +
                    layout->mm_from_voxel[i + 2] * span[2];
        squared_mm += mm * mm;
    }
    put_faster_first(&x, &y);
    put_faster_first(&x, &z);
    return (struct ray){x, y, z, sqrt(squared_mm)};
}

INLINE ints lies_in_face(struct axis axis) {
    return axis.span < IN_FACE && fabs(axis.start) < IN_FACE;
}

/* A ray that lies in a face, or along an edge, counts as the mean of the 2 or 4 just beside it. */
struct sides {
    ints in_y, in_z, count;
};

INLINE struct sides sides_of(struct ray ray) {
    ints in_y = lies_in_face(ray.y), in_z = lies_in_face(ray.z);
    /* Not as a product of two choices, which Oclgrind gets wrong on vectors. */
    ints count = in_y && in_z ? (ints)4 : in_y || in_z ? (ints)2 : 1;
    return (struct sides){in_y, in_z, count};
}

INLINE void move_to_side(struct ray *ray, struct sides sides, int side) {
    ray->y.start = sides.in_y ? (floats)(side & 1 ? 1e-6f : -1e-6f) : ray->y.start;
    ray->z.start = sides.in_z ? (2 * side >= sides.count ? (floats)1e-6f : -1e-6f) : ray->z.start;
}

INLINE void clip(struct stretch *stretch, struct axis axis) {
    floats per_voxel = inverse(greater(axis.span, 1e-20f));
    stretch->enter = greater(stretch->enter, (axis.low - axis.start) * per_voxel);
    stretch->leave = lesser(stretch->leave, (axis.high - axis.start) * per_voxel);
}

INLINE struct stretch stretch_of(struct ray ray, ints wanted) {
    struct stretch stretch = {(floats)0, (floats)1};
    clip(&stretch, ray.x);
    clip(&stretch, ray.y);
    clip(&stretch, ray.z);
    stretch.hits = wanted && stretch.enter < stretch.leave && ray.x.span > IN_FACE;
    return stretch;
}

/* Where a pixel's ray is in a hull, as shares of the ray. A walk may leave out the rest. */
INLINE struct stretch stretch_in_hull(const struct drr_hull *hull, const struct drr_rays *rays,
                                      ints u, ints v) {
    struct stretch stretch = {(floats)0, (floats)1};
    if (!hull->is_whole) {
        floats start[DRR_HULL_AXES], span[DRR_HULL_AXES];
#pragma unroll
        for (int i = 0; i < DRR_HULL_AXES; i++) {
            float sign = i == 3 ? 1 : -1;
            start[i] =
                i < 3 ? from_fixed(at_pixel(rays->start[i], u, v)) : start[0] + sign * start[1];
            span[i] = i < 3 ? from_fixed(at_pixel(rays->span[i], u, v)) : span[0] + sign * span[1];
            ints mirrored = span[i] < 0;
            clip(&stretch, (struct axis){mirrored ? -start[i] : start[i], fabs(span[i]),
                                         mirrored ? (floats)-hull->high[i] : hull->low[i],
                                         mirrored ? (floats)-hull->low[i] : hull->high[i]});
        }
    }
    stretch.hits = stretch.enter < stretch.leave;
    return stretch;
}

INLINE struct stretch overlap(struct stretch a, struct stretch b) {
    floats enter = greater(a.enter, b.enter), leave = lesser(a.leave, b.leave);
    return (struct stretch){enter, leave, a.hits && enter < leave};
}

INLINE floats slab_mm(struct ray ray) {
    return ray.length_mm / ray.x.span;
}

/* The slabs that a walk is to cross. A slab is one voxel thick along the ray's fastest axis, x. */
struct slab_run {
    floats enter, leave;
    floats left; /* from the start of the next slab to the run's end */
    ints hits;
};

/* The volume's slabs are cut into `parts` equal runs, of which this gives one. */
INLINE struct slab_run slab_run_of(struct ray ray, struct stretch stretch, int part, int parts) {
    floats thickness = ceil((ray.x.high - ray.x.low) * (1.0f / parts));
    floats low = ray.x.low + thickness * part, high = lesser(low + thickness, ray.x.high);
    floats enter = greater(ray.x.start + ray.x.span * stretch.enter, low);
    floats leave = lesser(ray.x.start + ray.x.span * stretch.leave, high);
    return (struct slab_run){enter, leave, (floats)0, stretch.hits && enter < leave};
}

/* This axis's share of an element's index. Rays that miss read voxel 0. */
INLINE ints element_of(struct axis axis, floats voxel, ints hits) {
    return (hits ? axis.origin + to_ints(voxel) : 0) * axis.stride;
}
