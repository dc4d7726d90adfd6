/* Finds the server: the one named, else one on this host, else a private one for the task. */
#include "client/command/common/options.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ANNOUNCEMENT "listening on "
enum { PROBE_SECONDS = 3, START_POLLS = 12000, POLL_NANOSECONDS = 10000000, NOT_FOUND = 127 };

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Another program may own the port, so it is shown neither the token nor any data. */
static bool raymill_answers(const char *url) {
    struct raymill_client *client = raymill_open(&(struct raymill_options){
        .url = url, .token = "", .retry_seconds = -1, .timeout_seconds = PROBE_SECONDS});
    if (!client)
        return false;
    struct raymill_result result;
    enum raymill_status status = raymill_call(
        client, &(struct raymill_request){.method = "GET", .path = "/openapi.json"}, &result);
    json_t *document = !status && result.summary ? json_loads(result.summary, 0, NULL) : NULL;
    const char *title = "";
    json_unpack(document, "{s:{s:s}}", "info", "title", &title);
    bool found = !strcmp(title, "raymill");
    json_decref(document);
    raymill_result_free(&result);
    raymill_close(client);
    return found;
}

const char *server_program(struct session *session) {
    char own[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", own, sizeof own - 1) > 0 ? strrchr(own, '/') : NULL;
    const char *beside = slash ? format(session, "%.*s/raymilld", (int)(slash - own), own) : "";
    return access(beside, X_OK) ? "raymilld" : beside;
}

static _Noreturn void become_server(const char *program, const char *data, int log) {
    static const char *const shared_server_settings[] = {"RAYMILL_STORE", "RAYMILL_TOKEN_FILE",
                                                         "RAYMILL_TLS_CERT", "RAYMILL_TLS_KEY"};
    for (size_t i = 0; i < COUNT(shared_server_settings); i++)
        unsetenv(shared_server_settings[i]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0); /* Ctrl-C is the command's to handle */
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execlp(program, program, "--listen", "127.0.0.1:0", "--data", data, "--no-warm", NULL);
    _exit(NOT_FOUND);
}

/* The announced URL, or NULL with the log's last line in `last`. */
static const char *read_log(struct session *session, int log, const char **last) {
    char text[8192] = "";
    if (pread(log, text, sizeof text - 1, 0) <= 0)
        return NULL;
    const char *found = strstr(text, ANNOUNCEMENT);
    if (found && strchr(found, '\n')) {
        found += strlen(ANNOUNCEMENT);
        return format(session, "%.*s", (int)strcspn(found, " \n\""), found);
    }
    for (char *rest = text, *line; last && (line = strsep(&rest, "\n"));)
        if (*line)
            *last = format(session, "%s", line);
    return NULL;
}

static const char *await_server(struct session *session, int log) {
    for (int polls = 0; polls < START_POLLS && !caught_signal(); polls++) {
        const char *url = read_log(session, log, NULL), *last = "it gave no reason";
        if (url)
            return url;
        int status;
        if (waitpid(session->private_server, &status, WNOHANG) > 0) {
            session->private_server = 0;
            read_log(session, log, &last);
            bool missing = WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND;
            record_failure(session, EXIT_NO_SERVER, "cannot start a private server: %s",
                           missing ? "no raymilld runs from beside raymill or from PATH; install "
                                     "it, or name a server with --url"
                                   : last);
            return NULL;
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    record_failure(session, caught_signal() ? EXIT_SIGNAL + caught_signal() : EXIT_NO_SERVER,
                   caught_signal() ? "interrupted" : "the private server did not start in time");
    return NULL;
}

static const char *start_private_server(struct session *session) {
    const char *parent = setting("TMPDIR") ? setting("TMPDIR") : P_tmpdir;
    const char *folder = session->private_folder =
        mkdtemp(format(session, "%s/raymill-XXXXXX", parent));
    int log = folder ? open(format(session, "%s/log", folder),
                            O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)
                     : -1;
    const char *url = NULL;
    if (log >= 0) {
        const char *program = server_program(session), *data = format(session, "%s/data", folder);
        if ((session->private_server = fork()) == 0)
            become_server(program, data, log);
    }
    if (session->private_server > 0)
        url = await_server(session, log);
    else
        record_failure(session, EXIT_NO_SERVER, "cannot start a private server in %s: %s", parent,
                       strerror(errno));
    if (log >= 0)
        close(log);
    return url;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void stop_private_server(struct session *session) {
    if (session->private_server > 0) {
        kill(session->private_server, SIGKILL); /* nothing that it holds is worth a drain */
        waitpid(session->private_server, NULL, 0);
    }
    if (session->private_folder)
        nftw(session->private_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static const char *find_server(struct session *session) {
    bool may_start =
        session->command->is_task && !option(session, "name") && !option(session, "rig");
    if (option(session, "private")) {
        if (may_start && !option(session, "url"))
            return start_private_server(session);
        record_failure(session, EXIT_USAGE,
                       "--private is for whole tasks, without --url, --name or --rig");
        return NULL;
    }
    const char *named = option(session, "url") ? option(session, "url") : setting("RAYMILL_URL");
    if (named)
        return named;
    /* Where a raymilld started with this environment listens first. */
    const char *listen = setting("RAYMILL_LISTEN");
    const char *local =
        listen ? format(session, "%.*s", (int)strcspn(listen, ","), listen) : RAYMILL_DEFAULT_URL;
    return !may_start || raymill_answers(local) ? local : start_private_server(session);
}

static bool read_options(struct session *session, struct raymill_options *options) {
    const char *when = option(session, "compress"), *retry = option(session, "retry");
    if (when && !strcmp(when, "always"))
        options->compression = RAYMILL_COMPRESS;
    else if (when && !strcmp(when, "never"))
        options->compression = RAYMILL_UNCOMPRESSED;
    else if (when && strcmp(when, "auto") != 0)
        return fail(session, EXIT_USAGE, "--compress takes always, never or auto, not '%s'", when);
    if (retry && !parse_numbers(retry, &options->retry_seconds, 1))
        return fail(session, EXIT_USAGE, "--retry takes a number of seconds, not '%s'", retry);
    if (retry && options->retry_seconds == 0)
        options->retry_seconds = -1;
    return true;
}

bool connect_to_server(struct session *session) {
    if (session->client)
        return true;
    struct raymill_options options = {
        .token = option(session, "token"), .progress = progress_update, .context = session};
    if (!read_options(session, &options) || !(options.url = find_server(session)))
        return false;
    if (session->private_server)
        options.token = "";
    session->client = raymill_open(&options);
    return session->client || fail(session, EXIT_INPUT, "out of memory");
}
