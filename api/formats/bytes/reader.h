/* The bounds-checked cursor that every hand-written parser reads through. Reading past the end
 * sets `overrun`, which stays set, and gives zeros: check it once after a run of reads. */
#ifndef API_READER_H
#define API_READER_H

#include "compute/runtime/array.h"

#include <string.h>

struct reader {
    struct rm_bytes bytes;
    size_t position;
    size_t line; /* the number of the line last read, from 1 */
    bool overrun;
};

static inline struct reader reader_of(struct rm_bytes bytes) {
    return (struct reader){.bytes = bytes};
}

static inline struct rm_bytes bytes_of_text(const char *text) {
    return (struct rm_bytes){(const uint8_t *)text, strlen(text)};
}

static inline size_t reader_left(const struct reader *reader) {
    return reader->bytes.size - reader->position;
}

/* The next count * size bytes, or NULL. */
const uint8_t *reader_take(struct reader *reader, size_t count, size_t size);
void reader_seek(struct reader *reader, size_t position);
/* Little-endian. */
uint64_t reader_unsigned(struct reader *reader, size_t size);
double reader_value(struct reader *reader, enum rm_dtype dtype);

/* The next line, without its LF, CRLF or CR, the blanks around it or a file's UTF-8 byte order
 * mark. False at the end. The reader is left at the start of the next line. */
bool reader_line(struct reader *reader, struct rm_bytes *line);

/* Takes the next run of bytes not in `separators` off the front of `text`. False if none is left.
 */
bool text_word(struct rm_bytes *text, const char *separators, struct rm_bytes *word);
struct rm_bytes text_trim(struct rm_bytes text);
/* In any letter case. */
bool text_is(struct rm_bytes text, const char *word);
/* The whole of `text` as a decimal number, "nan" or "inf". */
bool text_number(struct rm_bytes text, double *value);
/* The same, with a decimal point or a decimal comma. */
bool text_local_number(struct rm_bytes text, double *value);
/* The whole of `text` as a whole number from 0 to 2^53. */
bool text_count(struct rm_bytes text, size_t *count);
/* For "%.*s": a user's text, cut to a length fit for a message. */
#define TEXT_ARGUMENTS(text) (int)RM_MIN((text).size, 60), (const char *)(text).data

bool bytes_start_with(struct rm_bytes bytes, const char *magic, size_t size);

#endif
