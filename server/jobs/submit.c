#include "server/jobs/submit.h"

#include "server/base/problem.h"
#include "server/jobs/pipeline.h"
#include "server/jobs/record.h"
#include "server/queue/job_table.h"
#include "server/queue/scheduler.h"
#include "server/state/conditions.h"
#include "server/state/records.h"
#include "server/state/resource.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_KEY = 255, MAX_FAULTS = 3 };

static atomic_size_t detached;

size_t jobs_detached(void) {
    return detached;
}

/* These say nothing about the request, so they are neither remembered nor final. */
static bool is_passing(const struct job *job) {
    enum rm_cause cause = job->api.task.error.cause;
    return problem_status(cause) == 429 || problem_status(cause) == 503 ||
           cause == RM_OUTCOME_UNKNOWN || (cause == RM_TURNED_OFF && job->state == JOB_IN_DOUBT);
}

static bool is_abandoned(const struct job *job) {
    return job->stop == RM_UNAVAILABLE || device_is_lost();
}

static void start_over(struct api_job *api) {
    api_bundle_release(&api->entry);
    api_bundle_release(&api->result);
    rm_take_error(&api->task);
    api->decoded = api->images = NULL;
    api->new_blobs = NULL;
    api->body = (struct api_pieces){0};
    api->status = 0;
}

/* A keyed job that a crash interrupted only finds out whether it was done: its client sends it
 * again if not. */
static bool attempt(struct job *job) {
    if (job->state == JOB_IN_DOUBT && !resource_recall(job))
        return false;
    if (job->state == JOB_DONE_BEFORE)
        return pipeline_execute(job);
    if (job->mode != JOB_ASYNCHRONOUS || !job_may_go_on(job))
        return false;
    if (conditions_need_tie(job) && !(resource_tie_when_first(job) && job_record_update(job)))
        return false;
    return pipeline_execute(job);
}

static void run_until_settled(struct job *job) {
    const struct rm_error *error = &job->api.task.error;
    for (int faults = 0; !attempt(job) && is_passing(job);) {
        bool stays_in_doubt =
            job->state == JOB_IN_DOUBT && (job->stop != RM_OK || rm_now_seconds() > job->deadline);
        if (is_abandoned(job) || stays_in_doubt ||
            (error->cause == RM_DEVICE_FAULT && ++faults == MAX_FAULTS))
            break;
        sleep_seconds(0.5);
        if (error->cause == RM_OUTCOME_UNKNOWN)
            job_move_to(job, JOB_IN_DOUBT);
        start_over(&job->api);
    }
}

/* An abandoned job keeps its queue item, and so runs again after a restart or elsewhere. But one
 * that is itself what ends the device must not end every server after this one. */
static bool is_left_for_later(struct job *job) {
    bool suspect = job->api.task.error.cause == RM_DEVICE_FAULT && device_is_lost();
    return is_passing(job) && is_abandoned(job) &&
           !(suspect && job_record_count_loss(job) >= MAX_FAULTS);
}

static void record_end_patiently(struct job *job) {
    while (!job_record_end(job) && !is_abandoned(job)) {
        /* On a full disk, the cure may be to delete this very resource. */
        resource_leave(job);
        sleep_seconds(1);
    }
}

static void log_end(const struct job *job, const char *outcome) {
    const char *method = job->api.operation->method, *tenant = job->tenant->name;
    const struct log_field fields[] = {{"job", .text = job->id},     {"method", .text = method},
                                       {"path", .text = job->path},  {"tenant", .text = tenant},
                                       {"outcome", .text = outcome}, {0}};
    log_traced(&job->trace, fields, "job %s %s %s tenant=%s: %s", job->id, method, job->path,
               tenant, outcome);
}

static void *run_detached(void *context) {
    struct job *job = context;
    const struct rm_error *error = &job->api.task.error;
    run_until_settled(job);
    bool is_to_be_sent_again = job->mode == JOB_KEYED && job->state != JOB_DONE_BEFORE;
    if (!is_left_for_later(job)) {
        if (is_to_be_sent_again)
            job_record_forget(job);
        else
            record_end_patiently(job);
    }
    log_end(job, error->cause != RM_OK ? error->detail
                 : is_to_be_sent_again ? "not done, and its key is free"
                                       : "succeeded");
    job_release(job);
    detached--;
    return NULL;
}

static bool detach(struct job *job, enum job_state state) {
    pthread_t thread;
    job_move_to(job, state);
    detached++;
    if (pthread_create(&thread, NULL, run_detached, job) == 0)
        return pthread_detach(thread) == 0;
    detached--;
    return rm_fail(&job->api.task, RM_BUSY, "the server has no thread left; try again shortly");
}

static void accept_as(struct job *reply, json_t *description, struct submission *submission) {
    const char *id = api_string(description, "id");
    snprintf(submission->accepted_id, JOB_ID_SIZE, "%s", id ? id : "");
    reply->api.result.summary = description;
    reply->api.status = 202;
    pipeline_answer_json(reply);
}

/* The answer is made first: once the job runs, nothing may fail to say so. */
static struct job *start_detached(struct job *job, struct submission *submission) {
    struct job *reply = job_new();
    if (reply) {
        reply->tenant = job->tenant;
        accept_as(reply, job_describe(job), submission);
    }
    if (reply && rm_ok(&reply->api.task) && detach(job, JOB_WAITING))
        return reply;
    job_release(reply);
    job_record_forget(job);
    rm_fail(&job->api.task, RM_FULL, "the server is out of memory");
    return job;
}

static void run_directly(struct job *job) {
    job_move_to(job, JOB_WAITING);
    pipeline_execute(job);
    if (job_is_tracked(job) && (is_passing(job) || !job_record_end(job)))
        job_record_forget(job);
    resource_leave(job);
    job_move_to(job, JOB_ENDED);
}

enum repeat { FIRST, ANSWERED, UNDER_WAY };

/* There may be room or a working device by now, and nothing was changed. */
static bool may_succeed_now(const json_t *record) {
    const json_t *error = json_object_get(record, "error");
    return api_is(error, "code", "full") || api_is(error, "code", "forbidden") ||
           api_is(error, "code", "turned_off");
}

static enum repeat answer_repeat(struct job *job, struct submission *submission) {
    struct rm_task *task = &job->api.task;
    uint64_t version;
    json_t *record = job_record_read(task, job->tenant, job->id, &version);
    enum repeat repeat = rm_ok(task) && !record ? FIRST : ANSWERED;
    const json_t *kept = json_object_get(record, "private");
    if (!record)
        return repeat;
    if (!api_is(kept, "digest", job->digest))
        rm_fail_param(task, "Idempotency-Key",
                      "this Idempotency-Key was used for another request; use a new key");
    else if (may_succeed_now(record))
        repeat = job_record_drop(task, job->tenant, record, version) ? FIRST
                 : lost_race(task)                                   ? UNDER_WAY
                                                                     : ANSWERED;
    else if (submission->asynchronous)
        accept_as(job, job_record_describe(job->tenant, record), submission);
    else if (job_record_has_ended(record))
        job_record_replay(job, record);
    else
        repeat = UNDER_WAY;
    json_decref(record);
    return repeat;
}

/* True once the job has its own record; false if it has its answer or its error instead. */
static bool claim(struct job *job, struct submission *submission) {
    struct rm_task *task = &job->api.task;
    for (;;) {
        enum repeat repeat = submission->idempotency_key ? answer_repeat(job, submission) : FIRST;
        if (repeat == ANSWERED)
            return false;
        if (repeat == FIRST) {
            if (resource_join(job) && resource_check(job) && job_record_begin(job))
                return true;
            if (!lost_race(task))
                return false;
        }
        /* The first of this key may be behind this one in the line. */
        resource_leave(job);
        json_decref(job->accepted_for);
        job->accepted_for = NULL;
        sleep_seconds(0.01);
        if (!job_may_go_on(job))
            return false;
    }
}

static bool name_after_key(struct job *job, const char *key) {
    size_t length = strlen(key);
    if (length == 0 || length > MAX_KEY)
        return rm_fail_param(&job->api.task, "Idempotency-Key",
                             "an Idempotency-Key has 1 to %d characters", MAX_KEY);
    XXH128_hash_t hash = XXH3_128bits(key, length);
    snprintf(job->id, JOB_ID_SIZE, "k%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return true;
}

struct job *job_submit(struct job *job, struct submission *submission) {
    const char *key = submission->idempotency_key;
    time_text(job->created);
    job_make_id(job->id);
    job->mode = submission->asynchronous ? JOB_ASYNCHRONOUS : key ? JOB_KEYED : JOB_DIRECT;
    if (job->mode == JOB_DIRECT) {
        if (resource_check(job))
            run_directly(job);
        return job;
    }
    if ((key && !name_after_key(job, key)) || !api_digest(&job->api, job->digest) ||
        !claim(job, submission))
        return job;
    /* Its client can come back for the answer, so leaving cancels nothing. */
    job->client = -1;
    if (job->mode == JOB_ASYNCHRONOUS)
        return start_detached(job, submission);
    run_directly(job);
    return job;
}

/* False if it is worth another try. */
static bool resume(const char *item) {
    struct job *job = job_new();
    if (!job)
        return false;
    if (job_record_restore(job, item) && queue_admit(job, true) && resource_join(job)) {
        log_line("job %s is resumed", job->id);
        if (detach(job, job_writes(job) ? JOB_IN_DOUBT : JOB_WAITING))
            return true;
    }
    enum rm_cause cause = job->api.task.error.cause;
    bool settled = cause != RM_FULL && !is_passing(job);
    if (cause != RM_OK && settled) {
        log_line("the stored job %s cannot run: %s", item, job->api.task.error.detail);
        if (job->tenant)
            job_record_forget(job);
    }
    job_release(job);
    return settled;
}

void jobs_resume(void) {
    struct rm_task task = {0};
    for (const char *item = NULL;
         !queue_is_closed() && STORE(server_store, queue_claim, &task, &item) && item;)
        while (!resume(item) && !queue_is_closed())
            sleep_seconds(1);
    rm_task_release(&task);
}
