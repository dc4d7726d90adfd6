/* The exact integral on a GPU, for rays that pass right through the volume. They start and end in
 * its margin, on whole blocks of slabs, so the lanes of a warp are always in the same slab. */
#include "kernels/drr/exact.h"

/* Rays that cross z faces more often than this, in slabs, are quicker slab by slab. */
#define GENTLE_GAP 3

/* A 16-bit voxel's bits are a denormal float, of 2^-149 times its value. NVIDIA computes with those
 * at full speed, so one fma does for its slow conversion and the offset. Sums are in this unit. */
INLINE float sum_unit(const struct medium *medium) {
    return RM_NVIDIA && !medium->is_float ? 0x1p23f : 1;
}

/* Written with branches, which a GPU turns into predicated instructions. */
INLINE void add_voxel(const struct medium *medium, float *sum, int element, float length) {
    if (sum_unit(medium) == 1) {
        float hu = hu_at(medium, element);
        if (hu >= medium->cutoff_hu)
            *sum += (hu + medium->offset_hu) * length;
        return;
    }
    uint stored = ((global const ushort *)medium->voxels)[element];
    float amount = fma(as_float(stored), 0x1p126f, (medium->offset_hu + DRR_VOID_HU) * 0x1p-23f);
    if (stored >= convert_uint_sat(ceil(medium->cutoff_hu) - DRR_VOID_HU))
        *sum += amount * length;
}

/* Moves the rest of each slab in which the ray crosses a z face to the layer beyond that face. */
INLINE void mend_z_faces(const struct medium *medium, float *sum, const struct walk *walk,
                         float y_slope) {
    int layer = walk->element, up = walk->z.stride;
    for (float face = walk->z.next; face < DRR_BLOCK; face += walk->z.leap + 1, layer += up) {
        float end = floor(face) + 1, y_faces = max(ceil((face - walk->y.next) * y_slope), 0.0f);
        float turn = clamp(walk->y.next + y_faces * (walk->y.leap + 1), face, end);
        int before = layer + (int)face * walk->stride + (int)y_faces * walk->y.stride;
        int after = before + walk->y.stride;
        add_voxel(medium, sum, before, face - turn);
        add_voxel(medium, sum, before + up, turn - face);
        add_voxel(medium, sum, after, turn - end);
        add_voxel(medium, sum, after + up, end - turn);
    }
}

INLINE void pass_face_before(float end, struct crossing *crossing, int *element) {
    if (crossing->next < end) {
        crossing->next += crossing->leap + 1;
        *element += crossing->stride;
    }
}

/* Two voxels a slab instead of three, as if z changed only between slabs. Mending comes first,
 * since its scattered reads then fetch the block's cache lines all at once. */
INLINE void cross_gentle_block(const struct medium *medium, float *total, struct walk *walk,
                               float y_slope) {
    float sum = 0;
    mend_z_faces(medium, &sum, walk, y_slope);
#pragma unroll
    for (int slab = 0; slab < DRR_BLOCK; slab++) {
        float share = clamp(walk->y.next - slab, 0.0f, 1.0f);
        add_voxel(medium, &sum, walk->element, share);
        pass_face_before(slab + 1, &walk->y, &walk->element);
        add_voxel(medium, &sum, walk->element, 1 - share);
        pass_face_before(slab + 1, &walk->z, &walk->element);
        walk->element += walk->stride;
    }
    walk->y.next -= DRR_BLOCK;
    walk->z.next -= DRR_BLOCK;
    *total += sum * sum_unit(medium);
}

INLINE struct tally trace_blocks(const struct medium *medium, struct ray ray,
                                 struct stretch stretch, int part, int parts) {
    struct tally tally = empty_tally();
    float2 slabs = ray.x.start + ray.x.span * (float2)(stretch.enter, stretch.leave) - ray.x.low;
    int count = (int)ceil((ray.x.high - ray.x.low) * (1.0f / DRR_BLOCK));
    int share = (int)ceil(count * (1.0f / parts));
    int first = max((int)(slabs.x * (1.0f / DRR_BLOCK)), share * part);
    int end = min((int)ceil(slabs.y * (1.0f / DRR_BLOCK)), min(share * (part + 1), count));
    if (ray.z.span > ray.y.span)
        ray = (struct ray){ray.x, ray.z, ray.y, ray.length_mm};
    struct walk walk = walk_from(medium, ray, ray.x.low + first * DRR_BLOCK, true);
    bool gentle = medium->is_plain && walk.z.leap + 1 >= GENTLE_GAP;
    float y_slope = 1 / (walk.y.leap + 1);
#pragma unroll 1
    for (int block = share * part; block < end; block++) {
        if (block < first)
            continue;
        if (gentle) {
            cross_gentle_block(medium, &tally.all, &walk, y_slope);
            continue;
        }
#pragma unroll 4
        for (int slab = 0; slab < DRR_BLOCK; slab++)
            cross_slab(medium, &tally, &walk, true, 0, 1);
    }
    /* Mending subtracts, and rounding may leave a trace. */
    tally.all = max(tally.all, 0.0f);
    return scaled(tally, ray.length_mm / ray.x.span, true);
}
