/* Stands in for libcuda.so.1 where there is no GPU, with tests/shims/cuda_import.c in the server.
 * An allocation is a memfd. As on a GPU, the host cannot touch its addresses, calls need a context,
 * and queued work happens only when something waits for it. There are two GPUs, and the server has
 * the first. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { OK, INVALID_VALUE, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
enum { GPUS = 2, GRANULE = 2 << 20, MOST = 256 };

static struct mapping {
    uintptr_t address;
    size_t size;
    char *content;
} mappings[MOST];

static struct copy {
    uintptr_t to, from;
    size_t size;
} queued[MOST];

static size_t queued_count, host_bytes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int contexts;

static struct mapping *mapping_at(uintptr_t address) {
    for (struct mapping *each = mappings; each < mappings + MOST; each++)
        if (address ? address - each->address < each->size : !each->size)
            return each;
    return NULL;
}

static char *content_at(uintptr_t address, size_t size) {
    const struct mapping *mapping = mapping_at(address);
    host_bytes += mapping ? 0 : size;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA passes addresses as numbers
    return mapping ? mapping->content + (address - mapping->address) : (char *)address;
}

static void copy(struct copy what) {
    memcpy(content_at(what.to, what.size), content_at(what.from, what.size), what.size);
}

/* For tests: a copy on a stream of the caller's own, and what has crossed to or from the host. */
void shim_queue_copy(uintptr_t to, uintptr_t from, size_t size) {
    queued[queued_count++] = (struct copy){to, from, size};
}

size_t shim_host_bytes(void) {
    return host_bytes;
}

int cuInit(void) {
    return OK;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == INVALID_DEVICE ? "invalid device ordinal" : "invalid argument or context";
    return OK;
}

int cuDeviceGet(int *device, int number) {
    *device = number;
    return number < GPUS ? OK : INVALID_DEVICE;
}

int cuDeviceGetUuid_v2(char *uuid, int device) {
    memset(uuid, 0xA0 + device, 16);
    return OK;
}

int cuDevicePrimaryCtxRetain(void **context) {
    *context = &lock;
    return OK;
}

int cuCtxGetDevice(void) {
    return INVALID_CONTEXT;
}

int cuCtxPushCurrent_v2(void) {
    contexts++;
    return OK;
}

int cuCtxPopCurrent_v2(void) {
    return contexts-- ? OK : INVALID_CONTEXT;
}

int cuStreamSynchronize(void) {
    return contexts ? OK : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < queued_count; i++)
        copy(queued[i]);
    queued_count = 0;
    pthread_mutex_unlock(&lock);
    return contexts ? OK : INVALID_CONTEXT;
}

int cuMemcpy(uintptr_t to, uintptr_t from, size_t size) {
    pthread_mutex_lock(&lock);
    copy((struct copy){to, from, size});
    pthread_mutex_unlock(&lock);
    return contexts ? OK : INVALID_CONTEXT;
}

int cuMemGetAllocationGranularity(size_t *granule) {
    *granule = GRANULE;
    return OK;
}

int cuMemCreate(uint64_t *handle, size_t size) {
    *handle = (uint64_t)memfd_create("cuda", MFD_CLOEXEC);
    return size % GRANULE || ftruncate((int)*handle, (off_t)size) ? INVALID_VALUE : OK;
}

int cuMemRelease(uint64_t handle) {
    return close((int)handle) ? INVALID_VALUE : OK;
}

int cuMemExportToShareableHandle(int *descriptor, uint64_t handle) {
    *descriptor = dup((int)handle);
    return OK;
}

int cuMemAddressReserve(void **address, size_t size) {
    *address = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return OK;
}

int cuMemAddressFree(void *address, size_t size) {
    return munmap(address, size) ? INVALID_VALUE : OK;
}

int cuMemMap(uintptr_t address, size_t size, size_t offset, uint64_t handle) {
    char *content =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, (int)handle, (off_t)offset);
    pthread_mutex_lock(&lock);
    *mapping_at(0) = (struct mapping){address, size, content};
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuMemSetAccess(void) {
    return OK;
}

int cuMemUnmap(uintptr_t address, size_t size) {
    pthread_mutex_lock(&lock);
    struct mapping *mapping = mapping_at(address);
    munmap(mapping->content, size);
    *mapping = (struct mapping){0};
    pthread_mutex_unlock(&lock);
    return OK;
}
