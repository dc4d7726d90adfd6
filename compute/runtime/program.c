/* Builds each embedded program once a device. The drivers keep the compiled code across runs. */
#include "compute/runtime/embedded.h"
#include "compute/runtime/internal.h"

#include <stdio.h>
#include <string.h>

extern const struct rm_embedded rm_kernel_sources[];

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
    char options[128];
    snprintf(options, sizeof options, "-cl-std=CL1.2 -w -DRM_GPU=%d -DRM_NVIDIA=%d",
             device->info.gpu_shaped, strstr(device->info.vendor, "NVIDIA") != NULL);
    status = clBuildProgram(program, 1, &device->id, options, NULL, NULL);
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

bool rm_build_programs(struct rm_task *task) {
    for (size_t i = 0; i < RM_MAX_PROGRAMS && rm_kernel_sources[i].name; i++)
        if (!built(task, i))
            return false;
    return true;
}
