#include "server/http/connections.h"

#include "server/base/options.h"
#include "server/http/eager.h"
#include "server/http/loans.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SLOWEST_BYTES_A_SECOND 16384.0
/* A connection that has just been opened gets this long to send its request. */
#define GRACE_SECONDS 1.0
enum { SPARE_CONNECTIONS = 256 };

struct connection {
    struct connection *next, **link;
    int socket;
    bool is_cut, is_local;
    struct loan loans[MAX_LOANS];
    double answered;               /* when its last answer ended */
    struct tenant *_Atomic tenant; /* while it is busy */
    _Atomic double deadline;
};

/* The library reports a closing before it closes the socket, so one in this list is still open. */
static struct connection *connections;
static atomic_size_t count, busy;
static size_t uncut;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A tenant under its share is always admitted, so twice --max-connections can be busy. */
size_t connection_limit(void) {
    return 2 * options.max_connections + SPARE_CONNECTIONS;
}

static void cut(struct connection *connection) {
    shutdown(connection->socket, SHUT_RDWR);
    uncut -= !connection->is_cut;
    connection->is_cut = true;
}

static bool cut_idlest(double idle_seconds) {
    struct connection *idlest = NULL;
    double earliest = rm_now_seconds() + options.client_timeout - idle_seconds;
    for (struct connection *each = connections; each; each = each->next)
        if (!each->tenant && !each->is_cut && each->deadline < earliest) {
            idlest = each;
            earliest = each->deadline;
        }
    if (idlest)
        cut(idlest);
    return idlest;
}

struct connection *connection_opened(int socket, bool is_local) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->socket = socket;
    connection->is_local = is_local;
    connection_idle(connection);
    pthread_mutex_lock(&lock);
    if (uncut >= RM_MAX(options.max_connections, busy) + SPARE_CONNECTIONS / 2)
        cut_idlest(-INFINITY);
    count++;
    uncut++;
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
    uncut -= !connection->is_cut;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < MAX_LOANS; i++)
        loan_close(&connection->loans[i]);
    free(connection);
}

struct loan *connection_loans(struct connection *connection) {
    return connection && connection->is_local ? connection->loans : NULL;
}

size_t connection_count(void) {
    return count;
}

size_t connections_busy(void) {
    return busy;
}

/* As in the queue, a tenant under its share gets in whatever others hold. */
bool connection_admit(struct rm_task *task, struct connection *connection, struct tenant *tenant) {
    if (!connection)
        return true;
    size_t most = options.max_connections, total = ++busy, own = ++tenant->connections;
    connection->tenant = tenant;
    if (total <= most || own <= RM_MAX(1, most / tenant_count()))
        return true;
    connection_idle(connection);
    return rm_fail(task, RM_BUSY, "all %zu connections are busy; try again shortly", most);
}

void connection_idle(struct connection *connection) {
    if (!connection)
        return;
    connection_transfers(connection, rm_now_seconds(), 0);
    struct tenant *tenant = atomic_exchange(&connection->tenant, NULL);
    if (tenant) {
        tenant->connections--;
        busy--;
    }
}

void connection_expect_request(struct connection *connection, double last_request) {
    if (!connection || !connection->is_local)
        return;
    bool came_soon = last_request - connection->answered < EAGER_SECONDS;
    connection->answered = rm_now_seconds();
    if (came_soon)
        eager_wait(connection->socket);
}

void connection_transfers(struct connection *connection, double start, size_t bytes) {
    if (connection)
        connection->deadline =
            start + options.client_timeout + (double)bytes / SLOWEST_BYTES_A_SECOND;
}

void connection_works(struct connection *connection) {
    connection_transfers(connection, INFINITY, 0);
}

void connections_tend(void) {
    double now = rm_now_seconds();
    pthread_mutex_lock(&lock);
    for (struct connection *each = connections; each; each = each->next)
        if (!each->is_cut && each->deadline < now)
            cut(each);
    while (uncut > options.max_connections && cut_idlest(GRACE_SECONDS))
        continue;
    pthread_mutex_unlock(&lock);
}
