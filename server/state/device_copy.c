#include "server/state/device_copy.h"

#include "server/queue/scheduler.h"
#include "server/queue/steps.h"
#include "server/state/eviction.h"
#include "server/state/owned_blobs.h"
#include "server/state/replay.h"

/* Most reads end sooner than a clone would be made. */
#define SHORT_READ_SECONDS 0.002

static atomic_size_t at_work[RM_MAX_DEVICES]; /* jobs that hold a version */
static pthread_mutex_t readers_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t reader_left = PTHREAD_COND_INITIALIZER;

static size_t jobs_on(size_t device) {
    struct device_load load = device_load(device);
    return load.running + load.waiting;
}

/* What changes stays on one device, where its copy is current. What never changes is copied to
 * another when those that hold it are clearly busier. */
size_t device_copy_choose_device(struct job *job, struct resource *resource) {
    if (device_count() == 1)
        return 0;
    size_t idlest = device_for(job, 0);
    if (resource_may_change(resource)) {
        atomic_compare_exchange_strong(&resource->home, &(int){-1}, (int)idlest);
        return (size_t)resource->home;
    }
    unsigned holders = 0;
    for (size_t i = 0; i < device_count(); i++)
        holders |= (unsigned)resource->copies[i].on_device << i;
    size_t holder = device_for(job, holders);
    return jobs_on(holder) >= jobs_on(idlest) + 2 ? idlest : holder;
}

static struct device_copy *copy_of(const struct job *job) {
    return &job->resource->copies[job->device];
}

static struct state_version *version_new(struct rm_task *task) {
    struct state_version *version = rm_alloc_lasting(task, 1, sizeof *version);
    if (version)
        version->holders = 1;
    return version;
}

/* With the lock held exclusively. */
static void set_newest(const struct resource *resource, struct device_copy *copy,
                       struct state_version *version) {
    version_drop(resource, copy->newest);
    copy->newest = version;
    copy->on_device = version && version->state;
}

void device_copy_discard(struct job *job) {
    set_newest(job->resource, copy_of(job), NULL);
}

/* Makes the buffers that the job's task creates count as the resource's, and as its tenant's. */
static void charge_to(struct job *job, struct resource *resource) {
    struct rm_buffer_group *group = job->api.task.group = &resource->copies[job->device].buffers;
    struct tenant *tenant = resource->tenant;
    if (!group->account) {
        group->account =
            &(resource->transient ? tenant->transient_bytes : tenant->durable_bytes)[job->device];
        group->limit_name = "the tenant's share for what is not durable";
    }
    bool is_shared_out = tenant->device_memory || tenant_count() > 1;
    group->account_limit =
        resource->transient && is_shared_out ? tenant_device_share(tenant, job->device) : 0;
}

void *device_copy_create(struct job *job, struct resource *resource) {
    struct rm_task *task = &job->api.task;
    size_t device = device_copy_choose_device(job, resource);
    struct device_copy *copy = &resource->copies[device];
    copy->newest = version_new(task);
    if (copy->newest && worker_acquire(job, device) && job_check_cost(job)) {
        charge_to(job, resource);
        copy->newest->state = resource->kind->load(task, &job->api.entry);
        copy->newest->position = 1;
        task->group = NULL;
    }
    worker_release(job);
    copy->last_used = rm_now_seconds();
    copy->on_device = rm_ok(task);
    return rm_ok(task) ? copy->newest->state : NULL;
}

/* These two need the lock, and the copy pinned. */
static bool is_behind(const struct resource *resource, const struct device_copy *copy) {
    return !copy->newest || !copy->newest->state || copy->newest->position < resource->end;
}

static bool is_being_read(const struct device_copy *copy) {
    return copy->newest && copy->newest->holders > 1;
}

/* With the lock held exclusively, and no worker. Whether the readers left in that time. */
static bool wait_for_readers(struct device_copy *copy, double seconds) {
    eviction_pin(copy);
    double end = is_being_read(copy) ? rm_now_seconds() + seconds : 0;
    pthread_mutex_lock(&readers_lock);
    while (is_being_read(copy) && wait_seconds(&reader_left, &readers_lock, end - rm_now_seconds()))
        continue;
    pthread_mutex_unlock(&readers_lock);
    bool left = !is_being_read(copy);
    eviction_unpin(copy);
    return left;
}

static struct state_version *clone_version(struct job *job, const struct state_version *original) {
    const struct api_kind *kind = job->resource->kind;
    struct rm_task step = step_of(&job->api.task);
    step.impatient = true;
    struct state_version *clone = kind->clone ? version_new(&step) : NULL;
    if (clone) {
        clone->state = kind->clone(&step, original->state);
        clone->position = original->position;
        clone->receipts = json_copy(original->receipts);
    }
    if (!rm_finish(&step) || (clone && original->receipts && !clone->receipts)) {
        version_drop(job->resource, clone);
        clone = NULL;
    }
    rm_recover(&step, RM_FULL);
    step_end(&job->api.task, &step);
    return clone;
}

/* Makes the newest version one that nothing is reading. */
static bool take_from_readers(struct job *job, struct device_copy *copy) {
    if (!is_being_read(copy))
        return true;
    struct state_version *clone = clone_version(job, copy->newest);
    if (clone) {
        set_newest(job->resource, copy, clone);
        return true;
    }
    worker_release(job);
    while (job_may_go_on(job) && !wait_for_readers(copy, 0.05))
        continue;
    return worker_acquire(job, job->device);
}

static bool catch_up(struct job *job, struct device_copy *copy, bool to_change) {
    struct rm_task *task = &job->api.task;
    struct resource *resource = job->resource;
    if (resource->transient && !copy->newest)
        return rm_fail(task, RM_NOT_FOUND,
                       "the %s '%s' was not durable, and was lost when a change to it failed",
                       resource->kind->noun, job->api.name);
    if (!rm_group_page_in(task, &copy->buffers))
        return false;
    if (!copy->newest && !(copy->newest = version_new(task)))
        return false;
    copy->on_device = copy->newest->state != NULL;
    if ((to_change || is_behind(resource, copy)) && !take_from_readers(job, copy))
        return false;
    while (is_behind(resource, copy)) {
        bool first = !copy->newest->state;
        size_t bytes = replay_step(job, copy->newest);
        if (!rm_ok(task)) {
            set_newest(resource, copy, NULL);
            return false;
        }
        copy->on_device = true;
        resource->logged_bytes = first ? 0 : resource->logged_bytes + bytes;
        resource->logged_entries = first ? 0 : resource->logged_entries + 1;
        /* Other nodes may have written meanwhile, and a write from behind would only be refused. */
        if (is_behind(resource, copy) ? !rm_checkpoint(task, 0)
                                      : to_change && !resource_learn_end(job))
            return false;
    }
    return true;
}

static bool is_ready(const struct resource *resource, const struct device_copy *copy) {
    return copy->on_device && !is_behind(resource, copy);
}

/* Takes the lock and a worker, and pins the copy. A read needs the lock exclusively too, if the
 * copy has to be loaded or caught up. */
static bool lock_and_pin(struct job *job, struct device_copy *copy, bool exclusive) {
    for (;; exclusive = true) {
        fair_lock_request(&job->copy_ticket, &copy->fair_lock, exclusive);
        if (!fair_lock_wait(&job->copy_ticket, job))
            return false;
        if (exclusive)
            wait_for_readers(copy, SHORT_READ_SECONDS);
        if (exclusive || copy->on_device) {
            if (!worker_acquire(job, job->device))
                return false;
            eviction_pin(copy);
            if (exclusive || is_ready(job->resource, copy))
                return true;
            eviction_unpin(copy);
            worker_release(job);
        }
        fair_lock_release(&job->copy_ticket);
    }
}

/* A long job keeps its memory until it ends, also while it has lent out its worker. So a job that
 * found no room to load its resource waits for one of the others to end. False, with the failure
 * kept, if there is none. */
static bool wait_for_room(struct job *job) {
    size_t others = at_work[job->device];
    /* An internal job's parent may be the one that holds the memory, and is waiting for it. */
    if (!others || job->parent || !rm_recover(&job->api.task, RM_FULL))
        return false;
    fair_lock_release(&job->copy_ticket);
    worker_release(job);
    while (at_work[job->device] >= others && job_may_go_on(job))
        sleep_seconds(0.002);
    return rm_ok(&job->api.task);
}

bool device_copy_enter(struct job *job, size_t device, bool to_change) {
    job->device = device;
    struct device_copy *copy = copy_of(job);
    for (;;) {
        if (!resource_learn_end(job) || !lock_and_pin(job, copy, to_change))
            return false;
        if (!job->copy_ticket.exclusive)
            break;
        charge_to(job, job->resource);
        if (catch_up(job, copy, to_change))
            break;
        eviction_unpin(copy);
        if (!wait_for_room(job))
            return false;
    }
    at_work[device]++;
    copy->last_used = rm_now_seconds();
    job->version = copy->newest;
    job->version->holders++;
    job->api.state = job->version->state;
    job->api.transient = job->resource->transient;
    job->api.blobs = owned_blobs_of(job);
    if (!to_change)
        fair_lock_release(&job->copy_ticket);
    return true;
}

static void drop_version(struct job *job) {
    version_drop(job->resource, job->version);
    pthread_mutex_lock(&readers_lock);
    pthread_cond_broadcast(&reader_left);
    pthread_mutex_unlock(&readers_lock);
}

bool device_copy_go_back(struct job *job, uint64_t position) {
    struct rm_task *task = &job->api.task;
    struct state_version *past = job->resource->transient ? NULL : version_new(task);
    if (!past)
        return false;
    drop_version(job);
    job->version = past;
    task->group = &copy_of(job)->buffers;
    while (past->position < position && replay_step(job, past) && rm_checkpoint(task, 0))
        continue;
    job->api.state = past->state;
    return rm_ok(task) && past->position == position;
}

void device_copy_exit(struct job *job) {
    /* The copy goes before the worker: a job that waits for memory gives up once it runs alone. */
    rm_finish(&job->api.task);
    if (job->version) {
        drop_version(job);
        eviction_unpin(copy_of(job));
        at_work[job->device]--;
    }
    job->version = NULL;
    job->api.state = NULL;
    job->api.task.group = NULL;
    fair_lock_release(&job->copy_ticket);
    worker_release(job);
}
