/* A request as far as the host takes it: routed, checked, stored for later and decoded. Five lines
 * give the method, path, query, Content-Type and Accept, and the rest is the body. */
#include "api/request.h"
#include "api/formats/reader.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *next_line(struct rm_task *task, struct reader *reader) {
    struct rm_bytes line = {(const uint8_t *)"", 0};
    reader_line(reader, &line);
    return rm_format(task, "%.*s", (int)line.size, line.data);
}

static size_t split_query(char *query, struct api_field *fields, size_t capacity) {
    size_t count = 0;
    for (char *value; count < capacity && (value = strsep(&query, "&")); count++) {
        fields[count].key = strsep(&value, "=");
        fields[count].value = value;
    }
    return count;
}

static struct rm_bytes joined(struct rm_task *task, const struct api_pieces *pieces) {
    uint8_t *all = rm_alloc(task, pieces->size, 1);
    for (size_t i = 0, done = 0; all && i < pieces->count; done += pieces->items[i++].size)
        memcpy(all + done, pieces->items[i].data, pieces->items[i].size);
    return (struct rm_bytes){all, pieces->size};
}

/* What is accepted as an asynchronous job must be the same request after a restart. */
static void check_stored_form(struct api_job *job, const char *path) {
    struct api_job restored = {0};
    struct api_pieces saved = {0};
    char before[API_DIGEST_SIZE], after[API_DIGEST_SIZE];
    if (api_digest(job, before) && api_save_request(job, path, &saved) &&
        (!api_restore_request(&restored, joined(&restored.task, &saved)) ||
         !api_digest(&restored, after) || strcmp(before, after) != 0))
        abort();
    api_job_release(&restored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct api_job job = {.task.host_limit = 256 * RM_MIB};
    struct rm_task *task = &job.task;
    struct reader reader = reader_of((struct rm_bytes){data, size});
    struct api_field fields[64];
    char allowed[64] = "";
    const char *method = next_line(task, &reader), *path = next_line(task, &reader);
    struct api_request request = {.query = fields};
    request.query_count = split_query(next_line(task, &reader), fields, RM_COUNT(fields));
    request.content_type = next_line(task, &reader);
    request.accept = next_line(task, &reader);
    request.body = (struct rm_bytes){data + reader.position, reader_left(&reader)};
    if (api_align(task, &request.body) && api_route(&job, method, path, allowed) &&
        api_read_request(&job, &request)) {
        check_stored_form(&job, path);
        if (!job.importing && job.operation->decode && !job.operation->decode(&job) && rm_ok(task))
            abort(); /* a refusal without a reason */
    }
    api_job_release(&job);
    return 0;
}
