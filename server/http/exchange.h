/* One HTTP request and its answer, from the headers until the last byte is sent. */
#ifndef SERVER_EXCHANGE_H
#define SERVER_EXCHANGE_H

#include "api/core/growing.h"
#include "server/http/compress.h"
#include "server/http/connections.h"
#include "server/http/routes.h"
#include "server/jobs/submit.h"

#include <microhttpd.h>

struct exchange {
    struct MHD_Connection *http;
    struct connection *connection;
    struct job *job;            /* holds the memory, and in the end the answer or the error */
    const struct route *route;  /* NULL for an operation of api/ */
    const char *label;          /* for metrics */
    char method[16], path[256]; /* for the log, which never gets the query */
    struct trace trace;
    char allowed[64];
    double start;

    struct api_growing body;
    size_t received, charged, drained;
    struct submission submission;
    size_t answer_memory; /* the number of the loan that is the job's room */

    int status;             /* 0 until the answer is queued */
    char content_range[80]; /* empty for a whole answer */
    struct kept_answer *kept;
    struct api_pieces unspliced; /* what is to be sent of an answer that has room */
    struct compressor compressor;
    struct api_pieces batch; /* what is being sent of a large answer */
    size_t piece, offset;
    size_t unread; /* bytes counted towards the allowance for unread answers */
};

static inline const char *exchange_header(const struct exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->http, MHD_HEADER_KIND, name);
}

/* In this order. Each gives MHD_NO to close the connection. */
enum MHD_Result exchange_begin(struct exchange *exchange, const char *method, const char *path);
enum MHD_Result exchange_receive(struct exchange *exchange, const char *data, size_t size);
enum MHD_Result exchange_run(struct exchange *exchange);
void exchange_end(struct exchange *exchange, bool delivered);

/* Queues the job's body, or its error. */
enum MHD_Result exchange_answer(struct exchange *exchange);
/* Frees what sending it took, whether or not it was sent. */
void exchange_end_answer(struct exchange *exchange);

#endif
