#include "tests/fuzz/support/param_edits.h"

#include <stdlib.h>

size_t random_below(unsigned *seed, size_t bound) {
    return bound ? (size_t)rand_r(seed) % bound : 0;
}

static double any_number(unsigned *seed, const struct api_param *row, double old) {
    double sign = random_below(seed, 4) ? 1 : -1;
    double candidates[] = {row->min,
                           row->max,
                           nextafter(row->min, INFINITY),
                           0,
                           sign * (double)random_below(seed, 40),
                           old * pow(2, (double)random_below(seed, 9) - 4),
                           sign * pow(2, (double)random_below(seed, 34)),
                           sign * pow(10, (double)random_below(seed, 13) - 6),
                           sign * pow(10, (double)random_below(seed, 76) - 45)};
    double number = candidates[random_below(seed, RM_COUNT(candidates))];
    bool ranged = row->min != 0 || row->max != 0;
    return ranged ? fmin(fmax(number, row->min), row->max) : fmin(fmax(number, -1e30), 1e30);
}

static json_t *any_pose(unsigned *seed) {
    double pose[7] = {0};
    pose[random_below(seed, 3)] = any_number(seed, &(struct api_param){0}, 1);
    pose[3 + random_below(seed, 3)] = sin((double)random_below(seed, 5) * M_PI / 8);
    pose[6] = sqrt(1 - pose[3] * pose[3] - pose[4] * pose[4] - pose[5] * pose[5]);
    return api_json_numbers(pose, RM_COUNT(pose));
}

static json_t *edited(unsigned *seed, const struct api_param *row, json_t *old);

static json_t *edited_list(unsigned *seed, const struct api_param *row,
                           const struct api_param *item, json_t *old) {
    if (json_array_size(old) && random_below(seed, 4)) {
        size_t index = random_below(seed, json_array_size(old));
        json_t *value = json_array_get(old, index);
        bool is_row = item->type == API_NUMBER && json_is_array(value);
        json_array_set_new(old, index, edited(seed, is_row ? row : item, value));
        return json_incref(old);
    }
    json_t *list = json_array();
    size_t count = row->min_count + random_below(seed, 7);
    while (json_array_size(list) < (row->max_count ? RM_MIN(count, row->max_count) : count))
        json_array_append_new(list, edited(seed, item, NULL));
    return list;
}

static json_t *edited_object(unsigned *seed, const struct api_param *row, json_t *old) {
    json_t *object = json_is_object(old) ? json_incref(old) : json_object();
    for (const struct api_param *field = row->fields; field->type != API_END; field++)
        if (field->required && !api_has(object, field->name))
            json_object_set_new(object, field->name, edited(seed, field, NULL));
    edit_params(seed, object, row->fields);
    return object;
}

static json_t *any_choice(unsigned *seed, const char *const *choices) {
    size_t count = 0;
    while (choices[count])
        count++;
    return json_string(choices[random_below(seed, count)]);
}

static json_t *edited(unsigned *seed, const struct api_param *row, json_t *old) {
    if (row->choices && (row->type == API_STRING || random_below(seed, 2)))
        return any_choice(seed, row->choices);
    double number = any_number(seed, row, json_is_number(old) ? json_number_value(old) : 1);
    switch (row->type) {
    case API_BOOLEAN:
        return json_boolean(random_below(seed, 2));
    case API_INTEGER:
        return json_integer((json_int_t)fmin(fmax(number, -1e18), 1e18));
    case API_NUMBER:
        return json_real(number);
    case API_NUMBERS:
        return edited_list(
            seed, row, &(struct api_param){.type = API_NUMBER, .min = row->min, .max = row->max},
            old);
    case API_POSE:
        return any_pose(seed);
    case API_POSES:
        return edited_list(seed, row, &(struct api_param){.type = API_POSE}, NULL);
    case API_OBJECT:
        return edited_object(seed, row, old);
    case API_LIST:
        return edited_list(seed, row, row->item, old);
    case API_MAP:
        return json_pack("{s:o}", "a", edited(seed, row->item, json_object_get(old, "a")));
    default:
        return any_choice(seed, API_CHOICES("a", "x", "time", "EPSG:2154"));
    }
}

void edit_params(unsigned *seed, json_t *params, const struct api_param *table) {
    size_t count = 0;
    while (table[count].type != API_END)
        count++;
    const struct api_param *row = &table[random_below(seed, count)];
    if (row->type == API_INCLUDE)
        edit_params(seed, params, row->fields);
    else if (count && !random_below(seed, 10))
        json_object_del(params, row->name);
    else if (count)
        json_object_set_new(params, row->name,
                            edited(seed, row, json_object_get(params, row->name)));
}
