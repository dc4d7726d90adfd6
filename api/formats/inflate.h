#ifndef API_INFLATE_H
#define API_INFLATE_H

#include "compute/runtime/task.h"

bool gzip_detect(struct rm_bytes bytes);
bool zstd_detect(struct rm_bytes bytes);

/* Decompresses gzip, zlib or zstd, told apart by content, joined members and frames included.
 * Stops with RM_TOO_LARGE once past `limit` bytes. Memory stays flat for large data, which spools.
 * `what` names the data in errors. */
bool inflate_bytes(struct rm_task *task, struct rm_bytes packed, const char *what, size_t limit,
                   struct rm_bytes *plain);

#endif
