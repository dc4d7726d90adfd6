/* Host work that several cores can share, such as compression. The helping threads are shared by
 * all callers, and are one fewer than the cores. No work may use its caller's task. */
#ifndef RM_CORES_H
#define RM_CORES_H

#include <stdbool.h>
#include <stddef.h>

/* Runs `work` on the calling thread and on up to `threads` - 1 idle helpers, and waits for all.
 * Each takes items from `context` until none is left. */
void rm_share_among_cores(void *(*work)(void *context), void *context, size_t threads);

/* Calls `work` once for each of `count` items, started in order, and gives it `scratch_bytes` of
 * its thread's own. False if a call was, or for want of that memory; later items may then be left
 * out, but no earlier one. An item should take 50 microseconds or more. */
bool rm_share_items(size_t count, size_t scratch_bytes,
                    bool (*work)(void *context, size_t item, void *scratch), void *context);

#endif
