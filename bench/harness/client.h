/* A keep-alive HTTP client for loopback that adds as little as it can to what it times: one
 * sendmsg a request, and reads straight into a buffer that it keeps. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#include "bench/bench.h"

/* A body that starts with this line is sent as multipart/form-data. */
#define CLIENT_BOUNDARY "raymill-bench-3f9a1c7e5d2b4806"

/* {.port = N} is one that connects at its first request. */
struct client {
    int port;
    bool connected;
    int fd;
    /* Of the last answer. */
    int status;
    char head[8192];
    uint8_t *body;
    size_t size, capacity;
};

/* `headers` is whole lines, or empty. Any status but 2xx fails the task. */
bool client_exchange(struct rm_task *task, struct client *client, struct bench_request request,
                     const char *headers);
/* The value of a header of the last answer, up to its line's end; empty if there is none. */
const char *client_header(const struct client *client, const char *name);
void client_close(struct client *client);

#endif
