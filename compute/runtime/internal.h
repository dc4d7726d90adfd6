/* What the runtime's own files share. Nothing outside this folder sees OpenCL. */
#ifndef RM_RUNTIME_INTERNAL_H
#define RM_RUNTIME_INTERNAL_H

#include "compute/runtime/fault.h"
#include "compute/runtime/launch.h"

#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>

enum { RM_MAX_PROGRAMS = 16, RM_KERNEL_SLOTS = 512, RM_WATCHED_LAUNCHES = 256 };

struct rm_buffer {
    cl_mem memory;
    struct rm_device *device;
    size_t size, capacity;
    struct rm_buffer *next; /* in the pool, or in a task's scratch */
    atomic_int other_owners;
    bool is_hosts; /* it stands for host memory, and is neither charged nor pooled */
    /* Of a resident buffer, under the device's `pool_lock`. `memory` is NULL while paged out. */
    struct rm_buffer_group *group;
    struct rm_buffer *next_member, **member_link;
    size_t paged_offset;
};

struct rm_program {
    pthread_mutex_t building;
    cl_program built;
};

struct rm_device {
    struct rm_device_info info;
    char platform_version[512], build_options[128];
    size_t max_group_sides[8]; /* a device may have more than three axes */
    cl_device_id id;
    cl_context context;
    struct rm_program programs[RM_MAX_PROGRAMS];
    rm_reclaim *reclaim;
    void *reclaim_context;

    pthread_mutex_t pool_lock; /* guards what follows */
    struct rm_buffer *pool;    /* most recently freed first */
    struct rm_device_usage usage;
};

/* A row of a worker's open-addressed table, by name. Transfers have timings and no kernel. */
struct rm_kernel_slot {
    char name[64];
    cl_kernel kernel;
    size_t max_group_size;
    size_t calls;
    double seconds;
};

struct rm_worker {
    struct rm_device *device;
    cl_command_queue queue;
    bool profiled;
    cl_event event; /* of the last command, when profiled */
    struct rm_kernel_slot slots[RM_KERNEL_SLOTS];
    /* On a CPU, the launches since the queue was last drained. */
    struct rm_launched {
        cl_event event;
        const char *name;
    } watched[RM_WATCHED_LAUNCHES];
    size_t watched_count;
};

/* Fails the task, naming the call, unless the status is success. */
bool rm_check(struct rm_task *task, cl_int status, const char *call);
#define RM_CL(task, call, ...)                                                                     \
    (rm_ok(task) && rm_check(task, rm_fault() ? CL_OUT_OF_RESOURCES : call(__VA_ARGS__), #call))

/* Runs a clEnqueue call, given its arguments between the queue and the wait list. */
#define RM_ENQUEUE(task, name, call, ...)                                                          \
    (RM_CL(task, call, (task)->worker->queue, __VA_ARGS__, 0, NULL,                                \
           (task)->worker->profiled ? &(task)->worker->event : NULL) &&                            \
     rm_enqueued(task, name))
bool rm_enqueued(struct rm_task *task, const char *name);

void rm_set_build_options(struct rm_device *device);
/* The part of rm_device_fingerprint that leaves the kernels out. */
uint64_t rm_driver_fingerprint(const struct rm_device *device);
cl_program rm_program_for(struct rm_task *task, const char *kernel);

/* A buffer of no group, charged to the device's budget. */
struct rm_buffer *rm_pool_take(struct rm_task *task, size_t count, size_t size);
void rm_pool_give(struct rm_buffer *buffer);

/* Rounds up by at most an eighth, so that similar sizes share pooled blocks. */
size_t rm_size_class(size_t bytes);

/* Pinned host memory, owned by the first GPU opened. NULL when plain memory has to do. */
struct rm_staging *rm_staging_take(size_t bytes, void **memory);
void rm_staging_give(struct rm_staging *block);
/* Pins other pages, which are not counted, until the buffer is released. NULL without a GPU. */
cl_mem rm_staging_pin(void *memory, size_t size);
void rm_staging_open(struct rm_device *device);
void rm_staging_trim(const struct rm_device *device);
void rm_staging_close(const struct rm_device *device);

/* The buffer behind an address in memory that is lent on that device, or NULL. */
cl_mem rm_lent_buffer(const struct rm_device *device, const void *address, size_t *offset);

#endif
