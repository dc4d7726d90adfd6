/* Open connections, each with a deadline. libmicrohttpd's own timeout restarts at every byte, so it
 * lets a client that drips them keep a connection for ever.
 *
 * A connection is busy from a tenant's request being let in until the end of its answer. Any other
 * can be closed to make room, so callers without a token cannot hold the server's connections. */
#ifndef SERVER_CONNECTIONS_H
#define SERVER_CONNECTIONS_H

#include "server/auth/access.h"

struct connection;
struct loan;

/* The most that can be open: the busy ones, and spare ones for health checks and refusals. */
size_t connection_limit(void);
/* A local one is on a Unix socket. */
struct connection *connection_opened(int socket, bool is_local);
void connection_closed(struct connection *connection);
size_t connection_count(void);
size_t connections_busy(void);

/* These accept NULL. */
/* Its MAX_LOANS loans, or NULL unless it is local. */
struct loan *connection_loans(struct connection *connection);
bool connection_admit(struct rm_task *task, struct connection *connection, struct tenant *tenant);
/* After an answer: watches for the next request, if that is worth it (server/http/eager.h). */
void connection_expect_request(struct connection *connection, double last_request);
void connection_idle(struct connection *connection);
/* The client is due to have moved that many bytes since `start`, by rm_now_seconds. */
void connection_transfers(struct connection *connection, double start, size_t bytes);
void connection_works(struct connection *connection);

/* Closes those past their deadlines, and those that are past --max-connections and not busy. */
void connections_tend(void);

#endif
