/* A request on its way through the server. One thread drives it from start to end: its
 * connection's, or its own when it is asynchronous. Other threads touch only its atomic fields.
 *
 * A job waits for things in one order, so that jobs cannot deadlock: the lock on a resource's name,
 * the lock on its device copy, a worker. */
#ifndef SERVER_JOB_H
#define SERVER_JOB_H

#include "api/core/request.h"
#include "server/auth/access.h"
#include "server/base/log.h"
#include "server/queue/fair_lock.h"
#include "server/queue/job_state.h"
#include "server/store/store.h"

#include <stdatomic.h>

enum { JOB_ID_SIZE = 40, JOB_ETAG_SIZE = 64 };
enum phase { PHASE_DECODE, PHASE_QUEUE, PHASE_RUN, PHASE_STORE, PHASE_ENCODE, PHASE_COUNT };

struct job {
    struct api_job api;
    struct tenant *tenant;
    enum role role;  /* the caller's; not kept over a restart */
    uint32_t reader; /* as in struct caller */
    struct trace trace;
    char id[JOB_ID_SIZE];
    char digest[API_DIGEST_SIZE]; /* of the request; empty until something needs it */
    char created[TIME_TEXT_SIZE];
    const char *path;
    int client;      /* a socket whose closing cancels the job, or -1 */
    double deadline; /* by rm_now_seconds */
    double seconds[PHASE_COUNT];
    const char *summary_header; /* for a container that has no room for the summary */
    const char *stored_timing;  /* of a result that is answered again */

    const char *if_match, *if_none_match; /* the request's headers, or NULL */
    char etag[JOB_ETAG_SIZE];             /* of the answer, in quotes; or empty */

    enum job_mode mode;
    _Atomic enum job_state state;
    _Atomic enum rm_cause stop; /* why it has been asked to end */
    _Atomic double progress;
    const struct job *parent;    /* of an internal job that works for another; they stop together */
    const atomic_bool *needless; /* once set, an internal job that has not started gives up */

    char claim[JOB_ID_SIZE]; /* tells this acceptance from others of the same idempotency key */
    struct job *next_listed;
    bool holds_place;       /* in the queue */
    struct amount reserved; /* of its tenant's quota */
    size_t device;
    unsigned preferred_devices; /* a bit for each on which its caller has lent it memory */

    /* The rest is server/state's. */
    struct name *name;
    struct resource *resource;
    struct state_version *version; /* of the resource, while the job works on it */
    struct lock_ticket name_ticket, copy_ticket;
    json_t *accepted_for; /* the versions that an asynchronous job is tied to, or NULL */
    struct job *references[API_MAX_REFERENCES];
    int tries; /* at a resource that keeps changing */
};

struct job *job_new(void);
/* Work of the server's own on the resource of that name. */
struct job *job_new_internal(struct tenant *tenant, const struct api_operation *operation,
                             const char *name);
/* For a job that holds nothing of a resource or a quota; job_release lets those go too. */
void job_free(struct job *job);
/* Sorts by the time it was made, in milliseconds, which its first 12 digits give in hexadecimal. */
void job_make_id(char id[JOB_ID_SIZE]);
int64_t job_id_milliseconds(const char *id);

bool job_writes(const struct job *job);
/* Whether it has a record in the store. */
bool job_is_tracked(const struct job *job);

/* Fails the task, and gives false, if the job is cancelled, abandoned or out of time. */
bool job_may_go_on(struct job *job);
/* Waits a moment on the condition, then tells whether the job may go on. */
bool job_wait(struct job *job, pthread_cond_t *condition, pthread_mutex_t *lock);
/* False if the time ran out. Stepping the host's clock makes it neither longer nor shorter. */
bool wait_seconds(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);
void sleep_seconds(double seconds);

/* Runs a step of a task apart, so that its memory goes back when it ends. */
struct rm_task step_of(const struct rm_task *task);
bool step_end(struct rm_task *task, struct rm_task *step);

#endif
