/* Arrays go to the server as npy and come back as safetensors. */
#include "client/lib/internal.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, DTYPE_COUNT = RAYMILL_BOOL + 1 };

static const struct {
    const char *safetensors, *npy;
    size_t width;
} dtypes[DTYPE_COUNT] = {
    [RAYMILL_FLOAT32] = {"F32", "<f4", 4}, [RAYMILL_FLOAT64] = {"F64", "<f8", 8},
    [RAYMILL_FLOAT16] = {"F16", "<f2", 2}, [RAYMILL_INT8] = {"I8", "|i1", 1},
    [RAYMILL_UINT8] = {"U8", "|u1", 1},    [RAYMILL_INT16] = {"I16", "<i2", 2},
    [RAYMILL_UINT16] = {"U16", "<u2", 2},  [RAYMILL_INT32] = {"I32", "<i4", 4},
    [RAYMILL_UINT32] = {"U32", "<u4", 4},  [RAYMILL_INT64] = {"I64", "<i8", 8},
    [RAYMILL_UINT64] = {"U64", "<u8", 8},  [RAYMILL_BOOL] = {"BOOL", "|b1", 1},
};

size_t raymill_array_bytes(const struct raymill_array *array) {
    size_t bytes = dtypes[array->dtype].width;
    for (int axis = 0; axis < array->rank; axis++)
        if (__builtin_mul_overflow(bytes, array->shape[axis], &bytes))
            return SIZE_MAX;
    return bytes;
}

const struct raymill_array *raymill_find(const struct raymill_result *result, const char *name) {
    for (size_t i = 0; i < result->array_count; i++)
        if (!strcmp(result->arrays[i].name, name))
            return &result->arrays[i];
    return NULL;
}

size_t npy_header(const struct raymill_array *array, char header[NPY_HEADER_ROOM]) {
    enum { PREFIX = 10, ALIGNMENT = 64 };
    size_t used = PREFIX;
    used += (size_t)sprintf(header + used, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                            dtypes[array->dtype].npy);
    for (int axis = 0; axis < array->rank && axis < RAYMILL_MAX_RANK; axis++)
        used += (size_t)sprintf(header + used, "%zu,", array->shape[axis]);
    used += (size_t)sprintf(header + used, ")}");
    size_t size = (used / ALIGNMENT + 1) * ALIGNMENT;
    const uint8_t prefix[PREFIX] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (uint8_t)(size - PREFIX)};
    memcpy(header, prefix, PREFIX);
    memset(header + used, ' ', size - used);
    header[size - 1] = '\n';
    return size;
}

bool raymill_write_npy(const struct raymill_array *array, FILE *file) {
    char header[NPY_HEADER_ROOM];
    size_t header_size = npy_header(array, header), size = raymill_array_bytes(array);
    return fwrite(header, 1, header_size, file) == header_size &&
           fwrite(array->data, 1, size, file) == size;
}

static bool locate(json_t *entry, const uint8_t *data, size_t size, struct raymill_array *array) {
    const char *type;
    json_t *shape;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &first, &end) ||
        json_array_size(shape) > RAYMILL_MAX_RANK)
        return false;
    size_t dtype = 0;
    while (dtype < DTYPE_COUNT && strcmp(type, dtypes[dtype].safetensors) != 0)
        dtype++;
    if (dtype == DTYPE_COUNT || first < 0 || end < first || (size_t)end > size)
        return false;
    array->dtype = (enum raymill_dtype)dtype;
    array->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < array->rank; axis++)
        array->shape[axis] = (size_t)json_integer_value(json_array_get(shape, (size_t)axis));
    array->data = data + first;
    return raymill_array_bytes(array) == (size_t)(end - first) &&
           (uintptr_t)array->data % dtypes[dtype].width == 0;
}

static bool not_arrays(struct raymill_client *client) {
    return client_fail(client, RAYMILL_SERVER_FAULT, "the answer is not a valid safetensors file");
}

static bool read_entries(struct raymill_client *client, json_t *header, size_t start,
                         const json_t *strides, struct raymill_result *result) {
    if (!(result->arrays = calloc(json_object_size(header) + 1, sizeof *result->arrays)))
        return client_out_of_memory(client);
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (!strcmp(name, "__metadata__"))
            continue;
        struct raymill_array *array = &result->arrays[result->array_count];
        json_int_t stride = json_integer_value(json_object_get(strides, name));
        if (stride < 0 ||
            !locate(entry, (uint8_t *)result->body + start, result->size - start, array))
            return not_arrays(client);
        if (!(array->name = strdup(name)))
            return client_out_of_memory(client);
        result->array_count++;
        size_t width = dtypes[array->dtype].width;
        if (stride && !unpack_delta((void *)array->data, raymill_array_bytes(array) / width, width,
                                    (size_t)stride))
            return client_out_of_memory(client);
    }
    return true;
}

/* Once unpacked, the body is an ordinary file, and its header must say so. */
static bool forget_packing(json_t *header, json_t *metadata, char *text, size_t length) {
    json_object_del(metadata, "pack");
    json_object_del(metadata, "pack_strides");
    size_t used = json_dumpb(header, text, length, JSON_COMPACT);
    return used && used <= length && memset(text + used, ' ', length - used);
}

static bool read_header(struct raymill_client *client, json_t *header, size_t length,
                        struct raymill_result *result) {
    json_t *metadata = json_object_get(header, "__metadata__");
    const char *summary = json_string_value(json_object_get(metadata, "summary"));
    const char *packing = json_string_value(json_object_get(metadata, "pack_strides"));
    json_t *strides = packing ? json_loads(packing, 0, NULL) : NULL;
    bool done = (packing && !strides)
                    ? not_arrays(client)
                    : read_entries(client, header, LENGTH_BYTES + length, strides, result);
    json_decref(strides);
    if (!done)
        return false;
    if (packing && !forget_packing(header, metadata, (char *)result->body + LENGTH_BYTES, length))
        return not_arrays(client);
    free((void *)result->summary);
    result->summary = strdup(summary ? summary : "{}");
    return result->summary || client_out_of_memory(client);
}

bool read_arrays(struct raymill_client *client, struct raymill_result *result) {
    if (result->summary == result->body)
        return true; /* JSON, or nothing */
    uint64_t length;
    if (result->size < LENGTH_BYTES)
        return not_arrays(client);
    memcpy(&length, result->body, LENGTH_BYTES);
    json_t *header = length <= result->size - LENGTH_BYTES
                         ? json_loadb((char *)result->body + LENGTH_BYTES, length, 0, NULL)
                         : NULL;
    bool done =
        json_is_object(header) ? read_header(client, header, length, result) : not_arrays(client);
    json_decref(header);
    return done;
}
