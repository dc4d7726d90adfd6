#include "server/auth/access.h"
#include "server/backup/verify.h"
#include "server/base/json_memory.h"
#include "server/base/log.h"
#include "server/base/options.h"
#include "server/doctor.h"
#include "server/http/tls.h"
#include "server/queue/test_child.h"
#include "server/server.h"

#include <jansson.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { EXIT_USAGE = 2 };

static void prepare_process(void) {
    /* A full disk or a closed socket is an error to report, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Bodies and results of a few MiB reuse the heap instead of faulting in fresh pages each time,
     * and hundreds of threads do not each keep a heap of their own. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_ARENA_MAX, 8);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = RM_MAX(files.rlim_cur, RM_MIN(files.rlim_max, 65536));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    json_memory_install();
    json_object_seed(0);
}

static void reread_tokens(void) {
    struct rm_task task = {0};
    if (!access_load(&task))
        log_line("the tokens stay as they were: %s", task.error.detail);
    else if (options.token_file)
        log_line("the tokens were read again");
    rm_task_release(&task);
}

static void reread_certificate(void) {
    struct rm_task task = {0};
    if (tls_reload(&task))
        log_line("the certificate was read again");
    else
        log_line("the certificate stays as it was: %s", task.error.detail);
    rm_task_release(&task);
}

static int serve(struct rm_task *task) {
    /* Blocked before any thread starts, the drivers' too, so that only sigwait sees them. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    prepare_process();
    log_open();
    bool started = server_start(task);
    for (int caught; started && sigwait(&signals, &caught) == 0 && caught == SIGHUP;) {
        reread_tokens();
        if (options.tls_cert)
            reread_certificate();
    }
    if (started)
        log_line("draining");
    bool sound = server_stop();
    if (started)
        log_line("stopped");
    log_close();
    return started && sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc == 5 && !strcmp(argv[1], TEST_CHILD_ARGUMENT))
        test_child_main(argv + 2);
    struct rm_task task = {0};
    int status = EXIT_SUCCESS;
    bool examines = argc == 2 && !strcmp(argv[1], DOCTOR_ARGUMENT);
    if (!options_read(&task, examines ? 1 : argc, argv))
        status = EXIT_USAGE;
    else if (examines)
        doctor_examine();
    else if (options.help)
        options_print_help(stdout);
    else if (options.version)
        puts("raymilld " RAYMILL_VERSION);
    else if (options.verify)
        status = (int)store_verify(&task);
    else
        status = serve(&task);
    if (!rm_ok(&task) && options.json_log)
        log_line("%s", task.error.detail);
    else if (!rm_ok(&task))
        fprintf(stderr, "raymilld: %s\n", task.error.detail);
    rm_task_release(&task);
    return status;
}
