/* The small text files of a recording: rows of fields between blanks, commas or semicolons. Empty
 * lines, # comments and a title above the first row that starts with a number are left out. */
#ifndef COMMAND_TABLE_H
#define COMMAND_TABLE_H

#include "client/command/common/session.h"

enum { MOST_FIELDS = 32 };

struct row {
    char *fields[MOST_FIELDS];
    double numbers[MOST_FIELDS]; /* NaN for a field that is no number */
    size_t count, line;
};

struct table {
    struct row *rows;
    size_t count;
};

/* Each row must have `columns` fields, the first `numeric` of them numbers. `form` describes a row
 * in messages. */
bool read_table(struct session *session, const char *path, size_t columns, size_t numeric,
                const char *form, struct table *table);
/* The whole file, without a byte order mark, or NULL. */
char *read_text(struct session *session, const char *path);
/* A square matrix, row by row. */
bool read_matrix(struct session *session, const char *path, size_t side, double *values);

#endif
