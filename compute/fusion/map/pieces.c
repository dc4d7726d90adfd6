#include "compute/fusion/map/pieces.h"

#include <string.h>

#define DROPPED (-1)

/* Union-find, in which a piece's root is its first vertex. */
static int32_t root_of(int32_t *parents, int32_t vertex) {
    while (parents[vertex] != vertex)
        vertex = parents[vertex] = parents[parents[vertex]];
    return vertex;
}

static void join(int32_t *parents, int32_t a, int32_t b) {
    a = root_of(parents, a);
    b = root_of(parents, b);
    parents[RM_MAX(a, b)] = RM_MIN(a, b);
}

static struct rm_vec3 vertex_at(const struct rm_array *vertices, size_t index) {
    if (vertices->dtype == RM_FLOAT64)
        return ((const struct rm_vec3 *)vertices->data)[index];
    const float *at = (const float *)vertices->data + 3 * index;
    return (struct rm_vec3){at[0], at[1], at[2]};
}

static double triangle_area(const struct rm_array *vertices, const int32_t corners[3]) {
    struct rm_vec3 first = vertex_at(vertices, corners[0]);
    return rm_vec3_length(rm_vec3_cross(rm_vec3_subtract(vertex_at(vertices, corners[1]), first),
                                        rm_vec3_subtract(vertex_at(vertices, corners[2]), first))) /
           2;
}

static void keep_vertices(const int32_t *numbers, struct rm_array *part) {
    size_t bytes = 3 * rm_dtype_size(part->dtype), kept = 0;
    char *rows = part->data;
    for (size_t i = 0; i < part->shape.size[0]; i++)
        if (numbers[i] != DROPPED)
            memmove(rows + kept++ * bytes, rows + i * bytes, bytes);
    part->shape.size[0] = kept;
}

static void keep_triangles(const int32_t *numbers, struct rm_array *triangles) {
    int32_t *corners = triangles->data;
    size_t kept = 0;
    for (size_t i = 0; i < 3 * triangles->shape.size[0]; i++)
        if (numbers[corners[i]] != DROPPED)
            corners[kept++] = numbers[corners[i]];
    triangles->shape.size[0] = kept / 3;
}

bool rm_drop_small_pieces(struct rm_task *task, double min_area,
                          struct rm_array parts[RM_MESH_PARTS], struct rm_pieces *pieces) {
    int32_t count = (int32_t)parts[RM_VERTICES].shape.size[0], kept = 0;
    int32_t *parents = rm_alloc(task, count, sizeof *parents);
    int32_t *numbers = rm_alloc(task, count, sizeof *numbers);
    double *areas = rm_alloc_zeroed(task, count, sizeof *areas);
    if (!rm_ok(task))
        return false;
    for (int32_t i = 0; i < count; i++)
        parents[i] = i;
    const int32_t *first = parts[RM_TRIANGLES].data;
    const int32_t *end = first + 3 * parts[RM_TRIANGLES].shape.size[0];
    for (const int32_t *corners = first; corners < end; corners += 3) {
        join(parents, corners[0], corners[1]);
        join(parents, corners[0], corners[2]);
    }
    for (const int32_t *corners = first; corners < end; corners += 3)
        areas[root_of(parents, corners[0])] += triangle_area(&parts[RM_VERTICES], corners);
    *pieces = (struct rm_pieces){0};
    for (int32_t i = 0; i < count; i++) {
        bool stays = areas[root_of(parents, i)] >= min_area;
        numbers[i] = stays ? kept++ : DROPPED;
        *(stays ? &pieces->kept : &pieces->dropped) += parents[i] == i;
    }
    for (int part = 0; part < RM_MESH_PARTS; part++)
        if (parts[part].data)
            (part == RM_TRIANGLES ? keep_triangles : keep_vertices)(numbers, &parts[part]);
    return rm_may_go_on(task);
}
