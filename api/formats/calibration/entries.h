/* A calibration file as a tree of keys and words, whatever its syntax. */
#ifndef API_CALIBRATION_ENTRIES_H
#define API_CALIBRATION_ENTRIES_H

#include "api/formats/bytes/reader.h"

#define ENTRY_MAX_DEPTH 16
#define ENTRY_MAX_NUMBERS 16

struct entry {
    const char *key;  /* empty for an item of a list */
    const char *word; /* empty unless it is a scalar */
    size_t line;
    int depth; /* 0 for the root */
    struct entry *parent, *first, *last, *next;
    bool is_understood;    /* with all that is in it */
    bool holds_understood; /* something in it is */
};

struct entries {
    struct rm_task *task;
    struct entry root;
    size_t count;
    struct entry_block *blocks;
};

/* Adds a last child, and copies the texts. NULL if the task has failed. */
struct entry *entries_add(struct entries *entries, struct entry *parent, struct rm_bytes key,
                          struct rm_bytes word, size_t line);
void entries_release(struct entries *entries);

#define EACH_CHILD(child, of)                                                                      \
    for (struct entry * (child) = (of)->first; (child); (child) = (child)->next)

/* Keys are compared by their letters and digits, in any case: distCoeffs is dist_coeffs. */
bool key_is(const char *key, const char *name);
/* The same for any of the names in a list with spaces between them. */
bool key_is_among(const char *key, const char *names);

/* The first child of that key, or NULL. `entry` may be NULL. */
struct entry *entry_child(const struct entry *entry, const char *key);
/* That child's word, or "". */
const char *entry_word(const struct entry *entry, const char *key);
/* Whether it has keys of its own, and is no matrix with its numbers under `data`. */
bool entry_is_section(const struct entry *entry);
/* `entry` may be NULL. */
void entry_understand(struct entry *entry);

/* An entry's scalars in order: its own, or those of a list, of rows or of a matrix. */
struct entry_value {
    struct entry *entry;
    size_t count; /* may pass the numbers' capacity */
    double numbers[ENTRY_MAX_NUMBERS];
    const char *word; /* the first that is no number, or NULL */
};
/* `entry` may be NULL, which has no values. */
struct entry_value entry_value(struct entry *entry);
bool entry_values_agree(const struct entry_value *a, const struct entry_value *b);

#endif
