#include "compute/realism/solid.h"

#include <stdlib.h>
#include <string.h>

#define LEAF_TRIANGLES 4
#define GRID ((double)(1 << REALISM_GRID_BITS))

static bool measure(struct rm_task *task, struct rm_triangles given, const char *what,
                    struct rm_solid *solid) {
    struct rm_vec3 low = **given.corners, high = low;
    for (size_t i = 0; i < 3 * given.count; i++) {
        struct rm_vec3 at = given.corners[i / 3][i % 3];
        if (!(fabs(at.x) + fabs(at.y) + fabs(at.z) < 1e12))
            return rm_fail(task, RM_INVALID, "%s has a corner at (%g, %g, %g), which is no place",
                           what, at.x, at.y, at.z);
        low = (struct rm_vec3){RM_MIN(low.x, at.x), RM_MIN(low.y, at.y), RM_MIN(low.z, at.z)};
        high = (struct rm_vec3){RM_MAX(high.x, at.x), RM_MAX(high.y, at.y), RM_MAX(high.z, at.z)};
    }
    struct rm_vec3 size = rm_vec3_subtract(high, low);
    solid->center = rm_vec3_scale(rm_vec3_add(low, high), 0.5);
    solid->radius = rm_vec3_length(size) / 2;
    return RM_MIN(size.x, RM_MIN(size.y, size.z)) > 1e-9 ||
           rm_fail(task, RM_INVALID, "%s is flat, and so open: only a closed mesh has an inside",
                   what);
}

/* The grid joins corners that differ only by rounding, as at the seam of a sphere. */
static void snap(const struct rm_solid *solid, struct rm_vec3 given, float corner[3]) {
    struct rm_vec3 at = rm_vec3_scale(rm_vec3_subtract(given, solid->center), GRID / solid->radius);
    const double steps[3] = {at.x, at.y, at.z};
    for (int axis = 0; axis < 3; axis++)
        corner[axis] = (float)((double)lrint(steps[axis]) / GRID);
}

static uint64_t hash_of(const float corner[3], uint64_t bits) {
    for (int axis = 0; axis < 3; axis++) {
        bits = (bits + (uint64_t)(int64_t)(corner[axis] * GRID)) * 0x9E3779B97F4A7C15U;
        bits ^= bits >> 29;
    }
    return bits;
}

/* Whether each edge, and each triangle, is run as often one way as the other. */
struct cancelling {
    bool edges, triangles;
};

/* A term changes sign with its direction, so the terms cancel then, and otherwise only by a chance
 * near 2^-60. */
static struct cancelling what_cancels(const struct rm_solid *solid) {
    uint64_t edges = 0, triangles = 0;
    for (size_t i = 0; i < solid->triangle_count; i++) {
        uint64_t first[3], second[3];
        for (int k = 0; k < 3; k++) {
            first[k] = hash_of(solid->triangles[i].corners[k], 0x243F6A8885A308D3U);
            second[k] = hash_of(solid->triangles[i].corners[k], 0x13198A2E03707344U);
        }
        uint64_t around = 0, either_way = 0;
        for (int k = 0; k < 3; k++) {
            around += first[k] * second[(k + 1) % 3] - first[(k + 1) % 3] * second[k];
            either_way += first[k] ^ second[k];
        }
        edges += around;
        triangles += around * either_way;
    }
    return (struct cancelling){edges == 0, triangles == 0};
}

struct edge {
    float ends[2][3];
};

static int compare_corners(const void *a, const void *b) {
    return memcmp(a, b, sizeof(float[3]));
}

static int compare_edges(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct edge));
}

/* Fails if an edge has an odd number of triangles. */
static bool check_closed(struct rm_task *task, const struct rm_solid *solid, const char *what) {
    struct edge *edges = rm_alloc(task, 3 * solid->triangle_count, sizeof *edges);
    if (!edges)
        return false;
    size_t count = 0, open = 0;
    for (size_t i = 0; i < 3 * solid->triangle_count; i++) {
        const float *from = solid->triangles[i / 3].corners[i % 3];
        const float *to = solid->triangles[i / 3].corners[(i + 1) % 3];
        int order = compare_corners(from, to);
        memcpy(edges[count].ends[order > 0], from, sizeof(float[3]));
        memcpy(edges[count].ends[order <= 0], to, sizeof(float[3]));
        count += order != 0;
    }
    qsort(edges, count, sizeof *edges, compare_edges);
    struct rm_vec3 example = {0};
    for (size_t i = 0; i < count; i++)
        if (i + 1 < count && !compare_edges(&edges[i], &edges[i + 1]))
            i++;
        else if (!open++)
            example =
                (struct rm_vec3){edges[i].ends[0][0], edges[i].ends[0][1], edges[i].ends[0][2]};
    rm_free(task, edges);
    example = rm_vec3_add(solid->center, rm_vec3_scale(example, solid->radius));
    return !open || rm_fail(task, RM_INVALID,
                            "%s is open: %zu edges have a triangle on one side only, or an odd "
                            "number of them, one at "
                            "(%.3f, %.3f, %.3f). Only a closed mesh has an inside: fill its holes, "
                            "remove repeated triangles, and merge its nearby vertices",
                            what, open, example.x, example.y, example.z);
}

/* Three times the centroid's coordinate. */
static float place_of(const struct realism_triangle *triangle, int axis) {
    return triangle->corners[0][axis] + triangle->corners[1][axis] + triangle->corners[2][axis];
}

/* Parts the triangles halfway along the axis in which they are most spread. Gives how many come
 * first. Corners are on a grid, so no tree is over about 100 deep. */
static size_t part_in_two(struct realism_triangle *triangles, size_t count) {
    float low[3] = {3, 3, 3}, high[3] = {-3, -3, -3};
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < 3; axis++) {
            float place = place_of(&triangles[i], axis);
            low[axis] = RM_MIN(low[axis], place);
            high[axis] = RM_MAX(high[axis], place);
        }
    int widest = high[1] - low[1] > high[0] - low[0];
    widest = high[2] - low[2] > high[widest] - low[widest] ? 2 : widest;
    float middle = (low[widest] + high[widest]) / 2;
    size_t before = 0;
    for (size_t i = 0; i < count; i++) {
        struct realism_triangle triangle = triangles[i];
        triangles[i] = triangles[before];
        triangles[before] = triangle;
        before += place_of(&triangle, widest) < middle;
    }
    return before ? before : count / 2;
}

static void enclose(struct realism_node *node, const float *low, const float *high) {
    for (int axis = 0; axis < 3; axis++) {
        node->low[axis] = RM_MIN(node->low[axis], low[axis]);
        node->high[axis] = RM_MAX(node->high[axis], high[axis]);
    }
}

/* The share of rays that meet a box is in proportion to this. */
static double surface_of(const struct realism_node *node) {
    double x = node->high[0] - node->low[0], y = node->high[1] - node->low[1],
           z = node->high[2] - node->low[2];
    return x * y + y * z + z * x;
}

static const struct realism_node *add_tree(struct rm_solid *solid, size_t first, size_t count) {
    struct realism_node *node = &solid->nodes[solid->node_count++];
    *node = (struct realism_node){{1, 1, 1}, {-1, -1, -1}, .first_triangle = (uint32_t)first};
    struct realism_triangle *triangles = solid->triangles + first;
    if (count <= LEAF_TRIANGLES) {
        node->triangles = (uint32_t)count;
        for (size_t i = 0; i < 3 * count; i++)
            enclose(node, triangles[i / 3].corners[i % 3], triangles[i / 3].corners[i % 3]);
        solid->tests_a_ray += (double)count * surface_of(node);
    } else {
        size_t before = part_in_two(triangles, count);
        const struct realism_node *one = add_tree(solid, first, before);
        const struct realism_node *other = add_tree(solid, first + before, count - before);
        enclose(node, one->low, one->high);
        enclose(node, other->low, other->high);
    }
    node->after = (uint32_t)solid->node_count;
    return node;
}

bool rm_solid_make(struct rm_task *task, struct rm_triangles given, const char *what,
                   struct rm_solid *solid) {
    if (!given.count)
        return rm_fail(task, RM_INVALID, "%s has no triangles", what);
    *solid = (struct rm_solid){rm_alloc(task, given.count, sizeof *solid->triangles),
                               rm_alloc(task, 2 * given.count, sizeof *solid->nodes),
                               .triangle_count = given.count};
    if (!rm_ok(task) || !measure(task, given, what, solid))
        return false;
    for (size_t i = 0; i < 3 * given.count; i++)
        snap(solid, given.corners[i / 3][i % 3], solid->triangles[i / 3].corners[i % 3]);
    struct cancelling cancelling = what_cancels(solid);
    if (cancelling.triangles)
        return rm_fail(task, RM_INVALID,
                       "%s encloses nothing, since each triangle has a copy that faces the other "
                       "way: export it without two-sided faces",
                       what);
    solid->is_oriented = cancelling.edges;
    if (!solid->is_oriented && !check_closed(task, solid, what))
        return false;
    double surface = surface_of(add_tree(solid, 0, given.count));
    solid->tests_a_ray /= RM_MAX(surface, 1 / GRID);
    return solid->tests_a_ray <= RM_SOLID_MAX_TESTS ||
           rm_fail(task, RM_INVALID,
                   "%s has so many long or overlapping triangles that a ray passes near %.0f of "
                   "them, past the limit of %d: remesh or decimate it",
                   what, solid->tests_a_ray, RM_SOLID_MAX_TESTS);
}
