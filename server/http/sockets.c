#include "server/http/sockets.h"

#include "server/base/log.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define UNIX_PREFIX "unix:"

struct opened {
    struct listening *items;
    size_t count;
    size_t address; /* which of options.listen is being opened; those after it are open */
};

/* NULL with errno set. */
static struct listening *listen_at(struct opened *opened, enum socket_kind kind,
                                   const struct sockaddr *address, socklen_t size) {
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, address, size) || listen(fd, SOMAXCONN)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return NULL;
    }
    opened->items[opened->count] = (struct listening){.socket = fd, .kind = kind};
    return &opened->items[opened->count++];
}

/* A later flag overrides an earlier one for the same port or path, as a wrapper's user expects. */
static bool cannot_listen(struct rm_task *task, const struct opened *opened, const char *text) {
    for (size_t i = opened->address + 1; errno == EADDRINUSE && i < options.listen.count; i++)
        if (!strcmp(strrchr(text, ':'), strrchr(options.listen.items[i], ':'))) {
            log_line("--listen %s replaces %s", options.listen.items[i], text);
            return true;
        }
    return rm_fail(task, RM_UNAVAILABLE, "cannot listen on %s: %s", text, strerror(errno));
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
}

static struct addrinfo *resolve(struct rm_task *task, const char *text) {
    char *host = rm_format(task, "%s", text), *port = host ? strrchr(host, ':') : NULL;
    if (!port || !port[1] || port[1 + strspn(port + 1, "0123456789")] ||
        strtoul(port + 1, NULL, 10) > 65535) {
        rm_fail(task, RM_INVALID,
                "--listen must be HOST:PORT, such as 127.0.0.1:8080, or unix:PATH, not '%s'", text);
        return NULL;
    }
    *port++ = 0;
    host += *host == '[';
    host[strcspn(host, "]")] = 0;
    const char *node = !*host ? "0.0.0.0" : strcmp(host, "localhost") ? host : "127.0.0.1";
    struct addrinfo *found = NULL;
    int status = getaddrinfo(node, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status)
        rm_fail(task, RM_INVALID, "cannot listen on %s: %s", text, gai_strerror(status));
    return found;
}

/* Anyone can take such a name first. That only slows clients, which check whose socket it is. */
static void open_shortcut(struct opened *opened, const char *host, const char *port) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1;
    size_t length =
        (size_t)snprintf(name, sizeof address.sun_path - 1, "raymill/%s/%s", host, port);
    if (!listen_at(opened, SOCKET_SHORTCUT, (struct sockaddr *)&address,
                   (socklen_t)(name + length - (char *)&address)))
        log_line("local clients stay on TCP: cannot open the socket @%s: %s", name,
                 strerror(errno));
}

static bool takes_ipv4_too(int socket) {
    int only = 1;
    getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only, &(socklen_t){sizeof only});
    return !only;
}

static void name_port(struct opened *opened, struct listening *listening, bool loopback) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[64] = "", port[8] = "";
    getsockname(listening->socket, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    bool bracketed = address.ss_family == AF_INET6, is_any_ipv6 = !strcmp(host, "::");
    snprintf(listening->url, sizeof listening->url, "%s://%s%s%s:%s",
             options.tls_cert ? "https" : "http", bracketed ? "[" : "", host, bracketed ? "]" : "",
             port);
    if (options.tls_cert || !options.shared_memory)
        return;
    if (loopback || is_any_ipv6)
        open_shortcut(opened, is_any_ipv6 ? "::1" : host, port);
    if (!strcmp(host, "0.0.0.0") || (is_any_ipv6 && takes_ipv4_too(listening->socket)))
        open_shortcut(opened, "127.0.0.1", port);
}

static bool open_port(struct rm_task *task, struct opened *opened, const char *text) {
    struct addrinfo *address = resolve(task, text);
    if (!address)
        return false;
    struct listening *listening;
    if (!is_loopback(address->ai_addr) && !options.token_file && !options.no_auth)
        rm_fail(task, RM_FORBIDDEN,
                "%s can be reached from other machines; give --token-file, or --no-auth to let "
                "anyone in",
                text);
    else if ((listening = listen_at(opened, SOCKET_TCP, address->ai_addr, address->ai_addrlen)))
        name_port(opened, listening, is_loopback(address->ai_addr));
    else
        cannot_listen(task, opened, text);
    freeaddrinfo(address);
    return rm_ok(task);
}

/* A server that is killed leaves its socket's file behind. */
static bool is_left_over(const struct sockaddr_un *address) {
    struct stat status;
    if (lstat(address->sun_path, &status) || !S_ISSOCK(status.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (const struct sockaddr *)address, sizeof *address) && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static bool open_file(struct rm_task *task, struct opened *opened, const char *text) {
    const char *path = text + strlen(UNIX_PREFIX);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return rm_fail(task, RM_INVALID,
                       "the PATH of --listen unix:PATH has 1 to %zu bytes, not %zu",
                       sizeof address.sun_path - 1, strlen(path));
    memcpy(address.sun_path, path, strlen(path));
    if (is_left_over(&address))
        unlink(path);
    struct listening *listening =
        listen_at(opened, SOCKET_UNIX, (struct sockaddr *)&address, sizeof address);
    struct stat status;
    if (!listening || lstat(path, &status))
        return cannot_listen(task, opened, text);
    snprintf(listening->url, sizeof listening->url, "%s", text);
    listening->path = path;
    listening->file = status.st_ino;
    return true;
}

size_t sockets_open(struct rm_task *task, struct listening sockets[MAX_LISTENING]) {
    struct opened opened = {sockets, .address = options.listen.count};
    while (opened.address > 0 && rm_ok(task)) {
        const char *text = options.listen.items[--opened.address];
        if (!strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)))
            open_file(task, &opened, text);
        else
            open_port(task, &opened, text);
    }
    for (size_t i = 0; i < opened.count / 2; i++) { /* back into the flags' order */
        struct listening first = sockets[i];
        sockets[i] = sockets[opened.count - 1 - i];
        sockets[opened.count - 1 - i] = first;
    }
    return opened.count;
}

void socket_close(struct listening *listening) {
    struct stat status;
    /* Another server may have the path by now. */
    if (listening->path && lstat(listening->path, &status) == 0 && status.st_ino == listening->file)
        unlink(listening->path);
    if (listening->socket >= 0)
        close(listening->socket);
}

bool socket_peer_is_own_user(int socket) {
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}
