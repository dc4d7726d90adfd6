/* A registration's answer, for a person to read. */
#include "client/command/common/options.h"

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
    for (size_t i = 0; i < json_array_size(list); i++)
        print_line(session, indent, key, json_array_get(list, i));
}

static void print_text(struct session *session, const char *indent, const char *key,
                       const char *text) {
    json_t *value = json_string(text);
    print_line(session, indent, key, value);
    json_decref(value);
}

/* Of the whole answer, a frame or a body. The reasons of the whole are those of its parts. */
static void print_pose(struct session *session, const char *indent, const json_t *found) {
    static const char *const lists[][2] = {{"frames", "frame"}, {"bodies", "body"}};
    const json_t *uncertainty = json_object_get(found, "uncertainty");
    print_line(session, indent, "verdict", json_object_get(found, "verdict"));
    if (!json_object_get(found, "frames") && !json_object_get(found, "bodies"))
        print_each(session, indent, "reason", json_object_get(found, "reasons"));
    if (uncertainty)
        print_text(session, indent, "uncertainty",
                   format(session, "%s mm along x, y, z; %s degrees about them",
                          deviations(session, json_object_get(uncertainty, "translation_mm")),
                          deviations(session, json_object_get(uncertainty, "rotation_degrees"))));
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
