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
/* The same in steps, for a file whose rows differ. */
bool read_rows(struct session *session, const char *path, struct table *table);
void drop_title(struct table *table);
bool check_row(struct session *session, const char *path, const struct row *row, size_t columns,
               size_t numeric, const char *form);
/* The whole file, without a byte order mark, or NULL. */
char *read_text(struct session *session, const char *path);
/* A matrix of 3x3 or 4x4, row by row. A 3x3 may be the top left of a 4x4. */
bool read_matrix(struct session *session, const char *path, size_t side, double *values);

#endif
