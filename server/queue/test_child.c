/* The child reports on a descriptor of its own, since drivers print and exit as they please: a
 * letter, then any reason. No report means that it crashed. */
#include "server/queue/test_child.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REPORT_DESCRIPTOR = 3, LONGEST_SECONDS = 600 };
enum { PASSED = 'P', FAILED = 'F', NOT_RUN = 'N' };

static char run_test(struct rm_task *task, const char *job, const char *number,
                     const char *fingerprint) {
    const struct api_known_answer *const *test = api_known_answers();
    while (*test && strcmp((*test)->job, job) != 0)
        test++;
    struct rm_device *devices[RM_MAX_DEVICES];
    if (!*test || !rm_devices_open(task, number, 0, devices) ||
        rm_device_fingerprint(devices[0]) != strtoull(fingerprint, NULL, 16) ||
        !(task->worker = rm_worker_open(task, devices[0], false)))
        return NOT_RUN;
    if (rm_compiler_works(task) && api_check_known_answer(task, *test))
        return PASSED;
    return task->error.cause == RM_FULL ? NOT_RUN : FAILED;
}

void test_child_main(char *const words[3]) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "raymilld-test");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    alarm(LONGEST_SECONDS);
    struct rm_task task = {0};
    char outcome = run_test(&task, words[0], words[1], words[2]);
    dprintf(REPORT_DESCRIPTOR, "%c%s", outcome, task.error.detail);
    _exit(EXIT_SUCCESS); /* some drivers crash as they are unloaded */
}

/* It inherits the environment, which holds the drivers' settings. */
static bool spawn(char *const arguments[], int report, int printed, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool started = !posix_spawn_file_actions_adddup2(&actions, printed, STDOUT_FILENO) &&
                   !posix_spawn_file_actions_adddup2(&actions, printed, STDERR_FILENO) &&
                   !posix_spawn_file_actions_adddup2(&actions, report, REPORT_DESCRIPTOR) &&
                   !posix_spawn_file_actions_addclosefrom_np(&actions, REPORT_DESCRIPTOR + 1) &&
                   !posix_spawn(child, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

static const char *last_line(int file, char *text, size_t size) {
    off_t end = lseek(file, 0, SEEK_END);
    ssize_t length = pread(file, text, size - 1, RM_MAX(end - (off_t)size + 1, 0));
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[RM_MAX(length, 0)] = 0;
    return strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
}

static bool judge(struct rm_task *task, int status, int report, int printed) {
    char text[sizeof task->error.detail] = "", line[240];
    if (pread(report, text, sizeof text - 1, 0) > 0)
        return *text == PASSED
                   ? rm_ok(task)
                   : rm_fail(task, *text == FAILED ? RM_TURNED_OFF : RM_BUSY, "%s", text + 1);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return rm_fail(task, RM_TURNED_OFF, "the driver gave no answer in %d s", LONGEST_SECONDS);
    const char *words = last_line(printed, line, sizeof line);
    return rm_fail(task, RM_TURNED_OFF, "the driver crashed (%s%s%s)",
                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it ended the process",
                   *words ? ": " : "", words);
}

bool test_in_child(struct rm_task *task, const struct rm_device *device,
                   const struct api_known_answer *test) {
    char number[24], fingerprint[24];
    snprintf(number, sizeof number, "%zu", rm_device_info(device)->number);
    snprintf(fingerprint, sizeof fingerprint, "%" PRIx64, rm_device_fingerprint(device));
    char *arguments[] = {"raymilld", TEST_CHILD_ARGUMENT, (char *)test->job,
                         number,     fingerprint,         NULL};
    int report = memfd_create("report", MFD_CLOEXEC), status = 0;
    int printed = memfd_create("printed", MFD_CLOEXEC);
    pid_t child;
    if (report >= 0 && printed >= 0 && spawn(arguments, report, printed, &child)) {
        for (; waitpid(child, &status, WNOHANG) == 0; usleep(5000))
            if (!rm_may_go_on(task))
                kill(child, SIGKILL);
        judge(task, status, report, printed);
    } else {
        rm_fail(task, RM_BUSY, "no process could be started");
    }
    if (report >= 0)
        close(report);
    if (printed >= 0)
        close(printed);
    return rm_ok(task);
}
