#include "api/formats/calibration/entries.h"

#include <ctype.h>
#include <math.h>
#include <stdalign.h>
#include <string.h>

enum { BLOCK_BYTES = 32768, LONGEST_TEXT = 95 };
/* Several times what the largest real file has. */
#define MAX_ENTRIES 600000

struct entry_block {
    struct entry_block *previous;
    size_t used;
    alignas(struct entry) char bytes[BLOCK_BYTES];
};

static void *take_bytes(struct entries *entries, size_t size) {
    struct entry_block *block = entries->blocks;
    size = (size + alignof(struct entry) - 1) / alignof(struct entry) * alignof(struct entry);
    if (!block || block->used + size > BLOCK_BYTES) {
        if (!(block = rm_alloc(entries->task, 1, sizeof *block)))
            return NULL;
        block->previous = entries->blocks;
        block->used = 0;
        entries->blocks = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

static const char *copy_text(struct entries *entries, struct rm_bytes text) {
    size_t size = RM_MIN(text.size, LONGEST_TEXT);
    char *copy = size ? take_bytes(entries, size + 1) : NULL;
    if (!copy)
        return "";
    memcpy(copy, text.data, size);
    copy[size] = 0;
    /* What is left of a longer text must not pass for a number. */
    if (size < text.size)
        copy[size - 1] = '~';
    return copy;
}

struct entry *entries_add(struct entries *entries, struct entry *parent, struct rm_bytes key,
                          struct rm_bytes word, size_t line) {
    struct rm_task *task = entries->task;
    if (parent->depth > ENTRY_MAX_DEPTH)
        rm_fail_param(task, "calibration",
                      "line %zu of the calibration is nested more than %d deep", line,
                      ENTRY_MAX_DEPTH);
    if (++entries->count > MAX_ENTRIES)
        rm_fail(task, RM_TOO_LARGE, "the calibration has more than %d values", MAX_ENTRIES);
    struct entry *entry = rm_ok(task) ? take_bytes(entries, sizeof *entry) : NULL;
    if (!entry)
        return NULL;
    *entry = (struct entry){.line = line, .depth = parent->depth + 1, .parent = parent};
    entry->key = copy_text(entries, key);
    entry->word = copy_text(entries, word);
    *(parent->last ? &parent->last->next : &parent->first) = entry;
    parent->last = entry;
    return rm_ok(task) ? entry : NULL;
}

void entries_release(struct entries *entries) {
    for (struct entry_block *block; (block = entries->blocks);) {
        entries->blocks = block->previous;
        rm_free(entries->task, block);
    }
}

static const char *past_marks(const char *text) {
    while (*text == '_' || *text == '-' || *text == '.')
        text++;
    return text;
}

/* A name ends at a space, and a key may have spaces within it. */
bool key_is(const char *key, const char *name) {
    for (;; key++, name++) {
        while (*(key = past_marks(key)) == ' ')
            key++;
        name = past_marks(name);
        if (!*name || *name == ' ')
            return !*key;
        if (tolower((unsigned char)*key) != tolower((unsigned char)*name))
            return false;
    }
}

bool key_is_among(const char *key, const char *names) {
    for (const char *name = names; name && *name; name = strchr(name, ' '))
        if (key_is(key, name += *name == ' '))
            return true;
    return false;
}

struct entry *entry_child(const struct entry *entry, const char *key) {
    struct entry *child = entry ? entry->first : NULL;
    while (child && !key_is(child->key, key))
        child = child->next;
    return child;
}

const char *entry_word(const struct entry *entry, const char *key) {
    const struct entry *child = entry_child(entry, key);
    return child ? child->word : "";
}

bool entry_is_section(const struct entry *entry) {
    return entry->first && entry->first->key[0] && !entry_child(entry, "data");
}

void entry_understand(struct entry *entry) {
    if (!entry)
        return;
    entry->is_understood = true;
    while ((entry = entry->parent))
        entry->holds_understood = true;
}

static void append_values(const struct entry *entry, struct entry_value *value) {
    struct rm_bytes word = bytes_of_text(entry->word);
    double number;
    if (word.size && !text_is(word, "null") && !text_is(word, "~")) {
        if (!text_number(word, &number) || !isfinite(number))
            value->word = value->word ? value->word : entry->word;
        else if (value->count < ENTRY_MAX_NUMBERS)
            value->numbers[value->count] = number;
        value->count++;
    }
    EACH_CHILD(child, entry) {
        if (!child->key[0] || key_is(child->key, "data"))
            append_values(child, value);
    }
}

struct entry_value entry_value(struct entry *entry) {
    struct entry_value value = {.entry = entry};
    if (entry)
        append_values(entry, &value);
    return value;
}

bool entry_values_agree(const struct entry_value *a, const struct entry_value *b) {
    for (size_t i = 0; i < ENTRY_MAX_NUMBERS; i++)
        if (a->numbers[i] != b->numbers[i])
            return false;
    return true;
}
