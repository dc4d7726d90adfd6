#include "api/formats/array/arrow.h"

#include "api/formats/bytes/inflate.h"
#include "api/formats/bytes/reader.h"

#include <archive.h>

/* The numbers of fields and types in Arrow's File.fbs, Message.fbs and Schema.fbs. */
enum { FOOTER_SCHEMA = 1, FOOTER_BATCHES = 3, SCHEMA_ENDIANNESS = 0, SCHEMA_FIELDS = 1 };
enum { FIELD_NAME = 0, FIELD_TYPE_CODE = 2, FIELD_TYPE = 3, FIELD_DICTIONARY = 4 };
enum { MESSAGE_HEADER = 2, BATCH_LENGTH = 0, BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION };
enum { TYPE_INT = 2, TYPE_FLOAT = 3, TYPE_UTF8 = 5, TYPE_TIMESTAMP = 10, TYPE_LARGE_UTF8 = 20 };
enum { BLOCK_BYTES = 24, PAIR_BYTES = 16, TRAILER_BYTES = 10, BEST_RATIO = 4096 };

struct reading {
    struct rm_task *task;
    struct reader reader; /* `overrun` marks any damage */
    size_t room;          /* bytes that may still be unpacked */
};

bool arrow_detect(struct rm_bytes bytes) {
    return bytes_start_with(bytes, "ARROW1", 6);
}

/* The headers are FlatBuffers. A table or a vector is its position in the file, or 0 if absent. */

static uint64_t number_at(struct reading *reading, size_t position, size_t size) {
    reader_seek(&reading->reader, position);
    return reader_unsigned(&reading->reader, size);
}

static size_t follow(struct reading *reading, size_t position) {
    return position ? position + number_at(reading, position, 4) : 0;
}

static size_t field_at(struct reading *reading, size_t table, size_t field) {
    if (!table)
        return 0;
    size_t directory = table - (size_t)(int32_t)number_at(reading, table, 4), slot = 4 + 2 * field;
    size_t offset =
        slot < number_at(reading, directory, 2) ? number_at(reading, directory + slot, 2) : 0;
    return offset ? table + offset : 0;
}

static uint64_t scalar_of(struct reading *reading, size_t table, size_t field, size_t size) {
    size_t position = field_at(reading, table, field);
    return position ? number_at(reading, position, size) : 0;
}

static size_t child_of(struct reading *reading, size_t table, size_t field) {
    return follow(reading, field_at(reading, table, field));
}

static size_t length_of(struct reading *reading, size_t vector) {
    return vector ? number_at(reading, vector, 4) : 0;
}

static struct rm_bytes bytes_at(struct reading *reading, size_t position, size_t size) {
    reader_seek(&reading->reader, position);
    const uint8_t *data = reader_take(&reading->reader, size, 1);
    return (struct rm_bytes){data ? data : reading->reader.bytes.data, data ? size : 0};
}

static bool is_sound(struct reading *reading, bool holds) {
    return holds && !reading->reader.overrun
               ? rm_ok(reading->task)
               : rm_fail(reading->task, RM_INVALID, "the Feather file is damaged or cut short");
}

static bool read_field(struct reading *reading, size_t field, struct arrow_column *column) {
    static const enum rm_dtype floats[] = {RM_FLOAT16, RM_FLOAT32, RM_FLOAT64};
    static const enum rm_dtype integers[][2] = {
        {RM_UINT8, RM_INT8}, {RM_UINT16, RM_INT16}, {RM_UINT32, RM_INT32}, {RM_UINT64, RM_INT64}};
    size_t name = child_of(reading, field, FIELD_NAME), type = child_of(reading, field, FIELD_TYPE);
    uint64_t code = scalar_of(reading, field, FIELD_TYPE_CODE, 1);
    *column = (struct arrow_column){bytes_at(reading, name + 4, length_of(reading, name)),
                                    code == TYPE_UTF8 || code == TYPE_LARGE_UTF8,
                                    .dtype = RM_DTYPE_COUNT};
    if (column->is_text || code == TYPE_TIMESTAMP)
        column->dtype = code == TYPE_UTF8 ? RM_INT32 : RM_INT64;
    for (size_t i = 0; code == TYPE_FLOAT && i < RM_COUNT(floats); i++)
        if (scalar_of(reading, type, 0, 2) == i)
            column->dtype = floats[i];
    for (size_t i = 0; code == TYPE_INT && i < RM_COUNT(integers); i++)
        if (scalar_of(reading, type, 0, 4) == 8U << i)
            column->dtype = integers[i][scalar_of(reading, type, 1, 1) != 0];
    bool is_plain = column->dtype != RM_DTYPE_COUNT && !field_at(reading, field, FIELD_DICTIONARY);
    return is_sound(reading, true) &&
           (is_plain || rm_fail(reading->task, RM_INVALID,
                                "the Feather file's column '%.*s' is neither numbers nor text; "
                                "leave it out",
                                TEXT_ARGUMENTS(column->name)));
}

static bool read_schema(struct reading *reading, size_t schema, struct arrow_table *table) {
    size_t fields = child_of(reading, schema, SCHEMA_FIELDS), count = length_of(reading, fields);
    if (!is_sound(reading, count && !scalar_of(reading, schema, SCHEMA_ENDIANNESS, 2)))
        return false;
    if (count > ARROW_MAX_COLUMNS)
        return rm_fail(reading->task, RM_TOO_LARGE,
                       "the Feather file has %zu columns; the limit is %d", count,
                       ARROW_MAX_COLUMNS);
    for (table->column_count = 0; table->column_count < count; table->column_count++)
        if (!read_field(reading, follow(reading, fields + 4 + 4 * table->column_count),
                        &table->columns[table->column_count]))
            return false;
    return true;
}

/* Some of the table's rows, and a cursor over their buffers. */
struct batch {
    size_t rows, nodes, buffers, next_buffer;
    size_t body, body_bytes;
    bool is_packed;
};

static struct batch batch_at(struct reading *reading, size_t batches, size_t index) {
    size_t block = batches + 4 + index * BLOCK_BYTES, start = number_at(reading, block, 8);
    /* Before Arrow 0.15, the message's length had no marker before it. */
    size_t message = follow(reading, start + (number_at(reading, start, 4) == UINT32_MAX ? 8 : 4));
    size_t header = child_of(reading, message, MESSAGE_HEADER);
    return (struct batch){.rows = scalar_of(reading, header, BATCH_LENGTH, 8),
                          .nodes = child_of(reading, header, BATCH_NODES),
                          .buffers = child_of(reading, header, BATCH_BUFFERS),
                          .body = start + number_at(reading, block + 8, 4),
                          .body_bytes = number_at(reading, block + 16, 8),
                          .is_packed = field_at(reading, header, BATCH_COMPRESSION)};
}

static bool spend(struct reading *reading, size_t count, size_t size) {
    if (count > reading->room / size)
        return rm_fail(reading->task, RM_TOO_LARGE,
                       "the Feather file unpacks to more than the limit for its size");
    reading->room -= count * size;
    return true;
}

static bool unpack_lz4(struct rm_task *task, struct rm_bytes packed, struct rm_bytes *plain) {
    struct archive *archive = archive_read_new();
    uint8_t *data = rm_alloc(task, plain->size, 1);
    struct archive_entry *entry;
    bool unpacked = archive && data && archive_read_support_filter_lz4(archive) == ARCHIVE_OK &&
                    archive_read_support_format_raw(archive) == ARCHIVE_OK &&
                    archive_read_open_memory(archive, packed.data, packed.size) == ARCHIVE_OK &&
                    archive_filter_count(archive) == 2 &&
                    archive_read_next_header(archive, &entry) == ARCHIVE_OK &&
                    archive_read_data(archive, data, plain->size) == (la_ssize_t)plain->size;
    archive_read_free(archive);
    plain->data = data;
    return unpacked || rm_fail(task, RM_INVALID, "the Feather file's LZ4 data is damaged");
}

/* A packed buffer starts with its unpacked size, or with -1 if packing did not pay. */
static bool next_buffer(struct reading *reading, struct batch *batch, struct rm_bytes *plain) {
    size_t pair = batch->buffers + 4 + batch->next_buffer++ * PAIR_BYTES;
    size_t start = batch->body + number_at(reading, pair, 8);
    *plain = bytes_at(reading, start, number_at(reading, pair + 8, 8));
    bool has_size = batch->is_packed && plain->size;
    if (!is_sound(reading, batch->next_buffer <= length_of(reading, batch->buffers) &&
                               (!has_size || plain->size >= 8)))
        return false;
    if (!has_size)
        return true;
    struct rm_bytes packed = {plain->data + 8, plain->size - 8};
    size_t size = number_at(reading, start, 8);
    *plain = (struct rm_bytes){packed.data, size == SIZE_MAX ? packed.size : size};
    if (size == SIZE_MAX || !size)
        return true;
    return spend(reading, size, 1) &&
           (zstd_detect(packed)
                ? inflate_bytes(reading->task, packed, "the Feather file", size, plain)
                : unpack_lz4(reading->task, packed, plain));
}

static size_t value_bytes(const struct arrow_column *column) {
    return column->is_text ? sizeof(struct rm_bytes) : rm_dtype_size(column->dtype);
}

static bool read_texts(struct reading *reading, struct batch *batch, enum rm_dtype dtype,
                       struct rm_bytes ends, struct rm_bytes *texts) {
    struct rm_bytes letters;
    struct reader offsets = reader_of(ends);
    if (!next_buffer(reading, batch, &letters))
        return false;
    size_t start = reader_unsigned(&offsets, rm_dtype_size(dtype));
    for (size_t row = 0; row < batch->rows; row++) {
        size_t end = reader_unsigned(&offsets, rm_dtype_size(dtype));
        if (!is_sound(reading, !offsets.overrun && start <= end && end <= letters.size))
            return false;
        texts[row] = (struct rm_bytes){letters.data + start, end - start};
        start = end;
    }
    return true;
}

static bool read_batch(struct reading *reading, struct batch batch, size_t first_row,
                       struct arrow_table *table) {
    for (size_t i = 0; batch.rows && i < table->column_count; i++) {
        const struct arrow_column *column = &table->columns[i];
        if (number_at(reading, batch.nodes + 4 + i * PAIR_BYTES + 8, 8))
            return rm_fail(reading->task, RM_INVALID,
                           "the Feather file's column '%.*s' has nulls; drop those rows",
                           TEXT_ARGUMENTS(column->name));
        struct rm_bytes values;
        uint8_t *to = table->data + column->offset + first_row * value_bytes(column);
        batch.next_buffer++; /* which values are null */
        if (!next_buffer(reading, &batch, &values))
            return false;
        if (column->is_text)
            read_texts(reading, &batch, column->dtype, values, (struct rm_bytes *)(void *)to);
        else if (is_sound(reading, values.size >= batch.rows * value_bytes(column)))
            memcpy(to, values.data, batch.rows * value_bytes(column));
        if (!rm_ok(reading->task))
            return false;
    }
    return rm_may_go_on(reading->task);
}

static bool make_room(struct reading *reading, size_t batches, struct arrow_table *table) {
    size_t body_bytes = 0, size = 0, whole = reading->reader.bytes.size;
    for (size_t i = 0; i < length_of(reading, batches); i++) {
        struct batch batch = batch_at(reading, batches, i);
        if (!is_sound(reading, batch.body_bytes <= whole - body_bytes) ||
            !spend(reading, batch.rows, 1))
            return false;
        body_bytes += batch.body_bytes;
        table->rows += batch.rows;
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (!spend(reading, table->rows, value_bytes(&table->columns[i])))
            return false;
        table->columns[i].offset = size;
        size += (table->rows * value_bytes(&table->columns[i]) + 7) / 8 * 8;
    }
    return (table->data = rm_alloc(reading->task, size, 1));
}

bool arrow_read(struct rm_task *task, struct rm_bytes bytes, size_t limit,
                struct arrow_table *table) {
    struct reading reading = {task, reader_of(bytes), RM_MIN(limit, BEST_RATIO * bytes.size)};
    *table = (struct arrow_table){0};
    size_t end = bytes.size - TRAILER_BYTES, footer_bytes = number_at(&reading, end, 4);
    if (!is_sound(&reading, footer_bytes < end && arrow_detect(bytes_at(&reading, end + 4, 6))))
        return false;
    size_t footer = follow(&reading, end - footer_bytes);
    size_t batches = child_of(&reading, footer, FOOTER_BATCHES);
    if (!read_schema(&reading, child_of(&reading, footer, FOOTER_SCHEMA), table) ||
        !make_room(&reading, batches, table))
        return false;
    for (size_t i = 0, row = 0; i < length_of(&reading, batches); i++) {
        struct batch batch = batch_at(&reading, batches, i);
        if (!read_batch(&reading, batch, row, table))
            return false;
        row += batch.rows;
    }
    return is_sound(&reading, true);
}
