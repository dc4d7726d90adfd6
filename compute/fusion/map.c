#include "compute/fusion/map.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES (FUSION_BLOCK_VOXELS * sizeof(uint32_t))
#define FIRST_CAPACITY 512
#define REACH_BLOCKS (FUSION_KEY_BIAS - (1 << 16))
#define GATHER_BLOCKS 8192

static size_t slot_count(const struct rm_map *map) {
    return rm_buffer_size(map->slots) / sizeof(struct fusion_slot);
}

/* Rebuilds the table from the keys, which forgets any that an overflowing frame put in. */
static bool index_blocks(struct rm_task *task, const struct rm_map *map) {
    rm_fill(task, map->slots, 0, rm_buffer_size(map->slots), UINT32_MAX);
    RM_LAUNCH(task, "fusion_index", rm_fusion_items(map->block_count), RM_BUFFER(map->keys),
              RM_INT(map->block_count), RM_UINT(slot_count(map) - 1), RM_BUFFER(map->slots));
    return rm_finish(task);
}

/* Blocks past `block_count` are zeroed, so that a new one needs no clearing. */
static struct rm_buffer *new_pool(struct rm_task *task, size_t capacity, size_t block_count) {
    struct rm_buffer *pool = rm_buffer_new(task, capacity, BLOCK_BYTES);
    rm_fill(task, pool, block_count * BLOCK_BYTES, (capacity - block_count) * BLOCK_BYTES, 0);
    return pool;
}

static void allocate(struct rm_task *task, struct rm_map *map, size_t capacity, bool colored) {
    size_t slots = 4;
    while (slots < 4 * capacity)
        slots *= 2;
    map->block_capacity = capacity;
    map->voxels = new_pool(task, capacity, map->block_count);
    map->colors = colored ? new_pool(task, capacity, map->block_count) : NULL;
    map->slots = rm_buffer_new(task, slots, sizeof(struct fusion_slot));
    map->keys = rm_buffer_new(task, capacity, sizeof(uint64_t));
    map->listed_slots = rm_buffer_new(task, capacity, sizeof(uint32_t));
}

bool rm_map_open(struct rm_task *task, struct rm_map *map,
                 const struct rm_scene_settings *settings) {
    *map = (struct rm_map){.voxel_size = settings->voxel_size, .truncation = settings->truncation};
    return rm_map_load(task, map, &(struct rm_blocks){0});
}

bool rm_map_load(struct rm_task *task, struct rm_map *map, const struct rm_blocks *blocks) {
    rm_map_close(map);
    memcpy(map->origin, blocks->origin, sizeof map->origin);
    map->block_count = blocks->count;
    allocate(task, map, RM_MAX(blocks->count, FIRST_CAPACITY), blocks->colors);
    rm_write(task, map->keys, 0, blocks->keys, blocks->count * sizeof(uint64_t));
    rm_write(task, map->voxels, 0, blocks->voxels, blocks->count * BLOCK_BYTES);
    if (blocks->colors)
        rm_write(task, map->colors, 0, blocks->colors, blocks->count * BLOCK_BYTES);
    return index_blocks(task, map);
}

static struct rm_buffer *whole_clone(struct rm_task *task, const struct rm_buffer *buffer) {
    return rm_buffer_clone(task, buffer, rm_buffer_size(buffer));
}

bool rm_map_clone(struct rm_task *task, struct rm_map *map, const struct rm_map *original) {
    *map = *original;
    map->voxels = whole_clone(task, original->voxels);
    map->colors = whole_clone(task, original->colors);
    map->slots = whole_clone(task, original->slots);
    map->keys = whole_clone(task, original->keys);
    map->listed_slots = whole_clone(task, original->listed_slots);
    return rm_finish(task);
}

void rm_map_close(struct rm_map *map) {
    rm_buffer_free(map->slots);
    rm_buffer_free(map->keys);
    rm_buffer_free(map->voxels);
    rm_buffer_free(map->colors);
    rm_buffer_free(map->listed_slots);
}

size_t rm_map_bytes(const struct rm_map *map) {
    return rm_buffer_size(map->slots) + rm_buffer_size(map->keys) + rm_buffer_size(map->voxels) +
           rm_buffer_size(map->colors) + rm_buffer_size(map->listed_slots);
}

bool rm_map_clear(struct rm_task *task, struct rm_map *map) {
    rm_fill(task, map->voxels, 0, map->block_count * BLOCK_BYTES, 0);
    if (map->colors)
        rm_fill(task, map->colors, 0, map->block_count * BLOCK_BYTES, 0);
    map->block_count = 0;
    rm_map_mark_all_changed(map);
    map->damaged = !index_blocks(task, map);
    return rm_ok(task);
}

void rm_map_mark_all_changed(struct rm_map *map) {
    map->oldest_version = ++map->version;
}

/* The old and the new pool are held together for a moment. Doubling is quickest; a large map grows
 * by less, so that it can still use nearly half of the budget. */
static size_t next_capacity(const struct rm_task *task, const struct rm_map *map) {
    const struct rm_device_info *device = rm_task_device(task);
    bool is_small = rm_map_bytes(map) < device->budget_bytes / 16;
    size_t wanted = map->block_capacity + map->block_capacity / (is_small ? 1 : 8);
    size_t most = RM_MIN(RM_MAX_BLOCKS, device->max_buffer_bytes / BLOCK_BYTES);
    return RM_MIN(wanted, most);
}

static bool grow(struct rm_task *task, struct rm_map *map) {
    size_t capacity = next_capacity(task, map);
    if (capacity <= map->block_capacity)
        return rm_fail(task, RM_FULL,
                       "the scene has reached the %zu blocks that this device can hold for one; "
                       "start another scene, or use a larger voxel_size",
                       map->block_capacity);
    struct rm_map larger = *map;
    allocate(task, &larger, capacity, map->colors);
    rm_copy(task, map->keys, 0, larger.keys, 0, map->block_count * sizeof(uint64_t));
    rm_copy(task, map->voxels, 0, larger.voxels, 0, map->block_count * BLOCK_BYTES);
    if (map->colors)
        rm_copy(task, map->colors, 0, larger.colors, 0, map->block_count * BLOCK_BYTES);
    bool grown = index_blocks(task, &larger);
    rm_map_close(grown ? map : &larger);
    if (grown)
        *map = larger;
    return grown;
}

static double block_of(const struct rm_map *map, double coordinate) {
    return floor(coordinate / (8 * map->voxel_size));
}

void rm_map_centre(struct rm_map *map, struct rm_vec3 point) {
    map->origin[0] = block_of(map, point.x);
    map->origin[1] = block_of(map, point.y);
    map->origin[2] = block_of(map, point.z);
}

bool rm_map_reaches(const struct rm_map *map, struct rm_vec3 point) {
    return fabs(block_of(map, point.x) - map->origin[0]) <= REACH_BLOCKS &&
           fabs(block_of(map, point.y) - map->origin[1]) <= REACH_BLOCKS &&
           fabs(block_of(map, point.z) - map->origin[2]) <= REACH_BLOCKS;
}

double rm_map_reach(const struct rm_map *map) {
    return REACH_BLOCKS * 8 * map->voxel_size;
}

struct rm_map_place rm_map_place(const struct rm_map *map, struct rm_vec3 point) {
    struct rm_map_place place = {.grid = {.slot_mask = slot_count(map) - 1,
                                          .voxel_size = map->voxel_size,
                                          .truncation = map->truncation / map->voxel_size},
                                 .grid_from_world = rm_mat4_identity()};
    const double at[3] = {point.x, point.y, point.z};
    for (int axis = 0; axis < 3; axis++) {
        double anchor = block_of(map, at[axis]) - map->origin[axis];
        anchor = fmin(fmax(anchor, -REACH_BLOCKS), REACH_BLOCKS);
        place.grid.anchor[axis] = (int32_t)anchor;
        place.grid_from_world.m[axis][axis] = 1 / map->voxel_size;
        place.grid_from_world.m[axis][3] = -0.5 - 8 * (map->origin[axis] + anchor);
    }
    return place;
}

/* Rays two voxels apart at the greatest depth cross every block that holds much of the surface. */
static int pixel_stride(const struct rm_map *map, const struct rm_depth_frame *frame) {
    double focal = fmin(fabs(frame->camera.fx), fabs(frame->camera.fy));
    return (int)fmin(fmax(2 * map->voxel_size * focal / frame->settings->max_depth, 1), 8);
}

/* Lists the frame's blocks and, unless the pool overflows, updates them. */
static bool try_to_fuse(struct rm_task *task, struct rm_map *map,
                        const struct rm_integration *integration) {
    struct rm_depth_frame *frame = integration->frame;
    struct rm_map_place place =
        rm_map_place(map, rm_mat4_column(&integration->world_from_camera, 3));
    struct rm_mat4 forward =
        rm_mat4_multiply(&place.grid_from_world, &integration->world_from_camera);
    struct rm_mat4 backward = rm_mat4_inverse(&forward);
    struct kernel_affine grid_from_camera = rm_kernel_affine(&forward);
    struct kernel_affine camera_from_grid = rm_kernel_affine(&backward);
    struct kernel_sensor camera = rm_kernel_sensor(&frame->camera);
    struct fusion_visit visit = {.number = map->visits++,
                                 .block_count = map->block_count,
                                 .block_capacity = map->block_capacity,
                                 .pixel_stride = pixel_stride(map, frame),
                                 .phase = integration->frame_number * 11};
    RM_LAUNCH(task, "fusion_allocate",
              rm_grid2(rm_divide_up(frame->camera.width, visit.pixel_stride),
                       rm_divide_up(frame->camera.height, visit.pixel_stride), 8, 8),
              RM_BUFFER(frame->metres), RM_VALUE(camera), RM_VALUE(grid_from_camera),
              RM_VALUE(place.grid), RM_VALUE(integration->sweep), RM_VALUE(visit),
              RM_BUFFER(map->slots), RM_BUFFER(map->keys), RM_BUFFER(map->listed_slots),
              RM_BUFFER(frame->report));
    const struct rm_device_info *device = rm_task_device(task);
    struct rm_grid groups = rm_fusion_groups(task, 8 * (size_t)device->compute_units);
    RM_LAUNCH(task, "fusion_integrate", groups, RM_BUFFER(frame->metres), RM_VALUE(camera),
              RM_VALUE(camera_from_grid), RM_VALUE(place.grid), RM_VALUE(integration->sweep),
              RM_FLOAT(frame->settings->typical_depth),
              RM_FLOAT(integration->max_weight * FUSION_WEIGHT_STEPS), RM_BUFFER(map->slots),
              RM_BUFFER(map->listed_slots), RM_BUFFER(frame->report), RM_BUFFER(map->voxels));
    if (integration->picture) {
        struct kernel_sensor sensor = rm_kernel_sensor(&frame->settings->camera);
        RM_LAUNCH(task, "fusion_paint", groups, RM_BUFFER(frame->metres), RM_VALUE(camera),
                  RM_VALUE(camera_from_grid), RM_VALUE(place.grid), RM_BUFFER(integration->picture),
                  RM_VALUE(sensor), RM_BUFFER(map->slots), RM_BUFFER(map->listed_slots),
                  RM_BUFFER(frame->report), RM_BUFFER(map->colors));
    }
    return rm_depth_read_report(task, frame);
}

static bool fuse_and_grow(struct rm_task *task, struct rm_map *map,
                          const struct rm_integration *integration) {
    const struct fusion_report *report = integration->frame->reported;
    while (rm_ok(task)) {
        map->damaged = true;
        if (!try_to_fuse(task, map, integration) ||
            (report->overflowed && !index_blocks(task, map)))
            return false;
        map->damaged = false;
        if (!report->overflowed) {
            map->block_count += report->added_blocks;
            map->version++;
            return true;
        }
        grow(task, map);
        rm_fill(task, integration->frame->report, 0, offsetof(struct fusion_report, icp), 0);
    }
    return false;
}

bool rm_map_fuse(struct rm_task *task, struct rm_map *map,
                 const struct rm_integration *integration) {
    bool first_picture = integration->picture && !map->colors;
    if (first_picture)
        map->colors = new_pool(task, map->block_capacity, 0);
    if (fuse_and_grow(task, map, integration))
        return true;
    if (first_picture) {
        rm_buffer_retire(task, map->colors);
        map->colors = NULL;
    }
    return false;
}

static uint32_t key_part(uint64_t key, int axis) {
    return key >> FUSION_KEY_BITS * axis & ((1U << FUSION_KEY_BITS) - 1);
}

struct ranked_block {
    uint64_t morton, key;
    uint32_t block;
};

static int by_morton(const void *left, const void *right) {
    const struct ranked_block *a = left, *b = right;
    return (a->morton > b->morton) - (a->morton < b->morton);
}

static uint64_t morton_code(uint64_t key) {
    uint64_t code = 0;
    for (int bit = 0; bit < FUSION_KEY_BITS; bit++)
        for (int axis = 0; axis < 3; axis++)
            code |= (uint64_t)(key_part(key, axis) >> bit & 1) << (3 * bit + axis);
    return code;
}

static void find_extent(const struct rm_map *map, struct rm_block_order *order) {
    double low[3] = {0}, high[3] = {0}, size = 8 * map->voxel_size;
    for (size_t i = 0; i < map->block_count; i++)
        for (int axis = 0; axis < 3; axis++) {
            double block = map->origin[axis] + key_part(order->keys[i], axis) - FUSION_KEY_BIAS;
            low[axis] = i ? fmin(low[axis], block * size) : block * size;
            high[axis] = i ? fmax(high[axis], (block + 1) * size) : (block + 1) * size;
        }
    order->low = (struct rm_vec3){low[0], low[1], low[2]};
    order->high = (struct rm_vec3){high[0], high[1], high[2]};
}

bool rm_map_order(struct rm_task *task, const struct rm_map *map, struct rm_block_order *order) {
    size_t count = map->block_count;
    order->keys = rm_alloc(task, count, sizeof *order->keys);
    order->blocks = rm_alloc(task, count, sizeof *order->blocks);
    struct ranked_block *ranked = rm_alloc(task, count, sizeof *ranked);
    rm_read(task, map->keys, 0, order->keys, count * sizeof *order->keys);
    if (!rm_finish(task))
        return false;
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked_block){morton_code(order->keys[i]), order->keys[i], i};
    qsort(ranked, count, sizeof *ranked, by_morton);
    for (size_t i = 0; i < count; i++) {
        order->keys[i] = ranked[i].key;
        order->blocks[i] = ranked[i].block;
    }
    rm_free(task, ranked);
    find_extent(map, order);
    return true;
}

static void *gathered(struct rm_task *task, const struct rm_buffer *pool,
                      const struct rm_buffer *order, size_t count) {
    char *blocks = rm_alloc(task, count, BLOCK_BYTES);
    struct rm_buffer *slice = rm_scratch(task, RM_MIN(count, GATHER_BLOCKS), BLOCK_BYTES);
    for (size_t first = 0; first < count && rm_ok(task); first += GATHER_BLOCKS) {
        size_t length = RM_MIN(count - first, GATHER_BLOCKS);
        RM_LAUNCH(task, "fusion_gather", rm_fusion_items(length * FUSION_BLOCK_VOXELS),
                  RM_BUFFER(pool), RM_BUFFER(order), RM_INT(first), RM_INT(length),
                  RM_BUFFER(slice));
        rm_read(task, slice, 0, blocks + first * BLOCK_BYTES, length * BLOCK_BYTES);
        if (rm_checkpoint(task, 0))
            rm_release_pages(blocks + first * BLOCK_BYTES, length * BLOCK_BYTES);
    }
    return blocks;
}

bool rm_map_save(struct rm_task *task, const struct rm_map *map, struct rm_blocks *blocks) {
    struct rm_block_order order;
    if (!rm_map_order(task, map, &order))
        return false;
    struct rm_buffer *sorted = rm_upload(task, order.blocks, map->block_count, sizeof(uint32_t));
    *blocks = (struct rm_blocks){.count = map->block_count, .keys = order.keys};
    memcpy(blocks->origin, map->origin, sizeof map->origin);
    blocks->voxels = gathered(task, map->voxels, sorted, map->block_count);
    if (map->colors)
        blocks->colors = gathered(task, map->colors, sorted, map->block_count);
    return rm_finish(task);
}
