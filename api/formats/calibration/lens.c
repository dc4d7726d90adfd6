/* Works out a camera's model, coefficients and K from the many ways that files give them. */
#include "api/formats/calibration/calibration.h"

#include <string.h>

bool calibration_complete(struct rm_task *task, json_t *camera, const char *field, json_t *value) {
    if (api_has(camera, field))
        json_decref(value);
    else if (json_object_set_new(camera, field, value))
        rm_fail(task, RM_FULL, "the server is out of memory for a calibration");
    return rm_ok(task);
}

static double number(const struct entry_value *items, enum calibration_item item) {
    return items[item].numbers[0];
}

static void set_number(struct entry_value *items, enum calibration_item item,
                       const struct entry_value *from, size_t index) {
    items[item] = (struct entry_value){from->entry, 1, .numbers = {from->numbers[index]}};
}

/* Kalibr's list of intrinsics starts with the model's own numbers, and Koide's ends with them. */
static bool split_intrinsics(struct rm_task *task, struct entry_value *items) {
    const struct entry_value *list = &items[CALIBRATION_INTRINSICS];
    enum calibration_model model = (enum calibration_model)number(items, CALIBRATION_CAMERA_MODEL);
    if (!list->count)
        return true;
    if (model == CALIBRATION_EQUIRECTANGULAR && list->count == 2) {
        items[CALIBRATION_SIZE] = *list;
        return true;
    }
    bool has_two = model == CALIBRATION_DOUBLE_SPHERE || model == CALIBRATION_EXTENDED_UNIFIED;
    size_t own = has_two ? 2 : model == CALIBRATION_UNIFIED || model == CALIBRATION_OMNIDIR;
    if (!calibration_check(task, list, 4 + own))
        return false;
    if (own == 1) {
        set_number(items, CALIBRATION_XI, list, model == CALIBRATION_OMNIDIR ? 4 : 0);
    } else if (model == CALIBRATION_DOUBLE_SPHERE) {
        set_number(items, CALIBRATION_XI, list, 0);
        set_number(items, CALIBRATION_ALPHA, list, 1);
    } else if (model == CALIBRATION_EXTENDED_UNIFIED) {
        set_number(items, CALIBRATION_ALPHA, list, 0);
        set_number(items, CALIBRATION_BETA, list, 1);
    }
    for (size_t i = 0; i < 4; i++)
        set_number(items, CALIBRATION_FX + i, list, i + (model == CALIBRATION_OMNIDIR ? 0 : own));
    return true;
}

/* Open3D and MATLAB write K by columns. No K by rows has the principal point in its last row. */
static void put_k_in_rows(double k[9]) {
    if (k[2] != 0 || k[5] != 0 || k[6] == 0 || k[7] == 0)
        return;
    const double rows[9] = {k[0], k[3], k[6], k[1], k[4], k[7], k[2], k[5], k[8]};
    memcpy(k, rows, sizeof rows);
}

static bool assemble_k(struct rm_task *task, struct entry_value *items) {
    static const char *const names[] = {"fx", "fy", "cx", "cy"};
    static const int places[] = {0, 4, 2, 5, 1};
    struct entry_value *k = &items[CALIBRATION_K];
    if (k->count || !items[CALIBRATION_FX].count) {
        put_k_in_rows(k->numbers);
        for (size_t i = 0; i < RM_COUNT(places); i++)
            calibration_leave(&items[CALIBRATION_FX + i], k->numbers[places[i]]);
        return true;
    }
    *k = (struct entry_value){items[CALIBRATION_FX].entry, 9, .numbers[8] = 1};
    for (size_t i = 0; i < RM_COUNT(places); i++) {
        if (i < RM_COUNT(names) && !items[CALIBRATION_FX + i].count)
            return rm_fail_param(task, "calibration", "the calibration has %s, but no %s",
                                 k->entry->key, names[i]);
        k->numbers[places[i]] = number(items, CALIBRATION_FX + i);
    }
    /* vikit's ATAN camera counts in widths and heights, from the image's corner. */
    bool is_relative =
        number(items, CALIBRATION_LENS_MODEL) == CALIBRATION_FOV && key_is(k->entry->key, "cam_fx");
    for (size_t axis = 0; is_relative && axis < 2; axis++) {
        double side = number(items, CALIBRATION_WIDTH + axis);
        k->numbers[places[axis]] *= side;
        k->numbers[places[2 + axis]] = k->numbers[places[2 + axis]] * side - 0.5;
    }
    return true;
}

static bool is_omnidirectional(const struct entry_value *items) {
    enum calibration_model model = (enum calibration_model)number(items, CALIBRATION_CAMERA_MODEL);
    return model ? model >= CALIBRATION_UNIFIED && model <= CALIBRATION_DOUBLE_SPHERE
                 : number(items, CALIBRATION_XI) != 0;
}

static bool has_rational_terms(const struct entry_value *items) {
    const struct entry_value *list = &items[CALIBRATION_DISTORTION];
    for (size_t i = 5; i < RM_SENSOR_COEFFICIENTS; i++)
        if (list->count ? list->numbers[i] != 0 : i < 8 && number(items, CALIBRATION_K1 + i) != 0)
            return true;
    return false;
}

/* Sets the API's name of the model, or NULL if the files name none. */
static bool find_model(struct rm_task *task, const struct entry_value *items, const char **name) {
    const struct entry_value *named = &items[CALIBRATION_LENS_MODEL];
    enum calibration_model lens = (enum calibration_model)named->numbers[0];
    enum calibration_model body = (enum calibration_model)number(items, CALIBRATION_CAMERA_MODEL);
    bool has_only_k4 = items[CALIBRATION_K4].count && !items[CALIBRATION_P1].count &&
                       !items[CALIBRATION_K6].count && !items[CALIBRATION_DISTORTION].count;
    if (named->count && !lens)
        return rm_fail_param(
            task, "calibration",
            "the calibration's lens model is '%s'; plumb_bob, rational_polynomial, "
            "equidistant, fov, omni, eucm, ds and equirectangular are known",
            named->entry->word);
    if (!lens && !is_omnidirectional(items) &&
        (number(items, CALIBRATION_FISHEYE_FLAG) != 0 || has_only_k4) && !body)
        lens = CALIBRATION_EQUIDISTANT;
    if (is_omnidirectional(items) && lens > CALIBRATION_PLUMB_BOB)
        return rm_fail_param(task, "calibration",
                             "the calibration's omnidirectional camera has the lens model '%s'; it "
                             "takes only radtan or none",
                             named->entry->word);
    *name = is_omnidirectional(items)             ? "omnidirectional"
            : body == CALIBRATION_EQUIRECTANGULAR ? "equirectangular"
            : body == CALIBRATION_SPHERICAL       ? "spherical"
            : body == CALIBRATION_ORTHOGRAPHIC    ? "orthographic"
            : lens == CALIBRATION_EQUIDISTANT     ? "equidistant"
            : lens == CALIBRATION_FOV             ? "fov"
            : lens == CALIBRATION_RATIONAL || has_rational_terms(items) ||
                    (!lens && items[CALIBRATION_DISTORTION].count >= 8)
                ? "rational_polynomial"
            : lens ? "plumb_bob"
                   : NULL;
    return true;
}

/* The list, from the coefficients that have a key each. */
static void assemble_distortion(struct entry_value *items, const json_t *camera) {
    static const enum calibration_item fisheye[] = {CALIBRATION_K1, CALIBRATION_K2, CALIBRATION_K3,
                                                    CALIBRATION_K4, CALIBRATION_K5};
    struct entry_value *list = &items[CALIBRATION_DISTORTION];
    bool is_taken[8] = {0};
    if (!list->count) {
        /* CamOdoCal counts a fisheye's from k2, and FAST-LIVO's d0 to d3 are a list. */
        const struct entry *third = items[CALIBRATION_P1].entry;
        bool is_radial =
            api_is(camera, "model", "equidistant") && !(third && key_is(third->key, "cam_d2"));
        size_t count = is_radial                                        ? 4
                       : api_is(camera, "model", "rational_polynomial") ? 8
                       : api_is(camera, "model", "fov")                 ? 1
                                                                        : 5;
        for (size_t i = 0; i < count; i++) {
            size_t item =
                is_radial ? fisheye[i + !items[CALIBRATION_K1].count] : CALIBRATION_K1 + i;
            is_taken[item - CALIBRATION_K1] = true;
            list->numbers[i] = number(items, item);
            list->count = items[item].count ? count : list->count;
        }
    }
    for (size_t i = 0; i < RM_COUNT(is_taken); i++)
        if (!is_taken[i])
            calibration_leave(&items[CALIBRATION_K1 + i], list->numbers[i]);
}

/* Read as plumb_bob, a fisheye's k3 and k4 are tangential terms far larger than a real lens has. */
static bool may_be_fisheye(const struct entry_value *distortion) {
    return distortion->count == 4 && hypot(distortion->numbers[2], distortion->numbers[3]) > 0.025;
}

static bool complete_omni(struct rm_task *task, const struct entry_value *items, json_t *camera) {
    static const char *const names[] = {"xi", "alpha", "beta"};
    for (size_t i = 0; i < RM_COUNT(names); i++) {
        const struct entry_value *item = &items[CALIBRATION_XI + i];
        /* Where no model is named, only xi is sure to be one's. */
        if (!api_is(camera, "model", "omnidirectional") ||
            (i && !items[CALIBRATION_CAMERA_MODEL].count))
            calibration_leave(item, 0);
        else if (item->count)
            calibration_complete(task, camera, names[i], json_real(item->numbers[0]));
    }
    return rm_ok(task);
}

bool calibration_complete_lens(struct calibration *calibration, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    struct entry_value *items = calibration->items, *distortion = &items[CALIBRATION_DISTORTION];
    const char *model = NULL;
    if (!split_intrinsics(task, items) || !assemble_k(task, items) ||
        (!api_has(camera, "model") && !find_model(task, items, &model)))
        return false;
    if (model)
        calibration_complete(task, camera, "model", json_string(model));
    if (!api_is(camera, "model", "equidistant"))
        calibration_leave(&items[CALIBRATION_FISHEYE_FLAG], 0);
    assemble_distortion(items, camera);
    if (!api_has(camera, "model") && may_be_fisheye(distortion) && !api_has(camera, "distortion"))
        calibration_warn(calibration,
                         "the calibration names no lens model, so plumb_bob was used, but its four "
                         "coefficients look like a fisheye's: if so, set the camera's model to "
                         "equidistant");
    if (number(items, CALIBRATION_LENS_MODEL) == CALIBRATION_NO_LENS)
        calibration_leave(distortion, 0);
    else if (distortion->count > 1 || distortion->numbers[0] != 0)
        calibration_complete(task, camera, "distortion",
                             api_json_numbers(distortion->numbers, distortion->count));
    if (items[CALIBRATION_DEPTH_MEASURE].count)
        calibration_complete(
            task, camera, "depth_measure",
            json_string(key_is(items[CALIBRATION_DEPTH_MEASURE].word, "z") ? "z" : "range"));
    return complete_omni(task, items, camera);
}
