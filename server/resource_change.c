/* A change runs, appends its entry durably, and only then is visible and answered. */
#include "server/resource.h"

#include "api/export.h"
#include "api/text.h"
#include "server/pipeline.h"
#include "server/quota.h"
#include "server/records.h"
#include "server/replica.h"
#include "server/scheduler.h"

static const char *receipt_id(struct job *job) {
    return rm_format(&job->api.task, "%s %s", job->id, job->digest);
}

static bool answer_from_receipt(struct job *job, const struct replica *replica) {
    const char *id = job->tracked ? receipt_id(job) : NULL;
    for (size_t i = 0; id && i < json_array_size(replica->receipts); i++) {
        const json_t *receipt = json_array_get(replica->receipts, i);
        if (!api_is(receipt, "id", id))
            continue;
        api_bundle_release(&job->api.result);
        job->api.result.summary = json_deep_copy(json_object_get(receipt, "answer"));
        job->api.status = (int)api_integer(receipt, "status");
        return true;
    }
    return false;
}

/* The entry's metadata: for a tracked job, its answer. */
static json_t *mark_with_receipt(struct job *job, struct replica *replica) {
    struct rm_task *task = &job->api.task;
    if (!job->tracked)
        return NULL;
    json_t *receipts =
        json_pack("[{s:s, s:i, s:o?}]", "id", receipt_id(job), "status", job->api.status, "answer",
                  json_deep_copy(job->api.result.summary));
    json_t *marks = json_pack("{s:s}", "receipts", api_json_bytes(task, receipts).data);
    if (!marks)
        rm_fail(task, RM_FULL, "the server is out of memory for a receipt");
    replica_keep_receipt(task, replica, json_array_get(receipts, 0));
    json_decref(receipts);
    return marks;
}

static bool append(struct job *job, struct replica *replica) {
    struct rm_task *task = &job->api.task;
    struct resource *resource = job->resource;
    struct api_pieces entry = {0};
    json_t *marks = mark_with_receipt(job, replica);
    bool written = rm_ok(task) && api_write_stored(task, &job->api.entry, marks, &entry);
    json_decref(marks);
    if (!written)
        return false;
    double start = rm_now_seconds();
    written = STORE(server_store, log_append, task, resource->log, replica->position + 1, &entry);
    job->seconds[PHASE_STORE] += rm_now_seconds() - start;
    if (!written) {
        resource->end_is_known = false;
        return lost_race(task) && replica_raced(job);
    }
    resource_saw(resource, ++replica->position);
    resource->logged_bytes += entry.size;
    resource->logged_entries++;
    quota_note(job->tenant, entry.size);
    return true;
}

static void run_and_log(struct job *job, struct replica *replica) {
    struct api_job *api = &job->api;
    pipeline_run(job);
    /* The disk is no reason to hold a worker. */
    worker_release(job);
    bool logs = !api->transient && (api->entry.summary || api->entry.count);
    if (rm_ok(&api->task) && logs) {
        api->dirty = true;
        append(job, replica);
    }
    if (!rm_ok(&api->task) && api->dirty) {
        replica_unload(job->resource, replica);
        if (api->transient)
            catalog_set(job->name, NULL);
    }
    api->dirty = false;
}

static size_t uploaded_bytes(const struct api_job *api) {
    size_t bytes = 0;
    for (size_t i = 0; i < api->file_count; i++)
        bytes += api->files[i].bytes.size;
    return bytes;
}

static bool change_once(struct job *job) {
    struct api_job *api = &job->api;
    size_t bytes = uploaded_bytes(api);
    if (!resource_find(job) ||
        (bytes && !job->resource->transient && !quota_check(&api->task, job->tenant, 0, bytes)))
        return false;
    size_t device = replica_choose_device(job->resource);
    struct replica *replica = &job->resource->replicas[device];
    /* A lost race leaves the job as its decoding did. */
    struct api_bundle entry = api->entry, result = api->result;
    entry.summary = json_deep_copy(entry.summary);
    result.summary = json_deep_copy(result.summary);
    struct turn turn;
    if (replica_enter(job, device, &turn, true) && !answer_from_receipt(job, replica))
        run_and_log(job, replica);
    replica_exit(job, &turn);
    api_bundle_release(job->raced ? &api->entry : &entry);
    api_bundle_release(job->raced ? &api->result : &result);
    if (job->raced) {
        api->entry = entry;
        api->result = result;
        api->status = 0;
    }
    return rm_ok(&api->task);
}

bool resource_change(struct job *job) {
    return pipeline_decode(job) && turn_wait(&job->name_turn, job) &&
           resource_retry(job, change_once);
}
