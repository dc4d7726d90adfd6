/* Open connections, each with a deadline. libmicrohttpd's own timeout restarts at every byte, so it
 * lets a client that drips them keep a connection for ever. */
#ifndef SERVER_CONNECTIONS_H
#define SERVER_CONNECTIONS_H

#include <stdbool.h>
#include <stddef.h>

struct connection;

/* At the limit, this closes the connection that has been idle longest. */
struct connection *connection_opened(int socket);
void connection_closed(struct connection *connection);
size_t connection_count(void);
/* Those between a request's headers and the end of its answer. */
size_t connections_busy(void);

/* These accept NULL. */
void connection_idle(struct connection *connection);
/* The client is due to have moved that many bytes since `start`, by rm_now_seconds. */
void connection_transfers(struct connection *connection, double start, size_t bytes);
void connection_works(struct connection *connection);

void connections_close_late(void);

#endif
