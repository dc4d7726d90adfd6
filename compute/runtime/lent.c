#include "compute/runtime/lent.h"

#include "compute/runtime/internal.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Of cl_khr_external_memory, which older headers lack or name otherwise. */
enum { HANDLE_OPAQUE_FD = 0x2060, DEVICE_HANDLE_LIST = 0x2051 };

struct loan {
    struct rm_lent lent;
    cl_mem memory; /* of the host's, it only keeps the pages pinned, and may be NULL */
    /* The rest is for memory on a device. */
    struct rm_device *device;
    cl_command_queue queue; /* for rm_move */
    atomic_bool touched;    /* by the host, since rm_lent_check */
    struct loan *next;
};

static struct loan *_Atomic on_devices;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Whoever has the address holds the loan, so it lasts. */
static struct loan *loan_at(const void *address) {
    if (!on_devices)
        return NULL;
    pthread_mutex_lock(&lock);
    struct loan *loan = on_devices;
    while (loan && (uintptr_t)address - (uintptr_t)loan->lent.address >= loan->lent.size)
        loan = loan->next;
    pthread_mutex_unlock(&lock);
    return loan;
}

static struct sigaction earlier_handler;

/* Code that touches a device's addresses goes on with blank pages, and rm_lent_check then fails its
 * job. Any other fault is left to the earlier handler: its instruction runs again. */
static void on_fault(int number, siginfo_t *fault, void *context) {
    (void)context;
    bool was_sent = fault->si_code <= 0;
    struct loan *loan = was_sent ? NULL : loan_at(fault->si_addr);
    if (loan && !mprotect(loan->lent.address, loan->lent.size, PROT_READ | PROT_WRITE)) {
        loan->touched = true;
        return;
    }
    sigaction(number, &earlier_handler, NULL);
    if (was_sent)
        raise(number);
}

static void catch_faults(void) {
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier_handler);
}

bool rm_lent_check(struct rm_task *task, struct rm_lent *lent) {
    struct loan *loan = (struct loan *)lent;
    if (!loan || !loan->touched)
        return rm_ok(task);
    loan->touched = madvise(lent->address, lent->size, MADV_DONTNEED) ||
                    mprotect(lent->address, lent->size, PROT_NONE);
    return rm_fail(task, RM_INTERNAL,
                   "the job used, on the host, an array that is on the caller's GPU. That is a bug "
                   "in raymill; until it is fixed, use host arrays for this request");
}

static struct loan *map(struct rm_task *task, size_t size, int protection, int flags, int fd) {
    struct loan *loan = rm_alloc_lasting(task, 1, sizeof *loan);
    void *address = loan ? mmap(NULL, size, protection, flags, fd, 0) : MAP_FAILED;
    if (address != MAP_FAILED) {
        loan->lent = (struct rm_lent){address, size};
        return loan;
    }
    rm_fail(task, errno == ENOMEM ? RM_FULL : RM_INVALID,
            "cannot map the memory for reading and writing: %s", strerror(errno));
    free(loan);
    return NULL;
}

/* A page that is cut off, or a huge one that cannot be had, would raise SIGBUS. A hole that the
 * lender punches is only filled with zeros. */
static bool check_memfd(struct rm_task *task, int fd, size_t size) {
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status))
        return rm_fail(task, RM_INVALID,
                       "the descriptor must be a memfd of ordinary pages, with F_SEAL_SHRINK");
    return (size_t)status.st_size >= size ||
           rm_fail_param(task, "size", "size is %zu, but the memory has only %zu bytes", size,
                         (size_t)status.st_size);
}

struct rm_lent *rm_borrow_host(struct rm_task *task, int fd, size_t size) {
    struct loan *loan = check_memfd(task, fd, size)
                            ? map(task, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd)
                            : NULL;
    if (!loan)
        return NULL;
    loan->memory = rm_staging_pin(loan->lent.address, size);
    return &loan->lent;
}

static bool import(struct rm_task *task, struct loan *loan, int fd) {
    const struct rm_device *device = loan->device;
    /* Looked up, since it is OpenCL 3.0 and the loader may be older. */
    cl_mem (*create)(cl_context, const cl_ulong *, cl_mem_flags, size_t, void *, cl_int *) =
        dlsym(RTLD_DEFAULT, "clCreateBufferWithProperties");
    if (!create || !device->info.imports_memory)
        return rm_fail_param(task, "device",
                             "the OpenCL driver of %s cannot use a caller's GPU memory: that takes "
                             "OpenCL 3.0 with cl_khr_external_memory_opaque_fd. Use host arrays",
                             device->info.name);
    /* An import that succeeds takes the descriptor. */
    int given = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (given < 0)
        return rm_fail(task, RM_FULL, "the server has no file descriptor left");
    const cl_ulong properties[] = {
        HANDLE_OPAQUE_FD, (cl_ulong)given, DEVICE_HANDLE_LIST, (uintptr_t)device->id, 0, 0};
    cl_int status;
    loan->memory =
        create(device->context, properties, CL_MEM_READ_WRITE, loan->lent.size, NULL, &status);
    if (!loan->memory) {
        close(given);
        return rm_fail(task, RM_INVALID,
                       "the driver refused the descriptor, with OpenCL status %d; it must be %zu "
                       "bytes of exported memory on %s",
                       status, loan->lent.size, device->info.name);
    }
    loan->queue = clCreateCommandQueue(device->context, device->id, 0, &status);
    return rm_check(task, status, "clCreateCommandQueue");
}

struct rm_lent *rm_borrow_device(struct rm_task *task, struct rm_device *device, int fd,
                                 size_t size) {
    struct loan *loan = map(task, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (!loan)
        return NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_faults);
    loan->device = device;
    pthread_mutex_lock(&lock);
    loan->next = on_devices;
    on_devices = loan;
    pthread_mutex_unlock(&lock);
    if (import(task, loan, fd))
        return &loan->lent;
    rm_lent_close(&loan->lent);
    return NULL;
}

static void unlist(const struct loan *loan) {
    pthread_mutex_lock(&lock);
    if (on_devices == loan)
        on_devices = loan->next;
    for (struct loan *each = on_devices; each; each = each->next)
        if (each->next == loan)
            each->next = loan->next;
    pthread_mutex_unlock(&lock);
}

void rm_lent_close(struct rm_lent *lent) {
    struct loan *loan = (struct loan *)lent;
    if (!loan)
        return;
    if (loan->device)
        unlist(loan);
    if (loan->queue)
        clReleaseCommandQueue(loan->queue);
    if (loan->memory)
        clReleaseMemObject(loan->memory);
    munmap(lent->address, lent->size);
    free(loan);
}

bool rm_is_on_device(const void *address) {
    return loan_at(address);
}

static size_t offset_in(const struct loan *loan, const void *address) {
    return (size_t)((const uint8_t *)address - loan->lent.address);
}

cl_mem rm_lent_buffer(const struct rm_device *device, const void *address, size_t *offset) {
    const struct loan *loan = loan_at(address);
    if (!loan || loan->device != device)
        return NULL;
    *offset = offset_in(loan, address);
    return loan->memory;
}

bool rm_move(struct rm_task *task, void *to, const void *from, size_t size) {
    const struct loan *source = loan_at(from), *target = loan_at(to);
    if (!rm_ok(task) || size == 0)
        return rm_ok(task);
    if (source)
        return RM_CL(task, clEnqueueReadBuffer, source->queue, source->memory, CL_TRUE,
                     offset_in(source, from), size, to, 0, NULL, NULL);
    /* A blocking write may return before the device has the bytes. */
    if (target)
        return RM_CL(task, clEnqueueWriteBuffer, target->queue, target->memory, CL_TRUE,
                     offset_in(target, to), size, from, 0, NULL, NULL) &&
               RM_CL(task, clFinish, target->queue);
    memcpy(to, from, size);
    return true;
}
