/* Deflate for files that are sent once. ISA-L is about three times as quick as libdeflate and five
 * times as zlib, at their quickest, and its output is a few percent larger. */
#ifndef API_DEFLATE_H
#define API_DEFLATE_H

#include "compute/runtime/task.h"

#define DEFLATE_ZLIB_HEADER "\x78\x01"

enum deflate_framing {
    DEFLATE_ZLIB, /* a whole stream, with its header and checksum */
    /* Bare parts, which are made apart from each other and then joined. */
    DEFLATE_PART,
    DEFLATE_LAST_PART,
};

size_t deflate_scratch_bytes(void);
/* The room that the output of `size` bytes may need. */
size_t deflate_bound(size_t size);
/* `plain` is under 1 GiB, and `scratch` is 16-byte aligned. Returns the size, or 0 on failure. */
size_t deflate_bytes(struct rm_bytes plain, enum deflate_framing framing, void *scratch,
                     uint8_t *out);

#endif
