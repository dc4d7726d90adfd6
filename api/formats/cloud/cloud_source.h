/* What the readers of each cloud format share. A reader offers every field that its header names,
 * and the source keeps those that the request needs. */
#ifndef API_CLOUD_SOURCE_H
#define API_CLOUD_SOURCE_H

#include "api/formats/bytes/reader.h"
#include "api/formats/cloud/cloud.h"
#include "api/formats/format.h"

enum cloud_role { CLOUD_X, CLOUD_Y, CLOUD_Z, CLOUD_INTENSITY, CLOUD_TIME, CLOUD_ROLES };

struct cloud_column {
    size_t offset; /* of the first value: in bytes, or in words on a line of text */
    size_t stride; /* bytes; 0 for that of the records */
    enum rm_dtype dtype;
    double scale, shift; /* value = stored * scale + shift; a scale of 0 is 1 */
    int rank;            /* how well its name fits the role; 0 while there is no column */
};

struct cloud_source {
    /* Set before a format's reader is called. */
    struct rm_task *task;
    const char *what;                         /* names the file in messages */
    const json_t *layout;                     /* the checked parameter, or NULL */
    const char *intensity_field, *time_field; /* as the request names them, or NULL */
    bool wants_normals, keeps_fields;
    struct survey *survey; /* for the reader to fill in as far as it can, or NULL */
    const json_t *classes; /* of a survey: the checked parameter, or NULL */

    /* Set by the reader. */
    const uint8_t *data; /* holds `count` values of every column */
    size_t count;        /* of points */
    size_t rows;         /* of an organised cloud; it starts as 1 */
    size_t stride;       /* the bytes of a point's record */
    bool big_endian;
    const char *separators; /* of values on a line, where they are not just blanks */
    const char *warning;    /* a sentence for the user, or NULL */

    /* Set by cloud_offer. */
    struct cloud_column columns[CLOUD_ROLES + CLOUD_MAX_FIELDS]; /* the roles, then kept fields */
    struct {
        char name[CLOUD_NAME_SIZE];
        enum rm_dtype dtype; /* as declared, which a column of parsed text no longer has */
    } kept[CLOUD_MAX_FIELDS];
    size_t kept_count;
    char names[200]; /* of all fields, for messages */
};

/* Tells the source of a field: x, y and z, and any others. */
bool cloud_offer(struct cloud_source *source, struct rm_bytes name, struct cloud_column column);
bool cloud_offer_named(struct cloud_source *source, const char *name, struct cloud_column column);
/* All that a reader does, for an array of points such as npy holds. */
bool cloud_offer_array(struct cloud_source *source, struct rm_array array);

/* Both read source->count points, and set source->data. `format` names the file in errors. */
bool cloud_take_records(struct cloud_source *source, struct reader *reader, const char *format);
/* A point a line, of `words` numbers. */
bool cloud_take_text(struct cloud_source *source, struct reader *reader, size_t words,
                     const char *format);
/* The next line that is neither blank nor a # comment. */
bool cloud_next_line(struct reader *reader, struct rm_bytes *line);
/* The same, past a spreadsheet's empty rows of separators too. */
bool cloud_next_point(const struct cloud_source *source, struct reader *reader,
                      struct rm_bytes *line);

/* cloud_finish.c: after the reader. */
bool cloud_finish(struct cloud_source *source, double time_scale, struct rm_cloud *cloud);
/* After cloud_finish. */
bool cloud_finish_fields(const struct cloud_source *source, struct cloud_fields *fields);
bool cloud_finish_vectors(struct cloud_source *source, struct rm_array *vectors);

#endif
