/* Argoverse 1's vehicle_calibration_info.json, and Argoverse 2's intrinsics.feather and
 * egovehicle_SE3_sensor.feather. In both sets the points are in the vehicle's frame and the photos
 * are undistorted, so the lens counts only for a request that says they are not. */
#include "api/formats/calibration/vehicle.h"

#include <string.h>
#include <strings.h>

/* What one file says of one sensor. */
struct part {
    struct calibration_file *file;
    struct entry *entry; /* NULL if no file has it */
    bool is_second_set;
};

/* A walk over the files, which lists the sensors and finds one of them. */
struct search {
    const char *wanted;
    struct calibration_names cameras, frames;
    struct part intrinsics, pose;
};

static void note(struct search *search, const char *name, bool is_camera, struct part part) {
    calibration_add_name(is_camera ? &search->cameras : &search->frames, name);
    if (search->wanted && !strcasecmp(name, search->wanted))
        *(is_camera ? &search->intrinsics : &search->pose) = part;
}

static const char *without_stream(const char *key) {
    static const char stream[] = "image_raw_";
    return key + (strncasecmp(key, stream, strlen(stream)) ? 0 : strlen(stream));
}

static void search_entry(struct search *search, struct calibration_file *file,
                         struct entry *entry) {
    bool is_camera = entry_child(entry, "fx_px");
    if (entry_child(entry, "sensor_name") && (is_camera || entry_child(entry, "tx_m"))) {
        note(search, entry_word(entry, "sensor_name"), is_camera, (struct part){file, entry, true});
    } else if (key_is_among(entry->key, "vehicle_SE3_up_lidar vehicle_SE3_down_lidar")) {
        note(search, strcasestr(entry->key, "down") ? "down_lidar" : "up_lidar", false,
             (struct part){file, entry, false});
    } else if (!strcasecmp(entry->key, "camera_data_")) {
        EACH_CHILD(camera, entry) {
            const char *name = without_stream(entry_word(camera, "key"));
            struct entry *value = entry_child(camera, "value");
            note(search, name, true, (struct part){file, value, false});
            note(search, name, false,
                 (struct part){file, entry_child(value, "vehicle_SE3_camera"), false});
        }
    } else {
        return;
    }
    entry_understand(entry);
}

static void search_files(struct calibration *calibration, const char *wanted,
                         struct search *search) {
    *search = (struct search){.wanted = wanted};
    for (size_t i = 0; i < calibration->file_count; i++)
        EACH_CHILD(entry, &calibration->files[i].entries.root) {
            search_entry(search, &calibration->files[i], entry);
        }
}

/* The numbers under several keys, as one value. */
static bool gather(struct rm_task *task, struct entry *entry, const char *const *keys,
                   struct entry_value *all) {
    *all = (struct entry_value){.entry = entry};
    for (; *keys; keys++) {
        struct entry_value one = entry_value(entry_child(entry, *keys));
        if (!one.entry)
            return rm_fail_param(task, "calibration",
                                 "the sensor on line %zu of the calibration has no %s", entry->line,
                                 *keys);
        if (!calibration_check(task, &one, 1))
            return false;
        all->numbers[all->count++] = one.numbers[0];
    }
    return true;
}

static bool read_pose(struct calibration *calibration, struct part part, struct rm_mat4 *pose) {
    struct entry_value seven;
    if (part.is_second_set)
        return gather(&calibration->job->task, part.entry,
                      API_CHOICES("tx_m", "ty_m", "tz_m", "qx", "qy", "qz", "qw"), &seven) &&
               calibration_pose(calibration, &seven, pose);
    return vehicle_read_pose(calibration, part.entry, entry_child(part.entry, "translation"),
                             entry_child(entry_child(part.entry, "rotation"), "coefficients"),
                             pose);
}

static bool take_lens(struct part part) {
    struct rm_task *task = part.file->entries.task;
    struct entry_value radial = entry_value(entry_child(part.entry, "distortion_coefficients"));
    if (part.is_second_set ? !gather(task, part.entry, API_CHOICES("k1", "k2", "k3"), &radial)
                           : radial.entry && !calibration_check(task, &radial, 3))
        return false;
    const double *k = radial.numbers;
    return calibration_put(
        part.file, CALIBRATION_DISTORTION,
        (struct entry_value){part.entry, 5, .numbers = {k[0], k[1], 0, 0, k[2]}});
}

/* The first set's files have no sizes: these are its API's. */
static struct entry_value size_of(struct entry *entry, const char *name) {
    bool is_stereo = !strncasecmp(name, "stereo_", 7), is_ring = !strncasecmp(name, "ring_", 5);
    return (struct entry_value){entry, is_stereo || is_ring ? 2 : 0,
                                .numbers = {is_stereo ? 2464 : 1920, is_stereo ? 2056 : 1200}};
}

static bool take_intrinsics(struct calibration *calibration, struct part part, const char *name) {
    struct rm_task *task = &calibration->job->task;
    struct entry_value intrinsics, size = size_of(part.entry, name);
    return gather(task, part.entry,
                  part.is_second_set ? API_CHOICES("fx_px", "fy_px", "cx_px", "cy_px")
                                     : API_CHOICES("focal_length_x_px", "focal_length_y_px",
                                                   "focal_center_x_px", "focal_center_y_px"),
                  &intrinsics) &&
           (!part.is_second_set ||
            gather(task, part.entry, API_CHOICES("width_px", "height_px"), &size)) &&
           calibration_put(part.file, CALIBRATION_INTRINSICS, intrinsics) &&
           calibration_put(part.file, CALIBRATION_SIZE, size) &&
           calibration_take(part.file, CALIBRATION_SKEW, entry_child(part.entry, "skew"), 1) &&
           (!calibration->wants_unrectified || take_lens(part));
}

static bool mount(struct calibration *calibration, struct part camera) {
    struct rm_mat4 vehicle_from_camera, vehicle_from_source = rm_mat4_identity();
    const char *frame = calibration->source_frame;
    if (frame && strcasecmp(frame, "vehicle") != 0) {
        struct search source;
        search_files(calibration, frame, &source);
        calibration_add_name(&source.frames, "vehicle");
        if (!source.pose.entry)
            return calibration_refuse_name(calibration, "source_frame", frame, &source.frames);
        if (!read_pose(calibration, source.pose, &vehicle_from_source))
            return false;
    }
    return read_pose(calibration, camera, &vehicle_from_camera) &&
           vehicle_mount(calibration, camera.file, camera.entry, &vehicle_from_camera,
                         &vehicle_from_source);
}

bool argoverse_interpret(struct calibration *calibration) {
    struct search search;
    search_files(calibration, NULL, &search);
    const struct calibration_names *names = search.cameras.count ? &search.cameras : &search.frames;
    if (!names->count)
        return true;
    size_t usual = 0, chosen;
    for (size_t i = 0; i < names->count; i++)
        usual = strcasecmp(names->names[i], "ring_front_center") ? usual : i;
    if (calibration->select)
        calibration->select = without_stream(calibration->select);
    if (!calibration_choose(calibration, names, usual, &chosen))
        return false;
    search_files(calibration, names->names[chosen], &search);
    calibration->advice = "Argoverse 2 has it in egovehicle_SE3_sensor.feather";
    calibration->is_undistorted = true;
    return (!search.intrinsics.entry ||
            take_intrinsics(calibration, search.intrinsics, search.wanted)) &&
           (!search.pose.entry || mount(calibration, search.pose));
}
