/* Builds each embedded program once a device. The drivers keep the compiled code across runs. */
#include "compute/runtime/embedded.h"
#include "compute/runtime/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void rm_set_build_options(struct rm_device *device) {
    snprintf(device->build_options, sizeof device->build_options,
             "-cl-std=CL1.2 -w -DRM_GPU=%d -DRM_NVIDIA=%d", device->info.gpu_shaped,
             strstr(device->info.vendor, "NVIDIA") != NULL);
}

static void report_build(struct rm_task *task, cl_program program, const char *name) {
    cl_device_id id = task->worker->device->id;
    size_t size = 0;
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = rm_alloc_zeroed(task, size + 1, 1);
    if (!log)
        return;
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    const char *first_error = strstr(log, "error");
    while (first_error && first_error > log && first_error[-1] != '\n')
        first_error--;
    rm_fail(task, RM_INTERNAL, "the %s kernels do not build on %s: %s", name,
            rm_task_device(task)->name, first_error ? first_error : log);
}

static cl_program build(struct rm_task *task, const struct rm_embedded *source) {
    struct rm_device *device = task->worker->device;
    const char *text = source->text;
    cl_int status;
    cl_program program = clCreateProgramWithSource(device->context, 1, &text, NULL, &status);
    if (!rm_check(task, status, "clCreateProgramWithSource"))
        return NULL;
    status = clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL);
    if (status == CL_BUILD_PROGRAM_FAILURE)
        report_build(task, program, source->name);
    if (rm_check(task, status, "clBuildProgram"))
        return program;
    clReleaseProgram(program);
    return NULL;
}

static cl_program built(struct rm_task *task, size_t index) {
    struct rm_program *program = &task->worker->device->programs[index];
    pthread_mutex_lock(&program->building);
    if (!program->built)
        program->built = build(task, &rm_kernel_sources[index]);
    cl_program result = program->built;
    pthread_mutex_unlock(&program->building);
    return result;
}

cl_program rm_program_for(struct rm_task *task, const char *kernel) {
    for (size_t i = 0; i < RM_MAX_PROGRAMS && rm_kernel_sources[i].name; i++) {
        size_t length = strlen(rm_kernel_sources[i].name);
        if (!strncmp(kernel, rm_kernel_sources[i].name, length) && kernel[length] == '_')
            return built(task, i);
    }
    rm_fail(task, RM_INTERNAL, "the kernel %s is named after no folder of kernels", kernel);
    return NULL;
}

static bool run_once(struct rm_task *task, cl_program program, uint64_t *answer) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, "echo", &status);
    if (!rm_check(task, status, "clCreateKernel"))
        return false;
    struct rm_buffer *buffer = rm_scratch(task, 1, sizeof *answer);
    const size_t one = 1;
    if (rm_fill(task, buffer, 0, sizeof *answer, 0) &&
        RM_CL(task, clSetKernelArg, kernel, 0, sizeof(cl_mem), &buffer->memory) &&
        RM_ENQUEUE(task, "echo", clEnqueueNDRangeKernel, kernel, 1, NULL, &one, &one))
        rm_read(task, buffer, 0, answer, sizeof *answer);
    rm_finish(task);
    clReleaseKernel(kernel);
    return rm_ok(task);
}

bool rm_compiler_works(struct rm_task *task) {
    uint64_t number = rm_driver_fingerprint(task->worker->device) | 1, answer = 0;
    char text[128];
    snprintf(text, sizeof text, "kernel void echo(global ulong *to) { *to = %" PRIu64 "UL; }",
             number);
    cl_program program = build(task, &(struct rm_embedded){.name = "test", .text = text});
    if (!program)
        return false;
    if (run_once(task, program, &answer) && answer != number)
        rm_fail(task, RM_DEVICE_FAULT, "the driver does not run a newly compiled kernel");
    clReleaseProgram(program);
    return rm_ok(task);
}
