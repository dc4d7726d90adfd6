/* Keeping a table of blocks: its index, copies of its pools, decay, and which blocks can go. */
#include "kernels/fusion/listing.h"

/* Enters blocks 0 to count - 1 in an empty table. */
kernel void fusion_index(global const ulong *keys, int count, uint slot_mask,
                         global struct fusion_slot *slots) {
    int block = get_global_id(0);
    if (block >= count)
        return;
    uint at = home_slot(keys[block], slot_mask);
    while (atom_cmpxchg(&slots[at].key, FUSION_NO_KEY, keys[block]) != FUSION_NO_KEY)
        at = (at + 1) & slot_mask;
    slots[at].block = block;
}

/* Copies `count` blocks of 2^`shift` words, from sources[first] onwards. They go to the same places
 * of `targets`, or if that is null, side by side. */
kernel void fusion_copy_blocks(global const int *from, global const uint *sources, int first,
                               int count, int shift, global const uint *targets, global int *to) {
    int at = get_global_id(0), block = at >> shift, word = at & ((1 << shift) - 1);
    if (block < count)
        to[targets ? targets[first + block] << shift | word : at] =
            from[sources[first + block] << shift | word];
}

/* Shortens lives, and forgets the voxels whose lives end. Free space has only the lives. */
kernel void fusion_decay(global const struct fusion_report *report, int slab_count, int ticks,
                         uint version, global uchar *lives, global int *voxels, global int *colors,
                         global uint *stamps) {
    int slab = get_global_id(0);
    if (slab >= slab_count || has_overflowed(report))
        return;
    for (int at = slab * FUSION_SLAB_VOXELS; at < (slab + 1) * FUSION_SLAB_VOXELS; at++) {
        int life = lives[at];
        lives[at] = max(life - ticks, 0);
        if (!voxels || !life || life > ticks)
            continue;
        voxels[at] = 0;
        if (colors)
            colors[at] = 0;
        stamps[slab / FUSION_BLOCK_SLABS] = version;
    }
}

/* The last version at which each block mattered, or UINT_MAX if it still does: while it has a voxel
 * near a surface or, in free space, a cell that is known. */
kernel void fusion_last_use(global const int *voxels, global const uint *stamps,
                            global const uchar *cells, int count, global uint *versions) {
    int block = get_global_id(0);
    if (block >= count)
        return;
    bool matters = false;
    for (int i = 0; i < FUSION_BLOCK_VOXELS && !matters; i++) {
        int at = block * FUSION_BLOCK_VOXELS + i;
        matters = voxels ? is_seen(voxels[at]) && (short)voxels[at] < 0.9f * FUSION_DISTANCE_STEPS
                         : cells[at] != 0;
    }
    versions[block] = matters ? UINT_MAX : voxels ? stamps[block] : 0;
}

/* Passes each value over `limit` on to its block and the 26 around it, whose meshes depend on it.
 */
kernel void fusion_spread(MAP_ARGUMENTS, global const ulong *keys, int count,
                          global const uint *values, uint limit, global uint *greatest) {
    int block = get_global_id(0);
    if (block >= count || values[block] <= limit)
        return;
    struct cursor map = NEW_CURSOR;
    int3 own = first_voxel(&grid, keys[block]) >> 3;
    for (int i = 0; i < 27; i++) {
        int other = find_block(&map, block_key(&grid, own + (int3)(i % 3, i / 3 % 3, i / 9) - 1));
        if (other >= 0)
            atomic_max(greatest + other, values[block]);
    }
}
