#include "compute/runtime/internal.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 8, MAX_LISTED = 64 };

bool rm_check(struct rm_task *task, cl_int status, const char *call) {
    if (status == CL_SUCCESS)
        return true;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
        return rm_fail(task, RM_FULL, "the device is out of memory (%s); free some or send less",
                       call);
    return rm_fail(task, RM_DEVICE_FAULT, "the device failed in %s, with OpenCL status %d", call,
                   status);
}

static bool is_gpu(cl_device_id id) {
    cl_device_type type = 0;
    clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return type & CL_DEVICE_TYPE_GPU;
}

static size_t list_devices(cl_device_id ids[MAX_LISTED]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    size_t count = 0;
    for (cl_uint i = 0; i < RM_MIN(platform_count, MAX_PLATFORMS) && count < MAX_LISTED; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_LISTED - count, ids + count,
                           &found) == CL_SUCCESS)
            count += RM_MIN(found, MAX_LISTED - count);
    }
    return count;
}

static size_t choose_by_type(const cl_device_id *all, size_t total, bool gpu,
                             cl_device_id *chosen) {
    size_t count = 0;
    for (size_t i = 0; i < total && count < RM_MAX_DEVICES; i++)
        if (is_gpu(all[i]) == gpu)
            chosen[count++] = all[i];
    return count;
}

static size_t choose_by_index(struct rm_task *task, const cl_device_id *all, size_t total,
                              const char *list, cl_device_id *chosen) {
    size_t count = 0;
    uint64_t taken = 0;
    for (const char *at = list; count < RM_MAX_DEVICES;) {
        char *end;
        unsigned long index = strtoul(at, &end, 10);
        if (end == at || (*end && *end != ',') || index >= total || (taken >> index & 1))
            break;
        taken |= (uint64_t)1 << index;
        chosen[count++] = all[index];
        if (!*end)
            return count;
        at = end + 1;
    }
    rm_fail(task, RM_INVALID,
            "device '%s' is not auto, gpu, cpu or a list of distinct numbers from 0 to %zu", list,
            total - 1);
    return 0;
}

static size_t choose(struct rm_task *task, const char *choice, cl_device_id *chosen) {
    cl_device_id all[MAX_LISTED];
    size_t total = list_devices(all);
    bool automatic = !strcmp(choice, "auto"), gpu = !strcmp(choice, "gpu");
    if (total && !automatic && !gpu && strcmp(choice, "cpu") != 0)
        return choose_by_index(task, all, total, choice, chosen);
    size_t count = choose_by_type(all, total, automatic || gpu, chosen);
    if (!count && automatic)
        count = choose_by_type(all, total, false, chosen);
    if (!count)
        rm_fail(task, RM_UNAVAILABLE, "%s",
                gpu ? "no OpenCL GPU was found; install its driver and register it in "
                      "/etc/OpenCL/vendors, or choose the device cpu"
                    : "no such OpenCL device was found; install a GPU's driver, or "
                      "pocl-opencl-icd for the CPU");
    return count;
}

#define QUERY(name, field) RM_CL(task, clGetDeviceInfo, id, name, sizeof(field), &(field), NULL)

/* A slice grows with the compute units only so far, since a larger device is also to answer sooner.
 * A GPU needs a large workspace to fill it. A CPU's should stay in its cache, and its pool is
 * resident host memory. */
struct rm_device_profile rm_device_profile_of(const struct rm_device_info *info) {
    double units = info->compute_units;
    return (struct rm_device_profile){
        .slice_steps = info->is_gpu ? 0x1p22 * RM_MIN(units, 128) : 2.5e6 * RM_MIN(units, 8),
        .longest_slice_steps = 1e8 * units,
        .workspace_bytes = RM_MIN(info->is_gpu ? RM_GIB : 32 * RM_MIB, info->budget_bytes / 8),
        .pool_bytes = RM_MIN(info->is_gpu ? 2 * RM_GIB : 256 * RM_MIB, info->budget_bytes / 4)};
}

static void describe_extensions(cl_device_id id, struct rm_device_info *info) {
    char names[16384] = "";
    uint8_t uuid[CL_UUID_SIZE_KHR];
    clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, sizeof names - 1, names, NULL);
    info->imports_memory = strstr(names, "cl_khr_external_memory_opaque_fd");
    if (!strstr(names, "cl_khr_device_uuid") ||
        clGetDeviceInfo(id, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) != CL_SUCCESS)
        return;
    char *text = info->uuid;
    for (size_t i = 0; i < sizeof uuid; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
}

static bool describe(struct rm_task *task, cl_device_id id, size_t budget_bytes,
                     struct rm_device_info *info) {
    cl_ulong memory = 0, local = 0, largest = 0;
    if (!(QUERY(CL_DEVICE_NAME, info->name) && QUERY(CL_DEVICE_VENDOR, info->vendor) &&
          QUERY(CL_DRIVER_VERSION, info->driver) &&
          QUERY(CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units) &&
          QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, info->max_group_size) &&
          QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, memory) && QUERY(CL_DEVICE_LOCAL_MEM_SIZE, local) &&
          QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest)))
        return false;
    const char *kernels = getenv("RAYMILL_KERNELS");
    describe_extensions(id, info);
    info->is_gpu = is_gpu(id);
    info->gpu_shaped = kernels ? !strcmp(kernels, "gpu") : info->is_gpu;
    info->local_bytes = local;
    info->max_buffer_bytes = largest;
    /* A GPU's driver needs some of the card; a CPU device shares its memory with everything. */
    size_t usual = info->is_gpu ? memory / 10 * 9 : memory / 2;
    info->budget_bytes = budget_bytes ? RM_MIN(budget_bytes, memory) : usual;
    info->profile = rm_device_profile_of(info);
    return true;
}

static struct rm_device *open_device(struct rm_task *task, cl_device_id id, size_t budget_bytes) {
    struct rm_device *device = rm_alloc_lasting(task, 1, sizeof *device);
    if (!device)
        return NULL;
    device->id = id;
    pthread_mutex_init(&device->pool_lock, NULL);
    for (size_t i = 0; i < RM_MAX_PROGRAMS; i++)
        pthread_mutex_init(&device->programs[i].building, NULL);
    cl_int status;
    device->context = clCreateContext(NULL, 1, &id, NULL, NULL, &status);
    if (!rm_check(task, status, "clCreateContext") ||
        !describe(task, id, budget_bytes, &device->info)) {
        rm_device_close(device);
        return NULL;
    }
    if (device->info.is_gpu)
        rm_staging_open(device);
    return device;
}

size_t rm_devices_open(struct rm_task *task, const char *choice, size_t budget_bytes,
                       struct rm_device *devices[RM_MAX_DEVICES]) {
    cl_device_id chosen[RM_MAX_DEVICES];
    size_t count = choose(task, choice, chosen);
    for (size_t i = 0; i < count; i++) {
        devices[i] = open_device(task, chosen[i], budget_bytes);
        if (!devices[i]) {
            while (i > 0)
                rm_device_close(devices[--i]);
            return 0;
        }
    }
    return count;
}

void rm_device_close(struct rm_device *device) {
    rm_device_trim(device);
    rm_staging_close(device);
    for (size_t i = 0; i < RM_MAX_PROGRAMS; i++)
        if (device->programs[i].built)
            clReleaseProgram(device->programs[i].built);
    if (device->context)
        clReleaseContext(device->context);
    free(device);
}

const struct rm_device_info *rm_device_info(const struct rm_device *device) {
    return &device->info;
}

const struct rm_device_info *rm_task_device(const struct rm_task *task) {
    return &task->worker->device->info;
}

bool rm_device_answers(struct rm_task *task) {
    const uint32_t pattern = 0x52415953;
    uint32_t echo = 0;
    struct rm_buffer *probe = rm_scratch(task, 1, sizeof echo);
    rm_fill(task, probe, 0, sizeof echo, pattern);
    rm_read(task, probe, 0, &echo, sizeof echo);
    return rm_finish(task) ? echo == pattern : task->error.cause != RM_DEVICE_FAULT;
}
