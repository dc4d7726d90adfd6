#include "api/core/blobs.h"

#include "api/core/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#define ARRAY_PREFIX "blobs/"
/* An id is the time in milliseconds, then this many random bits. */
enum { RANDOM_BITS = 20 };

static uint64_t now_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

double api_blob_age_seconds(struct api_blob blob) {
    return 1e-3 * ((double)now_milliseconds() - (double)(blob.id >> RANDOM_BITS));
}

const char *api_blob_name(struct rm_task *task, struct api_blob blob) {
    return rm_format(task, "%016" PRIx64 "-%" PRIu64, blob.id, blob.size);
}

struct api_blob api_blob_named(const char *name) {
    char *end;
    uint64_t id = strtoull(name, &end, 16);
    return *end == '-' ? (struct api_blob){id, strtoull(end + 1, NULL, 10)} : (struct api_blob){0};
}

static const struct api_new_blob *find_new(const struct api_job *job, uint64_t id) {
    const struct api_new_blob *each = job->new_blobs;
    while (each && each->blob.id != id)
        each = each->next;
    return each;
}

static bool read_new(struct rm_task *task, void *job, struct api_blob blob,
                     struct rm_bytes *content) {
    const struct api_new_blob *found = find_new(job, blob.id);
    if (!found || found->blob.size != blob.size)
        return rm_fail(task, RM_INVALID,
                       "the saved data is damaged: a blob that it lists is missing");
    *content = found->content.count ? found->content.items[0] : (struct rm_bytes){0};
    return rm_ok(task);
}

bool api_add_blob(struct api_job *job, struct api_blob blob, struct rm_bytes content) {
    struct rm_task *task = &job->task;
    if (job->transient)
        return rm_fail(task, RM_INVALID, "a %s that is not durable cannot keep this",
                       job->operation->kind->noun);
    struct api_new_blob *added = rm_alloc(task, 1, sizeof *added);
    if (!added)
        return false;
    *added = (struct api_new_blob){.blob = blob, .next = job->new_blobs};
    job->new_blobs = added;
    job->entry.blobs = (struct api_blob_source){read_new, job};
    return api_pieces_add(task, &added->content, content.data, content.size);
}

bool api_keep_blob(struct api_job *job, struct rm_bytes content, struct api_blob *blob) {
    uint32_t noise = 0;
    if (getrandom(&noise, sizeof noise, 0) < 0)
        return rm_fail(&job->task, RM_INTERNAL, "the system gives no random numbers");
    uint64_t id = now_milliseconds() << RANDOM_BITS | noise >> (32 - RANDOM_BITS);
    *blob = (struct api_blob){job->new_blobs ? job->new_blobs->blob.id + 1 : id, content.size};
    return api_add_blob(job, *blob, content);
}

bool api_read_blob(struct rm_task *task, struct api_blob_source source, struct api_blob blob,
                   struct rm_bytes *content) {
    if (!source.read)
        return rm_fail(task, RM_INVALID, "the saved data is damaged: its blobs are missing");
    return rm_ok(task) && source.read(task, source.context, blob, content);
}

size_t api_new_blob_bytes(const struct api_job *job) {
    size_t bytes = 0;
    for (const struct api_new_blob *each = job->new_blobs; each; each = each->next)
        bytes += each->blob.size;
    return bytes;
}

static size_t list_blobs(const struct api_job *job, const void *state,
                         const struct api_blob **blobs) {
    return job->operation->kind->blobs ? job->operation->kind->blobs(state, blobs) : 0;
}

bool api_export_blobs(struct api_job *job, struct api_bundle *saved) {
    struct rm_task *task = &job->task;
    const struct api_blob *blobs = NULL;
    struct rm_bytes content;
    size_t count = list_blobs(job, job->state, &blobs);
    for (size_t i = 0; i < count && api_read_blob(task, job->blobs, blobs[i], &content); i++) {
        rm_release_pages(content.data, content.size); /* reading it checked them all */
        api_bundle_attach(
            task, saved, rm_format(task, ARRAY_PREFIX "%s", api_blob_name(task, blobs[i])),
            (struct rm_array){RM_UINT8, RM_SHAPE(content.size), (void *)content.data});
    }
    return rm_ok(task);
}

bool api_import_blobs(struct api_job *job) {
    struct api_bundle *entry = &job->entry;
    size_t kept = 0;
    for (size_t i = 0; job->operation->kind->blobs && i < entry->count; i++) {
        struct api_array array = entry->arrays[i];
        if (strncmp(array.name, ARRAY_PREFIX, strlen(ARRAY_PREFIX)) != 0) {
            entry->arrays[kept++] = array;
            continue;
        }
        struct rm_bytes content = {array.values.data, rm_array_bytes(&array.values)};
        struct api_blob blob = {api_blob_named(array.name + strlen(ARRAY_PREFIX)).id, content.size};
        api_add_blob(job, blob, content);
    }
    if (job->operation->kind->blobs)
        entry->count = kept;
    return rm_ok(&job->task);
}

bool api_check_new_blobs(struct api_job *job, const void *state) {
    const struct api_blob *blobs = NULL;
    struct rm_bytes content;
    size_t count = list_blobs(job, state, &blobs);
    for (size_t i = 0; i < count && read_new(&job->task, job, blobs[i], &content); i++)
        continue;
    return rm_ok(&job->task);
}
