/* YAML, as OpenCV and others write it, and JSON, which is a part of YAML. */
#include "api/formats/calibration/entries.h"
#include "api/formats/format.h"

#include <stdio.h>
#include <yaml.h>

#define MAX_ANCHORS 256

struct walk {
    struct entries *entries;
    struct entry *open; /* the collection that is being filled, or NULL */
    bool is_mapping[ENTRY_MAX_DEPTH + 2];
    bool has_key;
    char key[96];
    size_t line; /* of the key */
    struct {
        char name[32];
        const struct entry *entry;
    } anchors[MAX_ANCHORS];
    size_t anchor_count;
};

static struct entry *add_node(struct walk *walk, const char *word, const yaml_char_t *anchor,
                              size_t line) {
    struct entry *entry =
        entries_add(walk->entries, walk->open, bytes_of_text(walk->has_key ? walk->key : ""),
                    bytes_of_text(word), walk->has_key ? walk->line : line);
    walk->has_key = false;
    if (entry && anchor && walk->anchor_count < MAX_ANCHORS) {
        snprintf(walk->anchors[walk->anchor_count].name, sizeof walk->anchors->name, "%s", anchor);
        walk->anchors[walk->anchor_count++].entry = entry;
    }
    return entry;
}

static bool copy_children(struct entries *entries, const struct entry *from, struct entry *to) {
    EACH_CHILD(child, from) {
        struct entry *copy = entries_add(entries, to, bytes_of_text(child->key),
                                         bytes_of_text(child->word), child->line);
        if (!copy || !copy_children(entries, child, copy))
            return false;
    }
    return true;
}

static bool on_alias(struct walk *walk, const char *name, size_t line) {
    const struct entry *target = NULL;
    for (size_t i = 0; i < walk->anchor_count; i++)
        target = strcmp(walk->anchors[i].name, name) ? target : walk->anchors[i].entry;
    struct entry *entry = add_node(walk, target ? target->word : "*alias", NULL, line);
    return entry && (!target || copy_children(walk->entries, target, entry));
}

static bool on_scalar(struct walk *walk, const yaml_event_t *event, size_t line) {
    const char *text = (const char *)event->data.scalar.value;
    if (!walk->is_mapping[walk->open->depth] || walk->has_key)
        return add_node(walk, text, event->data.scalar.anchor, line);
    snprintf(walk->key, sizeof walk->key, "%s", text);
    walk->line = line;
    return walk->has_key = true;
}

/* The documents of a stream all fill the root. */
static bool on_start(struct walk *walk, bool is_mapping, const yaml_char_t *anchor, size_t line) {
    walk->open = walk->open ? add_node(walk, "", anchor, line) : &walk->entries->root;
    if (walk->open)
        walk->is_mapping[walk->open->depth] = is_mapping;
    return walk->open;
}

static bool on_event(struct walk *walk, const yaml_event_t *event) {
    size_t line = event->start_mark.line + 1;
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return !walk->open || on_scalar(walk, event, line);
    case YAML_ALIAS_EVENT:
        return !walk->open || on_alias(walk, (const char *)event->data.alias.anchor, line);
    case YAML_MAPPING_START_EVENT:
        return on_start(walk, true, event->data.mapping_start.anchor, line);
    case YAML_SEQUENCE_START_EVENT:
        return on_start(walk, false, event->data.sequence_start.anchor, line);
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        walk->open = walk->open ? walk->open->parent : NULL;
        walk->has_key = false;
        return true;
    default:
        return true;
    }
}

/* A copy without what libyaml refuses: OpenCV's "%YAML:1.0", the lines of comment that it and
 * JsonCpp allow in JSON, tabs before a comment, and JSON's escapes of half a character. Comments
 * are blanked, so their encoding is free. */
static struct rm_bytes cleaned(struct rm_task *task, struct rm_bytes bytes) {
    uint8_t *copy = rm_alloc(task, bytes.size, 1);
    if (!copy || !bytes.size)
        return (struct rm_bytes){copy, 0};
    memcpy(copy, bytes.data, bytes.size);
    struct reader reader = reader_of(bytes);
    for (struct rm_bytes line; reader_line(&reader, &line);) {
        uint8_t *text = copy + (line.data - bytes.data), *end = text + line.size;
        if (!line.size || bytes_start_with(line, "%YAML", 5) || bytes_start_with(line, "//", 2) ||
            bytes_start_with(line, "#", 1)) {
            while (text > copy && strchr(" \t", text[-1]))
                text--;
            memset(text, ' ', (size_t)(end - text));
        }
        for (uint8_t *at = memmem(text, (size_t)(end - text), " #", 2); at && at < end; at++)
            *at = *at < 128 ? *at : '_';
    }
    for (size_t i = 0; i + 3 < bytes.size; i++)
        if (copy[i] == '\\' && copy[i + 1] == 'u' && strchr("dD", copy[i + 2]) &&
            copy[i + 3] >= '8')
            copy[i + 2] = 'e';
    return (struct rm_bytes){copy, bytes.size};
}

static bool read_yaml(struct entries *entries, struct rm_bytes bytes) {
    struct rm_task *task = entries->task;
    if (bytes.size && memchr(bytes.data, 0, bytes.size))
        return rm_fail(task, RM_UNKNOWN_FORMAT,
                       "the calibration is binary or UTF-16; save it as UTF-8 text");
    yaml_parser_t parser;
    bytes = cleaned(task, bytes);
    if (!bytes.data || !yaml_parser_initialize(&parser))
        return rm_fail(task, RM_FULL, "the server is out of memory for a calibration");
    yaml_parser_set_input_string(&parser, bytes.data, bytes.size);
    struct walk walk = {.entries = entries};
    for (bool more = true; more;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            rm_fail_param(
                task, "calibration",
                "the calibration is neither KITTI's text nor valid YAML or JSON: %s, on line %zu",
                parser.problem ? parser.problem : "it cannot be read",
                parser.problem_mark.line + 1);
            break;
        }
        more = on_event(&walk, &event) && event.type != YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    rm_free(task, bytes.data);
    return rm_ok(task);
}

static bool detect_json(struct rm_bytes bytes) {
    return bytes_start_with(bytes, "{", 1) || bytes_start_with(bytes, "[", 1);
}

const struct file_format calibration_json_format = {"JSON", detect_json, .read_camera = read_yaml};
const struct file_format calibration_yaml_format = {"YAML", .read_camera = read_yaml};
