#include "server/base/options.h"

#include "api/core/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct options options;

enum flag_type { SWITCH, TEXT, LIST, ADDRESSES, COUNT, BYTES, SECONDS };

static const struct flag {
    const char *name;
    enum flag_type type;
    void *value;
    const char *placeholder, *fallback, *help;
    double min, max;
} flags[] = {
    {"listen", ADDRESSES, &options.listen, "ADDRESS", "127.0.0.1:8080",
     .help = "listen on HOST:PORT or unix:PATH; may be repeated; port 0 picks a free port"},
    {"data", TEXT, &options.data, "DIR",
     .help = "the data folder; by default ~/.local/share/raymill, or under XDG_DATA_HOME"},
    {"store", TEXT, &options.store, "URL", "embedded",
     .help = "where data is stored; nats://HOST:PORT shares it with other servers"},
    {"device", TEXT, &options.device, "WHICH", "auto",
     .help = "the devices to use: auto, gpu, cpu, or numbers from raymill doctor, such as 0,2"},
    {"workers", COUNT, &options.workers, "N", .min = 1, .max = 64,
     .help = "jobs that run at once on each device; by default 4 on a GPU and 2 on a CPU"},
    {"queue", COUNT, &options.queue, "N", "64", .max = 4096,
     .help = "jobs that may wait for a worker; further ones get 429"},
    {"device-memory", BYTES, &options.device_memory, "SIZE", .min = 1 << 16, .max = 0x1p50,
     .help = "memory to use on each device; by default 90% of a card, half of any other device"},
    {"max-body", BYTES, &options.max_body, "SIZE", "2G", .min = 1, .max = 0x1p40,
     .help = "the largest request body, before and after decompression"},
    {"shared-memory", BYTES, &options.shared_memory, "SIZE", "4G", .max = 0x1p40,
     .help = "host memory that clients on this machine may share with the server; 0 for none"},
    {"max-connections", COUNT, &options.max_connections, "N", "1024", .min = 1, .max = 16384,
     .help = "the most connections; idle ones are closed first, then requests get 429"},
    {"client-timeout", SECONDS, &options.client_timeout, "TIME", "30s", .min = 1, .max = 86400,
     .help = "how long a client may stall, or fall behind 16 KiB/s"},
    {"job-timeout", SECONDS, &options.job_timeout, "TIME", "1h", .min = 1e-3, .max = 1e8,
     .help = "how long a job may wait, and how long it may run"},
    {"result-ttl", SECONDS, &options.result_ttl, "TIME", "1h", .min = 0.1, .max = 1e8,
     .help = "how long results and idempotency keys are kept"},
    {"drain-timeout", SECONDS, &options.drain_timeout, "TIME", "25s", .max = 1e8,
     .help = "how long jobs get to finish after SIGTERM"},
    {"token-file", TEXT, &options.token_file, "FILE",
     .help = "a file of 'tenant token' lines, with roles and limits; read again on SIGHUP"},
    {"no-auth", SWITCH, &options.no_auth, "",
     .help = "serve an address other than loopback without tokens"},
    {"allow-host", LIST, &options.allow_host, "NAME,...",
     .help = "hosts whose web pages may call the server; without tokens, also further names that "
             "it answers to"},
    {"quota-resources", COUNT, &options.quota_resources, "N", "10000", .max = 1e9,
     .help = "resources that a tenant may store, unless the token file sets another limit"},
    {"quota-bytes", BYTES, &options.quota_bytes, "SIZE", "1T", .max = 0x1p53,
     .help = "bytes that a tenant may store, including job results"},
    {"tls-cert", TEXT, &options.tls_cert, "FILE",
     .help = "serve HTTPS with this PEM certificate; read again on SIGHUP"},
    {"tls-key", TEXT, &options.tls_key, "FILE", .help = "the certificate's private key, in PEM"},
    {"log-format", TEXT, &options.log_format, "FORMAT", "text",
     .help = "text, or json for one JSON object per line"},
    {"no-warm", SWITCH, &options.no_warm, "",
     .help = "be ready at once, and compile and test each job when it is first used"},
    {"verify", SWITCH, &options.verify, "",
     .help = "check all stored data, name what is damaged, and exit: 0 if nothing is, else 1"},
    {"version", SWITCH, &options.version, "", .help = "print the version"},
    {"help", SWITCH, &options.help, "", .help = "print this"},
};

/* What a suffix multiplies by, or NaN. */
static double unit_factor(enum flag_type type, const char *suffix) {
    static const struct {
        const char *suffix;
        double seconds;
    } times[] = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
    static const char powers[] = "BKMGT";
    if (!*suffix)
        return 1;
    for (size_t i = 0; type == SECONDS && i < RM_COUNT(times); i++)
        if (!strcasecmp(suffix, times[i].suffix))
            return times[i].seconds;
    const char *power = strchr(powers, toupper((unsigned char)*suffix));
    bool known = !suffix[1] || !strcasecmp(suffix + 1, "B") || !strcasecmp(suffix + 1, "iB");
    return type == BYTES && power && known ? ldexp(1, 10 * (int)(power - powers)) : NAN;
}

/* NaN if the text is not a value of this flag. */
static double parse_number(const struct flag *flag, const char *text) {
    char *end;
    double number = strtod(text, &end);
    number *= end == text ? NAN : unit_factor(flag->type, end);
    bool fits = number >= flag->min && number <= flag->max;
    return fits && (flag->type != COUNT || number == floor(number)) ? number : NAN;
}

bool options_parse_size(const char *name, const char *text, size_t *size) {
    double number = NAN;
    for (size_t i = 0; i < RM_COUNT(flags); i++)
        if (!strcmp(flags[i].name, name))
            number = parse_number(&flags[i], text);
    if (!isnan(number))
        *size = (size_t)number;
    return !isnan(number);
}

static bool set_number(struct rm_task *task, const struct flag *flag, const char *source,
                       const char *text) {
    static const char *const wanted[] = {[COUNT] = "a whole number",
                                         [BYTES] = "a size such as 512M or 2G",
                                         [SECONDS] = "a time such as 90s, 10m or 1h"};
    double number = parse_number(flag, text);
    if (isnan(number))
        return rm_fail(task, RM_INVALID, "%s must be %s, from %.15g to %.15g, not '%s'", source,
                       wanted[flag->type], flag->min, flag->max, text);
    if (flag->type == SECONDS)
        *(double *)flag->value = number;
    else
        *(size_t *)flag->value = (size_t)number;
    return true;
}

static bool set_switch(struct rm_task *task, bool *value, const char *source, const char *text) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < RM_COUNT(words); i++)
        if (!strcasecmp(text, words[i])) {
            *value = i % 2;
            return true;
        }
    return rm_fail(task, RM_INVALID, "%s must be true or false, not '%s'", source, text);
}

/* A variable cannot be repeated, so it separates addresses by commas. A flag's path may hold one.
 */
static bool add_addresses(struct rm_task *task, struct addresses *addresses, const char *source,
                          const char *text) {
    const char *separators = *source == '-' ? "" : ",";
    for (char *rest = rm_format(task, "%s", text), *item; (item = strsep(&rest, separators));) {
        if (addresses->count == MAX_LISTEN)
            return rm_fail(task, RM_INVALID, "%s takes at most %d addresses", source, MAX_LISTEN);
        addresses->items[addresses->count++] = item + strspn(item, " ");
    }
    return rm_ok(task);
}

static bool set(struct rm_task *task, const struct flag *flag, const char *source,
                const char *text) {
    if (flag->type == SWITCH)
        return set_switch(task, flag->value, source, text);
    if (flag->type == ADDRESSES)
        return add_addresses(task, flag->value, source, text);
    if (flag->type != TEXT && flag->type != LIST)
        return set_number(task, flag, source, text);
    const char **value = flag->value;
    *value = flag->type == LIST && *value ? rm_format(task, "%s,%s", *value, text) : text;
    return rm_ok(task);
}

static const struct flag *find_flag(struct rm_task *task, const char *argument) {
    char *name = rm_format(task, "%.*s", (int)strcspn(argument, "="), argument);
    if (!name)
        return NULL;
    struct api_suggestion suggestion = {.word =
                                            strcmp(name, "-h") ? name + strspn(name, "-") : "help"};
    for (size_t i = 0; i < RM_COUNT(flags); i++) {
        if (*name == '-' && !strcmp(suggestion.word, flags[i].name))
            return &flags[i];
        api_suggest(&suggestion, flags[i].name);
    }
    rm_fail(task, RM_INVALID, "unknown flag '%s'; did you mean --%s? See --help", name,
            suggestion.best);
    return NULL;
}

static bool set_from_environment(struct rm_task *task, const struct flag *flag) {
    char *variable = rm_format(task, "RAYMILL_%s", flag->name);
    if (!variable)
        return false;
    for (char *at = variable; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper(*at);
    /* RAYMILL_VERSION is more likely an image's tag than a wish to print it. */
    bool informs = flag->value == &options.version || flag->value == &options.help;
    const char *text = informs ? NULL : getenv(variable);
    if (!text || !*text)
        text = flag->fallback;
    return !text || set(task, flag, variable, text);
}

static const char *default_data_folder(struct rm_task *task) {
    const char *data_home = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data_home && *data_home == '/')
        return rm_format(task, "%s/raymill", data_home);
    if (!home || !*home)
        rm_fail(task, RM_INVALID, "HOME is not set, so there is no default folder; give --data");
    return rm_format(task, "%s/.local/share/raymill", home ? home : "");
}

bool options_read(struct rm_task *task, int argc, char **argv) {
    bool given[RM_COUNT(flags)] = {0};
    options = (struct options){0};
    for (int i = 1; i < argc; i++) {
        const struct flag *flag = find_flag(task, argv[i]);
        if (!flag)
            return false;
        const char *equals = strchr(argv[i], '=');
        const char *text = equals ? equals + 1 : flag->type == SWITCH ? "true" : argv[++i];
        if (!text)
            return rm_fail(task, RM_INVALID, "--%s needs a value: %s", flag->name, flag->help);
        const char *source = rm_format(task, "--%s", flag->name);
        if (!source || !set(task, flag, source, text))
            return false;
        given[flag - flags] = true;
    }
    if (options.help || options.version)
        return true;
    for (size_t i = 0; i < RM_COUNT(flags); i++)
        if (!given[i] && !set_from_environment(task, &flags[i]))
            return false;
    if (!options.tls_cert != !options.tls_key)
        return rm_fail(task, RM_INVALID, "--tls-cert and --tls-key go together; give both");
    if (options.token_file && options.no_auth)
        return rm_fail(task, RM_INVALID, "--token-file and --no-auth contradict each other");
    options.json_log = !strcasecmp(options.log_format, "json");
    if (!options.json_log && strcasecmp(options.log_format, "text") != 0)
        return rm_fail(task, RM_INVALID, "--log-format must be text or json, not '%s'",
                       options.log_format);
    if (!options.data)
        options.data = default_data_folder(task);
    return rm_ok(task);
}

void options_print_help(FILE *file) {
    fputs("Usage: raymilld [FLAG]...\n\n"
          "Serves geometry jobs over HTTP. Each flag can also be set in the environment:\n"
          "--max-body is RAYMILL_MAX_BODY.\n\n",
          file);
    for (const struct flag *flag = flags; flag < flags + RM_COUNT(flags); flag++) {
        fprintf(file, "  --%s %-*s %s", flag->name, 20 - (int)strlen(flag->name), flag->placeholder,
                flag->help);
        if (flag->fallback)
            fprintf(file, " (%s)", flag->fallback);
        fputc('\n', file);
    }
}
