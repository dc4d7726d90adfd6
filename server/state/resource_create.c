/* Creation, replacement and deletion. Writing the name's record is what makes each happen: a log is
 * stored before its record names it, and erased after. */
#include "server/state/resource.h"

#include "api/core/export.h"
#include "server/queue/steps.h"
#include "server/state/conditions.h"
#include "server/state/device_copy.h"
#include "server/state/erasure.h"
#include "server/state/holds.h"
#include "server/state/owned_blobs.h"
#include "server/state/quota.h"
#include "server/state/records.h"
#include "server/state/replay.h"

#include <string.h>

/* The version of the name's record, if it is still job->resource's. */
static bool read_version(struct job *job, uint64_t *version) {
    struct rm_task *task = &job->api.task;
    const struct resource *old = resource_has_record(job->resource) ? job->resource : NULL;
    json_t *record = record_read(task, job->name->key, version);
    /* A damaged record cannot say whose it is, but nothing else can have replaced it. */
    bool expected =
        rm_recover(task, RM_DAMAGED) ? old != NULL
        : !old                       ? !record
               : api_is(record, "log", old->log) || (record && *version == old->record_version);
    json_decref(record);
    return rm_ok(task) && (expected || resource_moved_on(job));
}

/* Makes the job's name stand for `fresh`, or for nothing, if it still stands for job->resource. */
static bool swap_record(struct job *job, struct resource *fresh) {
    struct rm_task *task = &job->api.task;
    if (!resource_has_record(job->resource) && !resource_has_record(fresh))
        return rm_ok(task);
    if (!hold_wait_for_names(job))
        return false;
    json_t *record = resource_has_record(fresh) ? resource_record(fresh) : NULL;
    uint64_t version = 0;
    catalog_begin_naming();
    do {
        if (!read_version(job, &version))
            break;
        if (resource_has_record(fresh))
            record_write(task, job->name->key, record, 0, &version);
        else
            STORE(server_store, record_delete, task, job->name->key, version);
    } while (lost_race(task));
    catalog_release_names();
    json_decref(record);
    if (fresh)
        fresh->record_version = version;
    return rm_ok(task);
}

static bool store_log(struct job *job, struct resource *fresh, const struct api_pieces *entries,
                      size_t count) {
    struct rm_task *task = &job->api.task;
    erasure_plan(task, fresh->log, ERASE_IF_ABANDONED);
    owned_blobs_store(job, fresh->log);
    for (size_t i = 0; i < count; i++)
        STORE(server_store, log_append, task, fresh->log, i + 1, &entries[i]);
    fresh->saved_bytes = entries->size;
    fresh->end = count;
    return store_write_was_harmless(task);
}

/* The logs that go with job->resource. If its record is damaged, they are found by its name. */
static struct store_keys plan_to_erase(struct job *job) {
    struct rm_task *task = &job->api.task;
    const struct resource *old = job->resource;
    struct store_keys logs = {0};
    if (old && !old->transient && old->condition != RESOURCE_SOUND)
        erasure_find_logs(task, job->name->key + strlen(CATALOG_PREFIX), &logs);
    else if (old && !old->transient && (logs.items = rm_alloc(task, 1, sizeof *logs.items)))
        logs.items[logs.count++] = old->log;
    for (size_t i = 0; i < logs.count; i++)
        erasure_plan(task, logs.items[i], ERASE_IF_UNNAMED);
    return logs;
}

static bool commit(struct job *job, struct resource *fresh, const struct api_pieces *entries,
                   size_t count) {
    double start = rm_now_seconds();
    struct rm_task *task = &job->api.task;
    struct amount stored = {fresh && !job->resource, api_new_blob_bytes(&job->api)};
    for (size_t i = 0; i < count; i++)
        stored.bytes += entries[i].size;
    struct quota_mark mark = quota_mark(job->tenant);
    struct store_keys old_logs = plan_to_erase(job);
    bool stores_log = count && rm_ok(task);
    if (stores_log)
        store_log(job, fresh, entries, count);
    if (rm_ok(task) && swap_record(job, fresh)) {
        catalog_set(job->name, fresh);
        quota_settle(job, stored);
        if (job->resource)
            quota_note_freed(job->tenant, mark, !fresh);
        for (size_t i = 0; i < old_logs.count; i++)
            erasure_carry_out(old_logs.items[i]);
        if (stores_log)
            erasure_call_off(fresh->log);
    } else if (stores_log && task->error.cause != RM_OUTCOME_UNKNOWN) {
        erasure_carry_out(fresh->log);
    }
    job->seconds[PHASE_STORE] += rm_now_seconds() - start;
    return rm_ok(task);
}

static size_t entry_bytes(const struct api_job *api) {
    size_t bytes = api_new_blob_bytes(api);
    for (size_t i = 0; !api->transient && i < api->entry.count; i++)
        bytes += rm_array_bytes(&api->entry.arrays[i].values);
    return bytes;
}

static bool create_anew(struct job *job) {
    struct api_job *api = &job->api;
    struct rm_task *task = &api->task;
    bool decoded = api->entry.summary || api->entry.count;
    if (!decoded && !(api->importing ? api_read_export(api) : job_decode(job)))
        return false;
    if (!quota_reserve(task, job, (struct amount){!job->resource, entry_bytes(api)}))
        return false;
    struct resource *fresh = resource_new(job, NULL);
    const void *state = fresh ? device_copy_create(job, fresh) : NULL;
    struct api_pieces entry = {0};
    if (state && api_check_new_blobs(api, state) && api_describe(api, state) &&
        conditions_set_etag(job, fresh, 1) &&
        (fresh->transient || api_write_stored(task, &api->entry, NULL, &entry)) &&
        commit(job, fresh, &entry, !fresh->transient))
        api->status = 201;
    resource_drop(fresh);
    return rm_ok(task);
}

bool resource_describe(struct job *job) {
    if (device_copy_enter(job, device_copy_choose_device(job, job->resource), false) &&
        conditions_set_etag(job, job->resource, job->version->position))
        api_describe(&job->api, job->api.state);
    device_copy_exit(job);
    return rm_ok(&job->api.task);
}

/* For what never changes. Its copy on the device proves nothing about the store. */
static bool is_stored_whole(struct job *job) {
    struct rm_task step = step_of(&job->api.task);
    struct rm_bytes creation = {0};
    STORE(server_store, log_read, &step, job->resource->log, 1, &creation);
    rm_recover(&step, RM_DAMAGED);
    return step_end(&job->api.task, &step) && creation.data;
}

/* Whether nothing stands in a creation's way. A crash under store format 1 could leave a creation's
 * entry without a record, and its client then sends it again. */
static bool name_is_free(struct job *job) {
    const struct resource *existing = job->resource;
    uint64_t end = 0;
    return !existing || existing->condition == RESOURCE_ELSEWHERE ||
           (existing->condition == RESOURCE_UNCLAIMED &&
            STORE(server_store, log_end, &job->api.task, existing->log, &end) && end == 1);
}

static bool create_once(struct job *job) {
    if (!catalog_look_up(job))
        return false;
    const struct resource *existing = job->resource;
    if (existing && existing->condition == RESOURCE_SOUND && resource_was_created_by(job)) {
        job->api.status = 201;
        return resource_describe(job);
    }
    if (!conditions_hold_now(job))
        return false;
    if (!existing || name_is_free(job))
        return create_anew(job);
    bool same = !strcmp(existing->digest, job->digest);
    /* What may have changed since its creation starts afresh, even if the request is the same. */
    if (api_boolean(job->api.params, "replace") &&
        (!same || existing->kind->apply || !is_stored_whole(job)))
        return rm_ok(&job->api.task) && create_anew(job);
    if (resource_find(job) && !same)
        return rm_fail(&job->api.task, RM_CONFLICT,
                       "a different %s '%s' exists; add replace=true, or delete it first",
                       existing->kind->noun, job->api.name);
    return rm_ok(&job->api.task) && resource_describe(job);
}

bool resource_create(struct job *job) {
    return (job->digest[0] || api_digest(&job->api, job->digest)) &&
           fair_lock_wait(&job->name_ticket, job) && resource_retry(job, create_once);
}

static bool remove_once(struct job *job) {
    return resource_find(job) && conditions_hold_now(job) && commit(job, NULL, NULL, 0);
}

bool resource_remove(struct job *job) {
    job->api.status = 204;
    return fair_lock_wait(&job->name_ticket, job) && resource_retry(job, remove_once);
}

bool resource_restore(struct job *job, const json_t *record, const struct api_pieces *entries,
                      bool replace) {
    struct rm_task *task = &job->api.task;
    if (!fair_lock_wait(&job->name_ticket, job) || !catalog_look_up(job))
        return false;
    if (!replace && !name_is_free(job))
        return rm_fail(task, RM_CONFLICT, "the %s '%s' exists", job->api.operation->kind->noun,
                       job->api.name);
    struct api_pieces *each = rm_alloc(task, entries->count, sizeof *each);
    struct resource *fresh = each ? resource_new(job, NULL) : NULL;
    if (!fresh)
        return false;
    for (size_t i = 0; i < entries->count; i++)
        each[i] = (struct api_pieces){&entries->items[i], 1, 1, entries->items[i].size};
    resource_take_origin(fresh, record);
    commit(job, fresh, each, entries->count);
    resource_drop(fresh);
    return rm_ok(task);
}
