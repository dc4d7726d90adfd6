#include "client/command/common/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { LONGEST_QUERY = 1500, LONGEST_NAME = 64 };

bool succeeded(struct session *session, enum raymill_status status, const char *about) {
    const char *error = raymill_error(session->client);
    switch (status) {
    case RAYMILL_OK:
        return true;
    case RAYMILL_CANCELLED:
        return fail(session, EXIT_SIGNAL + caught_signal(), "interrupted");
    case RAYMILL_UNREACHABLE:
    case RAYMILL_BUSY:
    case RAYMILL_OUTCOME_UNKNOWN:
        return fail(session, session->private_server ? EXIT_SERVER : EXIT_NO_SERVER, "%s", error);
    case RAYMILL_UNAUTHORIZED:
        return fail(session, EXIT_TOKEN, "%s (raymill takes it from --token or RAYMILL_TOKEN)",
                    error);
    case RAYMILL_SERVER_FAULT:
    case RAYMILL_DAMAGED:
        return fail(session, EXIT_SERVER, "%s", in_own_words(session, error));
    case RAYMILL_REFUSED:
        error = in_own_words(session, error);
        return about && !strstr(error, basename(about)) && strncmp(error, "--", 2) != 0
                   ? fail(session, EXIT_INPUT, "%s: %s", about, error)
                   : fail(session, EXIT_INPUT, "%s", error);
    default:
        return fail(session, EXIT_INPUT, "%s", error);
    }
}

struct raymill_request request_of(struct session *session, const struct call *call) {
    struct raymill_request request = {
        .method = call->method,
        .path = call->path,
        .params = call->params ? keep(session, json_dumps(call->params, JSON_COMPACT)) : NULL,
        .inputs = call->inputs.items,
        .input_count = call->inputs.count,
        .arrays = call->arrays,
        .output = call->output,
    };
    session->sent_params = call->params;
    if (call->main_input && request.input_count == 1 &&
        (!request.params || strlen(request.params) < LONGEST_QUERY))
        call->inputs.items->name = NULL;
    return request;
}

/* Only a queued job tells its progress. */
static bool perform_watched(struct session *session, const struct raymill_request *request,
                            const char *about, struct raymill_result *result) {
    char id[RAYMILL_JOB_ID_SIZE];
    if (!succeeded(session, raymill_submit(session->client, request, id), about))
        return false;
    bool done = succeeded(session, raymill_wait(session->client, id, request, result), about);
    raymill_cancel(session->client, id);
    return done;
}

static const char *subject_of(const struct call *call) {
    return call->subject             ? call->subject
           : call->inputs.count == 1 ? call->inputs.items->path
                                     : NULL;
}

bool perform(struct session *session, const struct call *call, struct raymill_result *result) {
    *result = (struct raymill_result){0};
    if (!connect_to_server(session))
        return false;
    struct raymill_request request = request_of(session, call);
    session->progress.is_polled = call->long_running && session->progress.shown;
    if (session->progress.is_polled)
        return perform_watched(session, &request, subject_of(call), result);
    return succeeded(session, raymill_call(session->client, &request, result), subject_of(call));
}

json_t *summary_of(struct session *session, const struct raymill_result *result,
                   const char *about) {
    json_t *summary = json_loads(result->summary ? result->summary : "{}", 0, NULL);
    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        warn(session, "%s%s%s", about ? about : "", about ? ": " : "",
             text ? in_own_words(session, text) : "");
    }
    return summary ? summary : json_object();
}

bool ask(struct session *session, struct call call, json_t **summary) {
    struct raymill_result result;
    bool done = perform(session, &call, &result);
    json_t *answer = done ? summary_of(session, &result, subject_of(&call)) : NULL;
    raymill_result_free(&result);
    if (summary)
        *summary = answer;
    else
        json_decref(answer);
    return done;
}

const char *resource_path(struct session *session, const char *collection, const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-", name[length])))
        length++;
    if (length && length <= LONGEST_NAME && !name[length])
        return format(session, "/v1/%s/%s", collection, name);
    record_failure(session, EXIT_USAGE,
                   "'%s' is not a name: use up to 64 letters, digits, '.', '_' and '-'", name);
    return NULL;
}

const char *temporary_resource(struct session *session, const char *collection) {
    uint64_t chance;
    if (getentropy(&chance, sizeof chance))
        chance = (uint64_t)getpid();
    return session->temporary = format(session, "/v1/%s/task-%016" PRIx64, collection, chance);
}

const char *task_resource(struct session *session, const char *collection) {
    const char *name = option(session, "name");
    if (name)
        return resource_path(session, collection, name);
    if (session->argument_count)
        return temporary_resource(session, collection);
    record_failure(session, EXIT_USAGE, "usage: raymill %s %s", session->command->name,
                   session->command->usage);
    return NULL;
}
