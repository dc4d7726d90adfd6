/* Structs as rows of float64, so that what is stored does not depend on how a compiler lays them
 * out, and every value can be checked as it is read. */
#ifndef API_FUSION_ROWS_H
#define API_FUSION_ROWS_H

#include "api/core/bundle.h"

/* COLUMN_WORD is a uint32, an int or an enum. COLUMN_POSE is a rigid struct rm_mat4, as 12 numbers.
 */
enum column_type { COLUMN_DOUBLE, COLUMN_FLOAT, COLUMN_WORD, COLUMN_BOOL, COLUMN_POSE };

/* `count` values in a row, from that place in the struct. A table of these ends with {0}. */
struct columns {
    size_t offset, count;
    enum column_type type;
    double low, high;
};

struct row_layout {
    const char *name; /* of the array */
    const struct columns *columns;
    size_t item_size;
};

bool rows_save(struct rm_task *task, const struct row_layout *layout, const void *items,
               size_t count, struct api_bundle *bundle);
/* A bundle without the array has none. */
size_t rows_count(const struct row_layout *layout, const struct api_bundle *bundle);
/* Fills in those members of `count` structs, or fails with the scene as damaged. */
bool rows_load(struct rm_task *task, const struct row_layout *layout,
               const struct api_bundle *bundle, void *items, size_t count);

#endif
