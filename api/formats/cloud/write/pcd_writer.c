#include "api/formats/cloud/write/table.h"

#include <stdio.h>
#include <string.h>

enum { NAMES, SIZES, TYPES, COUNTS, LINES };

struct pcd_fields {
    struct record_layout layout;
    char lines[LINES][TABLE_MAX_SLOTS * 40];
};

static void declare(struct pcd_fields *fields, const char *name, enum rm_dtype dtype) {
    char size[] = {(char)('0' + rm_dtype_size(dtype)), 0}, kind = rm_dtype_name(dtype)[0];
    const char *words[LINES] = {name, size, kind == 'f' ? "F" : kind == 'i' ? "I" : "U", "1"};
    for (int line = 0; line < LINES; line++) {
        size_t used = strlen(fields->lines[line]);
        snprintf(fields->lines[line] + used, sizeof fields->lines[line] - used, " %s", words[line]);
    }
}

static void add_field(struct pcd_fields *fields, const char *name, struct table_column column) {
    declare(fields, name, column.dtype);
    record_add(&fields->layout, column, column.dtype);
}

/* PCL keeps a colour in the bytes of one float: blue, green, red and an unused one. */
static void add_color(struct pcd_fields *fields, const struct table_column color[3]) {
    declare(fields, "rgb", RM_FLOAT32);
    for (int channel = 2; channel >= 0; channel--)
        record_add(&fields->layout, color[channel], RM_UINT8);
    fields->layout.bytes++;
}

bool pcd_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out) {
    static const char *const normals[] = {"normal_x", "normal_y", "normal_z"};
    struct cloud_table table;
    struct pcd_fields *fields = rm_alloc_zeroed(task, 1, sizeof *fields);
    if (!fields || !table_of_bundle(task, bundle, &table))
        return false;
    for (size_t axis = 0; axis < 3; axis++)
        add_field(fields, table.position[axis].name, table.position[axis]);
    for (size_t axis = 0; table.normal->data && axis < 3; axis++)
        add_field(fields, normals[axis], table.normal[axis]);
    if (table.color->data)
        add_color(fields, table.color);
    for (size_t i = 0; i < table.field_count; i++)
        add_field(fields, table.fields[i].name, table.fields[i]);
    size_t written;
    const uint8_t *records = table_records(task, &table, &fields->layout, &written);
    const char *header = rm_format(
        task,
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS%s\nSIZE%s\nTYPE%s\n"
        "COUNT%s\nWIDTH %zu\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS %zu\nDATA binary\n",
        fields->lines[NAMES], fields->lines[SIZES], fields->lines[TYPES], fields->lines[COUNTS],
        written, written);
    return header && api_pieces_add(task, out, header, strlen(header)) &&
           api_pieces_add(task, out, records, written * fields->layout.bytes);
}
