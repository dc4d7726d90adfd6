/* A client of the raymill service. Build with `pkg-config --cflags --libs raymill`.
 *
 * A client keeps its connection open between calls, and one thread uses it at a time. Parameters
 * and summaries are JSON text. Answers 429 and 503 did no work, and are retried. A change that may
 * have been applied is sent again only if it has an idempotency key.
 *
 * With a server on this machine, arrays travel through shared memory, unless $RAYMILL_LOCAL is 0.
 */
#ifndef RAYMILL_H
#define RAYMILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RAYMILL_DEFAULT_URL "http://127.0.0.1:8080"
#define RAYMILL_MAX_RANK 5
#define RAYMILL_JOB_ID_SIZE 65

enum raymill_status {
    RAYMILL_OK,
    RAYMILL_LOCAL_FAULT,  /* a file, memory, or the request's own fields */
    RAYMILL_UNREACHABLE,  /* no answer, or one cut short */
    RAYMILL_UNAUTHORIZED, /* 401 */
    RAYMILL_REFUSED,      /* any other 4xx: the request is at fault */
    RAYMILL_BUSY,         /* 429 or 503, still, after the retries */
    RAYMILL_SERVER_FAULT, /* any other 5xx, or an answer that is not raymill's */
    RAYMILL_CANCELLED,    /* by the progress function */
    /* A change may or may not have been applied: its answer was lost, or the server cannot tell. */
    RAYMILL_OUTCOME_UNKNOWN,
    RAYMILL_DAMAGED,             /* what the server has stored; replace or restore the resource */
    RAYMILL_PRECONDITION_FAILED, /* 412: a condition did not hold, and nothing was done */
    RAYMILL_NOT_MODIFIED,        /* 304: if_none_match named the current version; no body */
};

enum raymill_dtype {
    RAYMILL_FLOAT32,
    RAYMILL_FLOAT64,
    RAYMILL_FLOAT16,
    RAYMILL_INT8,
    RAYMILL_UINT8,
    RAYMILL_INT16,
    RAYMILL_UINT16,
    RAYMILL_INT32,
    RAYMILL_UINT32,
    RAYMILL_INT64,
    RAYMILL_UINT64,
    RAYMILL_BOOL,
};

/* Little-endian, row-major and dense. */
struct raymill_array {
    const char *name;
    enum raymill_dtype dtype;
    int rank;
    size_t shape[RAYMILL_MAX_RANK];
    const void *data;
};

/* Set one of `path`, `bytes` and `array`. Each must last until the call returns. */
struct raymill_input {
    const char *name; /* of the part; NULL for a request's only input, if it is the main one */
    const char *path;
    const void *bytes;
    size_t size;
    const struct raymill_array *array;
};

struct raymill_request {
    const char *method; /* "POST" */
    const char *path;   /* "/v1/volumes/chest/drr" */
    const char *params; /* a JSON object, or NULL */
    const struct raymill_input *inputs;
    size_t input_count;
    /* The answer is a set of arrays: ask for safetensors, packed if the client compresses, and fill
     * the result's `arrays`. */
    bool arrays;
    FILE *output;                /* takes the body as it arrives; not with `arrays` */
    const char *idempotency_key; /* optional */
};

/* Release it with raymill_result_free, whatever the call returned. It may outlast its client. */
struct raymill_result {
    long http_status;    /* 0 without an answer */
    const char *summary; /* JSON, or NULL; after a refusal, the problem */
    void *body;          /* decompressed and unpacked, with a NUL after it */
    size_t size;
    size_t wire_size; /* as it travelled */
    struct raymill_array *arrays;
    size_t array_count;
};

enum raymill_stage { RAYMILL_SENDING, RAYMILL_WAITING, RAYMILL_RUNNING, RAYMILL_RECEIVING };

enum raymill_compression { RAYMILL_COMPRESS_IF_REMOTE, RAYMILL_COMPRESS, RAYMILL_UNCOMPRESSED };

/* {0} gives the defaults. */
struct raymill_options {
    /* http://..., https://... or unix:PATH. Else $RAYMILL_URL, else a unix:PATH in
     * $RAYMILL_LISTEN, else RAYMILL_DEFAULT_URL. */
    const char *url;
    const char *token; /* else $RAYMILL_TOKEN; "" for none */
    enum raymill_compression compression;
    double retry_seconds;   /* for all retries of a call; 0 for 60, negative for no retries */
    double timeout_seconds; /* of each HTTP exchange; 0 for none */
    /* Called about once a second or more, with a fraction of the stage. False cancels the call. */
    bool (*progress)(void *context, enum raymill_stage stage, double fraction);
    void *context;
};

struct raymill_client;

/* Connects at the first call. NULL only when memory runs out; `options` may be NULL. */
struct raymill_client *raymill_open(const struct raymill_options *options);
void raymill_close(struct raymill_client *client);
/* One line on the last failure: the server's own words, where it gave any. */
const char *raymill_error(const struct raymill_client *client);
/* The server's time for "decode", "queue", "run", "store" or "encode" in the last answer, or 0. */
double raymill_timing_ms(const struct raymill_client *client, const char *stage);
/* What the server's log calls the last request, or "". */
const char *raymill_request_id(const struct raymill_client *client);
/* The last answer's ETag, which names the resource's version; or "". */
const char *raymill_etag(const struct raymill_client *client);
/* Sends If-Match and If-None-Match with the next raymill_call or raymill_submit. Each is an ETag,
 * "*" or NULL, and must last until then; the result of raymill_etag does. */
void raymill_set_conditions(struct raymill_client *client, const char *if_match,
                            const char *if_none_match);

enum raymill_status raymill_call(struct raymill_client *client,
                                 const struct raymill_request *request,
                                 struct raymill_result *result);

/* Queues the request and returns at once. */
enum raymill_status raymill_submit(struct raymill_client *client,
                                   const struct raymill_request *request,
                                   char job_id[RAYMILL_JOB_ID_SIZE]);
/* Reports a job's progress until it ends, then gives what raymill_call would have. Of `request`,
 * which may be NULL, only `arrays` and `output` count. */
enum raymill_status raymill_wait(struct raymill_client *client, const char *job_id,
                                 const struct raymill_request *request,
                                 struct raymill_result *result);
/* Cancels a job, or drops its result. */
enum raymill_status raymill_cancel(struct raymill_client *client, const char *job_id);

/* NULL if the result has no array of that name. */
const struct raymill_array *raymill_find(const struct raymill_result *result, const char *name);
size_t raymill_array_bytes(const struct raymill_array *array);
/* False, with errno set, if the file refuses it. */
bool raymill_write_npy(const struct raymill_array *array, FILE *file);
void raymill_result_free(struct raymill_result *result);

const char *raymill_version(void);

#ifdef __cplusplus
}
#endif

#endif
