/* The listening sockets: those of --listen, and a shortcut beside each loopback port. A shortcut is
 * an abstract Unix socket named after its port, by which the same user's clients leave TCP. */
#ifndef SERVER_SOCKETS_H
#define SERVER_SOCKETS_H

#include "server/base/options.h"

#include <sys/types.h>

/* A port on [::] has two shortcuts. */
enum { MAX_LISTENING = 3 * MAX_LISTEN };

enum socket_kind { SOCKET_TCP, SOCKET_UNIX, SOCKET_SHORTCUT };

struct listening {
    int socket; /* -1 once something else has closed it */
    enum socket_kind kind;
    char url[128];    /* as a client names it; empty for a shortcut */
    const char *path; /* of a socket's file, or NULL */
    ino_t file;
};

/* Gives how many it opened, after a failure too. */
size_t sockets_open(struct rm_task *task, struct listening sockets[MAX_LISTENING]);
void socket_close(struct listening *listening);

bool socket_peer_is_own_user(int socket);

#endif
