/* Listing the blocks that a frame updates, and adding those that are missing. Which block of the
 * pool a key gets depends on timing; no result does. */
#include "kernels/fusion/map.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

struct listing {
    volatile global struct fusion_slot *slots;
    global ulong *keys;
    global uint *listed_slots;
    volatile global struct fusion_tally *tally;
    struct fusion_visit visit;
    uint slot_mask;
};

/* A probe sequence this long means that the table is filling up. */
#define LONGEST_PROBE 256

INLINE void claim_block(const struct listing *list, uint at, ulong key) {
    uint block = list->visit.block_count + atomic_inc(&list->tally->added);
    if (block >= list->visit.block_capacity) {
        atomic_or(&list->tally->overflowed, 1);
        return;
    }
    list->slots[at].block = block;
    list->keys[block] = key;
}

/* A plain read of a word that other items may be changing. It only saves an atomic, which corrects
 * a stale value. CPUs and NVIDIA's GPUs give the old value or the new; OpenCL does not promise
 * that. */
#if RM_GPU && !RM_NVIDIA
#define peek(word) atomic_or(word, 0)
#define peek_key(key) atom_add(key, 0)
#else
#define peek(word) (*(word))
#define peek_key(key) (*(key))
#endif

/* Lists the block once. */
INLINE void list_block(const struct listing *list, ulong key, bool may_add) {
    uint at = home_slot(key, list->slot_mask);
    for (int probe = 0; probe < LONGEST_PROBE; probe++, at = (at + 1) & list->slot_mask) {
        ulong found = peek_key(&list->slots[at].key);
        if (found == FUSION_NO_KEY) {
            if (!may_add || peek(&list->tally->overflowed))
                return;
            found = atom_cmpxchg(&list->slots[at].key, FUSION_NO_KEY, key);
            if (found == FUSION_NO_KEY) {
                claim_block(list, at, key);
                found = key;
            }
        }
        if (found != key)
            continue;
        uint number = list->visit.number;
        if (peek(&list->slots[at].visit) != number &&
            atomic_xchg(&list->slots[at].visit, number) != number) {
            uint place = atomic_inc(&list->tally->listed);
            if (place < list->visit.block_capacity)
                list->listed_slots[place] = at;
        }
        return;
    }
    atomic_or(&list->tally->overflowed, 1);
}

/* A frame that overflows either table changes neither. */
INLINE bool has_overflowed(global const struct fusion_report *report) {
    return report->surface.overflowed || report->space.overflowed;
}
