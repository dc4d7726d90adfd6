/* Which jobs each device may run: those whose known-answer test it has passed. A test is run by the
 * first thread that needs it, while any others wait. A failure lasts until the server restarts.
 *
 * The lock here is never held over a test, and no other is taken under it. */
#ifndef SERVER_DEVICE_TESTS_H
#define SERVER_DEVICE_TESTS_H

#include "server/queue/job.h"

/* After the devices are open. It runs no kernel. */
void device_tests_open(bool trusts_cache);
/* Runs the tests that are due. To warm up, each is then repeated in this process. */
void device_tests_run_all(bool warms_up);
bool device_tests_all_failed(void);

/* A bit for each device that may run the job, once it is tested; 0 with the task failed. */
unsigned devices_for(struct job *job);
/* The same for one device. */
bool device_may_run(struct job *job, size_t device);

/* Each job's `status` and any `reason`, on one device or on the best. New references. */
json_t *device_tests_describe(size_t device);
json_t *device_tests_describe_best(void);

#endif
