/* Device buffers: the budget, and a pool so that a warm job creates none. */
#include "compute/runtime/internal.h"
#include "compute/runtime/lent.h"

#include <stdlib.h>

/* Larger buffers are rare and long-lived: rounding them up would only waste the budget. */
#define LARGEST_ROUNDED (64 * RM_MIB)
#define BUFFER_ALIGNMENT 128 /* that of OpenCL's widest type */

static const char *budget_advice = "allow more device memory";

void rm_set_budget_advice(const char *advice) {
    budget_advice = advice;
}

size_t rm_size_class(size_t bytes) {
    size_t step = 256;
    while (step * 16 <= RM_MIN(bytes, LARGEST_ROUNDED))
        step *= 2;
    if (bytes > LARGEST_ROUNDED)
        step = RM_MIB;
    return rm_divide_up(RM_MAX(bytes, 1), step) * step;
}

/* Unlinks what does not fit in `limit`, oldest first. The lock is held. */
static struct rm_buffer *shrink_pool(struct rm_device *device, size_t limit) {
    if (device->usage.pooled_bytes <= limit)
        return NULL;
    size_t kept = 0;
    struct rm_buffer **link = &device->pool;
    for (; *link && kept + (*link)->capacity <= limit; link = &(*link)->next)
        kept += (*link)->capacity;
    struct rm_buffer *surplus = *link;
    *link = NULL;
    device->usage.pooled_bytes = kept;
    return surplus;
}

static void destroy_all(struct rm_buffer *buffer) {
    while (buffer) {
        struct rm_buffer *next = buffer->next;
        clReleaseMemObject(buffer->memory);
        free(buffer);
        buffer = next;
    }
}

/* Charges `capacity` to the budget, and hands over a pooled buffer of that size if there is one. */
static bool reserve(struct rm_device *device, size_t capacity, struct rm_buffer **pooled) {
    struct rm_device_usage *usage = &device->usage;
    struct rm_buffer *surplus = NULL;
    pthread_mutex_lock(&device->pool_lock);
    bool fits = capacity <= device->info.budget_bytes - usage->used_bytes;
    if (fits) {
        struct rm_buffer **link = &device->pool;
        while (*link && (*link)->capacity != capacity)
            link = &(*link)->next;
        *pooled = *link;
        if (*pooled) {
            *link = (*pooled)->next;
            usage->pooled_bytes -= capacity;
        }
        usage->used_bytes += capacity;
        usage->peak_bytes = RM_MAX(usage->peak_bytes, usage->used_bytes);
        surplus = shrink_pool(device, device->info.budget_bytes - usage->used_bytes);
    }
    pthread_mutex_unlock(&device->pool_lock);
    destroy_all(surplus);
    return fits;
}

static struct rm_buffer *create(struct rm_task *task, struct rm_device *device, size_t capacity) {
    struct rm_buffer *buffer = rm_alloc_lasting(task, 1, sizeof *buffer);
    if (buffer) {
        cl_int status;
        *buffer = (struct rm_buffer){.device = device, .capacity = capacity};
        buffer->memory =
            clCreateBuffer(device->context, CL_MEM_READ_WRITE, capacity, NULL, &status);
        if (rm_check(task, status, "clCreateBuffer"))
            return buffer;
        free(buffer);
    }
    pthread_mutex_lock(&device->pool_lock);
    device->usage.used_bytes -= capacity;
    pthread_mutex_unlock(&device->pool_lock);
    return NULL;
}

struct rm_buffer *rm_pool_take(struct rm_task *task, size_t count, size_t size) {
    if (!rm_ok(task))
        return NULL;
    struct rm_device *device = task->worker->device;
    size_t bytes, largest = RM_MIN(device->info.max_buffer_bytes, device->info.budget_bytes);
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > largest || rm_fault()) {
        rm_fail(task, RM_FULL,
                "the job needs %.0f MiB of device memory in one piece, and %zu MiB is the most "
                "there is; send less, or %s",
                (double)count * (double)size / RM_MIB, largest / RM_MIB, budget_advice);
        return NULL;
    }
    size_t capacity = RM_MIN(rm_size_class(bytes), largest);
    struct rm_buffer *buffer = NULL;
    while (!reserve(device, capacity, &buffer)) {
        if (!device->reclaim || !device->reclaim(task, device->reclaim_context)) {
            rm_fail(task, RM_FULL,
                    "the device's %zu MiB of memory are in use and %.1f MiB more are needed; "
                    "delete a resource, send less, or %s",
                    device->info.budget_bytes / RM_MIB, (double)bytes / RM_MIB, budget_advice);
            return NULL;
        }
    }
    if (!buffer && !(buffer = create(task, device, capacity)))
        return NULL;
    buffer->size = bytes;
    buffer->next = NULL;
    return buffer;
}

void rm_pool_give(struct rm_buffer *buffer) {
    struct rm_device *device = buffer->device;
    struct rm_buffer *surplus = buffer;
    buffer->next = NULL;
    if (buffer->is_hosts) {
        destroy_all(buffer);
        return;
    }
    pthread_mutex_lock(&device->pool_lock);
    device->usage.used_bytes -= buffer->capacity;
    if (buffer->capacity <= device->info.profile.pool_bytes) {
        device->usage.pooled_bytes += buffer->capacity;
        buffer->next = device->pool;
        device->pool = buffer;
        surplus = shrink_pool(device, device->info.profile.pool_bytes);
    }
    pthread_mutex_unlock(&device->pool_lock);
    destroy_all(surplus);
}

struct rm_buffer *rm_scratch(struct rm_task *task, size_t count, size_t size) {
    struct rm_buffer *buffer = rm_pool_take(task, count, size);
    if (buffer) {
        buffer->next = task->scratch;
        task->scratch = buffer;
    }
    return buffer;
}

struct rm_buffer *rm_scratch_bound_for(struct rm_task *task, void *destination, size_t count,
                                       size_t size) {
    if (!rm_ok(task))
        return NULL;
    struct rm_device *device = task->worker->device;
    if (device->info.is_gpu || !count || (uintptr_t)destination % BUFFER_ALIGNMENT ||
        count > device->info.max_buffer_bytes / size || rm_is_on_device(destination))
        return rm_scratch(task, count, size);
    struct rm_buffer *buffer = rm_alloc_lasting(task, 1, sizeof *buffer);
    if (!buffer)
        return NULL;
    *buffer = (struct rm_buffer){
        .device = device, .size = count * size, .next = task->scratch, .is_hosts = true};
    cl_int status;
    buffer->memory = clCreateBuffer(device->context, CL_MEM_WRITE_ONLY | CL_MEM_USE_HOST_PTR,
                                    buffer->size, destination, &status);
    if (rm_check(task, status, "clCreateBuffer"))
        return task->scratch = buffer;
    free(buffer);
    return NULL;
}

void rm_scratch_release(struct rm_task *task, const struct rm_buffer *mark) {
    rm_finish(task);
    while (task->scratch && task->scratch != mark) {
        struct rm_buffer *buffer = task->scratch;
        task->scratch = buffer->next;
        rm_pool_give(buffer);
    }
}

size_t rm_buffer_size(const struct rm_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

struct rm_device_usage rm_device_usage(struct rm_device *device, bool reset_peak) {
    pthread_mutex_lock(&device->pool_lock);
    struct rm_device_usage usage = device->usage;
    if (reset_peak)
        device->usage.peak_bytes = usage.used_bytes;
    pthread_mutex_unlock(&device->pool_lock);
    return usage;
}

void rm_device_trim(struct rm_device *device) {
    pthread_mutex_lock(&device->pool_lock);
    struct rm_buffer *surplus = shrink_pool(device, 0);
    pthread_mutex_unlock(&device->pool_lock);
    destroy_all(surplus);
    rm_staging_trim(device);
}

void rm_device_set_reclaim(struct rm_device *device, rm_reclaim *reclaim, void *context) {
    device->reclaim = reclaim;
    device->reclaim_context = context;
}
