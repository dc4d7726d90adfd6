/* The distance from each cell to the nearest vertex of the mesh, wherever that lies. The vertices
 * come in Morton order, so runs of them are the leaves of a binary tree of boxes that needs no
 * sorting: node n has the children 2n and 2n + 1, and the leaves start at `leaf_count`. */
#include "kernels/fusion/map.h"

/* Makes nodes `first` to 2 * first - 1, one level of the tree. */
kernel void fusion_boxes(global const float *vertices, int vertex_count, int leaf_count, int first,
                         global float4 *boxes) {
    int node = first + get_global_id(0);
    if (node >= 2 * first)
        return;
    float3 low = 1e18f, high = -1e18f;
    if (first == leaf_count) {
        int start = (node - first) * FUSION_LEAF_POINTS;
        for (int i = start; i < min(vertex_count, start + FUSION_LEAF_POINTS); i++) {
            low = min(low, vload3(i, vertices));
            high = max(high, vload3(i, vertices));
        }
    } else {
        low = min(boxes[4 * node].xyz, boxes[4 * node + 2].xyz);
        high = max(boxes[4 * node + 1].xyz, boxes[4 * node + 3].xyz);
    }
    boxes[2 * node] = (float4)(low, 0);
    boxes[2 * node + 1] = (float4)(high, 0);
}

INLINE float squared_gap(float3 a, float3 b) {
    return inner(a - b, a - b);
}

INLINE float squared_box_gap(global const float4 *boxes, int node, float3 point) {
    float3 low = boxes[2 * node].xyz, high = boxes[2 * node + 1].xyz;
    return squared_gap(point, point < low ? low : point > high ? high : point);
}

/* The nearest vertex within `reach`, or -1. A good `guess` prunes most of the tree. */
INLINE int nearest_vertex(global const float *vertices, int vertex_count,
                          global const float4 *boxes, int leaf_count, float3 point, float reach,
                          int guess) {
    float best = guess < 0 ? INFINITY : squared_gap(point, vload3(guess, vertices));
    int nearest = best < reach * reach ? guess : -1, waiting[32], count = 0;
    best = min(best, reach * reach);
    for (int node = 1;;) {
        if (node < leaf_count) {
            float left = squared_box_gap(boxes, 2 * node, point);
            float right = squared_box_gap(boxes, 2 * node + 1, point);
            node = 2 * node + (right < left);
            if (left < best && right < best)
                waiting[count++] = node ^ 1;
            if (left < best || right < best)
                continue;
        } else {
            int start = (node - leaf_count) * FUSION_LEAF_POINTS;
            for (int i = start; i < min(vertex_count, start + FUSION_LEAF_POINTS); i++) {
                float gap = squared_gap(point, vload3(i, vertices));
                nearest = gap < best ? i : nearest;
                best = gap < best ? gap : best;
            }
        }
        do {
            if (count == 0)
                return nearest;
            node = waiting[--count];
        } while (squared_box_gap(boxes, node, point) >= best);
    }
}

/* A vertex stands for a disc of surface that reaches halfway to its neighbours. */
INLINE float disc_distance(float3 offset, float3 normal) {
    float height = inner(offset, normal);
    float beside = max(sqrt(max(inner(offset, offset) - height * height, 0.0f)) - 0.6f, 0.0f);
    return sqrt(height * height + beside * beside);
}

/* Rows `first_row` onwards of the field, in metres; NaN where unseen. */
kernel void fusion_esdf(MAP_ARGUMENTS, SPACE_ARGUMENTS, global const float *vertices,
                        global const float *normals, int vertex_count, global const float4 *boxes,
                        int leaf_count, struct fusion_field field, int first_row, int row_count,
                        global float *distances, global uchar *observed) {
    int runs = (field.size[0] + FUSION_ESDF_RUN - 1) / FUSION_ESDF_RUN;
    int row = get_global_id(0) / runs, start = get_global_id(0) % runs * FUSION_ESDF_RUN;
    if (row >= row_count)
        return;
    int y = (first_row + row) % field.size[1], z = (first_row + row) / field.size[1];
    struct cursor map = NEW_CURSOR;
    struct space_cursor free_space = NEW_SPACE_CURSOR;
    int nearest = -1;
    for (int x = start; x < min(field.size[0], start + FUSION_ESDF_RUN); x++) {
        float3 point = vload3(0, field.first) + (float3)(x, y, z) * field.spacing;
        int voxel = voxel_at(&map, find_voxel(&map, floored(point + 0.5f)));
        float4 sample;
        bool seen = is_seen(voxel) || is_in_free_cell(&free_space, floored(point + 0.5f));
        float distance = NAN;
        if (seen) {
            nearest = nearest_vertex(vertices, vertex_count, boxes, leaf_count, point,
                                     field.max_distance, nearest);
            distance = nearest < 0 ? field.max_distance
                                   : disc_distance(point - vload3(nearest, vertices),
                                                   vload3(nearest, normals));
            if (is_seen(voxel) &&
                (sample_field(&map, point, &sample) ? sample.w : (short)voxel) < 0)
                distance = -min(distance, grid.truncation + 1);
        }
        distances[row * field.size[0] + x] = distance * grid.voxel_size;
        observed[row * field.size[0] + x] = seen;
    }
}
