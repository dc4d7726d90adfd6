#include "server/quota.h"

#include "server/catalog.h"
#include "server/job_record.h"
#include "server/options.h"
#include "server/records.h"

/* In a cluster, what other nodes stored shows only in a count. */
#define SHARED_RECOUNT_SECONDS 60

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct usage {
    const struct tenant *tenant;
    size_t resources, bytes;
};

static size_t add_records(struct rm_task *task, const char *prefix, struct usage *usage) {
    struct rm_task step = step_of(task);
    struct store_keys keys = {0};
    STORE(server_store, record_list, &step, rm_format(&step, "%s%s/", prefix, usage->tenant->name),
          NULL, INT32_MAX, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        uint64_t version;
        json_t *record = record_read(&step, keys.items[i], &version);
        usage->bytes += (size_t)api_integer(record, "bytes");
        json_decref(record);
    }
    step_end(task, &step);
    return keys.count;
}

static bool add_unrecorded(struct resource *resource, const char *key, void *context) {
    (void)key;
    struct usage *usage = context;
    if (resource->tenant == usage->tenant) {
        usage->resources += resource->transient;
        usage->bytes += resource->logged_bytes;
    }
    return false;
}

static bool take_if_fits(struct tenant *tenant, size_t resources, size_t bytes) {
    bool fits = (!resources || tenant->resources + resources <= options.quota_resources) &&
                tenant->stored_bytes + bytes <= options.quota_bytes;
    tenant->resources += fits ? resources : 0;
    return fits;
}

bool quota_check(struct rm_task *task, struct tenant *tenant, size_t resources, size_t bytes) {
    double now = rm_now_seconds();
    pthread_mutex_lock(&lock);
    bool fresh = tenant->counted_at > 0 &&
                 (!server_store->shared || now - tenant->counted_at < SHARED_RECOUNT_SECONDS);
    bool fits = fresh && take_if_fits(tenant, resources, bytes);
    pthread_mutex_unlock(&lock);
    if (fits)
        return true;
    struct usage usage = {.tenant = tenant};
    usage.resources = add_records(task, CATALOG_PREFIX, &usage);
    add_records(task, JOB_RECORD_PREFIX, &usage);
    catalog_choose(add_unrecorded, &usage);
    if (!rm_ok(task))
        return false;
    pthread_mutex_lock(&lock);
    tenant->resources = usage.resources;
    tenant->stored_bytes = usage.bytes;
    tenant->counted_at = now;
    fits = take_if_fits(tenant, resources, bytes);
    pthread_mutex_unlock(&lock);
    return fits || rm_fail(task, RM_FORBIDDEN,
                           "the quota is full: %zu of %zu resources and %zu of %zu bytes are used, "
                           "and this needs %zu more; delete resources or job results",
                           usage.resources, options.quota_resources, usage.bytes,
                           options.quota_bytes, bytes);
}

void quota_note(struct tenant *tenant, size_t bytes) {
    pthread_mutex_lock(&lock);
    tenant->stored_bytes += bytes;
    pthread_mutex_unlock(&lock);
}
