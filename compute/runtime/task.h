/* A task is one job's handle on everything it borrows: host memory, device scratch and, while it is
 * on a device, a worker. All of it goes back together in rm_task_release, so an error path is a
 * plain return. One thread uses a task at a time; `struct rm_task task = {0}` is a valid one.
 *
 * Failure sticks. After the first, every allocation gives NULL and every device call does nothing
 * and gives false, so a run of device calls needs one check, at its end. */
#ifndef RM_TASK_H
#define RM_TASK_H

#include "compute/runtime/error.h"

#include <stddef.h>
#include <stdint.h>

#define RM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RM_MIB ((size_t)1 << 20)
#define RM_GIB ((size_t)1 << 30)

struct rm_bytes {
    const uint8_t *data;
    size_t size;
};

struct rm_task {
    struct rm_error error;
    struct rm_worker *worker; /* NULL while off the device */
    struct rm_allocation *allocations;
    struct rm_buffer *scratch;
    struct rm_buffer_group *group; /* which new resident buffers join; may be NULL */
    bool impatient;                /* fails at once for want of device memory, rather than wait */
    bool queued;                   /* the worker's queue may hold unfinished commands */
    size_t host_bytes;             /* allocated now */
    size_t mapped_bytes;           /* of those, in files */
    size_t host_limit;             /* 0 for none */
    /* Reports progress, and may fail the task or swap its worker for another of the same device. */
    bool (*on_checkpoint)(struct rm_task *task, double progress);
    void *owner;
};

static inline bool rm_false(void) {
    return false;
}

/* Both record a printf-style message and give false: `return rm_fail(task, RM_INVALID, ...)`. */
#define rm_fail(task, cause, ...)                                                                  \
    (rm_error_set(&(task)->error, cause, NULL, __VA_ARGS__), rm_false())
#define rm_fail_param(task, param, ...)                                                            \
    (rm_error_set(&(task)->error, RM_INVALID, param, __VA_ARGS__), rm_false())

static inline bool rm_ok(const struct rm_task *task) {
    return task->error.cause == RM_OK;
}

/* Takes the failure off the task, which can then be used again, and returns it. */
static inline struct rm_error rm_take_error(struct rm_task *task) {
    struct rm_error error = task->error;
    task->error.cause = RM_OK;
    task->error.param[0] = task->error.detail[0] = 0;
    return error;
}

/* The same for a failure that the caller has a way round. True if the task had that one. */
static inline bool rm_recover(struct rm_task *task, enum rm_cause cause) {
    return task->error.cause == cause && rm_take_error(task).cause != RM_OK;
}

/* Host memory that lives as long as the task: not zeroed, 16-byte aligned, overflow-checked. From
 * 4 KiB to 256 MiB it is pinned on a GPU host while there is room, so transfers are direct and do
 * not block. Otherwise, over 64 MiB, or once the task holds 1 GiB or all tasks 4 GiB (less in a
 * small cgroup), it is backed by a spool file, and its pages leave memory at each checkpoint and in
 * rm_release_pages. */
void *rm_alloc(struct rm_task *task, size_t count, size_t size);
void *rm_alloc_zeroed(struct rm_task *task, size_t count, size_t size);
char *rm_format(struct rm_task *task, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Gives back one block early. No pending transfer may touch it. */
void rm_free(struct rm_task *task, const void *memory);
/* A read-only view of a whole file, as long-lived as the task. The caller closes `fd`. */
const void *rm_map_file(struct rm_task *task, int fd, size_t size);
/* Lets pages of a spooled or mapped block leave memory, contents kept; other memory is untouched.
 * Loops over large data call it on the part they are done with. */
void rm_release_pages(const void *memory, size_t size);

/* Zeroed memory that outlives the task, for resident state. Release it with free. */
void *rm_alloc_lasting(struct rm_task *task, size_t count, size_t size);

/* Ends a slice of a long job: drains the queue, reports progress (0 to 1) and lets waiting jobs
 * run. False when the job is cancelled or out of time. compute/runtime/slice.h sizes the slices. */
bool rm_checkpoint(struct rm_task *task, double progress);
/* A cheaper checkpoint, for long loops on the host: it reports no progress and drops no pages. */
bool rm_may_go_on(struct rm_task *task);

/* What a task holds at one moment. None of that may be given back while the mark is in use. */
struct rm_mark {
    const struct rm_allocation *allocations;
    const struct rm_buffer *scratch;
};

static inline struct rm_mark rm_mark_of(const struct rm_task *task) {
    return (struct rm_mark){task->allocations, task->scratch};
}

/* Drains the queue, and gives back the scratch and host memory taken since the mark. True if the
 * task has not failed. */
bool rm_release_since(struct rm_task *task, struct rm_mark mark);

/* Drains the queue and gives back scratch and host memory. The error stays. */
void rm_task_release(struct rm_task *task);

/* A task for host work on another thread. Its limits count what `task` holds now. */
static inline struct rm_task rm_task_fork(const struct rm_task *task) {
    return (struct rm_task){.host_bytes = task->host_bytes,
                            .mapped_bytes = task->mapped_bytes,
                            .host_limit = task->host_limit};
}

/* Ends such a task. `task` takes its memory, and its failure unless it has failed already. */
void rm_task_join(struct rm_task *task, struct rm_task *fork);

/* Where large blocks spool. Until it is set they are plain memory. The string must last. */
void rm_spool_set_folder(const char *folder);
/* An unnamed file in that folder, or -1 with the task failed. */
int rm_spool_open(struct rm_task *task);
/* Bytes that all tasks hold now, for leak checks and metrics. */
size_t rm_host_bytes_in_use(void);

double rm_now_seconds(void); /* monotonic */

#endif
