#include "compute/runtime/internal.h"
#include "compute/runtime/lent.h"

/* Larger transfers go in pieces, so that a spooled block never sits in memory whole. */
#define PIECE (64 * RM_MIB)

static bool within(struct rm_task *task, const struct rm_buffer *buffer, size_t offset,
                   size_t size) {
    if (!rm_ok(task))
        return false;
    size_t end = rm_buffer_size(buffer);
    return (buffer && offset <= end && size <= end - offset) ||
           rm_fail(task, RM_INTERNAL, "a transfer of %zu bytes at %zu overruns a buffer of %zu",
                   size, offset, end);
}

static bool end_piece(struct rm_task *task, const char *piece, size_t length, size_t whole) {
    if (whole > PIECE && rm_finish(task))
        rm_release_pages(piece, length);
    return rm_ok(task);
}

/* Lent memory on another device than the task's is reached through the host. */
static bool write_lent(struct rm_task *task, struct rm_buffer *to, size_t offset, const void *from,
                       size_t size) {
    size_t at;
    cl_mem lent = rm_lent_buffer(to->device, from, &at);
    if (lent)
        return RM_ENQUEUE(task, "(copy)", clEnqueueCopyBuffer, lent, to->memory, at, offset, size);
    void *staged = rm_alloc(task, size, 1);
    return rm_move(task, staged, from, size) && rm_write(task, to, offset, staged, size);
}

static bool read_lent(struct rm_task *task, const struct rm_buffer *from, size_t offset, void *to,
                      size_t size) {
    size_t at;
    cl_mem lent = rm_lent_buffer(from->device, to, &at);
    if (lent)
        return RM_ENQUEUE(task, "(copy)", clEnqueueCopyBuffer, from->memory, lent, offset, at,
                          size);
    void *staged = rm_alloc(task, size, 1);
    rm_read(task, from, offset, staged, size);
    rm_finish(task);
    rm_move(task, to, staged, size);
    rm_free(task, staged);
    return rm_ok(task);
}

bool rm_write(struct rm_task *task, struct rm_buffer *to, size_t offset, const void *from,
              size_t size) {
    if (!within(task, to, offset, size))
        return false;
    if (size && rm_is_on_device(from))
        return write_lent(task, to, offset, from, size);
    for (size_t done = 0; done < size; done += PIECE) {
        const char *piece = (const char *)from + done;
        size_t length = RM_MIN(PIECE, size - done);
        if (!RM_ENQUEUE(task, "(write)", clEnqueueWriteBuffer, to->memory, CL_FALSE, offset + done,
                        length, piece) ||
            !end_piece(task, piece, length, size))
            return false;
    }
    return true;
}

bool rm_read(struct rm_task *task, const struct rm_buffer *from, size_t offset, void *to,
             size_t size) {
    if (!within(task, from, offset, size))
        return false;
    if (size && rm_is_on_device(to))
        return read_lent(task, from, offset, to, size);
    for (size_t done = 0; done < size; done += PIECE) {
        char *piece = (char *)to + done;
        size_t length = RM_MIN(PIECE, size - done);
        if (!RM_ENQUEUE(task, "(read)", clEnqueueReadBuffer, from->memory, CL_FALSE, offset + done,
                        length, piece) ||
            !end_piece(task, piece, length, size))
            return false;
    }
    return true;
}

bool rm_fill(struct rm_task *task, struct rm_buffer *to, size_t offset, size_t size,
             uint32_t word) {
    return within(task, to, offset, size) &&
           (!size || RM_ENQUEUE(task, "(fill)", clEnqueueFillBuffer, to->memory, &word, sizeof word,
                                offset, size));
}

bool rm_copy(struct rm_task *task, const struct rm_buffer *from, size_t from_offset,
             struct rm_buffer *to, size_t to_offset, size_t size) {
    return within(task, from, from_offset, size) && within(task, to, to_offset, size) &&
           (!size || RM_ENQUEUE(task, "(copy)", clEnqueueCopyBuffer, from->memory, to->memory,
                                from_offset, to_offset, size));
}

struct rm_buffer *rm_upload(struct rm_task *task, const void *data, size_t count, size_t size) {
    struct rm_buffer *buffer = rm_scratch(task, count, size);
    return rm_write(task, buffer, 0, data, count * size) ? buffer : NULL;
}
