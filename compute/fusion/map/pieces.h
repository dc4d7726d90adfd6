/* A mesh's connected pieces, on the host. */
#ifndef RM_FUSION_PIECES_H
#define RM_FUSION_PIECES_H

#include "compute/fusion/mesh.h"

struct rm_pieces {
    size_t kept, dropped;
};

/* Drops the pieces of less than `min_area`, in place, and keeps the order of the rest. `parts` are
 * as rm_mesh_fetch gave them; normals and colours may have no data. */
bool rm_drop_small_pieces(struct rm_task *task, double min_area,
                          struct rm_array parts[RM_MESH_PARTS], struct rm_pieces *pieces);

#endif
