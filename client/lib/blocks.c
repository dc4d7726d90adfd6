#include "client/lib/blocks.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST = 256 << 10, LARGEST_STEP = 16 << 20 };

static struct block *blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool map(const struct block *block, int flags) {
    return mmap(block->address, block->size, PROT_READ | PROT_WRITE, flags | MAP_FIXED,
                block->descriptor, 0) != MAP_FAILED;
}

/* A held block becomes private memory at the same address. */
static void retire(struct block *block) {
    if (block->descriptor < 0)
        return;
    if (block->is_held)
        map(block, MAP_PRIVATE);
    close(block->descriptor);
    block->descriptor = -1;
}

/* Otherwise a child's results would change with what its parent does to its own. */
static void before_fork(void) {
    pthread_mutex_lock(&lock);
    for (struct block *block = blocks; block; block = block->next)
        if (block->is_held)
            retire(block);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}

static size_t extent_of(const struct block *block) {
    return BLOCK_MARGIN + block->size + BLOCK_MARGIN;
}

/* With the lock held. */
static void free_if_unused(struct block *block) {
    if (block->is_lent || block->is_held)
        return;
    struct block **link = &blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    munmap(block->address - BLOCK_MARGIN, extent_of(block));
    free(block);
}

struct block *block_new(size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    /* Coarse steps, so that sizes which follow the data keep fitting. */
    *block = (struct block){.size = SMALLEST, .is_lent = true};
    while (block->size < size)
        block->size += block->size < LARGEST_STEP ? block->size : LARGEST_STEP;
    char *start =
        mmap(NULL, extent_of(block), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        free(block);
        return NULL;
    }
    block->address = start + BLOCK_MARGIN;
    block->descriptor = memfd_create("raymill", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    pthread_mutex_lock(&lock);
    block->next = blocks;
    blocks = block;
    pthread_mutex_unlock(&lock);
    if (ftruncate(block->descriptor, (off_t)block->size) == 0 &&
        fcntl(block->descriptor, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
        map(block, MAP_SHARED | MAP_POPULATE))
        return block;
    block_take_back(block);
    return NULL;
}

void block_take_back(struct block *block) {
    if (!block)
        return;
    pthread_mutex_lock(&lock);
    retire(block);
    block->is_lent = false;
    free_if_unused(block);
    pthread_mutex_unlock(&lock);
}

bool block_hold(struct block *block) {
    pthread_mutex_lock(&lock);
    bool is_free = !block->is_held && block->descriptor >= 0;
    block->is_held |= is_free;
    pthread_mutex_unlock(&lock);
    return is_free;
}

bool block_is_held(const struct block *block) {
    pthread_mutex_lock(&lock);
    bool is_held = block->is_held;
    pthread_mutex_unlock(&lock);
    return is_held;
}

bool block_release(const void *address) {
    pthread_mutex_lock(&lock);
    struct block *block = blocks;
    while (block &&
           (uintptr_t)address - (uintptr_t)(block->address - BLOCK_MARGIN) >= extent_of(block))
        block = block->next;
    bool found = block;
    if (found) {
        block->is_held = false;
        free_if_unused(block);
    }
    pthread_mutex_unlock(&lock);
    return found;
}
