/* A backup file is a first line, the server's items one after another, and a last line of JSON that
 * lists their names and sizes. So it can be written to a pipe, and one that was cut short is known
 * before anything is restored. Each item has its own checksum, which the server checks. */
#include "client/command/common/options.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPENING "raymill backup "
#define FIRST_LINE OPENING "1\n"

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_problem(const struct raymill_result *result, const char *code) {
    json_t *problem = result->summary ? json_loads(result->summary, 0, NULL) : NULL;
    bool is = !strcmp(text_of(problem, "code"), code);
    json_decref(problem);
    return is;
}

/* Damage to one item must not cost the backup of all the others. */
static bool save_item(struct session *session, const json_t *item, json_t *saved, json_t *damaged) {
    struct raymill_request request = {"GET", text_of(item, "path"), .output = session->output};
    struct raymill_result result;
    enum raymill_status status = raymill_call(session->client, &request, &result);
    bool expired = result.http_status == 204;
    if (status == RAYMILL_OK && !expired)
        json_array_append_new(saved, json_pack("{s:s, s:I}", "name", text_of(item, "name"), "bytes",
                                               (json_int_t)result.size));
    else if (is_problem(&result, "damaged"))
        json_array_append(damaged, json_object_get(item, "name"));
    else if (result.http_status == 404)
        record_failure(session, EXIT_SERVER,
                       "the backup ended before %s was saved, so take it again: %s",
                       text_of(item, "name"), raymill_error(session->client));
    else
        succeeded(session, status, NULL);
    raymill_result_free(&result);
    return !session->exit_code;
}

static void warn_of_each(struct session *session, const json_t *names, const char *why) {
    for (size_t i = 0; i < json_array_size(names); i++)
        warn(session, "%s is not in the backup: %s", json_string_value(json_array_get(names, i)),
             why);
}

static bool write_backup(struct session *session, json_t *index, const char *path) {
    json_t *items = json_incref(json_object_get(index, "items")), *saved = json_array();
    json_t *damaged = json_object_get(index, "damaged");
    json_object_set_new(index, "items", saved);
    fputs(FIRST_LINE, session->output);
    for (size_t i = 0; i < json_array_size(items) && !session->exit_code; i++) {
        progress_step(session, "saving", i, json_array_size(items));
        save_item(session, json_array_get(items, i), saved, damaged);
    }
    json_decref(items);
    if (session->exit_code)
        return false;
    fprintf(session->output, "\n%s\n", (char *)keep(session, json_dumps(index, JSON_COMPACT)));
    if (session->partial_path && (fflush(session->output) || fsync(fileno(session->output))))
        return fail(session, EXIT_INPUT, "cannot write %s: %s", path, strerror(errno));
    warn_of_each(session, json_object_get(index, "left_out"),
                 "it is not durable, or has not ended");
    warn_of_each(session, damaged, "it is damaged");
    if (!close_output(session, path))
        return false;
    if (option(session, "json"))
        print_object(session, index);
    note(session, "saved %zu resources and jobs", json_array_size(saved));
    return !json_array_size(damaged) ||
           fail(session, EXIT_INPUT, "%zu damaged on the server could not be saved",
                json_array_size(damaged));
}

static bool run_backup(struct session *session) {
    const char *path = session->argument_count ? session->arguments[0] : option(session, "output");
    if (!path || (session->argument_count && option(session, "output")))
        return fail(session, EXIT_USAGE, "say where the backup goes, once: raymill backup FILE");
    umask(077); /* it holds every tenant's data */
    json_t *index = NULL;
    if (open_output(session, path) &&
        ask(session, (struct call){"POST", .path = "/v1/backups"}, &index)) {
        session->temporary = format(session, "/v1/backups/%s", text_of(index, "id"));
        write_backup(session, index, path);
    }
    json_decref(index);
    return !session->exit_code;
}

const struct command backup_command = {
    "backup",
    "FILE",
    "Save a whole running server, every tenant included",
    "The file has every durable resource and every ended job, as they were at one instant.\n"
    "Work goes on meanwhile. With tokens, it needs an admin's.\n\n"
    "  raymill backup monday.backup\n",
    TABLES((const struct option_row[]){
        {"output", "FILE", "the same as the argument; - for standard output", .letter = 'o'}, {0}}),
    0,
    1,
    false,
    run_backup,
};

struct file {
    const char *path, *bytes;
    size_t size;
};

/* A new reference, or NULL. */
static json_t *read_index(struct session *session, struct file file) {
    size_t used = strlen(FIRST_LINE);
    if (file.size < used + 2 || memcmp(file.bytes, FIRST_LINE, used) != 0) {
        bool newer = file.size >= used && !memcmp(file.bytes, OPENING, strlen(OPENING));
        record_failure(session, EXIT_INPUT, "%s is not a backup that %s", file.path,
                       newer ? "this version can read" : "raymill backup wrote");
        return NULL;
    }
    size_t start = (size_t)((const char *)memrchr(file.bytes, '\n', file.size - 1) - file.bytes);
    json_t *index = json_loadb(file.bytes + start, file.size - start, 0, NULL);
    const json_t *items = json_object_get(index, "items");
    for (size_t i = 0; i < json_array_size(items) && used <= start; i++) {
        size_t size =
            (size_t)json_integer_value(json_object_get(json_array_get(items, i), "bytes"));
        used += size < file.size ? size : file.size;
    }
    if (json_is_array(items) && used == start)
        return index;
    json_decref(index);
    record_failure(session, EXIT_INPUT, "%s is cut short or damaged; nothing was restored",
                   file.path);
    return NULL;
}

/* False if it was refused, which does not stop the others. */
static bool restore_item(struct session *session, const char *name, struct raymill_input input) {
    struct raymill_request request = {
        "POST", option(session, "replace") ? "/v1/restore?replace=true" : "/v1/restore",
        .inputs = &input, .input_count = 1};
    struct raymill_result result;
    enum raymill_status status = raymill_call(session->client, &request, &result);
    if (result.http_status == 409)
        warn(session, "%s was not restored: it exists; --replace puts the backup's in its place",
             name);
    else if (result.http_status == 400 || result.http_status == 422)
        warn(session, "%s was not restored: it is damaged in the file, or from a newer server (%s)",
             name, raymill_error(session->client));
    else
        succeeded(session, status, NULL);
    raymill_result_free(&result);
    return status == RAYMILL_OK;
}

static bool restore_all(struct session *session, struct file file) {
    json_t *index = read_index(session, file);
    const json_t *items = json_object_get(index, "items");
    size_t count = json_array_size(items), restored = 0, offset = strlen(FIRST_LINE);
    for (size_t i = 0; i < count && !session->exit_code && connect_to_server(session); i++) {
        const json_t *item = json_array_get(items, i);
        size_t size = (size_t)json_integer_value(json_object_get(item, "bytes"));
        progress_step(session, "restoring", i, count);
        restored +=
            restore_item(session, text_of(item, "name"),
                         (struct raymill_input){.bytes = file.bytes + offset, .size = size});
        offset += size;
    }
    json_decref(index);
    if (!session->exit_code && restored < count)
        return fail(session, EXIT_INPUT, "%zu of %zu resources and jobs were not restored",
                    count - restored, count);
    if (!session->exit_code)
        note(session, "restored %zu resources and jobs", count);
    return !session->exit_code;
}

static bool run_restore(struct session *session) {
    struct file file = {.path = session->arguments[0]};
    struct stat status;
    int descriptor = open(file.path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, &status))
        return fail(session, EXIT_INPUT, "cannot read %s: %s", file.path, strerror(errno));
    file.size = (size_t)status.st_size;
    file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file.bytes == MAP_FAILED)
        return fail(session, EXIT_INPUT, "cannot read %s: it is empty, or not a plain file",
                    file.path);
    bool restored = restore_all(session, file);
    munmap((void *)file.bytes, file.size);
    return restored;
}

const struct command restore_command = {
    "restore",
    "FILE",
    "Put a backup into a running server",
    "What the server has under other names stays. With tokens, it needs an admin's.\n\n"
    "  raymill restore monday.backup\n",
    TABLES((const struct option_row[]){
        {"replace", NULL, .help = "replace what has the same name on the server"}, {0}}),
    1,
    1,
    false,
    run_restore,
};
