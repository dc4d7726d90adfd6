#include "server/queue/test_cache.h"

#include "server/base/files.h"
#include "server/base/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void path_of(uint64_t fingerprint, const char *job, char path[PATH_MAX]) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool is_given = cache && *cache == '/';
    snprintf(path, PATH_MAX, "%s%s/raymill/passed/%016" PRIx64 "-%s",
             is_given ? cache
             : home   ? home
                      : "",
             is_given ? "" : "/.cache", fingerprint, job);
}

bool test_cache_has(uint64_t fingerprint, const char *job) {
    char path[PATH_MAX];
    path_of(fingerprint, job, path);
    return access(path, F_OK) == 0;
}

void test_cache_set(uint64_t fingerprint, const char *job, bool passed) {
    char path[PATH_MAX];
    path_of(fingerprint, job, path);
    if (!passed) {
        unlink(path);
        return;
    }
    struct rm_task task = {0};
    const char *folder = rm_format(&task, "%.*s", (int)(strrchr(path, '/') - path), path);
    int file = folder && folder_make(&task, folder)
                   ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
                   : -1;
    if (file >= 0)
        close(file);
    else
        log_line("cannot write %s, so the next start tests again; set XDG_CACHE_HOME", path);
    rm_task_release(&task);
}
