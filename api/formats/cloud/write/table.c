#include "api/formats/cloud/write/table.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { BLOCK = 512, RELEASE_EVERY = 512 * BLOCK };

const struct rm_array *table_triples(struct rm_task *task, const struct api_bundle *bundle,
                                     const char *name, const char *other_name, unsigned dtypes) {
    const struct rm_array *array = api_bundle_find(bundle, name);
    if (!array && other_name)
        array = api_bundle_find(bundle, other_name);
    if (!array)
        return NULL;
    const struct rm_shape *shape = &array->shape;
    if (shape->rank >= 2 && shape->size[shape->rank - 1] == 3 && dtypes >> array->dtype & 1)
        return array;
    rm_fail_param(task, "format", "a cloud's file cannot hold %s of %s %s", name,
                  rm_shape_text(task, shape), rm_dtype_name(array->dtype));
    return NULL;
}

static void split(struct rm_task *task, const struct rm_array *array, const char *const names[3],
                  size_t count, struct table_column columns[3]) {
    if (array && rm_shape_count(&array->shape) != 3 * count)
        rm_fail_param(task, "outputs", "a cloud's file needs one normal and colour a vertex");
    for (size_t i = 0; array && i < 3; i++) {
        size_t size = rm_dtype_size(array->dtype);
        columns[i] = (struct table_column){names[i], (const uint8_t *)array->data + i * size,
                                           array->dtype, 3 * size};
    }
}

static bool is_taken(const struct cloud_table *table, const char *name) {
    bool taken = table->color->data && (!strcasecmp(name, "rgb") || !strcasecmp(name, "rgba"));
    for (size_t i = 0; i < 3; i++)
        taken |= (table->color->data && !strcasecmp(name, table->color[i].name)) ||
                 (table->normal->data && !strcasecmp(name, table->normal[i].name));
    return taken;
}

bool table_of_bundle(struct rm_task *task, const struct api_bundle *bundle,
                     struct cloud_table *table) {
    unsigned reals = 1 << RM_FLOAT32 | 1 << RM_FLOAT64;
    const struct rm_array *vertices = table_triples(task, bundle, "vertices", "vertex", reals);
    if (!vertices)
        return rm_fail_param(task, "outputs", "a cloud's file needs vertices among the outputs");
    *table = (struct cloud_table){.count = rm_shape_count(&vertices->shape) / 3};
    split(task, vertices, (const char *[]){"x", "y", "z"}, table->count, table->position);
    split(task, table_triples(task, bundle, "normals", "normal", reals),
          (const char *[]){"nx", "ny", "nz"}, table->count, table->normal);
    split(task, table_triples(task, bundle, "colors", "color", 1 << RM_UINT8),
          (const char *[]){"red", "green", "blue"}, table->count, table->color);
    for (size_t i = 0; i < bundle->count && table->field_count < TABLE_MAX_FIELDS; i++) {
        const struct api_array *array = &bundle->arrays[i];
        if (strncmp(array->name, CLOUD_FIELD_PREFIX, strlen(CLOUD_FIELD_PREFIX)) != 0)
            continue;
        const char *name = array->name + strlen(CLOUD_FIELD_PREFIX);
        if (rm_shape_count(&array->values.shape) != table->count)
            return rm_fail(task, RM_INTERNAL, "the field %s lacks a value for each vertex", name);
        if (!is_taken(table, name))
            table->fields[table->field_count++] = (struct table_column){
                name, array->values.data, array->values.dtype, rm_dtype_size(array->values.dtype)};
    }
    return rm_ok(task);
}

bool table_keeps(const struct cloud_table *table, size_t index) {
    const void *at = table->position->data + index * table->position->stride;
    const float *narrow = at;
    const double *wide = at;
    return table->keeps_nan || !(table->position->dtype == RM_FLOAT32
                                     ? isnan(narrow[0]) || isnan(narrow[1]) || isnan(narrow[2])
                                     : isnan(wide[0]) || isnan(wide[1]) || isnan(wide[2]));
}

void table_release_pages(const struct cloud_table *table) {
    const struct table_column *triples[] = {table->position, table->normal, table->color};
    for (size_t i = 0; i < RM_COUNT(triples) + table->field_count; i++) {
        const struct table_column *column = i < 3 ? triples[i] : &table->fields[i - 3];
        rm_release_pages(column->data, table->count * column->stride);
    }
}

struct record_slot *record_add(struct record_layout *layout, struct table_column from,
                               enum rm_dtype dtype) {
    struct record_slot *slot = &layout->slots[layout->count++];
    *slot = (struct record_slot){from, dtype, .offset = layout->bytes};
    layout->bytes += rm_dtype_size(dtype);
    return slot;
}

/* With a constant size, each copy is one instruction. */
static inline void copy_values(const struct table_column *from, const size_t *points, size_t count,
                               uint8_t *to, size_t step, size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * step, from->data + points[i] * from->stride, size);
}

static void fill_slot(const struct record_slot *slot, const size_t *points, size_t count,
                      uint8_t *to, size_t step) {
    const struct table_column *from = &slot->from;
    size_t size = rm_dtype_size(slot->dtype);
    if (from->dtype != slot->dtype || slot->scale != 0)
        for (size_t i = 0; i < count; i++) {
            double value = table_value(from, points[i]);
            rm_dtype_store(slot->dtype,
                           slot->scale != 0 ? (value - slot->shift) * slot->scale : value,
                           to + i * step);
        }
    else if (size == 1)
        copy_values(from, points, count, to, step, 1);
    else if (size == 4)
        copy_values(from, points, count, to, step, 4);
    else
        copy_values(from, points, count, to, step, size);
    for (size_t i = 0; slot->nan_as_zero && i < count; i++)
        if (isnan(table_value(from, points[i])))
            memset(to + i * step, 0, size);
}

uint8_t *table_records(struct rm_task *task, const struct cloud_table *table,
                       const struct record_layout *layout, size_t *written) {
    uint8_t *records = rm_alloc(task, table->count, layout->bytes);
    *written = 0;
    for (size_t first = 0; records && first < table->count; first += BLOCK) {
        size_t points[BLOCK], count = 0;
        for (size_t i = first; i < RM_MIN(first + BLOCK, table->count); i++)
            if (table_keeps(table, i))
                points[count++] = i;
        uint8_t *to = memset(records + *written * layout->bytes, 0, count * layout->bytes);
        for (const struct record_slot *slot = layout->slots; slot < layout->slots + layout->count;
             slot++)
            if (slot->from.data)
                fill_slot(slot, points, count, to + slot->offset, layout->bytes);
        *written += count;
        if ((first + BLOCK) % RELEASE_EVERY == 0) {
            table_release_pages(table);
            rm_release_pages(records, *written * layout->bytes);
        }
    }
    return records;
}
