#include "server/base/json_memory.h"

#include "compute/runtime/task.h"
#include "server/base/log.h"

#include <jansson.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* A batch's request is thousands of small values, and malloc keeps only seven of a size at hand. So
 * a thread keeps the small blocks that it frees, up to a limit. A sanitizer must see each free. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { KEPT_BYTES = 0 };
#else
enum { KEPT_BYTES = 256 << 10 };
#endif
enum { STEP = 8, LARGEST_KEPT = 136 };

static _Thread_local struct kept {
    void *blocks[LARGEST_KEPT / STEP + 1]; /* by size; each holds the address of the next */
    size_t bytes;
    bool is_registered;
} kept;
static pthread_key_t thread_end;

/* The sizes that glibc gives: 24, 40, 56 and so on. */
static size_t rounded(size_t size) {
    return RM_MAX((size + 7) / 16 * 16 + 8, 24);
}

/* jansson does not survive a failed allocation: its lexer and its writer carry on without the bytes
 * they could not keep. Jobs give memory back as they end or fail, so it waits for them instead. */
static void *wait_for(size_t size) {
    void *memory;
    for (int tries = 0; !(memory = malloc(size)); tries++) {
        if (tries == 1000) {
            log_line("out of memory for 10 s; exiting, with everything acknowledged in the store");
            log_close();
            _exit(EXIT_FAILURE);
        }
        usleep(10000);
    }
    return memory;
}

static void *allocate(size_t size) {
    void **block = size <= LARGEST_KEPT ? kept.blocks[rounded(size) / STEP] : NULL;
    if (!block)
        return wait_for(size);
    kept.blocks[rounded(size) / STEP] = *block;
    kept.bytes -= rounded(size);
    return block;
}

static void release(void *block) {
    size_t size = malloc_usable_size(block);
    if (size > LARGEST_KEPT || size != rounded(size) || kept.bytes + size > KEPT_BYTES) {
        free(block);
        return;
    }
    if (!kept.is_registered)
        kept.is_registered = pthread_setspecific(thread_end, &kept) == 0;
    *(void **)block = kept.blocks[size / STEP];
    kept.blocks[size / STEP] = block;
    kept.bytes += size;
}

static void free_kept(void *unused) {
    (void)unused;
    for (size_t i = 0; i < RM_COUNT(kept.blocks); i++)
        for (void **block; (block = kept.blocks[i]); free(block))
            kept.blocks[i] = *block;
    kept = (struct kept){0};
}

void json_memory_install(void) {
    pthread_key_create(&thread_end, free_kept);
    json_set_alloc_funcs(allocate, release);
}
