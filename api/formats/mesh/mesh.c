#include "api/formats/registry.h"

#include <string.h>

#define HEADER_BYTES 256

bool mesh_reserve(struct rm_task *task, struct mesh_file *mesh, size_t count) {
    if (count > RM_SOLID_MAX_TRIANGLES)
        return rm_fail(task, RM_TOO_LARGE,
                       "%s has more triangles than the limit of %zu: decimate it", mesh->what,
                       RM_SOLID_MAX_TRIANGLES);
    mesh->triangles.corners = rm_alloc(task, count, sizeof *mesh->triangles.corners);
    return rm_ok(task);
}

static bool header_has(struct rm_bytes bytes, const char *text) {
    return memmem(bytes.data, RM_MIN(bytes.size, HEADER_BYTES), text, strlen(text));
}

bool read_mesh(struct rm_task *task, struct rm_bytes bytes, const char *what,
               struct mesh_file *mesh) {
    *mesh = (struct mesh_file){.what = what};
    const struct file_format *format =
        unpack_file(task, what, &bytes) ? format_find(task, FILE_MESH, bytes, what) : NULL;
    if (!format || !format->read_mesh(task, bytes, mesh))
        return false;
    mesh->space = header_has(bytes, "SPACE=LPS")   ? "LPS"
                  : header_has(bytes, "SPACE=RAS") ? "RAS"
                                                   : NULL;
    return true;
}
