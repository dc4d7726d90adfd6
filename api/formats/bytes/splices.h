/* A request's body, parts of which lie in memory that the caller has lent (compute/runtime/lent.h).
 * Such bytes are copied before anything looks at them, except those of an operation's `in_place`
 * input. */
#ifndef API_SPLICES_H
#define API_SPLICES_H

#include "compute/runtime/task.h"

/* Lent bytes that belong at `position` in the body as it was sent. */
struct api_splice {
    size_t position;
    struct rm_bytes bytes;
};

struct api_splices {
    const struct api_splice *items; /* by rising position */
    size_t count;
};

/* Takes those from the front of `rest` that lie in a part of the body, its ends included. */
struct api_splices api_splices_within(struct api_splices *rest, size_t start, size_t size);
/* Replaces `bytes`, which are at `start` in the body, by a copy with their splices in place. */
bool api_splice_in(struct rm_task *task, struct api_splices splices, size_t start,
                   struct rm_bytes *bytes);

#endif
