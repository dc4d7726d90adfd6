#include "api/formats/bytes/json_matrices.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PREFIX "matrix:"
enum { DIGITS = 2 * sizeof(double) };

static unsigned digit_value(char digit) {
    return digit <= '9' ? (unsigned)(digit - '0') : (unsigned)(digit - 'a') + 10;
}

static json_t *real_at(const char *digits) {
    uint64_t bits = 0;
    for (size_t i = 0; i < DIGITS; i++)
        bits |= (uint64_t)digit_value(digits[i]) << 4 * (i ^ 1);
    double real;
    memcpy(&real, &bits, sizeof real);
    return isfinite(real) ? json_real(real) : json_string(isnan(real) ? "NaN" : "infinity");
}

static json_t *matrix_of(const char *text) {
    if (!text || strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return NULL;
    text += strlen(PREFIX);
    if ((text[0] != '3' && text[0] != '4') || text[1] != ':')
        return NULL;
    size_t columns = (size_t)(text[0] - '0'), length = strspn(text += 2, "0123456789abcdef");
    if (text[length] || (length != 3 * columns * DIGITS && length != 4 * columns * DIGITS))
        return NULL;
    json_t *rows = json_array(), *row = NULL;
    bool whole = true;
    for (size_t i = 0; whole && i < length / DIGITS; i++)
        whole = (i % columns || json_array_append_new(rows, row = json_array()) == 0) &&
                json_array_append_new(row, real_at(text + i * DIGITS)) == 0;
    if (whole)
        return rows;
    json_decref(rows);
    return NULL;
}

/* NULL if the value stays. */
static json_t *expanded(json_t *value) {
    if (json_is_object(value) || json_is_array(value))
        json_expand_matrices(value);
    return json_is_string(value) ? matrix_of(json_string_value(value)) : NULL;
}

void json_expand_matrices(json_t *container) {
    json_t *matrix;
    for (size_t i = 0, count = json_array_size(container); i < count; i++)
        if ((matrix = expanded(json_array_get(container, i))))
            json_array_set_new(container, i, matrix);
    for (void *at = json_object_iter(container); at; at = json_object_iter_next(container, at))
        if ((matrix = expanded(json_object_iter_value(at))))
            json_object_iter_set_new(container, at, matrix);
}
