#include "server/backup/backup.h"

#include "api/core/export.h"
#include "api/core/registry.h"
#include "server/jobs/pipeline.h"
#include "server/jobs/record.h"
#include "server/state/erasure.h"
#include "server/state/holds.h"
#include "server/state/owned_blobs.h"
#include "server/state/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTINGS = 20 };

/* The records under a prefix, by key; null for a damaged one. A new object. */
static json_t *read_records(struct rm_task *task, const char *prefix) {
    struct rm_task step = step_of(task);
    struct store_keys keys = {0};
    json_t *records = json_object();
    STORE(server_store, record_list, &step, prefix, NULL, INT32_MAX, &keys);
    for (size_t i = 0; rm_ok(&step) && i < keys.count; i++) {
        uint64_t version;
        json_t *record = record_read(&step, keys.items[i], &version);
        if (record || rm_recover(&step, RM_DAMAGED))
            json_object_set_new(records, keys.items[i], record ? record : json_null());
    }
    step_end(task, &step);
    return records;
}

static bool name_the_same_logs(json_t *before, const json_t *after) {
    const char *key;
    json_t *record;
    json_object_foreach(before, key, record) {
        const json_t *later = json_object_get(after, key);
        const char *log = api_string(record, "log");
        if (!later || (log && !api_is(later, "log", log)))
            return false;
    }
    return json_object_size(before) == json_object_size(after);
}

struct instant {
    json_t *names; /* their records, by key */
    struct store_keys logs;
    uint64_t *ends;
};

/* This node's names are held still. Another node's show as a difference between two listings. */
static bool names_stood_still(struct rm_task *task, struct instant *instant) {
    json_decref(instant->names);
    catalog_freeze_names();
    instant->names = read_records(task, CATALOG_PREFIX);
    STORE(server_store, log_ends, task, &instant->logs, &instant->ends);
    json_t *after = server_store->shared ? read_records(task, CATALOG_PREFIX) : NULL;
    catalog_release_names();
    bool same = !after || name_the_same_logs(instant->names, after);
    json_decref(after);
    return same;
}

/* The other nodes are made to wait only once they have spoilt a listing, which also tells how long
 * one takes. */
static bool find_instant(struct rm_task *task, struct instant *instant) {
    double start = rm_now_seconds();
    if (names_stood_still(task, instant) || !rm_ok(task))
        return rm_ok(task);
    double hold_seconds = 2 + 3 * (rm_now_seconds() - start);
    bool found = false;
    for (int listing = 1; listing < MAX_LISTINGS && !found && rm_ok(task); listing++)
        found = hold_names(task, hold_seconds) && names_stood_still(task, instant);
    hold_release_names();
    return found ? rm_ok(task)
                 : rm_fail(task, RM_UNAVAILABLE,
                           "other nodes kept creating or deleting resources while they were "
                           "listed; try again");
}

static uint64_t end_at(const struct instant *instant, const char *log) {
    const char **found = log && instant->logs.count
                             ? bsearch(&log, instant->logs.items, instant->logs.count, sizeof log,
                                       store_compare_keys)
                             : NULL;
    return found ? instant->ends[found - instant->logs.items] : 0;
}

struct manifest {
    const char *id;
    json_t *items, *damaged, *left_out;
};

static const char *text_or_empty(const json_t *record, const char *key) {
    return api_has(record, key) ? api_string(record, key) : "";
}

static void list_resources(const struct instant *instant, struct manifest *manifest) {
    const char *key;
    json_t *record;
    json_object_foreach(instant->names, key, record) {
        const char *name = key + strlen(CATALOG_PREFIX), *log = api_string(record, "log");
        uint64_t end = end_at(instant, log);
        if (api_has(record, "node"))
            json_array_append_new(manifest->left_out, json_string(name));
        else if (!end || api_has(record, "unclaimed"))
            json_array_append_new(manifest->damaged, json_string(name));
        else
            json_array_append_new(
                manifest->items,
                json_pack("{s:s, s:o}", "name", name, "path",
                          json_sprintf("/v1/backups/%s/item?log=%s&snapshot=%" PRId64
                                       "&end=%" PRIu64 "&digest=%s&created=%s&creator=%s",
                                       manifest->id, log, api_integer(record, "snapshot"), end,
                                       text_or_empty(record, "digest"),
                                       text_or_empty(record, "created"),
                                       text_or_empty(record, "creator"))));
    }
}

static void list_jobs(json_t *jobs, struct manifest *manifest) {
    const char *key;
    json_t *record;
    json_object_foreach(jobs, key, record) {
        const char *tenant = key + strlen(JOB_RECORD_PREFIX);
        int length = (int)strcspn(tenant, "/");
        json_t *name = json_sprintf("%.*s/jobs%s", length, tenant, tenant + length);
        if (job_record_has_ended(record))
            json_array_append_new(
                manifest->items,
                json_pack("{s:o, s:o}", "name", name, "path",
                          json_sprintf("/v1/backups/%s/item?job=%s", manifest->id, tenant)));
        else
            json_array_append_new(json_is_null(record) ? manifest->damaged : manifest->left_out,
                                  name);
    }
}

static bool list_if_unrecorded(struct resource *resource, const char *key, void *left_out) {
    if (!resource_has_record(resource))
        json_array_append_new(left_out, json_string(key + strlen(CATALOG_PREFIX)));
    return false;
}

bool backup_begin(struct job *reply) {
    struct rm_task *task = &reply->api.task;
    job_make_id(reply->id);
    if (!hold_begin(task, reply->id))
        return false;
    /* Jobs first: a key must not say that a change is done which the backup lacks. */
    json_t *jobs = read_records(task, JOB_RECORD_PREFIX);
    struct instant instant = {0};
    if (find_instant(task, &instant)) {
        struct manifest manifest = {reply->id, json_array(), json_array(), json_array()};
        list_resources(&instant, &manifest);
        list_jobs(jobs, &manifest);
        catalog_choose(list_if_unrecorded, manifest.left_out);
        time_text(reply->created);
        reply->api.status = 201;
        reply->api.result.summary = json_pack(
            "{s:s, s:s, s:o, s:o, s:o}", "id", reply->id, "created", reply->created, "items",
            manifest.items, "damaged", manifest.damaged, "left_out", manifest.left_out);
        pipeline_answer_json(reply);
    }
    json_decref(instant.names);
    json_decref(jobs);
    if (!rm_ok(task)) {
        struct rm_task undoing = {0};
        hold_end(&undoing, reply->id);
        rm_task_release(&undoing);
    }
    return rm_ok(task);
}

bool backup_end(struct job *reply) {
    reply->api.status = 204;
    if (hold_end(&reply->api.task, reply->api.id))
        erasures_finish(false);
    return rm_ok(&reply->api.task);
}

#define FROM_THE_LIST "As in the item's path."

const struct api_param backup_item_params[] = {
    {"log", API_STRING, .help = FROM_THE_LIST},
    {"snapshot", API_INTEGER, .max = 0x1p53, .help = FROM_THE_LIST},
    {"end", API_INTEGER, .max = 0x1p53, .help = FROM_THE_LIST},
    {"digest", API_STRING, .help = FROM_THE_LIST},
    {"created", API_STRING, .help = FROM_THE_LIST},
    {"creator", API_STRING, .help = FROM_THE_LIST},
    {"job", API_STRING, .help = FROM_THE_LIST},
    {0},
};

static bool attach(struct rm_task *task, struct api_bundle *item, const char *name,
                   struct rm_bytes stored) {
    return api_bundle_attach(
        task, item, name, (struct rm_array){RM_UINT8, RM_SHAPE(stored.size), (void *)stored.data});
}

static bool read_resource(struct rm_task *task, const json_t *params, struct api_bundle *item) {
    const char *log = api_string(params, "log"), *key = log_record_key(task, log);
    uint64_t snapshot = (uint64_t)api_integer(params, "snapshot");
    uint64_t first = RM_MAX(snapshot, 1), end = (uint64_t)api_integer(params, "end");
    if (end < first)
        rm_fail(task, RM_DAMAGED, "the log after its snapshot is missing");
    for (uint64_t position = first; position <= end && rm_ok(task); position++) {
        struct rm_bytes stored = {0};
        if (position == snapshot)
            STORE(server_store, blob_get, task, snapshot_key(task, log, snapshot), &stored);
        else
            STORE(server_store, log_read, task, log, position, &stored);
        if (!stored.data)
            rm_fail(task, RM_DAMAGED, "%s is missing",
                    position == snapshot ? "its snapshot" : "an entry of its log");
        attach(task, item, rm_format(task, "entry/%" PRIu64, position - first + 1), stored);
    }
    /* One that goes meanwhile was given up before the snapshot. */
    struct store_keys blobs;
    owned_blobs_list(task, log, &blobs);
    for (size_t i = 0; i < blobs.count && rm_ok(task); i++) {
        struct rm_bytes stored = {0};
        if (STORE(server_store, blob_get, task, blobs.items[i], &stored) && stored.data)
            attach(task, item, rm_format(task, "blob%s", strrchr(blobs.items[i], '/')), stored);
        rm_release_pages(stored.data, stored.size); /* reading it checked them all */
    }
    return key &&
           name_damage(task, "resource", key + strlen(CATALOG_PREFIX), "it cannot be backed up") &&
           api_bundle_set(task, item, "key", json_string(key)) &&
           api_bundle_set(task, item, "record", json_deep_copy(params));
}

static bool read_job(struct rm_task *task, const char *name, struct api_bundle *item) {
    const char *key = rm_format(task, JOB_RECORD_PREFIX "%s", name);
    uint64_t version;
    struct rm_bytes result = {0};
    json_t *record = record_read(task, key, &version);
    const char *claim = api_string(json_object_get(record, "private"), "claim");
    if (claim && api_integer(record, "bytes"))
        STORE(server_store, blob_get, task, rm_format(task, RESULT_PREFIX "%s/%s", name, claim),
              &result);
    if (!job_record_has_ended(record) || (api_integer(record, "bytes") && !result.data))
        rm_fail(task, RM_NOT_FOUND, "the job %s has expired or was dropped", name);
    if (result.data)
        attach(task, item, "result", result);
    bool read = name_damage(task, "job", name, "it cannot be backed up") &&
                api_bundle_set(task, item, "key", json_string(key)) &&
                api_bundle_set(task, item, "record", json_incref(record));
    json_decref(record);
    return read;
}

bool backup_give_item(struct job *reply) {
    struct api_job *api = &reply->api;
    const char *job = api_string(api->params, "job"), *log = api_string(api->params, "log");
    if (!store_key_has_parts(job ? job : log, job ? 2 : 4))
        return rm_fail(&api->task, RM_INVALID, "this is not a path that the backup listed");
    if (!hold_renew(&api->task, api->id))
        return false;
    /* A job may expire meanwhile. That is no 404, which says that the backup itself has ended. */
    if (job && !read_job(&api->task, job, &api->entry) && rm_recover(&api->task, RM_NOT_FOUND)) {
        api->status = 204;
        return true;
    }
    api->media_type = api_formats[0].media_type;
    return (job ? rm_ok(&api->task) : read_resource(&api->task, api->params, &api->entry)) &&
           api_write_checked(&api->task, &api->entry, BACKUP_ITEM, &api->body);
}
