#include "client/lib/local.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define UNIX_PREFIX "unix:"
enum { DEFAULT_RETRY_SECONDS = 60, CONNECT_SECONDS = 10, BUFFER_BYTES = 512 * 1024 };
/* Under the server's default of 30 s, so that a request does not cross the server's hanging up. */
enum { LONGEST_IDLE_SECONDS = 20 };

bool client_fail(struct raymill_client *client, enum raymill_status status, const char *format,
                 ...) {
    if (client->status != RAYMILL_OK)
        return false;
    client->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(client->error, sizeof client->error, format, arguments);
    va_end(arguments);
    for (char *at = client->error; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    return false;
}

bool client_out_of_memory(struct raymill_client *client) {
    return client_fail(client, RAYMILL_LOCAL_FAULT, "out of memory");
}

bool client_report(struct raymill_client *client, enum raymill_stage stage, double fraction) {
    const struct raymill_options *options = &client->options;
    return !options->progress || options->progress(options->context, stage, fraction) ||
           client_fail(client, RAYMILL_CANCELLED, "cancelled");
}

static bool is_loopback(const char *url) {
    CURLU *parsed = curl_url();
    char *host = NULL;
    struct in_addr address;
    bool loopback = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
                    !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                    (!strcasecmp(host, "localhost") || !strcmp(host, "[::1]") ||
                     (inet_pton(AF_INET, host, &address) == 1 &&
                      ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET));
    curl_free(host);
    curl_url_cleanup(parsed);
    return loopback;
}

/* The PATH of unix:PATH, or NULL. Digits are the port of a host that is called unix. */
static const char *socket_path_of(const char *url) {
    if (strncmp(url, UNIX_PREFIX, strlen(UNIX_PREFIX)) != 0)
        return NULL;
    const char *path = url + strlen(UNIX_PREFIX);
    size_t digits = strspn(path, "0123456789");
    return digits && (!path[digits] || path[digits] == '/') ? NULL : path;
}

/* Where a raymilld that was started with this environment listens, if on a Unix socket. */
static const char *listened_socket(void) {
    const char *list = getenv("RAYMILL_LISTEN");
    for (; list && *(list += strspn(list, ", ")); list += strcspn(list, ","))
        if (socket_path_of(list))
            return list;
    return NULL;
}

/* With a scheme, and without a final slash. */
static char *base_url(const char *given) {
    const char *url = given ? given : getenv("RAYMILL_URL");
    if (url && socket_path_of(url))
        return strdup(url);
    if ((!url || !*url) && (url = listened_socket()))
        return strndup(url, strcspn(url, ","));
    if (!url)
        url = RAYMILL_DEFAULT_URL;
    size_t length = strlen(url);
    char *base;
    return asprintf(&base, "%s%.*s", strstr(url, "://") ? "" : "http://",
                    (int)(length - (url[length - 1] == '/')), url) < 0
               ? NULL
               : base;
}

struct raymill_client *raymill_open(const struct raymill_options *given) {
    struct raymill_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    struct raymill_options *options = &client->options;
    if (given)
        *options = *given;
    const char *token = options->token ? options->token : getenv("RAYMILL_TOKEN");
    options->token = token ? strndup(token, strcspn(token, "\r\n")) : strdup("");
    options->url = base_url(options->url);
    if (options->retry_seconds == 0)
        options->retry_seconds = DEFAULT_RETRY_SECONDS;
    client->curl = curl_easy_init();
    if (!client->curl || !options->url || !options->token) {
        raymill_close(client);
        return NULL;
    }
    client->socket_path = socket_path_of(options->url);
    client->base = client->socket_path ? "http://localhost" : options->url;
    client->loopback = is_loopback(client->base);
    const char *local = getenv("RAYMILL_LOCAL");
    client->local.is_wanted = client->loopback && !strncasecmp(client->base, "http:", 5) &&
                              !(local && !strcmp(local, "0"));
    local_forget(&client->local);
    client->compress = options->compression == RAYMILL_COMPRESS ||
                       (options->compression == RAYMILL_COMPRESS_IF_REMOTE && !client->loopback);
    return client;
}

void raymill_close(struct raymill_client *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    free((void *)client->options.url);
    free((void *)client->options.token);
    free(client);
}

const char *raymill_error(const struct raymill_client *client) {
    return client->status == RAYMILL_OK ? "" : client->error;
}

double raymill_timing_ms(const struct raymill_client *client, const char *stage) {
    char label[32];
    int length = snprintf(label, sizeof label, "%s;dur=", stage);
    const char *found = (size_t)length < sizeof label ? strstr(client->timing, label) : NULL;
    /* JSON's reader, since strtod follows the program's locale. */
    json_t *number =
        found ? json_loads(found + length, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    double milliseconds = json_number_value(number);
    json_decref(number);
    return milliseconds;
}

const char *raymill_request_id(const struct raymill_client *client) {
    return client->request_id;
}

const char *raymill_etag(const struct raymill_client *client) {
    return client->etag;
}

void raymill_set_conditions(struct raymill_client *client, const char *if_match,
                            const char *if_none_match) {
    client->conditions = (struct conditions){if_match, if_none_match};
}

void client_configure(struct raymill_client *client, const char *method, const char *url) {
    CURL *curl = client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "raymill/" RAYMILL_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(1000 * client->options.timeout_seconds));
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)LONGEST_IDLE_SECONDS);
    if (client->loopback)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    sockets_configure(client);
}

struct conditions client_begin(struct raymill_client *client) {
    struct conditions conditions = client->conditions;
    client->conditions = (struct conditions){0};
    client->status = RAYMILL_OK;
    return conditions;
}

enum raymill_status raymill_call(struct raymill_client *client,
                                 const struct raymill_request *request,
                                 struct raymill_result *result) {
    struct exchange exchange = {.request = request, .conditions = client_begin(client)};
    if (exchange_run(client, exchange, result) && request->arrays)
        read_arrays(client, result);
    return client->status;
}

void raymill_result_free(struct raymill_result *result) {
    for (size_t i = 0; i < result->array_count; i++)
        free((void *)result->arrays[i].name);
    free(result->arrays);
    if (result->summary != result->body)
        free((void *)result->summary);
    if (!block_release(result->body))
        free(result->body);
    *result = (struct raymill_result){0};
}

const char *raymill_version(void) {
    return RAYMILL_VERSION;
}
