#include "api/core/schema.h"

#include "api/core/limits.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Where a schema is being written: among `components`, for `name`, which is within `owner`. */
struct place {
    json_t *components;
    const char *owner, *name;
};

static json_t *value_schema(struct place place, const struct api_param *row);

static json_t *schema_of_type(const char *type) {
    return json_pack("{s:s}", "type", type);
}

static json_t *list_of(json_t *item, size_t least, size_t most) {
    return json_pack("{s:s, s:o, s:I, s:I}", "type", "array", "items", item, "minItems",
                     (json_int_t)least, "maxItems", (json_int_t)(most ? most : API_MAX_LIST_ITEMS));
}

static json_t *any_of(json_t *first, json_t *second) {
    json_t *forms = json_object_get(first, "anyOf");
    if (!forms)
        return json_pack("{s:[oo]}", "anyOf", first, second);
    json_array_append_new(forms, second);
    return first;
}

static json_t *choice_of(const char *const *choices) {
    json_t *words = json_array();
    for (; *choices; choices++)
        json_array_append_new(words, json_string(*choices));
    return json_pack("{s:s, s:o}", "type", "string", "enum", words);
}

static json_t *json_bound(double value) {
    bool whole = value > -0x1p53 && value < 0x1p53 && value == (double)(json_int_t)value;
    return whole ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *number_of(const struct api_param *row) {
    const char *type = row->type == API_INTEGER ? "integer" : "number";
    if (row->min == 0 && row->max == 0 && !row->above_min)
        return schema_of_type(type);
    return json_pack("{s:s, s:o, s:o*}", "type", type,
                     row->above_min ? "exclusiveMinimum" : "minimum", json_bound(row->min),
                     "maximum", row->max > row->min ? json_bound(row->max) : NULL);
}

json_t *api_schema_reference(const char *name) {
    return json_pack("{s:s+}", "$ref", "#/components/schemas/", name);
}

static json_t *pose(void) {
    return api_schema_reference("Pose");
}

static void to_camel_case(char *name) {
    char *end = name;
    for (const char *at = name, *start = name; *at; at++)
        if (*at == '_')
            start = at + 1;
        else
            *end++ = (char)(at == start ? toupper(*at) : *at);
    *end = 0;
}

/* Equal objects share one component, so that a generated client has one class for them. */
static json_t *object_of(struct place place, const struct api_param *row) {
    json_t *schema = api_object_schema(place.components, place.owner,
                                       (const struct api_param *const[]){row->fields, NULL});
    const char *known;
    const json_t *other;
    json_object_foreach(place.components, known, other) {
        if (json_equal(schema, other)) {
            json_decref(schema);
            return api_schema_reference(known);
        }
    }
    char name[160];
    for (int tries = 0; !tries || json_object_get(place.components, name); tries++) {
        /* Camera, then CreateSceneCamera, then CreateSceneCamera2. */
        snprintf(name, sizeof name, "%.64s_%.80s%.0d", tries ? place.owner : "", place.name,
                 tries > 1 ? tries : 0);
        to_camel_case(name);
    }
    json_object_set_new(place.components, name, schema);
    return api_schema_reference(name);
}

static json_t *item_of(struct place place, const struct api_param *row) {
    char name[80];
    snprintf(name, sizeof name, "%.64s_item", place.name);
    place.name = name;
    return value_schema(place, row->item);
}

/* A list may also be its one item, or "a,b". */
static json_t *list_or_shorthand(const struct api_param *row, json_t *item) {
    json_t *forms = any_of(list_of(item, row->min_count, row->max_count),
                           json_pack("{s:s, s:s}", "type", "string", "pattern", ","));
    return row->min_count <= 1 ? any_of(forms, json_deep_copy(item)) : forms;
}

static json_t *map_of(struct place place, const struct api_param *row) {
    return json_pack("{s:s, s:{s:s}, s:o, s:I, s:I}", "type", "object", "propertyNames", "$ref",
                     "#/components/schemas/Name", "additionalProperties", item_of(place, row),
                     "minProperties", (json_int_t)row->min_count, "maxProperties",
                     (json_int_t)(row->max_count ? row->max_count : API_MAX_LIST_ITEMS));
}

static json_t *forms_of(struct place place, const struct api_param *row) {
    switch (row->type) {
    case API_BOOLEAN:
        return schema_of_type("boolean");
    case API_INTEGER:
    case API_NUMBER:
        return number_of(row);
    case API_NUMBERS:
        return any_of(list_or_shorthand(row, number_of(row)),
                      list_of(list_of(number_of(row), 1, row->max_count), 1, row->max_count));
    case API_POSE:
        return pose();
    case API_POSES:
        return any_of(list_of(pose(), row->min_count, row->max_count), pose());
    case API_OBJECT:
        return object_of(place, row);
    case API_LIST:
        return list_or_shorthand(row, item_of(place, row));
    case API_MAP:
        return row->listed_by ? any_of(map_of(place, row),
                                       list_of(item_of(place, row), row->min_count, row->max_count))
                              : map_of(place, row);
    default:
        return row->choices ? choice_of(row->choices) : schema_of_type("string");
    }
}

static json_t *value_schema(struct place place, const struct api_param *row) {
    json_t *schema = forms_of(place, row);
    return row->choices && row->type != API_STRING ? any_of(schema, choice_of(row->choices))
                                                   : schema;
}

static json_t *property(struct place place, const struct api_param *row, json_t *description) {
    place.name = row->name;
    json_t *schema = value_schema(place, row);
    if (!row->required || row->inverse)
        schema = any_of(schema, schema_of_type("null"));
    json_object_set_new(schema, "description", description);
    return schema;
}

static void add_rows(struct place place, const struct api_param *table, json_t *properties,
                     json_t *required) {
    for (const struct api_param *row = table; row && row->type != API_END; row++) {
        if (row->type == API_INCLUDE) {
            add_rows(place, row->fields, properties, required);
            continue;
        }
        const char *help = row->help ? row->help : row->name;
        json_t *schema = property(
            place, row, row->unit ? json_sprintf("%s (%s)", help, row->unit) : json_string(help));
        /* An object's defaults are those of its fields. */
        if (row->fallback && strcmp(row->fallback, "{}") != 0)
            json_object_set_new(schema, "default",
                                json_loads(row->fallback, JSON_DECODE_ANY, NULL));
        json_object_set_new(properties, row->name, schema);
        if (row->inverse)
            json_object_set_new(
                properties, row->inverse,
                property(place, row, json_sprintf("The inverse of %s.", row->name)));
        else if (row->required)
            json_array_append_new(required, json_string(row->name));
    }
}

json_t *api_object_schema(json_t *components, const char *owner,
                          const struct api_param *const *tables) {
    json_t *properties = json_object(), *required = json_array();
    for (; *tables; tables++)
        add_rows((struct place){components, owner, ""}, *tables, properties, required);
    return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}
