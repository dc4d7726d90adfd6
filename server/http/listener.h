/* libmicrohttpd on each listening socket, with a thread for each connection. */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include "compute/runtime/task.h"

/* Takes the addresses, so that a wrong or busy one is reported before anything slow is done. */
bool http_bind(struct rm_task *task);
/* Starts serving. The task holds the TLS key until http_stop. */
bool http_start(struct rm_task *task);
/* Closes every connection, and waits for their threads. */
void http_stop(void);

#endif
