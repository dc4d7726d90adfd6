#include "server/upkeep.h"

#include "server/base/options.h"
#include "server/http/compress.h"
#include "server/http/connections.h"
#include "server/http/kept_answers.h"
#include "server/http/routes.h"
#include "server/jobs/record.h"
#include "server/jobs/submit.h"
#include "server/queue/device_tests.h"
#include "server/queue/scheduler.h"
#include "server/state/erasure.h"
#include "server/state/quota.h"
#include "server/state/resource.h"
#include "server/state/snapshot.h"

#include <malloc.h>

static bool stopping;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

static void warm_up(void) {
    double start = rm_now_seconds();
    if (!options.no_warm)
        device_tests_run_all(true);
    routes_set_ready(true);
    if (device_tests_all_failed())
        log_line("cannot get ready: every job is turned off; run raymill doctor");
    else if (!queue_is_closed())
        log_line("ready after %.1f s", rm_now_seconds() - start);
}

static void tend_jobs(void) {
    job_records_forget_leftovers();
    jobs_resume();
    if (server_store->shared)
        job_records_exchange();
}

static void finish_erasures(void) {
    erasures_finish(false);
}

static void check_transient(void) {
    resources_check_transient(false);
}

static void trim_if_idle(void) {
    static uint64_t served_before, served_at_trim = UINT64_MAX;
    uint64_t served = 0;
    for (size_t i = 0; i < device_count(); i++)
        served += device_load(i).served;
    if (served == served_before && served != served_at_trim && !queue_admitted()) {
        for (size_t i = 0; i < device_count(); i++)
            rm_device_trim(device_at(i));
        compress_trim();
        malloc_trim(0);
        served_at_trim = served;
    }
    served_before = served;
}

static struct chore {
    void (*work)(void);
    double period_seconds; /* 0 for once */
    pthread_t thread;
} chores[] = {
    {.work = warm_up},
    {connections_tend, .period_seconds = 0.25},
    {kept_answers_expire, .period_seconds = 1},
    {tend_jobs, .period_seconds = 1},
    {snapshots_take, .period_seconds = 0.25},
    {job_records_sweep, .period_seconds = 60},
    {finish_erasures, .period_seconds = 60},
    {check_transient, .period_seconds = 30},
    {store_probe, .period_seconds = 0.5},
    {quotas_recount, .period_seconds = 60},
    {trim_if_idle, .period_seconds = 10},
};
static size_t started;

/* False once the server is stopping. */
static bool rest(double seconds) {
    double end = rm_now_seconds() + seconds;
    pthread_mutex_lock(&lock);
    while (!stopping && wait_seconds(&wake, &lock, end - rm_now_seconds()))
        continue;
    bool goes_on = !stopping;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

static void *repeat(void *context) {
    const struct chore *chore = context;
    /* With short-lived results, their disk is freed as promptly. */
    double period = RM_MIN(chore->period_seconds, RM_MAX(options.result_ttl, 1));
    do
        chore->work();
    while (period > 0 && rest(period));
    return NULL;
}

bool upkeep_start(struct rm_task *task) {
    stopping = false;
    routes_set_ready(options.no_warm);
    for (; started < RM_COUNT(chores); started++)
        if (pthread_create(&chores[started].thread, NULL, repeat, &chores[started]))
            return rm_fail(task, RM_FULL, "cannot start a thread");
    return true;
}

void upkeep_stop(void) {
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_cond_broadcast(&wake);
    pthread_mutex_unlock(&lock);
    while (started > 0)
        pthread_join(chores[--started].thread, NULL);
}
