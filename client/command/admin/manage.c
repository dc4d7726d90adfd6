/* The commands on what a running server holds: resources, jobs, and any route by hand. */
#include "client/command/common/options.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

struct verb {
    const char *name;
    size_t most_arguments; /* after the name or id */
    bool (*run)(struct session *session, const char *path);
};

static bool show(struct session *session, struct call call) {
    json_t *answer;
    if (ask(session, call, &answer))
        print_object(session, answer);
    json_decref(answer);
    return !session->exit_code;
}

static void print_row(const json_t *item) {
    static const char *const columns[] = {"name", "id", "status", "progress", "operation"};
    const char *gap = "";
    for (size_t i = 0; i < COUNT(columns); i++)
        if (json_object_get(item, columns[i])) {
            fputs(gap, stdout);
            print_value(json_object_get(item, columns[i]));
            gap = "\t";
        }
    putchar('\n');
}

static bool list(struct session *session) {
    const char *collection = session->command->name;
    json_t *all = json_pack("{s:[]}", collection), *items = json_object_get(all, collection);
    struct call call = {"GET", format(session, "/v1/%s", collection), .params = session->params};
    for (bool more = true; more;) {
        json_t *page;
        more = ask(session, call, &page) && json_is_string(json_object_get(page, "next"));
        json_array_extend(items, json_object_get(page, collection));
        json_object_set(session->params, "after", json_object_get(page, "next"));
        json_decref(page);
    }
    if (!session->exit_code && option(session, "json"))
        print_object(session, all);
    else
        for (size_t i = 0; i < json_array_size(items); i++)
            print_row(json_array_get(items, i));
    json_decref(all);
    return !session->exit_code;
}

static bool run_verb(struct session *session, const struct verb *verbs) {
    size_t count = session->argument_count;
    if (count == 0 || (count == 1 && !strcmp(session->arguments[0], "list")))
        return list(session);
    for (; verbs->name && count >= 2; verbs++)
        if (!strcmp(verbs->name, session->arguments[0]) && count - 2 <= verbs->most_arguments) {
            const char *path =
                resource_path(session, session->command->name, session->arguments[1]);
            return path && verbs->run(session, path);
        }
    return fail(session, EXIT_USAGE, "usage: raymill %s %s", session->command->name,
                session->command->usage);
}

static bool describe(struct session *session, const char *path) {
    return show(session, (struct call){"GET", .path = path});
}

static bool delete_it(struct session *session, const char *path) {
    return ask(session, (struct call){"DELETE", .path = path}, NULL);
}

static size_t count_of_bare_files(const struct session *session, size_t first) {
    size_t count = 0;
    for (size_t i = first; i < session->argument_count; i++)
        count += !access(session->arguments[i], F_OK);
    return count;
}

/* The arguments from `first` on: PART=FILE, or FILE for the part `main_part`. */
static bool add_arguments(struct session *session, size_t first, const char *main_part,
                          struct call *call) {
    call->main_input = true;
    for (size_t i = first; i < session->argument_count; i++) {
        const char *path = session->arguments[i], *equals = strchr(path, '='), *part = main_part;
        if (equals && access(path, F_OK)) {
            part = format(session, "%.*s", (int)(equals - path), path);
            path = equals + 1;
            call->main_input = false;
        }
        /* A header that is its part's only file brings its data file. */
        bool is_alone =
            part && (!strcmp(part, "labels") || count_of_bare_files(session, first) == 1);
        if (!(is_alone ? add_volume : add_file_or_folder)(session, &call->inputs, part, path))
            return false;
    }
    return true;
}

static bool put(struct session *session, const char *path) {
    const char *main_part = session->command == &volumes_command ? "volume"
                            : session->command == &rigs_command  ? "calibration"
                                                                 : "template";
    struct call call = {"PUT", path, .params = session->params};
    progress_step(session, "storing", 0, 0);
    return add_arguments(session, 2, main_part, &call) && show(session, call);
}

static bool export(struct session *session, const char *path) {
    const char *file = option(session, "output");
    if (!file)
        return fail(session, EXIT_USAGE, "say where the export goes, with -o FILE");
    if (!open_output(session, file))
        return false;
    progress_step(session, "exporting", 0, 0);
    struct call call = {"GET", format(session, "%s/export", path), .output = session->output};
    return ask(session, call, NULL) && close_output(session, file);
}

static bool run_resources(struct session *session) {
    return run_verb(session, (const struct verb[]){{"show", 0, describe},
                                                   {"put", ANY_NUMBER, put},
                                                   {"export", 0, export},
                                                   {"delete", 0, delete_it},
                                                   {0}});
}

static const struct option_row put_options[] = {
    {"replace", NULL, "let put replace what has the name", TO_PARAMS, .key = "replace"},
    {0},
};

#define RESOURCE_COMMAND(collection, summary, example)                                             \
    {                                                                                              \
        collection, "[list | show NAME | put NAME [[PART=]FILE...] | export NAME | delete NAME]",  \
            summary,                                                                               \
            "put also takes back a file that export wrote.\n\n  raymill " collection " " example   \
            "\n",                                                                                  \
            resource_tables, 0, ANY_NUMBER, false, run_resources                                   \
    }

static const struct option_row *const resource_tables[] = {result_options, put_options, NULL};

const struct command volumes_command =
    RESOURCE_COMMAND("volumes", "List, store, export or delete CT volumes", "put chest ct.nii.gz");
const struct command scenes_command = RESOURCE_COMMAND(
    "scenes", "List, make, export or delete fused scenes", "export room -o room.safetensors");
const struct command heightmaps_command = RESOURCE_COMMAND(
    "heightmaps", "List, make, export or delete heightmaps", "put town dsm.tif --set dz=0.25");
const struct command rigs_command = RESOURCE_COMMAND(
    "rigs", "List, store, export or delete camera rigs", "put car calibration.yaml");
const struct command drives_command = RESOURCE_COMMAND(
    "drives", "List, make, export or delete lidar drives", "export town -o town.safetensors");

/* An answer that did not go to -o: JSON is printed, and anything else only into a pipe. */
static bool deliver(struct session *session, const struct raymill_result *result) {
    json_t *summary = summary_of(session, result, NULL);
    bool json = result->summary == result->body;
    if (session->output)
        close_output(session, option(session, "output"));
    progress_clear(session);
    if (option(session, "json") || (json && result->body))
        print_object(session, summary);
    else if (result->body && isatty(STDOUT_FILENO) && memchr(result->body, 0, result->size))
        record_failure(session, EXIT_USAGE, "the answer is binary; give -o FILE");
    else if (result->body)
        fwrite(result->body, 1, result->size, stdout);
    json_decref(summary);
    return !session->exit_code;
}

static bool open_any_output(struct session *session) {
    return !option(session, "output") || open_output(session, option(session, "output"));
}

static bool wait_for(struct session *session, const char *path) {
    if (!open_any_output(session) || !connect_to_server(session))
        return false;
    progress_step(session, "job", 0, 0);
    struct raymill_result result;
    struct raymill_request request = {.output = session->output};
    bool done = succeeded(session, raymill_wait(session->client, basename(path), &request, &result),
                          NULL) &&
                deliver(session, &result);
    raymill_result_free(&result);
    return done;
}

static bool run_jobs(struct session *session) {
    return run_verb(
        session, (const struct verb[]){
                     {"show", 0, describe}, {"wait", 0, wait_for}, {"cancel", 0, delete_it}, {0}});
}

const struct command jobs_command = {
    "jobs",
    "[list | show ID | wait ID [-o FILE] | cancel ID]",
    "List, follow or cancel queued jobs",
    "wait shows the job's progress, then gives its result. cancel also drops a result.\n",
    TABLES((const struct option_row[]){
        {"output", "FILE", .help = "where the result goes", .letter = 'o'}, {0}}),
    0,
    2,
    false,
    run_jobs,
};

static bool run_info(struct session *session) {
    return describe(session, "/v1/info");
}

const struct command info_command = {"info", "", "Show the server's version, devices and limits",
                                     .run = run_info};

static bool queue(struct session *session, const struct call *call) {
    char id[RAYMILL_JOB_ID_SIZE];
    struct raymill_request request = request_of(session, call);
    if (!connect_to_server(session) ||
        !succeeded(session, raymill_submit(session->client, &request, id), NULL))
        return false;
    printf(option(session, "json") ? "{\"id\": \"%s\"}\n" : "%s\n", id);
    return true;
}

static bool run_call(struct session *session) {
    for (char *at = session->arguments[0]; *at; at++)
        if (!isupper(*at = (char)toupper((unsigned char)*at)))
            return fail(session, EXIT_USAGE, "usage: raymill call %s", call_command.usage);
    const char *container = output_format(session);
    if (container && (option(session, "format") || strcmp(container, "tum") != 0))
        json_object_set_new(session->params, "format", json_string(container));
    struct call call = {session->arguments[0], session->arguments[1], .params = session->params};
    if (!add_arguments(session, 2, NULL, &call))
        return false;
    if (option(session, "async"))
        return queue(session, &call);
    if (!open_any_output(session))
        return false;
    call.output = session->output;
    progress_step(session, "calling", 0, 0);
    struct raymill_result result;
    bool done = perform(session, &call, &result) && deliver(session, &result);
    raymill_result_free(&result);
    return done;
}

const struct command call_command = {
    "call",
    "METHOD PATH [FILE | PART=FILE...]",
    "Call any route",
    "  raymill call POST /v1/lidar/birdseye scan.pcd -o top.png\n"
    "  raymill call GET /v1/scenes/room/mesh --format ply --async\n",
    TABLES(result_options,
           (const struct option_row[]){
               {"async", NULL, .help = "queue it and print the id, for raymill jobs wait"}, {0}}),
    2,
    ANY_NUMBER,
    false,
    run_call,
};
