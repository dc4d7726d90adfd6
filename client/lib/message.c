/* Chooses among the three request forms. One main input goes as the raw body, with the parameters
 * in the query: the server then has no form to parse. */
#include "client/lib/message.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define LARGE_BODY (1 << 20)

static bool add_header(struct raymill_client *client, struct message *message, const char *name,
                       const char *value) {
    if (strpbrk(value, "\r\n"))
        return client_fail(client, RAYMILL_LOCAL_FAULT, "%s cannot hold a line break", name);
    char *line;
    if (asprintf(&line, "%s%s", name, value) < 0)
        return client_out_of_memory(client);
    struct curl_slist *longer = curl_slist_append(message->headers, line);
    free(line);
    if (longer)
        message->headers = longer;
    return longer || client_out_of_memory(client);
}

static bool build_query(struct raymill_client *client, json_t *params, struct message *message) {
    size_t size;
    FILE *query = open_memstream(&message->query, &size);
    if (!query)
        return client_out_of_memory(client);
    bool done = true;
    const char *key;
    json_t *value;
    json_object_foreach(params, key, value) {
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        char *escaped_key = curl_easy_escape(client->curl, key, 0);
        char *escaped = text ? curl_easy_escape(client->curl, text, 0) : NULL;
        done = done && escaped_key && escaped &&
               fprintf(query, "%c%s=%s", ftell(query) ? '&' : '?', escaped_key, escaped) > 0;
        free(text);
        curl_free(escaped_key);
        curl_free(escaped);
    }
    return (!fclose(query) && done) || client_out_of_memory(client);
}

static bool make_random_text(char text[32]) {
    uint32_t chance[3];
    return !getentropy(chance, sizeof chance) &&
           snprintf(text, 32, "%08" PRIx32 "%08" PRIx32 "%08" PRIx32, chance[0], chance[1],
                    chance[2]);
}

static bool build_form(struct raymill_client *client, const struct raymill_request *request,
                       const json_t *params, struct message *message) {
    char boundary[32];
    if (!make_random_text(boundary))
        return client_fail(client, RAYMILL_LOCAL_FAULT, "no random numbers: %s", strerror(errno));
    char *text = json_dumps(params, JSON_COMPACT);
    bool done =
        (text || client_out_of_memory(client)) &&
        body_add_form(&message->body, boundary, text, request->inputs, request->input_count) &&
        add_header(client, message, "Content-Type: multipart/form-data; boundary=", boundary);
    free(text);
    return done;
}

static bool build_body(struct raymill_client *client, const struct raymill_request *request,
                       json_t *params, struct message *message) {
    size_t count = request->input_count;
    if (count == 0) {
        if (!strcmp(request->method, "GET") || !strcmp(request->method, "DELETE"))
            return build_query(client, params, message);
        message->json = json_dumps(params, JSON_COMPACT);
        return message->json ? add_header(client, message, "Content-Type: ", "application/json")
                             : client_out_of_memory(client);
    }
    if (count > 1 || request->inputs->name)
        return build_form(client, request, params, message);
    return body_add_input(&message->body, request->inputs) &&
           build_query(client, params, message) &&
           add_header(client, message, "Content-Type: ", "application/octet-stream");
}

static json_t *params_of(struct raymill_client *client, const struct raymill_request *request) {
    json_error_t error;
    json_t *params =
        json_loads(request->params ? request->params : "{}", JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(params)) {
        client_fail(client, RAYMILL_LOCAL_FAULT, "the parameters are not a JSON object: %s",
                    params ? "they are a list" : error.text);
        json_decref(params);
        return NULL;
    }
    if (request->arrays && client->compress && !json_object_get(params, "pack"))
        json_object_set_new(params, "pack", json_string("delta"));
    return params;
}

/* Any other POST counts as a change, so a route that is missing here is never applied twice. */
static bool only_reads(const struct raymill_request *request) {
    static const char *const posts[] = {
        "/v1/lidar/*",       "/v1/depth/*",         "/v1/*/*/drr",
        "/v1/*/*/register",  "/v1/*/*/score",       "/v1/*/*/project",
        "/v1/*/*/render",    "/v1/*/*/query",       "/v1/*/*/esdf",
        "/v1/*/*/costmap",   "/v1/*/*/occupancy",   "/v1/*/*/change",
        "/v1/*/*/calibrate", "/v1/*/*/depth",       "/v1/*/*/map",
        "/v1/*/*/gradient",  "/v1/*/*/backproject", NULL};
    char path[256];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(request->path, "?"), request->path);
    for (const char *const *post = posts; *post && !strcmp(request->method, "POST"); post++)
        if (fnmatch(*post, path, FNM_PATHNAME) == 0)
            return true;
    return !strcmp(request->method, "GET");
}

/* Without one, the server makes one. */
static bool add_request_id(struct raymill_client *client, struct message *message) {
    return !make_random_text(message->request_id) ||
           add_header(client, message, "X-Request-Id: ", message->request_id);
}

/* libcurl would leave out an empty header, and with it the condition. */
static bool add_condition(struct raymill_client *client, struct message *message, const char *name,
                          const char *tag) {
    return !tag || add_header(client, message, name, *tag ? tag : "\"\"");
}

bool message_build(struct raymill_client *client, const struct exchange *exchange,
                   struct message *message) {
    const struct raymill_request *request = exchange->request;
    if (!request->method || !request->path || request->path[0] != '/' ||
        (request->arrays && request->output))
        return client_fail(client, RAYMILL_LOCAL_FAULT,
                           "a request needs a method, a path that starts with /, and at most one "
                           "of `arrays` and `output`");
    message->body.client = client;
    const char *token = client->options.token, *key = request->idempotency_key;
    message->changes = exchange->background || !only_reads(request);
    json_t *params = params_of(client, request);
    bool done =
        params && build_body(client, request, params, message) &&
        (!*token || add_header(client, message, "Authorization: Bearer ", token)) &&
        (!key || add_header(client, message, "Idempotency-Key: ", key)) &&
        (!client->compress || add_header(client, message, "Raymill-Zstd: ", "frames")) &&
        (!message->changes || add_request_id(client, message)) &&
        add_condition(client, message, "If-Match: ", exchange->conditions.if_match) &&
        add_condition(client, message, "If-None-Match: ", exchange->conditions.if_none_match) &&
        (!exchange->background || add_header(client, message, "Prefer: ", "respond-async"));
    json_decref(params);
    return done;
}

void message_attach(struct raymill_client *client, struct message *message) {
    struct curl_slist *headers = message->headers;
    /* libcurl would wait for leave to send even a small body. */
    char *lines[] = {body_attach(&message->body) < LARGE_BODY ? "Expect:" : "",
                     client->local.splices, client->local.offer};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        if (*lines[i]) {
            message->passing[i] = (struct curl_slist){lines[i], headers};
            headers = &message->passing[i];
        }
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers);
    if (message->json)
        curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, message->json);
}

void message_free(struct message *message) {
    curl_slist_free_all(message->headers);
    body_free(&message->body);
    free(message->query);
    free(message->json);
}
