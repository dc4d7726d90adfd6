#include "client/command/jobs/recording.h"

#include "client/command/common/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRAME_SECONDS (1.0 / 30)
#define LARGEST_GAP_SECONDS 0.5 /* between a frame and the nearest pose or colour picture */

/* Each data set's published intrinsics, for 640 x 480, and words of its folders' names. */
static const struct known_camera {
    const char *source, *word, *short_word;
    double intrinsics[4];
} tum_cameras[] = {{"TUM's fr1 calibration", "freiburg1", "fr1", {517.3, 516.5, 318.6, 255.3}},
                   {"TUM's fr2 calibration", "freiburg2", "fr2", {520.9, 521.0, 325.1, 249.7}},
                   {"TUM's fr3 calibration", "freiburg3", "fr3", {535.4, 539.2, 320.1, 247.6}},
                   {"TUM's default", "", "", {525, 525, 319.5, 239.5}}},
  seven_scenes_camera = {"the default of 7-Scenes", "", "", {585, 585, 320, 240}};

static const char *existing(struct session *session, const char *start, const char *end) {
    const char *path = format(session, "%s%s", start, end);
    return access(path, F_OK) ? NULL : path;
}

static struct frame *add_frame(struct session *session, struct recording *recording,
                               const char *depth) {
    size_t index = recording->count++;
    recording->frames = grown(session, recording->frames, index, sizeof *recording->frames);
    recording->frames[index] =
        (struct frame){.depth = depth, .timestamp = (double)index * FRAME_SECONDS};
    return &recording->frames[index];
}

static int by_time(const void *first, const void *second) {
    double a = ((const struct row *)first)->numbers[0],
           b = ((const struct row *)second)->numbers[0];
    return (a > b) - (a < b);
}

static bool read_timed(struct session *session, const char *path, size_t columns,
                       struct table *table) {
    bool files = columns == 2;
    if (!read_table(session, path, columns, files ? 1 : columns,
                    files ? "'timestamp filename'" : "'timestamp tx ty tz qx qy qz qw'", table))
        return false;
    qsort(table->rows, table->count, sizeof *table->rows, by_time);
    return true;
}

/* Moves `*at` on to the last row not after `time`, and gives the share of the way to the next. */
static double seek(const struct table *table, double time, size_t *at) {
    while (*at + 1 < table->count && table->rows[*at + 1].numbers[0] <= time)
        ++*at;
    double before = table->rows[*at].numbers[0];
    return *at + 1 == table->count || time <= before
               ? 0
               : (time - before) / (table->rows[*at + 1].numbers[0] - before);
}

static const char *listed_file(struct session *session, const char *folder, const struct row *row) {
    char *name = row->fields[1];
    for (char *slash; (slash = strchr(name, '\\'));)
        *slash = '/';
    return *name == '/' ? name : format(session, "%s/%s", folder, name);
}

static bool pair_colors(struct session *session, const char *folder, struct recording *recording) {
    const char *list = existing(session, folder, "/rgb.txt");
    struct table table;
    if (!list || !read_timed(session, list, 2, &table))
        return !list;
    if (access(listed_file(session, folder, table.rows), F_OK)) {
        warn(session, "the pictures that %s lists are missing; the mesh gets no colour", list);
        return true;
    }
    for (size_t i = 0, at = 0; i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        bool later = seek(&table, frame->timestamp, &at) > 0.5;
        const struct row *nearest = &table.rows[at + later];
        if (fabs(nearest->numbers[0] - frame->timestamp) <= LARGEST_GAP_SECONDS)
            frame->color = listed_file(session, folder, nearest);
    }
    return true;
}

static bool pair_poses(struct session *session, const char *folder, struct recording *recording) {
    const char *path = format(session, "%s/groundtruth.txt", folder);
    struct table table;
    if (!read_timed(session, path, 8, &table))
        return false;
    size_t kept = 0;
    for (size_t i = 0, at = 0; i < recording->count; i++) {
        struct frame frame = recording->frames[i];
        double share = seek(&table, frame.timestamp, &at);
        if (fabs(table.rows[at + (share > 0.5)].numbers[0] - frame.timestamp) > LARGEST_GAP_SECONDS)
            continue;
        frame.stamped[0] = table.rows[at].numbers;
        frame.stamped[1] = table.rows[at + (share > 0)].numbers;
        recording->frames[kept++] = frame;
    }
    if (kept && kept < recording->count)
        warn(session, "%zu frames have no pose in %s, and are left out", recording->count - kept,
             path);
    recording->count = kept;
    return kept || fail(session, EXIT_INPUT, "%s has no pose near any frame's timestamp", path);
}

static const struct known_camera *tum_camera(const char *folder) {
    char *full = realpath(folder, NULL);
    const char *name = basename(full ? full : folder);
    const struct known_camera *camera = tum_cameras;
    while (!strcasestr(name, camera->word) && !strcasestr(name, camera->short_word))
        camera++;
    free(full);
    return camera;
}

static bool read_tum(struct session *session, const char *folder, bool with_poses,
                     struct recording *recording) {
    *recording = (struct recording){"TUM", .depth_scale = 5000};
    struct table table;
    if (!read_timed(session, format(session, "%s/depth.txt", folder), 2, &table))
        return false;
    for (size_t i = 0; i < table.count; i++)
        add_frame(session, recording, listed_file(session, folder, &table.rows[i]))->timestamp =
            table.rows[i].numbers[0];
    return pair_colors(session, folder, recording) &&
           (!with_poses || pair_poses(session, folder, recording));
}

static const char *ending_of(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    return dot ? dot : "";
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
        if (count > most && !has_suffix(ending, ".txt")) {
            most = count;
            commonest = ending;
        }
    }
    json_decref(counts);
    return commonest ? list_folder(session, folder, format(session, "%s%s", stem, commonest))
                     : files;
}

static bool read_seven_scenes(struct session *session, const char *folder, char **files,
                              bool with_poses, struct recording *recording) {
    *recording = (struct recording){"7-Scenes", .depth_scale = 1000};
    const char *a_picture = *list_images(session, folder, "*.color");
    const char *endings[] = {".png", ".jpg", a_picture ? ending_of(a_picture) : NULL};
    for (; *files; files++) {
        struct frame *frame = add_frame(session, recording, *files);
        size_t length = strlen(*files) - strlen(".depth") - strlen(ending_of(*files));
        const char *stem = format(session, "%.*s", (int)length, *files);
        for (size_t i = 0; i < COUNT(endings) && endings[i] && !frame->color; i++)
            frame->color = existing(session, format(session, "%s.color", stem), endings[i]);
        if (!with_poses)
            continue;
        double *pose = keep(session, allocate(16 * sizeof *pose));
        if (!read_matrix(session, format(session, "%s.pose.txt", stem), 4, pose))
            return false;
        frame->pose = pose;
    }
    return true;
}

static bool read_plain(struct session *session, const char *folder, bool with_poses,
                       struct recording *recording) {
    *recording = (struct recording){"plain", .depth_scale = 1000};
    const char *inner = existing(session, folder, "/depth");
    for (char **file = list_images(session, inner ? inner : folder, "*"); *file; file++)
        add_frame(session, recording, *file);
    if (!recording->count)
        return fail(session, EXIT_INPUT,
                    "%s holds no depth frames: expected depth.txt (TUM), frame-*.depth.png "
                    "(7-Scenes) or images such as 16-bit PNG files",
                    folder);
    return !with_poses ||
           fail(session, EXIT_INPUT, "--poses needs the TUM or the 7-Scenes layout in %s", folder);
}

static bool find_intrinsics(struct session *session, const char *folder,
                            const struct known_camera *known, struct recording *recording) {
    const char *file = existing(session, folder, "/camera-intrinsics.txt");
    if (!file && known == &seven_scenes_camera)
        file = existing(session, folder, "/../camera-intrinsics.txt");
    if (file) {
        double k[9];
        if (!read_matrix(session, file, 3, k))
            return false;
        memcpy(recording->intrinsics, (double[]){k[0], k[4], k[2], k[5]}, 4 * sizeof *k);
        recording->intrinsics_source = file;
    } else if (known) {
        recording->width = 640;
        recording->height = 480;
        memcpy(recording->intrinsics, known->intrinsics, sizeof known->intrinsics);
        recording->intrinsics_source = known->source;
    }
    return true;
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

    char **suffixed = list_images(session, folder, "*.depth");
    bool tum = existing(session, folder, "/depth.txt");
    const struct known_camera *known = tum         ? tum_camera(folder)
                                       : *suffixed ? &seven_scenes_camera
                                                   : NULL;
    bool read = tum         ? read_tum(session, folder, with_poses, recording)
                : *suffixed ? read_seven_scenes(session, folder, suffixed, with_poses, recording)
                            : read_plain(session, folder, with_poses, recording);
    return read && find_intrinsics(session, folder, known, recording);
}
