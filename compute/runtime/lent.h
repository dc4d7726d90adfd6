/* Memory that another process lends by a file descriptor: its host memory, or its memory on a GPU.
 * The lender can rewrite it at any moment, so what is there must not be parsed, trusted twice or
 * stored. Copy it first, unless it is only on its way to or from a device.
 *
 * Memory on a GPU has addresses too, which the host must not touch. rm_read, rm_write and rm_move
 * know them, so code that only transfers an array need not ask where it is. */
#ifndef RM_LENT_H
#define RM_LENT_H

#include "compute/runtime/device.h"

struct rm_lent {
    uint8_t *address;
    size_t size;
};

/* The first `size` bytes of a memfd that is sealed against shrinking, pinned on a GPU host. The
 * caller closes `fd`. */
struct rm_lent *rm_borrow_host(struct rm_task *task, int fd, size_t size);
/* An allocation that the GPU's driver has exported, as CUDA's cuMemExportToShareableHandle does.
 * The caller closes `fd`. */
struct rm_lent *rm_borrow_device(struct rm_task *task, struct rm_device *device, int fd,
                                 size_t size);
/* Fails if the host has touched a GPU's addresses since the last check. It found zeros there and
 * wrote to nothing, so the job's result is wrong. Accepts NULL. */
bool rm_lent_check(struct rm_task *task, struct rm_lent *lent);
/* No transfer may be using it. Accepts NULL. */
void rm_lent_close(struct rm_lent *lent);

bool rm_is_on_device(const void *address);
/* A memcpy of which one side may be lent memory on a GPU. It needs no worker. */
bool rm_move(struct rm_task *task, void *to, const void *from, size_t size);

#endif
