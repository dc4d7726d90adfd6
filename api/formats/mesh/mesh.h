/* Triangle meshes from files. */
#ifndef API_FORMATS_MESH_H
#define API_FORMATS_MESH_H

#include "compute/realism/solid.h"

struct mesh_file {
    const char *what; /* names the file in messages */
    struct rm_triangles triangles;
    const char *space; /* "LPS" or "RAS" if the header says so, as 3D Slicer's do; else NULL */
};

/* A mesh of any format, compressed or not. */
bool read_mesh(struct rm_task *task, struct rm_bytes bytes, const char *what,
               struct mesh_file *mesh);

/* For the formats' readers. Makes room for that many triangles, or fails past the limit. */
bool mesh_reserve(struct rm_task *task, struct mesh_file *mesh, size_t count);

/* ply_faces.c, for the descriptor in cloud/ply.c. */
bool read_ply_mesh(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh);

#endif
