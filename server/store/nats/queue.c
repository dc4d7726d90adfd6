/* An item's subject names its owner, and one lease covers all that a process owns. (A JetStream
 * consumer cannot hand an item to the node that pushed it, which has the job's data at hand.)
 * In doubt an item is claimed twice rather than never: a job that runs again finds itself done. */
#include "server/store/nats/nats_store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define OWNER_TOKEN 2
#define TIME_TOKEN 3
#define ITEM_TOKEN 4
#define SETTLE_SECONDS 3.0 /* after an outage, for the others to renew their leases too */

static const char *lease_key(struct rm_task *task, const char *owner) {
    const char *key = rm_format(task, "leases/%.16s", owner);
    return key ? key : "";
}

bool nats_renew_lease(struct nats_store *store, struct rm_task *task) {
    double started = rm_now_seconds();
    struct nats_header header = {.expires = store_wall_seconds() + NATS_LEASE_SECONDS};
    const char *subject =
        nats_subject(task, &store->link, NATS_SLOTS, "own", lease_key(task, store->owner));
    uint64_t sequence = STORE_ANY_VERSION;
    store->renewing_since = started;
    nats_publish(task, &store->link, NATS_SLOTS, subject,
                 (struct rm_bytes){(const uint8_t *)&header, sizeof header}, &sequence);
    if (!rm_ok(task) || rm_now_seconds() - started > 1)
        store->last_outage = rm_now_seconds();
    store->renewing_since = INFINITY;
    if (rm_ok(task)) {
        nats_drop_replaced(&store->link, store->lease);
        store->lease = sequence;
    }
    return rm_ok(task);
}

void nats_end_lease(struct nats_store *store) {
    struct rm_task task = {0};
    nats_slot_delete(&task, &store->link, "own", lease_key(&task, store->owner), STORE_ANY_VERSION);
    rm_task_release(&task);
}

/* While this process cannot renew its own lease, the lapse of another's says nothing. */
static bool leases_are_telling(const struct nats_store *store) {
    double now = rm_now_seconds();
    return now - store->renewing_since < 1 && now - store->last_outage > SETTLE_SECONDS;
}

static uint64_t publish_item(struct nats_store *store, struct rm_task *task, double microseconds,
                             const char *item) {
    const char *group = rm_format(task, "%s.%.0f", store->owner, microseconds);
    uint64_t sequence = STORE_ANY_VERSION;
    nats_publish(task, &store->link, NATS_QUEUE,
                 nats_subject(task, &store->link, NATS_QUEUE, group, item),
                 (struct rm_bytes){(const uint8_t *)"1", 1}, &sequence);
    return sequence;
}

static bool queue_push(struct store *store, struct rm_task *task, const char *item) {
    publish_item(nats_store(store), task, 1e6 * store_wall_seconds(), item);
    return rm_ok(task);
}

static double pushed_at(const char *subject) {
    return (double)strtoull(nats_skip_tokens(subject, TIME_TOKEN), NULL, 10);
}

static const char *oldest_lapsed(struct nats_store *store, struct rm_task *task) {
    struct store_keys subjects;
    if (!nats_list(task, &store->link, NATS_QUEUE,
                   nats_subject(task, &store->link, NATS_QUEUE, NULL, ""), &subjects) ||
        !subjects.count)
        return NULL;
    store_keys_sort(&subjects); /* by owner, and then oldest first */
    const char *oldest = NULL, *checked = "";
    for (size_t i = 0; i < subjects.count; i++) {
        const char *subject = subjects.items[i], *owner = nats_skip_tokens(subject, OWNER_TOKEN);
        if (strncmp(owner, checked, 16) == 0 || strncmp(owner, store->owner, 16) == 0)
            continue;
        checked = owner;
        struct nats_head lease;
        if (nats_slot_get(task, &store->link, "own", lease_key(task, owner), &lease) &&
            !lease.header && (!oldest || pushed_at(subject) < pushed_at(oldest)))
            oldest = subject;
    }
    return rm_ok(task) && leases_are_telling(store) ? oldest : NULL;
}

/* Copies the item under this owner, and keeps the copy unless another removed the original first.
 */
static const char *take_over(struct nats_store *store, struct rm_task *task, const char *subject) {
    struct nats_message original;
    const char *item = nats_key(task, nats_skip_tokens(subject, ITEM_TOKEN));
    if (!nats_get_last(task, &store->link, NATS_QUEUE, subject, &original) || !original.sequence)
        return NULL;
    uint64_t copy = publish_item(store, task, pushed_at(subject), item);
    if (!rm_ok(task))
        return NULL;
    struct rm_task removal = {0};
    if (nats_remove(&removal, &store->link, NATS_QUEUE, original.sequence) != NATS_REFUSED)
        return item;
    nats_remove(task, &store->link, NATS_QUEUE, copy);
    return NULL;
}

static bool queue_claim(struct store *base, struct rm_task *task, const char **item) {
    struct nats_store *store = nats_store(base);
    *item = NULL;
    pthread_mutex_lock(&store->claim_lock);
    const char *subject;
    for (int race = 0; race < 8 && !*item && (subject = oldest_lapsed(store, task)); race++)
        *item = take_over(store, task, subject);
    pthread_mutex_unlock(&store->claim_lock);
    return rm_ok(task);
}

static bool queue_acknowledge(struct store *store, struct rm_task *task, const char *item) {
    struct nats_link *link = &nats_store(store)->link;
    return nats_remove_all(task, link, NATS_QUEUE,
                           nats_subject(task, link, NATS_QUEUE, "*.*", item), UINT64_MAX);
}

void nats_add_queue_methods(struct store_methods *methods) {
    methods->queue_push = queue_push;
    methods->queue_claim = queue_claim;
    methods->queue_acknowledge = queue_acknowledge;
}
