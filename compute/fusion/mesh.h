/* The map's zero crossing as triangles, ordered by block so that a map always gives the same mesh.
 */
#ifndef RM_FUSION_MESH_H
#define RM_FUSION_MESH_H

#include "compute/fusion/map.h"

enum rm_mesh_part { RM_VERTICES, RM_TRIANGLES, RM_NORMALS, RM_COLORS, RM_MESH_PARTS };

struct rm_mesh_request {
    const double *bounds; /* minima, then maxima, that whole cubes must lie in; or NULL */
    double min_weight;    /* frames: the least mean weight of a cube's corners near the surface */
    /* If set, only the blocks whose triangles may differ from those of that version. */
    const uint32_t *since;
    bool wanted[RM_MESH_PARTS];
    /* If set, vertices are on that grid instead of in the world. */
    const struct rm_map_place *on_grid;
};

struct rm_mesh {
    size_t vertex_count, triangle_count;
    struct rm_vec3 origin; /* of the vertices: zero unless the map is far from it */
    /* Scratch, each [n, 3]: float32, int32, float32 and uint8. NULL where not wanted. */
    struct rm_buffer *parts[RM_MESH_PARTS];
    /* Of all blocks. So it is too for a `since` that is 0, or whose changes the map does not know.
     */
    bool is_whole;
    /* The blocks that were meshed, in order, and how many triangles each has. */
    size_t block_count;
    uint64_t *keys;
    uint32_t *block_triangles;
};

bool rm_mesh_extract(struct rm_task *task, const struct rm_map *map,
                     const struct rm_mesh_request *request, struct rm_mesh *mesh);
/* Queues a read of a part. Vertices are float64 where the origin is not zero. */
bool rm_mesh_fetch(struct rm_task *task, const struct rm_mesh *mesh, enum rm_mesh_part part,
                   struct rm_array *array);

#endif
