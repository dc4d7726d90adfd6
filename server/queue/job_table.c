#include "server/queue/job_table.h"

#include <string.h>

static struct job *jobs;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void job_table_add(struct job *job) {
    pthread_mutex_lock(&lock);
    job->next_listed = jobs;
    jobs = job;
    pthread_mutex_unlock(&lock);
}

void job_table_remove(struct job *job) {
    pthread_mutex_lock(&lock);
    struct job **link = &jobs;
    while (*link != job)
        link = &(*link)->next_listed;
    *link = job->next_listed;
    pthread_mutex_unlock(&lock);
}

json_t *job_describe(const struct job *job) {
    return json_pack("{s:s, s:s, s:f, s:s, s:s, s:s, s:s}", "id", job->id, "status",
                     job->state == JOB_RUNNING ? "running" : "queued", "progress",
                     (double)job->progress, "operation", job->api.operation->id, "method",
                     job->api.operation->method, "path", job->path, "created", job->created);
}

/* A caller who waits for the answer is never told the job's id, but can choose the request's. */
static bool has_id(const struct job *job, const char *id) {
    return !strcmp(job->id, id) || (!job_is_tracked(job) && !strcmp(job->trace.request_id, id));
}

static bool matches(const struct job *job, const struct tenant *tenant, const char *id) {
    return !tenant || (job->tenant == tenant && (!id || has_id(job, id)));
}

json_t *job_table_describe(const struct tenant *tenant, const char *id) {
    json_t *found = json_object();
    pthread_mutex_lock(&lock);
    for (const struct job *job = jobs; job; job = job->next_listed)
        if (matches(job, tenant, id))
            json_object_set_new(found, id ? id : job->id, job_describe(job));
    pthread_mutex_unlock(&lock);
    return found;
}

json_t *job_table_tracked(void) {
    json_t *found = json_array();
    pthread_mutex_lock(&lock);
    for (const struct job *job = jobs; job; job = job->next_listed)
        if (job_is_tracked(job))
            json_array_append_new(found, json_pack("[ss]", job->tenant->name, job->id));
    pthread_mutex_unlock(&lock);
    return found;
}

bool job_table_stop(const struct tenant *tenant, const char *id, enum rm_cause why) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (struct job *job = jobs; job; job = job->next_listed)
        if (matches(job, tenant, id)) {
            /* A shutdown outranks a cancellation, which a stored job finds again in its record. */
            if (job->stop != RM_UNAVAILABLE)
                job->stop = why;
            found = true;
        }
    pthread_mutex_unlock(&lock);
    return found;
}
