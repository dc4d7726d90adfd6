/* Finding a job's resource, and holding its name. */
#include "server/state/resource.h"

#include "server/state/conditions.h"
#include "server/state/quota.h"
#include "server/state/records.h"

enum { MAX_TRIES = 40 };

static bool replaces(const struct job *job) {
    return job->api.operation->access == API_CREATE || job->api.operation->access == API_REMOVE;
}

bool resource_join(struct job *job) {
    if (!job->api.operation->kind || !job->api.name)
        return true;
    if (!job->name && !catalog_hold_name(job))
        return false;
    if (!job->name_ticket.fair_lock && (job_writes(job) || job->mode == JOB_ASYNCHRONOUS)) {
        job->name->replacers += replaces(job);
        fair_lock_request(&job->name_ticket, &job->name->fair_lock, job_writes(job));
    }
    return true;
}

static void forget_resource(struct job *job) {
    resource_drop(job->resource);
    job->resource = NULL;
}

void resource_leave(struct job *job) {
    if (job->name_ticket.fair_lock)
        job->name->replacers -= replaces(job);
    fair_lock_release(&job->name_ticket);
    forget_resource(job);
    catalog_drop_name(job);
}

void job_release(struct job *job) {
    if (!job)
        return;
    job_move_to(job, JOB_ENDED);
    resource_leave(job);
    quota_settle(job, (struct amount){0});
    job_free(job);
}

static bool say_whose_damage(struct job *job) {
    return name_damage(&job->api.task, job->api.operation->kind->noun, job->api.name,
                       "send it again with replace=true, restore it from a backup, or delete it");
}

static bool fail_not_found(struct job *job) {
    const struct api_kind *kind = job->api.operation->kind;
    return rm_fail(&job->api.task, RM_NOT_FOUND,
                   "there is no %s '%s'%s; create it with PUT /v1/%s/%s", kind->noun, job->api.name,
                   job->resource ? " on this node: it is not durable, and is on another or was lost"
                                 : "",
                   kind->collection, job->api.name);
}

bool resource_find(struct job *job) {
    if ((!job->resource && !catalog_look_up(job)) || !conditions_check_resource(job))
        return false;
    if (!job->resource)
        return fail_not_found(job);
    enum resource_condition condition = job->resource->condition;
    if (condition == RESOURCE_SOUND || job->api.operation->access == API_REMOVE)
        return true;
    if (condition == RESOURCE_ELSEWHERE)
        return fail_not_found(job);
    return rm_fail(&job->api.task, RM_DAMAGED, "its record %s",
                   condition == RESOURCE_DAMAGED ? "does not match its checksum" : "was lost");
}

static bool find_and_tie(struct job *job) {
    if (resource_find(job) && conditions_need_tie(job) && conditions_tie(job) &&
        !resource_may_change(job->resource))
        fair_lock_release(&job->name_ticket); /* it never changes, so holding it is enough */
    return say_whose_damage(job);
}

bool resource_may_exist(struct job *job) {
    struct rm_task *task = &job->api.task;
    if (!job->api.operation->kind || !job->api.name || replaces(job))
        return true;
    if (catalog_hold_name(job) && !job->name->replacers)
        resource_find(job);
    resource_leave(job);
    /* Anything else may have passed by the time that the body is here. */
    if (task->error.cause != RM_NOT_FOUND)
        rm_take_error(task);
    return rm_ok(task);
}

bool resource_check(struct job *job) {
    if (!job->name)
        return job->mode != JOB_ASYNCHRONOUS || !job->api.operation->references ||
               conditions_tie(job);
    if (job->api.operation->access == API_CREATE)
        return true;
    if (!job->name_ticket.fair_lock || fair_lock_is_granted(&job->name_ticket))
        return find_and_tie(job);
    /* Writes are ahead of it. A change is still for this very resource, unless one of them may
     * replace it. */
    if (job_writes(job) && conditions_need_tie(job) && !job->name->replacers) {
        find_and_tie(job);
        forget_resource(job);
    }
    return rm_ok(&job->api.task);
}

bool resource_tie_when_first(struct job *job) {
    return fair_lock_wait(&job->name_ticket, job) && find_and_tie(job);
}

bool resource_retry(struct job *job, bool (*attempt)(struct job *job)) {
    struct rm_task *task = &job->api.task;
    for (job->tries = 1;; job->tries++) {
        if (attempt(job) || job->tries == MAX_TRIES || !rm_recover(task, RM_STALE))
            return say_whose_damage(job);
        forget_resource(job);
        /* The clock's last digits are noise enough to keep two nodes from racing in step. */
        sleep_seconds(fmod(rm_now_seconds() * 1e3, 1) * 0.002 * (job->tries - 1));
        if (!job_may_go_on(job))
            return false;
    }
}
