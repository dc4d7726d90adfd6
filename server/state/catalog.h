/* Which log each name stands for, and its copies on the devices.
 *
 * A name's record (keys.h) gives its log and the position of its latest snapshot. A name that is
 * used again is a new `struct resource`: jobs that hold the old one finish on it, so a long read
 * delays neither a replacement nor a deletion.
 *
 * Writes to a name go one at a time, in the order of its fair lock. One mutex guards the table and
 * the counts of references, and is never held over the store or a device. */
#ifndef SERVER_CATALOG_H
#define SERVER_CATALOG_H

#include "compute/runtime/resident.h"
#include "server/queue/job.h"
#include "server/state/keys.h"

enum { CATALOG_KEY_SIZE = 192 };

/* A resource's state at one position of its log. It does not change while it is being read. */
struct state_version {
    void *state;
    uint64_t position;
    json_t *receipts;      /* the answers of recent tracked changes, by job */
    atomic_size_t holders; /* its readers, and the device copy while it is the newest */
};

/* A resource on one device; see device_copy.h. */
struct device_copy {
    struct fair_lock fair_lock;
    struct state_version *newest;   /* or NULL */
    struct rm_buffer_group buffers; /* of all its versions */
    size_t pins; /* jobs at work on it; one that only waits for a worker lets it be evicted */
    bool being_evicted;
    atomic_bool on_device;
    _Atomic double last_used;
};

enum resource_condition {
    RESOURCE_SOUND,
    RESOURCE_DAMAGED,   /* its record cannot be read */
    RESOURCE_UNCLAIMED, /* its log was found without a record */
    RESOURCE_ELSEWHERE, /* not durable, and not in this process */
};

struct resource {
    const struct api_kind *kind;
    struct tenant *tenant;
    char log[CATALOG_KEY_SIZE + JOB_ID_SIZE];
    char digest[API_DIGEST_SIZE], created[TIME_TEXT_SIZE];
    char creator[JOB_ID_SIZE];
    bool transient; /* keeps no log; it has a record only in a shared store */
    enum resource_condition condition;
    uint64_t record_version; /* when it was looked up or made */
    size_t references;

    _Atomic uint64_t end; /* the last position known to be written */
    atomic_bool end_is_known;
    atomic_int home; /* the device of a kind that changes, or -1 until it has one */
    atomic_size_t saved_bytes, logged_bytes, logged_entries; /* the snapshot, and the log since */
    atomic_size_t refused_snapshot_bytes; /* of one that the quota had no room for */
    struct device_copy copies[RM_MAX_DEVICES];
};

/* One that keeps no log may change even if its kind has no `apply`. */
static inline bool resource_may_change(const struct resource *resource) {
    return resource->kind->apply || resource->transient;
}

struct name {
    struct name *next;
    char key[CATALOG_KEY_SIZE]; /* of its record */
    struct fair_lock fair_lock;
    atomic_size_t replacers; /* creations and deletions that hold its lock or wait for it */
    struct resource *current;
    uint64_t changes; /* of `current` */
    size_t references;
};

/* Sets job->name, from the job's tenant, kind and name. */
bool catalog_hold_name(struct job *job);
void catalog_drop_name(struct job *job);

/* Sets job->resource to what its name stands for now, in whatever condition, or to NULL. */
bool catalog_look_up(struct job *job);
/* Makes the name stand for a resource, or for nothing. */
void catalog_set(struct name *name, struct resource *resource);

/* Around the write that gives a name another log, or none; and around a backup's listing of names,
 * which no such write of this node may overlap. Each ends with catalog_release_names. */
void catalog_begin_naming(void);
void catalog_freeze_names(void);
void catalog_release_names(void);

/* With one reference, the caller's. A NULL record makes a new log's key, for the job's request. */
struct resource *resource_new(struct job *job, const json_t *record);
/* Sets when and by what request it was created, from a record. */
void resource_take_origin(struct resource *resource, const json_t *record);
bool resource_has_record(const struct resource *resource);
json_t *resource_record(const struct resource *resource);
void resource_drop(struct resource *resource);
/* Raises the known end of the log. */
void resource_saw(struct resource *resource, uint64_t position);
/* Makes sure that job->resource's `end` is up to date. */
bool resource_learn_end(struct job *job);
/* Lets go of a version, which ends it if nothing else holds it. Accepts NULL. */
void version_drop(const struct resource *resource, struct state_version *version);

/* The key of the record of a log's name. */
const char *log_record_key(struct rm_task *task, const char *log);
const char *snapshot_key(struct rm_task *task, const char *log, uint64_t position);
int64_t log_creation_milliseconds(const char *log);

/* Calls `visit` for each resource in memory, under the lock. The last one for which it gave true
 * is returned with a reference. */
struct resource *catalog_choose(bool (*visit)(struct resource *resource, const char *key,
                                              void *context),
                                void *context);
void catalog_close(void);

#endif
