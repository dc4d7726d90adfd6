#include "api/formats/bytes/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *child_path(struct rm_task *task, const char *name) {
    char self[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    return rm_format(task, "%.*s/%s", slash ? (int)(slash - self) : 0, self, name);
}

/* The server blocks and ignores signals that the child's limits rely on. */
static int spawn(char *const arguments[], int input, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    /* It gets none of the server's settings, which may hold secrets. */
    char *library_path = NULL;
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")))
            library_path = *variable;
    if (!error)
        error = posix_spawn(child, arguments[0], &actions, &attributes, arguments,
                            (char *[]){library_path, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Gives an errno. The child is killed if its job stops. */
static int await_child(struct rm_task *task, pid_t child, int *status) {
    for (pid_t ended; (ended = waitpid(child, status, WNOHANG)) != child; usleep(2000)) {
        if (ended < 0)
            return errno;
        if (!rm_may_go_on(task))
            kill(child, SIGKILL);
    }
    return 0;
}

int child_run(struct rm_task *task, const char *name, size_t limit, const char *option, int input,
              int output, int *status) {
    char *arguments[] = {child_path(task, name), rm_format(task, "%zu", limit), (char *)option,
                         NULL};
    if (!arguments[0] || !arguments[1])
        return ENOMEM;
    pid_t child = 0;
    int error = spawn(arguments, input, output, &child);
    return error ? error : await_child(task, child, status);
}
