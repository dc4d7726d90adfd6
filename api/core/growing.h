/* Bytes of unknown length, gathered in a task's memory and in a spool file once they are many. */
#ifndef API_GROWING_H
#define API_GROWING_H

#include "compute/runtime/task.h"

/* {0} is an empty one. */
struct api_growing {
    uint8_t *memory;
    size_t size, capacity;
    bool spooled;
    int fd;
};

/* Optional, before the first append: makes room for that many bytes in one step. */
bool api_growing_expect(struct rm_task *task, struct api_growing *growing, size_t size);
/* Optional, before the first append: uses a spool file from the start, and none of the task's
 * memory. */
bool api_growing_spool(struct rm_task *task, struct api_growing *growing);
bool api_growing_append(struct rm_task *task, struct api_growing *growing, const void *data,
                        size_t size);
/* Must be called, after a failure too. The bytes last as long as the task; NULL if it has failed.
 */
struct rm_bytes api_growing_finish(struct rm_task *task, struct api_growing *growing);

#endif
