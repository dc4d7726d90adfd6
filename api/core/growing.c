#include "api/core/growing.h"

#include "compute/runtime/fault.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_IN_MEMORY (32 * RM_MIB)

static bool write_all(struct rm_task *task, int fd, const uint8_t *data, size_t size) {
    while (size > 0) {
        errno = ENOSPC;
        ssize_t written = rm_fault() ? -1 : write(fd, data, size);
        if (written <= 0)
            return rm_fail(task, RM_FULL, "cannot spool to the server's disk: %s", strerror(errno));
        data += written;
        size -= (size_t)written;
    }
    return true;
}

bool api_growing_spool(struct rm_task *task, struct api_growing *growing) {
    growing->fd = rm_spool_open(task);
    return growing->spooled = growing->fd >= 0;
}

bool api_growing_expect(struct rm_task *task, struct api_growing *growing, size_t size) {
    if (growing->spooled || size <= growing->capacity)
        return rm_ok(task);
    uint8_t *old = growing->memory;
    if (size > LARGEST_IN_MEMORY) {
        if (!api_growing_spool(task, growing) || !write_all(task, growing->fd, old, growing->size))
            return false;
        growing->memory = NULL;
    } else {
        uint8_t *larger = rm_alloc(task, size, 1);
        if (!larger)
            return false;
        if (old)
            memcpy(larger, old, growing->size);
        growing->memory = larger;
        growing->capacity = size;
    }
    if (old)
        rm_free(task, old);
    return true;
}

bool api_growing_append(struct rm_task *task, struct api_growing *growing, const void *data,
                        size_t size) {
    size_t needed = growing->size + size;
    if (!rm_ok(task) || (needed > growing->capacity &&
                         !api_growing_expect(task, growing, RM_MAX(needed, 2 * growing->capacity))))
        return false;
    if (growing->spooled && !write_all(task, growing->fd, data, size))
        return false;
    if (!growing->spooled && size)
        memcpy(growing->memory + growing->size, data, size);
    growing->size = needed;
    return true;
}

struct rm_bytes api_growing_finish(struct rm_task *task, struct api_growing *growing) {
    const uint8_t *data = growing->memory;
    if (growing->spooled) {
        data = rm_map_file(task, growing->fd, growing->size);
        close(growing->fd);
    } else if (!data) {
        data = rm_alloc(task, 0, 1);
    }
    struct rm_bytes bytes = {data, growing->size};
    *growing = (struct api_growing){0};
    return rm_ok(task) ? bytes : (struct rm_bytes){0};
}
