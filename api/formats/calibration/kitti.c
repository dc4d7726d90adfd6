/* KITTI's keys, which end in the number of a camera. They serve its object, tracking, odometry and
 * raw sets, KITTI-360, and Waymo's frames as converters write them. */
#include "api/formats/calibration/calibration.h"

#include "compute/geometry/pose.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { CAMERAS = 10 };

enum line {
    PROJECTION,
    RECTIFIED_PROJECTION,
    RECTIFIED_SIZE,
    RECTIFICATION,
    RAW_SIZE,
    RAW_K,
    RAW_DISTORTION,
    RAW_ROTATION,    /* and */
    RAW_TRANSLATION, /* are the camera from camera 0 */
    WAYMO_EXTRINSIC,
    VEHICLE_FROM_CAMERA, /* KITTI-360's calib_cam_to_pose.txt */
    LINES
};

static const char *const prefixes[LINES] = {
    "P",   "P_rect_0", "S_rect_0", "R_rect_0",        "S_0",    "K_0",
    "D_0", "R_0",      "T_0",      "Tr_velo_to_cam_", "image_0"};

struct kitti {
    struct calibration *calibration;
    struct found {
        struct calibration_file *file;
        struct entry *entry, *repeated; /* the last, and an earlier one that differs */
    } lines[LINES][CAMERAS], bare_matrix;
    int camera;
};

/* The digit after the prefix, or -1. */
static int number_after(const char *key, const char *prefix) {
    size_t length = strlen(prefix);
    return !strncasecmp(key, prefix, length) && isdigit((unsigned char)key[length]) &&
                   !key[length + 1]
               ? key[length] - '0'
               : -1;
}

bool kitti_knows(const char *key) {
    for (int line = 0; line < LINES; line++)
        if (number_after(key, prefixes[line]) >= 0)
            return true;
    return false;
}

/* Other tools have a coefficient p1, or a section image_00. */
static void find_line(struct kitti *kitti, struct calibration_file *file, struct entry *entry) {
    for (int line = 0; line < LINES; line++) {
        int camera = number_after(entry->key, prefixes[line]);
        if (camera < 0 || entry_is_section(entry) ||
            (line == PROJECTION && entry_value(entry).count == 1))
            continue;
        struct found *found = &kitti->lines[line][camera];
        struct entry_value earlier = entry_value(found->entry), value = entry_value(entry);
        bool differs = found->entry && !entry_values_agree(&earlier, &value);
        *found = (struct found){file, entry, differs ? found->entry : found->repeated};
        entry_understand(entry);
    }
}

static void find_lines(struct kitti *kitti) {
    struct calibration *calibration = kitti->calibration;
    for (size_t i = 0; i < calibration->file_count; i++) {
        struct calibration_file *file = &calibration->files[i];
        EACH_CHILD(entry, &file->entries.root) {
            find_line(kitti, file, entry);
            calibration->lacks_rectification |=
                key_is_among(entry->key, "Tr_velo_to_cam Tr_velo_cam");
            if (!strcmp(entry->key, CALIBRATION_BARE_POSE))
                kitti->bare_matrix = (struct found){.file = file, .entry = entry};
        }
    }
}

static bool has(const struct kitti *kitti, enum line line, int camera) {
    return kitti->lines[line][camera].entry;
}

static bool has_projection(const struct kitti *kitti, int camera) {
    return has(kitti, PROJECTION, camera) || has(kitti, RECTIFIED_PROJECTION, camera);
}

static int camera_named(const char *name) {
    int camera = -1;
    for (const char *const *prefix = API_CHOICES("P", "image_0", "image_", "cam", "0", "");
         name && *prefix && camera < 0; prefix++)
        camera = number_after(name, *prefix);
    return camera;
}

/* KITTI-360's fisheyes have a YAML file each. With a `wanted` of -1, finds the first. */
static int find_fisheye(struct kitti *kitti, int wanted) {
    struct calibration *calibration = kitti->calibration;
    for (size_t i = 0; i < calibration->file_count; i++) {
        const struct entry *root = &calibration->files[i].entries.root;
        int camera = number_after(entry_word(root, "camera_name"), "image_0");
        if (camera >= 0 && entry_child(root, "mirror_parameters") &&
            !has_projection(kitti, camera)) {
            calibration->is_exclusive = true;
            if (wanted >= 0 && wanted != camera)
                continue;
            calibration->selected = entry_word(root, "camera_name");
            return camera;
        }
    }
    return -1;
}

/* KITTI's own files give P2 unless `select` says otherwise, whatever the camera is called. The
 * others start at 0. Gives -1 if these are no such files. */
static int choose_camera(struct kitti *kitti) {
    struct calibration *calibration = kitti->calibration;
    bool has_p2 = has_projection(kitti, 2) && !has(kitti, WAYMO_EXTRINSIC, 0);
    int named = camera_named(calibration->select ? calibration->select
                             : has_p2            ? NULL
                                                 : calibration->camera_name);
    int fisheye = find_fisheye(kitti, named);
    if (fisheye >= 0 || (named >= 0 && has_projection(kitti, named))) {
        calibration->has_matched = named >= 0;
        return fisheye >= 0 ? fisheye : named;
    }
    for (int camera = 0; camera < CAMERAS; camera++)
        if (has_projection(kitti, camera) || has(kitti, WAYMO_EXTRINSIC, camera))
            return has_p2 ? 2 : camera;
    return has(kitti, RAW_K, 2) ? 2 : -1;
}

static bool check_line(const struct kitti *kitti, enum line line, int camera, size_t count,
                       struct entry_value *value) {
    const struct found *found = &kitti->lines[line][camera];
    struct rm_task *task = &kitti->calibration->job->task;
    *value = entry_value(found->entry);
    if (!found->entry)
        return true;
    if (found->repeated && found->repeated->parent == found->entry->parent)
        return rm_fail_param(task, "calibration",
                             "%s, on line %zu of the calibration, contradicts an earlier entry",
                             found->entry->key, found->entry->line);
    if (found->repeated)
        calibration_warn(kitti->calibration,
                         rm_format(task, "the calibration files differ in %s; the last was used",
                                   found->entry->key));
    bool is_square = line == WAYMO_EXTRINSIC && value->count == 16;
    return calibration_check(task, value, is_square ? 16 : count);
}

static bool take(const struct kitti *kitti, enum line line, int camera, size_t count,
                 enum calibration_item item) {
    struct entry_value value;
    if (!check_line(kitti, line, camera, count, &value))
        return false;
    /* KITTI-360's K ends in 0. */
    if (line == RAW_K && value.numbers[8] == 0)
        value.numbers[8] = 1;
    return !value.entry || calibration_put(kitti->lines[line][camera].file, item, value);
}

static bool take_unrectified(const struct kitti *kitti) {
    int camera = kitti->camera;
    struct entry_value rotation, shift;
    if (!take(kitti, RAW_SIZE, camera, 2, CALIBRATION_SIZE) ||
        !take(kitti, RAW_K, camera, 9, CALIBRATION_K) ||
        !take(kitti, RAW_DISTORTION, camera, 5, CALIBRATION_DISTORTION) ||
        !check_line(kitti, RAW_ROTATION, camera, 9, &rotation) ||
        !check_line(kitti, RAW_TRANSLATION, camera, 3, &shift))
        return false;
    struct rm_mat4 pose = calibration_matrix(&rotation);
    for (int i = 0; i < 3; i++)
        pose.m[i][3] = shift.numbers[i];
    return !rotation.entry ||
           calibration_put_pose(kitti->lines[RAW_ROTATION][camera].file,
                                CALIBRATION_CAMERA_FROM_REFERENCE, rotation.entry, &pose);
}

/* P leads from the rectified camera 0 to the others. */
static bool take_rectified(const struct kitti *kitti) {
    int camera = kitti->camera;
    if (kitti->calibration->wants_unrectified)
        calibration_warn(kitti->calibration,
                         "rectified is false, but this KITTI calibration has only the rectified "
                         "camera, which was used");
    return take(kitti, PROJECTION, camera, 12, CALIBRATION_KITTI_P) &&
           take(kitti, RECTIFIED_PROJECTION, camera, 12, CALIBRATION_KITTI_P) &&
           take(kitti, RECTIFIED_SIZE, camera, 2, CALIBRATION_SIZE) &&
           take(kitti, RECTIFICATION, 0, 9, CALIBRATION_RECTIFICATION) &&
           take(kitti, WAYMO_EXTRINSIC, camera, 12, CALIBRATION_CAMERA_FROM_LIDAR);
}

static bool mount_fisheye(const struct kitti *kitti) {
    struct calibration *calibration = kitti->calibration;
    struct entry_value own, first;
    struct rm_mat4 vehicle_from_camera, vehicle_from_first;
    if (!kitti->bare_matrix.entry || !calibration->wants_extrinsic)
        return true;
    if (!has(kitti, VEHICLE_FROM_CAMERA, kitti->camera) || !has(kitti, VEHICLE_FROM_CAMERA, 0))
        return rm_fail_param(&calibration->job->task, "calibration",
                             "calib_cam_to_velo.txt is for image_00; for %s, send "
                             "calib_cam_to_pose.txt as well",
                             calibration->selected);
    if (!check_line(kitti, VEHICLE_FROM_CAMERA, kitti->camera, 12, &own) ||
        !check_line(kitti, VEHICLE_FROM_CAMERA, 0, 12, &first) ||
        !calibration_pose(calibration, &own, &vehicle_from_camera) ||
        !calibration_pose(calibration, &first, &vehicle_from_first))
        return false;
    struct rm_mat4 pose = rm_pose_between(&vehicle_from_camera, &vehicle_from_first);
    return calibration_put_pose(kitti->lines[VEHICLE_FROM_CAMERA][0].file,
                                CALIBRATION_CAMERA_FROM_REFERENCE, own.entry, &pose);
}

/* KITTI-360's calib_cam_to_velo.txt is 12 numbers and no key. */
static bool take_bare_matrix(const struct kitti *kitti) {
    const struct found *bare = &kitti->bare_matrix;
    if (!bare->entry)
        return true;
    size_t count = entry_value(bare->entry).count == 12 ? 12 : 16;
    bool is_beside_360 = kitti->calibration->is_exclusive || has(kitti, VEHICLE_FROM_CAMERA, 0) ||
                         (has(kitti, RECTIFIED_PROJECTION, 0) && !has_projection(kitti, 2));
    if (strcasestr(bare->file->filename, "cam_to_velo") || (count == 12 && is_beside_360))
        return calibration_take(bare->file, CALIBRATION_LIDAR_FROM_CAMERA, bare->entry, count);
    if (kitti->calibration->wants_extrinsic)
        calibration_warn(kitti->calibration,
                         "a matrix with no key was taken as camera_from_lidar; start the file with "
                         "a line 'camera_from_lidar:' or 'lidar_from_camera:' to say which it is");
    return calibration_take(bare->file, CALIBRATION_CAMERA_FROM_LIDAR, bare->entry, count);
}

bool kitti_interpret(struct calibration *calibration) {
    struct kitti kitti = {.calibration = calibration};
    find_lines(&kitti);
    kitti.camera = choose_camera(&kitti);
    if (!take_bare_matrix(&kitti))
        return false;
    if (kitti.camera < 0)
        return true;
    if (calibration->selected)
        return mount_fisheye(&kitti);
    bool is_raw = calibration->wants_unrectified || !has_projection(&kitti, kitti.camera);
    return is_raw && has(&kitti, RAW_K, kitti.camera) ? take_unrectified(&kitti)
                                                      : take_rectified(&kitti);
}
