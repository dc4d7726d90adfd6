#include "compute/runtime/host.h"

#include "compute/runtime/task.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A container mounts its own cgroup as the root, whatever its path, so the walk ends there. */
static size_t lowest_limit(const char *root, const char *hierarchy, char *group, const char *name) {
    size_t lowest = SIZE_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char path[2 * PATH_MAX], text[32];
        *end = 0;
        snprintf(path, sizeof path, "%s%s%s/%s", root, hierarchy, group, name);
        FILE *file = fopen(path, "re");
        if (!file)
            continue;
        size_t limit = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
        lowest = limit ? RM_MIN(lowest, limit) : lowest; /* "max" reads as 0 */
        fclose(file);
    }
    return lowest;
}

size_t rm_cgroup_memory_limit(const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return SIZE_MAX;
    size_t lowest = SIZE_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        char *first_version = strstr(line, ":memory:");
        size_t limit = SIZE_MAX;
        if (!strncmp(line, "0::", 3))
            limit = lowest_limit(root, "", line + 3, "memory.max");
        else if (first_version)
            limit = lowest_limit(root, "/memory", first_version + strlen(":memory:"),
                                 "memory.limit_in_bytes");
        lowest = RM_MIN(lowest, limit);
    }
    fclose(file);
    /* The first version writes "no limit" as nearly 2^63. */
    return lowest >> 62 ? SIZE_MAX : lowest;
}

static size_t memory_limit;

static void read_memory_limit(void) {
    memory_limit = rm_cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup");
}

size_t rm_memory_limit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_memory_limit);
    return memory_limit;
}

bool rm_find_linker(struct stat *file) {
    for (const char *at = getenv("PATH"); at && *at;) {
        char path[PATH_MAX];
        size_t length = strcspn(at, ":");
        snprintf(path, sizeof path, "%.*s/ld", (int)length, at);
        if (!access(path, X_OK) && !stat(path, file))
            return true;
        at += length + (at[length] == ':');
    }
    return false;
}
