/* TUM RGB-D's layout: lists of depth frames, pictures and poses, each with its own times. */
#include "client/command/common/table.h"
#include "client/command/jobs/recording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_GAP_SECONDS 0.5 /* between a frame and the nearest pose or colour picture */
/* A frame this long before the first pose or after the last still takes it. */
#define OVERHANG_SECONDS 0.02

/* The published intrinsics, and words of their folders' names. */
static const struct {
    const char *word, *short_word;
    struct intrinsics camera;
} cameras[] = {
    {"freiburg1", "fr1", {"TUM's fr1 calibration", 517.3, 516.5, 318.6, 255.3, 640, 480}},
    {"freiburg2", "fr2", {"TUM's fr2 calibration", 520.9, 521.0, 325.1, 249.7, 640, 480}},
    {"freiburg3", "fr3", {"TUM's fr3 calibration", 535.4, 539.2, 320.1, 247.6, 640, 480}},
    {"", "", {"TUM's default", 525, 525, 319.5, 239.5, 640, 480}}};

static int by_time(const void *first, const void *second) {
    const struct row *a = first, *b = second;
    int order = (a->numbers[0] > b->numbers[0]) - (a->numbers[0] < b->numbers[0]);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void sort_by_time(const struct table *table) {
    qsort(table->rows, table->count, sizeof *table->rows, by_time);
}

static bool read_list(struct session *session, const char *path, struct table *table) {
    return read_table(session, path, 2, 1, "'timestamp filename'", table);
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

/* Where the stamps are no use, the lists' lines go together. */
static bool pair_colors(struct session *session, const char *folder, bool by_line,
                        struct recording *recording) {
    const char *list = existing(session, folder, "/rgb.txt");
    struct table table;
    if (!list || !read_list(session, list, &table))
        return !list;
    if (access(listed_file(session, folder, table.rows), F_OK)) {
        warn(session, "the pictures that %s lists are missing; the mesh gets no colour", list);
        return true;
    }
    if (!by_line)
        sort_by_time(&table);
    size_t lacking = 0;
    for (size_t i = 0, at = 0; i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        bool later = !by_line && seek(&table, frame->timestamp, &at) > 0.5;
        size_t row = by_line ? i : at + later;
        if (by_line ? i < table.count
                    : fabs(table.rows[row].numbers[0] - frame->timestamp) <= LARGEST_GAP_SECONDS)
            frame->color = listed_file(session, folder, &table.rows[row]);
        lacking += !frame->color;
    }
    if (lacking)
        warn(session, "%zu of %zu frames get no colour: %s has %s", lacking, recording->count, list,
             by_line ? "fewer lines"
                     : format(session, "no picture within %g s of them", LARGEST_GAP_SECONDS));
    return true;
}

static bool pair_poses(struct session *session, const char *folder, struct recording *recording) {
    const char *path = format(session, "%s/groundtruth.txt", folder);
    struct table table;
    if (!read_table(session, path, 8, 8, "'timestamp tx ty tz qx qy qz qw'", &table))
        return false;
    sort_by_time(&table);
    double first = table.rows[0].numbers[0], last = table.rows[table.count - 1].numbers[0];
    size_t posed = 0;
    for (size_t i = 0, at = 0; i < recording->count; i++) {
        struct frame *frame = &recording->frames[i];
        double time = frame->timestamp, share = seek(&table, time, &at);
        if (fabs(table.rows[at + (share > 0.5)].numbers[0] - time) > LARGEST_GAP_SECONDS ||
            fmax(first - time, time - last) > OVERHANG_SECONDS)
            continue;
        frame->stamped[0] = table.rows[at].numbers;
        frame->stamped[1] = table.rows[at + (share > 0)].numbers;
        posed++;
    }
    if (!posed && recording->count)
        return fail(session, EXIT_INPUT,
                    "%s has no pose for any frame: its times are %.13g to %.13g, and the frames' "
                    "%.13g to %.13g; both must be seconds on one clock",
                    path, first, last, recording->frames->timestamp,
                    recording->frames[recording->count - 1].timestamp);
    return keep_posed_frames(session, path, recording);
}

static void choose_camera(const char *folder, struct recording *recording) {
    char *full = realpath(folder, NULL);
    const char *name = basename(full ? full : folder);
    size_t i = 0;
    while (!strcasestr(name, cameras[i].word) && !strcasestr(name, cameras[i].short_word))
        i++;
    free(full);
    recording->camera = cameras[i].camera;
    recording->doubts_scale = !*cameras[i].word;
}

/* Warns of stamps that go back. If the files' names are in order all the same, the stamps are at
 * fault rather than the list, unless poses depend on them. */
static bool has_bad_stamps(struct session *session, const char *path, const struct table *table,
                           bool with_poses) {
    size_t line = 0;
    bool keeps_order = !with_poses;
    for (const struct row *row = table->rows + 1; row < table->rows + table->count; row++) {
        if (!line && row->numbers[0] < row[-1].numbers[0])
            line = row->line;
        keeps_order &= strverscmp(row[-1].fields[1], row->fields[1]) < 0;
    }
    if (line)
        warn(session, "%s, line %zu: the timestamps go back, so the frames are %s", path, line,
             keeps_order ? "taken in the order of their names, without those timestamps"
                         : "sorted by them");
    return line && keeps_order;
}

bool read_tum(struct session *session, const char *folder, bool with_poses,
              struct recording *recording) {
    *recording = (struct recording){"TUM", .depth_scale = 5000};
    choose_camera(folder, recording);
    const char *path = format(session, "%s/depth.txt", folder);
    struct table table;
    if (!read_list(session, path, &table))
        return false;
    bool by_line = has_bad_stamps(session, path, &table, with_poses);
    if (!by_line)
        sort_by_time(&table);
    for (const struct row *row = table.rows; row < table.rows + table.count; row++) {
        struct frame *frame = add_frame(session, recording, listed_file(session, folder, row));
        if (!by_line)
            frame->timestamp = row->numbers[0];
    }
    return pair_colors(session, folder, by_line, recording) &&
           (!with_poses || pair_poses(session, folder, recording));
}
