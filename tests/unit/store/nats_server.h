#ifndef TESTS_STORE_NATS_SERVER_H
#define TESTS_STORE_NATS_SERVER_H

#include <sys/types.h>

struct nats_server {
    pid_t pid;
    int port;
};

/* A nats-server on loopback, with its files in a folder that exists. Port 0 is any free one.
 * `settings` are further lines of its configuration. It ends with this process at the latest. */
struct nats_server start_nats(const char *folder, int port, const char *settings);
void kill_nats(struct nats_server server);

#endif
