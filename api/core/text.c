#include "api/core/text.h"

#include "api/core/limits.h"
#include "api/formats/bytes/json_writer.h"
#include "api/formats/bytes/reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

json_t *api_json_text(const char *text) {
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *at = ascii; *at; at++)
        if (!isascii(*at))
            *at = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

struct rm_bytes api_json_bytes(struct rm_task *task, const json_t *value) {
    size_t size;
    char *dumped = json_compact_text(value, &size);
    if (!dumped) {
        rm_fail(task, RM_FULL, "the server is out of memory for a JSON text");
        return (struct rm_bytes){0};
    }
    uint8_t *copy = rm_alloc(task, size + 1, 1);
    if (copy)
        memcpy(copy, dumped, size + 1);
    free(dumped);
    return (struct rm_bytes){copy, copy ? size : 0};
}

bool api_refuse_long_json(struct rm_task *task) {
    return rm_fail(task, RM_TOO_LARGE, "the JSON is over the limit of %zu MiB; split the job",
                   API_MAX_JSON_BYTES / RM_MIB);
}

/* Of the string that opens there, or the text's size. A quote after an odd run of backslashes is
 * escaped. */
static size_t closing_quote(struct rm_bytes text, size_t opening) {
    const uint8_t *at = text.data + opening, *end = text.data + text.size;
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const uint8_t *run = at;
        while (run[-1] == '\\')
            run--;
        if ((at - run) % 2 == 0)
            return (size_t)(at - text.data);
    }
    return text.size;
}

bool api_check_json_limits(struct rm_task *task, struct rm_bytes text) {
    if (text.size > API_MAX_JSON_BYTES)
        return api_refuse_long_json(task);
    int depth = 0, values = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        values += byte == ',' || byte == '[' || byte == '{';
        if (byte == '"')
            i = closing_quote(text, i);
        else if (byte == ']' || byte == '}')
            depth--;
        else if ((byte == '[' || byte == '{') && ++depth > API_MAX_JSON_DEPTH)
            return rm_fail(task, RM_TOO_LARGE, "the JSON is nested past the depth limit of %d",
                           API_MAX_JSON_DEPTH);
    }
    return values <= API_MAX_JSON_VALUES ||
           rm_fail(task, RM_TOO_LARGE, "the JSON has over the limit of %d values; split the job",
                   API_MAX_JSON_VALUES);
}

bool api_next_weighted(struct rm_bytes *list, struct rm_bytes *name, double *weight) {
    struct rm_bytes item, word;
    do {
        if (!text_word(list, ",", &item))
            return false;
    } while (!text_word(&item, "; \t", name));
    *weight = 1;
    while (text_word(&item, "; \t", &word))
        if (bytes_start_with(word, "q=", 2))
            text_number((struct rm_bytes){word.data + 2, word.size - 2}, weight);
    return true;
}

static size_t edit_distance(const char *word, const char *candidate) {
    enum { LONGEST = 64 };
    size_t row[LONGEST + 1], length = strnlen(candidate, LONGEST);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; word[i] && i < LONGEST; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            bool same = tolower((unsigned char)word[i]) == tolower((unsigned char)candidate[j]);
            size_t replaced = diagonal + !same;
            diagonal = row[j + 1];
            row[j + 1] = RM_MIN(replaced, RM_MIN(row[j], diagonal) + 1);
        }
    }
    return row[length];
}

void api_suggest(struct api_suggestion *suggestion, const char *candidate) {
    size_t distance = edit_distance(suggestion->word, candidate);
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
