/* Calibrations as plain lines: keys with their numbers beside or below them, or a bare matrix. */
#include "api/formats/calibration/calibration.h"

#include <stdio.h>

#define SEPARATORS ":=,; \t\""
/* Brackets may come once a file is known not to be YAML. */
#define ALL_SEPARATORS SEPARATORS "[]"

static struct rm_bytes without_comment(struct rm_bytes line) {
    const uint8_t *mark = line.size ? memchr(line.data, '#', line.size) : NULL;
    return mark ? (struct rm_bytes){line.data, (size_t)(mark - line.data)} : line;
}

static bool is_known(struct rm_bytes key) {
    char text[64];
    snprintf(text, sizeof text, "%.*s", TEXT_ARGUMENTS(key));
    return calibration_knows(text);
}

struct tally {
    size_t numbers, words;
    bool starts_with_number;
};

static struct tally tally_of(struct rm_bytes text, const char *separators) {
    struct tally tally = {0};
    double number;
    for (struct rm_bytes word; text_word(&text, separators, &word);) {
        bool is_number = text_number(word, &number);
        tally.starts_with_number |= is_number && !tally.numbers && !tally.words;
        tally.numbers += is_number;
        tally.words += !is_number;
    }
    return tally;
}

/* One line, as a key and the rest. A line of values alone has no key. */
struct line {
    struct rm_bytes key, values;
    struct tally tally;
    bool is_title;
};

static bool next_line(struct reader *reader, const char *separators, struct line *line) {
    struct rm_bytes text, key = {0};
    do {
        if (!reader_line(reader, &text))
            return false;
        text = without_comment(text);
        *line = (struct line){.values = text, .tally = tally_of(text, separators)};
    } while (!line->tally.numbers && !line->tally.words);
    if (line->tally.starts_with_number)
        return true;
    /* ROS's INI files have keys of two words, such as "camera matrix". */
    struct rm_bytes rest = text;
    bool is_phrase = text_word(&rest, ":=,;\t\"", &key) && is_known(key);
    if (!is_phrase) {
        rest = text;
        text_word(&rest, separators, &key);
    }
    *line = (struct line){text_trim(key), rest, tally_of(rest, separators), false};
    bool has_mark = memchr(text.data, ':', text.size) || memchr(text.data, '=', text.size);
    line->is_title = !has_mark && line->tally.words && !line->tally.starts_with_number &&
                     !(is_known(key) && line->tally.words == 1);
    return true;
}

/* YAML has no bare row of numbers after a key. */
static bool detect_text(struct rm_bytes bytes) {
    if (bytes.size && memchr(bytes.data, 0, bytes.size))
        return false;
    struct reader reader = reader_of(bytes);
    struct line line, head = {0};
    size_t below = 0;
    while (next_line(&reader, SEPARATORS, &line)) {
        if (line.key.size) {
            head = line;
            below = 0;
        } else if (!head.tally.numbers) {
            below += line.tally.numbers;
            head.tally.words += line.tally.words;
        }
        if (head.tally.numbers + below >= 9 && !head.tally.words && is_known(head.key))
            return true;
    }
    return false;
}

static bool add_values(struct entries *entries, struct entry *entry, struct rm_bytes text) {
    for (struct rm_bytes word; text_word(&text, ALL_SEPARATORS, &word);)
        if (!entries_add(entries, entry, (struct rm_bytes){0}, word, entry->line))
            return false;
    return true;
}

static bool read_text(struct entries *entries, struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    struct line line;
    struct rm_bytes above = {0}; /* a key that stood alone on its line */
    struct entry *entry = NULL;
    while (rm_ok(entries->task) && next_line(&reader, ALL_SEPARATORS, &line)) {
        bool stands_alone = !line.tally.numbers && !line.tally.words;
        if (line.key.size) {
            above = stands_alone ? line.key : (struct rm_bytes){0};
            entry = NULL;
        }
        if (stands_alone || line.is_title || (!line.key.size && !above.size))
            continue;
        /* A single word is the entry's own, as it is in YAML. */
        struct rm_bytes word = {0};
        if (line.key.size && line.tally.numbers + line.tally.words == 1)
            text_word(&line.values, ALL_SEPARATORS, &word);
        if (!entry)
            entry = entries_add(entries, &entries->root, line.key.size ? line.key : above, word,
                                reader.line);
        if (entry)
            add_values(entries, entry, line.values);
    }
    return rm_ok(entries->task);
}

const struct file_format calibration_text_format = {"KITTI text", detect_text,
                                                    .read_camera = read_text};

/* Counts the numbers of a file that has nothing else but for comments and a title, and adds them to
 * the entry, if there is one. Gives 0 for any other file. */
static size_t parse_matrix(struct rm_bytes bytes, struct entries *entries, struct entry *entry) {
    struct reader reader = reader_of(bytes);
    size_t count = 0;
    for (struct rm_bytes line; reader_line(&reader, &line);) {
        struct tally tally = tally_of(line = without_comment(line), SEPARATORS);
        if (!count && (!tally.starts_with_number || memchr(line.data, ':', line.size)))
            continue;
        if (tally.words || (entry && !add_values(entries, entry, line)))
            return 0;
        count += tally.numbers;
    }
    return count;
}

static bool detect_matrix(struct rm_bytes bytes) {
    size_t count = parse_matrix(bytes, NULL, NULL);
    return count == 9 || count == 12 || count == 16;
}

static bool read_matrix(struct entries *entries, struct rm_bytes bytes) {
    const char *key = parse_matrix(bytes, NULL, NULL) == 9 ? "K" : CALIBRATION_BARE_POSE;
    struct entry *entry =
        entries_add(entries, &entries->root, bytes_of_text(key), (struct rm_bytes){0}, 1);
    return entry && parse_matrix(bytes, entries, entry);
}

const struct file_format calibration_matrix_format = {"a 3x3 matrix", detect_matrix,
                                                      .read_camera = read_matrix};
