/* Parameter tables. One table drives validation, error messages and the OpenAPI document.
 *
 * A binding reads parameters after api_check_params, so it sees only these normal forms, with
 * defaults filled in and null taken as absent:
 *
 *   API_BOOLEAN, API_INTEGER, API_NUMBER, API_STRING   that JSON type, within range or choices
 *   API_NUMBERS   a flat list of reals, from a list, a matrix, "a,b" or a single number
 *   API_POSE      16 reals, a rigid motion, from 4x4, 3x4 or tx ty tz qx qy qz qw
 *   API_POSES     a list of those, from one pose or many
 *   API_OBJECT    an object checked against `fields`
 *   API_LIST      a list of `item`, from a list, "a,b" or a single item
 *   API_MAP       an object of `item` under the user's own names, which follow the rule for names
 *
 * A row of another type than API_STRING that has `choices` takes those words as well. */
#ifndef API_PARAMS_H
#define API_PARAMS_H

#include "compute/geometry/sensor.h"
#include "compute/runtime/task.h"

#include <jansson.h>

#define API_MAX_IMAGE_SIDE 16384

enum api_type {
    API_END, /* ends a table: {0} */
    API_BOOLEAN,
    API_INTEGER,
    API_NUMBER,
    API_STRING,
    API_NUMBERS,
    API_POSE,
    API_POSES,
    API_OBJECT,
    API_LIST,
    API_MAP,
    API_INCLUDE, /* a nameless row that splices `fields` in */
};

struct api_param {
    const char *name;
    enum api_type type;
    const char *unit;
    const char *fallback; /* the default, as JSON text; "{}" fills in an object's own defaults */
    bool required;
    double min, max;             /* of each number, inclusive; both 0 for any within 1e30 */
    bool above_min;              /* `min` itself is refused */
    size_t min_count, max_count; /* of a list or map; a max_count of 0 is 1,000,000 */
    const char *const *choices;  /* from API_CHOICES; matched in any letter case */
    const char *inverse;         /* the name under which a pose's inverse is accepted */
    const char *repair;    /* a boolean, here or above, that asks for a pose's nearest rigid one */
    const char *w_first;   /* a key, with a space in it, for a 7-number pose read as qw qx qy qz */
    const char *listed_by; /* a map may be a list of objects, named by this field of theirs */
    const struct api_param *fields;
    const struct api_param *item;
    const char *help;
};

#define API_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A new object in normal form, or NULL. `tables` ends with NULL. */
json_t *api_check_params(struct rm_task *task, const struct api_param *const *tables,
                         const json_t *given);
/* The row of that name or inverse name, or NULL. */
const struct api_param *api_find_param(const struct api_param *table, const char *name);
/* Whether it matches [A-Za-z0-9][A-Za-z0-9._-]{0,63}. */
bool api_is_name(const char *text);

/* An absent value, or a NULL object, reads as false, 0 or NULL. */
bool api_has(const json_t *object, const char *name);
bool api_boolean(const json_t *object, const char *name);
int64_t api_integer(const json_t *object, const char *name);
double api_number(const json_t *object, const char *name);
double api_number_or(const json_t *object, const char *name, double absent);
const char *api_string(const json_t *object, const char *name);
bool api_is(const json_t *object, const char *name, const char *word);
/* Copies up to `capacity` numbers, and returns how many the list has. */
size_t api_numbers(const json_t *object, const char *name, double *values, size_t capacity);
/* From 16 numbers or 12, flat or in rows; the identity for NULL. */
struct rm_mat4 api_matrix(const json_t *value);

/* pose_times and max_pose_gap. */
extern const struct api_param api_pose_time_params[];
struct rm_trajectory;
/* Gives a path, whose poses are those of the list `name`, the parameter pose_times. */
bool api_read_pose_times(struct rm_task *task, const json_t *params, const char *name,
                         struct rm_trajectory *path);
/* The list `name` as the poses of `items` things, such as frames: none, one for all, or one each.
 * With pose_times, the list is interpolated to their `timestamps`. `noun` names one in errors. */
struct rm_mat4 *api_item_poses(struct rm_task *task, const json_t *params, const char *name,
                               const char *noun, size_t items, size_t *count);

/* For summaries. Each returns a new reference; what is not finite becomes null. */
json_t *api_json_number(double value);
json_t *api_json_numbers(const double *values, size_t count);
json_t *api_json_matrix(const struct rm_mat4 *matrix, int rows);

/* width, height, K, model and the lens. None is required, so that files can complete them. */
extern const struct api_param api_camera_fields[];
/* Checks that an object of those fields is a whole camera. `param` names it in errors. */
bool api_camera(struct rm_task *task, const json_t *object, const char *param,
                struct rm_sensor *camera);
json_t *api_json_camera(const struct rm_sensor *camera);

#endif
