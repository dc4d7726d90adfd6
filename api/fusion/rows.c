#include "api/fusion/rows.h"

#include "compute/geometry/matrix.h"

static size_t row_length(const struct row_layout *layout) {
    size_t length = 0;
    for (const struct columns *run = layout->columns; run->count; run++)
        length += run->count;
    return length;
}

static double value_of(const void *values, enum column_type type, size_t index) {
    return type == COLUMN_FLOAT  ? ((const float *)values)[index]
           : type == COLUMN_WORD ? (double)((const uint32_t *)values)[index]
           : type == COLUMN_BOOL ? ((const bool *)values)[index]
                                 : ((const double *)values)[index];
}

static void set_value(void *values, enum column_type type, size_t index, double value) {
    if (type == COLUMN_FLOAT)
        ((float *)values)[index] = (float)value;
    else if (type == COLUMN_WORD)
        ((uint32_t *)values)[index] = (uint32_t)value;
    else if (type == COLUMN_BOOL)
        ((bool *)values)[index] = value != 0;
    else
        ((double *)values)[index] = value;
}

bool rows_save(struct rm_task *task, const struct row_layout *layout, const void *items,
               size_t count, struct api_bundle *bundle) {
    double *next =
        api_bundle_add(task, bundle, layout->name, RM_FLOAT64, RM_SHAPE(count, row_length(layout)));
    for (size_t item = 0; next && item < count; item++)
        for (const struct columns *run = layout->columns; run->count; run++)
            for (size_t i = 0; i < run->count; i++)
                *next++ = value_of((const char *)items + item * layout->item_size + run->offset,
                                   run->type, i);
    return rm_ok(task);
}

size_t rows_count(const struct row_layout *layout, const struct api_bundle *bundle) {
    const struct rm_array *array = api_bundle_find(bundle, layout->name);
    size_t length = row_length(layout);
    return array && length ? rm_shape_count(&array->shape) / length : 0;
}

static bool load_run(const struct columns *run, const double *numbers, void *values) {
    if (run->type == COLUMN_POSE)
        *(struct rm_mat4 *)values = rm_mat4_identity();
    for (size_t i = 0; i < run->count; i++) {
        if (!(numbers[i] >= run->low && numbers[i] <= run->high))
            return false;
        set_value(values, run->type, i, numbers[i]);
    }
    return run->type != COLUMN_POSE || !rm_mat4_rigid_fault(values);
}

bool rows_load(struct rm_task *task, const struct row_layout *layout,
               const struct api_bundle *bundle, void *items, size_t count) {
    const double *next = count ? api_bundle_expect(task, bundle, layout->name, RM_FLOAT64,
                                                   count * row_length(layout))
                               : NULL;
    for (size_t item = 0; next && item < count; item++)
        for (const struct columns *run = layout->columns; run->count; next += run++->count)
            if (!load_run(run, next, (char *)items + item * layout->item_size + run->offset))
                return rm_fail(task, RM_INVALID, "the saved scene is damaged, in row %zu of its %s",
                               item, layout->name);
    return rm_ok(task);
}
