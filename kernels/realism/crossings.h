/* Where a ray crosses the surfaces of closed meshes, in order of depth.
 *
 * The test is watertight. Each corner is projected along the ray to whole numbers, the same ones
 * in every triangle that has it, and the rest is exact. A ray through an edge or a corner counts as
 * moved aside by a hair, so it crosses a closed surface as often inwards as outwards. */
#include "kernels/realism/types.h"

#define CROSSINGS_A_PASS 16

/* A ray that is searched passes within about 2 units of every corner, so products fit 64 bits. */
#define WHOLE_A_UNIT 0x1p28f

/* Far more than rounding can move a ray or a corner. */
#define BOX_ROOM 1e-5f

struct meshes {
    int count;
    global const struct realism_mesh *placed; /* in this view */
    global const struct realism_node *nodes;
    global const struct realism_triangle *triangles;
};

/* A crossing is one number, which sorts by depth and is unique: its depth, its mesh, its triangle
 * and its sense. It is never 0. */
INLINE ulong crossing_of(float depth, uint mesh, uint triangle, bool is_inwards) {
    uint bits = as_uint(depth), rank = bits >> 31 ? ~bits : bits | 1U << 31;
    return upsample(rank, (mesh << REALISM_TRIANGLE_BITS | triangle) << 1 | is_inwards);
}

INLINE float depth_of(ulong crossing) {
    uint rank = crossing >> 32;
    return as_float(rank >> 31 ? rank & INT_MAX : ~rank);
}

INLINE int mesh_of(ulong crossing) {
    return (uint)crossing >> (REALISM_TRIANGLE_BITS + 1);
}

INLINE int winding_of(ulong crossing) {
    return crossing & 1 ? 1 : -1;
}

INLINE float3 times_pixel(global const float matrix[3][3], float2 pixel) {
    return (float3)(matrix[0][0], matrix[1][0], matrix[2][0]) * pixel.x +
           (float3)(matrix[0][1], matrix[1][1], matrix[2][1]) * pixel.y +
           (float3)(matrix[0][2], matrix[1][2], matrix[2][2]);
}

/* A ray in a mesh's units. */
struct probe {
    float3 point; /* the nearest to the mesh's origin, so that nothing large is rounded */
    float depth;  /* there */
    float3 along_inverse;
    float3 across, up; /* give whole numbers */
    float3 ahead;      /* gives depth */
};

INLINE struct probe probe_of(global const struct realism_mesh *mesh, float2 pixel) {
    float3 point = times_pixel(mesh->point, pixel), direction = times_pixel(mesh->direction, pixel);
    float units_a_depth = sqrt(dot(direction, direction));
    float3 along = direction / units_a_depth;
    float past = dot(point, along);
    float3 across = fabs(along.x) > fabs(along.z) ? (float3)(-along.y, along.x, 0)
                                                  : (float3)(0, -along.z, along.y);
    across *= WHOLE_A_UNIT * rsqrt(dot(across, across));
    return (struct probe){point - past * along,
                          mesh->depth - past / units_a_depth,
                          1 / select(along, (float3)1e-20f, fabs(along) < 1e-20f),
                          across,
                          cross(along, across),
                          along / units_a_depth};
}

INLINE bool meets_box(const struct probe *probe, global const struct realism_node *node) {
    float3 low = (vload3(0, node->low) - BOX_ROOM - probe->point) * probe->along_inverse;
    float3 high = (vload3(0, node->high) + BOX_ROOM - probe->point) * probe->along_inverse;
    float3 enter = min(low, high), leave = max(low, high);
    return max(max(enter.x, enter.y), enter.z) <= min(min(leave.x, leave.y), leave.z);
}

/* Written out, so that no compiler may round one corner in two ways. */
INLINE float fused_dot(float3 a, float3 b) {
    return fma(a.x, b.x, fma(a.y, b.y, a.z * b.z));
}

struct corner {
    int x, y;
    float depth;
};

INLINE struct corner corner_of(const struct probe *probe, global const float *place) {
    float3 arm = vload3(0, place) - probe->point;
    return (struct corner){(int)fused_dot(arm, probe->across), (int)fused_dot(arm, probe->up),
                           fused_dot(arm, probe->ahead)};
}

/* Twice the area between the ray and an edge. */
INLINE long area_of(struct corner from, struct corner to) {
    return (long)from.x * to.y - (long)from.y * to.x;
}

/* The side of an edge that the ray is on, once moved by (e, e²). 0 for an edge seen end on. */
INLINE int side_of(long area, struct corner from, struct corner to) {
    long lead = area ? area : from.y != to.y ? from.y - to.y : to.x - from.x;
    return (lead > 0) - (lead < 0);
}

/* Gives 0 for a miss. */
INLINE ulong cross_triangle(const struct probe *probe, global const struct realism_triangle *face,
                            uint mesh, uint index) {
    struct corner a = corner_of(probe, face->corners[0]), b = corner_of(probe, face->corners[1]),
                  c = corner_of(probe, face->corners[2]);
    long of_a = area_of(b, c), of_b = area_of(c, a), of_c = area_of(a, b);
    int sides = side_of(of_a, b, c) + side_of(of_b, c, a) + side_of(of_c, a, b);
    if (sides != 3 && sides != -3)
        return 0;
    float depth = ((float)of_a * a.depth + (float)of_b * b.depth + (float)of_c * c.depth) /
                  (float)(of_a + of_b + of_c);
    return crossing_of(probe->depth + depth, mesh, index, sides < 0);
}

/* Puts in order the first CROSSINGS_A_PASS crossings that follow `after`. Gives how many follow it
 * in all, or INT_MAX if it is past a limit. */
INLINE int find_crossings(const struct meshes *meshes, float2 pixel, ulong after, ulong *first) {
    int count = 0, tests = 0;
    for (int m = 0; m < meshes->count; m++) {
        global const struct realism_mesh *mesh = &meshes->placed[m];
        global const struct realism_node *nodes = meshes->nodes + mesh->first_node;
        global const struct realism_triangle *faces = meshes->triangles + mesh->first_triangle;
        struct probe probe = probe_of(mesh, pixel);
        uint end = dot(probe.point, probe.point) < 1.1f ? nodes->after : 0;
        for (uint n = 0; n < end;) {
            global const struct realism_node *node = &nodes[n++];
            if (!meets_box(&probe, node)) {
                n = node->after;
                continue;
            }
            if ((tests += node->triangles) > REALISM_MAX_TESTS)
                return INT_MAX;
            for (uint i = node->first_triangle; i < node->first_triangle + node->triangles; i++) {
                ulong crossing = cross_triangle(&probe, &faces[i], m, i);
                if (crossing <= after)
                    continue;
                int at = min(count++, CROSSINGS_A_PASS);
                for (; at > 0 && first[at - 1] > crossing; at--)
                    first[at] = first[at - 1];
                first[at] = crossing;
            }
        }
    }
    return count;
}

/* Gives a ray's crossings one at a time, and searches again whenever its few are used up. */
struct crossings {
    ulong found[CROSSINGS_A_PASS + 1]; /* the last is spare */
    ulong last;
    int next, left;
};

INLINE void start_crossings(struct crossings *crossings) {
    crossings->last = 0;
    crossings->next = CROSSINGS_A_PASS;
}

/* 0 after the last, or at once if `left` is past REALISM_MAX_CROSSINGS. */
INLINE ulong next_crossing(struct crossings *crossings, const struct meshes *meshes, float2 pixel) {
    if (crossings->next == CROSSINGS_A_PASS) {
        crossings->left = find_crossings(meshes, pixel, crossings->last, crossings->found);
        crossings->next = 0;
    }
    if (crossings->left == 0 || crossings->left > REALISM_MAX_CROSSINGS)
        return 0;
    crossings->left--;
    return crossings->last = crossings->found[crossings->next++];
}
