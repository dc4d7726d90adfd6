/* A worker's command queue, its kernel objects and their timings. */
#include "compute/runtime/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rm_worker *rm_worker_open(struct rm_task *task, struct rm_device *device, bool profiled) {
    struct rm_worker *worker = rm_alloc_lasting(task, 1, sizeof *worker);
    if (!worker)
        return NULL;
    worker->device = device;
    worker->profiled = profiled;
    cl_int status;
    worker->queue = clCreateCommandQueue(device->context, device->id,
                                         profiled ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    if (rm_check(task, status, "clCreateCommandQueue"))
        return worker;
    free(worker);
    return NULL;
}

void rm_worker_close(struct rm_worker *worker) {
    if (!worker)
        return;
    for (size_t i = 0; i < RM_KERNEL_SLOTS; i++)
        if (worker->slots[i].kernel)
            clReleaseKernel(worker->slots[i].kernel);
    clReleaseCommandQueue(worker->queue);
    free(worker);
}

/* Names are the program's own constants, far fewer than the slots. */
static struct rm_kernel_slot *slot_for(struct rm_worker *worker, const char *name) {
    size_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    for (;; hash++) {
        struct rm_kernel_slot *slot = &worker->slots[hash % RM_KERNEL_SLOTS];
        if (!slot->name[0])
            snprintf(slot->name, sizeof slot->name, "%s", name);
        if (!strncmp(slot->name, name, sizeof slot->name - 1))
            return slot;
    }
}

static const struct rm_kernel_slot *kernel_for(struct rm_task *task, const char *name) {
    struct rm_kernel_slot *slot = slot_for(task->worker, name);
    if (slot->kernel)
        return slot;
    cl_program program = rm_program_for(task, name);
    if (!program)
        return NULL;
    const struct rm_device *device = task->worker->device;
    cl_int status;
    slot->kernel = clCreateKernel(program, name, &status);
    if (!rm_check(task, status, name))
        return NULL;
    slot->max_group_size = device->info.max_group_size;
    clGetKernelWorkGroupInfo(slot->kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                             sizeof slot->max_group_size, &slot->max_group_size, NULL);
    return slot;
}

bool rm_enqueued(struct rm_task *task, const char *name) {
    struct rm_worker *worker = task->worker;
    task->queued = true;
    if (!worker->profiled)
        return true;
    cl_ulong start_ns = 0, end_ns = 0;
    bool timed = RM_CL(task, clWaitForEvents, 1, &worker->event) &&
                 RM_CL(task, clGetEventProfilingInfo, worker->event, CL_PROFILING_COMMAND_START,
                       sizeof start_ns, &start_ns, NULL) &&
                 RM_CL(task, clGetEventProfilingInfo, worker->event, CL_PROFILING_COMMAND_END,
                       sizeof end_ns, &end_ns, NULL);
    clReleaseEvent(worker->event);
    struct rm_kernel_slot *slot = slot_for(worker, name);
    slot->calls++;
    slot->seconds += 1e-9 * (double)(end_ns - start_ns);
    return timed;
}

size_t rm_worker_take_timings(struct rm_worker *worker, struct rm_timing *timings,
                              size_t capacity) {
    size_t count = 0;
    for (size_t i = 0; i < RM_KERNEL_SLOTS; i++) {
        struct rm_kernel_slot *slot = &worker->slots[i];
        if (slot->calls && count < capacity)
            timings[count++] = (struct rm_timing){slot->name, slot->calls, slot->seconds};
        slot->calls = 0;
        slot->seconds = 0;
    }
    return count;
}

static bool set_argument(struct rm_task *task, const char *name, cl_kernel kernel, cl_uint index,
                         const struct rm_argument *argument) {
    cl_mem memory = argument->buffer ? argument->buffer->memory : NULL;
    cl_int status = argument->value ? clSetKernelArg(kernel, index, argument->size, argument->value)
                                    : clSetKernelArg(kernel, index, sizeof(cl_mem), &memory);
    if (status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)
        return rm_check(task, status, "clSetKernelArg");
    return status == CL_SUCCESS ||
           rm_fail(task, RM_INTERNAL, "argument %u of %s was refused, with OpenCL status %d", index,
                   name, status);
}

/* Each side becomes a divisor of what it was, so the grid still holds whole groups. */
static void fit_group(size_t group[3], const size_t max_sides[3], size_t max_size) {
    for (int axis = 0; axis < 3; axis++) {
        size_t side = RM_MAX(RM_MIN(RM_MIN(group[axis], max_sides[axis]), max_size), 1);
        while (group[axis] % side)
            side--;
        group[axis] = side;
        max_size /= side;
    }
}

/* PoCL compiles a kernel as it comes to run it. If that fails, only the launch's event says so, and
 * the reads that follow give whatever the buffers held. A GPU's driver compiles beforehand. */
static bool watches_launches(const struct rm_worker *worker) {
    return !worker->profiled && !worker->device->info.is_gpu;
}

static void check_watched(struct rm_task *task) {
    struct rm_worker *worker = task->worker;
    for (size_t i = 0; i < worker->watched_count; i++) {
        cl_int status = CL_COMPLETE;
        clGetEventInfo(worker->watched[i].event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                       &status, NULL);
        clReleaseEvent(worker->watched[i].event);
        if (status < 0)
            rm_fail(task, RM_DEVICE_FAULT,
                    "the driver could not compile or run %s, with OpenCL status %d",
                    worker->watched[i].name, status);
    }
    worker->watched_count = 0;
}

static bool enqueue(struct rm_task *task, const struct rm_kernel_slot *slot,
                    const struct rm_grid *grid) {
    struct rm_worker *worker = task->worker;
    bool watched = watches_launches(worker);
    cl_int status =
        rm_fault() ? CL_OUT_OF_RESOURCES
                   : clEnqueueNDRangeKernel(worker->queue, slot->kernel, 3, grid->first,
                                            grid->items, grid->group, 0, NULL,
                                            watched || worker->profiled ? &worker->event : NULL);
    if (status == CL_INVALID_WORK_GROUP_SIZE)
        return rm_fail(task, RM_INTERNAL,
                       "%s needs larger work groups than the %zu that the device allows it%s",
                       slot->name, slot->max_group_size,
                       worker->device->info.gpu_shaped ? "; try RAYMILL_KERNELS=cpu" : "");
    if (!rm_check(task, status, slot->name))
        return false;
    if (watched)
        worker->watched[worker->watched_count++] = (struct rm_launched){worker->event, slot->name};
    return rm_enqueued(task, slot->name) &&
           (worker->watched_count < RM_WATCHED_LAUNCHES || rm_finish(task));
}

bool rm_launch(struct rm_task *task, const char *name, struct rm_grid grid,
               const struct rm_argument *arguments, size_t count) {
    if (!rm_ok(task) || !grid.items[0] || !grid.items[1] || !grid.items[2])
        return rm_ok(task);
    const struct rm_kernel_slot *slot = kernel_for(task, name);
    if (!slot)
        return false;
    for (cl_uint i = 0; i < count; i++)
        if (!set_argument(task, name, slot->kernel, i, &arguments[i]))
            return false;
    for (int axis = 0; axis < 3; axis++)
        grid.items[axis] = rm_divide_up(grid.items[axis], grid.group[axis]) * grid.group[axis];
    const struct rm_device *device = task->worker->device;
    if (!device->info.gpu_shaped)
        fit_group(grid.group, device->max_group_sides, slot->max_group_size);
    return enqueue(task, slot, &grid);
}

bool rm_flush(struct rm_task *task) {
    return task->queued && rm_ok(task) ? rm_check(task, clFlush(task->worker->queue), "clFlush")
                                       : rm_ok(task);
}

bool rm_finish(struct rm_task *task) {
    if (task->queued) {
        task->queued = false;
        cl_int status = clFinish(task->worker->queue);
        rm_check(task, rm_fault() ? CL_OUT_OF_RESOURCES : status, "clFinish");
        check_watched(task);
    }
    return rm_ok(task);
}
