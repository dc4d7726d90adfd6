/* Reading a map through a camera, and at single points. */
#ifndef RM_FUSION_VIEW_H
#define RM_FUSION_VIEW_H

#include "compute/fusion/map.h"

struct rm_map_view {
    struct rm_sensor camera;
    struct rm_mat4 world_from_camera;
    double min_depth, max_depth;
    bool smooth; /* normals that are continuous from voxel to voxel, at twice the cost */
    bool sliced; /* with checkpoints; never while the map is being changed */
    struct rm_buffer *surfels; /* scratch, from rm_map_view_cast */
};

bool rm_map_view_cast(struct rm_task *task, const struct rm_map *map, struct rm_map_view *view);

/* One layer, in scratch: float32 [h, w] for depth, [h, w, 3] for vertices and normals, and uint8
 * [h, w, 3] for the rest. Only colour and shading need the map. */
struct rm_buffer *rm_map_view_layer(struct rm_task *task, const struct rm_map *map,
                                    const struct rm_map_view *view, enum fusion_layer layer);
/* Queues a read of a layer. Vertices are float64 where the camera is far from zero. */
bool rm_map_view_fetch(struct rm_task *task, const struct rm_map *map,
                       const struct rm_map_view *view, enum fusion_layer layer,
                       struct rm_array *image);

/* The pixels that show a surface. Waits for all that is queued. */
bool rm_map_view_count_hits(struct rm_task *task, const struct rm_map_view *view, size_t *hits);

struct rm_samples {
    struct rm_array distance, gradient, weight;
};

/* The field at points [n, 3] of the world. */
bool rm_map_query(struct rm_task *task, const struct rm_map *map, const struct rm_array *points,
                  struct rm_samples *samples);

#endif
