/* Picks the fields that a request needs, and finds their values in records or lines of text. */
#include "api/formats/cloud/cloud_source.h"

#include <ctype.h>
#include <stdio.h>

/* 0 if the name does not fit the role. Of two fields that fit, the higher rank is taken. */
static int rank_for(const struct cloud_source *source, enum cloud_role role, struct rm_bytes name) {
    static const char *const axes[] = {"x", "y", "z"};
    static const char *const intensities[] = {
        "i",           "remission",        "scalar_reflectance", "reflectivity",
        "reflectance", "scalar_intensity", "intensity"};
    static const char *const normals[][2] = {
        {"nx", "normal_x"}, {"ny", "normal_y"}, {"nz", "normal_z"}};
    if (role <= CLOUD_Z && source->wants_normals &&
        (text_is(name, normals[role][0]) || text_is(name, normals[role][1])))
        return 2;
    if (role <= CLOUD_Z)
        return text_is(name, axes[role]);
    const char *wanted = role == CLOUD_TIME ? source->time_field : source->intensity_field;
    if (wanted || role == CLOUD_TIME)
        return wanted && text_is(name, wanted);
    for (int i = 0; i < (int)RM_COUNT(intensities); i++)
        if (text_is(name, intensities[i]))
            return i + 1;
    return 0;
}

void cloud_plain_name(struct rm_bytes name, char plain[CLOUD_NAME_SIZE]) {
    memset(plain, 0, CLOUD_NAME_SIZE);
    for (size_t i = 0; i < name.size && i + 1 < CLOUD_NAME_SIZE; i++)
        plain[i] = (char)(isalnum(name.data[i]) ? name.data[i] : '_');
}

/* A column that is offered under two names is kept under the first. */
static void keep_field(struct cloud_source *source, struct rm_bytes name,
                       struct cloud_column column) {
    char plain[CLOUD_NAME_SIZE];
    cloud_plain_name(name, plain);
    for (enum cloud_role axis = CLOUD_X; axis <= CLOUD_Z; axis++)
        if (rank_for(source, axis, name))
            return;
    for (size_t i = 0; i < source->kept_count; i++)
        if (source->columns[CLOUD_ROLES + i].offset == column.offset ||
            !strcmp(source->kept[i].name, plain))
            return;
    if (!plain[0] || source->kept_count == CLOUD_MAX_FIELDS)
        return;
    column.rank = 1;
    source->columns[CLOUD_ROLES + source->kept_count] = column;
    memcpy(source->kept[source->kept_count].name, plain, sizeof plain);
    /* A table of text declares no types. */
    source->kept[source->kept_count++].dtype = source->separators ? RM_FLOAT64 : column.dtype;
}

bool cloud_offer(struct cloud_source *source, struct rm_bytes name, struct cloud_column column) {
    size_t length = strlen(source->names);
    snprintf(source->names + length, sizeof source->names - length, "%s%.*s", length ? ", " : "",
             TEXT_ARGUMENTS(name));
    for (enum cloud_role role = CLOUD_X; role < CLOUD_ROLES; role++) {
        column.rank = rank_for(source, role, name);
        if (column.rank && column.rank == source->columns[role].rank)
            return rm_fail(source->task, RM_INVALID, "the cloud has two fields called '%.*s'",
                           TEXT_ARGUMENTS(name));
        if (column.rank > source->columns[role].rank)
            source->columns[role] = column;
    }
    if (source->keeps_fields)
        keep_field(source, name, column);
    return true;
}

bool cloud_offer_named(struct cloud_source *source, const char *name, struct cloud_column column) {
    return cloud_offer(source, (struct rm_bytes){(const uint8_t *)name, strlen(name)}, column);
}

bool cloud_take_records(struct cloud_source *source, struct reader *reader, const char *format) {
    size_t left = reader_left(reader);
    source->data = reader_take(reader, source->count, source->stride);
    return source->data ||
           rm_fail(source->task, RM_INVALID,
                   "the %s file is cut short: its header promises %zu points of %zu bytes, but "
                   "only %zu bytes follow it",
                   format, source->count, source->stride, left);
}

bool cloud_next_line(struct reader *reader, struct rm_bytes *line) {
    while (reader_line(reader, line))
        if (line->size && line->data[0] != '#')
            return true;
    return false;
}

bool cloud_next_point(const struct cloud_source *source, struct reader *reader,
                      struct rm_bytes *line) {
    while (cloud_next_line(reader, line)) {
        struct rm_bytes rest = *line, word;
        if (!source->separators || text_word(&rest, source->separators, &word))
            return true;
    }
    return false;
}

static bool parse_point(struct cloud_source *source, const struct reader *reader,
                        struct rm_bytes line, size_t words, const char *format, double *values) {
    size_t found = 0;
    const char *separators = source->separators;
    for (struct rm_bytes word; text_word(&line, separators ? separators : " \t", &word); found++)
        for (size_t role = 0; role < CLOUD_ROLES + source->kept_count; role++)
            if (source->columns[role].rank && source->columns[role].offset == found &&
                !(separators ? text_local_number : text_number)(word, &values[role]))
                return rm_fail(source->task, RM_INVALID,
                               "line %zu of the %s file has '%.*s' where a number is due; numbers "
                               "take a decimal point, and spaces between them",
                               reader->line, format, TEXT_ARGUMENTS(word));
    return found == words ||
           rm_fail(source->task, RM_INVALID,
                   "line %zu of the %s file has %zu values, but its %s %zu", reader->line, format,
                   found, separators ? "first point has" : "header gives a point", words);
}

static bool too_few_lines(struct cloud_source *source, const char *format) {
    return rm_fail(source->task, RM_INVALID,
                   "the %s file is cut short: it has fewer lines than the %zu points that its "
                   "header promises",
                   format, source->count);
}

bool cloud_take_text(struct cloud_source *source, struct reader *reader, size_t words,
                     const char *format) {
    if (source->count > reader_left(reader) / RM_MAX(words, 1))
        return too_few_lines(source, format);
    size_t columns = CLOUD_ROLES + source->kept_count;
    double *values = rm_alloc(source->task, source->count, columns * sizeof *values);
    if (!values)
        return false;
    for (size_t i = 0; i < source->count; i++) {
        struct rm_bytes line;
        if (!cloud_next_point(source, reader, &line))
            return too_few_lines(source, format);
        if (!parse_point(source, reader, line, words, format, values + i * columns) ||
            (i % 65536 == 65535 && !rm_may_go_on(source->task)))
            return false;
    }
    source->data = (const uint8_t *)values;
    source->stride = columns * sizeof *values;
    for (size_t role = 0; role < columns; role++)
        source->columns[role] = (struct cloud_column){.offset = role * sizeof *values,
                                                      .dtype = RM_FLOAT64,
                                                      .rank = source->columns[role].rank};
    return true;
}
