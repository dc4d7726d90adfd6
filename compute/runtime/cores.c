/* Helpers start when first needed and then sleep between calls, since starting 15 threads takes as
 * long as compressing a photo with them. A caller never waits for a helper that has not begun. */
#include "compute/runtime/cores.h"

#include "compute/runtime/task.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MOST_HELPERS_A_CALL 15

struct call {
    struct call *next;
    void *(*work)(void *context);
    void *context;
    size_t places, helping; /* helpers that may still join, and that are at work */
    pthread_cond_t left;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static struct call *calls;
static size_t helpers, busy_helpers;

static void *help(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        struct call *call = calls;
        while (call && !call->places)
            call = call->next;
        if (!call) {
            pthread_cond_wait(&posted, &lock);
            continue;
        }
        call->places--;
        call->helping++;
        busy_helpers++;
        bool wakes_another = call->places > 0;
        pthread_mutex_unlock(&lock);
        /* Each wakes two more, so that no one thread spends its time waking all. */
        for (int i = 0; wakes_another && i < 2; i++)
            pthread_cond_signal(&posted);
        call->work(call->context);
        pthread_mutex_lock(&lock);
        call->places = 0; /* no item is left */
        busy_helpers--;
        if (!--call->helping)
            pthread_cond_signal(&call->left);
    }
    return unused;
}

/* The lock is held. */
static void start_helpers(size_t idle_wanted) {
    static size_t cores;
    cpu_set_t allowed;
    if (!cores)
        cores = sched_getaffinity(0, sizeof allowed, &allowed) ? CPU_SETSIZE
                                                               : (size_t)CPU_COUNT(&allowed);
    for (pthread_t thread; helpers < RM_MIN(busy_helpers + idle_wanted, cores - 1) &&
                           !pthread_create(&thread, NULL, help, NULL);
         helpers++)
        pthread_detach(thread);
}

void rm_share_among_cores(void *(*work)(void *context), void *context, size_t threads) {
    if (threads <= 1) {
        work(context);
        return;
    }
    struct call call = {.work = work,
                        .context = context,
                        .places = RM_MIN(threads - 1, MOST_HELPERS_A_CALL),
                        .left = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&lock);
    start_helpers(call.places);
    call.next = calls;
    calls = &call;
    pthread_mutex_unlock(&lock);
    for (size_t i = 1; i < RM_MIN(threads, 4); i++)
        pthread_cond_signal(&posted);
    work(context);
    pthread_mutex_lock(&lock);
    struct call **link = &calls;
    while (*link != &call)
        link = &(*link)->next;
    *link = call.next;
    while (call.helping)
        pthread_cond_wait(&call.left, &lock);
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&call.left);
}

struct items {
    size_t count, scratch_bytes;
    bool (*work)(void *context, size_t item, void *scratch);
    void *context;
    atomic_size_t next;
    atomic_bool failed;
};

static void *take_items(void *context) {
    struct items *items = context;
    void *scratch = malloc(RM_MAX(items->scratch_bytes, 1));
    for (size_t item; !items->failed && (item = items->next++) < items->count;)
        if (!scratch || !items->work(items->context, item, scratch))
            items->failed = true;
    free(scratch);
    return NULL;
}

bool rm_share_items(size_t count, size_t scratch_bytes,
                    bool (*work)(void *context, size_t item, void *scratch), void *context) {
    struct items items = {count, scratch_bytes, work, .context = context};
    rm_share_among_cores(take_items, &items, count);
    return !items.failed;
}
