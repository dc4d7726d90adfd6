#include "server/state/snapshot.h"

#include "api/core/export.h"
#include "api/core/text.h"
#include "server/queue/scheduler.h"
#include "server/state/device_copy.h"
#include "server/state/holds.h"
#include "server/state/owned_blobs.h"
#include "server/state/quota.h"
#include "server/state/records.h"
#include "server/state/resource.h"

/* A snapshot is due once the log has grown by a share of the last one, so the cost of writing
 * snapshots stays in proportion to that of writing the log, however large the state gets. */
static bool is_due(struct resource *resource, const char *key, void *context) {
    (void)key;
    (void)context;
    size_t saved = RM_MAX(resource->saved_bytes, resource->refused_snapshot_bytes),
           logged = resource->logged_bytes;
    size_t entries = resource->logged_entries;
    return resource->kind->apply && !resource->transient &&
           (logged >= RM_MAX(saved, 64 * RM_MIB) || (entries >= 64 && logged >= saved / 2) ||
            entries >= 4096);
}

/* As text, and only as many as leave room in a snapshot's header. */
static json_t *latest_receipts(struct rm_task *task, const json_t *receipts) {
    json_t *latest = json_array();
    for (size_t i = json_array_size(receipts), bytes = 0; i > 0 && bytes < 2 * RM_MIB; i--) {
        json_array_insert(latest, 0, json_array_get(receipts, i - 1));
        bytes += json_dumpb(json_array_get(latest, 0), NULL, 0, JSON_COMPACT);
    }
    json_t *text = json_string((const char *)api_json_bytes(task, latest).data);
    json_decref(latest);
    return text;
}

struct snapshot {
    uint64_t position;
    struct api_pieces content;
    size_t replaced_bytes;          /* of the last snapshot and the log since */
    struct store_keys unused_blobs; /* that the resource no longer lists */
};

static bool save(struct job *job, struct snapshot *snapshot) {
    struct rm_task *task = &job->api.task;
    struct resource *resource = job->resource;
    json_t *marks = json_object();
    /* Listed first, so that the version has every change that stored one of them. */
    if (resource->kind->blobs)
        owned_blobs_list(task, resource->log, &snapshot->unused_blobs);
    bool entered =
        rm_ok(task) && device_copy_enter(job, device_copy_choose_device(job, resource), false);
    /* After a failure too, so that the next try waits for the log to grow again. */
    snapshot->replaced_bytes = resource->saved_bytes + atomic_exchange(&resource->logged_bytes, 0);
    resource->logged_entries = 0;
    if (entered && resource->kind->save(task, job->api.state, &job->api.entry)) {
        snapshot->position = job->version->position;
        owned_blobs_spare_used(job, &snapshot->unused_blobs);
        if (job->version->receipts)
            json_object_set_new(marks, "receipts", latest_receipts(task, job->version->receipts));
    }
    device_copy_exit(job);
    bool written =
        rm_ok(task) && api_write_stored(task, &job->api.entry, marks, &snapshot->content);
    json_decref(marks);
    return written;
}

/* A state can be far larger than the log that made it. Then the log is what fits the quota. */
static bool reserve_room(struct job *job, const struct snapshot *snapshot) {
    size_t size = snapshot->content.size;
    bool fits = size <= snapshot->replaced_bytes ||
                quota_reserve(&job->api.task, job,
                              (struct amount){.bytes = size - snapshot->replaced_bytes});
    job->resource->refused_snapshot_bytes = fits ? 0 : size;
    return fits;
}

/* If a backup is being read, the sweep and the next snapshot do this later. */
static void drop_replaced(struct job *job, const struct snapshot *snapshot, uint64_t earlier) {
    struct rm_task *task = &job->api.task;
    const char *log = job->resource->log;
    if (holds_exist(task))
        return;
    STORE(server_store, log_trim, task, log, snapshot->position);
    if (earlier)
        STORE(server_store, blob_delete, task, snapshot_key(task, log, earlier));
    for (size_t i = 0; i < snapshot->unused_blobs.count; i++)
        STORE(server_store, blob_delete, task, snapshot->unused_blobs.items[i]);
}

static void take(struct job *job) {
    struct rm_task *task = &job->api.task;
    struct resource *resource = job->resource;
    struct snapshot snapshot = {0};
    if (!save(job, &snapshot) || !reserve_room(job, &snapshot))
        return;
    const char *key = snapshot_key(task, resource->log, snapshot.position);
    const char *record_key = log_record_key(task, resource->log);
    size_t size = snapshot.content.size;
    if (!STORE(server_store, blob_put, task, key, &snapshot.content))
        return;
    uint64_t version;
    json_t *record = record_read(task, record_key, &version);
    bool current = api_is(record, "log", resource->log);
    uint64_t earlier = current ? (uint64_t)api_integer(record, "snapshot") : 0;
    if (!current || earlier > snapshot.position) {
        STORE(server_store, blob_delete, task, key);
    } else if (earlier < snapshot.position &&
               !json_object_set_new(record, "snapshot",
                                    json_integer((json_int_t)snapshot.position)) &&
               !json_object_set_new(record, "bytes", json_integer((json_int_t)size))) {
        if (record_write(task, record_key, record, 0, &version)) {
            resource->saved_bytes = size;
            quota_settle(job, (struct amount){.bytes = size});
            drop_replaced(job, &snapshot, earlier);
            quota_note_freed(job->tenant, quota_mark(job->tenant), 0);
        } else if (lost_race(task) && !server_store->shared) {
            /* It was deleted or replaced. In a cluster the winner may be this same snapshot. */
            STORE(server_store, blob_delete, task, key);
        }
    }
    json_decref(record);
}

void snapshots_take(void) {
    for (struct resource *due; !queue_is_closed() && (due = catalog_choose(is_due, NULL));) {
        struct api_operation reading = {.access = API_READ, .kind = due->kind};
        struct job *job = job_new_internal(due->tenant, &reading, due->log);
        if (!job) {
            resource_drop(due);
            return;
        }
        job->resource = due;
        take(job);
        if (!rm_ok(&job->api.task) && job->api.task.error.cause != RM_STALE)
            log_line("no snapshot of %s: %s", due->log, job->api.task.error.detail);
        job_release(job);
    }
}
