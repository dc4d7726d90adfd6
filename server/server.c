#include "server/server.h"

#include "server/base/files.h"
#include "server/base/options.h"
#include "server/http/compress.h"
#include "server/http/connections.h"
#include "server/http/listener.h"
#include "server/jobs/submit.h"
#include "server/queue/device_tests.h"
#include "server/queue/job_table.h"
#include "server/queue/scheduler.h"
#include "server/state/erasure.h"
#include "server/state/eviction.h"
#include "server/state/resource.h"
#include "server/upkeep.h"

#include <string.h>

#define LAST_ANSWERS_SECONDS 2

bool server_start(struct rm_task *task) {
    const char *spool = rm_format(task, "%s/spool", options.data);
    if (!spool || !access_load(task) || !http_bind(task) || !folder_make(task, spool))
        return false;
    rm_spool_set_folder(spool);
    rm_set_budget_advice("raise --device-memory");
    server_store = store_open(task, options.store, options.data);
    if (!server_store || !scheduler_open(task))
        return false;
    device_tests_open(true);
    if (!strcmp(options.device, "auto") && !rm_device_info(device_at(0))->is_gpu)
        log_line("no GPU was found, so jobs run on the CPU");
    log_line("the %s store is open; the data folder is %s", server_store->name, options.data);
    eviction_start();
    erasures_finish(!server_store->shared);
    erasure_report_strays();
    /* Before any new request, so that accepted changes keep their places in line. */
    jobs_resume();
    return upkeep_start(task) && http_start(task);
}

static bool is_quiet(void) {
    return !connections_busy() && !jobs_detached();
}

static void wait_until_quiet(double seconds) {
    for (double end = rm_now_seconds() + seconds; !is_quiet() && rm_now_seconds() < end;)
        sleep_seconds(0.005);
}

bool server_stop(void) {
    queue_close();
    wait_until_quiet(device_is_lost() ? 0 : options.drain_timeout);
    job_table_stop(NULL, NULL, RM_UNAVAILABLE);
    wait_until_quiet(LAST_ANSWERS_SECONDS);
    http_stop();
    /* First, since a chore may be about to start a stored job. */
    upkeep_stop();
    for (; jobs_detached(); sleep_seconds(0.005))
        job_table_stop(NULL, NULL, RM_UNAVAILABLE);
    bool sound = !device_is_lost();
    resources_check_transient(true);
    catalog_close();
    scheduler_close();
    if (server_store)
        server_store->methods->close(server_store);
    server_store = NULL;
    compress_trim();
    access_close();
    rm_spool_set_folder(NULL);
    return sound;
}
