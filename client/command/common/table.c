#include "client/command/common/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t,;\""

static struct row split(char *line, size_t line_number) {
    struct row row = {.line = line_number};
    char *rest;
    for (char *field = strtok_r(line, SEPARATORS, &rest);
         field && *field != '#' && row.count < MOST_FIELDS;
         field = strtok_r(NULL, SEPARATORS, &rest)) {
        char *end;
        double number = strtod(field, &end);
        row.fields[row.count] = field;
        row.numbers[row.count++] = *end ? NAN : number;
    }
    return row;
}

char *read_text(struct session *session, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) {
        record_failure(session, EXIT_INPUT, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    char *content = NULL;
    bool read = getdelim(&content, &(size_t){0}, 0, file) > 0, whole = fgetc(file) == EOF;
    fclose(file);
    char *text = format(session, "%s", read ? content : "");
    free(content);
    if (!whole)
        record_failure(session, EXIT_INPUT, "%s is not plain text; save it as UTF-8", path);
    return !whole ? NULL : strncmp(text, "\xEF\xBB\xBF", 3) ? text : text + 3;
}

bool read_table(struct session *session, const char *path, size_t columns, size_t numeric,
                const char *form, struct table *table) {
    *table = (struct table){0};
    char *rest = read_text(session, path);
    if (!rest)
        return false;
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    for (size_t line_number = 1; rest; line_number++) {
        char *line = strsep(&rest, line_end);
        line[strcspn(line, "\r")] = 0;
        struct row row = split(line, line_number);
        if (!row.count || (!table->count && !strchr("0123456789+-.", *row.fields[0])))
            continue;
        bool fits = row.count == columns;
        for (size_t i = 0; fits && i < numeric; i++)
            fits = isfinite(row.numbers[i]);
        if (!fits)
            return fail(session, EXIT_INPUT, "%s, line %zu: expected %s, with a decimal point",
                        path, line_number, form);
        table->rows = grown(session, table->rows, table->count, sizeof row);
        table->rows[table->count++] = row;
    }
    return table->count || fail(session, EXIT_INPUT, "%s has no line of %s", path, form);
}

bool read_matrix(struct session *session, const char *path, size_t side, double *values) {
    struct table table;
    if (!read_table(session, path, side, side, format(session, "%zu numbers", side), &table))
        return false;
    if (table.count != side)
        return fail(session, EXIT_INPUT, "%s has %zu rows, not %zu", path, table.count, side);
    for (size_t i = 0; i < side; i++)
        memcpy(values + i * side, table.rows[i].numbers, side * sizeof *values);
    return true;
}
