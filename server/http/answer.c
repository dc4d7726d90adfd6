#include "server/http/exchange.h"

#include "server/base/problem.h"
#include "server/http/cors.h"
#include "server/http/eager.h"
#include "server/http/kept_answers.h"
#include "server/http/range.h"
#include "server/http/spliced.h"
#include "server/jobs/pipeline.h"
#include "server/queue/scheduler.h"

#include <stdlib.h>
#include <string.h>

#define CONTENT_POLICY                                                                             \
    "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'"

/* Smaller answers are bounded by the number of connections. */
#define LARGE_ANSWER (4 * RM_MIB)
#define UNREAD_ANSWERS (512 * RM_MIB)

static atomic_size_t unread_bytes;

static struct MHD_Response *problem_response(const struct exchange *exchange) {
    const struct rm_error *error = &exchange->job->api.task.error;
    json_t *problem = exchange->status == 416 ? problem_of_range(error) : problem_of(error);
    char text[8 * sizeof *error];
    size_t size = problem ? json_dumpb(problem, text, sizeof text - 1, JSON_COMPACT) : 0;
    json_decref(problem);
    if (!size || size >= sizeof text)
        size = (size_t)sprintf(text, "{\"status\":%d,\"detail\":\"the server is out of memory\"}",
                               exchange->status);
    text[size++] = '\n';
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return NULL;
    MHD_add_response_header(response, "Content-Type", "application/problem+json");
    if (exchange->status == 429 || exchange->status == 503)
        MHD_add_response_header(response, "Retry-After", "1");
    if (exchange->status == 401)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"raymill\"");
    if (exchange->status == 405)
        MHD_add_response_header(response, "Allow", exchange->allowed);
    if (exchange->job->api.room.needed) {
        snprintf(text, sizeof text, "%zu", exchange->job->api.room.needed);
        MHD_add_response_header(response, "Raymill-Memory-Needed", text);
    }
    return response;
}

static ssize_t stream(void *context, uint64_t position, char *buffer, size_t room) {
    (void)position;
    struct exchange *exchange = context;
    if (exchange->piece == exchange->batch.count) {
        if (!compress_next(&exchange->job->api.task, &exchange->compressor, &exchange->batch))
            return MHD_CONTENT_READER_END_WITH_ERROR;
        if (!exchange->batch.count)
            return MHD_CONTENT_READER_END_OF_STREAM;
        exchange->piece = 0;
    }
    const struct rm_bytes *piece = &exchange->batch.items[exchange->piece];
    size_t size = RM_MIN(room, piece->size - exchange->offset);
    memcpy(buffer, piece->data + exchange->offset, size);
    exchange->offset = (exchange->offset + size) % piece->size;
    exchange->piece += exchange->offset == 0;
    return (ssize_t)size;
}

/* A small body goes from where it lies. A large one streams, so that sent pages can be freed. */
static struct MHD_Response *content_response(struct exchange *exchange) {
    struct rm_task *task = &exchange->job->api.task;
    struct compressor *compressor = &exchange->compressor;
    const struct api_pieces *pieces = compressor->body;
    bool plain = compressor->coding == CODING_IDENTITY;
    if (pieces->size > (plain ? 4 * COMPRESS_BATCH : COMPRESS_BATCH))
        return MHD_create_response_from_callback(plain ? pieces->size : MHD_SIZE_UNKNOWN, 256 << 10,
                                                 stream, exchange, NULL);
    if (!plain) {
        double start = rm_now_seconds();
        compress_next(task, compressor, &exchange->batch);
        exchange->job->seconds[PHASE_ENCODE] += rm_now_seconds() - start;
        pieces = &exchange->batch;
    }
    if (rm_ok(task) && pieces->count <= 1)
        return MHD_create_response_from_buffer(pieces->size,
                                               pieces->count ? (void *)pieces->items[0].data : "",
                                               MHD_RESPMEM_PERSISTENT);
    struct MHD_IoVec *vector = rm_alloc(task, pieces->count, sizeof *vector);
    for (size_t i = 0; vector && i < pieces->count; i++)
        vector[i] = (struct MHD_IoVec){pieces->items[i].data, pieces->items[i].size};
    return vector ? MHD_create_response_from_iovec(vector, (unsigned)pieces->count, NULL, NULL)
                  : NULL;
}

static void add_job_headers(const struct exchange *exchange, struct MHD_Response *response) {
    const struct job *job = exchange->job;
    char text[160];
    if (exchange->route && exchange->route->answer_connection && eager_pays())
        MHD_add_response_header(response, "Raymill-Eager", "true");
    if (job->etag[0])
        MHD_add_response_header(response, "ETag", job->etag);
    if (job->summary_header)
        MHD_add_response_header(response, "Raymill-Summary", job->summary_header);
    if (exchange->submission.accepted_id[0]) {
        snprintf(text, sizeof text, "/v1/jobs/%s", exchange->submission.accepted_id);
        MHD_add_response_header(response, "Location", text);
        MHD_add_response_header(response, "Preference-Applied", "respond-async");
    } else if (job->api.operation || job->stored_timing) {
        pipeline_timing(job, text);
        MHD_add_response_header(response, "Server-Timing", text);
    }
}

static struct MHD_Response *result_response(struct exchange *exchange) {
    struct api_job *api = &exchange->job->api;
    if (api->status == 204 || api->status == 304)
        api->body = (struct api_pieces){0};
    const char *type = api->body.size ? api->media_type : NULL;
    const char *splices = NULL;
    bool has_room = api->room.address && !(api->operation && job_writes(exchange->job));
    if (has_room && !spliced_write_answer(exchange, &exchange->unspliced, &splices))
        return NULL;
    bool compressible = type && !splices && strcmp(type, "image/png") != 0 && !api->compressed &&
                        !exchange->content_range[0];
    enum coding coding = compressible ? coding_choose(exchange_header(exchange, "Accept-Encoding"),
                                                      exchange_header(exchange, "Raymill-Zstd"))
                                      : CODING_IDENTITY;
    exchange->compressor =
        (struct compressor){.body = splices ? &exchange->unspliced : &api->body, .coding = coding};
    struct MHD_Response *response = content_response(exchange);
    if (!response && coding != CODING_IDENTITY) {
        /* The work is done, and a plain answer needs the least memory. */
        rm_take_error(&api->task);
        coding = exchange->compressor.coding = CODING_IDENTITY;
        response = content_response(exchange);
    }
    if (!response) {
        rm_fail(&api->task, RM_FULL, "the server is out of memory for the answer");
        return NULL;
    }
    if (type)
        MHD_add_response_header(response, "Content-Type", type);
    if (splices)
        MHD_add_response_header(response, "Raymill-Splices", splices);
    if (coding != CODING_IDENTITY)
        MHD_add_response_header(response, "Content-Encoding",
                                coding == CODING_GZIP ? "gzip" : "zstd");
    else if (type && (!strcmp(exchange->method, "GET") || !strcmp(exchange->method, "HEAD")))
        MHD_add_response_header(response, "Accept-Ranges", "bytes");
    if (type && !strncmp(type, "text/html", 9))
        MHD_add_response_header(response, "Content-Security-Policy", CONTENT_POLICY);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "Vary", "Accept, Accept-Encoding");
    add_job_headers(exchange, response);
    return response;
}

/* A client that is slow to read must not keep others out of the queue. But once unread answers
 * fill their allowance, further ones keep their places until they are sent, which bounds memory. */
static void give_up_place(struct exchange *exchange, size_t size) {
    size_t held = size < LARGE_ANSWER ? 0 : RM_MAX(size, exchange->job->api.task.host_bytes);
    if (held && atomic_fetch_add(&unread_bytes, held) + held > UNREAD_ANSWERS) {
        unread_bytes -= held;
        return;
    }
    exchange->unread = held;
    queue_leave(exchange->job);
}

void exchange_end_answer(struct exchange *exchange) {
    unread_bytes -= exchange->unread;
    compress_end(&exchange->compressor);
    kept_answer_drop(exchange->kept);
}

enum MHD_Result exchange_answer(struct exchange *exchange) {
    struct job *job = exchange->job;
    const struct rm_task *task = &job->api.task;
    if (rm_ok(task))
        range_select(exchange);
    struct MHD_Response *response = rm_ok(task) ? result_response(exchange) : NULL;
    int status = job->api.status ? job->api.status : 200;
    exchange->status = response || status == 416 ? status : problem_status(task->error.cause);
    if (!response && !(response = problem_response(exchange)))
        return MHD_NO;
    size_t size = rm_ok(task) ? exchange->compressor.body->size : 0;
    give_up_place(exchange, size);
    if (exchange->status == 206 || exchange->status == 416)
        MHD_add_response_header(response, "Content-Range", exchange->content_range);
    cors_add_headers(exchange, response);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "X-Request-Id", exchange->trace.request_id);
    connection_transfers(exchange->connection, rm_now_seconds(), size);
    enum MHD_Result queued =
        MHD_queue_response(exchange->http, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return queued;
}
