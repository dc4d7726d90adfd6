#include "client/command/common/options.h"

#include <ctype.h>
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

static bool has_any_suffix(const char *path, const char *const *suffixes) {
    while (*suffixes && !has_suffix(path, *suffixes))
        suffixes++;
    return *suffixes;
}

/* Sidecars' endings: after a file's whole name, and in place of its own ending. */
static const char *const added_endings[] = {".aux.xml", ".msk", NULL};
static const struct {
    const char *ending, *own; /* "" is any */
} other_endings[] = {{".tfw", ".tif"},    {".tfw", ".tiff"}, {".tifw", ".tif"},
                     {".tiffw", ".tiff"}, {".pgw", ".png"},  {".pngw", ".png"},
                     {".jgw", ".jpg"},    {".wld", ""},      {".prj", ""}};

static const char *sidecar_of(struct session *session, const char *path, size_t kept,
                              const char *ending) {
    char *sidecar = format(session, "%.*s%s", (int)kept, path, ending);
    if (access(sidecar, F_OK))
        for (char *at = sidecar + kept; *at; at++)
            *at = (char)toupper((unsigned char)*at);
    struct stat status;
    return !stat(sidecar, &status) && status.st_size > 0 ? sidecar : NULL;
}

bool add_with_sidecars(struct session *session, struct inputs *inputs, const char *part,
                       const char *path) {
    const char *own = strrchr(basename(path), '.'), *sidecar;
    own = own ? own : path + strlen(path);
    add_file(session, inputs, part, path);
    for (const char *const *ending = added_endings; *ending; ending++)
        if ((sidecar = sidecar_of(session, path, strlen(path), *ending)))
            add_file(session, inputs, "sidecar", sidecar);
    for (size_t i = 0; i < COUNT(other_endings); i++)
        if (has_suffix(own, other_endings[i].own) &&
            (sidecar = sidecar_of(session, path, (size_t)(own - path), other_endings[i].ending)))
            add_file(session, inputs, "sidecar", sidecar);
    return !session->exit_code;
}

static bool describes_another(const char *path) {
    static const char *const unread[] = {".ovr", ".xml", ".lax", NULL};
    for (size_t i = 0; i < COUNT(other_endings); i++)
        if (has_suffix(path, other_endings[i].ending))
            return true;
    return has_any_suffix(path, added_endings) || has_any_suffix(path, unread);
}

/* Pictures, tables and arrays in a folder are seldom heights, so they count only when named. */
static bool is_elevation(struct session *session, const char *path) {
    static const char *const endings[] = {".tif", ".tiff", ".asc", ".hgt", ".xyz",
                                          ".las", ".laz",  ".ply", ".pcd", NULL};
    bool is_packed = has_suffix(path, ".gz") || has_suffix(path, ".zst");
    return has_any_suffix(
        is_packed ? format(session, "%.*s", (int)(strrchr(path, '.') - path), path) : path,
        endings);
}

static bool is_output(struct session *session, const char *path) {
    struct stat own, output;
    return option(session, "output") && !stat(option(session, "output"), &output) &&
           !stat(path, &own) && own.st_dev == output.st_dev && own.st_ino == output.st_ino;
}

const char **find_elevations(struct session *session, size_t *count) {
    const char **paths = NULL;
    *count = 0;
    for (size_t i = 0; i < session->argument_count; i++) {
        const char *argument = session->arguments[i];
        struct inputs files = {0};
        size_t before = *count;
        if (!add_file_or_folder(session, &files, NULL, argument))
            return NULL;
        bool is_folder = files.items->path != argument;
        for (const struct raymill_input *file = files.items; file < files.items + files.count;
             file++) {
            if (describes_another(file->path))
                continue;
            if (is_folder &&
                (!is_elevation(session, file->path) || is_output(session, file->path))) {
                note(session, "skipped %s", file->path);
                continue;
            }
            paths = grown(session, paths, *count, sizeof *paths);
            paths[(*count)++] = file->path;
        }
        if (is_folder && *count == before)
            record_failure(session, EXIT_INPUT,
                           "%s holds no .tif, .asc, .hgt, .xyz, .las, .laz, .ply or .pcd",
                           argument);
    }
    if (session->argument_count && !*count && !session->exit_code)
        record_failure(session, EXIT_INPUT, "%s only describes another file; name that one",
                       session->arguments[0]);
    return paths;
}
