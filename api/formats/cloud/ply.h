/* The header of a PLY file, for the readers of its vertices and of its faces. */
#ifndef API_FORMATS_PLY_H
#define API_FORMATS_PLY_H

#include "api/formats/bytes/reader.h"

enum ply_encoding { PLY_UNSTATED, PLY_ASCII, PLY_LITTLE_ENDIAN, PLY_BIG_ENDIAN };

/* Takes an `element` or a `property` line. False for one that it cannot read. */
typedef bool ply_declaration(void *context, struct rm_bytes key, struct rm_bytes rest);

/* Sets `encoding` before the first element, and leaves the reader after the header. */
bool ply_read_header(struct rm_task *task, struct reader *reader, enum ply_encoding *encoding,
                     ply_declaration *declare, void *context);
/* Takes a word off the line; an empty one at its end. */
struct rm_bytes ply_word(struct rm_bytes *line);
bool ply_find_dtype(struct rm_bytes name, enum rm_dtype *dtype);

#endif
