/* A change runs, appends its entry durably, and only then is visible and answered. */
#include "server/state/resource.h"

#include "api/core/export.h"
#include "api/core/text.h"
#include "server/queue/scheduler.h"
#include "server/queue/steps.h"
#include "server/state/conditions.h"
#include "server/state/device_copy.h"
#include "server/state/owned_blobs.h"
#include "server/state/quota.h"
#include "server/state/records.h"
#include "server/state/references.h"
#include "server/state/replay.h"

/* The entry's metadata: for a tracked job, its answer. */
static json_t *mark_with_receipt(struct job *job) {
    struct rm_task *task = &job->api.task;
    if (!job_is_tracked(job))
        return NULL;
    json_t *receipts = json_pack("[o]", resource_make_receipt(job));
    json_t *marks = json_pack("{s:s}", "receipts", api_json_bytes(task, receipts).data);
    if (!marks)
        rm_fail(task, RM_FULL, "the server is out of memory for a receipt");
    replay_keep_receipt(task, job->version, json_array_get(receipts, 0));
    json_decref(receipts);
    return marks;
}

static bool append(struct job *job) {
    struct rm_task *task = &job->api.task;
    struct resource *resource = job->resource;
    struct api_pieces entry = {0};
    json_t *marks = mark_with_receipt(job);
    bool written = rm_ok(task) && api_write_stored(task, &job->api.entry, marks, &entry);
    json_decref(marks);
    struct amount stored = {.bytes = entry.size + api_new_blob_bytes(&job->api)};
    /* An entry can be larger than the upload that was reserved for. */
    if (!written ||
        ((job->api.file_count || job->api.new_blobs) && !quota_reserve(task, job, stored)))
        return false;
    double start = rm_now_seconds();
    written =
        owned_blobs_store(job, resource->log) &&
        STORE(server_store, log_append, task, resource->log, job->version->position + 1, &entry);
    job->seconds[PHASE_STORE] += rm_now_seconds() - start;
    if (!written) {
        resource->end_is_known = false;
        return lost_race(task) && resource_moved_on(job);
    }
    resource_saw(resource, ++job->version->position);
    resource->logged_bytes += entry.size;
    resource->logged_entries++;
    quota_settle(job, stored);
    return true;
}

static void run_and_log(struct job *job) {
    struct api_job *api = &job->api;
    job_run(job);
    /* The disk is no reason to hold a worker. */
    worker_release(job);
    bool has_entry = api->entry.summary || api->entry.count;
    if (rm_ok(&api->task) && !api->transient && has_entry) {
        api->dirty = true;
        append(job);
    } else if (rm_ok(&api->task) && api->transient && (api->dirty || has_entry)) {
        resource_saw(job->resource, ++job->version->position);
    }
    if (!rm_ok(&api->task) && api->dirty) {
        device_copy_discard(job);
        if (api->transient)
            catalog_set(job->name, NULL);
    }
    api->dirty = false;
    api->new_blobs = NULL;
}

static size_t uploaded_bytes(const struct api_job *api) {
    size_t bytes = 0;
    for (size_t i = 0; i < api->file_count; i++)
        bytes += api->files[i].bytes.size;
    return bytes;
}

static bool change_once(struct job *job) {
    struct api_job *api = &job->api;
    struct amount upload = {.bytes = uploaded_bytes(api)};
    if (!resource_find(job) ||
        (upload.bytes && !job->resource->transient && !quota_reserve(&api->task, job, upload)))
        return false;
    size_t device = device_copy_choose_device(job, job->resource);
    /* A lost race leaves the job as its decoding did. */
    struct api_bundle entry = api->entry, result = api->result;
    entry.summary = json_deep_copy(entry.summary);
    result.summary = json_deep_copy(result.summary);
    if (references_open(job, device) && device_copy_enter(job, device, true)) {
        if (!resource_answer_from_receipt(job, job->version->receipts) &&
            conditions_hold(job, job->version->position))
            run_and_log(job);
        conditions_set_etag(job, job->resource, job->version->position);
    }
    device_copy_exit(job);
    references_close(job);
    bool raced = api->task.error.cause == RM_STALE;
    api_bundle_release(raced ? &api->entry : &entry);
    api_bundle_release(raced ? &api->result : &result);
    if (raced) {
        api->entry = entry;
        api->result = result;
        api->status = 0;
    }
    return rm_ok(&api->task);
}

bool resource_change(struct job *job) {
    return job_decode(job) && fair_lock_wait(&job->name_ticket, job) &&
           resource_retry(job, change_once);
}
