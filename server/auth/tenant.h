/* A tenant is a team with its own resources, jobs and limits. */
#ifndef SERVER_TENANT_H
#define SERVER_TENANT_H

#include "compute/runtime/device.h"

#include <stdatomic.h>

struct amount {
    size_t resources, bytes;
};

/* server/state/quota.c's, under its lock. */
struct quota_ledger {
    struct amount stored;            /* never less than the truth, once counted */
    struct amount reserved, settled; /* by jobs under way; by all that have stored something */
    bool counted;
    bool asked; /* for room, since the last periodic count */
    uint64_t counts_begun, counts_ended, frees;
    /* Until then, by rm_now_seconds, counting again would find the same. */
    double resources_exact_until, bytes_exact_until;
};

/* Tenants last as long as the server, even when their tokens go. */
struct tenant {
    struct tenant *next;
    char name[65];
    /* From the token file, so SIGHUP may change them. The quotas' defaults are the flags. */
    atomic_size_t quota_resources, quota_bytes;
    atomic_size_t device_memory; /* bytes on each device; 0 for an equal share */
    atomic_bool has_share;       /* it is one of tenant_count() */
    atomic_size_t requests;      /* answered so far */
    atomic_size_t uploading[2];  /* bytes of bodies under way, in memory and spooled */
    atomic_size_t connections;   /* that are busy with its requests */
    atomic_size_t lent_bytes;    /* its part of --shared-memory */
    /* The scheduler's, under its lock. */
    size_t jobs;
    uint64_t last_served;
    /* Bytes that its resources hold on each device. */
    atomic_size_t durable_bytes[RM_MAX_DEVICES], transient_bytes[RM_MAX_DEVICES];
    struct quota_ledger ledger;
};

/* Finds the tenant or adds it, with a share of the server. */
struct tenant *tenant_named(struct rm_task *task, const char *name);
/* The same, but it gets no share: a tenant that only reads metrics must not shrink the others'
 * shares. */
struct tenant *tenant_without_share(struct rm_task *task, const char *name);
void tenant_give_share(struct tenant *tenant);
/* How many tenants share the server; at least 1. */
size_t tenant_count(void);
/* The others follow by `next`. */
struct tenant *tenant_newest(void);
void tenants_free(void);

#endif
