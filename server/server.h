#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "compute/runtime/task.h"

/* Starts everything, by `options`. The task must last until server_stop, which follows either way.
 */
bool server_start(struct rm_task *task);
/* Refuses new jobs, lets those under way finish within --drain-timeout, and frees everything.
 * False if it stopped because a device failed. */
bool server_stop(void);

#endif
