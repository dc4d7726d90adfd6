/* The exact integral, a slab at a time. Within one voxel's thickness along its fastest axis, a ray
 * crosses at most one face of each other axis, so it meets at most three voxels. Unlike Siddon's
 * voxel-by-voxel walk, this has no branch, and neighbouring rays stay in step, reading the same
 * cache lines. */
#include "kernels/drr/ray.h"

/* Lengths are in slabs. */
struct crossing {
    float next; /* from the start of the current slab to the next face */
    float gap;  /* between faces */
    int stride;
};

struct walk {
    struct crossing y, z;
    int element, stride;
};

/* `run` is how far the ray has come along x. Adds this axis's share to `element`. */
INLINE struct crossing crossing_after(struct axis axis, float x_span, float run, int *element) {
    float slope = fmax(axis.span / x_span, 1e-25f);
    float gap = fmax(1 / slope, 1.0f);
    float voxel = floor(axis.start + slope * run);
    *element = (int)((uint)*element + (uint)element_of(axis, (int)voxel));
    return (struct crossing){fmax((voxel + 1 - axis.start) * gap - run, 0.0f), gap, axis.stride};
}

INLINE void meet(const struct medium *medium, struct tally *tally, int element, float length) {
    float hu = hu_at(medium, element);
    absorb(medium, tally, hu, length);
    /* A ray through an edge meets the voxels beside it only by rounding. */
    if (medium->wants_peak && length > 1e-4f)
        tally->peak_hu = fmax(tally->peak_hu, hu);
}

INLINE void pass_faces(struct crossing *crossing, int *element) {
    if (crossing->next < 1) {
        crossing->next += crossing->gap;
        *element += crossing->stride;
    }
    crossing->next -= 1;
}

/* Gathers the part `from` to `to` of the current slab, and moves to the next. */
INLINE void cross_slab(const struct medium *medium, struct tally *tally, struct walk *walk,
                       float from, float to) {
    float y = clamp(walk->y.next, from, to), z = clamp(walk->z.next, from, to);
    bool y_first = walk->y.next < walk->z.next;
    float first = min(y, z), second = max(y, z);
    meet(medium, tally, walk->element, first - from);
    meet(medium, tally, walk->element + (y_first ? walk->y.stride : walk->z.stride),
         second - first);
    meet(medium, tally, walk->element + walk->y.stride + walk->z.stride, to - second);
    pass_faces(&walk->y, &walk->element);
    pass_faces(&walk->z, &walk->element);
    walk->element += walk->stride;
}

/* The stretch `t` of the ray, within slabs `slabs.x` to `slabs.y`, the end excluded. */
INLINE struct tally trace_exact(const struct medium *medium, int element, struct ray ray, float2 t,
                                int2 slabs) {
    struct tally tally = {0, 0, DRR_VOID_HU};
    float enter = fmax(ray.x.start + ray.x.span * t.x, (float)slabs.x);
    float leave = fmin(ray.x.start + ray.x.span * t.y, (float)slabs.y);
    if (!(enter < leave))
        return tally;
    float first = floor(enter), last = ceil(leave) - 1;
    struct walk walk = {.stride = ray.x.stride};
    walk.element = (int)((uint)element + (uint)element_of(ray.x, (int)first));
    walk.y = crossing_after(ray.y, ray.x.span, first - ray.x.start, &walk.element);
    walk.z = crossing_after(ray.z, ray.x.span, first - ray.x.start, &walk.element);

    cross_slab(medium, &tally, &walk, enter - first, fmin(leave - first, 1.0f));
    int whole = (int)(last - first) - 1;
#pragma unroll 4
    for (int i = 0; i < whole; i++)
        cross_slab(medium, &tally, &walk, 0, 1);
    if (last > first)
        cross_slab(medium, &tally, &walk, 0, leave - last);

    float slab_mm = ray.length_mm / ray.x.span;
    return (struct tally){tally.all * slab_mm, tally.bone * slab_mm, tally.peak_hu};
}
