#include "compute/runtime/fault.h"
#include "compute/runtime/host.h"
#include "compute/runtime/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SPOOL_THRESHOLD (64 * RM_MIB)
/* Thousands of small files may each decompress to just under that, in every job at once. */
#define TASK_IN_MEMORY RM_MIN(RM_GIB, rm_memory_limit() / 8)
#define ALL_TASKS_IN_MEMORY RM_MIN(4 * RM_GIB, rm_memory_limit() / 4)
#define CROWDED_SPOOL_THRESHOLD (RM_MIB / 4)

struct rm_allocation {
    struct rm_allocation *next, *next_mapped;
    void *memory;
    size_t size;
    struct rm_staging *staging;
    bool mapped;
};

static const char *spool_folder;
static atomic_size_t bytes_in_use, bytes_in_memory;
/* Every task's file mappings, so that rm_release_pages can tell them from memory it would wipe. */
static struct rm_allocation *mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

void rm_spool_set_folder(const char *folder) {
    spool_folder = folder;
}

size_t rm_host_bytes_in_use(void) {
    return bytes_in_use;
}

double rm_now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int rm_spool_open(struct rm_task *task) {
    char *path = rm_format(task, "%s/spool-XXXXXX", spool_folder ? spool_folder : P_tmpdir);
    if (!path)
        return -1;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        rm_fail(task, RM_FULL, "cannot make a spool file: %s", strerror(errno));
    else
        unlink(path);
    return fd;
}

static void map(struct rm_allocation *block, int fd, int protection) {
    void *memory = mmap(NULL, block->size, protection, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return;
    block->memory = memory;
    block->mapped = true;
    pthread_mutex_lock(&mappings_lock);
    block->next_mapped = mappings;
    mappings = block;
    pthread_mutex_unlock(&mappings_lock);
}

static void unmap(struct rm_allocation *block) {
    pthread_mutex_lock(&mappings_lock);
    struct rm_allocation **link = &mappings;
    while (*link != block)
        link = &(*link)->next_mapped;
    *link = block->next_mapped;
    pthread_mutex_unlock(&mappings_lock);
    munmap(block->memory, block->size);
}

static void spool(struct rm_task *task, struct rm_allocation *block) {
    int fd = rm_spool_open(task);
    if (fd < 0)
        return;
    /* Reserving the space now turns a full disk into an error instead of SIGBUS. */
    int status = posix_fallocate(fd, 0, (off_t)block->size);
    if (status)
        rm_fail(task, RM_FULL, "no room on the disk for %zu MiB of working data: %s",
                block->size / RM_MIB, strerror(status));
    else
        map(block, fd, PROT_READ | PROT_WRITE);
    close(fd);
}

static struct rm_allocation *new_block(struct rm_task *task, size_t size) {
    struct rm_allocation *block = rm_alloc_lasting(task, 1, sizeof *block);
    if (block)
        block->size = RM_MAX(size, 1);
    return block;
}

static void hold(struct rm_task *task, struct rm_allocation *block) {
    block->next = task->allocations;
    task->allocations = block;
    task->host_bytes += block->size;
    task->mapped_bytes += block->mapped ? block->size : 0;
}

static void *adopt(struct rm_task *task, struct rm_allocation *block) {
    if (!block->memory) {
        rm_fail(task, RM_FULL, "out of memory for %zu bytes", block->size);
        free(block);
        return NULL;
    }
    hold(task, block);
    bytes_in_use += block->size;
    bytes_in_memory += block->mapped ? 0 : block->size;
    return block->memory;
}

void *rm_alloc(struct rm_task *task, size_t count, size_t size) {
    size_t bytes, total;
    size_t limit = task->host_limit ? task->host_limit : SIZE_MAX / 2;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, task->host_bytes, &total) || total > limit) {
        rm_fail(task, RM_TOO_LARGE,
                "the job needs %.0f MiB of working data, past the limit of %zu MiB; split it",
                ((double)count * (double)size + (double)task->host_bytes) / RM_MIB, limit / RM_MIB);
        return NULL;
    }
    struct rm_allocation *block = new_block(task, bytes);
    if (!block)
        return NULL;
    bool crowded = task->host_bytes - task->mapped_bytes > TASK_IN_MEMORY ||
                   bytes_in_memory > ALL_TASKS_IN_MEMORY;
    bool large = bytes > (crowded ? CROWDED_SPOOL_THRESHOLD : SPOOL_THRESHOLD) && spool_folder;
    /* Pinned memory has a limit of its own, and a GPU fills it far faster than a spool file. */
    if (!large || !crowded)
        block->staging = rm_staging_take(bytes, &block->memory);
    if (!block->staging && large)
        spool(task, block);
    else if (!block->staging)
        block->memory = malloc(block->size);
    return adopt(task, block);
}

void *rm_alloc_zeroed(struct rm_task *task, size_t count, size_t size) {
    void *memory = rm_alloc(task, count, size);
    if (memory && !task->allocations->mapped)
        memset(memory, 0, count * size);
    return memory;
}

void *rm_alloc_lasting(struct rm_task *task, size_t count, size_t size) {
    if (!rm_ok(task))
        return NULL;
    void *memory = rm_fault() ? NULL : calloc(RM_MAX(count, 1), RM_MAX(size, 1));
    if (!memory)
        rm_fail(task, RM_FULL, "out of memory");
    return memory;
}

char *rm_format(struct rm_task *task, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = rm_alloc(task, size, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

const void *rm_map_file(struct rm_task *task, int fd, size_t size) {
    if (size == 0)
        return rm_alloc(task, 0, 1);
    struct rm_allocation *block = new_block(task, size);
    if (!block)
        return NULL;
    map(block, fd, PROT_READ);
    return adopt(task, block);
}

void rm_release_pages(const void *memory, size_t size) {
    uintptr_t address = (uintptr_t)memory;
    char *first_page = NULL;
    pthread_mutex_lock(&mappings_lock);
    for (const struct rm_allocation *block = mappings; block; block = block->next_mapped) {
        size_t offset = address - (uintptr_t)block->memory;
        if (offset < block->size) {
            size_t lead = offset % (size_t)getpagesize();
            first_page = (char *)block->memory + offset - lead;
            size = RM_MIN(size, block->size - offset) + lead;
            break;
        }
    }
    pthread_mutex_unlock(&mappings_lock);
    if (first_page)
        madvise(first_page, size, MADV_DONTNEED);
}

static void release(struct rm_task *task, struct rm_allocation **link) {
    struct rm_allocation *block = *link;
    *link = block->next;
    if (block->mapped)
        unmap(block);
    else if (block->staging)
        rm_staging_give(block->staging);
    else
        free(block->memory);
    task->host_bytes -= block->size;
    task->mapped_bytes -= block->mapped ? block->size : 0;
    bytes_in_use -= block->size;
    bytes_in_memory -= block->mapped ? 0 : block->size;
    free(block);
}

void rm_free(struct rm_task *task, const void *memory) {
    struct rm_allocation **link = &task->allocations;
    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    if (*link)
        release(task, link);
}

bool rm_checkpoint(struct rm_task *task, double progress) {
    if (!rm_finish(task))
        return false;
    for (const struct rm_allocation *block = task->mapped_bytes ? task->allocations : NULL; block;
         block = block->next)
        if (block->mapped)
            madvise(block->memory, block->size, MADV_DONTNEED);
    return !task->on_checkpoint || task->on_checkpoint(task, progress);
}

bool rm_may_go_on(struct rm_task *task) {
    return rm_finish(task) && (!task->on_checkpoint || task->on_checkpoint(task, 0));
}

bool rm_release_since(struct rm_task *task, struct rm_mark mark) {
    rm_scratch_release(task, mark.scratch);
    while (task->allocations != mark.allocations)
        release(task, &task->allocations);
    return rm_ok(task);
}

void rm_task_join(struct rm_task *task, struct rm_task *fork) {
    for (struct rm_allocation *block; (block = fork->allocations);) {
        fork->allocations = block->next;
        hold(task, block);
    }
    if (rm_ok(task) && !rm_ok(fork))
        task->error = fork->error;
}

void rm_task_release(struct rm_task *task) {
    rm_release_since(task, (struct rm_mark){0});
}
