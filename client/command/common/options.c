#include "client/command/common/options.h"

#include "client/command/common/table.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPTIONS = 48, FIRST_CODE = 256 };

static const struct option_row common_options[] = {
    {"url", "URL", .help = "the server, or unix:PATH; else $RAYMILL_URL, else one on this host"},
    {"token", "TOKEN", .help = "its token; else $RAYMILL_TOKEN, which other users cannot see"},
    {"private", NULL, .help = "run a task on a server of its own, even if one is running"},
    {"compress", "WHEN", .help = "always, never, or auto: unless the server is on loopback"},
    {"retry", "SECONDS", .help = "how long to retry while the server is busy (60)"},
    {"json", NULL, .help = "print the summary as JSON"},
    {"quiet", NULL, .help = "print only results, warnings and errors", .letter = 'q'},
    {"help", NULL, .help = "show this text", .letter = 'h'},
    {0},
};

const struct option_row result_options[] = {
    {"output", "FILE", .help = "where the result goes; - is standard output", .letter = 'o'},
    {"format", "NAME", .help = "its container, where the file's ending does not tell"},
    {"set", "KEY=VALUE", "any parameter of the request, such as a.b=2", TO_PARAMS, .letter = 's'},
    {"params", "JSON", .help = "an object of such parameters, or a file that holds one"},
    {0},
};

const struct option_row resource_options[] = {
    {"name", "NAME", .help = "keep it on the server under this name; without files, use it again"},
    {"create", "KEY=VALUE", "any parameter of its creation", .destination = TO_CREATION},
    {0},
};

static void print_rows(const struct option_row *row) {
    for (; row->name; row++) {
        int used = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
        used += printf("--%s %s", row->name, row->value ? row->value : "");
        printf("%*s%s\n", used < 32 ? 32 - used : 1, "", row->help);
    }
}

void print_common_options(void) {
    puts("\nOptions of every command:");
    print_rows(common_options);
}

void print_help(const struct command *command) {
    printf("Usage: raymill %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->details)
        printf("\n%s", command->details);
    if (command->options)
        puts("\nOptions:");
    for (const struct option_row *const *table = command->options; table && *table; table++)
        print_rows(*table);
    print_common_options();
}

bool common_option_takes_value(const char *word) {
    for (const struct option_row *row = common_options; row->name; row++)
        if (!strncmp(word, "--", 2) && !strcmp(word + 2, row->name))
            return row->value;
    return false;
}

const char *option(const struct session *session, const char *name) {
    const json_t *values = json_object_get(session->given, name);
    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

json_t *value_of(const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    double number;
    if (!value && text[strspn(text, "+-")] == '.' && parse_numbers(text, &number, 1))
        return json_real(number);
    return value ? value : json_string_nocheck(text);
}

size_t parse_numbers(const char *text, double *numbers, size_t most) {
    for (size_t count = 0; count < most;) {
        char *end;
        numbers[count] = strtod(text, &end);
        if (end == text || !isfinite(numbers[count++]))
            return 0;
        if (!*end)
            return count;
        text = end + strspn(end, ",xX ");
    }
    return 0;
}

json_t *list_of(const double *numbers, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(numbers[i]));
    return list;
}

void set_default(json_t *object, const char *key, json_t *value) {
    if (json_object_get(object, key))
        json_decref(value);
    else
        json_object_set_new(object, key, value);
}

json_t *read_json_option(struct session *session, const char *name) {
    const char *given = option(session, name);
    const char *text = *given == '{' || *given == '[' ? given : read_text(session, given);
    if (!text)
        return NULL;
    json_error_t error;
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        record_failure(session, EXIT_INPUT, "--%s is not JSON: %s, at line %d", name, error.text,
                       error.line);
    return value;
}

static bool set_dotted(struct session *session, json_t *object, char *key, const char *text) {
    for (char *dot; (dot = strchr(key, '.')); key = dot + 1) {
        *dot = 0;
        if (!json_is_object(json_object_get(object, key)))
            json_object_set_new(object, key, json_object());
        object = json_object_get(object, key);
    }
    json_t *checked = json_string(text);
    json_decref(checked);
    return (checked && !json_object_set_new(object, key, value_of(text))) ||
           fail(session, EXIT_USAGE, "a parameter is not UTF-8 text");
}

static bool take(struct session *session, const struct option_row *row, const char *text) {
    set_default(session->given, row->name, json_array());
    json_array_append_new(json_object_get(session->given, row->name),
                          json_string_nocheck(text ? text : ""));
    if (row->destination == TO_NONE)
        return true;
    json_t *object = row->destination == TO_PARAMS     ? session->params
                     : row->destination == TO_CREATION ? session->creation
                                                       : session->item;
    if (row->key)
        return set_dotted(session, object, format(session, "%s", row->key), text ? text : "true");
    const char *equals = text ? strchr(text, '=') : NULL;
    if (!equals || equals == text)
        return fail(session, EXIT_USAGE, "--%s takes KEY=VALUE", row->name);
    return set_dotted(session, object, format(session, "%.*s", (int)(equals - text), text),
                      equals + 1);
}

/* Other options win over --params. */
static bool merge_params(struct session *session) {
    if (!option(session, "params"))
        return true;
    json_t *base = read_json_option(session, "params");
    bool merged = !json_object_update_recursive(base, session->params);
    json_decref(merged ? session->params : base);
    if (merged)
        session->params = base;
    return merged || fail(session, EXIT_INPUT, "--params must be a JSON object");
}

struct parser {
    const struct option_row *rows[MOST_OPTIONS];
    struct option longs[MOST_OPTIONS + 1];
    char letters[2 * MOST_OPTIONS + 2];
    size_t count;
};

static void add_rows(struct parser *parser, const struct option_row *row) {
    for (; row->name && parser->count < MOST_OPTIONS; row++) {
        int code = row->letter ? row->letter : FIRST_CODE + (int)parser->count;
        parser->rows[parser->count] = row;
        parser->longs[parser->count++] =
            (struct option){row->name, row->value ? required_argument : no_argument, NULL, code};
        if (row->letter)
            sprintf(strchr(parser->letters, 0), "%c%s", row->letter, row->value ? ":" : "");
    }
}

bool parse_options(struct session *session, int argc, char **argv) {
    const struct command *command = session->command;
    struct parser parser = {.letters = ":"};
    for (const struct option_row *const *table = command->options; table && *table; table++)
        add_rows(&parser, *table);
    add_rows(&parser, common_options);
    for (int code; (code = getopt_long(argc, argv, parser.letters, parser.longs, NULL)) != -1;) {
        size_t index = 0;
        while (index < parser.count && parser.longs[index].val != code)
            index++;
        if (index == parser.count) {
            bool letter = code == '?' && optopt > 0 && optopt < FIRST_CODE;
            return fail(session, EXIT_USAGE, "%s %s; see raymill %s --help",
                        letter ? format(session, "-%c", optopt) : argv[optind - 1],
                        code == ':' ? "needs a value" : "is not an option here", command->name);
        }
        if (code == 'o')
            session->after_output = argv[optind];
        if (!take(session, parser.rows[index], parser.rows[index]->value ? optarg : NULL))
            return false;
    }
    session->arguments = argv + optind;
    session->argument_count = (size_t)(argc - optind);
    if (!option(session, "help") && (session->argument_count < command->least_arguments ||
                                     session->argument_count > command->most_arguments))
        return fail(session, EXIT_USAGE, "usage: raymill %s %s", command->name, command->usage);
    return merge_params(session);
}
