#include "server/state/owned_blobs.h"

#include "server/state/replay.h"

#include <string.h>

#define LONGEST_CHANGE_SECONDS 86400

static const char *key_of(struct rm_task *task, const char *log, struct api_blob blob) {
    return rm_format(task, OWNED_PREFIX "%s/%s", log, api_blob_name(task, blob));
}

static bool read_blob(struct rm_task *task, void *context, struct api_blob blob,
                      struct rm_bytes *content) {
    struct job *job = context;
    if (STORE(server_store, blob_get, task, key_of(task, job->resource->log, blob), content) &&
        !content->data) {
        resource_lacks(job, "one of its blobs");
        task->error = job->api.task.error;
    }
    return rm_ok(task);
}

struct api_blob_source owned_blobs_of(struct job *job) {
    return (struct api_blob_source){read_blob, job};
}

bool owned_blobs_store(struct job *job, const char *log) {
    struct rm_task *task = &job->api.task;
    for (const struct api_new_blob *each = job->api.new_blobs; each; each = each->next) {
        STORE(server_store, blob_put, task, key_of(task, log, each->blob), &each->content);
        /* An import's blobs are all in one spooled body. */
        for (size_t i = 0; i < each->content.count; i++)
            rm_release_pages(each->content.items[i].data, each->content.items[i].size);
    }
    return store_write_was_harmless(task);
}

bool owned_blobs_list(struct rm_task *task, const char *log, struct store_keys *keys) {
    *keys = (struct store_keys){0};
    return STORE(server_store, blob_list, task, rm_format(task, OWNED_PREFIX "%s/", log), keys);
}

void owned_blobs_spare_used(const struct job *job, struct store_keys *keys) {
    const struct api_blob *used = NULL;
    size_t used_count = keys->count ? job->resource->kind->blobs(job->api.state, &used) : 0,
           kept = 0;
    for (size_t i = 0; i < keys->count; i++) {
        struct api_blob blob = api_blob_named(strrchr(keys->items[i], '/') + 1);
        bool spared = server_store->shared && api_blob_age_seconds(blob) < LONGEST_CHANGE_SECONDS;
        for (size_t k = 0; k < used_count && !spared; k++)
            spared = used[k].id == blob.id;
        if (!spared)
            keys->items[kept++] = keys->items[i];
    }
    keys->count = kept;
}
