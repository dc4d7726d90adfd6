#include "compute/fusion/map.h"

#include <string.h>

#define REACH_BLOCKS (FUSION_KEY_BIAS - (1 << 16))
/* Blocks are dropped at every so many versions, once they have held nothing for as many. */
#define PRUNING_VERSIONS 256

static const struct rm_map_history no_history = {.tick = -INFINITY};

/* Cells so large that a frame clears at most a few hundred thousand. Where max_depth is far beyond
 * the scene's scale they stay smaller, and free space ends before max_depth. */
static int cell_shift(const struct rm_scene_settings *settings) {
    double scale = fmax(settings->depth.typical_depth / 64, settings->truncation);
    double side = fmin(settings->depth.max_depth / 128, scale);
    return (int)fmax(ceil(log2(side / settings->voxel_size) - 1e-6), 0);
}

bool rm_map_open(struct rm_task *task, struct rm_map *map,
                 const struct rm_scene_settings *settings) {
    *map = (struct rm_map){.voxel_size = settings->voxel_size,
                           .truncation = settings->truncation,
                           .decay = settings->decay,
                           .cell_shift = cell_shift(settings)};
    return rm_map_load(task, map, &(struct rm_map_contents){.history = no_history});
}

bool rm_map_load(struct rm_task *task, struct rm_map *map, const struct rm_map_contents *contents) {
    rm_map_close(map);
    memcpy(map->origin, contents->origin, sizeof map->origin);
    map->history = contents->history;
    unsigned keys = 1U << RM_POOL_KEYS, lives = 1U << RM_POOL_LIVES;
    unsigned voxels = 1U << RM_POOL_VOXELS | 1U << RM_POOL_DOUBTS | 1U << RM_POOL_STAMPS;
    return rm_table_open(task, &map->surface, keys | voxels | (map->decay > 0 ? lives : 0),
                         &contents->surface) &&
           rm_table_open(task, &map->space, keys | lives, &contents->space);
}

bool rm_map_clone(struct rm_task *task, struct rm_map *map, const struct rm_map *original) {
    *map = *original;
    rm_table_clone(task, &map->surface, &original->surface);
    rm_table_clone(task, &map->space, &original->space);
    return rm_finish(task);
}

void rm_map_retire(struct rm_task *task, const struct rm_map *map) {
    const struct rm_block_table *tables[] = {&map->surface, &map->space};
    for (size_t i = 0; i < RM_COUNT(tables); i++) {
        rm_buffer_retire(task, tables[i]->slots);
        rm_buffer_retire(task, tables[i]->listed_slots);
        for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
            rm_buffer_retire(task, tables[i]->pools[pool]);
    }
}

void rm_map_close(struct rm_map *map) {
    rm_table_close(&map->surface);
    rm_table_close(&map->space);
}

size_t rm_map_bytes(const struct rm_map *map) {
    return rm_table_bytes(&map->surface) + rm_table_bytes(&map->space);
}

bool rm_map_save(struct rm_task *task, const struct rm_map *map, struct rm_map_contents *contents) {
    memcpy(contents->origin, map->origin, sizeof map->origin);
    contents->history = map->history;
    return rm_table_save(task, &map->surface, &contents->surface) &&
           rm_table_save(task, &map->space, &contents->space);
}

bool rm_map_clear(struct rm_task *task, struct rm_map *map) {
    uint32_t version = map->history.version;
    map->history = no_history;
    map->history.version = version;
    rm_map_mark_all_changed(map);
    map->damaged =
        !(rm_table_shorten(task, &map->surface, 0) && rm_table_shorten(task, &map->space, 0));
    return rm_ok(task);
}

void rm_map_mark_all_changed(struct rm_map *map) {
    map->history.oldest_version = ++map->history.version;
}

struct rm_buffer *rm_map_spread(struct rm_task *task, const struct rm_map *map,
                                const struct rm_buffer *values, uint32_t limit) {
    struct rm_map_place place = rm_map_place(map, rm_map_corner(map, (int32_t[3]){0}, 0));
    size_t count = map->surface.count;
    struct rm_buffer *greatest = rm_scratch(task, count, sizeof(uint32_t));
    rm_fill(task, greatest, 0, count * sizeof(uint32_t), 0);
    RM_LAUNCH(task, "fusion_spread", rm_fusion_items(count), RM_MAP_ARGUMENTS(map, &place),
              RM_BUFFER(map->surface.pools[RM_POOL_KEYS]), RM_INT(count), RM_BUFFER(values),
              RM_UINT(limit), RM_BUFFER(greatest));
    return greatest;
}

static struct rm_buffer *last_use(struct rm_task *task, const struct rm_block_table *table) {
    struct rm_buffer *versions = rm_scratch(task, table->count, sizeof(uint32_t));
    RM_LAUNCH(task, "fusion_last_use", rm_fusion_items(table->count),
              RM_BUFFER(table->pools[RM_POOL_VOXELS]), RM_BUFFER(table->pools[RM_POOL_STAMPS]),
              RM_BUFFER(table->pools[RM_POOL_LIVES]), RM_INT(table->count), RM_BUFFER(versions));
    return versions;
}

/* A dropped block can no longer tell a caller that its mesh went, so `oldest_version` moves on. */
bool rm_map_prune(struct rm_task *task, struct rm_map *map) {
    struct rm_map_history *history = &map->history;
    if (history->version % PRUNING_VERSIONS || history->version <= PRUNING_VERSIONS)
        return rm_ok(task);
    uint32_t old = history->version - PRUNING_VERSIONS;
    size_t count = map->surface.count;
    struct rm_mark mark = rm_mark_of(task);
    rm_table_drop(task, &map->surface, rm_map_spread(task, map, last_use(task, &map->surface), old),
                  old);
    rm_table_drop(task, &map->space, last_use(task, &map->space), old);
    if (map->surface.count < count)
        history->oldest_version = RM_MAX(history->oldest_version, old);
    map->damaged = !rm_release_since(task, mark);
    return rm_ok(task);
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
    struct rm_map_place place = {.grid = {.slot_mask = rm_table_slot_mask(&map->surface),
                                          .voxel_size = map->voxel_size,
                                          .truncation = map->truncation / map->voxel_size},
                                 .grid_from_world = rm_mat4_identity()};
    int side = 1 << map->cell_shift;
    place.space = (struct fusion_space){.grid = {.slot_mask = rm_table_slot_mask(&map->space),
                                                 .voxel_size = map->voxel_size * side,
                                                 .truncation = place.grid.truncation / (float)side},
                                        .shift = map->cell_shift};
    const double at[3] = {point.x, point.y, point.z};
    for (int axis = 0; axis < 3; axis++) {
        double anchor = block_of(map, at[axis]) - map->origin[axis];
        anchor = fmin(fmax(anchor, -REACH_BLOCKS), REACH_BLOCKS);
        place.grid.anchor[axis] = (int32_t)anchor;
        place.space.grid.anchor[axis] = (int32_t)floor(anchor / side);
        place.space.offset[axis] =
            8 * (place.grid.anchor[axis] - side * place.space.grid.anchor[axis]);
        place.grid_from_world.m[axis][axis] = 1 / map->voxel_size;
        place.grid_from_world.m[axis][3] = -0.5 - 8 * (map->origin[axis] + anchor);
    }
    return place;
}

struct rm_vec3 rm_map_corner(const struct rm_map *map, const int32_t block[3], int shift) {
    double at[3];
    for (int axis = 0; axis < 3; axis++)
        at[axis] = (map->origin[axis] + ldexp(block[axis], shift)) * 8 * map->voxel_size;
    return (struct rm_vec3){at[0], at[1], at[2]};
}
