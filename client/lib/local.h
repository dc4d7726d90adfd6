/* With a server on this machine, the large pieces of requests and answers travel through blocks
 * that are lent to the connection. docs/local.md has the protocol. */
#ifndef CLIENT_LOCAL_H
#define CLIENT_LOCAL_H

#include "client/lib/blocks.h"
#include "client/lib/message.h"

/* sockets.c */
void sockets_configure(struct raymill_client *client);
/* For CURLOPT_PREREQFUNCTION. False if the connection lacks the blocks that the request names. */
bool sockets_may_send(struct local *local, const char *host, int port, int own_port);

/* The connection has ended, and its loans with it. */
void local_forget(struct local *local);
/* Before each attempt: lends what it needs, and moves pieces of the body there. In a client's first
 * call, which may be its only one, and wherever lending fails, the socket does it all. */
void local_prepare(struct raymill_client *client, struct message *message, bool for_answer);
/* After each attempt: makes the result's body whole. `splices` is that header, or NULL. */
bool local_finish(struct raymill_client *client, const char *splices,
                  struct raymill_result *result);

#endif
