#include "client/command/jobs/fuse.h"
#include "client/command/common/options.h"
#include "client/command/jobs/recording.h"

#include <stdint.h>
#include <string.h>

enum { BATCH_FRAMES = 12 };
/* Metres. Few depth cameras see most of a frame nearer than this. */
#define NEAREST_USUAL_DEPTH 0.6

static json_t *json_camera(const struct intrinsics *k) {
    json_t *camera =
        json_pack("{s:o}", "K", list_of((double[]){k->fx, 0, k->cx, 0, k->fy, k->cy, 0, 0, 1}, 9));
    if (k->width != 0)
        json_object_update_new(camera,
                               json_pack("{s:f, s:f}", "width", k->width, "height", k->height));
    return camera;
}

/* The server takes the camera's size from the first frame, or checks it against that. */
static bool set_camera(struct session *session, struct recording *recording) {
    const char *given = option(session, "intrinsics");
    double k[4];
    if (given && parse_numbers(given, k, 4) != 4)
        return fail(session, EXIT_USAGE, "--intrinsics takes fx,fy,cx,cy, not '%s'", given);
    if (given) {
        recording->camera = (struct intrinsics){"--intrinsics", k[0], k[1], k[2], k[3], 0, 0};
    } else if (option(session, "calibration")) {
        recording->camera.source = NULL;
        return true;
    }
    if (!recording->camera.source)
        return fail(session, EXIT_INPUT,
                    "the camera of these frames is unknown; give --intrinsics fx,fy,cx,cy or "
                    "--calibration FILE");
    set_default(session->creation, "camera", json_object());
    json_object_update_missing_new(json_object_get(session->creation, "camera"),
                                   json_camera(&recording->camera));
    return true;
}

/* Warns if a frame looks as one in millimetres would at the recording's scale. The server decodes
 * it, through any camera. */
static bool doubt_scale(struct session *session, const struct recording *recording) {
    json_t *params = json_pack("{s:o, s:f, s:i, s:i, s:{s:i, s:i}, s:s}", "camera",
                               json_camera(&(struct intrinsics){.fx = 1e5, .fy = 1e5}),
                               "depth_scale", recording->depth_scale, "min_depth", 0, "max_depth",
                               100, "filter", "radius", 0, "levels", 1, "outputs", "depth");
    struct call call = {"POST", "/v1/depth/filter", params, .arrays = true};
    struct raymill_result result = {0};
    bool done = add_file(session, &call.inputs, "depth", recording->frames->depth) &&
                perform(session, &call, &result);
    const struct raymill_array *depth = raymill_find(&result, "level0/depth");
    size_t near = 0, far = 0;
    for (size_t i = 0; depth && i < raymill_array_bytes(depth) / sizeof(float); i++) {
        float metres;
        memcpy(&metres, (const char *)depth->data + i * sizeof metres, sizeof metres);
        near += metres > 0 && metres < NEAREST_USUAL_DEPTH;
        far += metres >= NEAREST_USUAL_DEPTH;
    }
    if (near > far)
        warn(session,
             "at %g units a metre, most of the first frame is nearer than %g m; if its depths are "
             "millimetres, give --depth-scale 1000",
             recording->depth_scale, NEAREST_USUAL_DEPTH);
    raymill_result_free(&result);
    json_decref(params);
    return done;
}

static bool create_scene(struct session *session, const char *scene, struct recording *recording) {
    bool is_doubtful =
        recording->doubts_scale && !json_object_get(session->creation, "depth_scale");
    set_default(session->creation, "depth_scale", json_real(recording->depth_scale));
    struct call call = {"PUT", scene, .params = session->creation};
    if (!set_camera(session, recording) ||
        !add_file(session, &call.inputs, "depth", recording->frames->depth) ||
        !add_option_files(session, &call.inputs, "calibration") || !ask(session, call, NULL))
        return false;
    const struct intrinsics *k = &recording->camera;
    note(session, "%zu frames, %s layout, %g units a metre; %s", recording->count,
         recording->layout, json_number_value(json_object_get(session->creation, "depth_scale")),
         k->source ? format(session, "fx,fy,cx,cy %g,%g,%g,%g from %s", k->fx, k->fy, k->cx, k->cy,
                            k->source)
                   : "the camera from --calibration");
    return !is_doubtful || doubt_scale(session, recording);
}

static void drop_colors(const struct recording *recording) {
    for (size_t i = 0; i < recording->count; i++)
        recording->frames[i].color = NULL;
}

static bool check_files(struct session *session, const struct recording *recording) {
    struct inputs checked = {0};
    for (struct frame *frame = recording->frames; frame < recording->frames + recording->count;
         frame++)
        if (!add_file(session, &checked, "depth", frame->depth) ||
            (frame->color && !add_file(session, &checked, "color", frame->color)))
            return false;
    return true;
}

/* In one request, all frames have a colour picture or none has. */
static size_t batch_size(const struct recording *recording, size_t first, size_t most) {
    size_t count = 1;
    while (count < most && first + count < recording->count &&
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

static bool is_about_color(const struct raymill_result *refusal) {
    json_t *problem = json_loads(refusal->summary ? refusal->summary : "{}", 0, NULL);
    const char *param = json_string_value(json_object_get(problem, "param"));
    bool is = param && !strcmp(param, "color");
    json_decref(problem);
    return is;
}

struct sending {
    size_t sent;  /* frames */
    size_t batch; /* the most in a request */
};

static const char *files_of(struct session *session, const struct frame *frame) {
    return frame->color ? format(session, "%s with %s", frame->depth, frame->color) : frame->depth;
}

/* Pictures that need a camera of their own, and have none, are left out from then on. After any
 * other refusal, frames go one by one, so that the message names the file. In both cases the caller
 * sends the same frames again. */
static bool post_frames(struct session *session, const struct call *call,
                        const struct recording *recording, size_t count, struct sending *sending) {
    struct raymill_request request = request_of(session, call);
    struct raymill_result result = {0};
    enum raymill_status status = raymill_call(session->client, &request, &result);
    if (status == RAYMILL_REFUSED && is_about_color(&result) && !option(session, "color-camera")) {
        warn(session, "the colour is left out: %s (--color-camera)",
             raymill_error(session->client));
        drop_colors(recording);
    } else if (status == RAYMILL_REFUSED && count > 1) {
        sending->batch = 1;
    } else if (succeeded(session, status, files_of(session, recording->frames + sending->sent))) {
        json_decref(summary_of(session, &result, NULL));
        sending->sent += count;
    }
    raymill_result_free(&result);
    return !session->exit_code;
}

static bool send_batch(struct session *session, const char *scene,
                       const struct recording *recording, json_t *color_camera,
                       struct sending *sending) {
    const struct frame *frames = recording->frames + sending->sent;
    size_t count = batch_size(recording, sending->sent, sending->batch);
    json_t *params = json_pack("{s:I, s:[], s:O*}", "index", (json_int_t)sending->sent,
                               "timestamps", "color_camera", frames->color ? color_camera : NULL);
    add_poses(params, frames, count);
    struct call call = {"POST", format(session, "%s/frames", scene), .params = params};
    bool done = true;
    for (const struct frame *frame = frames; done && frame < frames + count; frame++) {
        json_array_append_new(json_object_get(params, "timestamps"), json_real(frame->timestamp));
        done = add_file(session, &call.inputs, "depth", frame->depth) &&
               (!frame->color || add_file(session, &call.inputs, "color", frame->color));
    }
    done = done && post_frames(session, &call, recording, count, sending);
    json_decref(params);
    return done;
}

static bool fuse_frames(struct session *session, const char *folder, size_t most,
                        const char *scene) {
    struct recording recording;
    if (!read_recording(session, folder, option(session, "poses"), &recording))
        return false;
    if (most < recording.count)
        recording.count = most;
    if (option(session, "no-color"))
        drop_colors(&recording);
    json_t *color_camera = option(session, "color-camera")
                               ? read_json_option(session, "color-camera")
                           : recording.color_camera.source ? json_camera(&recording.color_camera)
                                                           : NULL;
    bool done = !session->exit_code && check_files(session, &recording) &&
                create_scene(session, scene, &recording);
    for (struct sending sending = {0, BATCH_FRAMES}; done && sending.sent < recording.count;) {
        progress_step(session, "fusing", sending.sent, recording.count);
        done = send_batch(session, scene, &recording, color_camera, &sending);
    }
    json_decref(color_camera);
    return done;
}

/* The commonest reason among the lost frames, whose number goes to `lost`. */
static const char *count_lost(struct session *session, const json_t *frames, size_t *lost) {
    json_t *counts = json_object();
    const char *commonest = "";
    json_int_t most = 0;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const char *status = "", *reason = "unknown";
        json_unpack(json_array_get(frames, i), "{s:s, s?s}", "status", &status, "reason", &reason);
        if (strcmp(status, "lost") != 0)
            continue;
        ++*lost;
        json_int_t count = json_integer_value(json_object_get(counts, reason)) + 1;
        json_object_set_new(counts, reason, json_integer(count));
        if (count > most) {
            most = count;
            commonest = reason;
        }
    }
    json_decref(counts);
    return format(session, "%s", commonest);
}

/* Later frames correct the poses of earlier ones, and can find those that were lost, so only the
 * trajectory after the last frame counts. */
static bool report_trajectory(struct session *session, const char *scene, json_t *report) {
    json_t *answer;
    if (!ask(session, (struct call){"GET", .path = format(session, "%s/trajectory", scene)},
             &answer))
        return false;
    json_t *frames = json_object_get(answer, "frames");
    size_t lost = 0, count = json_array_size(frames);
    const char *reason = count_lost(session, frames, &lost);
    json_object_set(report, "trajectory", frames);
    json_object_set_new(report, "lost_frames", json_integer((json_int_t)lost));
    json_decref(answer);
    /* The first usable frame is never lost: it needs no tracking. */
    if (lost && lost + 1 >= count)
        return fail(session, EXIT_INPUT,
                    "no frame could be tracked (%s): %s, or use the recording's poses with --poses",
                    reason,
                    strcmp(reason, "degenerate") ? "check --depth-scale and --intrinsics"
                                                 : "the view leaves a motion free, as a bare wall "
                                                   "does; record more of the room");
    if (lost)
        warn(session, "tracking was lost on %zu of %zu frames (mostly %s), which the mesh lacks",
             lost, count, reason);
    return true;
}

static bool build_scene(struct session *session, const char *scene, json_t *report) {
    const char *folder = session->arguments[0], *text = option(session, "frames");
    double most = UINT32_MAX;
    if (text && (!parse_numbers(text, &most, 1) || most < 1))
        return fail(session, EXIT_USAGE, "--frames takes a count, not '%s'", text);
    if (!option(session, "name"))
        set_default(session->creation, "durable", json_false());
    size_t count = most < UINT32_MAX ? (size_t)most : UINT32_MAX;
    return (holds_scans(session, folder) ? fuse_scans(session, folder, count, scene)
                                         : fuse_frames(session, folder, count, scene)) &&
           report_trajectory(session, scene, report);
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
    bool done = prepare_result(session, "ply, glb, png, safetensors, json") &&
                (!session->argument_count || build_scene(session, scene, report)) &&
                save_model(session, scene, report) &&
                (!path || save_trajectory(session, scene, path));
    json_decref(report);
    return done;
}

const struct command fuse_command = {
    "fuse",
    "FOLDER -o FILE",
    "Track a depth camera and fuse its frames, or a lidar's scans, into a mesh",
    "FOLDER is laid out as TUM RGB-D, 7-Scenes, Open3D, ScanNet or Replica do it, or holds depth\n"
    "images in millimetres. Intrinsics come from its files, else the data set. It may also be a\n"
    "KITTI drive, or hold clouds and a poses.txt. A PNG is the last view.\n\n"
    "  raymill fuse rgbd_dataset_freiburg1_xyz -o mesh.ply --trajectory path.txt\n"
    "  raymill fuse scene0000_00 --poses --voxel-size 0.02 -o mesh.ply\n"
    "  raymill fuse 2011_09_26/2011_09_26_drive_0009_sync -o street.ply\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"trajectory", "FILE", .help = "also write the camera's path, as TUM text or .json"},
            {"intrinsics", "FX,FY,CX,CY", .help = "in pixels"},
            {"calibration", "FILE", .help = "or the camera's calibration file"},
            {"color-camera", "JSON", .help = "K and color_from_depth, of unregistered pictures"},
            {"depth-scale", "UNITS", "a metre (TUM 5000, Replica 6553.5, else 1000)", TO_CREATION,
             .key = "depth_scale"},
            {"voxel-size", "METRES", "the model's resolution (0.01; scans 0.1)", TO_CREATION,
             .key = "voxel_size"},
            {"max-depth", "METRES", "ignore farther readings (4; scans 40)", TO_CREATION,
             .key = "max_depth"},
            {"min-weight", "FRAMES", "drop surface that fewer readings made (0)", TO_PARAMS,
             .key = "min_weight"},
            {"min-area", "M2", "drop smaller pieces of the mesh (0)", TO_PARAMS, .key = "min_area"},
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
