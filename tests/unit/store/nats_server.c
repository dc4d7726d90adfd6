#include "tests/unit/store/nats_server.h"

#include "tests/unit/support.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int announced_port(const char *folder, pid_t pid) {
    char path[256];
    snprintf(path, sizeof path, "%s/nats-server_%d.ports", folder, pid);
    json_t *ports = json_load_file(path, 0, NULL);
    const char *url = json_string_value(json_array_get(json_object_get(ports, "nats"), 0));
    int port = url ? (int)strtol(strrchr(url, ':') + 1, NULL, 10) : 0;
    json_decref(ports);
    return port;
}

struct nats_server start_nats(const char *folder, int port, const char *settings) {
    char path[256];
    snprintf(path, sizeof path, "%s/nats.conf", folder);
    FILE *file = fopen(path, "w");
    ck_assert(file);
    fprintf(file,
            "host: 127.0.0.1\nport: %d\nports_file_dir: '%s'\nlog_file: '%s/nats.log'\n"
            "store_dir: '%s'\njetstream: enabled\n%s\n",
            port ? port : -1, folder, folder, folder, settings);
    fclose(file);
    struct nats_server server = {fork(), 0};
    if (server.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("nats-server", "nats-server", "-c", path, NULL);
        execl("/usr/sbin/nats-server", "nats-server", "-c", path, NULL); /* off a user's PATH */
        _exit(127);
    }
    while (!(server.port = announced_port(folder, server.pid))) {
        ck_assert_msg(waitpid(server.pid, NULL, WNOHANG) == 0, "nats-server did not start");
        usleep(5000);
    }
    return server;
}

void kill_nats(struct nats_server server) {
    if (server.pid > 0 && kill(server.pid, SIGKILL) == 0)
        waitpid(server.pid, NULL, 0);
}
