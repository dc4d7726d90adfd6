/* An estimate that comes with a verdict: fetching it, and showing it to a person. */
#include "client/command/common/options.h"

#include <string.h>

/* A list of deviations. The server gives null for one that nothing bounds. */
static const char *deviations(struct session *session, const json_t *list) {
    const char *text = "";
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        text = format(session, "%s%s%s", text, i ? ", " : "",
                      json_is_number(value) ? format(session, "%.3g", json_number_value(value))
                                            : "free");
    }
    return text;
}

static void print_line(struct session *session, const char *indent, const char *key,
                       const json_t *value) {
    if (!value)
        return;
    progress_clear(session);
    printf("%s%s: ", indent, key);
    print_value(value);
    putchar('\n');
}

static void print_each(struct session *session, const char *indent, const char *key,
                       const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        json_t *own = json_string(in_own_words(session, json_string_value(item)));
        print_line(session, indent, key, own ? own : item);
        json_decref(own);
    }
}

static void print_text(struct session *session, const char *indent, const char *key,
                       const char *text) {
    json_t *value = json_string(text);
    print_line(session, indent, key, value);
    json_decref(value);
}

/* `unit` is that of the translation. */
static void print_axes(struct session *session, const char *indent, const char *key,
                       const json_t *found, const char *unit) {
    const json_t *axes = json_object_get(found, key);
    const json_t *along = json_object_get(axes, format(session, "translation_%s", unit));
    if (axes)
        print_text(session, indent, key,
                   format(session, "%s %s along x, y, z; %s degrees about them",
                          deviations(session, along), unit,
                          deviations(session, json_object_get(axes, "rotation_degrees"))));
}

/* Of the whole answer, a frame or a body. The reasons of the whole are those of its parts. */
static void print_pose(struct session *session, const char *indent, const json_t *found) {
    static const char *const lists[][2] = {{"frames", "frame"}, {"bodies", "body"}};
    print_line(session, indent, "verdict", json_object_get(found, "verdict"));
    if (!json_object_get(found, "frames") && !json_object_get(found, "bodies"))
        print_each(session, indent, "reason", json_object_get(found, "reasons"));
    print_axes(session, indent, "uncertainty", found, "mm");
    print_line(session, indent, "world_from_volume", json_object_get(found, "world_from_volume"));
    const json_t *residual = json_object_get(json_object_get(found, "landmarks"), "residual");
    if (json_is_number(residual))
        print_text(session, indent, "landmarks",
                   format(session, "fit to %.2f pixels", json_number_value(residual)));
    for (size_t kind = 0; kind < COUNT(lists); kind++) {
        const json_t *parts = json_object_get(found, lists[kind][0]);
        for (size_t i = 0; i < json_array_size(parts); i++) {
            printf("%s%s %zu:\n", indent, lists[kind][1], i);
            print_pose(session, format(session, "%s  ", indent), json_array_get(parts, i));
        }
    }
}

void print_registration(struct session *session, const json_t *found) {
    static const char *const shown[] = {"verdict",   "reasons",  "uncertainty", "world_from_volume",
                                        "landmarks", "frames",   "bodies",      "assumed",
                                        "views",     "geometry", "abridged"};
    print_pose(session, "", found);
    print_each(session, "", "assumed", json_object_get(found, "assumed"));
    json_t *rest = json_copy((json_t *)found);
    for (size_t i = 0; i < COUNT(shown); i++)
        json_object_del(rest, shown[i]);
    print_object(session, rest);
    json_decref(rest);
}

void print_calibration(struct session *session, const json_t *found) {
    print_line(session, "", "verdict", json_object_get(found, "verdict"));
    print_each(session, "", "reason", json_object_get(found, "reasons"));
    const json_t *moved = json_object_get(found, "moved");
    print_text(session, "", "moved",
               json_is_null(moved)   ? "cannot tell"
               : json_is_true(moved) ? "yes"
                                     : "no");
    print_axes(session, "", "change", found, "m");
    print_axes(session, "", "uncertainty", found, "m");
    print_line(session, "", "camera_from_lidar", json_object_get(found, "camera_from_lidar"));
}

/* A header holds only a short summary, so an overlay has the whole one in a text chunk. */
static const char *summary_in_png(struct session *session, const struct raymill_result *result) {
    static const char head[] = "iTXtRaymill-Summary\0\0\0\0";
    enum { SIGNATURE = 8, WORD = 4, FRAME = 12 };
    const unsigned char *png = result->body;
    for (size_t at = SIGNATURE, length; at + FRAME <= result->size; at += FRAME + length) {
        length = (size_t)png[at] << 24 | (size_t)png[at + 1] << 16 | (size_t)png[at + 2] << 8 |
                 png[at + 3];
        if (length <= result->size - at - FRAME && length > sizeof head &&
            !memcmp(png + at + WORD, head, sizeof head))
            return format(session, "%.*s", (int)(length + WORD - sizeof head),
                          png + at + WORD + sizeof head);
    }
    return result->summary;
}

static bool show_estimate(struct session *session, const json_t *found, bool is_picture,
                          void (*print)(struct session *session, const json_t *found)) {
    const char *path = option(session, "output");
    if (path && !is_picture) {
        json_dumpf(found, session->output, JSON_INDENT(2));
        fputc('\n', session->output);
    }
    if (path && !close_output(session, path))
        return false;
    if (option(session, "json"))
        print_object(session, found);
    else if (!path || (is_picture && strcmp(path, "-") != 0))
        print(session, found);
    else if (json_object_get(found, "verdict"))
        note(session, "verdict: %s", json_string_value(json_object_get(found, "verdict")));
    return true;
}

json_t *fetch_estimate(struct session *session, struct call call,
                       void (*print)(struct session *session, const json_t *found)) {
    bool is_picture = session->output && !strcmp(output_format(session), "png");
    json_object_set_new(session->params, "format", json_string(is_picture ? "png" : "json"));
    call.params = session->params;
    struct raymill_result result;
    bool done = perform(session, &call, &result);
    struct raymill_result answer = result;
    if (done && is_picture) {
        fwrite(result.body, 1, result.size, session->output);
        answer.summary = summary_in_png(session, &result);
    }
    json_t *found = done ? summary_of(session, &answer, NULL) : NULL;
    raymill_result_free(&result);
    if (found && show_estimate(session, found, is_picture, print))
        return found;
    json_decref(found);
    return NULL;
}
