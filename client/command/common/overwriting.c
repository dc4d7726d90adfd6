/* Keeps -o from destroying what the task was meant to read. */
#include "client/command/common/options.h"

#include <string.h>
#include <sys/stat.h>

enum { TAGS_REACH = 4 << 20 }; /* from a TIFF's start or end */

static bool is_an_input(const struct session *session, const char *path) {
    static const char *const file_options[] = {"photo", "calibration", "labels",    "mask",  "grid",
                                               "views", "params",      "landmarks", "bodies"};
    for (size_t i = 0; i < session->argument_count; i++)
        if (same_file(path, session->arguments[i]))
            return true;
    for (size_t i = 0; i < COUNT(file_options); i++) {
        const json_t *values = json_object_get(session->given, file_options[i]);
        for (size_t j = 0; j < json_array_size(values); j++) {
            const char *value = json_string_value(json_array_get(values, j));
            const char *equals = strchr(value, '='); /* CAMERA=FILE */
            if (same_file(path, value) || (equals && same_file(path, equals + 1)))
                return true;
        }
    }
    return false;
}

/* Every release has named a result's bands so. GDAL breaks the line between the two elements. */
static bool is_own_result(struct session *session, FILE *file, off_t size) {
    static const char mark[] = "<GDALMetadata><Item name=\"DESCRIPTION\" sample=\"0\"";
    char *bytes = keep(session, allocate(TAGS_REACH));
    const off_t starts[] = {0, size > TAGS_REACH ? size - TAGS_REACH : 0};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (!fseeko(file, starts[i], SEEK_SET) &&
            memmem(bytes, fread(bytes, 1, TAGS_REACH, file), mark, sizeof mark - 1))
            return true;
    return false;
}

static bool differ_only_in_digits(const char *one, const char *other) {
    for (;; one++, other++) {
        one += strspn(one, "0123456789");
        other += strspn(other, "0123456789");
        if (*one != *other || !*one)
            return *one == *other;
    }
}

/* The shell makes -o tile_*.tif into -o tile_1.tif tile_2.tif, so the first input looks like the
 * output. A TIFF tells whether it is a survey or a result; for others, only the names can. */
static bool is_like_the_inputs(struct session *session, const char *path) {
    struct stat status;
    FILE *file = !stat(path, &status) && S_ISREG(status.st_mode) && status.st_size
                     ? fopen(path, "re")
                     : NULL;
    if (!file)
        return false;
    char start[4] = "";
    bool takes_surveys =
        session->command == &heightmap_command || session->command == &change_command;
    bool is_tiff =
        fread(start, 1, 4, file) == 4 && (!memcmp(start, "II*", 4) || !memcmp(start, "II+", 4) ||
                                          !memcmp(start, "MM\0*", 4) || !memcmp(start, "MM\0+", 4));
    const char *next = session->after_output;
    bool is_like = takes_surveys && is_tiff
                       ? session->argument_count && !is_own_result(session, file, status.st_size)
                       : next && differ_only_in_digits(path, next);
    fclose(file);
    return is_like;
}

bool may_overwrite(struct session *session, const char *path) {
    if (is_an_input(session, path))
        return fail(session, EXIT_USAGE, "%s is both an input and the output; move or rename it",
                    path);
    return !is_like_the_inputs(session, path) ||
           fail(session, EXIT_USAGE,
                "%s looks like one of the inputs, and -o would overwrite it; name another output, "
                "or delete it first",
                path);
}
