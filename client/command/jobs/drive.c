#include "client/command/common/options.h"
#include "client/command/jobs/kitti.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { BATCH_SWEEPS = 16, MOST_WARNINGS = 5, MOST_FRAMES = 1000000 };
#define MAP_FORMATS "ply, pcd, las, safetensors, json"

static bool whole_option(struct session *session, const char *name, double least, double most,
                         double *value) {
    const char *text = option(session, name);
    return !text ||
           (parse_numbers(text, value, 1) && *value >= least && *value <= most &&
            *value == floor(*value)) ||
           fail(session, EXIT_USAGE, "--%s takes a whole number from %.0f to %.0f, not '%s'", name,
                least, most, text);
}

static bool read_folder(struct session *session, struct kitti_drive *drive) {
    const char *folder = session->arguments[0], *poses = option(session, "poses");
    double camera = 2, most = MOST_FRAMES;
    if (!whole_option(session, "camera", 0, 3, &camera) ||
        !whole_option(session, "frames", 1, most, &most) ||
        !read_kitti(session, folder,
                    (struct kitti_choice){(int)camera, (size_t)most, !poses, poses}, drive))
        return false;
    return drive->has_poses ||
           fail(session, EXIT_INPUT,
                "%s has no poses (oxts, or poses/NN.txt beside sequences); give --poses FILE, with "
                "a 3x4 world_from_lidar on each line",
                folder);
}

/* Moves the parameters that say how to read a cloud to a new object. */
static json_t *take_cloud_params(struct session *session) {
    static const char *const keys[] = {"layout", "intensity_field", "time_field", "time_scale",
                                       "point_times"};
    json_t *taken = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_object_set(taken, keys[i], json_object_get(session->params, keys[i]));
        json_object_del(session->params, keys[i]);
    }
    return taken;
}

/* Sends the sweeps of frames `first` on, or their photos. */
static bool send_batch(struct session *session, const char *path, const struct kitti_drive *drive,
                       size_t first, json_t *params, bool photos) {
    struct call call = {"POST", format(session, "%s/%s", path, photos ? "photos" : "sweeps"),
                        .params = params};
    json_t *times = json_array(), *poses = json_array();
    json_object_set_new(params, "timestamps", times);
    for (size_t i = first; i < drive->count && i < first + BATCH_SWEEPS; i++) {
        const struct kitti_frame *frame = &drive->frames[i];
        const char *file = photos ? frame->photo : frame->points;
        if (!file || !add_file(session, &call.inputs, photos ? "photo" : "points", file))
            continue;
        json_array_append_new(times, json_real(frame->time));
        json_array_append_new(poses,
                              list_of(frame->world_from_lidar, COUNT(frame->world_from_lidar)));
    }
    if (!photos) {
        json_object_set(params, "world_from_lidar", poses);
        json_object_set_new(params, "index", json_integer((json_int_t)first));
    }
    json_decref(poses);
    call.subject = format(session, "the %s from %s on", photos ? "photos" : "sweeps",
                          drive->frames[first].name);
    return !session->exit_code && (!call.inputs.count || ask(session, call, NULL));
}

static bool store_drive(struct session *session, const char *path, const struct kitti_drive *drive,
                        bool with_photos) {
    note(session, "%zu sweeps, %s layout", drive->count, drive->layout);
    if (drive->turn_seconds > 0) {
        set_default(session->creation, "spin", json_string("clockwise"));
        set_default(session->creation, "sweep_duration", json_real(drive->turn_seconds));
    }
    json_t *sweep_params = take_cloud_params(session), *photo_params = json_object();
    if (has_suffix(drive->frames->points, ".pcd.bin"))
        set_default(sweep_params, "layout", json_string("nuscenes"));
    bool done = ask(session, (struct call){"PUT", path, .params = session->creation}, NULL);
    for (size_t first = 0; done && first < drive->count; first += BATCH_SWEEPS) {
        progress_part(session, "storing", first, drive->count, 0.4);
        done = send_batch(session, path, drive, first, sweep_params, false) &&
               (!with_photos || send_batch(session, path, drive, first, photo_params, true));
    }
    json_decref(sweep_params);
    json_decref(photo_params);
    return done;
}

/* The files of --calibration, else the folder's own, unless the parameters name a camera. */
static bool add_calibration(struct session *session, const struct kitti_drive *drive,
                            struct inputs *inputs) {
    if (!add_option_files(session, inputs, "calibration"))
        return false;
    if (!inputs->count && !json_object_get(session->params, "rig"))
        *inputs = drive->calibration;
    if (inputs->count && (!option(session, "calibration") || option(session, "camera")))
        set_default(session->params, "select",
                    json_string(drive->select ? drive->select
                                              : format(session, "P%s", option(session, "camera"))));
    return true;
}

static bool has_camera(const struct session *session, const struct inputs *calibration) {
    static const char *const keys[] = {"rig", "camera", "cameras", "K"};
    bool has = calibration->count;
    for (size_t i = 0; i < COUNT(keys); i++)
        has |= json_object_get(session->params, keys[i]) != NULL;
    return has;
}

/* Some calibrations lack the image's size, which a photo then gives. */
static bool add_first_photo(struct session *session, const struct kitti_drive *drive,
                            struct inputs *inputs) {
    return !inputs->count || !drive->count || !drive->frames->photo ||
           add_file(session, inputs, "photo", drive->frames->photo);
}

static bool save_map(struct session *session, const char *path, const struct kitti_drive *drive,
                     struct inputs calibration) {
    struct call call = {"POST", format(session, "%s/map", path), .inputs = calibration};
    if (drive->count && !drive->frames->photo && !option(session, "calibration")) {
        call.inputs.count = 0;
        json_object_del(session->params, "select");
    }
    progress_step(session, "mapping", 0, 0);
    return add_first_photo(session, drive, &call.inputs) &&
           fetch_result(session, call, "vertices", NULL);
}

/* Asks for no image, but with a photo, so that no frame needs one. `sweeps` gets the drive's number
 * of them. A warning would come again with a frame. */
static bool settle_size(struct session *session, struct call call, const struct kitti_drive *drive,
                        double *sweeps) {
    struct raymill_result result = {0};
    json_object_set_new(session->params, "format", json_string("json"));
    bool done = add_first_photo(session, drive, &call.inputs) && perform(session, &call, &result);
    json_t *summary = done ? json_loads(result.summary, 0, NULL) : NULL;
    raymill_result_free(&result);
    *sweeps = json_number_value(json_object_get(summary, "sweeps"));
    const json_t *camera = json_object_get(summary, "camera");
    if (camera) {
        set_default(session->params, "width", json_incref(json_object_get(camera, "width")));
        set_default(session->params, "height", json_incref(json_object_get(camera, "height")));
    }
    json_decref(summary);
    return done;
}

/* Frames share their warnings' causes, so each text is shown once, and only the first few. `shown`
 * has them as its keys. */
static void show_warnings(struct session *session, const char *answer, json_t *shown) {
    json_t *summary = json_loads(answer ? answer : "{}", 0, NULL);
    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (text && !json_object_get(shown, text) &&
            !json_object_set_new(shown, text, json_true()) &&
            json_object_size(shown) <= MOST_WARNINGS)
            warn(session, "%s", text);
    }
    json_decref(summary);
}

static bool save_frame(struct session *session, struct call call, const char *file, json_t *shown) {
    struct raymill_result result = {0};
    if (!open_output(session, file))
        return false;
    call.output = session->output;
    bool done = perform(session, &call, &result) && finish_output(session, file);
    if (done)
        show_warnings(session, result.summary, shown);
    raymill_result_free(&result);
    return done;
}

static bool save_frames(struct session *session, const char *path, const struct kitti_drive *drive,
                        struct inputs calibration) {
    const char *folder = option(session, "output");
    const char *container = output_format(session) ? output_format(session) : "png";
    struct call call = {"POST", format(session, "%s/depth", path), session->params,
                        .inputs = calibration};
    double held, most = MOST_FRAMES;
    if (!whole_option(session, "frames", 1, most, &most) ||
        !settle_size(session, call, drive, &held))
        return false;
    size_t count = drive->count ? drive->count : (size_t)fmin(held, most);
    json_object_set_new(session->params, "format", json_string(container));
    json_t *shown = json_object();
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        progress_step(session, "projecting", i, count);
        json_object_set_new(session->params, "sweeps", json_integer((json_int_t)i));
        const char *name = drive->count ? drive->frames[i].name : format(session, "%010zu", i);
        done =
            save_frame(session, call, format(session, "%s/%s.%s", folder, name, container), shown);
    }
    if (done && json_object_size(shown) > MOST_WARNINGS)
        warn(session, "later frames gave %zu more warnings",
             json_object_size(shown) - MOST_WARNINGS);
    json_decref(shown);
    if (!done)
        return false;
    note(session, "wrote %zu images to %s", count, folder);
    if (option(session, "json")) {
        json_t *summary = json_pack("{s:I}", "frames", (json_int_t)count);
        print_object(session, summary);
        json_decref(summary);
    }
    return true;
}

/* An image is named after its sweep, as the photos are, so it must not go among the inputs. */
static bool prepare_folder(struct session *session, const struct kitti_drive *drive) {
    const char *folder = option(session, "output"), *container = output_format(session);
    const char *outputs = option(session, "outputs");
    if (outputs && strchr(outputs, ','))
        return fail(session, EXIT_USAGE,
                    "a folder gets one image a frame; give --outputs one name, not '%s'", outputs);
    if (sweep_ending(folder) ||
        (container && (!option(session, "format") ||
                       !strstr(" png npy tiff ", format(session, " %s ", container)))))
        return fail(session, EXIT_USAGE,
                    "cannot write %s: give a folder, for an image a frame (--format png, npy or "
                    "tiff), or a map's file (" MAP_FORMATS ")",
                    folder);
    for (size_t i = 0; i < drive->count; i++) {
        const struct kitti_frame *frame = &drive->frames[i];
        const char *file =
            format(session, "%s/%s.%s", folder, frame->name, container ? container : "png");
        if (same_file(file, frame->points) || (frame->photo && same_file(file, frame->photo)))
            return fail(session, EXIT_USAGE, "%s is an input; write to another folder", file);
    }
    struct stat status;
    return !mkdir(folder, 0777) ||
           (errno == EEXIST && !stat(folder, &status) && S_ISDIR(status.st_mode)) ||
           fail(session, EXIT_INPUT, "cannot make the folder %s: %s", folder, strerror(errno));
}

static bool run_drive(struct session *session) {
    const char *path = task_resource(session, "drives"), *container = output_format(session);
    struct kitti_drive drive = {0};
    struct inputs calibration = {0};
    if (!path || (session->argument_count && !read_folder(session, &drive)) ||
        !add_calibration(session, &drive, &calibration))
        return false;
    if (!option(session, "output") && option(session, "name") && drive.count)
        return store_drive(session, path, &drive, true);
    if (!option(session, "output") ||
        (container && strstr(", " MAP_FORMATS ",", format(session, " %s,", container))))
        return prepare_result(session, MAP_FORMATS ", or a folder") &&
               (!drive.count || store_drive(session, path, &drive, true)) &&
               save_map(session, path, &drive, calibration);
    if (!has_camera(session, &calibration))
        return fail(session, EXIT_INPUT,
                    "the camera is unknown; give --calibration FILE or --rig NAME");
    const char *outputs = option(session, "outputs");
    bool with_photos = option(session, "name") || (outputs && strstr(outputs, "overlay"));
    return prepare_folder(session, &drive) &&
           (!drive.count || store_drive(session, path, &drive, with_photos)) &&
           save_frames(session, path, &drive, calibration);
}

const struct command drive_command = {
    "drive",
    "FOLDER -o FOLDER|FILE",
    "Turn a lidar drive into a depth image for each frame, or a coloured map",
    "FOLDER is a drive of KITTI's raw data (..._sync), a sequence of its odometry set, or a "
    "folder\n"
    "of clouds with --poses. An output folder gets KITTI's 16-bit depth PNGs, named as the sweeps\n"
    "are. A .ply, .pcd or .las file is the map.\n\n"
    "  raymill drive 2011_09_26/2011_09_26_drive_0009_sync -o depth\n"
    "  raymill drive sequences/04 --colored-only --voxel-size 0.05 -o map.las\n"
    "  raymill drive scans --poses poses.txt --calibration camera.yaml -o depth\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"camera", "NUMBER", .help = "KITTI's camera, 0 to 3 (2)"},
            {"calibration", "FILE", .help = "instead of the folder's own"},
            {"rig", "NAME", "or a rig on the server", TO_PARAMS, .key = "rig"},
            {"poses", "FILE", .help = "a 3x4 world_from_lidar a line, instead of the folder's own"},
            {"frames", "COUNT", .help = "only the first so many"},
            {"before", "COUNT", "earlier sweeps to use for each (5)", TO_PARAMS, .key = "before"},
            {"after", "COUNT", "and later ones (5)", TO_PARAMS, .key = "after"},
            {"occlusion", NULL, "also remove hidden points of a frame's own sweep", TO_PARAMS,
             .key = "occlusion"},
            {"outputs", "NAME", "depth, dense_depth or overlay", TO_PARAMS, .key = "outputs"},
            {"voxel-size", "METRES", "thin a map to a point a voxel", TO_PARAMS,
             .key = "voxel_size"},
            {"colored-only", NULL, "leave out of a map what no photo shows", TO_PARAMS,
             .key = "colored_only"},
            {0}},
        resource_options),
    0,
    1,
    true,
    run_drive,
};
