/* The raymilld that stands beside this program, run on a free port and a temporary folder. */
#ifndef BENCH_DAEMON_H
#define BENCH_DAEMON_H

#include "compute/runtime/task.h"

#include <sys/types.h>

/* {0} is one that is not running. */
struct daemon {
    pid_t pid;
    int port;
    char *folder; /* in the memory of the task that started it */
};

bool daemon_start(struct rm_task *task, struct daemon *daemon, const char *device);
void daemon_stop(struct daemon *daemon);

#endif
