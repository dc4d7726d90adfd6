#include "server/queue/scheduler.h"

#include "server/base/options.h"
#include "server/queue/device_tests.h"

#include <signal.h>
#include <unistd.h>

enum { MAX_WORKERS = 64 };

struct waiter {
    struct waiter *next;
    struct tenant *tenant;
    struct rm_worker *worker;
    pthread_cond_t wake;
};

static struct device_queue {
    struct rm_worker *idle[MAX_WORKERS];
    struct waiter *waiters;
    struct device_load load;
} queues[RM_MAX_DEVICES];

static struct rm_device *devices[RM_MAX_DEVICES];
static size_t devices_open, places, admitted;
static uint64_t serving;
static atomic_bool closed, lost;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool scheduler_open(struct rm_task *task) {
    devices_open = rm_devices_open(task, options.device, options.device_memory, devices);
    places = options.queue;
    closed = lost = false;
    for (size_t i = 0; i < devices_open; i++) {
        const struct rm_device_info *info = rm_device_info(devices[i]);
        size_t wanted = options.workers ? options.workers : info->is_gpu ? 4 : 2;
        struct device_queue *queue = &queues[i];
        while (queue->load.workers < wanted &&
               (queue->idle[queue->load.workers] = rm_worker_open(task, devices[i], false)))
            queue->load.workers++;
        places += wanted;
        log_line("device %zu: %s (%s), %zu workers, %zu MiB", i, info->name,
                 info->is_gpu ? "GPU" : "CPU", wanted, info->budget_bytes / RM_MIB);
    }
    return rm_ok(task);
}

void scheduler_close(void) {
    while (devices_open > 0) {
        struct device_queue *queue = &queues[--devices_open];
        for (size_t i = 0; i < queue->load.workers; i++)
            rm_worker_close(queue->idle[i]);
        *queue = (struct device_queue){0};
        rm_device_close(devices[devices_open]);
    }
}

size_t device_count(void) {
    return devices_open;
}

struct rm_device *device_at(size_t index) {
    return devices[index];
}

struct device_load device_load(size_t index) {
    pthread_mutex_lock(&lock);
    struct device_load load = queues[index].load;
    pthread_mutex_unlock(&lock);
    return load;
}

size_t device_for(struct job *job, unsigned preferred) {
    unsigned able = devices_open > 1 ? devices_for(job) : 1;
    return device_least_loaded(able & preferred ? able & preferred : able);
}

size_t device_least_loaded(unsigned candidates) {
    size_t best = 0, fewest = SIZE_MAX, least_bytes = 0;
    for (size_t i = 0; devices_open > 1 && i < devices_open; i++) {
        if (!(candidates >> i & 1))
            continue;
        struct device_load load = device_load(i);
        size_t jobs = load.running + load.waiting;
        size_t bytes = rm_device_usage(devices[i], false).used_bytes;
        if (jobs < fewest || (jobs == fewest && bytes < least_bytes)) {
            best = i;
            fewest = jobs;
            least_bytes = bytes;
        }
    }
    return best;
}

bool device_is_lost(void) {
    return lost;
}

/* A tenant under its share gets in even when others have filled the queue, which can therefore
 * reach twice its length. */
static bool check_room(struct rm_task *task, const struct tenant *tenant) {
    if (closed)
        return rm_fail(task, RM_UNAVAILABLE, "the server is draining; try again, or another node");
    return admitted < places || tenant->jobs < RM_MAX(1, places / tenant_count()) ||
           rm_fail(task, RM_BUSY, "the queue is full, with %zu jobs; try again shortly", admitted);
}

bool queue_has_room(struct rm_task *task, const struct tenant *tenant) {
    pthread_mutex_lock(&lock);
    bool room = check_room(task, tenant);
    pthread_mutex_unlock(&lock);
    return room;
}

bool queue_admit(struct job *job, bool owed) {
    pthread_mutex_lock(&lock);
    job->holds_place = (owed && !closed) || check_room(&job->api.task, job->tenant);
    admitted += job->holds_place;
    job->tenant->jobs += job->holds_place;
    pthread_mutex_unlock(&lock);
    return job->holds_place;
}

void queue_leave(struct job *job) {
    if (!job->holds_place)
        return;
    job->holds_place = false;
    pthread_mutex_lock(&lock);
    admitted--;
    job->tenant->jobs--;
    pthread_mutex_unlock(&lock);
}

size_t queue_admitted(void) {
    pthread_mutex_lock(&lock);
    size_t count = admitted;
    pthread_mutex_unlock(&lock);
    return count;
}

void queue_close(void) {
    pthread_mutex_lock(&lock);
    closed = true;
    pthread_mutex_unlock(&lock);
}

bool queue_is_closed(void) {
    return closed;
}

/* Hands idle workers to waiters. The idle ones are a stack, so the warmest goes first. */
static void serve(struct device_queue *queue) {
    while (queue->waiters && queue->load.running < queue->load.workers) {
        struct waiter **next = &queue->waiters;
        for (struct waiter **link = next; *link; link = &(*link)->next)
            if ((*link)->tenant->last_served < (*next)->tenant->last_served)
                next = link;
        struct waiter *waiter = *next;
        *next = waiter->next;
        waiter->tenant->last_served = ++serving;
        waiter->worker = queue->idle[queue->load.workers - ++queue->load.running];
        queue->load.waiting--;
        queue->load.served++;
        pthread_cond_signal(&waiter->wake);
    }
}

static struct waiter **link_to(struct device_queue *queue, const struct waiter *waiter) {
    struct waiter **link = &queue->waiters;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

static void take(struct job *job, bool may_give_up) {
    struct device_queue *queue = &queues[job->device];
    struct waiter waiter = {.tenant = job->tenant, .wake = PTHREAD_COND_INITIALIZER};
    double start = rm_now_seconds();
    pthread_mutex_lock(&lock);
    *link_to(queue, NULL) = &waiter;
    queue->load.waiting++;
    serve(queue);
    while (!waiter.worker && !may_give_up)
        pthread_cond_wait(&waiter.wake, &lock);
    while (!waiter.worker && job_wait(job, &waiter.wake, &lock))
        continue;
    if (!waiter.worker) {
        *link_to(queue, &waiter) = waiter.next;
        queue->load.waiting--;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&waiter.wake);
    job->api.task.worker = waiter.worker;
    /* The run is timed from taking a worker to giving it back. */
    double now = rm_now_seconds();
    job->seconds[PHASE_QUEUE] += now - start;
    job->seconds[PHASE_RUN] -= waiter.worker ? now : 0;
}

bool worker_acquire(struct job *job, size_t device) {
    if (!rm_ok(&job->api.task) || (job->stop != RM_OK && !job_may_go_on(job)) ||
        !device_may_run(job, device))
        return false;
    job->device = device;
    take(job, true);
    if (job->api.task.worker && job->state == JOB_WAITING)
        job_move_to(job, JOB_RUNNING);
    return rm_ok(&job->api.task);
}

void worker_take_back(struct job *job) {
    take(job, false);
}

void worker_set_aside(struct job *job) {
    struct device_queue *queue = &queues[job->device];
    rm_finish(&job->api.task);
    job->seconds[PHASE_RUN] += rm_now_seconds();
    pthread_mutex_lock(&lock);
    queue->idle[queue->load.workers - queue->load.running--] = job->api.task.worker;
    serve(queue);
    pthread_mutex_unlock(&lock);
    job->api.task.worker = NULL;
}

void worker_yield(struct job *job) {
    if (!device_load(job->device).waiting)
        return;
    worker_set_aside(job);
    worker_take_back(job);
}

/* A lost context cannot be mended from inside, and the logs hold everything: drain and exit. */
static void check_device(const struct job *job) {
    struct rm_task probe = {.worker = job->api.task.worker};
    bool answers = rm_device_answers(&probe);
    rm_task_release(&probe);
    if (answers || atomic_exchange(&lost, true))
        return;
    log_line("device %zu is lost: %s", job->device, job->api.task.error.detail);
    queue_close();
    kill(getpid(), SIGTERM);
}

void worker_release(struct job *job) {
    struct rm_task *task = &job->api.task;
    if (!task->worker)
        return;
    rm_scratch_release(task, NULL);
    if (task->error.cause == RM_DEVICE_FAULT)
        check_device(job);
    worker_set_aside(job);
}
