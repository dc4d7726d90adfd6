/* A scene's map in a snapshot or an export: the arrays origin, keys, voxels and, if any, colors. */
#include "api/fusion/binding.h"

#include <stdlib.h>
#include <string.h>

static bool damaged(struct rm_task *task, const char *what) {
    return rm_fail(task, RM_INVALID, "the saved scene is damaged, in its %s", what);
}

static int by_key(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool check_keys(struct rm_task *task, const struct rm_blocks *blocks) {
    uint64_t *keys = rm_alloc(task, blocks->count, sizeof *keys);
    if (!keys)
        return false;
    memcpy(keys, blocks->keys, blocks->count * sizeof *keys);
    qsort(keys, blocks->count, sizeof *keys, by_key);
    for (size_t i = 0; i < blocks->count; i++)
        if (keys[i] >> 3 * FUSION_KEY_BITS || (i && keys[i] == keys[i - 1]))
            return damaged(task, "keys");
    return blocks->count <= RM_MAX_BLOCKS || damaged(task, "number of blocks");
}

bool fusion_load_map(struct rm_task *task, const struct api_bundle *saved,
                     const struct rm_scene_settings *settings, struct rm_map *map) {
    (void)settings;
    if (!saved->count)
        return rm_ok(task);
    const struct rm_array *keys = api_bundle_find(saved, "keys");
    struct rm_blocks blocks = {.count = keys ? rm_shape_count(&keys->shape) : 0};
    size_t voxels = blocks.count * FUSION_BLOCK_VOXELS;
    blocks.keys = (void *)api_bundle_expect(task, saved, "keys", RM_UINT64, blocks.count);
    blocks.voxels = (void *)api_bundle_expect(task, saved, "voxels", RM_UINT32, voxels);
    if (api_bundle_find(saved, "colors"))
        blocks.colors = (void *)api_bundle_expect(task, saved, "colors", RM_UINT8, 4 * voxels);
    const double *origin = api_bundle_expect(task, saved, "origin", RM_FLOAT64, 3);
    for (int axis = 0; origin && axis < 3; axis++) {
        if (!(fabs(origin[axis]) < 1e12) || origin[axis] != floor(origin[axis]))
            return damaged(task, "origin");
        blocks.origin[axis] = origin[axis];
    }
    return check_keys(task, &blocks) && rm_map_load(task, map, &blocks);
}

bool fusion_save_map(struct rm_task *task, const struct rm_map *map, struct api_bundle *saved) {
    struct rm_blocks blocks;
    double *origin = api_bundle_add(task, saved, "origin", RM_FLOAT64, RM_SHAPE(3));
    if (!origin || !rm_map_save(task, map, &blocks))
        return false;
    memcpy(origin, blocks.origin, sizeof blocks.origin);
    api_bundle_attach(task, saved, "keys",
                      (struct rm_array){RM_UINT64, RM_SHAPE(blocks.count), blocks.keys});
    api_bundle_attach(task, saved, "voxels",
                      (struct rm_array){RM_UINT32, RM_SHAPE(blocks.count, 8, 8, 8), blocks.voxels});
    if (blocks.colors)
        api_bundle_attach(
            task, saved, "colors",
            (struct rm_array){RM_UINT8, RM_SHAPE(blocks.count, 8, 8, 8, 4), blocks.colors});
    return rm_ok(task);
}

bool fusion_describe_map(const struct rm_map *map, json_t *description) {
    return json_object_update_new(
               description,
               json_pack("{s:I, s:I, s:b}", "blocks", (json_int_t)map->block_count, "device_bytes",
                         (json_int_t)rm_map_bytes(map), "colored", map->colors != NULL)) == 0;
}
