/* The exact walk on a GPU, for rays that pass right through the volume. They start and end in its
 * margin, on whole blocks of slabs, so the lanes of a warp are always in the same slab. A block is
 * DRR_BLOCK calls of whole_slab.
 *
 * A caller that is linear in the lengths can take a gentle ray's block in fewer pieces: two a slab,
 * as if z changed only between slabs, and four at each z face that correct for that. Half of the
 * corrections have negative lengths. */
#include "kernels/drr/exact.h"

/* Rays that cross z faces more often than this, in slabs, are quicker slab by slab. */
#define GENTLE_GAP 3

INLINE bool passes_through(struct stretch stretch) {
    return stretch.enter > 0 && stretch.leave < 1;
}

/* Every ray counts from `start`, to stay in step with its neighbours, and skips the blocks before
 * its own `first`. */
struct block_run {
    int start, first, end;
    struct walk walk; /* at `first` */
    float y_slope;
};

/* The volume's blocks are cut into `parts` equal runs, of which this gives one. */
INLINE struct block_run block_run_of(struct ray ray, struct stretch stretch, int first_element,
                                     int part, int parts) {
    float2 slabs = ray.x.start + ray.x.span * (float2)(stretch.enter, stretch.leave) - ray.x.low;
    int count = (int)ceil((ray.x.high - ray.x.low) * (1.0f / DRR_BLOCK));
    int share = (int)ceil(count * (1.0f / parts));
    int first = max((int)(slabs.x * (1.0f / DRR_BLOCK)), share * part);
    int end = min((int)ceil(slabs.y * (1.0f / DRR_BLOCK)), min(share * (part + 1), count));
    if (ray.z.span > ray.y.span)
        ray = (struct ray){ray.x, ray.z, ray.y, ray.length_mm};
    struct walk walk = walk_from(first_element, ray, ray.x.low + first * DRR_BLOCK, true);
    return (struct block_run){share * part, first, end, walk, inverse(walk.y.leap + 1)};
}

INLINE bool is_gentle(const struct block_run *run) {
    return run->walk.z.leap + 1 >= GENTLE_GAP;
}

/* It is in the block while `at` is below DRR_BLOCK. */
struct z_face {
    float at;  /* in slabs from the block's start */
    int layer; /* the walk's element, moved past the earlier z faces */
};

INLINE struct z_face first_z_face(const struct block_run *run) {
    return (struct z_face){run->walk.z.next, run->walk.element};
}

INLINE struct z_face next_z_face(const struct block_run *run, struct z_face face) {
    return (struct z_face){face.at + (run->walk.z.leap + 1), face.layer + run->walk.z.stride};
}

/* These move the rest of the face's slab to the layer beyond the face. */
struct corrections {
    struct piece pieces[4];
};

INLINE struct corrections corrections_at(const struct block_run *run, struct z_face face) {
    const struct walk *walk = &run->walk;
    float end = floor(face.at) + 1;
    float y_faces = max(ceil((face.at - walk->y.next) * run->y_slope), 0.0f);
    float turn = clamp(walk->y.next + y_faces * (walk->y.leap + 1), face.at, end);
    int before = face.layer + (int)face.at * walk->stride + (int)y_faces * walk->y.stride;
    int after = before + walk->y.stride, up = walk->z.stride;
    return (struct corrections){{{before, face.at - turn},
                                 {before + up, turn - face.at},
                                 {after, turn - end},
                                 {after + up, end - turn}}};
}

INLINE void pass_face_before(float end, struct crossing *crossing, int *element) {
    if (crossing->next < end) {
        crossing->next += crossing->leap + 1;
        *element += crossing->stride;
    }
}

/* The piece before the y face, and the one after it. Ask for each slab of a block in turn, once its
 * corrections are done. */
struct gentle_slab {
    struct piece before, after;
};

INLINE struct gentle_slab gentle_slab(struct walk *walk, int slab) {
    float share = clamp(walk->y.next - slab, 0.0f, 1.0f);
    struct piece before = {walk->element, share};
    pass_face_before(slab + 1, &walk->y, &walk->element);
    struct piece after = {walk->element, 1 - share};
    pass_face_before(slab + 1, &walk->z, &walk->element);
    walk->element += walk->stride;
    if (slab == DRR_BLOCK - 1) {
        walk->y.next -= DRR_BLOCK;
        walk->z.next -= DRR_BLOCK;
    }
    return (struct gentle_slab){before, after};
}
