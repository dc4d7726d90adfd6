#include "client/command/common/options.h"
#include "client/command/jobs/fuse.h"
#include "client/command/jobs/kitti.h"
#include "client/command/jobs/recording.h"

enum { BATCH_SCANS = 8, KITTI_COLOR_CAMERA = 2 };

/* A mesh that was written beside depth frames is no scan, and neither is a frame as .npy. */
bool holds_scans(struct session *session, const char *folder) {
    if (existing(session, folder, "/velodyne_points") || existing(session, folder, "/velodyne"))
        return true;
    size_t clouds = 0, pictures = 0;
    for (char **path = list_folder(session, folder, "*"); *path; path++) {
        clouds += sweep_ending(*path) && !has_suffix(*path, ".npy");
        pictures += has_suffix(*path, ".png") || has_suffix(*path, ".npy");
    }
    return clouds > 1 && clouds >= pictures && existing(session, folder, "/poses.txt") &&
           !existing(session, folder, "/depth") && !existing(session, folder, "/depth.txt");
}

/* The defaults suit a street. KITTI's lidar sees its own car within 2.5 m. */
static bool create_scene(struct session *session, const char *scene,
                         const struct kitti_drive *drive) {
    json_t *creation = session->creation;
    set_default(creation, "voxel_size", json_real(0.1));
    set_default(creation, "min_depth", json_real(drive->calibration.count ? 2.5 : 0.5));
    set_default(creation, "max_depth", json_real(40));
    set_default(creation, "lidar", json_object());
    if (drive->turn_seconds > 0) {
        json_t *lidar = json_object_get(creation, "lidar");
        set_default(lidar, "spin", json_string("clockwise"));
        set_default(lidar, "sweep_duration", json_real(drive->turn_seconds));
    }
    note(session, "%zu scans, %s layout; voxels of %g m, out to %g m", drive->count, drive->layout,
         json_number_value(json_object_get(creation, "voxel_size")),
         json_number_value(json_object_get(creation, "max_depth")));
    return ask(session, (struct call){"PUT", scene, .params = creation}, NULL);
}

/* Sets `color_camera` if the scans have photos. A projection reads the calibration files. */
static bool find_color_camera(struct session *session, const struct kitti_drive *drive,
                              json_t *params) {
    if (option(session, "no-color") || !drive->frames->photo)
        return true;
    if (option(session, "color-camera"))
        return !json_object_set_new(params, "color_camera",
                                    read_json_option(session, "color-camera"));
    struct call call = {"POST", "/v1/lidar/project", .inputs = {0}};
    if (!add_option_files(session, &call.inputs, "calibration"))
        return false;
    bool is_own = !call.inputs.count;
    if (is_own)
        call.inputs = drive->calibration;
    if (!call.inputs.count) {
        warn(session, "the photos' camera is unknown, so the mesh gets no colour; give "
                      "--calibration FILE");
        return true;
    }
    json_t *options =
        json_pack("{s:s, s:s*, s:O*}", "format", "json", "select", is_own ? drive->select : NULL,
                  "layout", json_object_get(params, "layout"));
    json_t *summary = NULL;
    call.params = options;
    bool done = add_file(session, &call.inputs, "points", drive->frames->points) &&
                add_file(session, &call.inputs, "photo", drive->frames->photo) &&
                ask(session, call, &summary);
    json_object_set(params, "color_camera", json_object_get(summary, "camera"));
    json_decref(summary);
    json_decref(options);
    return done;
}

/* In one request, all scans have a photo or none has. */
static size_t batch_end(const struct kitti_drive *drive, size_t first) {
    size_t end = first + 1;
    while (end < first + BATCH_SCANS && end < drive->count &&
           !drive->frames[end].photo == !drive->frames[first].photo)
        end++;
    return end;
}

/* The poses of the scans before and after give the lidar's motion at both ends. */
static bool send_batch(struct session *session, const char *scene, const struct kitti_drive *drive,
                       size_t first, size_t end, json_t *shared) {
    json_t *params = json_pack("{s:I, s:[], s:[], s:[]}", "index", (json_int_t)first, "timestamps",
                               "pose_times", "world_from_lidar");
    json_object_update(params, shared);
    if (!drive->frames[first].photo)
        json_object_del(params, "color_camera");
    struct call call = {"POST", format(session, "%s/frames", scene), .params = params};
    for (size_t i = first ? first - 1 : 0; i <= end && i < drive->count; i++) {
        const struct kitti_frame *frame = &drive->frames[i];
        json_array_append_new(json_object_get(params, "pose_times"), json_real(frame->time));
        json_array_append_new(json_object_get(params, "world_from_lidar"),
                              list_of(frame->world_from_lidar, COUNT(frame->world_from_lidar)));
        if (i < first || i == end)
            continue;
        json_array_append_new(json_object_get(params, "timestamps"), json_real(frame->time));
        if (add_file(session, &call.inputs, "points", frame->points) &&
            json_object_get(params, "color_camera"))
            add_file(session, &call.inputs, "color", frame->photo);
    }
    call.subject = format(session, "the scans from %s on", drive->frames[first].name);
    bool done = !session->exit_code && ask(session, call, NULL);
    json_decref(params);
    return done;
}

bool fuse_scans(struct session *session, const char *folder, size_t most, const char *scene) {
    /* The poses.txt beside a `velodyne` folder are a camera's. */
    const char *poses =
        existing(session, folder, "/velodyne") ? NULL : existing(session, folder, "/poses.txt");
    struct kitti_drive drive;
    if (!read_kitti(session, folder, (struct kitti_choice){KITTI_COLOR_CAMERA, most, !poses, poses},
                    &drive))
        return false;
    if (!drive.has_poses)
        return fail(session, EXIT_INPUT,
                    "%s has no poses (oxts, or poses/NN.txt beside sequences), and scans are not "
                    "tracked",
                    folder);
    json_t *shared = json_pack("{s:s*}", "layout",
                               has_suffix(drive.frames->points, ".pcd.bin") ? "nuscenes" : NULL);
    bool done = create_scene(session, scene, &drive) && find_color_camera(session, &drive, shared);
    for (size_t first = 0, end; done && first < drive.count; first = end) {
        progress_step(session, "fusing", first, drive.count);
        done = send_batch(session, scene, &drive, first, end = batch_end(&drive, first), shared);
    }
    json_decref(shared);
    return done;
}
