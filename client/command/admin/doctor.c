/* raymilld examines the host, since the command knows nothing of OpenCL. server/doctor.h describes
 * its findings. */
#include "client/command/common/options.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_FOUND = 127 };

static bool is(const json_t *object, const char *key, const char *word) {
    const char *value = json_string_value(json_object_get(object, key));
    return value && !strcmp(value, word);
}

/* Takes the reference. */
static void show(struct session *session, json_t *findings, json_t *finding) {
    json_array_append_new(findings, finding);
    if (option(session, "json") || (option(session, "quiet") && is(finding, "status", "ok")))
        return;
    printf("%-8s ", json_string_value(json_object_get(finding, "status")));
    print_value(json_object_get(finding, "topic"));
    fputs(": ", stdout);
    print_value(json_object_get(finding, "found"));
    if (json_object_get(finding, "cure")) {
        printf("\n%-8s ", "");
        print_value(json_object_get(finding, "cure"));
    }
    putchar('\n');
    fflush(stdout);
}

static json_t *finding_of(const char *topic, const char *status, const char *found,
                          const char *cure) {
    return json_pack("{s:s, s:s, s:o, s:s*}", "topic", topic, "status", status, "found",
                     json_string_nocheck(found), "cure", cure);
}

static FILE *start_examination(const char *program, FILE *log, pid_t *child) {
    int ends[2];
    if (!log || pipe2(ends, O_CLOEXEC))
        return NULL;
    if ((*child = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(fileno(log), STDERR_FILENO);
        execlp(program, program, "--findings", NULL);
        _exit(NOT_FOUND);
    }
    close(ends[1]);
    return *child > 0 ? fdopen(ends[0], "r") : NULL;
}

static const char *last_line(struct session *session, FILE *log) {
    const char *last = NULL;
    rewind(log);
    for (char line[1024]; fgets(line, sizeof line, log);)
        last = format(session, "%.*s", (int)strcspn(line, "\n"), line);
    return last;
}

static bool examine_host(struct session *session, json_t *findings, FILE *log, bool needs_server) {
    pid_t child = 0;
    FILE *lines = start_examination(server_program(session), log, &child);
    if (!lines)
        return fail(session, EXIT_SERVER, "cannot start raymilld: %s", strerror(errno));
    char *line = NULL;
    for (size_t size = 0; !caught_signal() && getline(&line, &size, lines) > 0;) {
        json_t *finding = json_loads(line, 0, NULL); /* a driver may print too */
        if (json_is_string(json_object_get(finding, "status")))
            show(session, findings, json_incref(finding));
        json_decref(finding);
    }
    free(line);
    fclose(lines);
    int status = 0;
    if (caught_signal())
        kill(child, SIGKILL);
    waitpid(child, &status, 0);
    if (caught_signal())
        return fail(session, EXIT_SIGNAL + caught_signal(), "interrupted");
    const char *words = last_line(session, log);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND && !words)
        show(session, findings,
             finding_of("server", needs_server ? "problem" : "note",
                        "no raymilld runs from beside raymill or from PATH",
                        "pip install 'raymill[server]', or name a server with --url"));
    else if (WIFSIGNALED(status))
        show(session, findings,
             finding_of("driver", "problem", "a driver crashed raymilld before any job was tested",
                        "find which, by naming each .icd file in OCL_ICD_VENDORS in turn"));
    else if (status)
        show(session, findings,
             finding_of("server", "problem", words ? words : "raymilld stopped", NULL));
    return true;
}

static bool examine_server(struct session *session, json_t *findings) {
    json_t *info, *test;
    if (!ask(session, (struct call){"GET", .path = "/v1/info"}, &info))
        return false;
    show(session, findings, finding_of("url", "ok", "the server answers", NULL));
    const char *job;
    json_object_foreach(json_object_get(info, "jobs"), job, test) {
        const char *reason = json_string_value(json_object_get(test, "reason"));
        if (reason)
            show(session, findings,
                 finding_of("url", "problem",
                            format(session, "%s is turned off there: %s", job, reason),
                            "run raymill doctor on its host, and restart it once that is mended"));
    }
    json_decref(info);
    return true;
}

static bool run_doctor(struct session *session) {
    const char *url = option(session, "url") ? option(session, "url") : getenv("RAYMILL_URL");
    bool has_url = url && *url;
    json_t *findings = json_array();
    FILE *log = tmpfile();
    if (examine_host(session, findings, log, !has_url) && has_url)
        examine_server(session, findings);
    if (log)
        fclose(log);
    size_t problems = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        problems += is(json_array_get(findings, i), "status", "problem");
    json_t *report = json_pack("{s:o}", "findings", findings);
    if (option(session, "json"))
        print_object(session, report);
    json_decref(report);
    return !problems ||
           fail(session, EXIT_INPUT, "found %zu problem%s", problems, problems > 1 ? "s" : "");
}

const struct command doctor_command = {
    "doctor", "", "Check this host's drivers and devices, and say how to get what is missing",
    "It runs every job's known-answer test afresh, which compiles kernels the first time.\n"
    "With --url or $RAYMILL_URL, it also asks that server which jobs are turned off.\n",
    .run = run_doctor};
