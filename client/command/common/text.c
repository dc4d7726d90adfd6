#include "client/command/common/options.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void *checked(void *memory) {
    if (!memory) {
        fputs("raymill: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t size) {
    return checked(calloc(1, size ? size : 1));
}

/* Lists double when their length reaches a power of two. */
static bool is_full(size_t count) {
    return (count & (count - 1)) == 0;
}

void *keep(struct session *session, void *memory) {
    size_t count = session->kept_count++;
    if (is_full(count))
        session->kept = checked(reallocarray(session->kept, 2 * count + 1, sizeof *session->kept));
    return session->kept[count] = checked(memory);
}

void release_kept(struct session *session) {
    for (size_t i = 0; i < session->kept_count; i++)
        free(session->kept[i]);
    free(session->kept);
}

void *grown(struct session *session, void *items, size_t count, size_t item_size) {
    if (!is_full(count))
        return items;
    void *larger = keep(session, allocate((2 * count + 1) * item_size));
    return count ? memcpy(larger, items, count * item_size) : larger;
}

__attribute__((format(printf, 2, 0))) static char *
format_list(struct session *session, const char *pattern, va_list arguments) {
    char *text;
    return keep(session, vasprintf(&text, pattern, arguments) < 0 ? NULL : text);
}

#define FORMATTED(text, session, pattern)                                                          \
    va_list arguments;                                                                             \
    va_start(arguments, pattern);                                                                  \
    char *(text) = format_list(session, pattern, arguments);                                       \
    va_end(arguments)

char *format(struct session *session, const char *pattern, ...) {
    FORMATTED(text, session, pattern);
    return text;
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && !strcasecmp(text + length - suffix_length, suffix);
}

/* File names and a server's words must not steer the terminal. */
static void print_inert(const char *text, FILE *stream) {
    for (; *text; text++)
        fputc(iscntrl((unsigned char)*text) ? '?' : *text, stream);
}

static void say(struct session *session, const char *lead, const char *text) {
    progress_clear(session);
    fputs(lead, stderr);
    print_inert(text, stderr);
    fputc('\n', stderr);
}

void note(struct session *session, const char *pattern, ...) {
    FORMATTED(text, session, pattern);
    if (!option(session, "quiet") && !option(session, "json"))
        say(session, "", text);
}

void warn(struct session *session, const char *pattern, ...) {
    FORMATTED(text, session, pattern);
    say(session, "raymill: warning: ", text);
}

void record_failure(struct session *session, int exit_code, const char *pattern, ...) {
    FORMATTED(text, session, pattern);
    if (session->exit_code)
        return;
    session->exit_code = exit_code;
    say(session, "raymill: ", text);
}

void print_value(const json_t *value) {
    if (json_is_string(value))
        print_inert(json_string_value(value), stdout);
    else
        json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
}

void print_object(struct session *session, const json_t *object) {
    progress_clear(session);
    if (option(session, "json")) {
        json_dumpf(object, stdout, 0);
        putchar('\n');
        return;
    }
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        if (!strcmp(key, "warnings"))
            continue;
        print_inert(key, stdout);
        fputs(": ", stdout);
        print_value(value);
        putchar('\n');
    }
}
