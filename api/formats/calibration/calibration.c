/* Reads a camera's files, and joins their items. */
#include "api/formats/calibration/calibration.h"

#include "api/formats/registry.h"
#include "compute/geometry/pose.h"

#include <stdio.h>
#include <string.h>

enum { NAMES_A_WARNING = 560 /* bytes */, MOST_UNUSED_WARNINGS = 4 };

bool calibration_add_file(struct calibration *calibration, const struct api_file *part) {
    struct rm_task *task = &calibration->job->task;
    size_t limit =
        bytes_start_with(part->bytes, "[", 1) ? CALIBRATION_MAX_TABLE_BYTES : CALIBRATION_MAX_BYTES;
    if (part->bytes.size > limit)
        return rm_fail(task, RM_TOO_LARGE,
                       "the calibration has %zu bytes, and the limit is %zu; is it the right file?",
                       part->bytes.size, limit);
    struct calibration_file *file = &calibration->files[calibration->file_count++];
    file->filename = part->filename;
    file->entries = (struct entries){.task = task, .root = {.key = "", .word = ""}};
    const struct file_format *format =
        format_find(task, FILE_CAMERA, part->bytes, "the calibration");
    return format && format->read_camera(&file->entries, part->bytes) && rm_may_go_on(task);
}

void calibration_release(struct calibration *calibration) {
    while (calibration->file_count)
        entries_release(&calibration->files[--calibration->file_count].entries);
    rm_free(&calibration->job->task, calibration->files);
}

/* An item of a list goes by the key of the list. */
static const char *key_of(const struct entry *entry) {
    while (entry && !entry->key[0])
        entry = entry->parent;
    return entry ? entry->key : "the matrix";
}

bool calibration_refuse(struct rm_task *task, const struct entry_value *value, const char *due) {
    const struct entry *entry = value->entry;
    if (value->word)
        return rm_fail_param(
            task, "calibration",
            "%s, on line %zu of the calibration, has '%.31s' where a number is due", key_of(entry),
            entry->line, value->word);
    return rm_fail_param(task, "calibration",
                         "%s, on line %zu of the calibration, has %zu values where %s are due "
                         "(numbers take a decimal point)",
                         key_of(entry), entry->line, value->count, due);
}

bool calibration_check(struct rm_task *task, const struct entry_value *value, size_t count) {
    char due[32];
    snprintf(due, sizeof due, "%zu numbers", count);
    return (value->count == count && !value->word) || calibration_refuse(task, value, due);
}

bool calibration_put(struct calibration_file *file, enum calibration_item item,
                     struct entry_value value) {
    if (file->items[item].count && !entry_values_agree(&file->items[item], &value))
        return rm_fail_param(file->entries.task, "calibration",
                             "%s, on line %zu of the calibration, contradicts an earlier entry",
                             key_of(value.entry), value.entry->line);
    file->items[item] = value;
    entry_understand(value.entry);
    return true;
}

bool calibration_take(struct calibration_file *file, enum calibration_item item,
                      struct entry *entry, size_t count) {
    struct entry_value value = entry_value(entry);
    return !entry || (calibration_check(file->entries.task, &value, count) &&
                      calibration_put(file, item, value));
}

bool calibration_put_pose(struct calibration_file *file, enum calibration_item item,
                          struct entry *entry, const struct rm_mat4 *pose) {
    struct entry_value value = {entry, .count = 16};
    memcpy(value.numbers, pose->m, sizeof value.numbers);
    return calibration_put(file, item, value);
}

struct rm_mat4 calibration_matrix(const struct entry_value *value) {
    struct rm_mat4 matrix = rm_mat4_identity();
    size_t columns = value->count == 9 ? 3 : 4;
    for (size_t i = 0; i < value->count; i++)
        matrix.m[i / columns][i % columns] = value->numbers[i];
    return matrix;
}

bool calibration_pose(const struct calibration *calibration, const struct entry_value *value,
                      struct rm_mat4 *pose) {
    struct rm_task *task = &calibration->job->task;
    size_t count = value->count;
    const double *q = value->numbers + 3;
    if (value->word || (count && count != 7 && count != 9 && count != 12 && count != 16))
        return calibration_refuse(task, value, "12 or 16 numbers");
    if (count == 7 && fabs(hypot(hypot(q[0], q[1]), hypot(q[2], q[3])) - 1) > 1e-2)
        return rm_fail_param(task, "calibration",
                             "%s, on line %zu of the calibration, has no quaternion of length 1",
                             key_of(value->entry), value->entry->line);
    *pose = count == 7 ? rm_mat4_from_pose7(value->numbers) : calibration_matrix(value);
    struct rm_mat4 rigid;
    bool can_mend = rm_pose_nearest_rigid(pose, &rigid);
    if (can_mend && calibration->is_nearest_rigid)
        *pose = rigid;
    const char *fault = rm_mat4_rigid_fault(pose);
    return !fault || rm_fail_param(task, "calibration", "the calibration's %s (%s) %s%s",
                                   count == 9 ? "rectification" : "extrinsic", key_of(value->entry),
                                   fault, can_mend ? "; nearest_rigid=true mends that" : "");
}

void calibration_leave(const struct entry_value *item, double neutral) {
    for (size_t i = 0; i < item->count; i++)
        if (item->entry && item->numbers[i] != neutral)
            item->entry->is_understood = false;
}

void calibration_warn(struct calibration *calibration, const char *sentence) {
    const json_t *warnings = json_object_get(calibration->job->result.summary, "warnings");
    for (size_t i = 0; sentence && i < json_array_size(warnings); i++)
        if (!strcmp(json_string_value(json_array_get(warnings, i)), sentence))
            return;
    if (sentence)
        api_warn(calibration->job, "%s", sentence);
}

/* KITTI's raw recordings have R and T, and FAST-LIVO has Rcl and Pcl. */
static bool join_rotation_and_translation(struct calibration_file *file) {
    struct entry_value *shift = &file->items[CALIBRATION_TRANSLATION];
    struct entry_value *rotation = &file->items[CALIBRATION_ROTATION];
    if (!rotation->count && shift->count)
        rotation = &file->items[CALIBRATION_RECTIFICATION];
    if (!shift->count && !rotation->count)
        return true;
    if (!shift->count || !rotation->count)
        return rm_fail_param(file->entries.task, "calibration",
                             shift->count
                                 ? "the calibration's extrinsic has 3 numbers and no R beside them"
                                 : "the calibration's extrinsic has a rotation and no translation");
    struct rm_mat4 pose = calibration_matrix(rotation);
    for (int i = 0; i < 3; i++)
        pose.m[i][3] = shift->numbers[i];
    shift->count = rotation->count = 0;
    return calibration_put_pose(file, CALIBRATION_CAMERA_FROM_LIDAR, rotation->entry, &pose);
}

static bool merge(struct calibration *calibration, const struct calibration_file *file) {
    struct rm_task *task = &calibration->job->task;
    for (int item = 0; item < CALIBRATION_ITEMS; item++) {
        const struct entry_value *value = &file->items[item];
        if (!value->count)
            continue;
        if (calibration->items[item].count && !entry_values_agree(value, &calibration->items[item]))
            calibration_warn(calibration,
                             rm_format(task,
                                       "the calibration files differ in %s; the last was used",
                                       key_of(value->entry)));
        calibration->items[item] = *value;
    }
    const struct entry *root = &file->entries.root;
    return root->holds_understood || root->is_understood
               ? rm_ok(task)
               : rm_fail(task, RM_UNKNOWN_FORMAT,
                         "the calibration %.80s%sholds no camera or extrinsic: it has no entry "
                         "such as P2, camera_matrix, intrinsics, K or camera_from_lidar; give its "
                         "numbers as parameters, or send %s with such entries",
                         file->filename, file->filename[0] ? " " : "",
                         format_list(FILE_CAMERA).text);
}

bool calibration_interpret(struct calibration *calibration) {
    if (!kitti_interpret(calibration) || !nuscenes_interpret(calibration) ||
        !argoverse_interpret(calibration) || !calibration_find_cameras(calibration))
        return false;
    for (size_t i = 0; i < calibration->file_count; i++) {
        struct calibration_file *file = &calibration->files[i];
        if (!opencalib_interpret(calibration, file) || !kalibr_interpret(calibration, file) ||
            !calibration_take_keys(file) || !join_rotation_and_translation(file) ||
            !merge(calibration, file) || !rm_may_go_on(&calibration->job->task))
            return false;
    }
    return true;
}

struct unused_names {
    struct calibration *calibration;
    char text[NAMES_A_WARNING + 128]; /* each as 'name', */
    size_t warnings, left_out;
};

static void report_unused(struct unused_names *unused) {
    struct rm_task *task = &unused->calibration->job->task;
    const char *more = unused->left_out ? rm_format(task, ", and %zu more", unused->left_out) : "";
    if (unused->text[0] && more)
        calibration_warn(
            unused->calibration,
            rm_format(task, "these keys of the calibration were not understood or not used: %s%s",
                      unused->text, more));
    unused->text[0] = 0;
    unused->warnings++;
}

static void add_unused(struct unused_names *unused, const char *key) {
    char quoted[72];
    snprintf(quoted, sizeof quoted, "'%.64s'", key);
    if (strstr(unused->text, quoted))
        return;
    if (strlen(unused->text) > NAMES_A_WARNING && unused->warnings + 1 < MOST_UNUSED_WARNINGS)
        report_unused(unused);
    size_t used = strlen(unused->text);
    if (used > NAMES_A_WARNING)
        unused->left_out++;
    else
        snprintf(unused->text + used, sizeof unused->text - used, "%s%s", used ? ", " : "", quoted);
}

/* A section of which nothing was understood is named as a whole. */
static void find_unused(struct unused_names *unused, const struct entry *entry) {
    if (entry->is_understood || (entry->key[0] && calibration_is_remark(entry->key)))
        return;
    if (entry->key[0] && !entry->holds_understood)
        add_unused(unused, entry->key);
    else
        EACH_CHILD(child, entry) {
            find_unused(unused, child);
        }
}

void calibration_name_unused(struct calibration *calibration) {
    struct unused_names unused = {.calibration = calibration};
    for (size_t i = 0; i < calibration->file_count; i++)
        find_unused(&unused, &calibration->files[i].entries.root);
    report_unused(&unused);
}
