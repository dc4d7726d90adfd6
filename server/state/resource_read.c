/* The verbs that leave a resource as it is. */
#include "server/state/resource.h"

#include "api/core/export.h"
#include "api/formats/array/safetensors.h"
#include "server/queue/scheduler.h"
#include "server/queue/steps.h"
#include "server/state/conditions.h"
#include "server/state/device_copy.h"
#include "server/state/records.h"
#include "server/state/references.h"
#include "server/state/replay.h"
#include "server/state/spread.h"

#include <string.h>

static bool find_for_reading(struct job *job) {
    if ((job->name_ticket.fair_lock && !fair_lock_wait(&job->name_ticket, job)) ||
        !resource_find(job))
        return false;
    uint64_t tied = (uint64_t)api_integer(job->accepted_for, "position");
    return tied ? conditions_hold(job, tied) : conditions_hold_now(job);
}

static bool with_found_state(struct job *job, bool (*work)(struct job *job)) {
    struct resource *resource = job->resource;
    bool goes_anywhere = device_count() > 1 && !resource_may_change(resource);
    bool spreads = goes_anywhere && !job->api.operation->references && !job->preferred_devices;
    job->api.spread = spreads ? spread_slices : NULL;
    size_t device = goes_anywhere && job->preferred_devices
                        ? device_for(job, job->preferred_devices)
                        : device_copy_choose_device(job, resource);
    if (references_open(job, device) && device_copy_enter(job, device, false)) {
        fair_lock_release(&job->name_ticket);
        if (conditions_reach_version(job) && conditions_hold(job, job->version->position) &&
            conditions_set_etag(job, resource, job->version->position))
            work(job);
    }
    device_copy_exit(job);
    references_close(job);
    return rm_ok(&job->api.task);
}

static bool read_once(struct job *job) {
    /* An earlier try may have begun its answer, if it then missed a blob. */
    if (job->tries > 1 && job->api.operation->kind->blobs) {
        api_bundle_release(&job->api.result);
        job->api.images = NULL;
    }
    return find_for_reading(job) ? with_found_state(job, job_run) : rm_ok(&job->api.task);
}

bool resource_read(struct job *job) {
    return job_decode(job) && resource_retry(job, read_once);
}

static bool save_state(struct job *job) {
    api_bundle_release(&job->api.entry);
    return job->resource->kind->save(&job->api.task, job->api.state, &job->api.entry) &&
           api_export_blobs(&job->api, &job->api.entry);
}

/* What never changes is whole in its creation entry, and needs no device. */
static bool export_once(struct job *job) {
    struct rm_task *task = &job->api.task;
    struct rm_bytes creation = {0};
    if (!find_for_reading(job))
        return rm_ok(task);
    if (resource_may_change(job->resource))
        return with_found_state(job, save_state);
    if (!conditions_set_etag(job, job->resource, 1) ||
        !STORE(server_store, log_read, task, job->resource->log, 1, &creation))
        return rm_ok(task);
    return creation.data ? safetensors_read(task, creation, &job->api.entry, NULL)
                         : resource_lacks(job, "its content");
}

bool resource_export(struct job *job) {
    return resource_retry(job, export_once) &&
           (job->api.status == 304 || api_write_export(&job->api, &job->api.entry));
}

static json_t *list_item(const char *name, const char *created, size_t bytes, bool durable) {
    return json_pack("{s:s, s:s?, s:I, s:b}", "name", name, "created", created, "bytes",
                     (json_int_t)bytes, "durable", durable);
}

static json_t *stored_item(struct job *job, const char *name, const json_t *record) {
    const char *node = api_string(record, "node");
    if (node && !STORE(server_store, node_is_alive, &job->api.task, node))
        return NULL;
    json_t *item =
        list_item(name, api_string(record, "created"), (size_t)api_integer(record, "bytes"), !node);
    if (!record || api_has(record, "unclaimed"))
        json_object_set_new(item, "damaged", json_true());
    return item;
}

struct listing {
    const char *prefix;
    json_t *items;
};

static bool add_if_unrecorded(struct resource *resource, const char *key, void *context) {
    const struct listing *listing = context;
    size_t length = strlen(listing->prefix);
    if (!resource_has_record(resource) && !strncmp(key, listing->prefix, length))
        json_object_set_new(listing->items, key + length,
                            list_item(key + length, resource->created, 0, false));
    return false;
}

bool resource_list(struct job *job) {
    const char *collection = job->api.operation->kind->collection;
    const char *prefix =
        rm_format(&job->api.task, CATALOG_PREFIX "%s/%s/", job->tenant->name, collection);
    if (!prefix)
        return false;
    struct listing listing = {prefix, json_object()};
    catalog_choose(add_if_unrecorded, &listing);
    return records_page(job, collection, prefix, listing.items, stored_item);
}
