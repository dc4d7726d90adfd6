/* STL, as text or binary. A facet's normal is not read: the order of its corners says the same. */
#include "api/formats/bytes/reader.h"
#include "api/formats/registry.h"

#define TITLE_BYTES 80
#define FACET_BYTES 50

/* A binary file's title may start with "solid" too, but its count of facets has a zero byte. */
static bool is_text(struct rm_bytes bytes) {
    struct reader reader = reader_of((struct rm_bytes){bytes.data, RM_MIN(bytes.size, 1024)});
    struct rm_bytes line, word;
    while (!memchr(bytes.data, 0, RM_MIN(bytes.size, TITLE_BYTES + 4)) &&
           reader_line(&reader, &line))
        if (text_word(&line, " \t", &word) && text_is(word, "solid"))
            return true;
    return false;
}

static bool read_binary(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh) {
    struct reader reader = reader_of(bytes);
    reader_take(&reader, TITLE_BYTES, 1);
    size_t count = reader_unsigned(&reader, 4);
    const uint8_t *facets = reader_take(&reader, count, FACET_BYTES);
    if (!facets || (!count && reader_left(&reader)))
        return rm_fail(
            task, RM_INVALID,
            "%s is not %s, or is cut short: a binary STL of %zu triangles has %zu bytes, "
            "not %zu",
            mesh->what, format_list(FILE_MESH).text, count, TITLE_BYTES + 4 + count * FACET_BYTES,
            bytes.size);
    if (!mesh_reserve(task, mesh, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        float rows[4][3]; /* the normal, and then the corners */
        memcpy(rows, facets + i * FACET_BYTES, sizeof rows);
        for (int k = 1; k < 4; k++)
            mesh->triangles.corners[i][k - 1] =
                (struct rm_vec3){rows[k][0], rows[k][1], rows[k][2]};
    }
    mesh->triangles.count = count;
    return true;
}

static bool read_vertex(struct rm_bytes line, struct rm_vec3 *corner) {
    double place[3];
    struct rm_bytes word;
    for (int axis = 0; axis < 3; axis++)
        if (!text_word(&line, " \t", &word) || !text_local_number(word, &place[axis]))
            return false;
    *corner = (struct rm_vec3){place[0], place[1], place[2]};
    return true;
}

/* Counts the triangles, and keeps them too once the mesh has room. */
static bool scan_text(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh) {
    struct rm_triangles *triangles = &mesh->triangles;
    struct reader reader = reader_of(bytes);
    struct rm_vec3 corners[3];
    size_t in_loop = 0;
    triangles->count = 0;
    for (struct rm_bytes line, key;
         triangles->count <= RM_SOLID_MAX_TRIANGLES && reader_line(&reader, &line);) {
        struct rm_bytes rest = line;
        if (!text_word(&rest, " \t", &key))
            continue;
        if (text_is(key, "vertex")) {
            if (triangles->corners && !read_vertex(rest, &corners[in_loop % 3]))
                return rm_fail(task, RM_INVALID, "line %zu of %s, '%.*s', needs three numbers",
                               reader.line, mesh->what, TEXT_ARGUMENTS(line));
            in_loop++;
        } else if (text_is(key, "endloop")) {
            if (in_loop != 3)
                return rm_fail(task, RM_INVALID,
                               "the facet that ends on line %zu of %s has %zu vertices, not 3",
                               reader.line, mesh->what, in_loop);
            if (triangles->corners)
                memcpy(triangles->corners[triangles->count], corners, sizeof corners);
            triangles->count++;
            in_loop = 0;
        }
    }
    return !in_loop || rm_fail(task, RM_INVALID, "%s is cut short within a facet", mesh->what);
}

static bool read_stl(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh) {
    if (!bytes.size || !is_text(bytes))
        return read_binary(task, bytes, mesh);
    return scan_text(task, bytes, mesh) && mesh_reserve(task, mesh, mesh->triangles.count) &&
           scan_text(task, bytes, mesh);
}

const struct file_format stl_format = {"STL", .read_mesh = read_stl};
