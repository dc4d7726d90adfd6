/* A crash, or a store's lost answer, can come between a tracked write and the record of its end.
 * So the write leaves a mark: a receipt in a change's entry, or its id in a creation's record. */
#include "server/state/resource.h"

#include "api/core/text.h"
#include "server/base/options.h"
#include "server/state/device_copy.h"

#include <string.h>

/* A key stands for its first request only as long as results are kept. */
static bool is_recent(const struct job *job, int64_t milliseconds) {
    return (double)(job_id_milliseconds(job->claim) - milliseconds) <= 1e3 * options.result_ttl;
}

static const char *receipt_id(struct job *job) {
    return rm_format(&job->api.task, "%s %s", job->id, job->digest);
}

json_t *resource_make_receipt(struct job *job) {
    return json_pack("{s:s, s:I, s:i, s:o?}", "id", receipt_id(job), "time",
                     (json_int_t)(1e3 * store_now_seconds()), "status", job->api.status, "answer",
                     json_deep_copy(job->api.result.summary));
}

bool resource_answer_from_receipt(struct job *job, const json_t *receipts) {
    const char *id = job_is_tracked(job) ? receipt_id(job) : NULL;
    for (size_t i = json_array_size(receipts); id && i > 0; i--) {
        const json_t *receipt = json_array_get(receipts, i - 1);
        if (!api_is(receipt, "id", id) ||
            (api_has(receipt, "time") && !is_recent(job, api_integer(receipt, "time"))))
            continue;
        api_bundle_release(&job->api.result);
        job->api.result.summary = json_deep_copy(json_object_get(receipt, "answer"));
        job->api.status = (int)api_integer(receipt, "status");
        return true;
    }
    return false;
}

bool resource_was_created_by(const struct job *job) {
    const struct resource *resource = job->resource;
    return job_is_tracked(job) && !strcmp(resource->digest, job->digest) &&
           !strcmp(resource->creator, job->id) &&
           is_recent(job, log_creation_milliseconds(resource->log));
}

static bool has_receipt(struct job *job) {
    bool found = device_copy_enter(job, device_copy_choose_device(job, job->resource), false) &&
                 resource_answer_from_receipt(job, job->version->receipts);
    device_copy_exit(job);
    return found;
}

static bool was_done(struct job *job) {
    enum api_access access = job->api.operation->access;
    if (access == API_REMOVE) {
        job->api.status = 204;
        return !job->resource;
    }
    if (!job->resource || job->resource->condition == RESOURCE_ELSEWHERE)
        return false;
    if (access == API_CHANGE)
        return job->resource->condition == RESOURCE_SOUND ? has_receipt(job) : resource_find(job);
    if (!resource_was_created_by(job))
        return false;
    job->api.status = 201;
    return resource_describe(job);
}

static bool recall_once(struct job *job) {
    bool done = catalog_look_up(job) && was_done(job);
    if (rm_ok(&job->api.task))
        job_move_to(job, done ? JOB_DONE_BEFORE : JOB_WAITING);
    return rm_ok(&job->api.task);
}

bool resource_recall(struct job *job) {
    struct rm_task *task = &job->api.task;
    if (fair_lock_wait(&job->name_ticket, job) && resource_retry(job, recall_once))
        return true;
    struct rm_error why = rm_take_error(task);
    bool passes = why.cause == RM_UNAVAILABLE || why.cause == RM_STALE;
    return rm_fail(task, passes ? RM_OUTCOME_UNKNOWN : why.cause,
                   "the job was interrupted, and may or may not be done: %.700s", why.detail);
}
