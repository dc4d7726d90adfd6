#include "client/command/common/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *suffix, *format;
} endings[] = {
    {".png", "png"},
    {".npy", "npy"},
    {".tif", "tiff"},
    {".tiff", "tiff"},
    {".ply", "ply"},
    {".pcd", "pcd"},
    {".las", "las"},
    {".glb", "glb"},
    {".json", "json"},
    {".txt", "tum"},
    {".safetensors", "safetensors"},
};

static bool cannot_write(struct session *session, const char *path) {
    return fail(session, EXIT_INPUT, "cannot write %s: %s", path, strerror(errno));
}

bool open_output(struct session *session, const char *path) {
    struct stat status;
    if (!strcmp(path, "-")) {
        session->output = stdout;
        return !option(session, "json") ||
               fail(session, EXIT_USAGE, "--json and -o - cannot share standard output");
    }
    /* A device, a pipe or a link must stay what it is, so it is written in place. */
    if (lstat(path, &status) || S_ISREG(status.st_mode))
        session->partial_path = format(session, "%s.%d.part", path, (int)getpid());
    session->output =
        session->partial_path ? fopen(session->partial_path, "wxe") : fopen(path, "we");
    if (!session->output)
        session->partial_path = NULL;
    return session->output || cannot_write(session, path);
}

bool finish_output(struct session *session, const char *path) {
    FILE *file = session->output;
    session->output = NULL;
    bool written = !ferror(file);
    if ((file == stdout ? fflush(file) : fclose(file)) || !written ||
        (session->partial_path && rename(session->partial_path, path)))
        return cannot_write(session, path);
    session->partial_path = NULL;
    return true;
}

bool close_output(struct session *session, const char *path) {
    bool is_file = session->output != stdout;
    if (!finish_output(session, path))
        return false;
    if (is_file)
        note(session, "wrote %s", path);
    return true;
}

void discard_output(struct session *session) {
    if (session->output && session->output != stdout)
        fclose(session->output);
    if (session->partial_path)
        unlink(session->partial_path);
    session->output = NULL;
    session->partial_path = NULL;
}

const char *output_format(struct session *session) {
    const char *path = option(session, "output");
    const char *named = option(session, "format")
                            ? option(session, "format")
                            : json_string_value(json_object_get(session->params, "format"));
    for (size_t i = 0; !named && path && i < COUNT(endings); i++)
        if (has_suffix(path, endings[i].suffix))
            named = endings[i].format;
    return named ? format(session, "%s", named) : NULL;
}

bool same_file(const char *first, const char *second) {
    struct stat a, b;
    return !stat(first, &a) && !stat(second, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool prepare_result(struct session *session, const char *formats) {
    const char *path = option(session, "output"), *container = output_format(session);
    if (!path && option(session, "json"))
        return true;
    if (!path)
        return fail(session, EXIT_USAGE, "say where the result goes, with -o FILE (%s)", formats);
    if (!container ||
        !strstr(format(session, ", %s,", formats), format(session, " %s,", container)))
        return fail(session, EXIT_USAGE,
                    "cannot write %s: %s makes %s; change the ending, or give --format", path,
                    session->command->name, formats);
    return may_overwrite(session, path) && open_output(session, path);
}

static bool write_result(struct session *session, const char *container,
                         const struct raymill_result *result) {
    if (strcmp(container, "npy") != 0) {
        if (result->body)
            fwrite(result->body, 1, result->size, session->output);
        return true;
    }
    if (result->array_count != 1)
        return fail(session, EXIT_USAGE,
                    "an npy file holds one array, and the result has %zu; write .safetensors",
                    result->array_count);
    raymill_write_npy(result->arrays, session->output);
    return true;
}

bool fetch_result(struct session *session, struct call call, const char *first_output,
                  json_t *more) {
    const char *container = session->output ? output_format(session) : "json";
    /* An npy file travels as safetensors too, which can be packed and has the whole summary. */
    bool npy = !strcmp(container, "npy");
    call.arrays = npy || !strcmp(container, "safetensors");
    call.output = call.arrays || !strcmp(container, "json") ? NULL : session->output;
    call.params = session->params;
    call.long_running = true;
    if (npy)
        set_default(session->params, "outputs", json_string(first_output));
    json_object_set_new(session->params, "format",
                        json_string(call.arrays ? "safetensors" : container));

    struct raymill_result result;
    bool done = perform(session, &call, &result);
    json_t *summary = done ? summary_of(session, &result, NULL) : NULL;
    done = done && (!session->output || (write_result(session, container, &result) &&
                                         close_output(session, option(session, "output"))));
    if (more) {
        json_object_update_missing(summary, more);
        json_object_update(more, summary);
    }
    if (done && option(session, "json"))
        print_object(session, summary);
    json_decref(summary);
    raymill_result_free(&result);
    return done;
}
