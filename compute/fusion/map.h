/* A truncated signed distance field in hashed blocks of 8 x 8 x 8 voxels near surfaces, and coarser
 * cells that say which other space is free, resident on a device. Voxel (i, j, k) is centred on
 * (i + 0.5, j + 0.5, k + 0.5) voxel sizes in the world.
 *
 * What a frame does depends only on what rm_map_save gives, so a map that is loaded again goes on
 * bit for bit alike. */
#ifndef RM_FUSION_MAP_H
#define RM_FUSION_MAP_H

#include "compute/fusion/depth.h"
#include "compute/fusion/map/table.h"

/* The longest ray, in voxels. */
#define RM_MAX_SIGHT 200000

/* What a map knows beside its blocks. */
struct rm_map_history {
    uint32_t version;         /* counts the changes */
    uint32_t oldest_version;  /* the earliest since which the changed blocks are known */
    double tick;              /* of decay, at the latest frame; -INFINITY before any */
    struct rm_mat4 last_pose; /* zeros before any frame */
    double misfit; /* the share of the last frame's readings by known surfaces that were off them */
};

struct rm_map {
    double voxel_size, truncation; /* metres */
    double decay;                  /* seconds after which what is not seen is forgotten, or 0 */
    int cell_shift;                /* a cell of free space is 2 to this power of voxels wide */
    double origin[3];              /* the block of the world that keys count from */
    struct rm_block_table surface; /* with colours once a frame had any, and lives if it decays */
    struct rm_block_table space;   /* keys and lives */
    struct rm_map_history history;
    uint32_t visits;
    bool damaged; /* by a change that failed halfway */
};

static inline const struct rm_buffer *rm_map_colors(const struct rm_map *map) {
    return map->surface.pools[RM_POOL_COLORS];
}

/* The grids around a point of the world. */
struct rm_map_place {
    struct fusion_grid grid;
    struct fusion_space space;
    struct rm_mat4 grid_from_world;
};

#define RM_MAP_ARGUMENTS(map, place)                                                               \
    RM_BUFFER((map)->surface.slots), RM_BUFFER((map)->surface.pools[RM_POOL_VOXELS]),              \
        RM_VALUE((place)->grid)
#define RM_SPACE_ARGUMENTS(map, place)                                                             \
    RM_BUFFER((map)->space.slots), RM_BUFFER((map)->space.pools[RM_POOL_LIVES]),                   \
        RM_VALUE((place)->space)

/* A map in host memory. Pools that it lacks load as zeros. */
struct rm_map_contents {
    double origin[3];
    struct rm_map_history history;
    struct rm_blocks surface, space;
};

/* Fills in an empty map. Close it even on failure. */
bool rm_map_open(struct rm_task *task, struct rm_map *map,
                 const struct rm_scene_settings *settings);
/* Replaces an open map's contents. Keys must be distinct. After a failure, only close it. */
bool rm_map_load(struct rm_task *task, struct rm_map *map, const struct rm_map_contents *contents);
/* Fills in a map with a copy of another. Close it even on failure. */
bool rm_map_clone(struct rm_task *task, struct rm_map *map, const struct rm_map *original);
void rm_map_close(struct rm_map *map);
/* In place of closing it: its memory goes with the task's scratch, and it can be read until then.
 */
void rm_map_retire(struct rm_task *task, const struct rm_map *map);
size_t rm_map_bytes(const struct rm_map *map);
bool rm_map_save(struct rm_task *task, const struct rm_map *map, struct rm_map_contents *contents);

/* Empties the map and marks it all as changed. It keeps its memory and its origin. */
bool rm_map_clear(struct rm_task *task, struct rm_map *map);
/* Makes a request for the changes since any earlier version get the whole mesh. A copy that was
 * changed apart from its original needs this last of all, as does the original once it catches up:
 * the two give the same versions to different contents. */
void rm_map_mark_all_changed(struct rm_map *map);
/* Scratch with the greatest of `values`, a uint32 a block, among each block and those around it; or
 * 0 where that is at most `limit`. */
struct rm_buffer *rm_map_spread(struct rm_task *task, const struct rm_map *map,
                                const struct rm_buffer *values, uint32_t limit);
/* At some versions, drops the blocks that have long held nothing. No mesh changes by it. */
bool rm_map_prune(struct rm_task *task, struct rm_map *map);

/* Makes keys count from the block that holds the point. For an empty map. */
void rm_map_centre(struct rm_map *map, struct rm_vec3 point);
/* Whether block keys can address all that a camera there may see. */
bool rm_map_reaches(const struct rm_map *map, struct rm_vec3 point);
double rm_map_reach(const struct rm_map *map); /* metres from the origin */
/* For a point out of reach, the grid is anchored at the nearest block within reach. */
struct rm_map_place rm_map_place(const struct rm_map *map, struct rm_vec3 point);
/* The world's point at the low corner of a block, whose side is 8 << shift voxels. */
struct rm_vec3 rm_map_corner(const struct rm_map *map, const int32_t block[3], int shift);

struct rm_integration {
    struct rm_depth_frame *frame;
    struct rm_mat4 world_from_camera;
    struct kernel_twist sweep; /* the camera's motion from the first row to the last */
    double max_weight;
    size_t frame_number;
    double frames; /* that the image stands for: 1, or more for a keyframe */
    double time;   /* seconds. One before the latest so far counts as that. */
    /* The rule of version 1's logs: a voxel is a running mean, whatever contradicts it. */
    bool averages_only;
    bool space_only; /* marks free space, and leaves the voxels and the version as they are */
};

/* Fuses a frame, growing as needed, and reads its report. Out of memory, it changes nothing. */
bool rm_map_fuse(struct rm_task *task, struct rm_map *map,
                 const struct rm_integration *integration);

#endif
