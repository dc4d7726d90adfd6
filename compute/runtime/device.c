#include "compute/runtime/choice.h"
#include "compute/runtime/host.h"
#include "compute/runtime/internal.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 8, GPU_SHAPES_GROUP = 256, GPU_SHAPES_LOCAL_BYTES = 32 << 10 };

bool rm_check(struct rm_task *task, cl_int status, const char *call) {
    if (status == CL_SUCCESS)
        return true;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
        return rm_fail(task, RM_FULL, "the device is out of memory (%s); free some or send less",
                       call);
    return rm_fail(task, RM_DEVICE_FAULT, "the device failed in %s, with OpenCL status %d", call,
                   status);
}

static bool has_word(const char *text, const char *word) {
    size_t length = strlen(word);
    for (const char *at = text; (at = strstr(at, word)); at += length)
        if ((at == text || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static bool has_extension(cl_device_id id, const char *name) {
    char names[16384] = "";
    clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, sizeof names - 1, names, NULL);
    return has_word(names, name);
}

bool rm_device_has_extension(const struct rm_device *device, const char *name) {
    return has_extension(device->id, name);
}

static void describe_listed(cl_platform_id platform, cl_device_id id,
                            struct rm_listed_device *listed) {
    cl_device_type type = 0;
    cl_bool shares_memory = false, compiles = false;
    cl_device_pci_bus_info_khr pci;
    char version[256] = "";
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof listed->platform_name,
                      listed->platform_name, NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof listed->name, listed->name, NULL);
    clGetDeviceInfo(id, CL_DEVICE_VENDOR_ID, sizeof listed->vendor_id, &listed->vendor_id, NULL);
    clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof shares_memory, &shares_memory, NULL);
    clGetDeviceInfo(id, CL_DEVICE_COMPILER_AVAILABLE, sizeof compiles, &compiles, NULL);
    clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL);
    listed->is_gpu = type & CL_DEVICE_TYPE_GPU;
    listed->is_integrated = listed->is_gpu && shares_memory;
    listed->is_usable = compiles && strverscmp(version, "OpenCL 1.2") >= 0;
    if (has_extension(id, "cl_khr_pci_bus_info") &&
        clGetDeviceInfo(id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof pci, &pci, NULL) == CL_SUCCESS)
        listed->pci_address =
            pci.pci_domain << 16 | pci.pci_bus << 8 | pci.pci_device << 3 | pci.pci_function;
}

static size_t list_devices(cl_device_id ids[RM_MAX_LISTED],
                           struct rm_listed_device listed[RM_MAX_LISTED]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    size_t count = 0;
    for (cl_uint i = 0; i < RM_MIN(platform_count, MAX_PLATFORMS) && count < RM_MAX_LISTED; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, RM_MAX_LISTED - count, ids + count,
                           &found) != CL_SUCCESS)
            continue;
        for (; found > 0 && count < RM_MAX_LISTED; found--, count++) {
            listed[count] = (struct rm_listed_device){.platform = i};
            describe_listed(platforms[i], ids[count], &listed[count]);
        }
    }
    return count;
}

size_t rm_devices_list(struct rm_listed_device listed[RM_MAX_LISTED]) {
    cl_device_id ids[RM_MAX_LISTED];
    return list_devices(ids, listed);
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
    uint8_t uuid[CL_UUID_SIZE_KHR];
    info->imports_memory = has_extension(id, "cl_khr_external_memory_opaque_fd");
    if (!has_extension(id, "cl_khr_device_uuid") ||
        clGetDeviceInfo(id, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) != CL_SUCCESS)
        return;
    char *text = info->uuid;
    for (size_t i = 0; i < sizeof uuid; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
}

/* The CPU's kernels need no more of a group than one work item, so they serve any smaller GPU.
 * Mesa's llvmpipe plays a GPU on the CPU. It takes minutes over the CPU's kernels, and gets them
 * wrong. */
static bool wants_gpu_shapes(const struct rm_device *device) {
    const struct rm_device_info *info = &device->info;
    const char *kernels = getenv("RAYMILL_KERNELS");
    bool acts_as_gpu = info->is_gpu || strstr(info->name, "llvmpipe");
    return (kernels ? !strcmp(kernels, "gpu") : acts_as_gpu) &&
           RM_MIN(info->max_group_size, device->max_group_sides[0]) >= GPU_SHAPES_GROUP &&
           info->local_bytes >= GPU_SHAPES_LOCAL_BYTES;
}

/* A card's driver needs some of it. Any other device shares its memory with everything. */
static size_t choose_budget(const struct rm_listed_device *listed, size_t memory, size_t asked) {
    bool is_card = listed->is_gpu && !listed->is_integrated;
    size_t usable = is_card ? memory : RM_MIN(memory, rm_memory_limit());
    return asked ? RM_MIN(asked, usable) : is_card ? usable / 10 * 9 : usable / 2;
}

/* PoCL 6's usual way of running a group aborts the process inside LLVM, for kernels that differ
 * from good ones by any small change. It reads this variable at each build. */
static void avoid_pocl_6_aborts(const struct rm_device *device) {
    if (strstr(device->platform_version, "PoCL 6."))
        setenv("POCL_WORK_GROUP_METHOD", "cbs", false);
}

static bool describe(struct rm_task *task, const struct rm_listed_device *listed,
                     size_t budget_bytes, struct rm_device *device) {
    struct rm_device_info *info = &device->info;
    cl_device_id id = device->id;
    cl_platform_id platform = NULL;
    cl_ulong memory = 0, local = 0, largest = 0;
    if (!(QUERY(CL_DEVICE_VENDOR, info->vendor) && QUERY(CL_DRIVER_VERSION, info->driver) &&
          QUERY(CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units) &&
          QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, info->max_group_size) &&
          QUERY(CL_DEVICE_MAX_WORK_ITEM_SIZES, device->max_group_sides) &&
          QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, memory) && QUERY(CL_DEVICE_LOCAL_MEM_SIZE, local) &&
          QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest) &&
          RM_CL(task, clGetDeviceInfo, id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform,
                NULL) &&
          RM_CL(task, clGetPlatformInfo, platform, CL_PLATFORM_VERSION,
                sizeof device->platform_version, device->platform_version, NULL)))
        return false;
    memcpy(info->name, listed->name, sizeof info->name);
    describe_extensions(id, info);
    info->is_gpu = listed->is_gpu;
    info->needs_linker = !listed->is_gpu && strstr(listed->platform_name, RM_POCL_PLATFORM);
    info->local_bytes = local;
    info->max_buffer_bytes = largest;
    info->gpu_shaped = wants_gpu_shapes(device);
    info->budget_bytes = choose_budget(listed, memory, budget_bytes);
    info->profile = rm_device_profile_of(info);
    rm_set_build_options(device);
    avoid_pocl_6_aborts(device);
    return true;
}

static struct rm_device *open_device(struct rm_task *task, cl_device_id id,
                                     const struct rm_listed_device *listed, size_t budget_bytes) {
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
        !describe(task, listed, budget_bytes, device)) {
        rm_device_close(device);
        return NULL;
    }
    if (device->info.is_gpu)
        rm_staging_open(device);
    return device;
}

size_t rm_devices_open(struct rm_task *task, const char *choice, size_t budget_bytes,
                       struct rm_device *devices[RM_MAX_DEVICES]) {
    cl_device_id ids[RM_MAX_LISTED];
    struct rm_listed_device listed[RM_MAX_LISTED];
    size_t total = list_devices(ids, listed), chosen[RM_MAX_DEVICES];
    size_t count = rm_devices_choose(task, choice, listed, total, chosen);
    for (size_t i = 0; i < count; i++) {
        devices[i] = open_device(task, ids[chosen[i]], &listed[chosen[i]], budget_bytes);
        if (!devices[i]) {
            while (i > 0)
                rm_device_close(devices[--i]);
            return 0;
        }
        devices[i]->info.number = chosen[i];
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
