#include "api/formats/array/safetensors.h"

#include "api/core/limits.h"
#include "api/core/text.h"
#include "api/formats/bytes/json_writer.h"
#include "api/formats/bytes/reader.h"

#include <stdlib.h>
#include <string.h>

#define METADATA "__metadata__"
#define LONGEST_AXIS ((json_int_t)1 << 40)
enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 16, WIDEST_VALUE = 8 };

static const char *const type_names[RM_DTYPE_COUNT] = {
    [RM_FLOAT32] = "F32", [RM_FLOAT64] = "F64", [RM_FLOAT16] = "F16", [RM_INT8] = "I8",
    [RM_UINT8] = "U8",    [RM_INT16] = "I16",   [RM_UINT16] = "U16",  [RM_INT32] = "I32",
    [RM_UINT32] = "U32",  [RM_INT64] = "I64",   [RM_UINT64] = "U64",  [RM_BOOL] = "BOOL",
};

bool safetensors_detect(struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    uint64_t length = reader_unsigned(&reader, LENGTH_BYTES);
    const uint8_t *start = reader_take(&reader, 2, 1);
    return start && length >= 2 && length <= UINT32_MAX && start[0] == '{' && start[1] &&
           strchr("\"} \n", start[1]);
}

static bool damaged(struct rm_task *task, const char *name, const char *fault) {
    return rm_fail(task, RM_INVALID, "the safetensors file is damaged: '%.60s' %s", name, fault);
}

static bool read_shape(const json_t *list, struct rm_shape *shape) {
    if (!json_is_array(list) || json_array_size(list) > RM_MAX_RANK)
        return false;
    *shape = (struct rm_shape){.rank = (int)json_array_size(list)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *item = json_array_get(list, (size_t)axis);
        json_int_t size = json_integer_value(item);
        if (!json_is_integer(item) || size < 0 || size > LONGEST_AXIS)
            return false;
        shape->size[axis] = (size_t)size;
    }
    return true;
}

/* `unclaimed` is the data's size less that of the arrays so far. It stops overlapping arrays from
 * adding up to more than the file. */
static bool read_array(struct rm_task *task, const char *name, json_t *entry, struct rm_bytes data,
                       size_t *unclaimed, struct api_bundle *bundle) {
    const char *type;
    json_t *shape;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &first, &end))
        return damaged(task, name, "lacks its dtype, shape or data_offsets");
    struct rm_array array = {0};
    while (array.dtype < RM_DTYPE_COUNT && strcmp(type, type_names[array.dtype]) != 0)
        array.dtype++;
    if (array.dtype == RM_DTYPE_COUNT)
        return rm_fail(task, RM_INVALID, "'%.60s' has the type %.20s; save it as F32", name, type);
    if (!read_shape(shape, &array.shape))
        return damaged(task, name, "has a shape that is not a list of at most 5 sizes");
    size_t size = rm_array_bytes(&array);
    if (first < 0 || end < first || (size_t)(end - first) != size)
        return damaged(task, name, "has data_offsets that do not match its shape");
    if ((size_t)end > data.size)
        return damaged(task, name, "runs past the end; the file was cut short");
    if (size > *unclaimed)
        return damaged(task, name, "overlaps another array");
    *unclaimed -= size;

    const uint8_t *values = data.data + first;
    if ((uintptr_t)values % rm_dtype_size(array.dtype) == 0) {
        array.data = (void *)values;
        return api_bundle_attach(task, bundle, name, array);
    }
    void *aligned = api_bundle_add(task, bundle, name, array.dtype, array.shape);
    return aligned && memcpy(aligned, values, size);
}

static bool read_summary(struct rm_task *task, const json_t *text, struct api_bundle *bundle) {
    if (!text)
        return true;
    json_t *summary = json_is_string(text) ? json_loads(json_string_value(text), 0, NULL) : NULL;
    if (!json_is_object(summary)) {
        json_decref(summary);
        return damaged(task, "summary", "is not the text of a JSON object");
    }
    json_decref(bundle->summary);
    bundle->summary = summary;
    return true;
}

static bool read_header(struct rm_task *task, json_t *header, struct rm_bytes data,
                        struct api_bundle *bundle, json_t **metadata) {
    size_t unclaimed = data.size;
    const char *name;
    json_t *entry, *given = json_object_get(header, METADATA);
    json_object_foreach(header, name, entry) {
        if (entry != given && !read_array(task, name, entry, data, &unclaimed, bundle))
            return false;
    }
    if (!read_summary(task, json_object_get(given, "summary"), bundle))
        return false;
    if (!metadata)
        return true;
    *metadata = json_is_object(given) ? json_incref(given) : json_object();
    json_object_del(*metadata, "summary");
    return *metadata || rm_fail(task, RM_FULL, "the server is out of memory for metadata");
}

static bool check_summary_limits(struct rm_task *task, const json_t *header) {
    const json_t *text = json_object_get(json_object_get(header, METADATA), "summary");
    return api_check_json_limits(task, (struct rm_bytes){(const uint8_t *)json_string_value(text),
                                                         json_string_length(text)});
}

static bool read_file(struct rm_task *task, struct rm_bytes bytes, bool is_upload,
                      struct api_bundle *bundle, json_t **metadata) {
    if (metadata)
        *metadata = NULL;
    if (!safetensors_detect(bytes))
        return rm_fail(task, RM_UNKNOWN_FORMAT, "the data is not a safetensors file");
    struct reader reader = reader_of(bytes);
    size_t length = reader_unsigned(&reader, LENGTH_BYTES);
    if (length > API_MAX_JSON_BYTES)
        return rm_fail(task, RM_TOO_LARGE,
                       "the safetensors header has %zu bytes, past the limit of %zu MiB", length,
                       API_MAX_JSON_BYTES / RM_MIB);
    const char *text = (const char *)reader_take(&reader, length, 1);
    if (!text)
        return rm_fail(task, RM_INVALID, "the safetensors file was cut short inside its header");
    if (is_upload && !api_check_json_limits(task, (struct rm_bytes){(const uint8_t *)text, length}))
        return false;
    json_error_t error;
    json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return rm_fail(task, RM_INVALID, "the safetensors header is damaged: %s", error.text);
    struct rm_bytes data = {bytes.data + reader.position, reader_left(&reader)};
    bool done = (!is_upload || check_summary_limits(task, header)) &&
                read_header(task, header, data, bundle, metadata);
    json_decref(header);
    return done && rm_ok(task);
}

bool safetensors_read(struct rm_task *task, struct rm_bytes bytes, struct api_bundle *bundle,
                      json_t **metadata) {
    return read_file(task, bytes, false, bundle, metadata);
}

bool safetensors_read_upload(struct rm_task *task, struct rm_bytes bytes, struct api_bundle *bundle,
                             json_t **metadata) {
    return read_file(task, bytes, true, bundle, metadata);
}

static json_t *describe_array(const struct rm_array *array, size_t offset) {
    json_t *shape = json_array();
    for (int axis = 0; shape && axis < array->shape.rank; axis++)
        if (json_array_append_new(shape, json_integer((json_int_t)array->shape.size[axis]))) {
            json_decref(shape);
            return NULL;
        }
    size_t end = offset + rm_array_bytes(array);
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[array->dtype], "shape", shape,
                     "data_offsets", (json_int_t)offset, (json_int_t)end);
}

/* The format allows no gaps, so the widest types go first: every array is then aligned. The header
 * still names them in the bundle's order. */
static bool describe_arrays(const struct api_bundle *bundle, json_t *header) {
    size_t next_offset[WIDEST_VALUE + 1] = {0};
    for (size_t i = 0; i < bundle->count; i++) {
        const struct rm_array *array = &bundle->arrays[i].values;
        for (size_t width = rm_dtype_size(array->dtype) / 2; width; width /= 2)
            next_offset[width] += rm_array_bytes(array);
    }
    for (size_t i = 0; i < bundle->count; i++) {
        const struct rm_array *array = &bundle->arrays[i].values;
        size_t *offset = &next_offset[rm_dtype_size(array->dtype)];
        if (json_object_set_new(header, bundle->arrays[i].name, describe_array(array, *offset)))
            return false;
        *offset += rm_array_bytes(array);
    }
    return true;
}

/* The caller frees it. */
static char *header_text(struct rm_task *task, const struct api_bundle *bundle,
                         const json_t *metadata) {
    size_t size = 2;
    char *summary = bundle->summary ? json_compact_text(bundle->summary, &size) : strdup("{}");
    json_t *header =
        json_pack("{s:{s:o}}", METADATA, "summary", json_stringn_nocheck(summary, size));
    free(summary);
    bool described =
        header && describe_arrays(bundle, header) &&
        (!metadata || !json_object_update(json_object_get(header, METADATA), (json_t *)metadata));
    char *text = NULL;
    if (described && json_object_size(header) != bundle->count + 1)
        rm_fail(task, RM_INTERNAL, "two arrays of one result have the same name");
    else if (!described || !(text = json_compact_text(header, &size)))
        rm_fail(task, RM_FULL, "the server is out of memory for a safetensors header");
    json_decref(header);
    return text;
}

static bool write_header(struct rm_task *task, const char *text, struct api_pieces *out) {
    size_t used = LENGTH_BYTES + strlen(text);
    size_t size = (used + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    uint8_t *start = rm_alloc(task, size, 1);
    if (!start)
        return false;
    memcpy(start, &(uint64_t){size - LENGTH_BYTES}, LENGTH_BYTES);
    memcpy(start + LENGTH_BYTES, text, used - LENGTH_BYTES);
    memset(start + used, ' ', size - used);
    return api_pieces_add(task, out, start, size);
}

bool safetensors_write(struct rm_task *task, const struct api_bundle *bundle,
                       const json_t *metadata, struct api_pieces *out) {
    char *text = rm_ok(task) ? header_text(task, bundle, metadata) : NULL;
    if (text)
        write_header(task, text, out);
    free(text);
    for (size_t width = WIDEST_VALUE; width; width /= 2)
        for (size_t i = 0; i < bundle->count; i++) {
            const struct rm_array *array = &bundle->arrays[i].values;
            if (rm_dtype_size(array->dtype) == width)
                api_pieces_add(task, out, array->data, rm_array_bytes(array));
        }
    return rm_ok(task);
}
