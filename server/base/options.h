/* raymilld's flags. Each can also come from a RAYMILL_* variable; the flag wins. */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include "compute/runtime/task.h"

#include <stdio.h>

enum { MAX_LISTEN = 8 };

struct addresses {
    const char *items[MAX_LISTEN];
    size_t count;
};

struct options {
    struct addresses listen;
    const char *data, *device, *store;
    const char *token_file, *allow_host, *tls_cert, *tls_key, *log_format;
    size_t workers, queue, max_connections, quota_resources;
    size_t device_memory, max_body, quota_bytes, shared_memory;
    double job_timeout, result_ttl, drain_timeout, client_timeout; /* seconds */
    bool no_auth, no_warm, verify, json_log, help, version;
};

/* Set once, before any thread starts. */
extern struct options options;

/* Strings that it makes live in the task. */
bool options_read(struct rm_task *task, int argc, char **argv);
/* Reads a count or a size as the flag of that name would, with its units and within its range. */
bool options_parse_size(const char *name, const char *text, size_t *size);
void options_print_help(FILE *file);

#endif
