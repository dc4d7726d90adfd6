/* Hashed blocks of 8 x 8 x 8 things, resident on a device. Each of a table's pools holds one kind
 * of data for all its blocks. kernels/fusion/map_types.h has their formats. */
#ifndef RM_FUSION_TABLE_H
#define RM_FUSION_TABLE_H

#include "compute/fusion/launch.h"
#include "kernels/fusion/map_types.h"

/* A voxel's index must fit 31 bits. */
#define RM_MAX_BLOCKS (((size_t)1 << 22) - 1)

enum rm_block_pool {
    RM_POOL_KEYS,
    RM_POOL_VOXELS,
    RM_POOL_COLORS,
    RM_POOL_DOUBTS,
    RM_POOL_LIVES,
    RM_POOL_STAMPS, /* the map's version at a block's last change */
    RM_BLOCK_POOLS
};

/* For one block. */
size_t rm_pool_bytes(enum rm_block_pool pool);

/* Blocks past `count` are zeroed, so that a new one needs no clearing. */
struct rm_block_table {
    size_t count, capacity;
    struct rm_buffer *slots, *listed_slots;
    struct rm_buffer *pools[RM_BLOCK_POOLS]; /* NULL for those that it lacks */
};

/* Blocks in host memory. */
struct rm_blocks {
    size_t count;
    void *pools[RM_BLOCK_POOLS];
};

/* Fills in a table. It gets the blocks' pools, and zeroed ones for the other bits of `pools`. Keys
 * must be distinct. Close it even on failure. */
bool rm_table_open(struct rm_task *task, struct rm_block_table *table, unsigned pools,
                   const struct rm_blocks *blocks);
/* Fills in a table with a queued copy of another. Close it even on failure. */
bool rm_table_clone(struct rm_task *task, struct rm_block_table *table,
                    const struct rm_block_table *original);
void rm_table_close(struct rm_block_table *table);
size_t rm_table_bytes(const struct rm_block_table *table);
uint32_t rm_table_slot_mask(const struct rm_block_table *table);
/* In the order of rm_sort_blocks. */
bool rm_table_save(struct rm_task *task, const struct rm_block_table *table,
                   struct rm_blocks *blocks);

bool rm_table_add_pool(struct rm_task *task, struct rm_block_table *table, enum rm_block_pool pool);
/* Rebuilds the slots from the keys, which forgets any that an overflowing frame put in. */
bool rm_table_index(struct rm_task *task, const struct rm_block_table *table);
/* A failure leaves the table as it was. */
bool rm_table_grow(struct rm_task *task, struct rm_block_table *table);
/* Drops the blocks from `count` on. */
bool rm_table_shorten(struct rm_task *task, struct rm_block_table *table, size_t count);
/* Drops the blocks whose values, one each on the device, are at most `limit`. */
bool rm_table_drop(struct rm_task *task, struct rm_block_table *table,
                   const struct rm_buffer *values, uint32_t limit);

/* A key's block along an axis, from the map's origin. */
static inline int32_t rm_key_block(uint64_t key, int axis) {
    return (int32_t)(key >> FUSION_KEY_BITS * axis & ((1U << FUSION_KEY_BITS) - 1)) -
           FUSION_KEY_BIAS;
}

struct rm_block_list {
    size_t count;
    uint64_t *keys;
    uint32_t *blocks;
    int32_t low[3], high[3]; /* the box of blocks around the whole table, `high` being past it */
};

/* All of a table's blocks. */
bool rm_table_list(struct rm_task *task, const struct rm_block_table *table,
                   struct rm_block_list *list);
/* By their coordinates, in Morton order. */
bool rm_sort_blocks(struct rm_task *task, struct rm_block_list *list);

#endif
