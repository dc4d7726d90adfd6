/* Records of nuScenes' calibrated_sensor.json, which Lyft's and TIER IV's sets have too. Each is a
 * sensor's pose on the vehicle. They have only tokens, and sensor.json gives their channels. */
#include "api/formats/calibration/vehicle.h"

#include <string.h>
#include <strings.h>

#define MAX_RECORDS 16384

struct record {
    struct calibration_file *file;
    struct entry *entry;
    const char *sensor; /* the channel, or else the sensor's token */
    bool is_camera, is_lidar;
};

struct table {
    struct calibration *calibration;
    struct record *records;
    size_t count;
    struct channel {
        const char *token, *name;
    } channels[CALIBRATION_MAX_CAMERAS]; /* the rows of sensor.json */
    size_t channel_count;
};

static bool is_record(const struct entry *entry) {
    return entry_child(entry, "rotation") && entry_child(entry, "translation") &&
           (entry_child(entry, "sensor_token") || entry_child(entry, "camera_intrinsic"));
}

static bool add_row(struct table *table, struct calibration_file *file, struct entry *entry) {
    struct rm_task *task = file->entries.task;
    if (is_record(entry)) {
        if (!table->records &&
            !(table->records = rm_alloc(task, MAX_RECORDS, sizeof *table->records)))
            return false;
        if (table->count == MAX_RECORDS)
            return rm_fail(task, RM_TOO_LARGE, "the calibration has more than %d sensors",
                           MAX_RECORDS);
        table->records[table->count++] = (struct record){.file = file, .entry = entry};
    } else if (entry_child(entry, "channel") && entry_child(entry, "modality")) {
        if (table->channel_count == RM_COUNT(table->channels))
            return rm_fail(task, RM_TOO_LARGE, "the calibration has more than %zu channels",
                           RM_COUNT(table->channels));
        table->channels[table->channel_count++] =
            (struct channel){entry_word(entry, "token"), entry_word(entry, "channel")};
        entry_understand(entry);
    }
    return true;
}

static void identify(const struct table *table, struct record *record) {
    const char *token = entry_word(record->entry, "sensor_token");
    record->sensor = record->entry->key[0] ? record->entry->key : token;
    for (size_t i = 0; i < table->channel_count; i++)
        if (!strcmp(table->channels[i].token, token))
            record->sensor = table->channels[i].name;
    record->is_camera = entry_value(entry_child(record->entry, "camera_intrinsic")).count;
    record->is_lidar = !record->is_camera && strcasestr(record->sensor, "lidar");
}

static void list_sensors(const struct table *table, bool cameras, struct calibration_names *names) {
    names->count = 0;
    for (size_t i = 0; i < table->count; i++)
        if (table->records[i].is_camera == cameras)
            calibration_add_name(names, table->records[i].sensor);
}

static const struct record *with_token(const struct table *table, const char *token) {
    for (size_t i = 0; token && token[0] && i < table->count; i++)
        if (!strcasecmp(entry_word(table->records[i].entry, "token"), token))
            return &table->records[i];
    return NULL;
}

/* A table has a record of each sensor for each scene. Gives how many this sensor has, and sets
 * `found` to the one at that place among them, if there is one. */
static size_t find_scenes(const struct table *table, const char *sensor, size_t place,
                          const struct record **found) {
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++)
        if (!strcasecmp(table->records[i].sensor, sensor) && count++ == place)
            *found = &table->records[i];
    return count;
}

static size_t place_of(const struct table *table, const struct record *record) {
    size_t place = 0;
    for (const struct record *earlier = table->records; earlier < record; earlier++)
        place += !strcasecmp(earlier->sensor, record->sensor);
    return place;
}

/* Leaves `camera` NULL if the table has none. */
static bool choose_camera(const struct table *table, const struct record **camera) {
    struct calibration *calibration = table->calibration;
    struct calibration_names names;
    const struct record *named = with_token(table, calibration->select);
    if (named && named->is_camera) {
        *camera = named;
        return calibration->has_matched = true;
    }
    list_sensors(table, true, &names);
    size_t usual = 0, chosen;
    for (size_t i = 0; i < names.count; i++)
        usual = strcasecmp(names.names[i], "CAM_FRONT") ? usual : i;
    if (!names.count || !calibration_choose(calibration, &names, usual, &chosen))
        return rm_ok(&calibration->job->task);
    size_t scenes = find_scenes(table, names.names[chosen], 0, camera);
    if (scenes > 1)
        calibration_warn(calibration,
                         rm_format(&calibration->job->task,
                                   "the calibration has %zu records of %s, and the first was used; "
                                   "select also takes the calibrated_sensor_token of a photo",
                                   scenes, names.names[chosen]));
    return true;
}

static double height_of(const struct record *record) {
    return entry_value(entry_child(record->entry, "translation")).numbers[2];
}

/* LIDAR_TOP, or else the highest lidar. With no channels, radars and lidars look alike. */
static const char *usual_lidar(const struct table *table) {
    const struct record *best = NULL;
    struct calibration_names others;
    for (const struct record *record = table->records; record < table->records + table->count;
         record++) {
        if (!strcasecmp(record->sensor, "LIDAR_TOP"))
            return record->sensor;
        if (!record->is_camera &&
            (!best || record->is_lidar > best->is_lidar ||
             (record->is_lidar == best->is_lidar && height_of(record) > height_of(best))))
            best = record;
    }
    list_sensors(table, false, &others);
    if (best && others.count > 1)
        calibration_warn(table->calibration,
                         rm_format(&table->calibration->job->task,
                                   "the points were taken to be from the highest sensor, %s; "
                                   "source_frame names another, and sensor.json gives their names",
                                   best->sensor));
    return best ? best->sensor : NULL;
}

/* The record of that sensor from the camera's own scene. */
static bool find_source(const struct table *table, const struct record *camera, const char *sensor,
                        const struct record **source) {
    struct calibration *calibration = table->calibration;
    if ((*source = with_token(table, sensor)))
        return true;
    size_t count = find_scenes(table, sensor, 0, source);
    if (!count) {
        struct calibration_names names;
        list_sensors(table, false, &names);
        calibration_add_name(&names, "vehicle");
        return calibration_refuse_name(calibration, "source_frame", sensor, &names);
    }
    if (count > 1 && count != find_scenes(table, camera->sensor, SIZE_MAX, NULL))
        return rm_fail_param(&calibration->job->task, "source_frame",
                             "the calibration has %zu records of %.80s, which do not pair with the "
                             "camera's; set source_frame to the scan's calibrated_sensor_token",
                             count, sensor);
    find_scenes(table, sensor, place_of(table, camera), source);
    return true;
}

static bool read_pose(const struct table *table, const struct record *record,
                      struct rm_mat4 *pose) {
    return vehicle_read_pose(table->calibration, record->entry,
                             entry_child(record->entry, "translation"),
                             entry_child(record->entry, "rotation"), pose);
}

static bool mount(const struct table *table, const struct record *camera) {
    struct calibration *calibration = table->calibration;
    if (!calibration->source_frame && !calibration->wants_extrinsic)
        return true;
    const char *sensor = calibration->source_frame ? calibration->source_frame : usual_lidar(table);
    calibration->advice = "send the lidar's record too, or set source_frame to vehicle if the "
                          "points are in the vehicle's frame";
    if (!sensor)
        return true;
    struct rm_mat4 vehicle_from_camera, vehicle_from_source = rm_mat4_identity();
    const struct record *source = NULL;
    if (strcasecmp(sensor, "vehicle") != 0 && !(find_source(table, camera, sensor, &source) &&
                                                read_pose(table, source, &vehicle_from_source)))
        return false;
    return read_pose(table, camera, &vehicle_from_camera) &&
           vehicle_mount(calibration, camera->file, entry_child(camera->entry, "rotation"),
                         &vehicle_from_camera, &vehicle_from_source);
}

static bool take_camera(const struct table *table) {
    const struct record *camera = NULL;
    for (size_t i = 0; i < table->count; i++)
        identify(table, &table->records[i]);
    if (!choose_camera(table, &camera))
        return false;
    for (size_t i = 0; i < table->count; i++)
        if (&table->records[i] != camera)
            entry_understand(table->records[i].entry);
    if (!camera)
        return true;
    for (const char *const *key = API_CHOICES("sensor_token", "translation", "rotation"); *key;
         key++)
        entry_understand(entry_child(camera->entry, *key));
    struct entry *distortion = entry_child(camera->entry, "camera_distortion");
    size_t coefficients = RM_MIN(entry_value(distortion).count, RM_SENSOR_COEFFICIENTS);
    return calibration_take(camera->file, CALIBRATION_K,
                            entry_child(camera->entry, "camera_intrinsic"), 9) &&
           calibration_take(camera->file, CALIBRATION_DISTORTION, distortion, coefficients) &&
           mount(table, camera);
}

bool nuscenes_interpret(struct calibration *calibration) {
    struct table table = {.calibration = calibration};
    bool read = true;
    for (size_t i = 0; read && i < calibration->file_count; i++) {
        struct calibration_file *file = &calibration->files[i];
        read = add_row(&table, file, &file->entries.root);
        EACH_CHILD(entry, &file->entries.root) {
            read = read && add_row(&table, file, entry);
        }
    }
    read = read && take_camera(&table);
    rm_free(&calibration->job->task, table.records);
    return read;
}
