/* Preloaded into a server, it lets PoCL import the allocations of tests/shims/cuda_driver.c as
 * NVIDIA's driver imports CUDA's. Only the first device that is asked has that driver's GPU. */
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

struct imported {
    void *content;
    size_t size;
    int fd;
};

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *used) {
    static cl_device_id first;
    __typeof__(clGetDeviceInfo) *real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    if (name == CL_DEVICE_EXTENSIONS && value) {
        real(device, name, size, value, used);
        size_t length = strlen(value);
        snprintf((char *)value + length, size - length, " cl_khr_device_uuid %s",
                 getenv("SHIM_OLD_DRIVER") ? "" : "cl_khr_external_memory_opaque_fd");
    } else if (name == CL_DEVICE_UUID_KHR) {
        first = first ? first : device;
        memset(value, device == first ? 0xA0 : 0xFF, size);
    } else {
        return real(device, name, size, value, used);
    }
    return CL_SUCCESS;
}

static void release(cl_mem buffer, void *context) {
    (void)buffer;
    struct imported *imported = context;
    munmap(imported->content, imported->size);
    close(imported->fd);
    free(imported);
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_ulong *properties,
                                    cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    int fd = (int)properties[1];
    struct stat file;
    *status = CL_INVALID_VALUE;
    if (host || fstat(fd, &file) || (size_t)file.st_size < size)
        return NULL;
    struct imported *imported = malloc(sizeof *imported);
    *imported =
        (struct imported){mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), size, fd};
    cl_mem buffer =
        clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, imported->content, status);
    clSetMemObjectDestructorCallback(buffer, release, imported);
    return buffer;
}
