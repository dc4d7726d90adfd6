/* Checks a request's parameters against their tables, and brings them to normal form. */
#include "api/core/params.h"

#include "api/core/limits.h"
#include "api/core/text.h"
#include "api/formats/bytes/json_reader.h"
#include "compute/geometry/pose.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Far beyond any real quantity, and still finite as a float. */
#define LARGEST_NUMBER 1e30
#define LARGEST_INTEGER 0x1p53

/* Where a value sits, such as views[2].carm.sid. It becomes text only for an error. */
struct place {
    const struct place *parent;
    const char *key; /* NULL for an item of a list */
    size_t index;
    const json_t *within; /* the object that was given, for a row of a table */
};

static void write_path(const struct place *place, char *text, size_t size) {
    if (place->parent)
        write_path(place->parent, text, size);
    size_t used = strlen(text);
    if (place->key)
        snprintf(text + used, size - used, "%s%s", used ? "." : "", place->key);
    else
        snprintf(text + used, size - used, "[%zu]", place->index);
}

static json_t *complain(struct rm_task *task, const struct place *place, const char *complaint) {
    char name[sizeof task->error.param] = "";
    write_path(place, name, sizeof name);
    rm_error_set(&task->error, RM_INVALID, name, "'%s' %s", name, complaint ? complaint : "");
    return NULL;
}

#define refuse(task, place, ...) complain(task, place, rm_format(task, __VA_ARGS__))

static const char *quoted_value(struct rm_task *task, const json_t *value) {
    const char *text = (const char *)api_json_bytes(task, value).data;
    if (json_is_number(value))
        text = rm_format(task, "%.15g", json_number_value(value));
    else if (text && strlen(text) > 60)
        text = rm_format(task, "%.56s...", text);
    return text ? text : "";
}

static const char *listed_choices(struct rm_task *task, const struct api_param *row) {
    const char *text = "";
    for (size_t i = 0; text && row->choices && row->choices[i]; i++)
        text = rm_format(task, "%s%s%s", text, i ? ", " : "", row->choices[i]);
    return text ? text : "";
}

static json_t *refuse_type(struct rm_task *task, const struct api_param *row,
                           const struct place *place, const json_t *value, const char *wanted) {
    return refuse(task, place, "must be %s%s%s, not %s", wanted, row->choices ? " or one of " : "",
                  listed_choices(task, row), quoted_value(task, value));
}

static json_t *check_allocated(struct rm_task *task, json_t *value) {
    if (!value)
        rm_fail(task, RM_FULL, "the server is out of memory for the parameters");
    return value;
}

static json_t *kept_if_ok(struct rm_task *task, json_t *value) {
    if (rm_ok(task))
        return value;
    json_decref(value);
    return NULL;
}

static bool append(struct rm_task *task, json_t *list, json_t *item) {
    return check_allocated(task, json_array_append_new(list, item) ? NULL : list);
}

static bool put(struct rm_task *task, json_t *object, const char *key, json_t *item) {
    return check_allocated(task, json_object_set_new(object, key, item) ? NULL : object);
}

static bool check_range(struct rm_task *task, const struct api_param *row,
                        const struct place *place, double number) {
    bool bounded = row->min != 0 || row->max != 0;
    double widest = row->type == API_INTEGER ? LARGEST_INTEGER : LARGEST_NUMBER;
    double low = bounded || row->above_min ? RM_MAX(row->min, -widest) : -widest;
    double high = bounded ? RM_MIN(row->max, widest) : widest;
    if (number <= high && (row->above_min ? number > low : number >= low))
        return true;
    return refuse(task, place, "must be %s %.15g and at most %.15g%s%s, not %.15g",
                  row->above_min ? "above" : "at least", low, high, row->unit ? " " : "",
                  row->unit ? row->unit : "", number);
}

static bool check_count(struct rm_task *task, const struct api_param *row,
                        const struct place *place, size_t count) {
    size_t most = row->max_count ? row->max_count : API_MAX_LIST_ITEMS;
    if (count >= row->min_count && count <= most)
        return true;
    if (row->min_count == most)
        return refuse(task, place, "must have %zu values, not %zu", most, count);
    return refuse(task, place, "must have %zu to %zu values, not %zu", row->min_count, most, count);
}

/* The value as a list: itself, the items of "a,b", or a list of the one value. A new reference. */
static json_t *as_list(struct rm_task *task, json_t *value) {
    if (json_is_array(value))
        return json_incref(value);
    if (!json_is_string(value))
        return check_allocated(task, json_pack("[O]", value));
    json_t *list = check_allocated(task, json_array());
    const char *at = json_string_value(value);
    while (rm_ok(task) && *(at += strspn(at, " ")) && json_array_size(list) <= API_MAX_LIST_ITEMS) {
        size_t length = strcspn(at, ","), trimmed = length;
        while (trimmed && at[trimmed - 1] == ' ')
            trimmed--;
        json_t *item = json_loadb(at, trimmed, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
        append(task, list, item ? item : json_stringn(at, trimmed));
        at += length + (at[length] == ',');
    }
    return kept_if_ok(task, list);
}

static bool append_number(struct rm_task *task, const struct api_param *row,
                          const struct place *place, json_t *list, const json_t *item) {
    if (!json_is_number(item) && row->choices)
        return refuse_type(task, row, place, item, "numbers");
    if (!json_is_number(item))
        return refuse(task, place, "must hold only numbers, not %s", quoted_value(task, item));
    return check_range(task, row, place, json_number_value(item)) &&
           append(task, list,
                  json_is_real(item) ? json_incref((json_t *)item)
                                     : json_real(json_number_value(item)));
}

static json_t *flatten(struct rm_task *task, const struct api_param *row, const struct place *place,
                       json_t *value) {
    json_t *rows = as_list(task, value), *flat = check_allocated(task, json_array());
    size_t width = json_array_size(json_array_get(rows, 0));
    for (size_t i = 0; rm_ok(task) && i < json_array_size(rows); i++) {
        const json_t *item = json_array_get(rows, i);
        if (json_array_size(item) != width)
            refuse(task, place, "has rows of different lengths");
        else if (!width)
            append_number(task, row, place, flat, item);
        for (size_t j = 0; rm_ok(task) && j < width; j++)
            append_number(task, row, place, flat, json_array_get(item, j));
    }
    json_decref(rows);
    return kept_if_ok(task, flat);
}

/* Whether the nearest object that has this boolean sets it. */
static bool is_asked(const struct place *place, const char *name) {
    while (place && !api_has(place->within, name))
        place = place->parent;
    const char *word = place ? api_string(place->within, name) : NULL;
    return word ? !strcasecmp(word, "true") : place && api_boolean(place->within, name);
}

static bool check_rigid(struct rm_task *task, const struct api_param *row,
                        const struct place *place, struct rm_mat4 *pose) {
    const char *fault = rm_mat4_rigid_fault(pose);
    struct rm_mat4 rigid;
    if (!row->repair || !rm_pose_nearest_rigid(pose, &rigid))
        return !fault || refuse(task, place, "is not a rigid motion: it %s", fault);
    if (!is_asked(place, row->repair))
        return !fault || refuse(task, place, "is not a rigid motion: it %s; %s=true mends that",
                                fault, row->repair);
    *pose = rigid;
    return true;
}

static bool read_pose(struct rm_task *task, const struct api_param *row, const struct place *place,
                      const json_t *flat, struct rm_mat4 *pose) {
    size_t count = json_array_size(flat);
    if (count == 12 || count == 16) {
        *pose = api_matrix(flat);
        return check_rigid(task, row, place, pose);
    }
    if (count != 7)
        return refuse(task, place,
                      "must be a 4x4 or 3x4 matrix, or tx ty tz qx qy qz qw; it has %zu numbers",
                      count);
    double seven[7];
    for (size_t i = 0; i < 7; i++)
        seven[i] = json_number_value(json_array_get(flat, i));
    double length = hypot(hypot(seven[3], seven[4]), hypot(seven[5], seven[6]));
    if (fabs(length - 1) > 1e-2)
        return refuse(task, place,
                      "has a quaternion of length %.4g, not 1; the order is tx ty tz qx qy qz qw",
                      length);
    *pose = rm_mat4_from_pose7(seven);
    const char *fault = rm_mat4_rigid_fault(pose);
    return !fault || refuse(task, place, "%s", fault);
}

static json_t *check_pose(struct rm_task *task, const struct api_param *row,
                          const struct place *place, json_t *value, bool inverted) {
    json_t *flat = flatten(task, row, place, value);
    struct rm_mat4 given, pose;
    bool read = flat && read_pose(task, row, place, flat, &given);
    json_decref(flat);
    if (!read)
        return NULL;
    if (!inverted || !rm_mat4_invert(&given, &pose))
        pose = given;
    double numbers[16];
    memcpy(numbers, pose.m, sizeof numbers);
    return check_allocated(task, api_json_numbers(numbers, 16));
}

/* For a pose that has passed check_pose. */
static bool put_w_first(struct rm_task *task, const struct api_param *row,
                        const struct place *place, json_t *value, bool inverted, json_t *checked) {
    json_t *flat = flatten(task, row, place, value);
    if (json_array_size(flat) == 7 && append(task, flat, json_incref(json_array_get(flat, 3))) &&
        !json_array_remove(flat, 3))
        put(task, checked, row->w_first, check_pose(task, row, place, flat, inverted));
    json_decref(flat);
    return rm_ok(task);
}

static json_t *check_poses(struct rm_task *task, const struct api_param *row,
                           const struct place *place, json_t *value, bool inverted) {
    /* A list of numbers, or of rows of four numbers, is one pose. */
    const json_t *first = json_array_get(value, 0);
    bool many = json_is_array(json_array_get(first, 0)) || json_array_size(first) > 4;
    size_t count = many ? json_array_size(value) : 1;
    json_t *poses =
        check_count(task, row, place, count) ? check_allocated(task, json_array()) : NULL;
    for (size_t i = 0; rm_ok(task) && i < count; i++)
        append(task, poses,
               many ? check_pose(task, row, &(struct place){place, .index = i},
                                 json_array_get(value, i), inverted)
                    : check_pose(task, row, place, value, inverted));
    return kept_if_ok(task, poses);
}

static json_t *check_value(struct rm_task *task, const struct api_param *row,
                           const struct place *place, json_t *value, bool inverted);
static json_t *check_object(struct rm_task *task, const struct api_param *const *tables,
                            const struct place *place, const json_t *given);

static json_t *check_list(struct rm_task *task, const struct api_param *row,
                          const struct place *place, json_t *value) {
    json_t *given = as_list(task, value), *list = check_allocated(task, json_array());
    check_count(task, row, place, json_array_size(given));
    for (size_t i = 0; rm_ok(task) && i < json_array_size(given); i++)
        append(task, list,
               check_value(task, row->item, &(struct place){place, .index = i},
                           json_array_get(given, i), false));
    json_decref(given);
    return kept_if_ok(task, list);
}

static json_t *check_map(struct rm_task *task, const struct api_param *row,
                         const struct place *place, json_t *value) {
    json_t *map = check_allocated(task, json_object()), *item;
    check_count(task, row, place, json_object_size(value));
    const char *key;
    json_object_foreach(value, key, item) {
        struct place inner = {place, .key = key};
        if (!api_is_name(key))
            refuse(task, &inner, "is not a name: use up to 64 letters, digits, '.', '_' and '-'");
        if (!rm_ok(task) || !put(task, map, key, check_value(task, row->item, &inner, item, false)))
            break;
    }
    return kept_if_ok(task, map);
}

/* Items whose name starts with an underscore are padding, as PCL writes it. */
static json_t *check_listed_map(struct rm_task *task, const struct api_param *row,
                                const struct place *place, const json_t *list) {
    json_t *named = check_allocated(task, json_object());
    check_count(task, row, place, json_array_size(list));
    for (size_t i = 0; rm_ok(task) && i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        const char *name = api_string(item, row->listed_by);
        if (!name || api_has(named, name))
            refuse(task, (&(struct place){place, .index = i}), "needs a %s of its own",
                   row->listed_by);
        else if (name[0] != '_')
            put(task, named, name, json_incref(item));
    }
    json_t *map = rm_ok(task) ? check_map(task, row, place, named) : NULL;
    json_decref(named);
    return map;
}

static json_t *check_string(struct rm_task *task, const struct api_param *row,
                            const struct place *place, json_t *value) {
    if (row->choices)
        return refuse(task, place, "must be one of %s, not %s", listed_choices(task, row),
                      quoted_value(task, value));
    /* People write "crs": 2154. */
    if (json_is_number(value))
        return check_allocated(task, json_string(quoted_value(task, value)));
    return json_is_string(value) ? json_incref(value)
                                 : refuse_type(task, row, place, value, "a string");
}

static json_t *check_number(struct rm_task *task, const struct api_param *row,
                            const struct place *place, const json_t *value) {
    double number = json_number_value(value);
    bool whole = row->type == API_INTEGER;
    if (!json_is_number(value) || (whole && number != floor(number)))
        return refuse_type(task, row, place, value, whole ? "a whole number" : "a number");
    if (!check_range(task, row, place, number))
        return NULL;
    return check_allocated(task, whole ? json_integer((json_int_t)number) : json_real(number));
}

static json_t *check_value(struct rm_task *task, const struct api_param *row,
                           const struct place *place, json_t *value, bool inverted) {
    const char *word = json_string_value(value);
    for (size_t i = 0; word && row->choices && row->choices[i]; i++)
        if (!strcasecmp(word, row->choices[i]))
            return check_allocated(task, json_string(row->choices[i]));
    switch (row->type) {
    case API_BOOLEAN:
        if (word && (!strcasecmp(word, "true") || !strcasecmp(word, "false")))
            return json_boolean(!strcasecmp(word, "true"));
        return json_is_boolean(value) ? value
                                      : refuse_type(task, row, place, value, "true or false");
    case API_INTEGER:
    case API_NUMBER:
        return check_number(task, row, place, value);
    case API_NUMBERS: {
        json_t *flat = flatten(task, row, place, value);
        check_count(task, row, place, json_array_size(flat));
        return kept_if_ok(task, flat);
    }
    case API_POSE:
        return check_pose(task, row, place, value, inverted);
    case API_POSES:
        return check_poses(task, row, place, value, inverted);
    case API_LIST:
        return check_list(task, row, place, value);
    case API_OBJECT:
    case API_MAP:
        if (row->listed_by && json_is_array(value))
            return check_listed_map(task, row, place, value);
        if (!json_is_object(value))
            return refuse_type(task, row, place, value, "an object");
        return row->type == API_MAP
                   ? check_map(task, row, place, value)
                   : check_object(task, (const struct api_param *[]){row->fields, NULL}, place,
                                  value);
    default:
        return check_string(task, row, place, value);
    }
}

static json_t *non_null_member(const json_t *object, const char *key) {
    json_t *value = key ? json_object_get(object, key) : NULL;
    return json_is_null(value) ? NULL : value;
}

static bool check_row(struct rm_task *task, const struct api_param *row, const struct place *parent,
                      const json_t *given, json_t *checked) {
    json_t *value = non_null_member(given, row->name),
           *inverse = non_null_member(given, row->inverse);
    struct place place = {parent, inverse ? row->inverse : row->name, .within = given};
    if (value && inverse)
        return refuse(task, &place, "is the inverse of '%s'; give only one of them", row->name);
    if (value || inverse)
        return put(task, checked, row->name,
                   check_value(task, row, &place, value ? value : inverse, inverse != NULL)) &&
               (!row->w_first ||
                put_w_first(task, row, &place, value ? value : inverse, inverse != NULL, checked));
    if (row->required)
        return refuse(task, &place, "is required%s%s", row->help ? ": " : "",
                      row->help ? row->help : "");
    if (!row->fallback)
        return true;
    json_t *fallback = check_allocated(task, json_read(row->fallback, strlen(row->fallback), NULL));
    bool done =
        fallback && put(task, checked, row->name, check_value(task, row, &place, fallback, false));
    json_decref(fallback);
    return done;
}

static bool check_rows(struct rm_task *task, const struct api_param *row, const struct place *place,
                       const json_t *given, json_t *checked) {
    for (; rm_ok(task) && row && row->type != API_END; row++)
        if (row->type == API_INCLUDE)
            check_rows(task, row->fields, place, given, checked);
        else
            check_row(task, row, place, given, checked);
    return rm_ok(task);
}

const struct api_param *api_find_param(const struct api_param *table, const char *name) {
    for (const struct api_param *row = table; row && row->type != API_END; row++) {
        const struct api_param *inner =
            row->type == API_INCLUDE ? api_find_param(row->fields, name) : NULL;
        if (inner)
            return inner;
        if ((row->name && !strcmp(row->name, name)) ||
            (row->inverse && !strcmp(row->inverse, name)))
            return row;
    }
    return NULL;
}

static void suggest_from(struct api_suggestion *suggestion, const struct api_param *row) {
    for (; row && row->type != API_END; row++) {
        if (row->type == API_INCLUDE)
            suggest_from(suggestion, row->fields);
        else
            api_suggest(suggestion, row->name);
        if (row->inverse)
            api_suggest(suggestion, row->inverse);
    }
}

static bool check_known(struct rm_task *task, const struct api_param *const *tables,
                        const struct place *place) {
    for (size_t i = 0; tables[i]; i++)
        if (api_find_param(tables[i], place->key))
            return true;
    struct api_suggestion suggestion = {.word = place->key};
    for (size_t i = 0; tables[i]; i++)
        suggest_from(&suggestion, tables[i]);
    if (!suggestion.best)
        return refuse(task, place, "is unknown: this route takes no parameters");
    return refuse(task, place, "is an unknown parameter; did you mean '%s'?", suggestion.best);
}

static json_t *check_object(struct rm_task *task, const struct api_param *const *tables,
                            const struct place *place, const json_t *given) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)given, key, value) {
        if (!check_known(task, tables, &(struct place){place, .key = key}))
            return NULL;
    }
    json_t *checked = check_allocated(task, json_object());
    for (size_t i = 0; tables[i]; i++)
        check_rows(task, tables[i], place, given, checked);
    return kept_if_ok(task, checked);
}

json_t *api_check_params(struct rm_task *task, const struct api_param *const *tables,
                         const json_t *given) {
    return rm_ok(task) ? check_object(task, tables, NULL, given) : NULL;
}

bool api_is_name(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) ||
           (length && text[length] && strchr("._-", text[length])))
        length++;
    return length >= 1 && length <= 64 && !text[length];
}
