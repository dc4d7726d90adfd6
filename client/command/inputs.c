#include "client/command/session.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST_FOLDER = 8 }; /* also ends a loop of links */

char **list_folder(struct session *session, const char *folder, const char *pattern) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    char **paths = keep(session, allocate((size_t)(count > 0 ? count + 1 : 1) * sizeof *paths));
    for (int i = 0, used = 0; i < count; i++) {
        if (!fnmatch(pattern, entries[i]->d_name, FNM_PERIOD | FNM_CASEFOLD))
            paths[used++] = format(session, "%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return paths;
}

bool add_file(struct session *session, struct inputs *inputs, const char *part, const char *path) {
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        return fail(session, EXIT_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(session, EXIT_INPUT, "%s is %s, where a file is due", path,
                    S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    if (status.st_size == 0)
        return fail(session, EXIT_INPUT, "%s is empty", path);
    inputs->items = grown(session, inputs->items, inputs->count, sizeof *inputs->items);
    inputs->items[inputs->count++] = (struct raymill_input){.name = part, .path = path};
    return true;
}

static bool add_folder(struct session *session, struct inputs *inputs, const char *part,
                       const char *folder, int depth) {
    if (access(folder, R_OK | X_OK))
        return fail(session, EXIT_INPUT, "cannot read %s: %s", folder, strerror(errno));
    if (depth > DEEPEST_FOLDER)
        return fail(session, EXIT_INPUT, "%s is over %d folders deep", folder, DEEPEST_FOLDER);
    for (char **path = list_folder(session, folder, "*"); *path; path++) {
        struct stat status;
        bool known = !stat(*path, &status);
        if (known && status.st_size == 0 && !S_ISDIR(status.st_mode))
            continue;
        if (!(known && S_ISDIR(status.st_mode) ? add_folder(session, inputs, part, *path, depth + 1)
                                               : add_file(session, inputs, part, *path)))
            return false;
    }
    return true;
}

bool add_file_or_folder(struct session *session, struct inputs *inputs, const char *part,
                        const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return add_file(session, inputs, part, path);
    size_t before = inputs->count;
    return add_folder(session, inputs, part, path, 0) &&
           (inputs->count > before || fail(session, EXIT_INPUT, "%s holds no files", path));
}

bool add_option_files(struct session *session, struct inputs *inputs, const char *name) {
    const json_t *paths = json_object_get(session->given, name);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i)), *part = name;
        const char *equals = strchr(path, '=');
        if (equals && access(path, F_OK)) { /* CAMERA=FILE */
            part = format(session, "%s.%.*s", name, (int)(equals - path), path);
            path = equals + 1;
        }
        if (!add_file(session, inputs, part, path))
            return false;
    }
    return true;
}
