#include "api/formats/bytes/json_reader.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 32, LONGEST_NUMBER = 63, EXACT_DIGITS = 15 };

struct text {
    const char *at, *end;
};

/* The next character that is not blank, or 0 at the end. */
static char peek(struct text *text) {
    for (; text->at < text->end; text->at++)
        if (*text->at != ' ' && *text->at != '\n' && *text->at != '\t' && *text->at != '\r')
            return *text->at;
    return 0;
}

static bool take(struct text *text, char wanted) {
    return peek(text) == wanted && text->at++;
}

static bool take_here(struct text *text, char wanted) {
    return text->at < text->end && *text->at == wanted && text->at++;
}

static bool take_word(struct text *text, const char *word) {
    size_t length = strlen(word);
    return (size_t)(text->end - text->at) >= length && !memcmp(text->at, word, length) &&
           (text->at += length);
}

static size_t take_digits(struct text *text, uint64_t *value) {
    const char *start = text->at;
    for (; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        *value = 10 * *value + (uint64_t)(*text->at - '0');
    return (size_t)(text->at - start);
}

static json_t *read_number(struct text *text) {
    static const double powers[EXACT_DIGITS] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                                1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const char *start = text->at;
    bool negative = take_here(text, '-');
    uint64_t digits = 0, exponent = 0;
    size_t whole = take_digits(text, &digits), decimals = 0;
    if (!whole || (whole > 1 && start[negative] == '0') ||
        (take_here(text, '.') && !(decimals = take_digits(text, &digits))))
        return NULL;
    if (take_here(text, 'e') || take_here(text, 'E')) {
        if (!take_here(text, '-'))
            take_here(text, '+');
        if (!take_digits(text, &exponent))
            return NULL;
    } else if (whole + decimals <= EXACT_DIGITS) {
        /* Both are exact, so the division rounds as strtod does. */
        return json_real((negative ? -1 : 1) * ((double)digits / powers[decimals]));
    }
    char copy[LONGEST_NUMBER + 1];
    size_t length = (size_t)(text->at - start);
    if (length > LONGEST_NUMBER)
        return NULL;
    *(char *)mempcpy(copy, start, length) = 0;
    return json_real(strtod(copy, NULL)); /* NULL if it overflows */
}

static bool read_string(struct text *text, struct text *string) {
    if (!take(text, '"'))
        return false;
    string->at = text->at;
    while (text->at < text->end && *text->at >= ' ' && *text->at <= '~' && *text->at != '"' &&
           *text->at != '\\')
        text->at++;
    string->end = text->at;
    return take_here(text, '"');
}

static json_t *read_value(struct text *text, int depth);

static bool read_item(struct text *text, int depth, json_t *list) {
    return json_array_append_new(list, read_value(text, depth)) == 0;
}

static bool read_member(struct text *text, int depth, json_t *object) {
    struct text key;
    size_t count = json_object_size(object);
    return read_string(text, &key) && take(text, ':') &&
           json_object_setn_new_nocheck(object, key.at, (size_t)(key.end - key.at),
                                        read_value(text, depth)) == 0 &&
           json_object_size(object) > count;
}

static json_t *read_container(struct text *text, int depth, bool is_list) {
    json_t *container = is_list ? json_array() : json_object();
    char closing = is_list ? ']' : '}';
    if (take(text, closing))
        return container;
    while (depth < DEEPEST && (is_list ? read_item : read_member)(text, depth + 1, container)) {
        if (take(text, closing))
            return container;
        if (!take(text, ','))
            break;
    }
    json_decref(container);
    return NULL;
}

static json_t *read_value(struct text *text, int depth) {
    struct text string;
    switch (peek(text)) {
    case '[':
    case '{':
        return read_container(text, depth, *text->at++ == '[');
    case '"':
        return read_string(text, &string)
                   ? json_stringn_nocheck(string.at, (size_t)(string.end - string.at))
                   : NULL;
    case 't':
        return take_word(text, "true") ? json_true() : NULL;
    case 'f':
        return take_word(text, "false") ? json_false() : NULL;
    case 'n':
        return take_word(text, "null") ? json_null() : NULL;
    default:
        return read_number(text);
    }
}

json_t *json_read(const char *text, size_t size, json_error_t *error) {
    struct text rest = {text, text + size};
    json_t *value = read_value(&rest, 0);
    if (value && !peek(&rest) && rest.at == rest.end)
        return value;
    json_decref(value);
    return json_loadb(text, size,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, error);
}
