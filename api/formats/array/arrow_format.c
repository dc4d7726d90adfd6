/* A Feather table as a cloud or a calibration, as Argoverse 2 stores both. */
#include "api/core/limits.h"
#include "api/formats/array/arrow.h"
#include "api/formats/calibration/entries.h"
#include "api/formats/cloud/cloud_source.h"

#include <stdio.h>

static bool read_as_cloud(struct cloud_source *source, struct rm_bytes bytes) {
    struct arrow_table table;
    if (!arrow_read(source->task, bytes, API_MAX_DECODED_BYTES, &table))
        return false;
    source->data = table.data;
    source->count = table.rows;
    for (size_t i = 0; i < table.column_count; i++) {
        const struct arrow_column *column = &table.columns[i];
        if (!column->is_text &&
            !cloud_offer(source, column->name,
                         (struct cloud_column){column->offset, rm_dtype_size(column->dtype),
                                               .dtype = column->dtype}))
            return false;
    }
    return true;
}

/* A list of rows, each with its columns as keys. A row's line is its number. */
static bool read_as_calibration(struct entries *entries, struct rm_bytes bytes) {
    struct arrow_table table;
    if (!arrow_read(entries->task, bytes, RM_MIB, &table))
        return false;
    for (size_t row = 0; row < table.rows && rm_ok(entries->task); row++) {
        struct entry *entry = entries_add(entries, &entries->root, (struct rm_bytes){0},
                                          (struct rm_bytes){0}, row + 1);
        for (size_t i = 0; entry && i < table.column_count; i++) {
            const struct arrow_column *column = &table.columns[i];
            const uint8_t *values = table.data + column->offset;
            char number[32] = "";
            if (!column->is_text)
                snprintf(number, sizeof number, "%.17g",
                         rm_dtype_load(column->dtype, values + row * rm_dtype_size(column->dtype)));
            entries_add(entries, entry, column->name,
                        column->is_text ? ((const struct rm_bytes *)(const void *)values)[row]
                                        : bytes_of_text(number),
                        row + 1);
        }
    }
    return rm_ok(entries->task);
}

const struct file_format feather_format = {"Feather", arrow_detect, .read_cloud = read_as_cloud,
                                           .read_camera = read_as_calibration};
