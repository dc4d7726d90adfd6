#include "server/queue/device_tests.h"

#include "api/core/text.h"
#include "compute/runtime/cores.h"
#include "compute/runtime/host.h"
#include "server/queue/scheduler.h"
#include "server/queue/test_cache.h"
#include "server/queue/test_child.h"

/* Each child has a compiler of its own, and on a GPU a context. */
#define MOST_AT_ONCE RM_MAX(1, RM_MIN(4, rm_memory_limit() / RM_GIB))

/* From worst to best. */
enum status { OFF, UNTESTED, TESTING, ON };

static struct device_tests {
    uint64_t fingerprint;
    atomic_uint passed; /* a bit for each test that is ON, so that a request takes no lock */
    enum status statuses[API_MAX_KNOWN_ANSWERS];
    char reasons[API_MAX_KNOWN_ANSWERS][512];
} results[RM_MAX_DEVICES];

static size_t test_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;

static const char *job_of(size_t test) {
    return api_known_answers()[test]->job;
}

static void set_status(size_t device, size_t test, enum status status, const char *reason) {
    struct device_tests *result = &results[device];
    pthread_mutex_lock(&lock);
    result->statuses[test] = status;
    result->passed = (result->passed & ~(1U << test)) | (unsigned)(status == ON) << test;
    snprintf(result->reasons[test], sizeof result->reasons[test], "%s", reason);
    pthread_cond_broadcast(&ended);
    pthread_mutex_unlock(&lock);
    if (status == OFF)
        log_line("%s is turned off on device %zu: %s", job_of(test), device, reason);
}

void device_tests_open(bool trusts_cache) {
    const struct api_known_answer *const *tests = api_known_answers();
    for (test_count = 0; tests[test_count];)
        test_count++;
    for (size_t device = 0; device < device_count(); device++) {
        uint64_t fingerprint = results[device].fingerprint =
            rm_device_fingerprint(device_at(device));
        for (size_t i = 0; i < test_count; i++) {
            struct rm_task task = {0};
            enum status status = UNTESTED;
            if (!api_check_extensions(&task, device_at(device), tests[i]))
                status = OFF;
            else if (trusts_cache && test_cache_has(fingerprint, job_of(i)))
                status = ON;
            set_status(device, i, status, task.error.detail);
        }
    }
}

/* On a worker of its own, so that other jobs are served meanwhile. */
static bool test_here(struct rm_task *task, size_t device, size_t test) {
    if ((task->worker = rm_worker_open(task, device_at(device), false)))
        api_check_known_answer(task, api_known_answers()[test]);
    rm_worker_close(task->worker);
    task->worker = NULL;
    return rm_ok(task);
}

/* Neither a want of memory nor a stop says anything of the device. */
static bool is_verdict(const struct rm_task *task) {
    return task->error.cause != RM_FULL && task->error.cause != RM_UNAVAILABLE;
}

static void record(const struct rm_task *task, size_t device, size_t test) {
    char reason[sizeof results->reasons[0]] = "";
    struct stat linker;
    bool lacks_linker = rm_device_info(device_at(device))->needs_linker && !rm_find_linker(&linker);
    if (!rm_ok(task))
        snprintf(reason, sizeof reason, "its known-answer test failed: %.360s%s",
                 task->error.detail,
                 lacks_linker ? ". PoCL needs the linker ld, which is not on the PATH; install "
                                "binutils"
                              : "");
    test_cache_set(results[device].fingerprint, job_of(test), rm_ok(task));
    set_status(device, test, rm_ok(task) ? ON : OFF, reason);
}

/* A test is of use to every later job, so only the server's end stops it. */
static bool server_goes_on(struct rm_task *task, double progress) {
    const struct job *job = task->owner;
    (void)progress;
    bool ends = job && job->mode != JOB_INTERNAL ? job->stop == RM_UNAVAILABLE : queue_is_closed();
    return !ends ||
           rm_fail(task, RM_UNAVAILABLE, "the server is shutting down; send the job again");
}

static void run_test(struct rm_task *task, size_t device, size_t test) {
    double start = rm_now_seconds();
    test_in_child(task, device_at(device), api_known_answers()[test]);
    if (rm_recover(task, RM_BUSY))
        test_here(task, device, test);
    if (rm_ok(task))
        log_line("%s gave its known answer on device %zu, in %.1f s", job_of(test), device,
                 rm_now_seconds() - start);
    if (is_verdict(task))
        record(task, device, test);
    else
        set_status(device, test, UNTESTED, "");
}

/* Runs the test if it is due, or waits for it. `job` may be NULL. It fails only if it is left
 * untested. */
static enum status settle(struct job *job, size_t device, size_t test) {
    struct rm_task task = {.on_checkpoint = server_goes_on, .owner = job};
    enum status *status = &results[device].statuses[test];
    double start = rm_now_seconds();
    pthread_mutex_lock(&lock);
    while (*status == TESTING && rm_may_go_on(&task))
        wait_seconds(&ended, &lock, 0.05);
    if (*status == UNTESTED && rm_may_go_on(&task)) {
        *status = TESTING;
        pthread_mutex_unlock(&lock);
        run_test(&task, device, test);
        pthread_mutex_lock(&lock);
    }
    enum status settled = *status;
    pthread_mutex_unlock(&lock);
    if (job) {
        job->deadline += rm_now_seconds() - start;
        job->seconds[PHASE_QUEUE] += rm_now_seconds() - start;
        if (!is_verdict(&task))
            rm_fail(&job->api.task, task.error.cause, "%s", task.error.detail);
    }
    return settled;
}

struct round {
    atomic_size_t next;
    bool warms_up;
};

static void *take_tests(void *context) {
    struct round *round = context;
    for (size_t item; (item = round->next++) < device_count() * test_count && !queue_is_closed();) {
        size_t device = item % device_count(), test = item / device_count();
        struct rm_task task = {0};
        if (settle(NULL, device, test) == ON && round->warms_up &&
            !test_here(&task, device, test) && is_verdict(&task))
            record(&task, device, test);
    }
    return NULL;
}

void device_tests_run_all(bool warms_up) {
    rm_share_among_cores(take_tests, &(struct round){.warms_up = warms_up}, MOST_AT_ONCE);
}

/* The first of the needed tests that the device has not passed, or test_count. */
static size_t first_unpassed(struct job *job, unsigned needed, size_t device) {
    for (size_t test = 0; test < test_count; test++)
        if ((needed & ~results[device].passed) >> test & 1 && settle(job, device, test) != ON)
            return test;
    return test_count;
}

static bool refuse(struct job *job, size_t device, size_t test) {
    pthread_mutex_lock(&lock);
    rm_fail(&job->api.task, RM_TURNED_OFF, "%s is turned off on %s: %s. See raymill doctor",
            job_of(test), rm_device_info(device_at(device))->name, results[device].reasons[test]);
    pthread_mutex_unlock(&lock);
    return false;
}

bool device_may_run(struct job *job, size_t device) {
    size_t test = first_unpassed(job, api_known_answers_for(&job->api), device);
    return test == test_count || refuse(job, device, test);
}

unsigned devices_for(struct job *job) {
    unsigned needed = api_known_answers_for(&job->api), devices = 0;
    for (size_t device = 0; device < device_count() && rm_ok(&job->api.task); device++)
        devices |= (unsigned)(first_unpassed(job, needed, device) == test_count) << device;
    return devices || !rm_ok(&job->api.task) ? devices : device_may_run(job, 0);
}

/* With the lock held. */
static size_t best_device(size_t test, size_t first, size_t end) {
    size_t best = first;
    for (size_t device = first; device < end; device++)
        best = results[device].statuses[test] > results[best].statuses[test] ? device : best;
    return best;
}

bool device_tests_all_failed(void) {
    bool all = test_count > 0;
    pthread_mutex_lock(&lock);
    for (size_t test = 0; test < test_count; test++)
        all = all && results[best_device(test, 0, device_count())].statuses[test] == OFF;
    pthread_mutex_unlock(&lock);
    return all;
}

static json_t *describe(size_t first, size_t end) {
    static const char *const words[] = {
        [OFF] = "off", [UNTESTED] = "untested", [TESTING] = "testing", [ON] = "on"};
    json_t *jobs = json_object();
    pthread_mutex_lock(&lock);
    for (size_t test = 0; test < test_count; test++) {
        const struct device_tests *result = &results[best_device(test, first, end)];
        enum status status = result->statuses[test];
        json_object_set_new(jobs, job_of(test),
                            json_pack("{s:s, s:o*}", "status", words[status], "reason",
                                      status == OFF ? api_json_text(result->reasons[test]) : NULL));
    }
    pthread_mutex_unlock(&lock);
    return jobs;
}

json_t *device_tests_describe(size_t device) {
    return describe(device, device + 1);
}

json_t *device_tests_describe_best(void) {
    return describe(0, device_count());
}
