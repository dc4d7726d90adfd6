#include "client/command/common/options.h"
#include "client/command/jobs/recording.h"

#include <string.h>

enum { BATCH_FRAMES = 12 };

/* The server takes the camera's size from the first frame, or checks it against that. */
static bool set_camera(struct session *session, struct recording *recording) {
    double *k = recording->intrinsics;
    const char *given = option(session, "intrinsics");
    if (given && parse_numbers(given, k, 4) != 4)
        return fail(session, EXIT_USAGE, "--intrinsics takes fx,fy,cx,cy, not '%s'", given);
    if (!given && option(session, "calibration"))
        return true;
    if (!given && !recording->intrinsics_source)
        return fail(session, EXIT_INPUT,
                    "the camera of these frames is unknown; give --intrinsics fx,fy,cx,cy or "
                    "--calibration FILE");
    json_t *camera =
        json_pack("{s:o}", "K", list_of((double[]){k[0], 0, k[2], 0, k[1], k[3], 0, 0, 1}, 9));
    if (!given && recording->width)
        json_object_update_new(camera, json_pack("{s:i, s:i}", "width", (int)recording->width,
                                                 "height", (int)recording->height));
    set_default(session->creation, "camera", json_object());
    json_object_update_missing_new(json_object_get(session->creation, "camera"), camera);
    return true;
}

static bool create_scene(struct session *session, const char *scene, struct recording *recording) {
    set_default(session->creation, "depth_scale", json_real(recording->depth_scale));
    if (!option(session, "name"))
        set_default(session->creation, "durable", json_false());
    struct call call = {"PUT", scene, .params = session->creation};
    if (!set_camera(session, recording) ||
        !add_file(session, &call.inputs, "depth", recording->frames->depth) ||
        !add_option_files(session, &call.inputs, "calibration") || !ask(session, call, NULL))
        return false;
    const double *k = recording->intrinsics;
    const char *source = option(session, "intrinsics")    ? "--intrinsics"
                         : option(session, "calibration") ? NULL
                                                          : recording->intrinsics_source;
    note(session, "%zu frames, %s layout, %g units a metre; %s", recording->count,
         recording->layout, json_number_value(json_object_get(session->creation, "depth_scale")),
         source ? format(session, "fx,fy,cx,cy %g,%g,%g,%g from %s", k[0], k[1], k[2], k[3], source)
                : "the camera from --calibration");
    return true;
}

static bool limit_frames(struct session *session, struct recording *recording) {
    const char *text = option(session, "frames");
    double most = (double)recording->count;
    if (text && (!parse_numbers(text, &most, 1) || most < 1))
        return fail(session, EXIT_USAGE, "--frames takes a count, not '%s'", text);
    if (most < (double)recording->count)
        recording->count = (size_t)most;
    struct inputs checked = {0};
    for (struct frame *frame = recording->frames; frame < recording->frames + recording->count;
         frame++) {
        if (option(session, "no-color"))
            frame->color = NULL;
        if (!add_file(session, &checked, "depth", frame->depth) ||
            (frame->color && !add_file(session, &checked, "color", frame->color)))
            return false;
    }
    return true;
}

/* In one request, all frames have a colour picture or none has. */
static size_t batch_size(const struct recording *recording, size_t first) {
    size_t count = 1;
    while (count < BATCH_FRAMES && first + count < recording->count &&
           !recording->frames[first + count].color == !recording->frames[first].color)
        count++;
    return count;
}

/* Stamped poses go with their times, and the server interpolates them. */
static void add_poses(json_t *params, const struct frame *frames, size_t count) {
    json_t *poses = json_array(), *times = json_array();
    const double *last = NULL;
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        if (frame->pose)
            json_array_append_new(poses, list_of(frame->pose, 16));
        for (size_t i = 0; i < COUNT(frame->stamped) && frame->stamped[i]; i++) {
            if (last && frame->stamped[i] <= last) /* they are rows of one table, in order */
                continue;
            last = frame->stamped[i];
            json_array_append_new(times, json_real(last[0]));
            json_array_append_new(poses, list_of(last + 1, 7));
        }
    }
    if (json_array_size(poses))
        json_object_set(params, "world_from_camera", poses);
    if (json_array_size(times))
        json_object_set(params, "pose_times", times);
    json_decref(poses);
    json_decref(times);
}

/* Appends the server's record of each frame to `outcomes`. */
static bool send_batch(struct session *session, const char *scene, const struct frame *frames,
                       size_t count, json_t *outcomes) {
    json_t *params =
        json_pack("{s:I, s:[]}", "index", (json_int_t)json_array_size(outcomes), "timestamps");
    add_poses(params, frames, count);
    struct call call = {"POST", format(session, "%s/frames", scene), .params = params};
    bool done = true;
    for (const struct frame *frame = frames; done && frame < frames + count; frame++) {
        json_array_append_new(json_object_get(params, "timestamps"), json_real(frame->timestamp));
        done = add_file(session, &call.inputs, "depth", frame->depth) &&
               (!frame->color || add_file(session, &call.inputs, "color", frame->color));
    }
    json_t *answer = NULL;
    done = done && ask(session, call, &answer);
    json_array_extend(outcomes, json_object_get(answer, "frames"));
    json_decref(answer);
    json_decref(params);
    return done;
}

static bool send_frames(struct session *session, const char *scene,
                        const struct recording *recording, json_t *report) {
    json_t *outcomes = json_array();
    json_object_set_new(report, "trajectory", outcomes);
    for (size_t first = 0, count; first < recording->count; first += count) {
        count = batch_size(recording, first);
        progress_part(session, "fusing", first, recording->count, 0.9);
        if (!send_batch(session, scene, recording->frames + first, count, outcomes))
            return false;
    }
    size_t lost = 0;
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        const char *status =
            json_string_value(json_object_get(json_array_get(outcomes, i), "status"));
        lost += status && !strcmp(status, "lost");
    }
    json_object_set_new(report, "lost_frames", json_integer((json_int_t)lost));
    /* The first usable frame is never lost: it needs no tracking. */
    if (lost && lost + 1 >= recording->count)
        return fail(session, EXIT_INPUT,
                    "no frame could be tracked; check --depth-scale and "
                    "--intrinsics, or use the recording's poses with --poses");
    if (lost)
        warn(session, "tracking was lost on %zu of %zu frames, which the mesh lacks", lost,
             recording->count);
    return true;
}

static bool build_scene(struct session *session, const char *scene, json_t *report) {
    struct recording recording;
    return read_recording(session, session->arguments[0], option(session, "poses"), &recording) &&
           limit_frames(session, &recording) && create_scene(session, scene, &recording) &&
           send_frames(session, scene, &recording, report);
}

static bool save_trajectory(struct session *session, const char *scene, const char *path) {
    if (!open_output(session, path))
        return false;
    json_t *params = json_pack("{s:s}", "format", has_suffix(path, ".json") ? "json" : "tum");
    struct call call = {"GET", format(session, "%s/trajectory", scene), params,
                        .output = session->output};
    bool done = ask(session, call, NULL) && close_output(session, path);
    json_decref(params);
    return done;
}

static bool save_model(struct session *session, const char *scene, json_t *report) {
    bool picture = session->output && !strcmp(output_format(session), "png");
    if (picture)
        set_default(session->params, "outputs", json_string("shaded"));
    progress_step(session, picture ? "rendering" : "meshing", 0, 0);
    struct call call = {picture ? "POST" : "GET",
                        .path = format(session, "%s/%s", scene, picture ? "render" : "mesh")};
    return fetch_result(session, call, "vertices", report);
}

static bool run_fuse(struct session *session) {
    const char *scene = task_resource(session, "scenes"), *path = option(session, "trajectory");
    /* Tried now, so that a wrong path does not cost the whole run. */
    if (!scene || (path && !open_output(session, path)))
        return false;
    discard_output(session);
    json_t *report = json_object();
    bool done = prepare_result(session, "ply, png, safetensors, json") &&
                (!session->argument_count || build_scene(session, scene, report)) &&
                save_model(session, scene, report) &&
                (!path || save_trajectory(session, scene, path));
    json_decref(report);
    return done;
}

const struct command fuse_command = {
    "fuse",
    "FOLDER -o FILE",
    "Track a depth camera and fuse its frames into a mesh",
    "FOLDER is in the TUM layout (depth.txt, rgb.txt, groundtruth.txt) or that of 7-Scenes\n"
    "(frame-000000.depth.png, .color.png, .pose.txt), or holds depth images in millimetres.\n"
    "Intrinsics come from camera-intrinsics.txt, else the data set. A PNG is the last view.\n\n"
    "  raymill fuse rgbd_dataset_freiburg1_xyz -o mesh.ply --trajectory path.txt\n"
    "  raymill fuse chess/seq-01 --poses --voxel-size 0.02 -o mesh.ply\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"trajectory", "FILE", .help = "also write the camera's path, as TUM text or .json"},
            {"intrinsics", "FX,FY,CX,CY", .help = "in pixels"},
            {"calibration", "FILE", .help = "or the camera's calibration file"},
            {"depth-scale", "UNITS", "a metre (TUM 5000, else 1000)", TO_CREATION,
             .key = "depth_scale"},
            {"voxel-size", "METRES", "the model's resolution (0.01)", TO_CREATION,
             .key = "voxel_size"},
            {"max-depth", "METRES", "ignore farther readings (4)", TO_CREATION, .key = "max_depth"},
            {"poses", NULL, .help = "use the recording's poses instead of tracking"},
            {"frames", "COUNT", .help = "only the first so many"},
            {"no-color", NULL, .help = "leave the colour pictures out"},
            {0}},
        resource_options),
    0,
    1,
    true,
    run_fuse,
};
