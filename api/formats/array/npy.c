#include "api/formats/array/npy.h"

#include "api/core/limits.h"
#include "api/formats/bytes/reader.h"

#include <stdio.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define BLANKS " \t\r\n"
enum { MAGIC_BYTES = 6, LONGEST_HEADER = 65535, DATA_ALIGNMENT = 64 };

static const char *const type_codes[RM_DTYPE_COUNT] = {
    [RM_FLOAT32] = "f4", [RM_FLOAT64] = "f8", [RM_FLOAT16] = "f2", [RM_INT8] = "i1",
    [RM_UINT8] = "u1",   [RM_INT16] = "i2",   [RM_UINT16] = "u2",  [RM_INT32] = "i4",
    [RM_UINT32] = "u4",  [RM_INT64] = "i8",   [RM_UINT64] = "u8",  [RM_BOOL] = "b1",
};

struct storage {
    bool big_endian, fortran_order;
};

bool npy_detect(struct rm_bytes bytes) {
    return bytes_start_with(bytes, MAGIC, MAGIC_BYTES);
}

/* The header is a Python dictionary. Gives what follows a key's colon: nothing without the key. */
static struct rm_bytes after_key(struct rm_bytes header, const char *key) {
    struct rm_bytes word;
    while (text_word(&header, "{}()'\":," BLANKS, &word))
        if (text_is(word, key)) {
            const uint8_t *colon = memchr(header.data, ':', header.size);
            if (colon)
                return text_trim(
                    (struct rm_bytes){colon + 1, header.size - (size_t)(colon + 1 - header.data)});
        }
    return (struct rm_bytes){0};
}

static bool bad_header(struct rm_task *task, const char *key) {
    return rm_fail(task, RM_INVALID, "the npy header is damaged: it has no valid '%s'", key);
}

static bool read_type(struct rm_task *task, struct rm_bytes text, enum rm_dtype *dtype,
                      bool *big_endian) {
    struct rm_bytes descr;
    if (bytes_start_with(text, "[", 1))
        return rm_fail(task, RM_INVALID,
                       "the npy array has named fields; save a plain one, such as the result of "
                       "numpy.lib.recfunctions.structured_to_unstructured");
    if (!text_word(&text, "'\"", &descr))
        return bad_header(task, "descr");
    size_t mark = descr.data[0] && strchr("<>|=", descr.data[0]);
    for (*dtype = 0; *dtype < RM_DTYPE_COUNT; ++*dtype)
        if (descr.size == mark + 2 && !memcmp(descr.data + mark, type_codes[*dtype], 2)) {
            *big_endian = descr.data[0] == '>' && rm_dtype_size(*dtype) > 1;
            return true;
        }
    return rm_fail(task, RM_INVALID,
                   "the npy array has the type '%.*s'; save it as integers or floats",
                   TEXT_ARGUMENTS(descr));
}

static bool read_shape(struct rm_task *task, struct rm_bytes text, struct rm_shape *shape) {
    const uint8_t *end = text.size && *text.data == '(' ? memchr(text.data, ')', text.size) : NULL;
    if (!end)
        return bad_header(task, "shape");
    struct rm_bytes sizes = {text.data + 1, (size_t)(end - text.data) - 1}, word;
    *shape = (struct rm_shape){0};
    /* Python 2 wrote long integers as 480L. */
    while (text_word(&sizes, ",L" BLANKS, &word)) {
        if (shape->rank == RM_MAX_RANK)
            return rm_fail(task, RM_INVALID, "the npy array has more than %d axes", RM_MAX_RANK);
        size_t *size = &shape->size[shape->rank++];
        if (!text_count(word, size))
            return bad_header(task, "shape");
        if (*size > API_MAX_DECODED_BYTES)
            return rm_fail(task, RM_TOO_LARGE, "the npy array has an axis of %zu, past the limit",
                           *size);
    }
    return true;
}

static bool take_header(struct rm_task *task, struct reader *reader, struct rm_bytes *header) {
    reader_seek(reader, MAGIC_BYTES);
    uint64_t major = reader_unsigned(reader, 2) & 0xFF;
    size_t length = reader_unsigned(reader, major == 1 ? 2 : 4);
    *header = (struct rm_bytes){reader_take(reader, length, 1), length};
    if (!header->data)
        return rm_fail(task, RM_INVALID, "the npy file was cut short inside its header");
    if (major < 1 || major > 3 || length > LONGEST_HEADER)
        return rm_fail(task, RM_INVALID, "the npy header is damaged: version %d, with %zu bytes",
                       (int)major, length);
    return true;
}

static bool read_header(struct rm_task *task, struct reader *reader, struct rm_array *array,
                        struct storage *storage) {
    struct rm_bytes header;
    if (!take_header(task, reader, &header))
        return false;
    struct rm_bytes order = after_key(header, "fortran_order");
    storage->fortran_order = bytes_start_with(order, "True", 4);
    if (!storage->fortran_order && !bytes_start_with(order, "False", 5))
        return bad_header(task, "fortran_order");
    return read_type(task, after_key(header, "descr"), &array->dtype, &storage->big_endian) &&
           read_shape(task, after_key(header, "shape"), &array->shape);
}

/* Copies `count` values that lie `step` bytes apart. */
static void gather(uint8_t *to, const uint8_t *from, size_t count, size_t step, size_t width,
                   bool swap) {
    for (size_t i = 0; i < count; i++, to += width, from += step)
        for (size_t byte = 0; byte < width; byte++)
            to[byte] = from[swap ? width - 1 - byte : byte];
}

/* Fills `array` a row at a time: in Fortran order the first axis varies fastest. */
static void reorder(const uint8_t *stored, struct storage storage, const struct rm_array *array) {
    size_t width = rm_dtype_size(array->dtype), count = rm_shape_count(&array->shape);
    if (!storage.fortran_order || array->shape.rank < 2 || count == 0) {
        gather(array->data, stored, count, width, width, storage.big_endian);
        return;
    }
    const size_t *size = array->shape.size;
    size_t columns = size[array->shape.rank - 1], rows = count / columns;
    for (size_t row = 0; row < rows; row++) {
        size_t start = 0, rest = row;
        for (int axis = array->shape.rank - 2; axis >= 0; axis--) {
            start = start * size[axis] + rest % size[axis];
            rest /= size[axis];
        }
        gather((uint8_t *)array->data + row * columns * width, stored + start * width, columns,
               rows * width, width, storage.big_endian);
    }
}

bool npy_read(struct rm_task *task, struct rm_bytes bytes, struct rm_array *array) {
    if (!npy_detect(bytes))
        return rm_fail(task, RM_UNKNOWN_FORMAT, "the data is not an npy file; use numpy.save");
    struct reader reader = reader_of(bytes);
    struct storage storage = {0};
    if (!read_header(task, &reader, array, &storage))
        return false;
    size_t size = rm_array_bytes(array);
    if (size > API_MAX_DECODED_BYTES)
        return rm_fail(task, RM_TOO_LARGE, "an npy array of %s %s is past the limit of %zu GiB",
                       rm_shape_text(task, &array->shape), rm_dtype_name(array->dtype),
                       API_MAX_DECODED_BYTES / RM_GIB);
    size_t left = reader_left(&reader);
    if (size != left)
        return rm_fail(task, RM_INVALID, "the npy file %s: %s %s takes %zu bytes, and it has %zu",
                       size > left ? "was cut short" : "holds more than one array",
                       rm_shape_text(task, &array->shape), rm_dtype_name(array->dtype), size, left);
    const uint8_t *stored = reader_take(&reader, size, 1);
    if (!storage.big_endian && !storage.fortran_order &&
        (uintptr_t)stored % rm_dtype_size(array->dtype) == 0) {
        array->data = (void *)stored;
        return rm_ok(task);
    }
    array->data = rm_alloc(task, size, 1);
    if (array->data)
        reorder(stored, storage, array);
    return rm_ok(task);
}

bool npy_view(struct rm_bytes header, struct rm_bytes values, struct rm_array *array) {
    struct reader reader = reader_of(header);
    struct storage storage = {0};
    array->data = (void *)values.data;
    return npy_detect(header) && read_header(&(struct rm_task){0}, &reader, array, &storage) &&
           !reader_left(&reader) && !storage.big_endian && !storage.fortran_order &&
           rm_array_bytes(array) == values.size &&
           (uintptr_t)values.data % rm_dtype_size(array->dtype) == 0;
}

bool npy_has_fields(struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    struct rm_bytes header;
    return take_header(&(struct rm_task){0}, &reader, &header) &&
           bytes_start_with(after_key(header, "descr"), "[", 1);
}

/* Takes what lies between the next two quotes. */
static bool take_quoted(struct rm_bytes *text, struct rm_bytes *quoted) {
    if (!text->size)
        return false;
    const uint8_t *end = text->data + text->size, *open = memchr(text->data, '\'', text->size);
    const uint8_t *close = open ? memchr(open + 1, '\'', (size_t)(end - open) - 1) : NULL;
    if (!close)
        return false;
    *quoted = (struct rm_bytes){open + 1, (size_t)(close - open) - 1};
    *text = text_trim((struct rm_bytes){close + 1, (size_t)(end - close) - 1});
    return true;
}

/* One of ('x', '<f4'), ('', '|V4') for padding, and ('rgb', '|u1', (3,)). Leaves `text` after it.
 */
static bool read_field(struct rm_task *task, struct rm_bytes *text, struct npy_records *records) {
    struct npy_field field = {.offset = records->stride};
    struct rm_bytes code;
    struct rm_shape shape = {0};
    size_t size;
    if (!take_quoted(text, &field.name) || !bytes_start_with(*text, ", '", 3) ||
        !take_quoted(text, &code) || code.size < 3 ||
        !text_count((struct rm_bytes){code.data + 2, code.size - 2}, &size))
        return rm_fail(task, RM_INVALID,
                       "the npy array's fields must be numbers or text, with none nested");
    if (bytes_start_with(*text, ",", 1) &&
        !read_shape(task, text_trim((struct rm_bytes){text->data + 1, text->size - 1}), &shape))
        return false;
    size_t values = rm_shape_count(&shape);
    if (RM_MAX(values, size) > LONGEST_HEADER || records->count == NPY_MAX_FIELDS)
        return rm_fail(task, RM_TOO_LARGE, "the npy array has over %d fields, or a very long one",
                       NPY_MAX_FIELDS);
    records->stride += values * size * (code.data[1] == 'U' ? 4 : 1);
    const uint8_t *next = memchr(text->data, ')', text->size);
    while (next && next < text->data + text->size && strchr("), ", *next))
        next++;
    if (!next)
        return bad_header(task, "descr");
    *text = (struct rm_bytes){next, text->size - (size_t)(next - text->data)};
    bool big_endian;
    if (values != 1 || strchr("VSU", code.data[1]))
        return true;
    if (!read_type(task, code, &field.dtype, &big_endian))
        return false;
    for (size_t i = 0; size > 1 && big_endian != records->big_endian && i < records->count; i++)
        if (rm_dtype_size(records->fields[i].dtype) > 1)
            return rm_fail(task, RM_INVALID, "the npy array's fields differ in byte order");
    records->big_endian |= big_endian;
    records->fields[records->count++] = field;
    return true;
}

bool npy_read_records(struct rm_task *task, struct rm_bytes bytes, struct npy_records *records) {
    struct reader reader = reader_of(bytes);
    struct rm_bytes header;
    *records = (struct npy_records){0};
    if (!take_header(task, &reader, &header))
        return false;
    struct rm_bytes text = after_key(header, "descr");
    while (!bytes_start_with(text, "]", 1))
        if (!read_field(task, &text, records))
            return false;
    /* A field may be called shape too. */
    if (!read_shape(task, after_key(text, "shape"), &records->shape))
        return false;
    if (records->shape.rank > 1 && bytes_start_with(after_key(text, "fortran_order"), "True", 4))
        return rm_fail(task, RM_INVALID,
                       "the npy array has named fields and Fortran's order; save the result of "
                       "numpy.ascontiguousarray");
    records->data = reader_take(&reader, rm_shape_count(&records->shape), records->stride);
    return (records->data && !reader_left(&reader)) ||
           rm_fail(task, RM_INVALID, "the npy file %s",
                   records->data ? "holds more than one array" : "was cut short");
}

bool npy_write(struct rm_task *task, const struct rm_array *array, struct api_pieces *out) {
    enum { PREFIX_BYTES = MAGIC_BYTES + 4, ROOM = 4 * DATA_ALIGNMENT };
    const char *shape = rm_shape_text(task, &array->shape);
    char *header = rm_alloc(task, ROOM, 1);
    if (!header)
        return false;
    size_t used = PREFIX_BYTES + (size_t)snprintf(header + PREFIX_BYTES, ROOM - PREFIX_BYTES,
                                                  "{'descr': '%c%s', 'fortran_order': False, "
                                                  "'shape': (%.*s%s), }",
                                                  rm_dtype_size(array->dtype) == 1 ? '|' : '<',
                                                  type_codes[array->dtype], (int)strlen(shape) - 2,
                                                  shape + 1, array->shape.rank == 1 ? "," : "");
    size_t size = (used / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT;
    memcpy(header, MAGIC "\x01", MAGIC_BYTES + 2); /* version 1.0 */
    memcpy(header + MAGIC_BYTES + 2, &(uint16_t){(uint16_t)(size - PREFIX_BYTES)}, 2);
    memset(header + used, ' ', size - used);
    header[size - 1] = '\n';
    return api_pieces_add(task, out, header, size) &&
           api_pieces_add(task, out, array->data, rm_array_bytes(array));
}
