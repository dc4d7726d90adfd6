/* Reading the map: an open-addressed table of blocks, at most half full. Distances are in voxels.
 */
#include "kernels/fusion/camera.h"
#include "kernels/fusion/map_types.h"

#define KEY_MASK ((1 << FUSION_KEY_BITS) - 1)

/* `block` counts from the anchor. */
INLINE ulong block_key(const struct fusion_grid *grid, int3 block) {
    int3 anchor = (int3)(grid->anchor[0], grid->anchor[1], grid->anchor[2]);
    int3 biased = (block + anchor + FUSION_KEY_BIAS) & KEY_MASK;
    return (ulong)biased.z << 2 * FUSION_KEY_BITS | (ulong)biased.y << FUSION_KEY_BITS | biased.x;
}

INLINE int3 first_voxel(const struct fusion_grid *grid, ulong key) {
    int3 anchor = (int3)(grid->anchor[0], grid->anchor[1], grid->anchor[2]);
    int3 biased =
        (int3)((int)key, (int)(key >> FUSION_KEY_BITS), (int)(key >> 2 * FUSION_KEY_BITS));
    return ((biased & KEY_MASK) - FUSION_KEY_BIAS - anchor) * 8;
}

INLINE uint home_slot(ulong key, uint slot_mask) {
    key *= 0x9E3779B97F4A7C15UL;
    return (uint)((key ^ key >> 29) * 0xBF58476D1CE4E5B9UL >> 32) & slot_mask;
}

INLINE int3 floored(float3 point) {
    int3 cut = convert_int3(point);
    return cut + (convert_float3(cut) > point);
}

INLINE int place_in_block(int3 voxel) {
    return (voxel.z & 7) << 6 | (voxel.y & 7) << 3 | (voxel.x & 7);
}

INLINE int3 voxel_in_block(int place) {
    return (int3)(place & 7, place >> 3 & 7, place >> 6 & 7);
}

INLINE int3 cube_corner(int corner) {
    return (int3)(corner & 1, corner >> 1 & 1, corner >> 2);
}

/* Remembers the last block, since neighbouring reads mostly share one. */
struct cursor {
    global const struct fusion_slot *slots;
    global const int *voxels;
    struct fusion_grid grid;
    ulong key;
    int block;
};

#define MAP_ARGUMENTS                                                                              \
    global const struct fusion_slot *slots, global const int *voxels, struct fusion_grid grid
#define NEW_CURSOR                                                                                 \
    { slots, voxels, grid, FUSION_NO_KEY, -1 }

INLINE int find_block(const struct cursor *map, ulong key) {
    for (uint at = home_slot(key, map->grid.slot_mask);; at = (at + 1) & map->grid.slot_mask) {
        struct fusion_slot slot = map->slots[at];
        if (slot.key == key || slot.key == FUSION_NO_KEY)
            return slot.block; /* -1 in an empty slot */
    }
}

/* The voxel's index in the pool, or a negative number. */
INLINE int find_voxel(struct cursor *map, int3 voxel) {
    ulong key = block_key(&map->grid, voxel >> 3);
    if (key != map->key) {
        map->key = key;
        map->block = find_block(map, key);
    }
    return map->block * FUSION_BLOCK_VOXELS + place_in_block(voxel);
}

INLINE int voxel_at(const struct cursor *map, int index) {
    return index < 0 ? 0 : map->voxels[index];
}

INLINE bool is_seen(int voxel) {
    return (uint)voxel > 0xffff;
}

INLINE float distance_of(const struct cursor *map, int voxel) {
    return (short)voxel * (map->grid.truncation * (1.0f / FUSION_DISTANCE_STEPS));
}

/* Free space, whose cells are lives. */
struct space_cursor {
    struct cursor blocks;
    global const uchar *cells;
    int3 offset;
    int shift;
};

#define SPACE_ARGUMENTS                                                                            \
    global const struct fusion_slot *space_slots, global const uchar *cells,                       \
        struct fusion_space space
#define NEW_SPACE_CURSOR                                                                           \
    { {space_slots, 0, space.grid, FUSION_NO_KEY, -1}, cells, vload3(0, space.offset), space.shift }

/* Whether the voxel's cell was seen through. Where the voxel itself was seen, it knows better. */
INLINE bool is_in_free_cell(struct space_cursor *space, int3 voxel) {
    int index = find_voxel(&space->blocks, (voxel + space->offset) >> space->shift);
    return index >= 0 && space->cells[index];
}

/* The indices of a cube's eight voxels, with one search for each block that it reaches into. */
INLINE void find_cube(struct cursor *map, int3 low, int indices[8]) {
    indices[0] = find_voxel(map, low);
    int leaves = ((low.x & 7) == 7) | ((low.y & 7) == 7) << 1 | ((low.z & 7) == 7) << 2;
#pragma unroll
    for (int corner = 1; corner < 8; corner++) {
        int3 voxel = low + cube_corner(corner);
        int stays = corner & ~leaves;
        if (stays & 1)
            indices[corner] = indices[corner & 6] + 1;
        else if (stays & 2)
            indices[corner] = indices[corner & 5] + 8;
        else if (stays & 4)
            indices[corner] = indices[corner & 3] + 64;
        else
            indices[corner] =
                find_block(map, block_key(&map->grid, voxel >> 3)) * FUSION_BLOCK_VOXELS +
                place_in_block(voxel);
    }
}

/* False unless all eight were seen. */
INLINE bool load_cube(struct cursor *map, int3 low, float distances[8]) {
    int indices[8];
    find_cube(map, low, indices);
    bool seen = true;
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        int voxel = voxel_at(map, indices[corner]);
        seen &= is_seen(voxel);
        distances[corner] = distance_of(map, voxel);
    }
    return seen;
}

/* The trilinear field's gradient and value. False next to unseen voxels. */
INLINE bool sample_field(struct cursor *map, float3 point, float4 *field) {
    int3 low = floored(point);
    float3 t = point - convert_float3(low);
    float d[8];
    bool seen = load_cube(map, low, d);
    float4 left = (float4)(d[0], d[2], d[4], d[6]);
    float4 along_x = (float4)(d[1], d[3], d[5], d[7]) - left, square = left + along_x * t.x;
    float2 along_y = square.odd - square.even, line = square.even + along_y * t.y;
    float2 line_x = along_x.even + (along_x.odd - along_x.even) * t.y;
    float4 bottom = (float4)(line_x.x, along_y.x, 0, line.x);
    float4 top = (float4)(line_x.y, along_y.y, 0, line.y);
    *field = bottom + (top - bottom) * t.z;
    field->z = line.y - line.x;
    return seen;
}

INLINE float corner_share(float3 t, int corner) {
    return (corner & 1 ? t.x : 1 - t.x) * (corner & 2 ? t.y : 1 - t.y) *
           (corner & 4 ? t.z : 1 - t.z);
}

/* Central differences, or one-sided ones beside an unseen voxel. */
INLINE float3 voxel_gradient(struct cursor *map, int3 voxel) {
    int index = find_voxel(map, voxel), centre = voxel_at(map, index);
    int inside[3] = {voxel.x & 7, voxel.y & 7, voxel.z & 7};
    float slopes[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        int3 step = cube_corner(1 << axis);
        int stride = 1 << 3 * axis;
        int before = voxel_at(map, inside[axis] ? index - stride : find_voxel(map, voxel - step));
        int after =
            voxel_at(map, inside[axis] < 7 ? index + stride : find_voxel(map, voxel + step));
        float rise = distance_of(map, is_seen(after) ? after : centre) -
                     distance_of(map, is_seen(before) ? before : centre);
        slopes[axis] = is_seen(after) && is_seen(before) ? rise / 2 : rise;
    }
    return (float3)(slopes[0], slopes[1], slopes[2]);
}

/* Unlike the trilinear field's own gradient, this one is continuous from cube to cube. */
INLINE float3 smooth_gradient(struct cursor *map, int3 low, float3 t) {
    float3 gradient = 0;
    for (int corner = 0; corner < 8; corner++)
        if (corner_share(t, corner) > 0)
            gradient += corner_share(t, corner) * voxel_gradient(map, low + cube_corner(corner));
    return gradient;
}

#define UNPAINTED 200.0f

INLINE uchar3 sample_color(struct cursor *map, global const uchar4 *colors, int3 low, float3 t) {
    float4 sum = 0;
    for (int corner = 0; corner < 8 && colors; corner++) {
        int index = find_voxel(map, low + cube_corner(corner));
        if (index >= 0 && colors[index].w)
            sum += corner_share(t, corner) * (float4)(convert_float3(colors[index].xyz), 1);
    }
    return convert_uchar3(sum.w > 0 ? sum.xyz / sum.w + 0.5f : (float3)(UNPAINTED));
}
