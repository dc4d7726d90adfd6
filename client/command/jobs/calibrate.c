#include "client/command/common/options.h"
#include "client/command/jobs/kitti.h"

#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_FRAMES = 10, MOST_FRAMES = 64, KITTI_CAMERA = 2 };

struct frames {
    struct inputs sweeps, photos;
};

static bool is_photo(const char *path) {
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".tif", ".tiff"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (has_suffix(path, endings[i]))
            return true;
    return false;
}

static bool is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool is_kitti(struct session *session, const char *folder) {
    return is_folder(format(session, "%s/velodyne", folder)) ||
           is_folder(format(session, "%s/velodyne_points", folder));
}

/* The photos must be those of the camera that `select` takes from the calibration. */
static int kitti_camera(const struct session *session) {
    const char *name = json_string_value(json_object_get(session->params, "select"));
    bool is_kittis = name && !fnmatch("P[0-3]", name, FNM_CASEFOLD);
    return is_kittis ? name[1] - '0' : KITTI_CAMERA;
}

/* The folder's own calibration is the start, unless the options give another. */
static bool find_in_kitti(struct session *session, struct frames *frames, struct inputs *inputs) {
    struct kitti_drive drive;
    struct kitti_choice choice = {.camera = kitti_camera(session), .most_frames = SIZE_MAX};
    if (!read_kitti(session, session->arguments[0], choice, &drive))
        return false;
    for (size_t i = 0; i < drive.count; i++)
        if (drive.frames[i].photo &&
            (!add_file(session, &frames->sweeps, "points", drive.frames[i].points) ||
             !add_file(session, &frames->photos, "photo", drive.frames[i].photo)))
            return false;
    if (drive.calibration.count && !option(session, "calibration") && !option(session, "rig")) {
        *inputs = drive.calibration;
        set_default(session->params, "select", json_string(drive.select));
    }
    return true;
}

/* Beside files that are sweeps by their endings, a folder's others are poses, times or notes. */
static bool find_in_argument(struct session *session, const char *argument, struct frames *frames) {
    struct inputs files = {0};
    if (!add_file_or_folder(session, &files, NULL, argument))
        return false;
    bool has_sweeps = false;
    for (size_t i = 0; i < files.count; i++)
        has_sweeps |= sweep_ending(files.items[i].path) != NULL;
    for (size_t i = 0; i < files.count && !session->exit_code; i++) {
        const char *path = files.items[i].path;
        if (is_photo(path))
            add_file(session, &frames->photos, "photo", path);
        else if (sweep_ending(path) || !has_sweeps)
            add_file(session, &frames->sweeps, "points", path);
    }
    return !session->exit_code;
}

static bool find_in_arguments(struct session *session, struct frames *frames) {
    for (size_t i = 0; i < session->argument_count; i++)
        if (!find_in_argument(session, session->arguments[i], frames))
            return false;
    const json_t *photos = json_object_get(session->given, "photo");
    for (size_t i = 0; i < json_array_size(photos); i++)
        if (!add_file_or_folder(session, &frames->photos, "photo",
                                json_string_value(json_array_get(photos, i))))
            return false;
    return true;
}

static bool add_frames(struct session *session, struct inputs *inputs) {
    struct frames frames = {0};
    bool is_drive = session->argument_count == 1 && is_kitti(session, session->arguments[0]);
    if (!(is_drive ? find_in_kitti(session, &frames, inputs) : find_in_arguments(session, &frames)))
        return false;
    size_t count = frames.sweeps.count;
    if (!count || count != frames.photos.count)
        return fail(session, EXIT_USAGE,
                    "there are %zu scans and %zu photos; give a photo for each scan, in the same "
                    "order. Files that are not PNG, JPEG or TIFF count as scans",
                    count, frames.photos.count);
    double wanted = is_folder(session->arguments[0]) ? DEFAULT_FRAMES : MOST_FRAMES;
    if (option(session, "frames") && (!parse_numbers(option(session, "frames"), &wanted, 1) ||
                                      !(wanted >= 1 && wanted <= MOST_FRAMES)))
        return fail(session, EXIT_USAGE, "--frames takes a count from 1 to %d", MOST_FRAMES);
    size_t used = (size_t)wanted < count ? (size_t)wanted : count;
    if (used < count)
        note(session, "using %zu of the %zu frames, evenly spread", used, count);
    const char *camera = option(session, "camera-name");
    const char *part = camera ? format(session, "photo.%s", camera) : "photo";
    for (size_t i = 0; i < used; i++) {
        size_t frame = (2 * i + 1) * count / (2 * used);
        if (!add_file(session, inputs, "points", frames.sweeps.items[frame].path) ||
            !add_file(session, inputs, part, frames.photos.items[frame].path))
            return false;
    }
    if (has_suffix(frames.sweeps.items->path, ".pcd.bin"))
        set_default(session->params, "layout", json_string("nuscenes"));
    return true;
}

static bool prepare_call(struct session *session, struct call *call) {
    const char *rig = option(session, "rig"), *drive = option(session, "drive");
    if (!drive == !session->argument_count)
        return fail(session, EXIT_USAGE, "give either scans and photos, or --drive NAME");
    const char *owner = drive ? resource_path(session, "drives", drive)
                        : rig ? resource_path(session, "rigs", rig)
                              : "/v1/lidar";
    if (!owner)
        return false;
    call->path = format(session, "%s/calibrate", owner);
    if (drive && rig)
        set_default(session->params, "rig", json_string(rig));
    if (drive && option(session, "camera-name"))
        set_default(session->params, "camera_name", json_string(option(session, "camera-name")));
    if (drive && option(session, "frames"))
        set_default(session->params, "frames", value_of(option(session, "frames")));
    if (option(session, "check-only"))
        set_default(session->params, "check_only", json_true());
    return (drive || add_frames(session, &call->inputs)) &&
           add_option_files(session, &call->inputs, "calibration");
}

/* A poor result must not replace a calibration that may be right. */
static bool save_calibration(struct session *session, const json_t *found) {
    const char *path = option(session, "save");
    if (!path || !json_is_true(json_object_get(found, "converged")))
        return true;
    if (!open_output(session, path))
        return false;
    json_dumpf(json_object_get(found, "camera"), session->output, JSON_INDENT(2));
    fputc('\n', session->output);
    return close_output(session, path);
}

static bool run_calibrate(struct session *session) {
    struct call call = {"POST", .long_running = true};
    if (!prepare_call(session, &call) ||
        (option(session, "output") && !prepare_result(session, "json, png")))
        return false;
    progress_step(session, "calibrating", 0, 0);
    json_t *found = fetch_estimate(session, call, print_calibration);
    bool done = found && save_calibration(session, found);
    if (done && !json_is_true(json_object_get(found, "converged")))
        done = fail(session, EXIT_INPUT, "the calibration is %s%s: %s",
                    json_string_value(json_object_get(found, "verdict")),
                    option(session, "save") ? ", so it was not saved" : "",
                    in_own_words(session, json_string_value(json_array_get(
                                              json_object_get(found, "reasons"), 0))));
    json_decref(found);
    return done;
}

const struct command calibrate_command = {
    "calibrate",
    "SCAN... PHOTO... --calibration FILE [-o FILE] [--save FILE]",
    "Find or check a camera's extrinsic from scans and photos",
    "Scans and photos are paired in order, and a folder stands for its files. A KITTI raw or\n"
    "odometry folder has both, and its calibration. The search starts from the extrinsic that\n"
    "is given. -o takes a .json for the answer, or a .png for overlays before and after.\n"
    "The exit code is 1 unless the verdict is good.\n\n"
    "  raymill calibrate scans/ photos/ --calibration rough.yaml --save camera.json -o check.png\n"
    "  raymill calibrate --drive monday --rig car --camera-name front --check-only\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"calibration", "FILE", .help = "the camera's intrinsics, and its rough extrinsic"},
            {"photo", "FILE", .help = "a photo or a folder of them, whatever their endings"},
            {"rig", "NAME", .help = "instead of a calibration, a rig on the server"},
            {"drive", "NAME", .help = "instead of scans and photos, a drive on the server"},
            {"camera-name", "NAME", .help = "which of a rig's cameras took the photos"},
            {"camera-from-lidar", "POSE", "12 or 16 numbers, or tx,ty,tz,qx,qy,qz,qw", TO_PARAMS,
             .key = "camera_from_lidar"},
            {"lidar-from-camera", "POSE", "or its inverse", TO_PARAMS, .key = "lidar_from_camera"},
            {"select", "NAME", "the camera in a file or a KITTI folder, such as P3", TO_PARAMS,
             .key = "select"},
            {"layout", "NAME", "of bare records: kitti or nuscenes", TO_PARAMS, .key = "layout"},
            {"frames", "COUNT", .help = "use this many, evenly spread (10 of a folder or a drive)"},
            {"check-only", NULL, .help = "only say whether the given extrinsic still holds"},
            {"search-degrees", "DEGREES", "how far the start may be turned (5)", TO_PARAMS,
             .key = "search_degrees"},
            {"search-m", "METRES", "how far the start may be shifted (0.2)", TO_PARAMS,
             .key = "search_m"},
            {"save", "FILE", .help = "if the verdict is good, write a calibration file, as JSON"},
            {0}}),
    0,
    ANY_NUMBER,
    true,
    run_calibrate,
};
