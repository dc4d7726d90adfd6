#include "compute/runtime/array.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[RM_DTYPE_COUNT] = {
    [RM_FLOAT32] = {"float32", 4}, [RM_FLOAT64] = {"float64", 8}, [RM_FLOAT16] = {"float16", 2},
    [RM_INT8] = {"int8", 1},       [RM_UINT8] = {"uint8", 1},     [RM_INT16] = {"int16", 2},
    [RM_UINT16] = {"uint16", 2},   [RM_INT32] = {"int32", 4},     [RM_UINT32] = {"uint32", 4},
    [RM_INT64] = {"int64", 8},     [RM_UINT64] = {"uint64", 8},   [RM_BOOL] = {"bool", 1},
};

size_t rm_dtype_size(enum rm_dtype dtype) {
    return dtypes[dtype].size;
}

const char *rm_dtype_name(enum rm_dtype dtype) {
    return dtypes[dtype].name;
}

size_t rm_shape_count(const struct rm_shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(count, shape->size[axis], &count))
            return SIZE_MAX;
    return count;
}

size_t rm_array_bytes(const struct rm_array *array) {
    size_t bytes;
    return __builtin_mul_overflow(rm_shape_count(&array->shape), rm_dtype_size(array->dtype),
                                  &bytes)
               ? SIZE_MAX
               : bytes;
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 0   ? ldexp(fraction, -24)
                       : exponent < 31 ? ldexp(fraction + 1024, exponent - 25)
                       : fraction      ? NAN
                                       : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

#define LOAD(type) (*(type *)memcpy(&(type){0}, at, sizeof(type)))

double rm_dtype_load(enum rm_dtype dtype, const void *at) {
    switch (dtype) {
    case RM_FLOAT32:
        return LOAD(float);
    case RM_FLOAT64:
        return LOAD(double);
    case RM_FLOAT16:
        return from_half(LOAD(uint16_t));
    case RM_INT8:
        return LOAD(int8_t);
    case RM_INT16:
        return LOAD(int16_t);
    case RM_UINT16:
        return LOAD(uint16_t);
    case RM_INT32:
        return LOAD(int32_t);
    case RM_UINT32:
        return LOAD(uint32_t);
    case RM_INT64:
        return (double)LOAD(int64_t);
    case RM_UINT64:
        return (double)LOAD(uint64_t);
    default:
        return LOAD(uint8_t);
    }
}

void rm_dtype_store(enum rm_dtype dtype, double value, void *at) {
    size_t size = rm_dtype_size(dtype);
    if (dtype == RM_FLOAT32 || dtype == RM_FLOAT64) {
        float narrow = (float)value;
        memcpy(at, dtype == RM_FLOAT32 ? (void *)&narrow : &value, size);
        return;
    }
    bool is_signed =
        dtype == RM_INT8 || dtype == RM_INT16 || dtype == RM_INT32 || dtype == RM_INT64;
    double end = ldexp(1, 8 * (int)size - is_signed);
    value = isnan(value) ? 0 : fmin(fmax(round(value), is_signed ? -end : 0), nextafter(end, 0));
    uint64_t bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
    memcpy(at, &bits, size);
}

void rm_to_floats(enum rm_dtype dtype, const void *values, size_t count, float *floats) {
    /* Counts are the usual case, and are far quicker this way. */
    size_t counts = dtype == RM_INT32 ? count : 0;
#pragma omp simd
    for (size_t i = 0; i < counts; i++) {
        int32_t value;
        memcpy(&value, (const char *)values + i * sizeof value, sizeof value);
        floats[i] = (float)value;
    }
    for (size_t i = 0, step = rm_dtype_size(dtype); dtype != RM_INT32 && i < count; i++)
        floats[i] = (float)rm_dtype_load(dtype, (const char *)values + i * step);
}

const float *rm_array_floats(struct rm_task *task, const struct rm_array *array) {
    if (array->dtype == RM_FLOAT32)
        return array->data;
    size_t count = rm_shape_count(&array->shape);
    float *floats = rm_alloc(task, count, sizeof *floats);
    if (floats)
        rm_to_floats(array->dtype, array->data, count, floats);
    return floats;
}

const double *rm_array_doubles(struct rm_task *task, const struct rm_array *array) {
    if (array->dtype == RM_FLOAT64)
        return array->data;
    size_t count = rm_shape_count(&array->shape), step = rm_dtype_size(array->dtype);
    double *doubles = rm_alloc(task, count, sizeof *doubles);
    for (size_t i = 0; doubles && i < count; i++)
        doubles[i] = rm_dtype_load(array->dtype, (const char *)array->data + i * step);
    return doubles;
}

const char *rm_shape_text(struct rm_task *task, const struct rm_shape *shape) {
    char sizes[RM_MAX_RANK * 24] = "";
    size_t length = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(sizes + length, sizeof sizes - length, "%s%zu", axis ? ", " : "",
                                   shape->size[axis]);
    const char *text = rm_format(task, "[%s]", sizes);
    return text ? text : "";
}
