/* Marching cubes in three passes over a list of blocks, an item a slab. A voxel owns the cube and
 * the three edges that start at it, so each vertex is made once. The passes' own arrays follow the
 * list, and `places` has each of the pool's blocks' place in it, or -1. */
#include "kernels/fusion/map.h"

#define SLAB_ARGUMENTS                                                                             \
    MAP_ARGUMENTS, global const ulong *keys, global const int *blocks, int slab_count

/* Of a slab's first voxel, in the pool. */
INLINE int slab_index(global const int *blocks, int slab) {
    return blocks[slab / FUSION_BLOCK_SLABS] * FUSION_BLOCK_VOXELS +
           slab % FUSION_BLOCK_SLABS * FUSION_SLAB_VOXELS;
}

INLINE int3 slab_voxel(const struct fusion_grid *grid, global const ulong *keys, int index) {
    return first_voxel(grid, keys[index / FUSION_BLOCK_VOXELS]) + voxel_in_block(index);
}

/* From a voxel's index in the pool to that in the list. Either is negative if it has none. */
INLINE int listed_index(global const int *places, int index) {
    return index < 0 ? -1
                     : places[index / FUSION_BLOCK_VOXELS] * FUSION_BLOCK_VOXELS +
                           index % FUSION_BLOCK_VOXELS;
}

/* Where free space borders the unseen space behind an object, the field jumps, but there is no
 * surface. */
INLINE bool leaps(const float distances[8], float truncation) {
    bool found = false;
#pragma unroll
    for (int corner = 0; corner < 8; corner++)
#pragma unroll
        for (int axis = 1; axis < 8; axis *= 2)
            found |= fabs(distances[corner] - distances[corner | axis]) > 1.5f * truncation;
    return found;
}

/* The mean weight of a cube's corners that are not far from every surface, in weight steps. */
INLINE float cube_weight(struct cursor *map, int3 low) {
    int indices[8], sum = 0, count = 0;
    find_cube(map, low, indices);
    for (int corner = 0; corner < 8; corner++) {
        int voxel = map->voxels[indices[corner]];
        bool is_near = (short)voxel < FUSION_DISTANCE_STEPS;
        sum += is_near ? (uint)voxel >> 16 : 0;
        count += is_near;
    }
    return (float)sum / count;
}

/* A cube's case has a bit for each corner behind the surface. It is 0 if it makes no triangles, as
 * in the blocks whose `versions`, if there are any, are 0. */
kernel void fusion_classify(SLAB_ARGUMENTS, global const uint *versions, struct fusion_box bounds,
                            float min_weight, global uchar *cases) {
    int slab = get_global_id(0);
    if (slab >= slab_count)
        return;
    struct cursor map = NEW_CURSOR;
    int first = slab_index(blocks, slab);
    if (versions && !versions[first / FUSION_BLOCK_VOXELS]) {
        for (int i = 0; i < FUSION_SLAB_VOXELS / 16; i++)
            vstore16((uchar16)0, i, cases + slab * FUSION_SLAB_VOXELS);
        return;
    }
    for (int i = 0; i < FUSION_SLAB_VOXELS; i++) {
        int index = first + i, behind = 0;
        int3 low = slab_voxel(&grid, keys, index);
        float3 point = convert_float3(low);
        float distances[8];
        if (is_seen(voxels[index]) && load_cube(&map, low, distances))
#pragma unroll
            for (int corner = 0; corner < 8; corner++)
                behind |= (distances[corner] < 0) << corner;
        bool meshed = behind && behind != 255 && !leaps(distances, grid.truncation) &&
                      all(point >= vload3(0, bounds.low) && point + 1 <= vload3(0, bounds.high)) &&
                      (min_weight == 0 || cube_weight(&map, low) >= min_weight);
        cases[slab * FUSION_SLAB_VOXELS + i] = meshed ? behind : 0;
    }
}

/* A bit for each of a voxel's edges that one of the four cubes around it puts a vertex on. */
INLINE int cut_edges(struct cursor *map, global const int *places, global const uchar *cases,
                     int3 voxel) {
    int indices[8], edges = 0;
    find_cube(map, voxel - 1, indices);
#pragma unroll
    for (int corner = 0; corner < 7; corner++) {
        int at = listed_index(places, indices[7 - corner]), behind = at < 0 ? 0 : cases[at];
#pragma unroll
        for (int axis = 1; axis < 8; axis *= 2)
            edges |= (behind >> corner ^ behind >> (corner | axis)) & 1 ? axis : 0;
    }
    return edges;
}

/* A voxel's mark is 8 times the vertices before it in its slab, plus its cut edges. */
kernel void fusion_count(SLAB_ARGUMENTS, global const int *places, global const uchar *cases,
                         global const struct fusion_cube *cubes, global ushort *marks,
                         global struct fusion_slab *slabs) {
    int slab = get_global_id(0);
    if (slab >= slab_count)
        return;
    struct cursor map = NEW_CURSOR;
    struct fusion_slab counts = {0, 0};
    int first = slab_index(blocks, slab);
    for (int i = 0; i < FUSION_SLAB_VOXELS; i++) {
        int index = first + i, at = slab * FUSION_SLAB_VOXELS + i;
        int edges = is_seen(voxels[index])
                        ? cut_edges(&map, places, cases, slab_voxel(&grid, keys, index))
                        : 0;
        marks[at] = counts.vertices << 3 | edges;
        counts.vertices += popcount(edges);
        counts.triangles += cubes[cases[at]].triangle_count;
    }
    slabs[slab] = counts;
}

INLINE uint vertex_number(global const ushort *marks, global const struct fusion_slab *slabs,
                          int index, int axis) {
    int mark = marks[index];
    return slabs[index / FUSION_SLAB_VOXELS].vertices + (mark >> 3) +
           popcount(mark & ((1 << axis) - 1));
}

/* Vertices are `placement` times their place on the grid. Any output may be null. */
kernel void fusion_emit(SLAB_ARGUMENTS, global const int *places, global const uchar *cases,
                        global const struct fusion_cube *cubes, global const ushort *marks,
                        global const struct fusion_slab *slabs, global const uchar4 *voxel_colors,
                        struct kernel_affine placement, global float *vertices,
                        global float *normals, global uchar *colors, global int *triangles) {
    int slab = get_global_id(0);
    if (slab >= slab_count)
        return;
    struct cursor map = NEW_CURSOR;
    int first = slab_index(blocks, slab);
    size_t written = 3 * (size_t)slabs[slab].triangles;
    for (int i = 0; i < FUSION_SLAB_VOXELS; i++) {
        int index = first + i, at = slab * FUSION_SLAB_VOXELS + i;
        int3 voxel = slab_voxel(&grid, keys, index);
        for (int axis = 0; axis < 3; axis++) {
            if (!(marks[at] >> axis & 1))
                continue;
            int3 step = cube_corner(1 << axis);
            float here = (short)voxels[index],
                  there = (short)voxels[find_voxel(&map, voxel + step)];
            /* Off the ends, so that no triangle collapses where a voxel is exactly 0. */
            float3 t = convert_float3(step) * clamp(here / (here - there), 0.002f, 0.998f);
            uint number = vertex_number(marks, slabs, at, axis);
            if (vertices)
                vstore3(affine_point(&placement, convert_float3(voxel) + t), number, vertices);
            if (normals) {
                float3 gradient = smooth_gradient(&map, voxel, t);
                vstore3(unit(any(gradient != 0) ? gradient : t * (there - here)), number, normals);
            }
            if (colors)
                vstore3(sample_color(&map, voxel_colors, voxel, t), number, colors);
        }
        global const struct fusion_cube *cube = cubes + cases[at];
        for (int k = 0; k < 3 * cube->triangle_count && triangles; k++) {
            int owner =
                listed_index(places, find_voxel(&map, voxel + cube_corner(cube->edges[k] >> 2)));
            triangles[written++] = vertex_number(marks, slabs, owner, cube->edges[k] & 3);
        }
    }
}
