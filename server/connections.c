#include "server/connections.h"

#include "server/options.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SLOWEST_BYTES_A_SECOND 16384.0

struct connection {
    struct connection *next, **link;
    int socket;
    atomic_bool idle;
    _Atomic double deadline;
};

/* The library reports a closing before it closes the socket, so one in this list is still open. */
static struct connection *connections;
static atomic_size_t count, busy;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void cut(struct connection *connection) {
    shutdown(connection->socket, SHUT_RDWR);
    connection->deadline = INFINITY;
}

static void cut_idlest(void) {
    struct connection *idlest = NULL;
    for (struct connection *each = connections; each; each = each->next)
        if (each->idle && each->deadline < (idlest ? idlest->deadline : INFINITY))
            idlest = each;
    if (idlest)
        cut(idlest);
}

struct connection *connection_opened(int socket) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->socket = socket;
    connection->idle = true;
    connection_idle(connection);
    pthread_mutex_lock(&lock);
    if (count++ >= options.max_connections)
        cut_idlest();
    connection->link = &connections;
    connection->next = connections;
    if (connections)
        connections->link = &connection->next;
    connections = connection;
    pthread_mutex_unlock(&lock);
    return connection;
}

void connection_closed(struct connection *connection) {
    if (!connection)
        return;
    connection_idle(connection);
    pthread_mutex_lock(&lock);
    *connection->link = connection->next;
    if (connection->next)
        connection->next->link = connection->link;
    count--;
    pthread_mutex_unlock(&lock);
    free(connection);
}

size_t connection_count(void) {
    return count;
}

size_t connections_busy(void) {
    return busy;
}

void connection_idle(struct connection *connection) {
    if (!connection)
        return;
    connection->deadline = rm_now_seconds() + options.client_timeout;
    busy -= !atomic_exchange(&connection->idle, true);
}

void connection_transfers(struct connection *connection, double start, size_t bytes) {
    if (!connection)
        return;
    connection->deadline = start + options.client_timeout + (double)bytes / SLOWEST_BYTES_A_SECOND;
    busy += atomic_exchange(&connection->idle, false);
}

void connection_works(struct connection *connection) {
    connection_transfers(connection, INFINITY, 0);
}

void connections_close_late(void) {
    double now = rm_now_seconds();
    pthread_mutex_lock(&lock);
    for (struct connection *each = connections; each; each = each->next)
        if (each->deadline < now)
            cut(each);
    pthread_mutex_unlock(&lock);
}
