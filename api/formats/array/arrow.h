/* Tables in Arrow's IPC file format, which is Feather's second version. */
#ifndef API_ARROW_H
#define API_ARROW_H

#include "compute/runtime/array.h"

#define ARROW_MAX_COLUMNS 64

struct arrow_column {
    struct rm_bytes name;
    bool is_text;
    enum rm_dtype dtype; /* of a text's offsets */
    size_t offset;       /* of its values in the table's data; a text's are struct rm_bytes */
};

struct arrow_table {
    size_t rows, column_count;
    struct arrow_column columns[ARROW_MAX_COLUMNS];
    uint8_t *data; /* in the task's memory */
};

bool arrow_detect(struct rm_bytes bytes);
/* Reads columns of numbers and text with no nulls, plain or under LZ4 or zstd, into at most
 * `limit` bytes. */
bool arrow_read(struct rm_task *task, struct rm_bytes bytes, size_t limit,
                struct arrow_table *table);

#endif
