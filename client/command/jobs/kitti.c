#include "client/command/jobs/kitti.h"

#include "client/command/common/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#define USUAL_TURN_S 0.1
#define RADIANS (M_PI / 180)
enum { POSE = 12 }; /* a 3x4 matrix, row by row */

/* The columns of an oxts file that are used, and their number. */
enum { LAT, LON, ALT, ROLL, PITCH, YAW, V_NORTH, V_EAST, V_UP = 10, W_X = 17, OXTS_COLUMNS = 30 };

static bool exists(const char *path) {
    return !access(path, F_OK);
}

static void multiply(const double *a, const double *b, double *product) {
    double result[POSE];
    for (int row = 0; row < POSE; row += 4)
        for (int column = 0; column < 4; column++)
            result[row + column] = a[row] * b[column] + a[row + 1] * b[4 + column] +
                                   a[row + 2] * b[8 + column] + (column == 3 ? a[row + 3] : 0);
    memcpy(product, result, sizeof result);
}

static void invert(const double *pose, double *inverse) {
    for (size_t row = 0; row < 3; row++) {
        inverse[4 * row + 3] = 0;
        for (size_t column = 0; column < 3; column++) {
            inverse[4 * row + column] = pose[4 * column + row];
            inverse[4 * row + 3] -= pose[4 * column + row] * pose[4 * column + 3];
        }
    }
}

/* The numbers on a calibration file's line "KEY: ...". */
static bool read_key(struct session *session, const char *path, const char *key, size_t count,
                     double *values) {
    char *rest = read_text(session, path);
    for (char *line; rest && (line = strsep(&rest, "\r\n"));) {
        char *words, *word = strtok_r(line, " \t,;:\"", &words), *end;
        if (!word || strcasecmp(word, key) != 0)
            continue;
        size_t found = 0;
        while (found < count && (word = strtok_r(NULL, " \t,;:\"", &words)) &&
               isfinite(values[found] = strtod(word, &end)) && !*end)
            found++;
        if (found == count && !strtok_r(NULL, " \t,;\"", &words))
            return true;
    }
    return fail(session, EXIT_INPUT, "%s has no line '%s:' of %zu numbers, with a decimal point",
                path, key, count);
}

const char *sweep_ending(const char *path) {
    static const char *const endings[] = {".bin", ".pcd", ".ply", ".npy",
                                          ".las", ".laz", ".xyz", ".feather"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (has_suffix(path, endings[i]))
            return endings[i];
    return NULL;
}

static bool list_frames(struct session *session, const char *folder, size_t most,
                        struct kitti_drive *drive) {
    for (char **path = list_folder(session, folder, "*"); *path; path++) {
        const char *name = strrchr(*path, '/') + 1, *ending = sweep_ending(name);
        if (!ending)
            continue;
        drive->frames = grown(session, drive->frames, drive->listed, sizeof *drive->frames);
        double time = USUAL_TURN_S * (double)drive->listed;
        drive->frames[drive->listed++] = (struct kitti_frame){
            format(session, "%.*s", (int)(strlen(name) - strlen(ending)), name), *path,
            .time = time};
    }
    drive->count = most < drive->listed ? most : drive->listed;
    return drive->count ||
           fail(session, EXIT_INPUT,
                "%s holds no sweeps; give a KITTI drive, which has velodyne_points or velodyne in "
                "it, or a folder of clouds",
                folder);
}

static void find_photos(struct session *session, const char *folder, struct kitti_drive *drive) {
    for (struct kitti_frame *frame = drive->frames; frame < drive->frames + drive->count; frame++) {
        const char *png = format(session, "%s/%s.png", folder, frame->name);
        const char *jpeg = format(session, "%s/%s.jpg", folder, frame->name);
        frame->photo = exists(png) ? png : exists(jpeg) ? jpeg : NULL;
    }
}

/* A table has a row for each sweep, or for each that was asked for, or else for each number that a
 * sweep's name could have. */
static const struct row *row_of(struct session *session, const struct kitti_drive *drive,
                                size_t frame, const char *path, const struct table *table) {
    char *end;
    size_t number = strtoul(drive->frames[frame].name, &end, 10);
    bool in_order = table->count == drive->listed || table->count == drive->count;
    if (in_order ? frame < table->count : !*end && number < table->count)
        return &table->rows[in_order ? frame : number];
    record_failure(session, EXIT_INPUT,
                   "%s has %zu lines for %zu sweeps; give one a sweep, or enough for the numbers "
                   "in their names, such as that of %s",
                   path, table->count, drive->listed, drive->frames[frame].points);
    return NULL;
}

/* Each frame's time, from seconds or from lines such as "2011-09-26 13:08:24.957314930". */
static double *read_times(struct session *session, const struct kitti_drive *drive,
                          const char *path, bool dated) {
    const char *form = dated ? "a date and a time, as in 2011-09-26 13:08:24.957" : "seconds";
    struct table table;
    if (!read_table(session, path, 1 + dated, !dated, form, &table))
        return NULL;
    double *times = keep(session, allocate(drive->listed * sizeof *times));
    for (size_t i = 0; i < drive->listed; i++) {
        const struct row *row = row_of(session, drive, i, path, &table);
        if (!row)
            return NULL;
        times[i] = row->numbers[0];
        if (!dated)
            continue;
        struct tm date = {0};
        char *end = strptime(row->fields[0], "%Y-%m-%d", &date);
        const char *seconds = end && !*end ? strptime(row->fields[1], "%H:%M:", &date) : NULL;
        times[i] = seconds ? (double)timegm(&date) + strtod(seconds, &end) : NAN;
        if (!seconds || !isfinite(times[i]) || *end) {
            record_failure(session, EXIT_INPUT, "%s, line %zu: expected %s", path, row->line, form);
            return NULL;
        }
    }
    return times;
}

/* Without such a file, sweeps stay a usual turn apart. */
static bool set_times(struct session *session, const char *path, bool dated,
                      struct kitti_drive *drive) {
    const double *times = exists(path) ? read_times(session, drive, path, dated) : NULL;
    for (size_t i = 0; times && i < drive->listed; i++)
        drive->frames[i].time = times[i];
    return !session->exit_code;
}

static bool read_poses(struct session *session, const char *path, struct kitti_drive *drive) {
    struct table table;
    if (!read_table(session, path, POSE, POSE, "the 12 numbers of a 3x4 pose", &table))
        return false;
    for (size_t i = 0; i < drive->count; i++) {
        const struct row *row = row_of(session, drive, i, path, &table);
        if (!row)
            return false;
        memcpy(drive->frames[i].world_from_lidar, row->numbers, POSE * sizeof(double));
    }
    return drive->has_poses = true;
}

/* world_from_imu, `later` seconds after the reading. The world's axes are east, north and up from
 * the reading `start`, on WGS 84. */
static void pose_of_oxts(const double *oxts, const double *start, double later, double *pose) {
    const double radius = 6378137, eccentricity_squared = 6.69437999014e-3;
    double bend = 1 - eccentricity_squared * pow(sin(start[LAT] * RADIANS), 2);
    double across = radius / sqrt(bend), along = across * (1 - eccentricity_squared) / bend;
    double east = (oxts[LON] - start[LON]) * RADIANS * across * cos(start[LAT] * RADIANS);
    double north = (oxts[LAT] - start[LAT]) * RADIANS * along, sine[3], cosine[3];
    for (int axis = 0; axis < 3; axis++) {
        sine[axis] = sin(oxts[ROLL + axis] + later * oxts[W_X + axis]);
        cosine[axis] = cos(oxts[ROLL + axis] + later * oxts[W_X + axis]);
    }
    const double roll[POSE] = {1, 0, 0, 0, 0, cosine[0], -sine[0], 0, 0, sine[0], cosine[0], 0};
    const double pitch[POSE] = {cosine[1], 0, sine[1], 0, 0, 1, 0, 0, -sine[1], 0, cosine[1], 0};
    const double yaw[POSE] = {cosine[2], -sine[2], 0, 0, sine[2], cosine[2], 0, 0, 0, 0, 1, 0};
    multiply(yaw, pitch, pose);
    multiply(pose, roll, pose);
    pose[3] = east + later * oxts[V_EAST];
    pose[7] = north + later * oxts[V_NORTH];
    pose[11] = oxts[ALT] - start[ALT] + later * oxts[V_UP];
}

/* A raw drive's calibration files lie in its own folder, or in that of its day. */
static const char *day_file(struct session *session, const char *folder, const char *name) {
    const char *inside = format(session, "%s/%s", folder, name);
    return exists(inside) ? inside : format(session, "%s/../%s", folder, name);
}

static bool read_oxts(struct session *session, const char *folder, struct kitti_drive *drive) {
    const char *mounting = day_file(session, folder, "calib_imu_to_velo.txt");
    const char *stamps = format(session, "%s/oxts/timestamps.txt", folder);
    double r[9], t[3], imu_from_lidar[POSE], start[OXTS_COLUMNS];
    if (!read_key(session, mounting, "R", 9, r) || !read_key(session, mounting, "T", 3, t))
        return false;
    invert((double[]){r[0], r[1], r[2], t[0], r[3], r[4], r[5], t[1], r[6], r[7], r[8], t[2]},
           imu_from_lidar);
    bool timed =
        exists(stamps) && exists(format(session, "%s/velodyne_points/timestamps.txt", folder));
    const double *times = timed ? read_times(session, drive, stamps, true) : NULL;
    for (size_t i = 0; i < drive->count && !session->exit_code; i++) {
        struct kitti_frame *frame = &drive->frames[i];
        struct table table;
        if (!read_table(session, format(session, "%s/oxts/data/%s.txt", folder, frame->name),
                        OXTS_COLUMNS, OXTS_COLUMNS, "30 numbers", &table))
            return false;
        if (!i)
            memcpy(start, table.rows->numbers, sizeof start);
        double later = times ? frame->time - times[i] : 0;
        if (fabs(later) > USUAL_TURN_S)
            return fail(session, EXIT_INPUT,
                        "the sweep %s is %.3g s from the oxts reading of that name; use the "
                        "drive's synced folder, whose name ends in _sync",
                        frame->name, fabs(later));
        pose_of_oxts(table.rows->numbers, start, later, frame->world_from_lidar);
        multiply(frame->world_from_lidar, imu_from_lidar, frame->world_from_lidar);
    }
    return drive->has_poses = !session->exit_code;
}

static bool add_calibration(struct session *session, const char *path, struct kitti_drive *drive) {
    return !exists(path) || add_file(session, &drive->calibration, "calibration", path);
}

/* The lidar turns once between two sweeps, unless some are missing. */
static double turn_seconds(const struct kitti_drive *drive) {
    double sum = 0, count = 0;
    for (size_t i = 1; i < drive->listed; i++) {
        double step = drive->frames[i].time - drive->frames[i - 1].time;
        if (fabs(step - USUAL_TURN_S) < USUAL_TURN_S / 2) {
            sum += step;
            count++;
        }
    }
    return count > 0 ? sum / count : USUAL_TURN_S;
}

static bool read_raw(struct session *session, const char *folder, struct kitti_choice choice,
                     struct kitti_drive *drive) {
    const char *lidar = format(session, "%s/velodyne_points", folder);
    drive->layout = "KITTI raw";
    if (!list_frames(session, format(session, "%s/data", lidar), choice.most_frames, drive))
        return false;
    find_photos(session, format(session, "%s/image_%02d/data", folder, choice.camera), drive);
    if (!set_times(session, format(session, "%s/timestamps.txt", lidar), true, drive))
        return false;
    drive->turn_seconds = turn_seconds(drive);
    return add_calibration(session, day_file(session, folder, "calib_cam_to_cam.txt"), drive) &&
           add_calibration(session, day_file(session, folder, "calib_velo_to_cam.txt"), drive) &&
           (!choice.own_poses || !exists(format(session, "%s/oxts", folder)) ||
            read_oxts(session, folder, drive));
}

/* The odometry set has poses/NN.txt beside its sequences, and SemanticKITTI a poses.txt in each. */
static const char *odometry_poses(struct session *session, const char *folder) {
    const char *inside = format(session, "%s/poses.txt", folder);
    char *whole = realpath(folder, NULL);
    const char *beside =
        format(session, "%s/../../poses/%s.txt", folder, whole ? strrchr(whole, '/') + 1 : "");
    free(whole);
    return exists(inside) ? inside : exists(beside) ? beside : NULL;
}

/* Its poses are camera 0's. They become the lidar's, in the lidar's frame at the start. */
static bool read_odometry(struct session *session, const char *folder, struct kitti_choice choice,
                          struct kitti_drive *drive) {
    const char *calibration = format(session, "%s/calib.txt", folder);
    const char *poses = choice.own_poses ? odometry_poses(session, folder) : NULL;
    drive->layout = "KITTI odometry";
    if (!list_frames(session, format(session, "%s/velodyne", folder), choice.most_frames, drive) ||
        !set_times(session, format(session, "%s/times.txt", folder), false, drive) ||
        !add_calibration(session, calibration, drive))
        return false;
    find_photos(session, format(session, "%s/image_%d", folder, choice.camera), drive);
    double camera_from_lidar[POSE], lidar_from_camera[POSE];
    if (!poses || !read_key(session, calibration, "Tr", POSE, camera_from_lidar) ||
        !read_poses(session, poses, drive))
        return !session->exit_code;
    invert(camera_from_lidar, lidar_from_camera);
    for (size_t i = 0; i < drive->count; i++) {
        double *pose = drive->frames[i].world_from_lidar;
        multiply(lidar_from_camera, pose, pose);
        multiply(pose, camera_from_lidar, pose);
    }
    return true;
}

static bool read_clouds(struct session *session, const char *folder, struct kitti_choice choice,
                        struct kitti_drive *drive) {
    drive->layout = "plain";
    if (!list_frames(session, folder, choice.most_frames, drive))
        return false;
    find_photos(session, folder, drive);
    return set_times(session, format(session, "%s/times.txt", folder), false, drive);
}

bool read_kitti(struct session *session, const char *folder, struct kitti_choice choice,
                struct kitti_drive *drive) {
    *drive = (struct kitti_drive){.select = format(session, "P%d", choice.camera)};
    bool read = exists(format(session, "%s/velodyne_points", folder))
                    ? read_raw(session, folder, choice, drive)
                : exists(format(session, "%s/velodyne", folder))
                    ? read_odometry(session, folder, choice, drive)
                    : read_clouds(session, folder, choice, drive);
    return read && (!choice.poses || read_poses(session, choice.poses, drive));
}
