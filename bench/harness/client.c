#include "bench/harness/client.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool broken(struct rm_task *task, ssize_t result) {
    return rm_fail(task, RM_UNAVAILABLE, "the connection to the server broke: %s",
                   result == 0 ? "it was closed" : strerror(errno));
}

static bool connect_once(struct rm_task *task, struct client *client) {
    if (client->connected)
        return true;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)client->port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    client->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    client->connected = client->fd >= 0;
    if (!client->connected ||
        setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        connect(client->fd, (struct sockaddr *)&address, sizeof address) != 0)
        return broken(task, -1);
    return true;
}

static bool send_request(struct rm_task *task, const struct client *client,
                         struct bench_request request, const char *headers) {
    static const char first_line[] = "--" CLIENT_BOUNDARY;
    bool multipart = request.body.size > sizeof first_line &&
                     memcmp(request.body.data, first_line, sizeof first_line - 1) == 0;
    char head[8192];
    int length = snprintf(
        head, sizeof head,
        "%s %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Length: %zu\r\n%s%s\r\n", request.method,
        request.path, client->port, request.body.size, headers,
        multipart ? "Content-Type: multipart/form-data; boundary=" CLIENT_BOUNDARY "\r\n" : "");
    if ((size_t)length >= sizeof head)
        return rm_fail(task, RM_TOO_LARGE, "the path %.60s... is too long", request.path);
    struct iovec pieces[] = {{head, (size_t)length},
                             {(void *)request.body.data, request.body.size}};
    while (pieces[0].iov_len + pieces[1].iov_len > 0) {
        ssize_t sent = sendmsg(client->fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
        if (sent <= 0)
            return broken(task, sent);
        for (size_t i = 0, left = (size_t)sent; left > 0 && i < 2; i++) {
            size_t taken = RM_MIN(left, pieces[i].iov_len);
            pieces[i] =
                (struct iovec){(char *)pieces[i].iov_base + taken, pieces[i].iov_len - taken};
            left -= taken;
        }
    }
    return true;
}

/* Gives the part of the body that arrived with the head. */
static bool receive_head(struct rm_task *task, struct client *client, struct rm_bytes *early) {
    char *end = NULL;
    size_t size = 0;
    while (!end) {
        ssize_t got = recv(client->fd, client->head + size, sizeof client->head - size, 0);
        if (got <= 0)
            return broken(task, got);
        size += (size_t)got;
        end = memmem(client->head, size, "\r\n\r\n", 4);
    }
    end[2] = '\0';
    *early = (struct rm_bytes){(uint8_t *)end + 4, size - (size_t)(end + 4 - client->head)};
    client->status = (int)strtol(client->head + strlen("HTTP/1.1"), NULL, 10);
    return true;
}

static bool reserve(struct rm_task *task, struct client *client, size_t size) {
    if (size < client->capacity)
        return true;
    size_t capacity = size + size / 2 + sizeof client->head;
    uint8_t *larger = realloc(client->body, capacity);
    if (!larger)
        return rm_fail(task, RM_FULL, "no memory for an answer of %zu bytes", size);
    client->body = larger;
    client->capacity = capacity;
    return true;
}

static bool receive_at_least(struct rm_task *task, struct client *client, size_t size) {
    while (client->size < size && reserve(task, client, size)) {
        ssize_t got =
            recv(client->fd, client->body + client->size, client->capacity - client->size, 0);
        if (got <= 0)
            return broken(task, got);
        client->size += (size_t)got;
    }
    return rm_ok(task);
}

/* Joins the chunks in place. */
static bool receive_chunks(struct rm_task *task, struct client *client) {
    size_t joined = 0, at = 0;
    for (size_t length = 1; length > 0;) {
        const uint8_t *line_end;
        while (!(line_end = memchr(client->body + at, '\n', client->size - at)))
            if (!receive_at_least(task, client, client->size + 1))
                return false;
        length = strtoull((const char *)client->body + at, NULL, 16);
        size_t start = (size_t)(line_end + 1 - client->body);
        at = start + length + strlen("\r\n");
        if (!receive_at_least(task, client, at))
            return false;
        memmove(client->body + joined, client->body + start, length);
        joined += length;
    }
    client->size = joined;
    return true;
}

static bool receive_body(struct rm_task *task, struct client *client, struct rm_bytes early) {
    if (!reserve(task, client, early.size))
        return false;
    memcpy(client->body, early.data, early.size);
    client->size = early.size;
    if (*client_header(client, "Transfer-Encoding"))
        return receive_chunks(task, client);
    return receive_at_least(task, client,
                            strtoull(client_header(client, "Content-Length"), NULL, 10));
}

bool client_exchange(struct rm_task *task, struct client *client, struct bench_request request,
                     const char *headers) {
    struct rm_bytes early = {0};
    if (!(rm_ok(task) && connect_once(task, client) &&
          send_request(task, client, request, headers) && receive_head(task, client, &early) &&
          receive_body(task, client, early)))
        return false;
    return client->status / 100 == 2 ||
           rm_fail(task, RM_INVALID, "%s %.100s answered %d: %.*s", request.method, request.path,
                   client->status, (int)RM_MIN(client->size, 600), (const char *)client->body);
}

const char *client_header(const struct client *client, const char *name) {
    size_t length = strlen(name);
    for (const char *line = client->head; (line = strchr(line, '\n'));)
        if (strncasecmp(++line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " ");
    return "";
}

void client_close(struct client *client) {
    if (client->connected)
        close(client->fd);
    free(client->body);
    *client = (struct client){.port = client->port};
}
