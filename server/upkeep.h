/* The work that no request asks for. Each chore has a thread, so that none waits for another. */
#ifndef SERVER_UPKEEP_H
#define SERVER_UPKEEP_H

#include "compute/runtime/task.h"

bool upkeep_start(struct rm_task *task);
void upkeep_stop(void);

#endif
