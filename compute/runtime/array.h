/* A typed view of host memory: little-endian, row-major, dense and aligned for its type. */
#ifndef RM_ARRAY_H
#define RM_ARRAY_H

#include "compute/runtime/task.h"

#define RM_MAX_RANK 5

enum rm_dtype {
    RM_FLOAT32,
    RM_FLOAT64,
    RM_FLOAT16,
    RM_INT8,
    RM_UINT8,
    RM_INT16,
    RM_UINT16,
    RM_INT32,
    RM_UINT32,
    RM_INT64,
    RM_UINT64,
    RM_BOOL,
    RM_DTYPE_COUNT
};

struct rm_shape {
    int rank;
    size_t size[RM_MAX_RANK];
};

/* RM_SHAPE(views, height, width) */
#define RM_SHAPE(...)                                                                              \
    ((struct rm_shape){(int)(sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t)), {__VA_ARGS__}})

struct rm_array {
    enum rm_dtype dtype;
    struct rm_shape shape;
    void *data; /* read-only when it points into a file's bytes */
};

size_t rm_dtype_size(enum rm_dtype dtype);
const char *rm_dtype_name(enum rm_dtype dtype); /* numpy's: "float32" */

/* Both give SIZE_MAX on overflow, which every allocation refuses. */
size_t rm_shape_count(const struct rm_shape *shape);
size_t rm_array_bytes(const struct rm_array *array);

/* One value of any type, from memory of any alignment. */
double rm_dtype_load(enum rm_dtype dtype, const void *at);
/* The reverse, for any type but RM_FLOAT16. Whole types take the nearest value that they hold. */
void rm_dtype_store(enum rm_dtype dtype, double value, void *at);

/* The values as float32 or float64: the array's own memory if it has that type, else a copy. */
const float *rm_array_floats(struct rm_task *task, const struct rm_array *array);
const double *rm_array_doubles(struct rm_task *task, const struct rm_array *array);
void rm_to_floats(enum rm_dtype dtype, const void *values, size_t count, float *floats);

/* "[3, 480, 640]", for messages. */
const char *rm_shape_text(struct rm_task *task, const struct rm_shape *shape);

#endif
