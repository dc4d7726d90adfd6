/* The vertices of a PLY file: ascii, or binary of either byte order. */
#include "api/formats/cloud/ply.h"

#include "api/formats/cloud/cloud_source.h"
#include "api/formats/mesh/mesh.h"

struct header {
    struct cloud_source *source;
    enum ply_encoding encoding;
    enum { BEFORE_VERTICES, IN_VERTICES, AFTER_VERTICES } place;
    size_t element_count;
    double skipped; /* lines or bytes, of the elements before the vertices */
};

static bool detect(struct rm_bytes bytes) {
    bytes.size = RM_MIN(bytes.size, 1024);
    struct reader reader = reader_of(bytes);
    struct rm_bytes line;
    return cloud_next_line(&reader, &line) && text_is(line, "ply") &&
           cloud_next_line(&reader, &line);
}

struct rm_bytes ply_word(struct rm_bytes *line) {
    struct rm_bytes word = {line->data, 0};
    text_word(line, " \t", &word);
    return word;
}

bool ply_find_dtype(struct rm_bytes name, enum rm_dtype *dtype) {
    static const char *const c_names[RM_DTYPE_COUNT] = {
        [RM_FLOAT32] = "float", [RM_FLOAT64] = "double", [RM_INT8] = "char", [RM_UINT8] = "uchar",
        [RM_INT16] = "short",   [RM_UINT16] = "ushort",  [RM_INT32] = "int", [RM_UINT32] = "uint"};
    for (*dtype = RM_FLOAT32; *dtype < RM_DTYPE_COUNT; ++*dtype)
        if (text_is(name, rm_dtype_name(*dtype)) ||
            (c_names[*dtype] && text_is(name, c_names[*dtype])))
            return true;
    return false;
}

static bool read_format(enum ply_encoding *encoding, struct rm_bytes line) {
    struct rm_bytes format = ply_word(&line);
    if (*encoding != PLY_UNSTATED)
        return false;
    *encoding = text_is(format, "ascii")                  ? PLY_ASCII
                : text_is(format, "binary_little_endian") ? PLY_LITTLE_ENDIAN
                : text_is(format, "binary_big_endian")    ? PLY_BIG_ENDIAN
                                                          : PLY_UNSTATED;
    return *encoding != PLY_UNSTATED;
}

bool ply_read_header(struct rm_task *task, struct reader *reader, enum ply_encoding *encoding,
                     ply_declaration *declare, void *context) {
    *encoding = PLY_UNSTATED;
    for (struct rm_bytes line; cloud_next_line(reader, &line);) {
        if (text_is(line, "end_header"))
            return true;
        struct rm_bytes rest = line, key = ply_word(&rest);
        bool is_read = text_is(key, "ply") || text_is(key, "comment") || text_is(key, "obj_info");
        if (text_is(key, "format"))
            is_read = read_format(encoding, rest);
        else if (text_is(key, "property") || (text_is(key, "element") && *encoding != PLY_UNSTATED))
            is_read = declare(context, key, rest);
        if (!is_read)
            return rm_fail(task, RM_INVALID, "line %zu of the PLY header, '%.*s', cannot be read",
                           reader->line, TEXT_ARGUMENTS(line));
    }
    return rm_fail(task, RM_INVALID, "the PLY file is cut short: it has no end_header");
}

/* Each of these two is false for a line that it cannot read. */
static bool read_element(struct cloud_source *source, struct header *header, struct rm_bytes line) {
    struct rm_bytes name = ply_word(&line);
    if (!text_count(text_trim(line), &header->element_count))
        return false;
    if (header->place != BEFORE_VERTICES) {
        header->place = AFTER_VERTICES;
    } else if (text_is(name, "vertex")) {
        header->place = IN_VERTICES;
        source->count = header->element_count;
    } else if (header->encoding == PLY_ASCII) {
        header->skipped += (double)header->element_count;
    }
    return true;
}

static bool read_property(struct cloud_source *source, struct header *header,
                          struct rm_bytes line) {
    if (header->place == AFTER_VERTICES ||
        (header->place == BEFORE_VERTICES && header->encoding == PLY_ASCII))
        return true;
    struct rm_bytes type = ply_word(&line);
    if (text_is(type, "list"))
        return (header->place == BEFORE_VERTICES && header->element_count == 0) ||
               rm_fail(source->task, RM_INVALID,
                       "the PLY file has a list property in or before its vertices; save it with "
                       "the vertices first, and only single values in them");
    struct cloud_column column = {.offset = source->stride};
    if (!ply_find_dtype(type, &column.dtype))
        return false;
    size_t size = header->encoding == PLY_ASCII ? 1 : rm_dtype_size(column.dtype);
    if (header->place == BEFORE_VERTICES) {
        header->skipped += (double)header->element_count * (double)size;
        return true;
    }
    source->stride += size;
    return cloud_offer(source, text_trim(line), column);
}

static bool declare(void *context, struct rm_bytes key, struct rm_bytes rest) {
    struct header *header = context;
    return (text_is(key, "element") ? read_element : read_property)(header->source, header, rest);
}

static bool read_ply(struct cloud_source *source, struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    struct header header = {.source = source};
    if (!ply_read_header(source->task, &reader, &header.encoding, declare, &header))
        return false;
    if (header.place == BEFORE_VERTICES)
        return rm_fail(source->task, RM_INVALID, "the PLY file has no vertex element");
    source->big_endian = header.encoding == PLY_BIG_ENDIAN;
    size_t skipped = (size_t)fmin(header.skipped, (double)reader_left(&reader));
    if (header.encoding != PLY_ASCII) {
        reader_take(&reader, skipped, 1);
        return cloud_take_records(source, &reader, "PLY");
    }
    struct rm_bytes line;
    while (skipped && cloud_next_line(&reader, &line))
        skipped--;
    if (!cloud_take_text(source, &reader, source->stride, "PLY"))
        return false;
    if (header.place == IN_VERTICES && cloud_next_line(&reader, &line))
        source->warning = "the PLY file goes on after the vertices that its header promises; the "
                          "rest was not read";
    return true;
}

const struct file_format ply_format = {"PLY", detect, .read_cloud = read_ply,
                                       .read_mesh = read_ply_mesh};
