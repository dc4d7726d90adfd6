/* A scene's map in a snapshot or an export: `origin`, `map_history`, and an array for each pool of
 * its two tables. Version 0.1.0 wrote only origin, keys, voxels and colors. */
#include "api/fusion/binding.h"

#include <stdlib.h>
#include <string.h>

struct saved_pool {
    const char *name;
    enum rm_block_pool pool;
    enum rm_dtype dtype;
    bool required;
    struct rm_shape block; /* the shape of one */
};

#define CUBE                                                                                       \
    {                                                                                              \
        3, {                                                                                       \
            8, 8, 8                                                                                \
        }                                                                                          \
    }

static const struct saved_pool surface_pools[] = {
    {"keys", RM_POOL_KEYS, RM_UINT64, true, {0}},
    {"voxels", RM_POOL_VOXELS, RM_UINT32, true, CUBE},
    {"colors", RM_POOL_COLORS, RM_UINT8, false, {4, {8, 8, 8, 4}}},
    {"doubts",
     RM_POOL_DOUBTS,
     RM_UINT32,
     false,
     {1, {FUSION_BLOCK_VOXELS / FUSION_DOUBTS_PER_WORD}}},
    {"lives", RM_POOL_LIVES, RM_UINT8, false, CUBE},
    {"stamps", RM_POOL_STAMPS, RM_UINT32, false, {0}},
    {0}};
static const struct saved_pool space_pools[] = {
    {"space_keys", RM_POOL_KEYS, RM_UINT64, true, {0}},
    {"space_lives", RM_POOL_LIVES, RM_UINT8, true, CUBE},
    {0}};

/* The float64 numbers of `map_history`. */
enum { VERSION, OLDEST_VERSION, TICK, MISFIT, LAST_POSE, HISTORY_NUMBERS = LAST_POSE + 16 };

static bool damaged(struct rm_task *task, const char *what) {
    return rm_fail(task, RM_INVALID, "the saved scene is damaged, in its %s", what);
}

static size_t length_of(const struct api_bundle *saved, const char *name) {
    const struct rm_array *array = api_bundle_find(saved, name);
    return array ? rm_shape_count(&array->shape) : 0;
}

static int by_key(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool check_keys(struct rm_task *task, const char *name, const struct rm_blocks *blocks) {
    uint64_t *keys = rm_alloc(task, blocks->count, sizeof *keys);
    if (!keys || !blocks->pools[RM_POOL_KEYS])
        return false;
    memcpy(keys, blocks->pools[RM_POOL_KEYS], blocks->count * sizeof *keys);
    qsort(keys, blocks->count, sizeof *keys, by_key);
    for (size_t i = 0; i < blocks->count; i++)
        if (keys[i] >> 3 * FUSION_KEY_BITS || (i && keys[i] == keys[i - 1]))
            return damaged(task, name);
    return blocks->count <= RM_MAX_BLOCKS || damaged(task, "number of blocks");
}

static bool read_table(struct rm_task *task, const struct api_bundle *saved,
                       const struct saved_pool *pools, struct rm_blocks *blocks) {
    blocks->count = length_of(saved, pools->name);
    for (const struct saved_pool *row = pools; row->name; row++)
        if (row->required || api_bundle_find(saved, row->name))
            blocks->pools[row->pool] = (void *)api_bundle_expect(
                task, saved, row->name, row->dtype,
                blocks->count * rm_pool_bytes(row->pool) / rm_dtype_size(row->dtype));
    return check_keys(task, pools->name, blocks);
}

static bool read_origin(struct rm_task *task, const struct api_bundle *saved, double origin[3]) {
    const double *numbers = api_bundle_expect(task, saved, "origin", RM_FLOAT64, 3);
    for (int axis = 0; numbers && axis < 3; axis++) {
        if (!(fabs(numbers[axis]) < 1e12) || numbers[axis] != floor(numbers[axis]))
            return damaged(task, "origin");
        origin[axis] = numbers[axis];
    }
    return rm_ok(task);
}

static bool read_history(struct rm_task *task, const struct api_bundle *saved,
                         struct rm_map_history *history) {
    const double *numbers =
        api_bundle_expect(task, saved, "map_history", RM_FLOAT64, HISTORY_NUMBERS);
    if (!numbers)
        return false;
    bool is_sound = numbers[OLDEST_VERSION] >= 0 && numbers[OLDEST_VERSION] <= numbers[VERSION] &&
                    numbers[VERSION] <= UINT32_MAX && numbers[TICK] < INFINITY &&
                    numbers[MISFIT] >= 0;
    for (int i = MISFIT; i < HISTORY_NUMBERS; i++)
        is_sound &= isfinite(numbers[i]);
    if (!is_sound)
        return damaged(task, "map_history");
    *history = (struct rm_map_history){.version = (uint32_t)numbers[VERSION],
                                       .oldest_version = (uint32_t)numbers[OLDEST_VERSION],
                                       .tick = numbers[TICK],
                                       .misfit = numbers[MISFIT]};
    memcpy(history->last_pose.m, numbers + LAST_POSE, sizeof history->last_pose);
    return true;
}

/* Version 0.1.0 kept no free space. Its `records` are rows that start with the top of a frame's
 * pose, its `keyframes` are numbers of frames, and each of its `thumbnails` has the nearest depth
 * of a keyframe's tiles, in 65535ths of max_depth. */
enum {
    OLD_RECORD_NUMBERS = 28,
    OLD_COLUMNS = 64,
    OLD_ROWS = 48,
    OLD_TILES = OLD_COLUMNS * OLD_ROWS
};

static bool see_through_thumbnail(struct rm_task *task, const struct rm_scene_settings *settings,
                                  const double *record, const uint16_t *thumbnail,
                                  struct rm_map *map) {
    struct rm_mark mark = rm_mark_of(task);
    struct rm_depth_settings tiles = settings->depth;
    struct rm_sensor grid = rm_depth_camera(&tiles);
    tiles.camera = rm_sensor_resized(&grid, OLD_COLUMNS, OLD_ROWS);
    tiles.downsample = 1;
    tiles.depth_scale = UINT16_MAX / tiles.max_depth;
    struct rm_depth_frame frame;
    struct rm_integration integration = {.frame = &frame,
                                         .world_from_camera = rm_mat4_identity(),
                                         .averages_only = true,
                                         .space_only = true};
    memcpy(integration.world_from_camera.m, record, 12 * sizeof *record);
    if (rm_mat4_rigid_fault(&integration.world_from_camera) ||
        !rm_map_reaches(map, rm_mat4_column(&integration.world_from_camera, 3)))
        return damaged(task, "keyframes");
    if (rm_depth_convert(task, &tiles, rm_upload(task, thumbnail, OLD_TILES, sizeof *thumbnail),
                         RM_UINT16, &frame))
        rm_map_fuse(task, map, &integration);
    return rm_release_since(task, mark);
}

static bool upgrade(struct rm_task *task, const struct api_bundle *saved,
                    const struct rm_scene_settings *settings, struct rm_map *map) {
    size_t frames = length_of(saved, "records") / OLD_RECORD_NUMBERS;
    size_t count = length_of(saved, "keyframes");
    const double *records =
        api_bundle_expect(task, saved, "records", RM_FLOAT64, frames * OLD_RECORD_NUMBERS);
    const uint32_t *keyframes = api_bundle_expect(task, saved, "keyframes", RM_UINT32, count);
    const uint16_t *thumbnails =
        api_bundle_expect(task, saved, "thumbnails", RM_UINT16, count * OLD_TILES);
    for (size_t i = 0; i < count && rm_ok(task); i++)
        if (keyframes[i] >= frames)
            damaged(task, "keyframes");
        else
            see_through_thumbnail(task, settings,
                                  records + (size_t)keyframes[i] * OLD_RECORD_NUMBERS,
                                  thumbnails + i * OLD_TILES, map);
    rm_map_mark_all_changed(map);
    return rm_ok(task);
}

bool fusion_load_map(struct rm_task *task, const struct api_bundle *saved,
                     const struct rm_scene_settings *settings, struct rm_map *map) {
    if (!saved->count)
        return rm_ok(task);
    struct rm_map_contents contents = {.history = map->history};
    if (!read_table(task, saved, surface_pools, &contents.surface) ||
        !read_origin(task, saved, contents.origin))
        return false;
    if (!api_bundle_find(saved, "map_history"))
        return rm_map_load(task, map, &contents) && upgrade(task, saved, settings, map);
    return read_history(task, saved, &contents.history) &&
           read_table(task, saved, space_pools, &contents.space) &&
           rm_map_load(task, map, &contents);
}

static bool attach_table(struct rm_task *task, const struct saved_pool *pools,
                         const struct rm_blocks *blocks, struct api_bundle *saved) {
    for (const struct saved_pool *row = pools; row->name; row++) {
        struct rm_shape shape = {row->block.rank + 1, {blocks->count}};
        memcpy(shape.size + 1, row->block.size, row->block.rank * sizeof *shape.size);
        if (blocks->pools[row->pool])
            api_bundle_attach(task, saved, row->name,
                              (struct rm_array){row->dtype, shape, blocks->pools[row->pool]});
    }
    return rm_ok(task);
}

bool fusion_save_map(struct rm_task *task, const struct rm_map *map, struct api_bundle *saved) {
    struct rm_map_contents contents;
    double *origin = api_bundle_add(task, saved, "origin", RM_FLOAT64, RM_SHAPE(3));
    double *numbers =
        api_bundle_add(task, saved, "map_history", RM_FLOAT64, RM_SHAPE(HISTORY_NUMBERS));
    if (!numbers || !rm_map_save(task, map, &contents))
        return false;
    const struct rm_map_history *history = &contents.history;
    memcpy(origin, contents.origin, sizeof contents.origin);
    numbers[VERSION] = history->version;
    numbers[OLDEST_VERSION] = history->oldest_version;
    numbers[TICK] = history->tick;
    numbers[MISFIT] = history->misfit;
    memcpy(numbers + LAST_POSE, history->last_pose.m, sizeof history->last_pose);
    return attach_table(task, surface_pools, &contents.surface, saved) &&
           attach_table(task, space_pools, &contents.space, saved);
}

bool fusion_describe_map(const struct rm_map *map, json_t *description) {
    json_t *own = json_pack("{s:I, s:I, s:f, s:I, s:b}", "blocks", (json_int_t)map->surface.count,
                            "free_blocks", (json_int_t)map->space.count, "free_cell_size",
                            ldexp(map->voxel_size, map->cell_shift), "device_bytes",
                            (json_int_t)rm_map_bytes(map), "colored", rm_map_colors(map) != NULL);
    return json_object_update_new(description, own) == 0;
}
