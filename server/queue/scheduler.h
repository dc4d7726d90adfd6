/* The bounded queue and the pool of device workers.
 *
 * A job is admitted while there is a place, then waits for a worker of its device. The worker is
 * lent to the job's own thread, so an idle server pays for no hand-over between threads. A freed
 * worker goes to the waiting tenant served longest ago, and within a tenant to the first come.
 *
 * One lock guards all of it. It is never held over a device call, and no other is taken under it.
 */
#ifndef SERVER_SCHEDULER_H
#define SERVER_SCHEDULER_H

#include "compute/runtime/device.h"
#include "server/queue/job.h"

bool scheduler_open(struct rm_task *task);
void scheduler_close(void);

size_t device_count(void);
struct rm_device *device_at(size_t index);

struct device_load {
    size_t workers, running, waiting;
    uint64_t served; /* times a worker was lent */
};
struct device_load device_load(size_t index);
/* Among the devices whose bits are set, the one with the fewest jobs, then the least memory used.
 */
size_t device_least_loaded(unsigned candidates);
/* The same among those that may run the job: one of the preferred, if any of them may. */
size_t device_for(struct job *job, unsigned preferred);
bool device_is_lost(void);

/* Whether a job would be admitted now; if not, the task fails with the reason. */
bool queue_has_room(struct rm_task *task, const struct tenant *tenant);
/* `owed` admits a job that was accepted before a restart, room or not. */
bool queue_admit(struct job *job, bool owed);
void queue_leave(struct job *job);
size_t queue_admitted(void);
/* From now on every job is refused as unavailable. */
void queue_close(void);
bool queue_is_closed(void);

/* Only on a device that has passed the job's tests, which it runs if they are due. */
bool worker_acquire(struct job *job, size_t device);
/* Drains the worker and gives back the job's scratch with it. Does nothing without a worker. */
void worker_release(struct job *job);
/* Lets waiting jobs by, then takes a worker of the same device again. */
void worker_yield(struct job *job);
/* The two halves of that, for a job that keeps its scratch while it waits for something else. */
void worker_set_aside(struct job *job);
void worker_take_back(struct job *job);

#endif
