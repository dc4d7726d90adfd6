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

bool read_rows(struct session *session, const char *path, struct table *table) {
    *table = (struct table){0};
    char *rest = read_text(session, path);
    if (!rest)
        return false;
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    for (size_t line_number = 1; rest; line_number++) {
        char *line = strsep(&rest, line_end);
        line[strcspn(line, "\r")] = 0;
        struct row row = split(line, line_number);
        if (!row.count)
            continue;
        table->rows = grown(session, table->rows, table->count, sizeof row);
        table->rows[table->count++] = row;
    }
    return true;
}

void drop_title(struct table *table) {
    for (; table->count && !strchr("0123456789+-.", *table->rows->fields[0]); table->count--)
        table->rows++;
}

bool check_row(struct session *session, const char *path, const struct row *row, size_t columns,
               size_t numeric, const char *form) {
    bool fits = row->count == columns;
    for (size_t i = 0; fits && i < numeric; i++)
        fits = isfinite(row->numbers[i]);
    return fits || fail(session, EXIT_INPUT, "%s, line %zu: expected %s, with a decimal point",
                        path, row->line, form);
}

static bool check_rows(struct session *session, const char *path, const struct table *table,
                       size_t columns, size_t numeric, const char *form) {
    for (size_t i = 0; i < table->count; i++)
        if (!check_row(session, path, &table->rows[i], columns, numeric, form))
            return false;
    return table->count || fail(session, EXIT_INPUT, "%s has no line of %s", path, form);
}

bool read_table(struct session *session, const char *path, size_t columns, size_t numeric,
                const char *form, struct table *table) {
    if (!read_rows(session, path, table))
        return false;
    drop_title(table);
    return check_rows(session, path, table, columns, numeric, form);
}

bool read_matrix(struct session *session, const char *path, size_t side, double *values) {
    struct table table;
    if (!read_rows(session, path, &table))
        return false;
    drop_title(&table);
    size_t stored = table.count == 4 && table.rows->count == 4 ? 4 : side;
    if (!check_rows(session, path, &table, stored, stored, format(session, "%zu numbers", stored)))
        return false;
    if (table.count != stored)
        return fail(session, EXIT_INPUT, "%s has %zu rows, not %zu", path, table.count, side);
    for (size_t i = 0; i < side; i++)
        memcpy(values + i * side, table.rows[i].numbers, side * sizeof *values);
    return true;
}
