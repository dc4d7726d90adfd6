/* A volume's files. A .mhd or .nhdr header names its data file, which the server never opens, so
 * the command sends it too. */
#include "client/command/common/session.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_HEADER_LINES = 4096 };

/* The value of a line "key: value" or "key = value", if the key is the data file's. */
static char *data_file_in(char *line) {
    static const char *const keys[] = {"ElementDataFile", "data file", "datafile"};
    line += strspn(line, " \t");
    for (size_t i = 0; i < COUNT(keys); i++) {
        if (strncasecmp(line, keys[i], strlen(keys[i])) != 0)
            continue;
        char *value = line + strlen(keys[i]);
        value += strspn(value, " \t:=");
        size_t length = strlen(value);
        while (length && strchr(" \t\r\n", value[length - 1]))
            value[--length] = 0;
        return value;
    }
    return NULL;
}

/* NULL if the header names no single file. */
static const char *data_file_of(struct session *session, const char *path) {
    FILE *file = fopen(path, "re");
    char line[4096], *name = NULL;
    for (int i = 0; file && !name && i < MOST_HEADER_LINES && fgets(line, sizeof line, file); i++)
        name = data_file_in(line);
    if (file)
        fclose(file);
    bool is_single = name && strcasecmp(name, "LOCAL") != 0 && strcmp(name, "LIST") != 0 &&
                     strncmp(name, "LIST ", 5) != 0 && !(strchr(name, '%') && strchr(name, ' '));
    return is_single ? format(session, "%s", name) : NULL;
}

bool add_volume(struct session *session, struct inputs *inputs, const char *part,
                const char *path) {
    if (!add_file_or_folder(session, inputs, part, path))
        return false;
    const char *name =
        has_suffix(path, ".mhd") || has_suffix(path, ".nhdr") ? data_file_of(session, path) : NULL;
    if (!name)
        return true;
    /* A header from a stranger must not make the command upload some other file. */
    if (*name == '/' || strstr(format(session, "/%s/", name), "/../"))
        return fail(session, EXIT_INPUT,
                    "%s keeps its voxels outside its own folder, in %s: if that is right, give a "
                    "folder that holds just the two",
                    path, name);
    int folder = (int)(basename(path) - path);
    return add_file(session, inputs, part, format(session, "%.*s%s", folder, path, name));
}
