/* One run of the command: what was asked, the connection, and what must be undone at the end.
 * Functions that give false have printed the one line that says why, and set the exit code. */
#ifndef COMMAND_SESSION_H
#define COMMAND_SESSION_H

#include "client/include/raymill.h"

#include <jansson.h>
#include <sys/types.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum exit_code {
    EXIT_INPUT = 1, /* a file or a value is at fault, or the task found no answer */
    EXIT_USAGE = 2,
    EXIT_NO_SERVER = 3, /* out of reach, or busy throughout the retries */
    EXIT_TOKEN = 4,
    EXIT_SERVER = 5,
    EXIT_SIGNAL = 128, /* plus its number */
};

struct progress {
    bool shown, drawn;
    const char *label;
    size_t done, total;          /* of a step that takes several requests */
    bool is_polled;              /* the request is a job, which tells how far it has run */
    double start, end, fraction; /* of the whole task: the step's span, and how far it has come */
    double started_at, drawn_at;
};

struct session {
    const struct command *command;
    char **arguments;
    size_t argument_count;
    const char *after_output;  /* the word that follows -o FILE, or NULL */
    json_t *given;             /* each option's values as typed, by long name */
    json_t *params;            /* of the request that gives the result */
    json_t *creation;          /* of the resource that the task makes */
    json_t *item;              /* of each view or observation */
    const json_t *sent_params; /* the latest request's, only to compare with those */

    struct raymill_client *client;
    pid_t private_server;
    char *private_folder;
    const char *temporary; /* the path of a resource to delete */
    FILE *output;
    const char *partial_path; /* the output's name until it is whole */
    struct progress progress;
    bool closing;
    int exit_code;

    void **kept;
    size_t kept_count;
};

struct inputs {
    struct raymill_input *items;
    size_t count;
};

/* text.c. Memory lasts as long as the session; running out of it ends the program. */
void *allocate(size_t size);
void *keep(struct session *session, void *memory);
void release_kept(struct session *session);
char *format(struct session *session, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));
/* Room for one more item after `count`, in a list that started as NULL. */
void *grown(struct session *session, void *items, size_t count, size_t item_size);
bool has_suffix(const char *text, const char *suffix); /* in any letter case */
/* A line on stderr; `note` is silent under --quiet. */
void note(struct session *session, const char *pattern, ...) __attribute__((format(printf, 2, 3)));
void warn(struct session *session, const char *pattern, ...) __attribute__((format(printf, 2, 3)));
void record_failure(struct session *session, int exit_code, const char *pattern, ...)
    __attribute__((format(printf, 3, 4)));
static inline bool failed(void) {
    return false;
}
#define fail(...) (record_failure(__VA_ARGS__), failed())
/* On stdout: JSON under --json, else a line a key. */
void print_object(struct session *session, const json_t *object);
void print_value(const json_t *value);

/* wording.c. A server's message, with the command's options in place of parameters and routes. */
const char *in_own_words(struct session *session, const char *text);

/* progress.c. One bar covers the whole task. A step takes it on to `end`, or to its very end. */
void progress_part(struct session *session, const char *label, size_t done, size_t total,
                   double end);
void progress_step(struct session *session, const char *label, size_t done, size_t total);
void progress_clear(struct session *session);
/* For raymill_options. False once a signal has asked to stop. */
bool progress_update(void *session, enum raymill_stage stage, double fraction);
void catch_signals(void);
int caught_signal(void);

/* server.c */
const char *server_program(struct session *session); /* beside the command, else for the PATH */
bool connect_to_server(struct session *session);
void stop_private_server(struct session *session);

/* inputs.c. Both check that the files can be read. */
bool add_file(struct session *session, struct inputs *inputs, const char *part, const char *path);
bool add_file_or_folder(struct session *session, struct inputs *inputs, const char *part,
                        const char *path);
/* volume_files.c: the same, with the data file that a .mhd or .nhdr header names. */
bool add_volume(struct session *session, struct inputs *inputs, const char *part, const char *path);
/* Elevation models and clouds: the arguments, and what is in those that are folders, without the
 * files that only describe another. A failure sets the exit code. */
const char **find_elevations(struct session *session, size_t *count);
/* A file, then those beside it that describe it, as parts called sidecar. */
bool add_with_sidecars(struct session *session, struct inputs *inputs, const char *part,
                       const char *path);
/* The files given to a repeatable option, as parts of its name. */
bool add_option_files(struct session *session, struct inputs *inputs, const char *name);
/* The entries of a folder that match a pattern, as paths, in natural order. Ends with NULL. */
char **list_folder(struct session *session, const char *folder, const char *pattern);

/* calls.c */
struct call {
    const char *method, *path;
    const json_t *params;
    struct inputs inputs;
    bool main_input; /* a lone input may be the raw body */
    bool arrays;
    FILE *output;
    const char *subject; /* names the inputs in messages; by default a lone one's path */
    bool long_running;   /* worth a progress bar of its own */
};
struct raymill_request request_of(struct session *session, const struct call *call);
/* Turns a failure of the library into the command's. */
bool succeeded(struct session *session, enum raymill_status status, const char *about);
bool perform(struct session *session, const struct call *call, struct raymill_result *result);
/* The result's summary, after printing its warnings. A new reference. */
json_t *summary_of(struct session *session, const struct raymill_result *result, const char *about);
/* For routes that answer JSON. `summary` may be NULL; else it gets a new reference. */
bool ask(struct session *session, struct call call, json_t **summary);
/* "/v1/COLLECTION/NAME", or NULL for what is not a name. */
const char *resource_path(struct session *session, const char *collection, const char *name);
/* A path that nobody uses, whose resource is deleted at the end. */
const char *temporary_resource(struct session *session, const char *collection);
/* That of --name, else a temporary one. */
const char *task_resource(struct session *session, const char *collection);

/* findings.c. The first two print on stdout, the verdict first. */
void print_registration(struct session *session, const json_t *found);
void print_calibration(struct session *session, const json_t *found);
/* Makes a call whose answer has a verdict, with session->params. Writes the answer or its overlay
 * to -o, if that is open, and shows it. Gives a new reference, or NULL. */
json_t *fetch_estimate(struct session *session, struct call call,
                       void (*print)(struct session *session, const json_t *found));

/* overwriting.c */
bool may_overwrite(struct session *session, const char *path);

/* output.c. An output appears under its name only when it is whole. */
bool open_output(struct session *session, const char *path);
bool close_output(struct session *session, const char *path);
bool finish_output(struct session *session, const char *path); /* the same, without a note */
bool same_file(const char *first, const char *second);
void discard_output(struct session *session);
/* From --format or the ending of -o; NULL if neither tells. */
const char *output_format(struct session *session);
/* Checks -o against a task's formats ("png npy ...") and opens it, before any work is done. */
bool prepare_result(struct session *session, const char *formats);
/* Makes the task's last call, with session->params, into -o. `first_output` is what npy holds.
 * Under --json, prints the summary with the keys of `more`, which gets the summary's too and may be
 * NULL. */
bool fetch_result(struct session *session, struct call call, const char *first_output,
                  json_t *more);

#endif
