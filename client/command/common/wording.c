/* The server's messages name parameters and routes. The command's user knows options and verbs. */
#include "client/command/common/options.h"

#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static const struct {
    const char *servers, *own;
} phrases[] = {
    {"among the parameters", "with --set"},
    {"send a calibration part", "give a --calibration file"},
    {"image parts: send", "images: give"},
    {"to /v1/", "with raymill call POST /v1/"},
};

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool follows(const char *text, const char *at, const char *words) {
    return (size_t)(at - text) >= strlen(words) && starts_with(at - strlen(words), words);
}

static bool is_among(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

/* A view's options give the last name of a path such as views[0].carm.sid. */
static bool gives(const struct option_row *row, const char *param) {
    const char *dot = strrchr(param, '.');
    bool is_of_view = dot && (starts_with(param, "views[") || starts_with(param, "orbit."));
    return is_among(row->key, param) || (is_of_view && is_among(row->key, dot + 1));
}

/* That of the parameter, or for NULL the one that takes any parameter of the current request. */
static const struct option_row *option_for(struct session *session, const char *param) {
    const json_t *sent = session->sent_params;
    enum destination destination = sent == session->creation ? TO_CREATION
                                   : sent == session->item   ? TO_ITEM
                                                             : TO_PARAMS;
    for (const struct option_row *const *table = session->command->options; table && *table;
         table++)
        for (const struct option_row *row = *table; row->name; row++)
            if (param ? row->key && gives(row, param)
                      : !row->key && row->destination == destination)
                return row;
    return NULL;
}

/* Each of these three rewrites what is at `at`, and gives how much it took, or 0. */
static size_t put_phrase(const char *at, FILE *out) {
    char collection[16];
    int length = 0;
    if (sscanf(at, "PUT /v1/%15[a-z]/%n", collection, &length) == 1 && length)
        fprintf(out, "raymill %s put ", collection);
    for (size_t i = 0; !length && i < COUNT(phrases); i++)
        if (starts_with(at, phrases[i].servers) && fputs(phrases[i].own, out) >= 0)
            length = (int)strlen(phrases[i].servers);
    return (size_t)length;
}

/* Only a message's first word, since later ones in quotes are the user's own names. */
static size_t put_subject(struct session *session, const char *at, FILE *out) {
    int length = (int)strcspn(at + 1, "'");
    const struct option_row *row =
        at[1 + length] ? option_for(session, format(session, "%.*s", length, at + 1)) : NULL;
    return row && fprintf(out, "--%s", row->name) > 0 ? (size_t)length + 2 : 0;
}

/* Advice such as "try tilt=true", "raise cell_size" or "give frames". */
static size_t put_advice(struct session *session, const char *text, const char *at, FILE *out) {
    int length = (int)strspn(at, NAME_LETTERS);
    const char *rest = at + length;
    char name[64];
    snprintf(name, sizeof name, "%.*s", length, at);
    const struct option_row *row = option_for(session, name);
    if (length && *rest == '=' && !row && (row = option_for(session, NULL)))
        return fprintf(out, "--%s %.*s", row->name, length, at) > 0 ? (size_t)length : 0;
    if (row && *rest == '=' && (row->value || starts_with(rest, "=true"))) {
        fprintf(out, row->value ? "--%s " : "--%s", row->name);
        return (size_t)length + strlen(row->value ? "=" : "=true");
    }
    bool is_named =
        strchr(name, '_') || follows(text, at, " give ") || follows(text, at, " needs ");
    bool ends = !*rest || strchr(" ,;:)", *rest) || (*rest == '.' && (!rest[1] || rest[1] == ' '));
    return row && is_named && ends && fprintf(out, "--%s", row->name) > 0 ? (size_t)length : 0;
}

const char *in_own_words(struct session *session, const char *text) {
    char *own = NULL;
    size_t size;
    FILE *out = !text || session->command == &call_command ? NULL : open_memstream(&own, &size);
    if (!out)
        return text;
    for (const char *at = text; *at;) {
        size_t taken = 0;
        if (at == text && *at == '\'')
            taken = put_subject(session, at, out);
        else if ((at == text || at[-1] == ' ') && !(taken = put_phrase(at, out)))
            taken = put_advice(session, text, at, out);
        if (!taken)
            fputc(*at++, out);
        at += taken;
    }
    return fclose(out) ? text : keep(session, own);
}
