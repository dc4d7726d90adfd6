/* A truncated signed distance field in hashed blocks of 8 x 8 x 8 voxels, resident on a device.
 * Voxel (i, j, k) is centred on (i + 0.5, j + 0.5, k + 0.5) voxel sizes in the world. */
#ifndef RM_FUSION_MAP_H
#define RM_FUSION_MAP_H

#include "compute/fusion/depth.h"

/* A voxel's index must fit 31 bits. */
#define RM_MAX_BLOCKS (((size_t)1 << 22) - 1)
/* The longest ray, in voxels. */
#define RM_MAX_SIGHT 200000

struct rm_map {
    double voxel_size, truncation; /* metres */
    double origin[3];              /* the block of the world that keys count from */
    size_t block_count, block_capacity;
    struct rm_buffer *slots, *keys, *voxels;
    struct rm_buffer *colors; /* NULL until a frame has a picture */
    struct rm_buffer *listed_slots;
    uint32_t visits;
    uint32_t version;        /* counts the changes */
    uint32_t oldest_version; /* that the changes since are known of */
    bool damaged;            /* by a change that failed halfway */
};

/* The grid around a point of the world. */
struct rm_map_place {
    struct fusion_grid grid;
    struct rm_mat4 grid_from_world;
};

#define RM_MAP_ARGUMENTS(map, place)                                                               \
    RM_BUFFER((map)->slots), RM_BUFFER((map)->voxels), RM_VALUE((place)->grid)

/* Blocks in host memory, in the order of rm_map_order. */
struct rm_blocks {
    double origin[3];
    size_t count;
    uint64_t *keys;
    uint32_t *voxels;
    uint8_t *colors; /* or NULL */
};

/* Fills in an empty map. Close it even on failure. */
bool rm_map_open(struct rm_task *task, struct rm_map *map,
                 const struct rm_scene_settings *settings);
/* Replaces an open map's contents. Keys must be distinct. After a failure, only close it. */
bool rm_map_load(struct rm_task *task, struct rm_map *map, const struct rm_blocks *blocks);
/* Fills in a map with a copy of another. Close it even on failure. */
bool rm_map_clone(struct rm_task *task, struct rm_map *map, const struct rm_map *original);
void rm_map_close(struct rm_map *map);
size_t rm_map_bytes(const struct rm_map *map);
bool rm_map_save(struct rm_task *task, const struct rm_map *map, struct rm_blocks *blocks);

/* Empties the map and marks it all as changed. It keeps its memory and its origin. */
bool rm_map_clear(struct rm_task *task, struct rm_map *map);
/* Makes a request for the changes since any earlier version get the whole mesh. A copy that was
 * changed apart from its original needs this last of all, as does the original once it catches up:
 * the two give the same versions to different contents. */
void rm_map_mark_all_changed(struct rm_map *map);

/* Makes keys count from the block that holds the point. For an empty map. */
void rm_map_centre(struct rm_map *map, struct rm_vec3 point);
/* Whether block keys can address all that a camera there may see. */
bool rm_map_reaches(const struct rm_map *map, struct rm_vec3 point);
double rm_map_reach(const struct rm_map *map); /* metres from the origin */
/* For a point out of reach, the grid is anchored at the nearest block within reach. */
struct rm_map_place rm_map_place(const struct rm_map *map, struct rm_vec3 point);

struct rm_block_order {
    uint64_t *keys;
    uint32_t *blocks;
    struct rm_vec3 low, high; /* the world's box around them all; zero for an empty map */
};

/* The blocks by their coordinates, in Morton order. */
bool rm_map_order(struct rm_task *task, const struct rm_map *map, struct rm_block_order *order);

struct rm_integration {
    struct rm_depth_frame *frame;
    const struct rm_buffer *picture; /* RGB at the sensor's size, or NULL */
    struct rm_mat4 world_from_camera;
    struct kernel_twist sweep; /* the camera's motion from the first row to the last */
    double max_weight;
    size_t frame_number;
    double frames; /* that the image stands for: 1, or more for a keyframe */
    double time;   /* seconds */
    /* The rule of version 1's logs: a voxel is a running mean, whatever contradicts it. */
    bool averages_only;
};

/* Fuses a frame, growing as needed, and reads its report. Out of memory, it changes nothing. */
bool rm_map_fuse(struct rm_task *task, struct rm_map *map,
                 const struct rm_integration *integration);

#endif
