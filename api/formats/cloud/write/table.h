/* What the cloud writers share: a bundle seen as columns, and records filled from them. */
#ifndef API_CLOUD_TABLE_H
#define API_CLOUD_TABLE_H

#include "api/formats/cloud/write/write.h"

#define TABLE_MAX_FIELDS 48
#define TABLE_MAX_SLOTS (TABLE_MAX_FIELDS + 12)

/* One value a point. `data` is NULL for a column that the bundle lacks. */
struct table_column {
    const char *name;
    const uint8_t *data;
    enum rm_dtype dtype;
    size_t stride;
};

struct cloud_table {
    size_t count;
    struct table_column position[3], normal[3], color[3];
    struct table_column fields[TABLE_MAX_FIELDS];
    size_t field_count;
    bool keeps_nan; /* points, since triangles count them */
};

/* A bundle's array of three values an item, or NULL. `dtypes` has a bit for each that it may have.
 */
const struct rm_array *table_triples(struct rm_task *task, const struct api_bundle *bundle,
                                     const char *name, const char *other_name, unsigned dtypes);
/* Leaves out the fields whose names the colours or normals take. */
bool table_of_bundle(struct rm_task *task, const struct api_bundle *bundle,
                     struct cloud_table *table);

static inline double table_value(const struct table_column *column, size_t index) {
    return rm_dtype_load(column->dtype, column->data + index * column->stride);
}

/* Whether that point is written. */
bool table_keeps(const struct cloud_table *table, size_t index);
/* Lets the pages of the columns leave memory. */
void table_release_pages(const struct cloud_table *table);

/* A place in a record, which gets (value - shift) * scale; a scale of 0 leaves the value alone. */
struct record_slot {
    struct table_column from;
    enum rm_dtype dtype;
    size_t offset;
    double shift, scale;
    bool nan_as_zero;
};

struct record_layout {
    struct record_slot slots[TABLE_MAX_SLOTS];
    size_t count, bytes;
};

/* Adds a slot at the record's end. One whose column has no data stays zero. */
struct record_slot *record_add(struct record_layout *layout, struct table_column from,
                               enum rm_dtype dtype);
/* In the task's memory. `written` gets their number. */
uint8_t *table_records(struct rm_task *task, const struct cloud_table *table,
                       const struct record_layout *layout, size_t *written);

#endif
