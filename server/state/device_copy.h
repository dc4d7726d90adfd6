/* A resource's state on one device, which is a cache of its log.
 *
 * A read holds the copy's lock only until it has the newest version, and then works on that version
 * for as long as it likes. A change holds the lock throughout. If the newest version is being read,
 * the change works on a clone of it, or waits for the readers where there is no memory for one. */
#ifndef SERVER_DEVICE_COPY_H
#define SERVER_DEVICE_COPY_H

#include "server/state/catalog.h"

size_t device_copy_choose_device(struct job *job, struct resource *resource);

/* Brings job->resource's copy to the end of its log, and takes a worker. On success job->version
 * and job->api.state are set. device_copy_exit must follow either way. */
bool device_copy_enter(struct job *job, size_t device, bool to_change);
void device_copy_exit(struct job *job);

/* Gives a read that has entered a version of its own, at an earlier position. False, perhaps with
 * the task sound, if the log no longer reaches back so far. */
bool device_copy_go_back(struct job *job, uint64_t position);
/* For a change that failed halfway: the copy is built again from the log when it is next needed. */
void device_copy_discard(struct job *job);
/* Makes the first copy of a resource that nothing else knows yet, from job->api.entry. */
void *device_copy_create(struct job *job, struct resource *resource);

#endif
