#include "bench/harness/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const double start_seconds = 120;

static bool spawn(struct rm_task *task, struct daemon *daemon, const char *device, int log) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return rm_fail(task, RM_INTERNAL, "cannot find this program: %s", strerror(errno));
    const char *command[] = {rm_format(task, "%s/raymilld", dirname(self)),
                             "--listen=127.0.0.1:0",
                             rm_format(task, "--data=%s/data", daemon->folder),
                             rm_format(task, "--device=%s", device),
                             "--no-warm",
                             NULL};
    if (!rm_ok(task) || access(command[0], X_OK) != 0)
        return rm_fail(task, RM_NOT_FOUND, "HTTP rows need raymilld beside raymill-bench");
    daemon->pid = fork();
    if (daemon->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log, STDERR_FILENO);
        execv(command[0], (char *const *)command);
        _exit(127);
    }
    return daemon->pid > 0 || rm_fail(task, RM_INTERNAL, "cannot fork: %s", strerror(errno));
}

static bool await_port(struct rm_task *task, struct daemon *daemon, int log) {
    static const char announcement[] = "listening on http://127.0.0.1:";
    double deadline = rm_now_seconds() + start_seconds;
    for (;; usleep(5000)) {
        if (waitpid(daemon->pid, NULL, WNOHANG) != 0)
            daemon->pid = 0;
        char text[4096] = "";
        const char *found =
            pread(log, text, sizeof text - 1, 0) > 0 ? strstr(text, announcement) : NULL;
        if (found && strchr(found, '\n')) {
            daemon->port = (int)strtol(found + strlen(announcement), NULL, 10);
            return true;
        }
        if (!daemon->pid || rm_now_seconds() > deadline)
            return rm_fail(task, RM_UNAVAILABLE, "raymilld did not start: %.600s", text);
    }
}

bool daemon_start(struct rm_task *task, struct daemon *daemon, const char *device) {
    const char *temporary = getenv("TMPDIR");
    char *folder = rm_format(task, "%s/raymill-bench-XXXXXX", temporary ? temporary : P_tmpdir);
    daemon->folder = folder ? mkdtemp(folder) : NULL;
    const char *path = daemon->folder ? rm_format(task, "%s/log", folder) : NULL;
    int log = path ? open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (log < 0)
        return rm_fail(task, RM_FULL, "cannot make the server's folder: %s", strerror(errno));
    bool started = spawn(task, daemon, device, log) && await_port(task, daemon, log);
    close(log);
    return started;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void daemon_stop(struct daemon *daemon) {
    /* Its data is thrown away, so a drain would only cost time. */
    if (daemon->pid > 0) {
        kill(daemon->pid, SIGKILL);
        waitpid(daemon->pid, NULL, 0);
    }
    if (daemon->folder)
        nftw(daemon->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    *daemon = (struct daemon){0};
}
