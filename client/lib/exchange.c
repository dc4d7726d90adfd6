#include "client/lib/local.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FIRST_PAUSE_SECONDS 0.1
#define LONGEST_PAUSE_SECONDS 5.0

struct transfer {
    struct raymill_client *client;
    struct exchange exchange;
    struct raymill_result *result;
    struct message message;
    size_t capacity;
    bool connected; /* this attempt has begun to send its request */
    bool timed_out;
};

static bool succeeded(long http_status) {
    return http_status >= 200 && http_status < 300;
}

static bool make_room(struct transfer *transfer, size_t needed) {
    if (needed < transfer->capacity)
        return true;
    curl_off_t announced = 0;
    curl_easy_getinfo(transfer->client->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    size_t capacity = 1 + (announced >= (curl_off_t)needed ? (size_t)announced : 2 * needed);
    void *larger = realloc(transfer->result->body, capacity);
    if (!larger)
        return client_out_of_memory(transfer->client);
    transfer->result->body = larger;
    transfer->capacity = capacity;
    return true;
}

static size_t on_body(char *data, size_t one, size_t count, void *user) {
    struct transfer *transfer = user;
    struct raymill_result *result = transfer->result;
    FILE *output = transfer->exchange.request->output;
    size_t size = one * count;
    curl_easy_getinfo(transfer->client->curl, CURLINFO_RESPONSE_CODE, &result->http_status);
    if (output && succeeded(result->http_status)) {
        if (fwrite(data, 1, size, output) != size)
            return client_fail(transfer->client, RAYMILL_LOCAL_FAULT, "cannot write the result: %s",
                               strerror(errno));
    } else {
        if (!make_room(transfer, result->size + size))
            return 0;
        *(char *)mempcpy((char *)result->body + result->size, data, size) = 0;
    }
    result->size += size;
    return size;
}

static int on_progress(void *user, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent) {
    struct raymill_client *client = user;
    if (received)
        return !client_report(client, RAYMILL_RECEIVING,
                              to_receive ? (double)received / (double)to_receive : 0);
    return !(sent < to_send ? client_report(client, RAYMILL_SENDING, (double)sent / (double)to_send)
                            : client_report(client, RAYMILL_WAITING, 0));
}

static bool may_have_changed(const struct transfer *transfer) {
    return transfer->message.changes && transfer->connected && transfer->message.body.was_read;
}

/* If a reused connection dies without an answer, libcurl sends the request again on a new one. */
static int before_request(void *user, char *address, char *own_address, int port, int own_port) {
    (void)own_address;
    struct transfer *transfer = user;
    if (may_have_changed(transfer) ||
        !sockets_may_send(&transfer->client->local, address, port, own_port))
        return CURL_PREREQFUNC_ABORT;
    transfer->connected = true;
    return CURL_PREREQFUNC_OK;
}

static void configure(struct transfer *transfer, const char *url) {
    struct raymill_client *client = transfer->client;
    CURL *curl = client->curl;
    client_configure(client, transfer->exchange.request->method, url);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, client);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS,
                     (long)(!client->options.progress || transfer->exchange.silent));
    if (client->compress)
        curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, ""); /* all that libcurl opens */
}

static const char *header_value(CURL *curl, const char *name) {
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) ? NULL : header->value;
}

static void keep_header(CURL *curl, const char *name, const char *otherwise, char *text,
                        size_t room) {
    const char *value = header_value(curl, name);
    snprintf(text, room, "%s", value ? value : otherwise);
    for (char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
}

static void describe_answer(struct transfer *transfer) {
    struct raymill_client *client = transfer->client;
    struct raymill_result *result = transfer->result;
    CURL *curl = client->curl;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &result->http_status);
    const char *type = header_value(curl, "Content-Type");
    bool json = type && strstr(type, "json");
    const char *summary = header_value(curl, "Raymill-Summary");
    result->summary = json ? result->body : summary ? strdup(summary) : NULL;
    keep_header(curl, "Server-Timing", "", client->timing, sizeof client->timing);
    keep_header(curl, "ETag", "", client->etag, sizeof client->etag);
    keep_header(curl, "X-Request-Id", transfer->message.request_id, client->request_id,
                sizeof client->request_id);
}

static bool fail_in_doubt(struct transfer *transfer, const char *cause) {
    return client_fail(transfer->client, RAYMILL_OUTCOME_UNKNOWN,
                       "no complete answer from %s: %s; the change may have been applied, so %s",
                       transfer->client->options.url, cause,
                       transfer->exchange.request->idempotency_key
                           ? "send it again with the same key"
                           : "check before sending it again");
}

static enum raymill_status status_of(long http_status, const char *detail, const char *code) {
    if (!strcmp(code, "outcome_unknown"))
        return RAYMILL_OUTCOME_UNKNOWN;
    if (!strcmp(code, "damaged"))
        return RAYMILL_DAMAGED;
    switch (http_status) {
    case 401:
        return RAYMILL_UNAUTHORIZED;
    case 412:
        return RAYMILL_PRECONDITION_FAILED;
    case 429:
    case 503:
        return RAYMILL_BUSY;
    default:
        return detail && http_status < 500 ? RAYMILL_REFUSED : RAYMILL_SERVER_FAULT;
    }
}

static bool judge(struct transfer *transfer) {
    struct raymill_client *client = transfer->client;
    const struct raymill_result *result = transfer->result;
    long http_status = result->http_status;
    if (succeeded(http_status))
        return true;
    if (http_status == 304)
        return client_fail(client, RAYMILL_NOT_MODIFIED, "the result has not changed");
    json_t *problem = result->summary ? json_loads(result->summary, 0, NULL) : NULL;
    const char *detail = NULL, *code = "";
    json_unpack(problem, "{s:s, s?s}", "detail", &detail, "code", &code);
    enum raymill_status status = status_of(http_status, detail, code);
    bool by_gateway = (http_status == 502 || http_status == 504) &&
                      status == RAYMILL_SERVER_FAULT && strcmp(code, "timed_out") != 0;
    if (by_gateway && transfer->message.changes)
        fail_in_doubt(transfer,
                      http_status == 502 ? "a gateway answered 502" : "a gateway answered 504");
    else if (detail)
        client_fail(client, status, "%s", detail);
    else
        client_fail(client, status, "%s answered %ld, and not as raymill does", client->options.url,
                    http_status);
    json_decref(problem);
    return false;
}

static CURLcode perform(struct transfer *transfer, const char *url, char text[CURL_ERROR_SIZE]) {
    struct raymill_client *client = transfer->client;
    raymill_result_free(transfer->result);
    transfer->capacity = 0;
    transfer->connected = false;
    client->status = RAYMILL_OK;
    client->etag[0] = 0;
    snprintf(client->request_id, sizeof client->request_id, "%s", transfer->message.request_id);
    local_prepare(client, &transfer->message,
                  !client->compress && !transfer->exchange.request->output);
    configure(transfer, url);
    message_attach(client, &transfer->message);
    curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, text);
    CURLcode code = curl_easy_perform(client->curl);
    curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, NULL);
    curl_off_t wire_size = 0;
    curl_easy_getinfo(client->curl, CURLINFO_SIZE_DOWNLOAD_T, &wire_size);
    transfer->result->wire_size = (size_t)wire_size;
    const char *splices = code == CURLE_OK ? header_value(client->curl, "Raymill-Splices") : NULL;
    return local_finish(client, splices, transfer->result) ? code : CURLE_WEIRD_SERVER_REPLY;
}

static bool attempt(struct transfer *transfer, const char *url) {
    struct raymill_client *client = transfer->client;
    char text[CURL_ERROR_SIZE] = "";
    CURLcode code = perform(transfer, url, text);
    /* It was held back from a new connection, which has none of the memory that it names. */
    if (code == CURLE_ABORTED_BY_CALLBACK && client->status == RAYMILL_OK &&
        !may_have_changed(transfer))
        code = perform(transfer, url, text);
    const char *cause = *text ? text : curl_easy_strerror(code);
    transfer->timed_out = code == CURLE_OPERATION_TIMEDOUT;
    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return client_fail(client, RAYMILL_LOCAL_FAULT, "cannot use the URL %.200s: %s", url,
                           cause);
    if (code != CURLE_OK && may_have_changed(transfer))
        return fail_in_doubt(
            transfer, code == CURLE_ABORTED_BY_CALLBACK ? "the connection was closed" : cause);
    if (code == CURLE_COULDNT_CONNECT)
        return client_fail(client, RAYMILL_UNREACHABLE,
                           "no server answers at %s; start raymilld there, or give another URL",
                           client->options.url);
    if (code != CURLE_OK)
        return client_fail(client, RAYMILL_UNREACHABLE, "no complete answer from %s: %s",
                           client->options.url, cause);
    describe_answer(transfer);
    return judge(transfer);
}

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* As long as the server asks, and a little more, so that clients that were refused together do
 * not come back together. */
static bool pause_before_retry(struct transfer *transfer, double least, double deadline) {
    curl_off_t asked = 0;
    curl_easy_getinfo(transfer->client->curl, CURLINFO_RETRY_AFTER, &asked);
    double start = now_seconds(), jitter = (double)((uint64_t)(start * 1e6) % 256) / 1024;
    double end = start + ((double)asked > least ? (double)asked : least) * (1 + jitter);
    if (end > deadline)
        return false;
    transfer->client->status = RAYMILL_OK;
    while (now_seconds() < end) {
        if (!transfer->exchange.silent && !client_report(transfer->client, RAYMILL_WAITING, 0))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    }
    return true;
}

static bool is_safe_to_repeat(const struct transfer *transfer) {
    const struct raymill_request *request = transfer->exchange.request;
    const struct raymill_result *result = transfer->result;
    bool has_written = request->output && succeeded(result->http_status);
    return transfer->client->status == RAYMILL_BUSY ||
           (transfer->client->status == RAYMILL_OUTCOME_UNKNOWN && request->idempotency_key &&
            !transfer->timed_out && !has_written);
}

static void send_until_taken(struct transfer *transfer, const char *url) {
    struct raymill_client *client = transfer->client;
    double deadline = 0, pause = FIRST_PAUSE_SECONDS;
    bool in_doubt = false;
    while (!attempt(transfer, url) && is_safe_to_repeat(transfer)) {
        in_doubt |= client->status == RAYMILL_OUTCOME_UNKNOWN;
        if (deadline == 0)
            deadline = now_seconds() + client->options.retry_seconds;
        if (!pause_before_retry(transfer, pause, deadline))
            break;
        pause = 2 * pause < LONGEST_PAUSE_SECONDS ? 2 * pause : LONGEST_PAUSE_SECONDS;
    }
    /* These failures say nothing of what an earlier attempt did. */
    if (in_doubt && (client->status == RAYMILL_BUSY || client->status == RAYMILL_UNREACHABLE ||
                     client->status == RAYMILL_UNAUTHORIZED)) {
        client->status = RAYMILL_OK;
        fail_in_doubt(transfer, "the first answer was lost, and no retry got through");
    }
    size_t used = strlen(client->error);
    if (*client->request_id &&
        (client->status == RAYMILL_OUTCOME_UNKNOWN || transfer->result->http_status >= 500))
        snprintf(client->error + used, sizeof client->error - used, " (request %s)",
                 client->request_id);
}

bool exchange_run(struct raymill_client *client, struct exchange exchange,
                  struct raymill_result *result) {
    *result = (struct raymill_result){0};
    struct transfer transfer = {.client = client, .exchange = exchange, .result = result};
    struct message *message = &transfer.message;
    char *url;
    if (message_build(client, &exchange, message)) {
        const char *path = exchange.request->path, *query = message->query ? message->query : "";
        const char *joint = !*query ? "" : strchr(path, '?') ? "&" : "?";
        if (asprintf(&url, "%s%s%s%s", client->base, path, joint, query + !!*query) < 0) {
            client_out_of_memory(client);
        } else {
            send_until_taken(&transfer, url);
            free(url);
        }
    }
    curl_easy_reset(client->curl); /* keeps the connection */
    message_free(message);
    return client->status == RAYMILL_OK;
}
