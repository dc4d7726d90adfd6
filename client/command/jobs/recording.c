#include "client/command/jobs/recording.h"

#include "client/command/common/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRAME_SECONDS (1.0 / 30)
/* Metres between frames. No depth camera moves so far at every frame. */
#define DOUBTFUL_STEP 1
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
enum { POSE = 16 };

const char *existing(struct session *session, const char *start, const char *end) {
    const char *path = format(session, "%s%s", start, end);
    return access(path, F_OK) ? NULL : path;
}

static const char *first_existing(struct session *session, const char *start,
                                  const char *const *ends) {
    const char *path = NULL;
    for (; !path && *ends; ends++)
        path = existing(session, start, *ends);
    return path;
}

/* The first of the names that the folder holds, in any letter case; or NULL. */
static const char *first_named(struct session *session, const char *folder,
                               const char *const *names) {
    const char *path = NULL;
    for (; !path && *names; names++)
        path = *list_folder(session, folder, *names);
    return path;
}

struct frame *add_frame(struct session *session, struct recording *recording, const char *depth) {
    size_t index = recording->count++;
    recording->frames = grown(session, recording->frames, index, sizeof *recording->frames);
    recording->frames[index] =
        (struct frame){.depth = depth, .timestamp = (double)index * FRAME_SECONDS};
    return &recording->frames[index];
}

bool keep_posed_frames(struct session *session, const char *source, struct recording *recording) {
    size_t kept = 0;
    for (size_t i = 0; i < recording->count; i++)
        if (recording->frames[i].pose || recording->frames[i].stamped[0])
            recording->frames[kept++] = recording->frames[i];
    if (kept && kept < recording->count)
        warn(session, "%zu of %zu frames have no pose in %s, and are left out",
             recording->count - kept, recording->count, source);
    recording->count = kept;
    return kept || fail(session, EXIT_INPUT, "%s has no pose for any frame", source);
}

static const char *ending_of(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    return dot ? dot : "";
}

/* What else lies about in a recording's folder. */
static bool is_no_image(const char *ending) {
    const char *const *other =
        NAMES(".txt", ".json", ".log", ".csv", ".yaml", ".md", ".ply", ".glb");
    while (*other && !has_suffix(ending, *other))
        other++;
    return *other;
}

/* The images whose names match `stem`, a pattern: the PNG files, or else those with the commonest
 * ending. The server knows which formats it can read. Ends with NULL. */
static char **list_images(struct session *session, const char *folder, const char *stem) {
    char **files = list_folder(session, folder, format(session, "%s.png", stem));
    if (*files)
        return files;
    json_t *counts = json_object();
    const char *commonest = NULL;
    json_int_t most = 0;
    for (char **file = list_folder(session, folder, format(session, "%s.*", stem)); *file; file++) {
        const char *ending = ending_of(*file);
        json_int_t count = json_integer_value(json_object_get(counts, ending)) + 1;
        json_object_set_new(counts, ending, json_integer(count));
        if (count > most && !is_no_image(ending)) {
            most = count;
            commonest = ending;
        }
    }
    json_decref(counts);
    return commonest ? list_folder(session, folder, format(session, "%s%s", stem, commonest))
                     : files;
}

static size_t count_of(char **files) {
    size_t count = 0;
    while (files[count])
        count++;
    return count;
}

/* A file's name without its folder, the `prefix` and its ending. */
static const char *stem_of(struct session *session, const char *path, const char *prefix) {
    const char *name = basename(path) + strlen(prefix);
    return format(session, "%.*s", (int)(strlen(name) - strlen(ending_of(path))), name);
}

/* The 4x4 matrix of a file of its own. ScanNet and 7-Scenes write inf where they lost track, and
 * such a frame keeps no pose. */
static bool read_pose(struct session *session, const char *path, struct frame *frame) {
    struct table table;
    if (!read_rows(session, path, &table))
        return false;
    for (const struct row *row = table.rows; row < table.rows + table.count; row++)
        if (isinf(row->numbers[0]) || !strcasecmp(row->fields[0] + (*row->fields[0] == '-'), "nan"))
            return true;
    double *pose = keep(session, allocate(POSE * sizeof *pose));
    frame->pose = pose;
    return read_matrix(session, path, 4, pose);
}

/* K may go by rows or, as Open3D and MATLAB write it, by columns. */
static struct intrinsics intrinsics_of(const char *path, const double k[9]) {
    bool by_rows = k[6] == 0 && k[7] == 0;
    return (struct intrinsics){path, k[0], k[4], k[by_rows ? 2 : 6], k[by_rows ? 5 : 7], 0, 0};
}

static bool read_camera_matrix(struct session *session, const char *path,
                               struct intrinsics *camera) {
    double k[9];
    if (!read_matrix(session, path, 3, k))
        return false;
    *camera = intrinsics_of(path, k);
    return true;
}

/* A new reference, or NULL. */
static json_t *read_json(struct session *session, const char *path) {
    const char *text = read_text(session, path);
    json_error_t error;
    json_t *value = text ? json_loads(text, 0, &error) : NULL;
    if (text && !value)
        record_failure(session, EXIT_INPUT, "%s, line %d: %s", path, error.line, error.text);
    return value;
}

static bool read_seven_scenes(struct session *session, const char *folder, char **files,
                              bool with_poses, struct recording *recording) {
    *recording =
        (struct recording){"7-Scenes", .depth_scale = 1000,
                           .camera = {"the default of 7-Scenes", 585, 585, 320, 240, 640, 480}};
    const char *a_picture = *list_images(session, folder, "*.color");
    for (; *files; files++) {
        struct frame *frame = add_frame(session, recording, *files);
        size_t length = strlen(*files) - strlen(".depth") - strlen(ending_of(*files));
        const char *stem = format(session, "%.*s", (int)length, *files);
        frame->color =
            first_existing(session, format(session, "%s.color", stem),
                           NAMES(".png", ".jpg", a_picture ? ending_of(a_picture) : NULL));
        if (with_poses && !read_pose(session, format(session, "%s.pose.txt", stem), frame))
            return false;
    }
    const char *shared = existing(session, folder, "/../camera-intrinsics.txt");
    return (!with_poses || keep_posed_frames(session, folder, recording)) &&
           (!shared || existing(session, folder, "/camera-intrinsics.txt") ||
            read_camera_matrix(session, shared, &recording->camera));
}

/* A frame's picture has its name after the prefix, or else its place in the folder. */
static void pair_pictures(struct session *session, const char *folder, const char *depth_prefix,
                          const char *prefix, struct recording *recording) {
    char **pictures = list_images(session, folder, format(session, "%s*", prefix));
    size_t count = count_of(pictures), paired = 0;
    for (size_t i = 0; count && i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        const char *name = stem_of(session, frame->depth, depth_prefix);
        frame->color = existing(session, format(session, "%s/%s%s", folder, prefix, name),
                                ending_of(*pictures));
        paired += frame->color != NULL;
    }
    for (size_t i = 0; paired < count && count == recording->count && i < count; i++)
        recording->frames[i].color = pictures[i];
    if (count && count != recording->count && paired < recording->count)
        warn(session, "%zu of %zu frames get no colour: %s has no picture of their name",
             recording->count - paired, recording->count, folder);
}

static bool read_replica_camera(struct session *session, const char *path,
                                struct recording *recording) {
    json_t *file = read_json(session, path);
    struct intrinsics *camera = &recording->camera;
    camera->source = path;
    bool read = file && !json_unpack(file, "{s:{s:F, s:F, s:F, s:F, s:F, s:F, s?F}}", "camera", "w",
                                     &camera->width, "h", &camera->height, "fx", &camera->fx, "fy",
                                     &camera->fy, "cx", &camera->cx, "cy", &camera->cy, "scale",
                                     &recording->depth_scale);
    json_decref(file);
    return read || fail(session, EXIT_INPUT, "%s has no camera with w, h, fx, fy, cx and cy", path);
}

/* Replica's rooms as iMAP and NICE-SLAM rendered them. A frame's number is its line in traj.txt. */
static bool read_replica(struct session *session, const char *folder, char **files, bool with_poses,
                         struct recording *recording) {
    *recording =
        (struct recording){"Replica", .depth_scale = 6553.5,
                           .camera = {"Replica's default", 600, 600, 599.5, 339.5, 1200, 680}};
    for (; *files; files++)
        add_frame(session, recording, *files);
    pair_pictures(session, format(session, "%s/results", folder), "depth", "frame", recording);
    const char *camera =
        first_existing(session, folder, NAMES("/cam_params.json", "/../cam_params.json"));
    if (camera && !read_replica_camera(session, camera, recording))
        return false;
    if (!with_poses)
        return true;
    const char *path = format(session, "%s/traj.txt", folder);
    struct table table;
    if (!read_table(session, path, POSE, POSE, "the 16 numbers of a pose", &table))
        return false;
    for (size_t i = 0; i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        size_t line = table.count == recording->count
                          ? i
                          : strtoul(stem_of(session, frame->depth, "depth"), NULL, 10);
        frame->pose = line < table.count ? table.rows[line].numbers : NULL;
    }
    return keep_posed_frames(session, path, recording);
}

/* Whether a colour camera shows the depth camera's view, at another size. Then its intrinsics are
 * not needed, and the pictures may have been resized since. */
static bool is_resized(const struct intrinsics *color, const struct intrinsics *depth) {
    return fabs((color->cx + 0.5) / color->fx - (depth->cx + 0.5) / depth->fx) < 0.002 &&
           fabs((color->cy + 0.5) / color->fy - (depth->cy + 0.5) / depth->fy) < 0.002;
}

static bool doubt_extrinsic(struct session *session, const char *path) {
    double pose[POSE], change = 0;
    if (!path || !read_matrix(session, path, 4, pose))
        return !path;
    for (int i = 0; i < POSE; i++)
        change = fmax(change, fabs(pose[i] - (i % 5 == 0)));
    if (change > 1e-4)
        warn(session,
             "%s is not the identity, and is not used; give --color-camera with "
             "color_from_depth if the colour is not registered",
             path);
    return true;
}

static bool read_scannet(struct session *session, const char *folder, const char *camera,
                         bool with_poses, struct recording *recording) {
    const char *color = first_existing(
        session, folder, NAMES("/intrinsic/intrinsic_color.txt", "/intrinsics_color.txt"));
    if ((camera && !read_camera_matrix(session, camera, &recording->camera)) ||
        (camera && color && !read_camera_matrix(session, color, &recording->color_camera)) ||
        !doubt_extrinsic(session, existing(session, folder, "/intrinsic/extrinsic_color.txt")) ||
        !doubt_extrinsic(session, existing(session, folder, "/intrinsic/extrinsic_depth.txt")))
        return false;
    if (recording->color_camera.source && is_resized(&recording->color_camera, &recording->camera))
        recording->color_camera.source = NULL;
    for (size_t i = 0; with_poses && i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        const char *name = stem_of(session, frame->depth, "");
        if (!read_pose(session, format(session, "%s/pose/%s.txt", folder, name), frame))
            return false;
    }
    return !with_poses || keep_posed_frames(session, format(session, "%s/pose", folder), recording);
}

/* What Open3D extracts from a RealSense's file has depth_scale too. */
static bool read_open3d_camera(struct session *session, const char *path,
                               struct recording *recording) {
    json_t *file = read_json(session, path);
    double k[9] = {0}, width = 0, height = 0;
    bool read =
        file && !json_unpack(file, "{s:F, s:F, s:[FFFFFFFFF!], s?F}", "width", &width, "height",
                             &height, "intrinsic_matrix", k, k + 1, k + 2, k + 3, k + 4, k + 5,
                             k + 6, k + 7, k + 8, "depth_scale", &recording->depth_scale);
    json_decref(file);
    recording->camera = intrinsics_of(path, k);
    recording->camera.width = width;
    recording->camera.height = height;
    return read || fail(session, EXIT_INPUT,
                        "%s lacks width, height or the 9 numbers of intrinsic_matrix", path);
}

/* Open3D's .log: for each frame a line of three whole numbers, and the four rows of its pose. */
static bool read_open3d_poses(struct session *session, const char *path,
                              struct recording *recording) {
    enum { LINES = 5 };
    struct table table;
    if (!read_rows(session, path, &table))
        return false;
    drop_title(&table);
    double *poses = keep(session, allocate((table.count / LINES + 1) * POSE * sizeof *poses));
    for (size_t i = 0; i < table.count; i++) {
        size_t columns = i % LINES ? 4 : 3;
        if (!check_row(session, path, &table.rows[i], columns, columns,
                       format(session, "%zu numbers", columns)))
            return false;
        if (i % LINES)
            memcpy(poses + i / LINES * POSE + (i % LINES - 1) * 4, table.rows[i].numbers,
                   4 * sizeof *poses);
    }
    if (table.count != LINES * recording->count)
        return fail(session, EXIT_INPUT, "%s has %zu poses for %zu frames; give one a frame", path,
                    table.count / LINES, recording->count);
    for (size_t i = 0; i < recording->count; i++)
        recording->frames[i].pose = poses + i * POSE;
    return true;
}

/* Depth frames in `depth`, or in the folder itself. What is beside them tells the layout. */
static bool read_folders(struct session *session, const char *folder, bool with_poses,
                         struct recording *recording) {
    *recording = (struct recording){"plain", .depth_scale = 1000};
    const char *inner = first_named(session, folder, NAMES("depth", "depths"));
    for (char **file = list_images(session, inner ? inner : folder, "*"); *file; file++)
        add_frame(session, recording, *file);
    if (!recording->count)
        return fail(session, EXIT_INPUT,
                    "%s holds no depth frames: expected depth.txt (TUM), frame-*.depth.png "
                    "(7-Scenes), depth/ (Open3D, ScanNet), results/ (Replica), or images such as "
                    "16-bit PNG files",
                    folder);
    const char *pictures =
        first_named(session, folder, NAMES("color", "rgb", "image", "images", "colour"));
    if (inner && pictures)
        pair_pictures(session, pictures, "", "", recording);
    const char *scannet = first_existing(
        session, folder, NAMES("/intrinsic/intrinsic_depth.txt", "/intrinsics_depth.txt"));
    if (scannet || existing(session, folder, "/pose")) {
        recording->layout = "ScanNet";
        return read_scannet(session, folder, scannet, with_poses, recording);
    }
    const char *camera =
        first_named(session, folder,
                    NAMES("camera_intrinsic.json", "intrinsic.json", "camera_primesense.json"));
    const char *log = first_existing(
        session, folder, NAMES("/scene/trajectory.log", "/trajectory.log", "/odometry.log"));
    if (camera || log)
        recording->layout = "Open3D";
    if (camera && !read_open3d_camera(session, camera, recording))
        return false;
    return !with_poses ||
           (log ? read_open3d_poses(session, log, recording)
                : fail(session, EXIT_INPUT,
                       "--poses finds none in %s: expected trajectory.log (Open3D), pose/ "
                       "(ScanNet), or the layout of TUM, 7-Scenes or Replica",
                       folder));
}

static bool read_layout(struct session *session, const char *folder, bool with_poses,
                        struct recording *recording) {
    if (existing(session, folder, "/depth.txt"))
        return read_tum(session, folder, with_poses, recording);
    char **files = list_images(session, folder, "*.depth");
    if (*files)
        return read_seven_scenes(session, folder, files, with_poses, recording);
    files = list_images(session, format(session, "%s/results", folder), "depth*");
    return *files && !existing(session, folder, "/depth")
               ? read_replica(session, folder, files, with_poses, recording)
               : read_folders(session, folder, with_poses, recording);
}

static double coordinate_of(const struct frame *frame, int axis) {
    return frame->pose ? frame->pose[4 * axis + 3] : frame->stamped[0][1 + axis];
}

/* Frames at such poses do not overlap, so the server has nothing to judge their fit by. */
static void doubt_units(struct session *session, const struct recording *recording) {
    size_t leaps = 0;
    for (const struct frame *frame = recording->frames + 1;
         frame < recording->frames + recording->count; frame++) {
        double squared = 0;
        for (int axis = 0; axis < 3; axis++)
            squared += pow(coordinate_of(frame, axis) - coordinate_of(frame - 1, axis), 2);
        leaps += sqrt(squared) > DOUBTFUL_STEP;
    }
    if (2 * leaps > recording->count)
        warn(session,
             "the camera mostly moves over %d m from one frame to the next; check that the poses "
             "are in metres",
             DOUBTFUL_STEP);
}

bool read_recording(struct session *session, const char *folder, bool with_poses,
                    struct recording *recording) {
    struct stat status;
    if (stat(folder, &status) || access(folder, R_OK))
        return fail(session, EXIT_INPUT, "cannot read %s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return fail(session, EXIT_INPUT, "%s is a file; fuse takes a folder of depth frames",
                    folder);
    char **sequences = list_folder(session, folder, "seq-[0-9][0-9]");
    if (sequences[0] && sequences[1])
        return fail(session, EXIT_INPUT, "%s holds several sequences; name one, such as %s", folder,
                    sequences[0]);
    folder = sequences[0] ? sequences[0] : folder;
    const char *camera = existing(session, folder, "/camera-intrinsics.txt");
    if (!read_layout(session, folder, with_poses, recording))
        return false;
    if (with_poses)
        doubt_units(session, recording);
    return !camera || read_camera_matrix(session, camera, &recording->camera);
}
