/* A command is one constant descriptor, whose table of options drives parsing and --help. */
#ifndef COMMAND_OPTIONS_H
#define COMMAND_OPTIONS_H

#include "client/command/common/session.h"

/* Which of the session's objects takes the option's value. */
enum destination { TO_NONE, TO_PARAMS, TO_CREATION, TO_ITEM };

struct option_row {
    const char *name;
    const char *value; /* its name in the help; NULL for a switch */
    const char *help;
    enum destination destination;
    /* Dotted; NULL where the value is KEY=VALUE. With TO_NONE, the parameters that the command
     * makes of it, between spaces, so that errors name the option. */
    const char *key;
    char letter;
};

struct command {
    const char *name, *usage, *summary, *details;
    const struct option_row *const *options; /* tables that end with {0}, then NULL */
    size_t least_arguments, most_arguments;
    bool is_task; /* may run on a private server */
    bool (*run)(struct session *session);
};

#define TABLES(...) ((const struct option_row *const[]){__VA_ARGS__, NULL})
#define ANY_NUMBER ((size_t)-1)

extern const struct command drr_command, register_command, fuse_command, project_command,
    calibrate_command, drive_command, heightmap_command, change_command, volumes_command,
    scenes_command, heightmaps_command, rigs_command, drives_command, jobs_command, info_command,
    call_command, backup_command, restore_command, samples_command, doctor_command;

extern const struct option_row result_options[];   /* -o, --format, --set, --params */
extern const struct option_row resource_options[]; /* --name, --create */

/* argv[0] is the command's name. */
bool parse_options(struct session *session, int argc, char **argv);
void print_help(const struct command *command);
void print_common_options(void);
/* Whether a word such as --url, before the command's name, is followed by its value. */
bool common_option_takes_value(const char *word);

/* The last value given, "" for a switch, or NULL. */
const char *option(const struct session *session, const char *name);
/* JSON typed in place, or the file that holds it. A new reference, or NULL. */
json_t *read_json_option(struct session *session, const char *name);
/* What parses as JSON is JSON, and so is a number such as .5. Anything else is a string. */
json_t *value_of(const char *text);
/* Up to `most` numbers between commas or x's. Returns how many, or 0 if the text is not that. */
size_t parse_numbers(const char *text, double *numbers, size_t most);
json_t *list_of(const double *numbers, size_t count);
void set_default(json_t *object, const char *key, json_t *value);

#endif
