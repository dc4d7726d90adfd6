/* The library watches libcurl's sockets, to know when the connection that its memory is lent to
 * ends, and to take a loopback port's shortcut, which docs/local.md describes. */
#include "client/lib/local.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/un.h>
#include <unistd.h>

static bool has_own_port(int socket, int port) {
    struct sockaddr_in6 address = {0}; /* IPv4 has its port in the same place */
    return !getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
           ntohs(address.sin6_port) == port;
}

/* The shortcut takes the descriptor of the TCP connection, on which nothing has been sent. libcurl
 * 7.88 neither keeps a connection to an abstract socket nor takes one that is already made. */
static void take_shortcut(struct local *local, const char *host, int port) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1;
    int length = snprintf(name, sizeof address.sun_path - 1, "raymill/%.64s/%d", host, port);
    int shortcut = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (shortcut < 0)
        return;
    struct ucred peer;
    if (!connect(shortcut, (struct sockaddr *)&address,
                 (socklen_t)(name + length - (char *)&address)) &&
        !getsockopt(shortcut, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
        peer.uid == geteuid() && dup3(shortcut, local->new_socket, O_CLOEXEC) >= 0)
        local->socket = local->new_socket;
    close(shortcut);
}

bool sockets_may_send(struct local *local, const char *host, int port, int own_port) {
    if (local->new_socket >= 0 && has_own_port(local->new_socket, own_port))
        take_shortcut(local, host, port);
    local->new_socket = -1;
    return !local->is_stale;
}

static int before_request(void *local, char *address, char *own_address, int port, int own_port) {
    (void)own_address;
    return sockets_may_send(local, address, port, own_port) ? CURL_PREREQFUNC_OK
                                                            : CURL_PREREQFUNC_ABORT;
}

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)purpose;
    struct local *local = user;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    local_forget(local);
    *(address->family == AF_UNIX ? &local->socket : &local->new_socket) = fd;
    return fd;
}

static int close_socket(void *user, curl_socket_t fd) {
    struct local *local = user;
    if (fd == local->socket || fd == local->new_socket)
        local_forget(local);
    return close(fd);
}

void sockets_configure(struct raymill_client *client) {
    CURL *curl = client->curl;
    struct local *local = &client->local;
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, client->socket_path);
    if (!local->is_wanted)
        return;
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, local);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, local);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETDATA, local);
}
