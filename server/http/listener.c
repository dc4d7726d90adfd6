#include "server/http/listener.h"

#include "server/base/files.h"
#include "server/base/options.h"
#include "server/http/exchange.h"
#include "server/http/kept_answers.h"
#include "server/http/sockets.h"
#include "server/http/tls.h"

#include <stdlib.h>
#include <string.h>

/* More makes large uploads quicker, but the library clears all of it after each request. */
enum { CONNECTION_MEMORY = 256 << 10 };

/* The library takes one listening socket, so each has a daemon. */
static struct listening sockets[MAX_LISTENING];
static struct MHD_Daemon *daemons[MAX_LISTENING];
static size_t socket_count;

bool http_bind(struct rm_task *task) {
    socket_count = sockets_open(task, sockets);
    return rm_ok(task);
}

static bool uses_tls(const struct listening *listening) {
    return options.tls_cert && listening->kind == SOCKET_TCP;
}

static int socket_of(struct MHD_Connection *http) {
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *source, struct MHD_Connection *http, void **context,
                          enum MHD_ConnectionNotificationCode event) {
    const struct listening *listening = source;
    if (event != MHD_CONNECTION_NOTIFY_STARTED) {
        connection_closed(*context);
        return;
    }
    *context = connection_opened(socket_of(http), listening->kind != SOCKET_TCP);
    if (uses_tls(listening))
        tls_prepare_session(
            MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

static struct exchange *exchange_new(struct MHD_Connection *http) {
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange || !(exchange->job = job_new())) {
        free(exchange);
        return NULL;
    }
    exchange->http = http;
    exchange->job->client = socket_of(http);
    exchange->connection =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return exchange;
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *source, struct MHD_Connection *http, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context) {
    (void)version;
    const struct listening *listening = source;
    /* A shortcut has no file whose mode could keep other users out, and no firewall sees it. */
    if (!*context && listening->kind == SOCKET_SHORTCUT &&
        !socket_peer_is_own_user(socket_of(http)))
        return MHD_NO;
    if (!*context)
        return (*context = exchange_new(http)) ? exchange_begin(*context, method, path) : MHD_NO;
    size_t received = *size;
    *size = 0;
    return received ? exchange_receive(*context, data, received) : exchange_run(*context);
}

static void on_completed(void *unused, struct MHD_Connection *http, void **context,
                         enum MHD_RequestTerminationCode outcome) {
    (void)unused;
    (void)http;
    if (*context)
        exchange_end(*context, outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    free(*context);
    *context = NULL;
}

/* A decoded %00 would silently end a name or a value. Left as it is, it fails their checks. */
static size_t unescape(void *unused, struct MHD_Connection *http, char *text) {
    (void)unused;
    (void)http;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static struct MHD_Daemon *start_daemon(struct rm_task *task, struct listening *listening) {
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    struct MHD_OptionItem tls[4] = {{MHD_OPTION_END, 0, NULL}};
    if (uses_tls(listening)) {
        flags |= MHD_USE_TLS;
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0,
                                         (void *)file_read(task, options.tls_cert).data};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0,
                                         (void *)file_read(task, options.tls_key).data};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0,
                                         "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    }
    if (!rm_ok(task))
        return NULL;
    struct MHD_Daemon *daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, listening, MHD_OPTION_LISTEN_SOCKET, listening->socket,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, listening, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, NULL, MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)connection_limit(), MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)ceil(options.client_timeout), MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (daemon)
        listening->socket = -1;
    else
        rm_fail(task, RM_INVALID, "cannot start serving%s",
                uses_tls(listening) ? ": --tls-cert and --tls-key must be a PEM certificate "
                                      "and its key, without a password"
                                    : "");
    return daemon;
}

bool http_start(struct rm_task *task) {
    for (size_t i = 0; i < socket_count; i++)
        if (!(daemons[i] = start_daemon(task, &sockets[i])))
            return false;
    for (size_t i = 0; i < socket_count; i++)
        if (sockets[i].kind != SOCKET_SHORTCUT)
            log_line("raymill " RAYMILL_VERSION " listening on %s", sockets[i].url);
    return true;
}

void http_stop(void) {
    while (socket_count > 0) {
        socket_close(&sockets[--socket_count]);
        if (daemons[socket_count])
            MHD_stop_daemon(daemons[socket_count]);
        daemons[socket_count] = NULL;
    }
    tls_close();
    kept_answers_close();
}
