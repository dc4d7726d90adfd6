/* Drives as a kind of resource. A log entry has `version`, and a row for each sweep or photo that
 * it adds. A saved drive has the rows of all, and `settings`.
 *
 *   sweep_blobs   uint64 [n, 4]    the blob's id and size, its digest, and its number of points
 *   sweep_poses   float64 [n, 13]  the time, then the top three rows of world_from_lidar
 *   photo_blobs   uint64 [n, 4]    the blob's id and size, its digest, and whether it has a pose
 *   photo_poses   float64 [n, 13]  as a sweep's
 *   photo_cameras uint8 [n, 65]    the camera's name, padded with zeros */
#include "api/drive/internal.h"

#include "compute/runtime/fault.h"

#include <stdlib.h>

#define VERSION 1
enum { BLOB_COLUMNS = 4, POSE_COLUMNS = 13 };

static bool damaged(struct rm_task *task, const char *what) {
    return rm_fail(task, RM_INVALID, "the saved drive is damaged, in its %s", what);
}

/* Appends to the list whose pointer is at `list`. Its room is a power of two, so most appends leave
 * it where it is. */
static bool extend(struct rm_task *task, void *list, size_t count, const void *added, size_t more,
                   size_t size) {
    if (!more || !rm_ok(task))
        return rm_ok(task);
    size_t room = 1;
    while (room < count + more)
        room *= 2;
    char *items;
    memcpy(&items, list, sizeof items);
    if (rm_fault() || !(items = realloc(items, room * size)))
        return rm_fail(task, RM_FULL, "the server is out of memory for a drive's index");
    memcpy(items + count * size, added, more * size);
    memcpy(list, &items, sizeof items);
    return true;
}

static bool append(struct rm_task *task, struct drive *drive, const struct drive *added) {
    size_t sweeps = drive->sweep_count, photos = drive->photo_count, more = added->sweep_count;
    size_t blobs = sweeps + photos;
    extend(task, &drive->sweeps, sweeps, added->sweeps, more, sizeof *drive->sweeps);
    extend(task, &drive->times, sweeps, added->times, more, sizeof *drive->times);
    extend(task, &drive->poses, sweeps, added->poses, more, sizeof *drive->poses);
    extend(task, &drive->photos, photos, added->photos, added->photo_count, sizeof *drive->photos);
    for (size_t i = 0; i < more + added->photo_count; i++)
        extend(task, &drive->blobs, blobs++,
               i < more ? &added->sweeps[i].blob : &added->photos[i - more].blob, 1,
               sizeof *drive->blobs);
    if (!rm_ok(task))
        return false;
    drive->sweep_count += more;
    drive->photo_count += added->photo_count;
    return true;
}

static bool check_room(struct rm_task *task, const struct drive *drive, size_t more) {
    return drive->sweep_count + drive->photo_count + more <= DRIVE_MAX_ITEMS ||
           rm_fail(task, RM_TOO_LARGE, "a drive holds at most %d sweeps and photos; start another",
                   DRIVE_MAX_ITEMS);
}

static void write_row(uint64_t *blob_row, double *pose_row, const uint64_t blob[BLOB_COLUMNS],
                      double time, const struct rm_mat4 *pose) {
    memcpy(blob_row, blob, BLOB_COLUMNS * sizeof *blob_row);
    pose_row[0] = time;
    memcpy(pose_row + 1, pose->m, (POSE_COLUMNS - 1) * sizeof *pose_row);
}

static bool save_rows(struct rm_task *task, const struct drive *drive, struct api_bundle *saved) {
    size_t count = drive->sweep_count;
    uint64_t *blobs =
        api_bundle_add(task, saved, "sweep_blobs", RM_UINT64, RM_SHAPE(count, BLOB_COLUMNS));
    double *poses =
        api_bundle_add(task, saved, "sweep_poses", RM_FLOAT64, RM_SHAPE(count, POSE_COLUMNS));
    for (size_t i = 0; rm_ok(task) && i < count; i++) {
        const struct drive_sweep *sweep = &drive->sweeps[i];
        write_row(blobs + i * BLOB_COLUMNS, poses + i * POSE_COLUMNS,
                  (uint64_t[]){sweep->blob.id, sweep->blob.size, sweep->digest, sweep->points},
                  drive->times[i], &drive->poses[i]);
    }
    count = drive->photo_count;
    blobs = api_bundle_add(task, saved, "photo_blobs", RM_UINT64, RM_SHAPE(count, BLOB_COLUMNS));
    poses = api_bundle_add(task, saved, "photo_poses", RM_FLOAT64, RM_SHAPE(count, POSE_COLUMNS));
    char *names =
        api_bundle_add(task, saved, "photo_cameras", RM_UINT8, RM_SHAPE(count, DRIVE_NAME_SIZE));
    for (size_t i = 0; rm_ok(task) && i < count; i++) {
        const struct drive_photo *photo = &drive->photos[i];
        write_row(blobs + i * BLOB_COLUMNS, poses + i * POSE_COLUMNS,
                  (uint64_t[]){photo->blob.id, photo->blob.size, photo->digest, photo->has_pose},
                  photo->time, &photo->world_from_lidar);
        memcpy(names + i * DRIVE_NAME_SIZE, photo->camera, DRIVE_NAME_SIZE);
    }
    return api_bundle_set(task, saved, "version", json_integer(VERSION));
}

static size_t rows_of(const struct api_bundle *saved, const char *blobs) {
    const struct rm_array *array = api_bundle_find(saved, blobs);
    return array ? rm_shape_count(&array->shape) / BLOB_COLUMNS : 0;
}

static bool read_pose(const double *row, double *time, struct rm_mat4 *pose) {
    for (int i = 0; i < POSE_COLUMNS; i++)
        if (!(fabs(row[i]) <= 1e30))
            return false;
    *time = row[0];
    *pose = rm_mat4_identity();
    memcpy(pose->m, row + 1, (POSE_COLUMNS - 1) * sizeof *row);
    return !rm_mat4_rigid_fault(pose);
}

static bool read_sweeps(struct rm_task *task, const struct api_bundle *saved, double after,
                        struct drive *added) {
    size_t count = added->sweep_count;
    const uint64_t *blobs =
        api_bundle_expect(task, saved, "sweep_blobs", RM_UINT64, count * BLOB_COLUMNS);
    const double *poses =
        api_bundle_expect(task, saved, "sweep_poses", RM_FLOAT64, count * POSE_COLUMNS);
    added->sweeps = rm_alloc(task, count, sizeof *added->sweeps);
    added->times = rm_alloc(task, count, sizeof *added->times);
    added->poses = rm_alloc(task, count, sizeof *added->poses);
    for (size_t i = 0; rm_ok(task) && i < count; after = added->times[i++]) {
        const uint64_t *row = blobs + i * BLOB_COLUMNS;
        added->sweeps[i] = (struct drive_sweep){{row[0], row[1]}, row[3], row[2]};
        if (!read_pose(poses + i * POSE_COLUMNS, &added->times[i], &added->poses[i]) ||
            added->times[i] <= after || row[3] > RM_MAX_POINTS)
            return damaged(task, "sweeps");
    }
    return rm_ok(task);
}

static bool read_photos(struct rm_task *task, const struct api_bundle *saved, struct drive *added) {
    size_t count = added->photo_count;
    const uint64_t *blobs =
        api_bundle_expect(task, saved, "photo_blobs", RM_UINT64, count * BLOB_COLUMNS);
    const double *poses =
        api_bundle_expect(task, saved, "photo_poses", RM_FLOAT64, count * POSE_COLUMNS);
    const char *names =
        api_bundle_expect(task, saved, "photo_cameras", RM_UINT8, count * DRIVE_NAME_SIZE);
    added->photos = rm_alloc(task, count, sizeof *added->photos);
    for (size_t i = 0; rm_ok(task) && i < count; i++) {
        const uint64_t *row = blobs + i * BLOB_COLUMNS;
        struct drive_photo *photo = &added->photos[i];
        *photo = (struct drive_photo){{row[0], row[1]}, row[2], .has_pose = row[3] != 0};
        memcpy(photo->camera, names + i * DRIVE_NAME_SIZE, DRIVE_NAME_SIZE - 1);
        if (!read_pose(poses + i * POSE_COLUMNS, &photo->time, &photo->world_from_lidar) ||
            (photo->camera[0] && !api_is_name(photo->camera)))
            return damaged(task, "photos");
    }
    return rm_ok(task);
}

static bool apply(struct rm_task *task, void *state, const struct api_bundle *entry) {
    struct drive *drive = state;
    if (api_integer(entry->summary, "version") != VERSION)
        return rm_fail(task, RM_INVALID, "this is not a saved drive of version %d", VERSION);
    struct drive added = {.sweep_count = rows_of(entry, "sweep_blobs"),
                          .photo_count = rows_of(entry, "photo_blobs")};
    double after = drive->sweep_count ? drive->times[drive->sweep_count - 1] : -INFINITY;
    return check_room(task, drive, added.sweep_count + added.photo_count) &&
           read_sweeps(task, entry, after, &added) && read_photos(task, entry, &added) &&
           append(task, drive, &added);
}

bool drive_append(struct api_job *job, const struct drive *added) {
    size_t count = added->sweep_count + added->photo_count;
    if (!count || !check_room(&job->task, job->state, count))
        return rm_ok(&job->task);
    job->dirty = true;
    return save_rows(&job->task, added, &job->entry) && append(&job->task, job->state, added);
}

static void destroy(void *state) {
    struct drive *drive = state;
    if (!drive)
        return;
    free(drive->sweeps);
    free(drive->times);
    free(drive->poses);
    free(drive->photos);
    free(drive->blobs);
    drive_cache_release(drive->cache);
    free(drive);
}

static struct drive empty_drive(const json_t *checked) {
    struct drive drive = {.sweep_duration = api_number(checked, "sweep_duration")};
    for (enum drive_spin spin = DRIVE_NO_SPIN; lidar_spins[spin]; spin++)
        if (api_is(checked, "spin", lidar_spins[spin]))
            drive.spin = spin;
    return drive;
}

static void *load(struct rm_task *task, const struct api_bundle *saved) {
    const json_t *given = json_object_get(saved->summary, "settings");
    if (!json_is_object(given)) {
        damaged(task, "settings");
        return NULL;
    }
    json_t *checked =
        api_check_params(task, (const struct api_param *const[]){lidar_spin_params, NULL}, given);
    struct drive *drive = rm_alloc_lasting(task, 1, sizeof *drive);
    if (drive)
        *drive = empty_drive(checked);
    json_decref(checked);
    if (drive && (drive->cache = drive_cache_new(task)) && apply(task, drive, saved))
        return drive;
    destroy(drive);
    return NULL;
}

static void *clone_state(struct rm_task *task, const void *state) {
    const struct drive *original = state;
    struct drive *drive = rm_alloc_lasting(task, 1, sizeof *drive);
    if (!drive)
        return NULL;
    *drive = (struct drive){.spin = original->spin,
                            .sweep_duration = original->sweep_duration,
                            .cache = drive_cache_share(original->cache)};
    if (append(task, drive, original))
        return drive;
    destroy(drive);
    return NULL;
}

static bool save(struct rm_task *task, const void *state, struct api_bundle *saved) {
    const struct drive *drive = state;
    return api_bundle_set(task, saved, "settings",
                          json_pack("{s:s, s:f}", "spin", lidar_spins[drive->spin],
                                    "sweep_duration", drive->sweep_duration)) &&
           save_rows(task, drive, saved);
}

static size_t list_blobs(const void *state, const struct api_blob **list) {
    const struct drive *drive = state;
    *list = drive->blobs;
    return drive->sweep_count + drive->photo_count;
}

static size_t size(const void *state) {
    const struct drive *drive = state;
    size_t a_sweep = sizeof *drive->sweeps + sizeof *drive->times + sizeof *drive->poses;
    return sizeof *drive + drive->sweep_count * (a_sweep + sizeof *drive->blobs) +
           drive->photo_count * (sizeof *drive->photos + sizeof *drive->blobs);
}

static json_t *describe(const void *state) {
    const struct drive *drive = state;
    size_t count = drive->sweep_count, points = 0, stored = 0;
    double distance = 0;
    for (size_t i = 0; i < count; i++) {
        points += drive->sweeps[i].points;
        distance += rm_vec3_length(rm_vec3_subtract(rm_mat4_column(&drive->poses[i], 3),
                                                    rm_mat4_column(&drive->poses[i - !!i], 3)));
    }
    for (size_t i = 0; i < count + drive->photo_count; i++)
        stored += drive->blobs[i].size;
    return json_pack("{s:s, s:f, s:I, s:I, s:I, s:o, s:o, s:f, s:I}", "spin",
                     lidar_spins[drive->spin], "sweep_duration", drive->sweep_duration, "sweeps",
                     (json_int_t)count, "points", (json_int_t)points, "photos",
                     (json_int_t)drive->photo_count, "first_time",
                     api_json_number(count ? drive->times[0] : NAN), "last_time",
                     api_json_number(count ? drive->times[count - 1] : NAN), "distance", distance,
                     "stored_bytes", (json_int_t)stored);
}

const struct api_kind drive_kind = {.collection = "drives",
                                    .noun = "drive",
                                    .load = load,
                                    .apply = apply,
                                    .save = save,
                                    .clone = clone_state,
                                    .blobs = list_blobs,
                                    .size = size,
                                    .describe = describe,
                                    .destroy = destroy};

static bool decode_creation(struct api_job *job) {
    struct drive drive = empty_drive(job->params);
    return save(&job->task, &drive, &job->entry);
}

const struct api_operation drive_create = {
    .id = "create_drive",
    .method = "PUT",
    .path = "/v1/drives/{name}",
    .help = "Creates an empty drive, for one lidar's sweeps and the photos taken with them.",
    .access = API_CREATE,
    .kind = &drive_kind,
    .params = lidar_spin_params,
    .decode = decode_creation,
};
