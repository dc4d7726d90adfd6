/* nats://[USER:PASSWORD@|TOKEN@]HOST[:PORT][,HOST[:PORT]...][?OPTION=VALUE&...] */
#ifndef SERVER_STORE_ADDRESS_H
#define SERVER_STORE_ADDRESS_H

#include "compute/runtime/task.h"

struct nats_address {
    const char *servers[16]; /* nats://HOST:PORT, free of credentials */
    int server_count;
    const char *user, *password; /* a user without a password is a token */
    const char *credentials_path, *ca_path;
    const char *prefix;
    int replicas; /* 0 if not given */
};

/* No error quotes the address, since any part of a mistyped one may be a password. */
bool nats_address_parse(struct rm_task *task, const char *url, struct nats_address *address);

#endif
