#include "compute/fusion/map/table.h"

#include <stdlib.h>

#define FIRST_CAPACITY 512
#define GATHER_BLOCKS 8192

/* A block has 2 to this power of words in each pool. */
static const int word_shifts[RM_BLOCK_POOLS] = {
    [RM_POOL_KEYS] = 1,   [RM_POOL_VOXELS] = 9, [RM_POOL_COLORS] = 9,
    [RM_POOL_DOUBTS] = 5, [RM_POOL_LIVES] = 7,  [RM_POOL_STAMPS] = 0};

size_t rm_pool_bytes(enum rm_block_pool pool) {
    return sizeof(uint32_t) << word_shifts[pool];
}

uint32_t rm_table_slot_mask(const struct rm_block_table *table) {
    return (uint32_t)(rm_buffer_size(table->slots) / sizeof(struct fusion_slot) - 1);
}

bool rm_table_index(struct rm_task *task, const struct rm_block_table *table) {
    rm_fill(task, table->slots, 0, rm_buffer_size(table->slots), UINT32_MAX);
    RM_LAUNCH(task, "fusion_index", rm_fusion_items(table->count),
              RM_BUFFER(table->pools[RM_POOL_KEYS]), RM_INT(table->count),
              RM_UINT(rm_table_slot_mask(table)), RM_BUFFER(table->slots));
    return rm_finish(task);
}

static void zero_blocks(struct rm_task *task, const struct rm_block_table *table,
                        enum rm_block_pool pool, size_t first, size_t end) {
    size_t bytes = rm_pool_bytes(pool);
    rm_fill(task, table->pools[pool], first * bytes, (end - first) * bytes, 0);
}

/* Leaves the first `kept` blocks for the caller to fill. */
static void make_pool(struct rm_task *task, struct rm_block_table *table, enum rm_block_pool pool,
                      size_t kept) {
    table->pools[pool] = rm_buffer_new(task, table->capacity, rm_pool_bytes(pool));
    zero_blocks(task, table, pool, kept, table->capacity);
}

bool rm_table_add_pool(struct rm_task *task, struct rm_block_table *table,
                       enum rm_block_pool pool) {
    make_pool(task, table, pool, 0);
    return rm_ok(task);
}

static struct rm_block_table without_pools(struct rm_task *task, size_t count, size_t capacity) {
    size_t slots = 4;
    while (slots < 4 * capacity)
        slots *= 2;
    struct rm_block_table table = {.count = count, .capacity = capacity};
    table.slots = rm_buffer_new(task, slots, sizeof(struct fusion_slot));
    table.listed_slots = rm_buffer_new(task, capacity, sizeof(uint32_t));
    return table;
}

bool rm_table_open(struct rm_task *task, struct rm_block_table *table, unsigned pools,
                   const struct rm_blocks *blocks) {
    *table = without_pools(task, blocks->count, RM_MAX(blocks->count, FIRST_CAPACITY));
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        if (blocks->pools[pool]) {
            make_pool(task, table, pool, blocks->count);
            rm_write(task, table->pools[pool], 0, blocks->pools[pool],
                     blocks->count * rm_pool_bytes(pool));
        } else if (pools >> pool & 1) {
            make_pool(task, table, pool, 0);
        }
    return rm_table_index(task, table);
}

static struct rm_buffer *whole_clone(struct rm_task *task, const struct rm_buffer *buffer) {
    return rm_buffer_clone(task, buffer, rm_buffer_size(buffer));
}

bool rm_table_clone(struct rm_task *task, struct rm_block_table *table,
                    const struct rm_block_table *original) {
    *table = *original;
    table->slots = whole_clone(task, original->slots);
    table->listed_slots = rm_buffer_new(task, original->capacity, sizeof(uint32_t));
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        table->pools[pool] = whole_clone(task, original->pools[pool]);
    return rm_ok(task);
}

void rm_table_close(struct rm_block_table *table) {
    rm_buffer_free(table->slots);
    rm_buffer_free(table->listed_slots);
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        rm_buffer_free(table->pools[pool]);
    *table = (struct rm_block_table){0};
}

size_t rm_table_bytes(const struct rm_block_table *table) {
    size_t bytes = rm_buffer_size(table->slots) + rm_buffer_size(table->listed_slots);
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        bytes += rm_buffer_size(table->pools[pool]);
    return bytes;
}

/* The old and the new pools are held together for a moment. Doubling is quickest; a large table
 * grows by less, so that it can still use nearly half of the budget. */
static size_t next_capacity(const struct rm_task *task, const struct rm_block_table *table) {
    const struct rm_device_info *device = rm_task_device(task);
    bool is_small = rm_table_bytes(table) < device->budget_bytes / 16;
    size_t wanted = table->capacity + table->capacity / (is_small ? 1 : 8);
    size_t most = RM_MIN(RM_MAX_BLOCKS, device->max_buffer_bytes / rm_pool_bytes(RM_POOL_VOXELS));
    return RM_MIN(wanted, most);
}

bool rm_table_grow(struct rm_task *task, struct rm_block_table *table) {
    size_t capacity = next_capacity(task, table);
    if (capacity <= table->capacity)
        return rm_fail(task, RM_FULL,
                       "the scene has reached the %zu blocks that this device can hold for one; "
                       "start another scene, or use a larger voxel_size",
                       table->capacity);
    struct rm_block_table larger = without_pools(task, table->count, capacity);
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++) {
        if (!table->pools[pool])
            continue;
        make_pool(task, &larger, pool, table->count);
        rm_copy(task, table->pools[pool], 0, larger.pools[pool], 0,
                table->count * rm_pool_bytes(pool));
    }
    bool grown = rm_table_index(task, &larger);
    rm_table_close(grown ? table : &larger);
    if (grown)
        *table = larger;
    return grown;
}

bool rm_table_shorten(struct rm_task *task, struct rm_block_table *table, size_t count) {
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        if (table->pools[pool])
            zero_blocks(task, table, pool, count, table->count);
    table->count = count;
    return rm_table_index(task, table);
}

static void copy_blocks(struct rm_task *task, const struct rm_block_table *table,
                        enum rm_block_pool pool, const struct rm_buffer *sources, size_t first,
                        size_t count, const struct rm_buffer *targets, struct rm_buffer *to) {
    RM_LAUNCH(task, "fusion_copy_blocks", rm_fusion_items(count << word_shifts[pool]),
              RM_BUFFER(table->pools[pool]), RM_BUFFER(sources), RM_INT(first), RM_INT(count),
              RM_INT(word_shifts[pool]), RM_BUFFER(targets), RM_BUFFER(to));
}

/* The last blocks that stay move into the places of the first that go. */
bool rm_table_drop(struct rm_task *task, struct rm_block_table *table,
                   const struct rm_buffer *values, uint32_t limit) {
    struct rm_array fetched;
    uint32_t *from = rm_alloc(task, table->count, sizeof *from);
    uint32_t *to = rm_alloc(task, table->count, sizeof *to);
    rm_fetch(task, values, RM_UINT32, RM_SHAPE(table->count), &fetched);
    if (!rm_finish(task))
        return false;
    const uint32_t *value = fetched.data;
    size_t kept = 0, moves = 0;
    for (size_t i = 0; i < table->count; i++)
        kept += value[i] > limit;
    if (kept == table->count)
        return true;
    for (size_t block = kept, hole = 0; block < table->count; block++) {
        if (value[block] <= limit)
            continue;
        while (value[hole] > limit)
            hole++;
        from[moves] = (uint32_t)block;
        to[moves++] = (uint32_t)hole++;
    }
    struct rm_buffer *sources = rm_upload(task, from, moves, sizeof *from);
    struct rm_buffer *targets = rm_upload(task, to, moves, sizeof *to);
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        if (table->pools[pool])
            copy_blocks(task, table, pool, sources, 0, moves, targets, table->pools[pool]);
    return rm_table_shorten(task, table, kept);
}

struct ranked_block {
    uint64_t morton, key;
    uint32_t block;
};

static int by_morton(const void *left, const void *right) {
    const struct ranked_block *a = left, *b = right;
    return (a->morton > b->morton) - (a->morton < b->morton);
}

/* Puts two zeros after each of a coordinate's bits, by halves. */
static uint64_t spaced_bits(uint64_t key, int axis) {
    uint64_t bits = key >> FUSION_KEY_BITS * axis & ((1U << FUSION_KEY_BITS) - 1);
    bits = (bits | bits << 32) & 0x001f00000000ffff;
    bits = (bits | bits << 16) & 0x001f0000ff0000ff;
    bits = (bits | bits << 8) & 0x100f00f00f00f00f;
    bits = (bits | bits << 4) & 0x10c30c30c30c30c3;
    return (bits | bits << 2) & 0x1249249249249249;
}

static uint64_t morton_code(uint64_t key) {
    return spaced_bits(key, 0) | spaced_bits(key, 1) << 1 | spaced_bits(key, 2) << 2;
}

bool rm_table_list(struct rm_task *task, const struct rm_block_table *table,
                   struct rm_block_list *list) {
    *list = (struct rm_block_list){.count = table->count};
    list->keys = rm_alloc(task, table->count, sizeof *list->keys);
    list->blocks = rm_alloc(task, table->count, sizeof *list->blocks);
    rm_read(task, table->pools[RM_POOL_KEYS], 0, list->keys, table->count * sizeof *list->keys);
    if (!rm_finish(task))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        list->blocks[i] = (uint32_t)i;
        for (int axis = 0; axis < 3; axis++) {
            int32_t block = rm_key_block(list->keys[i], axis);
            list->low[axis] = i ? RM_MIN(list->low[axis], block) : block;
            list->high[axis] = i ? RM_MAX(list->high[axis], block + 1) : block + 1;
        }
    }
    return true;
}

bool rm_sort_blocks(struct rm_task *task, struct rm_block_list *list) {
    struct ranked_block *ranked = rm_alloc(task, list->count, sizeof *ranked);
    if (!rm_ok(task))
        return false;
    for (size_t i = 0; i < list->count; i++)
        ranked[i] =
            (struct ranked_block){morton_code(list->keys[i]), list->keys[i], list->blocks[i]};
    qsort(ranked, list->count, sizeof *ranked, by_morton);
    for (size_t i = 0; i < list->count; i++) {
        list->keys[i] = ranked[i].key;
        list->blocks[i] = ranked[i].block;
    }
    rm_free(task, ranked);
    return true;
}

static void *gathered(struct rm_task *task, const struct rm_block_table *table,
                      enum rm_block_pool pool, const struct rm_buffer *order) {
    size_t count = table->count, bytes = rm_pool_bytes(pool);
    char *blocks = rm_alloc(task, count, bytes);
    struct rm_buffer *slice = rm_scratch(task, RM_MIN(count, GATHER_BLOCKS), bytes);
    for (size_t first = 0; first < count && rm_ok(task); first += GATHER_BLOCKS) {
        size_t length = RM_MIN(count - first, GATHER_BLOCKS);
        copy_blocks(task, table, pool, order, first, length, NULL, slice);
        rm_read(task, slice, 0, blocks + first * bytes, length * bytes);
        if (rm_checkpoint(task, 0))
            rm_release_pages(blocks + first * bytes, length * bytes);
    }
    return blocks;
}

bool rm_table_save(struct rm_task *task, const struct rm_block_table *table,
                   struct rm_blocks *blocks) {
    struct rm_block_list order;
    if (!rm_table_list(task, table, &order) || !rm_sort_blocks(task, &order))
        return false;
    struct rm_buffer *sorted = rm_upload(task, order.blocks, table->count, sizeof(uint32_t));
    *blocks = (struct rm_blocks){table->count, {[RM_POOL_KEYS] = order.keys}};
    for (int pool = RM_POOL_KEYS + 1; pool < RM_BLOCK_POOLS; pool++)
        if (table->pools[pool])
            blocks->pools[pool] = gathered(task, table, pool, sorted);
    return rm_finish(task);
}
