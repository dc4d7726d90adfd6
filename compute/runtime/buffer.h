/* Device memory, from a pool under the device's budget. New buffers hold leftovers, not zeros.
 * Transfers are queued, in order with launches: host memory on either side must stay as it is until
 * rm_finish, so give them rm_alloc's memory rather than the stack. */
#ifndef RM_BUFFER_H
#define RM_BUFFER_H

#include "compute/runtime/device.h"

struct rm_buffer;

/* Goes back with the task. */
struct rm_buffer *rm_scratch(struct rm_task *task, size_t count, size_t size);
/* Scratch that kernels only write, and that rm_read will then copy whole to `destination`. A CPU
 * writes there at once, and the read costs nothing. */
struct rm_buffer *rm_scratch_bound_for(struct rm_task *task, void *destination, size_t count,
                                       size_t size);
/* Scratch with a queued copy of `data`. */
struct rm_buffer *rm_upload(struct rm_task *task, const void *data, size_t count, size_t size);
/* Drains the queue and gives back the scratch taken since `mark`, an earlier `task->scratch`. */
void rm_scratch_release(struct rm_task *task, const struct rm_buffer *mark);

/* Resident: outlives the task, and joins the task's group (compute/runtime/resident.h). */
struct rm_buffer *rm_buffer_new(struct rm_task *task, size_t count, size_t size);
/* Gives a resident buffer that will never be written again one more owner, each of which frees or
 * retires it. Accepts NULL. */
struct rm_buffer *rm_buffer_share(struct rm_buffer *buffer);
/* A resident buffer of the same size, with a queued copy of the first `bytes`. NULL for NULL. */
struct rm_buffer *rm_buffer_clone(struct rm_task *task, const struct rm_buffer *buffer,
                                  size_t bytes);
/* For a resident buffer that no queued command uses. Accepts NULL. */
void rm_buffer_free(struct rm_buffer *buffer);
/* Turns a resident buffer into the task's scratch, to go once the queue is drained. Accepts NULL.
 */
void rm_buffer_retire(struct rm_task *task, struct rm_buffer *buffer);
/* The bytes asked for; 0 for NULL. */
size_t rm_buffer_size(const struct rm_buffer *buffer);

/* Offsets and sizes are bytes, and are checked against the buffer. The other side of a write or a
 * read may be lent memory on a GPU (compute/runtime/lent.h). */
bool rm_write(struct rm_task *task, struct rm_buffer *to, size_t offset, const void *from,
              size_t size);
bool rm_read(struct rm_task *task, const struct rm_buffer *from, size_t offset, void *to,
             size_t size);
bool rm_fill(struct rm_task *task, struct rm_buffer *to, size_t offset, size_t size, uint32_t word);
bool rm_copy(struct rm_task *task, const struct rm_buffer *from, size_t from_offset,
             struct rm_buffer *to, size_t to_offset, size_t size);

/* Has the device start on what is queued, for a job that has work on the host meanwhile. */
bool rm_flush(struct rm_task *task);
/* Waits for everything queued, even after a failure. True if the task has not failed. */
bool rm_finish(struct rm_task *task);

#endif
