/* Pinned host memory. OpenCL 1.2 has one way to it: map a buffer made with CL_MEM_ALLOC_HOST_PTR.
 * Pinning takes milliseconds, so blocks are kept; when the limit is reached, idle blocks of other
 * sizes make room, and after that callers get plain memory. */
#include "compute/runtime/host.h"
#include "compute/runtime/internal.h"

#include <stdlib.h>

#define SMALLEST 4096
#define LARGEST (256 * RM_MIB)
#define LARGEST_STEP (16 * RM_MIB)
/* As much as one task keeps in memory. What does not fit goes to spool files, which a GPU fills
 * many times slower. */
#define LIMIT RM_MIN(RM_GIB, rm_memory_limit() / 8)

struct rm_staging {
    struct rm_staging *next;
    cl_mem buffer;
    void *memory;
    size_t capacity;
};

static struct rm_device *owner;
static cl_command_queue queue;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rm_staging *idle;
static atomic_size_t pinned_bytes;

void rm_staging_open(struct rm_device *device) {
    if (!owner && (queue = clCreateCommandQueue(device->context, device->id, 0, NULL)))
        owner = device;
}

static void unpin(struct rm_staging *block) {
    if (block->memory)
        clEnqueueUnmapMemObject(queue, block->buffer, block->memory, 0, NULL, NULL);
    clFinish(queue);
    if (block->buffer)
        clReleaseMemObject(block->buffer);
    pinned_bytes -= block->capacity;
    free(block);
}

static struct rm_staging *pin(size_t capacity) {
    struct rm_staging *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->capacity = capacity;
    pinned_bytes += capacity;
    block->buffer = clCreateBuffer(owner->context, CL_MEM_ALLOC_HOST_PTR, capacity, NULL, NULL);
    if (block->buffer)
        block->memory =
            clEnqueueMapBuffer(queue, block->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               capacity, 0, NULL, NULL, NULL);
    if (block->memory)
        return block;
    unpin(block);
    return NULL;
}

/* An idle block of that capacity, or for 0 the one idle longest. */
static struct rm_staging *take_idle(size_t capacity) {
    pthread_mutex_lock(&lock);
    struct rm_staging **link = &idle;
    while (*link && (capacity ? (*link)->capacity != capacity : (*link)->next != NULL))
        link = &(*link)->next;
    struct rm_staging *block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&lock);
    return block;
}

struct rm_staging *rm_staging_take(size_t bytes, void **memory) {
    if (!owner || bytes < SMALLEST || bytes > LARGEST)
        return NULL;
    /* Coarse steps: sizes that follow the data, such as a scan's, then keep finding a block. */
    size_t capacity = SMALLEST;
    while (capacity < bytes)
        capacity += RM_MIN(capacity, LARGEST_STEP);
    struct rm_staging *block = take_idle(capacity);
    while (!block && pinned_bytes + capacity > LIMIT) {
        struct rm_staging *oldest = take_idle(0);
        if (!oldest)
            return NULL;
        unpin(oldest);
    }
    if (block || (block = pin(capacity)))
        *memory = block->memory;
    return block;
}

/* NVIDIA pins as it makes the buffer. Mapping it too would take as much of the device's memory. */
cl_mem rm_staging_pin(void *memory, size_t size) {
    return owner ? clCreateBuffer(owner->context, CL_MEM_USE_HOST_PTR, size, memory, NULL) : NULL;
}

void rm_staging_give(struct rm_staging *block) {
    pthread_mutex_lock(&lock);
    block->next = idle;
    idle = block;
    pthread_mutex_unlock(&lock);
}

void rm_staging_trim(const struct rm_device *device) {
    for (struct rm_staging *block; device == owner && (block = take_idle(0));)
        unpin(block);
}

void rm_staging_close(const struct rm_device *device) {
    if (device != owner)
        return;
    clReleaseCommandQueue(queue);
    owner = NULL;
}
