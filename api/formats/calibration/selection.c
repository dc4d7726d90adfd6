/* Finds the cameras that files describe, and the one that a request means. */
#include "api/formats/calibration/calibration.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

void calibration_add_name(struct calibration_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (!strcmp(names->names[i], name))
            return;
    if (names->count < RM_COUNT(names->names))
        names->names[names->count++] = name;
}

size_t calibration_find_name(const struct calibration *calibration,
                             const struct calibration_names *names) {
    const char *wanted = calibration->selected ? calibration->selected
                         : calibration->select ? calibration->select
                                               : calibration->camera_name;
    size_t index = 0;
    while (index < names->count &&
           !(wanted && wanted[0] && !strcasecmp(names->names[index], wanted)))
        index++;
    return index;
}

static const char *listed(struct rm_task *task, const struct calibration_names *names) {
    char text[400] = "";
    for (size_t i = 0, used = 0; i < names->count; i++, used = strlen(text)) {
        bool is_full = used + strlen(names->names[i]) + 8 >= sizeof text;
        snprintf(text + used, sizeof text - used, "%s%s", i ? ", " : "",
                 is_full ? "..." : names->names[i]);
        if (is_full)
            break;
    }
    const char *kept = rm_format(task, "%s", text);
    return kept ? kept : "";
}

bool calibration_refuse_name(struct calibration *calibration, const char *param, const char *given,
                             const struct calibration_names *names) {
    struct rm_task *task = &calibration->job->task;
    return rm_fail_param(task, param, "%s is '%.80s', but the calibration has only: %s", param,
                         given, listed(task, names));
}

bool calibration_choose(struct calibration *calibration, const struct calibration_names *names,
                        size_t usual, size_t *chosen) {
    struct rm_task *task = &calibration->job->task;
    *chosen = calibration_find_name(calibration, names);
    if (*chosen < names->count) {
        calibration->has_matched = true;
    } else if (calibration->select && (names->count > 1 || calibration->file_count == 1)) {
        return calibration_refuse_name(calibration, "select", calibration->select, names);
    } else {
        *chosen = usual;
        if (names->count == 1)
            return true;
        calibration_warn(calibration,
                         rm_format(task,
                                   "the calibration has several cameras, and %s was used; select "
                                   "takes any of: %s",
                                   names->names[usual], listed(task, names)));
    }
    calibration->selected = names->names[*chosen];
    return rm_ok(task);
}

static bool has_sign(struct entry *section, enum calibration_sign sign) {
    EACH_CHILD(entry, section) {
        if (calibration_is_group(entry) ? has_sign(entry, sign)
                                        : calibration_sign_of(entry) == sign)
            return true;
    }
    return false;
}

static bool find_sections(struct calibration_file *file, struct entry *section,
                          enum calibration_sign sign) {
    if (section->is_understood || !section->first)
        return true;
    if (!has_sign(section, sign)) {
        EACH_CHILD(entry, section) {
            if (!find_sections(file, entry, sign))
                return false;
        }
        return true;
    }
    if (file->camera_count == CALIBRATION_MAX_CAMERAS)
        return rm_fail(file->entries.task, RM_TOO_LARGE, "the calibration has more than %d cameras",
                       CALIBRATION_MAX_CAMERAS);
    file->cameras[file->camera_count++] = section;
    return true;
}

/* The section's key, or the name that it gives itself, or its place among the cameras. */
static const char *name_of(struct calibration_file *file, size_t index) {
    const struct entry *section = file->cameras[index];
    for (const char *const *key = API_CHOICES("camera_name", "sensor_name", "name", "label"); *key;
         key++)
        if ((!section->key[0] || file->camera_count == 1) && entry_word(section, *key)[0])
            return entry_word(section, *key);
    if (file->camera_count == 1 || (section->key[0] && !key_is(section->key, "camera")))
        return section->key;
    const char *number = rm_format(file->entries.task, "%zu", index);
    return number ? number : "";
}

static void name_cameras(struct calibration_file *file, struct calibration_names *names) {
    for (names->count = 0; names->count < file->camera_count; names->count++)
        names->names[names->count] = name_of(file, names->count);
}

static bool choose_camera(struct calibration *calibration, struct calibration_file *file,
                          bool has_intrinsics) {
    struct calibration_names names;
    size_t chosen = 0;
    name_cameras(file, &names);
    if (!names.count)
        return true;
    if (names.count == 1 && calibration_find_name(calibration, &names) == 1) {
        if (calibration->is_exclusive && has_intrinsics && names.names[0][0])
            entry_understand(&file->entries.root);
    } else if (!calibration_choose(calibration, &names, 0, &chosen)) {
        return false;
    }
    file->camera = file->cameras[chosen];
    for (size_t i = 0; i < file->camera_count; i++)
        if (i != chosen)
            entry_understand(file->cameras[i]);
    return true;
}

bool calibration_find_cameras(struct calibration *calibration) {
    bool has_intrinsics[CALIBRATION_MAX_FILES] = {0};
    for (size_t i = 0; i < calibration->file_count; i++) {
        struct calibration_file *file = &calibration->files[i];
        struct calibration_names names;
        if (!find_sections(file, &file->entries.root, CALIBRATION_INTRINSIC_SIGN))
            return false;
        name_cameras(file, &names);
        has_intrinsics[i] = names.count;
        /* A rig may send one file for each camera, and a name that selects none changes nothing. */
        calibration->is_exclusive |= (calibration->select || calibration->selected) &&
                                     calibration_find_name(calibration, &names) < names.count;
        if (!names.count && !find_sections(file, &file->entries.root, CALIBRATION_WEAK_SIGN))
            return false;
    }
    for (size_t i = 0; i < calibration->file_count; i++)
        if (!choose_camera(calibration, &calibration->files[i], has_intrinsics[i]))
            return false;
    return true;
}
