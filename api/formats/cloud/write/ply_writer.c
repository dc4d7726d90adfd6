#include "api/formats/cloud/write/table.h"

#include <string.h>

enum { RELEASE_EVERY = 1 << 18, TRIANGLE_BYTES = 12 };

static const char *const type_names[RM_DTYPE_COUNT] = {
    [RM_FLOAT32] = "float", [RM_FLOAT64] = "double", [RM_INT8] = "char", [RM_UINT8] = "uchar",
    [RM_INT16] = "short",   [RM_UINT16] = "ushort",  [RM_INT32] = "int", [RM_UINT32] = "uint"};

/* PLY has no 64-bit integers. */
static void add_properties(struct record_layout *layout, const struct table_column *columns,
                           size_t count, bool nan_as_zero) {
    for (const struct table_column *column = columns; column < columns + count; column++)
        if (column->data)
            record_add(layout, *column, type_names[column->dtype] ? column->dtype : RM_FLOAT64)
                ->nan_as_zero = nan_as_zero;
}

static bool add_faces(struct rm_task *task, const struct rm_array *triangles,
                      struct api_pieces *out) {
    size_t count = rm_shape_count(&triangles->shape) / 3;
    uint8_t *records = rm_alloc(task, count, 1 + TRIANGLE_BYTES), *to = records;
    for (size_t i = 0; records && i < count; i++) {
        if (i % RELEASE_EVERY == RELEASE_EVERY - 1) {
            rm_release_pages(triangles->data, count * TRIANGLE_BYTES);
            rm_release_pages(records, i * (1 + TRIANGLE_BYTES));
        }
        *to++ = 3;
        to = mempcpy(to, (const uint8_t *)triangles->data + i * TRIANGLE_BYTES, TRIANGLE_BYTES);
    }
    return api_pieces_add(task, out, records, count * (1 + TRIANGLE_BYTES));
}

bool ply_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out) {
    const struct rm_array *triangles =
        table_triples(task, bundle, "triangles", NULL, 1 << RM_INT32 | 1 << RM_UINT32);
    size_t faces = triangles ? rm_shape_count(&triangles->shape) / 3 : 0, written;
    struct cloud_table table;
    if (!table_of_bundle(task, bundle, &table))
        return false;
    table.keeps_nan = faces > 0;
    struct record_layout layout = {0};
    add_properties(&layout, table.position, 3, false);
    add_properties(&layout, table.normal, 3, true); /* viewers take zero for "none" */
    add_properties(&layout, table.color, 3, false);
    add_properties(&layout, table.fields, table.field_count, false);
    const uint8_t *records = table_records(task, &table, &layout, &written);
    const char *header =
        rm_format(task, "ply\nformat binary_little_endian 1.0\nelement vertex %zu\n", written);
    for (size_t i = 0; header && i < layout.count; i++)
        header = rm_format(task, "%sproperty %s %s\n", header, type_names[layout.slots[i].dtype],
                           layout.slots[i].from.name);
    if (header && triangles)
        header = rm_format(task, "%selement face %zu\nproperty list uchar int vertex_indices\n",
                           header, faces);
    header = header ? rm_format(task, "%send_header\n", header) : NULL;
    return header && api_pieces_add(task, out, header, strlen(header)) &&
           api_pieces_add(task, out, records, written * layout.bytes) &&
           (!triangles || add_faces(task, triangles, out));
}
