#include "api/formats/bytes/json_writer.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DIGITS = 17, LONGEST_SCALAR = 32, LEAST_PLAIN_EXPONENT = -4 };

struct text {
    char *start, *end, *limit;
    bool failed;
};

static bool make_room(struct text *text, size_t more) {
    if (text->failed || (size_t)(text->limit - text->end) >= more)
        return !text->failed;
    size_t used = (size_t)(text->end - text->start), capacity = 2 * used + more;
    char *start = realloc(text->start, capacity);
    if (start)
        *text = (struct text){start, start + used, start + capacity, false};
    text->failed = !start;
    return start;
}

static void put(struct text *text, char character) {
    if (make_room(text, 1))
        *text->end++ = character;
}

/* As "%.17g", for a `size` from 1e-4 to 1e15, where 128 bits hold the exact decimal expansion. */
static char *put_plain_real(char *out, double size) {
    static const double decades[] = {1e-3, 1e-2, 1e-1, 1,    1e1,  1e2,  1e3,  1e4,  1e5, 1e6,
                                     1e7,  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    int exponent = LEAST_PLAIN_EXPONENT, binary_exponent;
    while (size >= decades[exponent - LEAST_PLAIN_EXPONENT])
        exponent++;
    __uint128_t scaled = (uint64_t)(frexp(size, &binary_exponent) * 0x1p53);
    for (int i = exponent + 1; i < DIGITS; i++)
        scaled *= 10;
    int shift = 53 - binary_exponent;
    /* A tie goes to the even digit. */
    scaled += ((__uint128_t)1 << (shift - 1)) - 1 + (scaled >> shift & 1);
    uint64_t whole = (uint64_t)(scaled >> shift);
    if (exponent < 0)
        out = mempcpy(out, "0.000", (size_t)(1 - exponent));
    char *end = out + DIGITS + (exponent >= 0);
    for (char *at = end; at-- > out;)
        if (exponent >= 0 && at == out + exponent + 1) {
            *at = '.';
        } else {
            *at = (char)('0' + whole % 10);
            whole /= 10;
        }
    while (end[-1] == '0' && end[-2] != '.')
        end--;
    return end;
}

static void put_scalar(struct text *text, const json_t *value) {
    if (!make_room(text, LONGEST_SCALAR))
        return;
    double real = json_real_value(value), size = fabs(real);
    if (json_is_real(value) && (size == 0 || (size >= 1e-4 && size < 1e15))) {
        if (signbit(real))
            *text->end++ = '-';
        text->end = size ? put_plain_real(text->end, size) : stpcpy(text->end, "0.0");
        return;
    }
    size_t length = json_dumpb(value, text->end, LONGEST_SCALAR, JSON_ENCODE_ANY);
    text->end += length;
    text->failed = !length;
}

static void put_string(struct text *text, const char *string, size_t length) {
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    static const char hex[] = "0123456789ABCDEF";
    if (!make_room(text, 2 + length * (sizeof "\\u0000" - 1)))
        return;
    char *out = text->end;
    *out++ = '"';
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)string[i];
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            *out++ = (char)byte;
            continue;
        }
        const char *known = memchr(escaped, byte, sizeof escaped - 1);
        *out++ = '\\';
        if (known)
            *out++ = letters[known - escaped];
        else
            out = mempcpy(out, (char[]){'u', '0', '0', hex[byte / 16], hex[byte % 16]}, 5);
    }
    *out++ = '"';
    text->end = out;
}

static void put_value(struct text *text, json_t *value) {
    const char *key;
    size_t index = 0, key_length;
    json_t *item;
    if (json_is_object(value)) {
        put(text, '{');
        json_object_keylen_foreach(value, key, key_length, item) {
            if (index++)
                put(text, ',');
            put_string(text, key, key_length);
            put(text, ':');
            put_value(text, item);
        }
        put(text, '}');
    } else if (json_is_array(value)) {
        put(text, '[');
        json_array_foreach(value, index, item) {
            if (index)
                put(text, ',');
            put_value(text, item);
        }
        put(text, ']');
    } else if (json_is_string(value)) {
        put_string(text, json_string_value(value), json_string_length(value));
    } else {
        put_scalar(text, value);
    }
}

char *json_compact_text(const json_t *value, size_t *size) {
    enum { FIRST_ROOM = 1000 };
    char *start = malloc(FIRST_ROOM);
    if (!start)
        return NULL;
    struct text text = {start, start, start + FIRST_ROOM, false};
    put_value(&text, (json_t *)value);
    *size = (size_t)(text.end - text.start);
    put(&text, '\0');
    if (!text.failed)
        return text.start;
    free(text.start);
    return NULL;
}
