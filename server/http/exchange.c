/* A request's steps: admit it by its headers, gather its body, run it, log it. */
#include "server/http/exchange.h"

#include "api/core/limits.h"
#include "api/formats/bytes/inflate.h"
#include "server/base/options.h"
#include "server/http/cors.h"
#include "server/http/metrics.h"
#include "server/http/range.h"
#include "server/http/spliced.h"
#include "server/http/trace.h"
#include "server/queue/scheduler.h"
#include "server/state/quota.h"
#include "server/state/resource.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* An answer before the body's end closes the connection, which many clients report as a broken
 * pipe instead of the refusal. So a refused body is read and thrown away, up to these sizes. */
#define DRAINED_BYTES (64 * RM_MIB)
#define DRAINED_UNDECLARED_BYTES RM_GIB

/* Bodies up to this size are gathered in memory, and together may hold so much of it. */
#define BODY_IN_MEMORY (32 * RM_MIB)
#define BODIES_IN_MEMORY (512 * RM_MIB)
enum { LARGEST_BODIES_AT_ONCE = 8, MAX_QUERY_FIELDS = 256, MAX_CONDITION_BYTES = 4096 };

static atomic_size_t uploading[2]; /* of all tenants together */

static void refund(struct exchange *exchange) {
    if (!exchange->job->tenant)
        return;
    bool spools = exchange->charged > BODY_IN_MEMORY;
    uploading[spools] -= exchange->charged;
    exchange->job->tenant->uploading[spools] -= exchange->charged;
    exchange->charged = 0;
}

static bool takes_body(const struct exchange *exchange) {
    return !exchange->route || exchange->route->takes_body;
}

static size_t body_limit(const struct exchange *exchange) {
    return exchange->route ? API_MAX_RESULT_BYTES : options.max_body;
}

/* Admits a body by its size, before those bytes are read. */
static bool charge(struct exchange *exchange, size_t bytes) {
    struct rm_task *task = &exchange->job->api.task;
    if (bytes <= exchange->charged)
        return true;
    if (bytes > body_limit(exchange))
        return rm_fail(task, RM_TOO_LARGE,
                       "the body is over the limit of %zu bytes; send less, or raise --max-body",
                       body_limit(exchange));
    refund(exchange);
    exchange->charged = bytes;
    bool spools = bytes > BODY_IN_MEMORY;
    size_t total = atomic_fetch_add(&uploading[spools], bytes) + bytes;
    size_t own = atomic_fetch_add(&exchange->job->tenant->uploading[spools], bytes) + bytes;
    size_t most = spools ? LARGEST_BODIES_AT_ONCE * body_limit(exchange) : BODIES_IN_MEMORY;
    /* As in the queue, a tenant under its share gets in whatever others hold. */
    return total <= most || own <= most / tenant_count() ||
           rm_fail(task, RM_BUSY, "too many uploads are under way; try again shortly");
}

static bool is_compressed(const struct exchange *exchange) {
    const char *coding = exchange_header(exchange, "Content-Encoding");
    return coding && *coding && strcasecmp(coding, "identity") != 0;
}

static bool check_coding(struct exchange *exchange) {
    const char *coding = exchange_header(exchange, "Content-Encoding");
    return !is_compressed(exchange) || !strcasecmp(coding, "zstd") || !strcasecmp(coding, "gzip") ||
           !strcasecmp(coding, "x-gzip") ||
           rm_fail(&exchange->job->api.task, RM_UNKNOWN_FORMAT,
                   "the Content-Encoding '%.40s' is unknown; use zstd or gzip", coding);
}

static bool needs_device(const struct job *job) {
    return job->api.operation->access != API_ENUMERATE && job->api.operation->access != API_REMOVE;
}

static bool identify(struct exchange *exchange) {
    struct job *job = exchange->job;
    struct credentials credentials = {.authorization = exchange_header(exchange, "Authorization"),
                                      .host = exchange_header(exchange, "Host"),
                                      .origin = exchange_header(exchange, "Origin"),
                                      .fetch_site = exchange_header(exchange, "Sec-Fetch-Site"),
                                      .tenant = exchange_header(exchange, "Raymill-Tenant")};
    struct caller caller = access_check(&job->api.task, &credentials);
    job->tenant = caller.tenant;
    job->role = caller.role;
    job->reader = caller.reader;
    return job->tenant;
}

/* `route` is NULL for an operation. */
static bool check_role(struct job *job, const struct route *route) {
    struct rm_task *task = &job->api.task;
    if (job->role == ROLE_METRICS_ONLY && !(route && route->metrics))
        return rm_fail(task, RM_FORBIDDEN, "this token is metrics-only: it may read only /metrics");
    if (route && route->admin && job->role != ROLE_ADMIN)
        return rm_fail(task, RM_FORBIDDEN, "this route needs an admin token");
    if (!route && job->role == ROLE_READ_ONLY && job_writes(job))
        return rm_fail(task, RM_FORBIDDEN,
                       "this token is read-only: it may not create, change or delete a resource");
    return true;
}

/* Spares the caller an upload to something that is not there. A request with a key may be a repeat
 * that is owed its first answer. */
static bool check_target(struct exchange *exchange, size_t length) {
    bool is_worth_asking = length > BODY_IN_MEMORY || exchange_header(exchange, "Expect");
    return !is_worth_asking || exchange_header(exchange, "Idempotency-Key") ||
           resource_may_exist(exchange->job);
}

static bool admit(struct exchange *exchange, const char *method, const char *path, size_t length) {
    struct job *job = exchange->job;
    struct rm_task *task = &job->api.task;
    const struct route *route = exchange->route =
        cors_is_preflight(exchange) ? &cors_preflight
                                    : route_find(job, method, path, exchange->allowed);
    if (route)
        exchange->label = route->label;
    if (route && route->open)
        return rm_ok(task);
    /* Authentication comes first, so a caller without a token gets 401 even for a wrong path. */
    struct rm_error routing = rm_take_error(task);
    if (!identify(exchange) || !connection_admit(task, exchange->connection, job->tenant))
        return false;
    task->error = routing;
    if (route)
        return rm_ok(task) && check_role(job, route) &&
               (!route->takes_body || (check_coding(exchange) && charge(exchange, length) &&
                                       api_growing_expect(task, &exchange->body, length)));
    if (!api_route(&job->api, method, path, exchange->allowed))
        return false;
    exchange->label = job->api.operation->id;
    job->path = rm_format(task, "%s", path);
    /* An admin may act as a tenant that has no token, whose work then needs a share too. */
    if (job->role == ROLE_ADMIN && needs_device(job) &&
        (job_writes(job) || job->api.operation->access == API_STATELESS))
        tenant_give_share(job->tenant);
    return check_role(job, NULL) && check_coding(exchange) && charge(exchange, length) &&
           check_target(exchange, length) &&
           (!needs_device(job) || queue_has_room(task, job->tenant)) &&
           api_growing_expect(task, &exchange->body, length);
}

enum MHD_Result exchange_begin(struct exchange *exchange, const char *method, const char *path) {
    snprintf(exchange->method, sizeof exchange->method, "%s", method);
    snprintf(exchange->path, sizeof exchange->path, "%s", path);
    trace_start(&exchange->trace, exchange_header(exchange, "X-Request-Id"),
                exchange_header(exchange, "traceparent"));
    exchange->job->trace = exchange->trace;
    exchange->label = "unknown";
    exchange->start = rm_now_seconds();
    connection_transfers(exchange->connection, exchange->start, 0);
    const char *declared = exchange_header(exchange, "Content-Length");
    size_t length = declared ? strtoull(declared, NULL, 10) : 0;
    if (admit(exchange, strcmp(method, "HEAD") ? method : "GET", path, length))
        return MHD_YES;
    refund(exchange);
    bool at_once = length > DRAINED_BYTES || exchange_header(exchange, "Expect");
    return at_once ? exchange_answer(exchange) : MHD_YES;
}

enum MHD_Result exchange_receive(struct exchange *exchange, const char *data, size_t size) {
    struct rm_task *task = &exchange->job->api.task;
    exchange->received += size;
    /* Only a known caller gets more time for sending more. */
    bool known = exchange->job->tenant;
    connection_transfers(exchange->connection, exchange->start, known ? exchange->received : 0);
    if (rm_ok(task) && takes_body(exchange) && charge(exchange, exchange->received) &&
        api_growing_append(task, &exchange->body, data, size))
        return MHD_YES;
    refund(exchange);
    exchange->drained += size;
    return exchange->drained <= (known ? DRAINED_UNDECLARED_BYTES : DRAINED_BYTES) ? MHD_YES
                                                                                   : MHD_NO;
}

struct query {
    struct api_field fields[MAX_QUERY_FIELDS];
    size_t count;
};

/* Probes may add parameters of their own, such as one to get past a cache. */
static void keep_known_fields(struct query *query, const struct api_param *params) {
    size_t count = 0;
    for (size_t i = 0; i < query->count; i++)
        for (const struct api_param *param = params; param->name; param++)
            if (!strcmp(param->name, query->fields[i].key))
                query->fields[count++] = query->fields[i];
    query->count = count;
}

static enum MHD_Result add_field(void *context, enum MHD_ValueKind kind, const char *key,
                                 const char *value) {
    (void)kind;
    struct query *query = context;
    /* No route has this many parameters, so the first ones already hold an error. */
    query->fields[query->count++] = (struct api_field){key, value};
    return query->count < MAX_QUERY_FIELDS ? MHD_YES : MHD_NO;
}

/* Leaves all of the body in the job's own memory, without its content coding. */
static bool make_body_whole(struct exchange *exchange, struct api_request *request) {
    struct rm_task *task = &exchange->job->api.task;
    struct rm_bytes *body = &request->body;
    api_splice_in(task, request->splices, 0, body);
    request->splices.count = 0;
    return rm_ok(task) && (!is_compressed(exchange) || !body->size ||
                           inflate_bytes(task, *body, "the body", body_limit(exchange), body));
}

/* A copy, since an asynchronous job outlives its connection. */
static const char *kept_header(struct exchange *exchange, const char *name) {
    const char *value = exchange_header(exchange, name);
    struct rm_task *task = &exchange->job->api.task;
    for (const char *at = value; at && *at; at++)
        if ((*at < ' ' && *at != '\t') || *at > '~' || at - value == MAX_CONDITION_BYTES) {
            rm_fail_param(task, name, "%s must be * or ETags, in at most %d ASCII characters", name,
                          MAX_CONDITION_BYTES);
            return NULL;
        }
    return value ? rm_format(task, "%s", value) : NULL;
}

static void run_operation(struct exchange *exchange, struct api_request *request) {
    struct job *job = exchange->job;
    struct rm_task *task = &job->api.task;
    double start = rm_now_seconds();
    job->deadline = start + options.job_timeout;
    if ((needs_device(job) && !queue_admit(job, false)) || !resource_join(job))
        return;
    const char *preferences = exchange_header(exchange, "Prefer");
    exchange->submission =
        (struct submission){.idempotency_key = exchange_header(exchange, "Idempotency-Key"),
                            .asynchronous = needs_device(job) && preferences &&
                                            strcasestr(preferences, "respond-async")};
    /* Nothing that is digested or stored may lie where the caller can rewrite it. */
    bool is_kept = exchange->submission.idempotency_key || exchange->submission.asynchronous ||
                   exchange_header(exchange, "Range");
    job->api.fills_room = job->api.room.address && !is_kept && !job_writes(job);
    if (((is_kept || is_compressed(exchange)) && !make_body_whole(exchange, request)) ||
        !api_read_request(&job->api, request))
        return;
    job->seconds[PHASE_DECODE] = rm_now_seconds() - start;
    job->if_match = kept_header(exchange, "If-Match");
    job->if_none_match = kept_header(exchange, "If-None-Match");
    range_prepare(exchange);
    if (rm_ok(task))
        exchange->job = job_submit(job, &exchange->submission);
}

static void run_route(struct exchange *exchange, struct api_request *request) {
    const struct route *route = exchange->route;
    struct api_job *api = &exchange->job->api;
    if (route->takes_body && make_body_whole(exchange, request) &&
        (api->files = rm_alloc(&api->task, 1, sizeof *api->files)))
        api->files[api->file_count++] = (struct api_file){"body", "", .bytes = request->body};
    if (!rm_ok(&api->task) ||
        (route->params && !(api->params = api_read_query(&api->task, request, route->params))))
        return;
    if (route->answer_connection)
        route->answer_connection(exchange);
    else
        route->answer(exchange->job);
}

enum MHD_Result exchange_run(struct exchange *exchange) {
    struct rm_task *task = &exchange->job->api.task;
    struct query query;
    query.count = 0;
    MHD_get_connection_values(exchange->http, MHD_GET_ARGUMENT_KIND, add_field, &query);
    if (exchange->route && exchange->route->open && exchange->route->params)
        keep_known_fields(&query, exchange->route->params);
    struct api_request request = {.query = query.fields,
                                  .query_count = query.count,
                                  .content_type = exchange_header(exchange, "Content-Type"),
                                  .accept = exchange_header(exchange, "Accept"),
                                  .body = api_growing_finish(task, &exchange->body)};
    connection_works(exchange->connection);
    if (rm_ok(task) && spliced_read_request(exchange, &request) && takes_body(exchange))
        charge(exchange, exchange->received);
    if (rm_ok(task) && exchange->route)
        run_route(exchange, &request);
    else if (rm_ok(task))
        run_operation(exchange, &request);
    spliced_check_job(exchange);
    resource_leave(exchange->job);
    quota_settle(exchange->job, (struct amount){0});
    refund(exchange);
    return exchange_answer(exchange);
}

static void report(const struct exchange *exchange, bool delivered) {
    const struct job *job = exchange->job;
    const struct rm_error *error = &job->api.task.error;
    double seconds = rm_now_seconds() - exchange->start;
    size_t sent =
        error->cause == RM_OK && strcmp(exchange->method, "HEAD") != 0 ? job->api.body.size : 0;
    /* 499, as in nginx's logs: the client left before an answer. */
    int status = exchange->status ? exchange->status : 499;
    metrics_count(exchange->label, status, seconds, exchange->received, sent);
    if (job->tenant)
        job->tenant->requests++;
    /* Only the server's own failures are logged with their cause: others may quote the request. */
    const char *cause = status >= 500 ? error->detail : "";
    const struct log_field fields[] = {{"method", .text = exchange->method},
                                       {"path", .text = exchange->path},
                                       {"operation", .text = exchange->label},
                                       {"status", .number = status},
                                       {"milliseconds", .number = round(1e5 * seconds) / 100},
                                       {"bytes_in", .number = (double)exchange->received},
                                       {"bytes_out", .number = (double)sent},
                                       {"tenant", .text = job->tenant ? job->tenant->name : ""},
                                       {"job", .text = exchange->submission.accepted_id},
                                       {"error", .text = cause},
                                       {0}};
    log_traced(&exchange->trace, fields, "%s %s %d %.2fms in=%zu out=%zu tenant=%s%s%s%s",
               exchange->method, exchange->path, status, 1e3 * seconds, exchange->received, sent,
               job->tenant ? job->tenant->name : "-", delivered ? "" : " undelivered",
               *cause ? ": " : "", cause);
}

void exchange_end(struct exchange *exchange, bool delivered) {
    struct job *job = exchange->job;
    report(exchange, delivered);
    exchange_end_answer(exchange);
    if (exchange->body.spooled)
        api_growing_finish(&job->api.task, &exchange->body);
    refund(exchange);
    job_release(job);
    connection_idle(exchange->connection);
    if (delivered)
        connection_expect_request(exchange->connection, exchange->start);
}
