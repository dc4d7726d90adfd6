/* Adding sweeps to a drive, and listing them. */
#include "api/drive/internal.h"

#include "compute/geometry/origin.h"

#include <xxhash.h>

#define FASTEST_M_S 150   /* above which the poses or the times are likely in another unit */
#define LONGEST_PAUSE 300 /* sweeps' durations; times in milliseconds give 500 or more */

struct sent_sweep {
    struct rm_cloud cloud;
    struct cloud_fields fields;
};

/* A float32 `intensity` is in the records already. */
static void drop_intensity(struct cloud_fields *fields) {
    for (size_t i = 0; i < fields->count; i++)
        if (!strcmp(fields->names[i], "intensity") && fields->values[i].dtype == RM_FLOAT32) {
            size_t after = --fields->count - i;
            memmove(fields->names + i, fields->names + i + 1, after * sizeof *fields->names);
            memmove(fields->values + i, fields->values + i + 1, after * sizeof *fields->values);
        }
}

static bool check_counts(struct api_job *job, size_t count) {
    if (!lidar_check_point_times(&job->task, job->params))
        return false;
    size_t times = api_numbers(job->params, "timestamps", NULL, 0);
    if (times && times != count)
        return rm_fail_param(&job->task, "timestamps",
                             "there are %zu sweeps and %zu timestamps; give one a sweep", count,
                             times);
    return count <= LIDAR_MAX_SWEEPS ||
           rm_fail(&job->task, RM_TOO_LARGE, "there are %zu points parts; the limit is %d", count,
                   LIDAR_MAX_SWEEPS);
}

static bool decode(struct api_job *job) {
    size_t count = api_file_count(job, "points");
    if (!check_counts(job, count))
        return false;
    struct sent_sweep *sent = job->decoded = rm_alloc(&job->task, count, sizeof *sent);
    const char *last_warning = "";
    for (size_t i = 0; i < count && rm_may_go_on(&job->task); i++) {
        const char *warning;
        if (!read_cloud_fields(&job->task, api_file(job, "points", i)->bytes, job->params,
                               &sent[i].cloud, &sent[i].fields, &warning))
            return false;
        if (!api_has(job->params, "intensity_field"))
            drop_intensity(&sent[i].fields);
        if (warning && strcmp(warning, last_warning) != 0)
            api_warn(job, "%s", last_warning = warning);
    }
    return rm_ok(&job->task);
}

/* `before` is the time of the sweep before, or NULL. */
static double time_of(const struct api_job *job, size_t part, const double *before) {
    const struct rm_cloud *cloud = &((const struct sent_sweep *)job->decoded)[part].cloud;
    if (api_has(job->params, "timestamps"))
        return json_number_value(json_array_get(json_object_get(job->params, "timestamps"), part));
    if (cloud->times && cloud->count && lidar_has_absolute_times(job->params))
        return cloud->last_time;
    return before ? *before + ((const struct drive *)job->state)->sweep_duration : 0;
}

static struct rm_array plain_points(struct rm_task *task, const struct rm_cloud *cloud) {
    size_t stride = cloud->record.intensity == RM_NO_FIELD ? 3 : 4;
    float *points = rm_alloc(task, cloud->count, stride * sizeof *points);
    for (size_t i = 0; points && i < cloud->count; i++) {
        struct rm_vec3 point = rm_cloud_point(cloud, i);
        double square = rm_vec3_dot(point, point);
        bool returned = square > 0 && square < 1e30 && (!cloud->times || isfinite(cloud->times[i]));
        float *to = points + i * stride;
        to[0] = returned ? (float)point.x : NAN;
        to[1] = returned ? (float)point.y : NAN;
        to[2] = returned ? (float)point.z : NAN;
        if (stride == 4)
            to[3] = rm_cloud_value(cloud, i, cloud->record.intensity);
    }
    return (struct rm_array){RM_FLOAT32, RM_SHAPE(cloud->count, stride), points};
}

static bool pack(struct api_job *job, const struct sent_sweep *sent, double time,
                 struct rm_bytes *blob) {
    const struct drive *drive = job->state;
    struct rm_array points = plain_points(&job->task, &sent->cloud);
    if (!points.data)
        return false;
    struct rm_cloud plain = {points.data, sent->cloud.count,
                             .record = {points.shape.size[1], 0, 1, 2, RM_NO_FIELD}};
    double turn = drive->spin == DRIVE_CLOCKWISE ? -drive->sweep_duration : drive->sweep_duration;
    const float *times = sent->cloud.times
                             ? lidar_times_from_field(&job->task, job->params, &sent->cloud, time)
                         : drive->spin ? lidar_times_from_bearings(&job->task, &plain, turn)
                                       : NULL;
    if (!rm_ok(&job->task) || !drive_pack_sweep(&job->task, points, times, &sent->fields, blob))
        return false;
    rm_free(&job->task, points.data);
    if (times)
        rm_free(&job->task, times);
    return true;
}

static bool is_same_pose(const struct rm_mat4 *a, const struct rm_mat4 *b) {
    for (int i = 0; i < 12; i++)
        if (a->m[i / 4][i % 4] != b->m[i / 4][i % 4])
            return false;
    return true;
}

/* Keeps the blobs of the sweeps in `batch` that are new, and checks those sent before. */
static bool take_sweeps(struct api_job *job, size_t first, struct drive *batch) {
    struct rm_task *task = &job->task;
    const struct drive *drive = job->state;
    const struct sent_sweep *sent = job->decoded;
    for (size_t i = 0, index = first; i < batch->sweep_count && rm_may_go_on(task); i++, index++) {
        const double *before = i ? &batch->times[i - 1] : index ? &drive->times[index - 1] : NULL;
        double time = batch->times[i] = time_of(job, i, before);
        struct rm_bytes blob;
        if (before && time <= *before)
            rm_error_set(&task->error, i ? RM_INVALID : RM_CONFLICT, "timestamps",
                         "sweep %zu is at %.6f s, and the one before it at %.6f s; send sweeps in "
                         "order of time, with their timestamps, and with index to repeat one",
                         index, time, *before);
        if (!rm_ok(task) || !pack(job, &sent[i], time, &blob))
            return false;
        struct drive_sweep *sweep = &batch->sweeps[i];
        *sweep = (struct drive_sweep){.points = sent[i].cloud.count,
                                      .digest = XXH3_64bits(blob.data, blob.size)};
        if (index >= drive->sweep_count)
            api_keep_blob(job, blob, &sweep->blob);
        else if (sweep->digest != drive->sweeps[index].digest || time != drive->times[index] ||
                 !is_same_pose(&batch->poses[i], &drive->poses[index]))
            rm_error_set(&task->error, RM_CONFLICT, "index",
                         "the sweep at index %zu was sent before with other points, pose or "
                         "timestamp; the next new sweep is %zu",
                         index, drive->sweep_count);
    }
    return rm_ok(task);
}

/* A camera's z is forward, so its poses lift the lidar straight up. Few points then look moved,
 * since no sweep sees where the others put theirs. */
static void doubt_axes(struct api_job *job, size_t first, size_t count) {
    const struct drive *drive = job->state;
    double metres = 0, along_z = 0;
    for (size_t i = RM_MAX(first, 1); i < first + count; i++) {
        struct rm_mat4 step = rm_pose_between(&drive->poses[i - 1], &drive->poses[i]);
        metres += rm_vec3_length(rm_mat4_column(&step, 3));
        along_z += step.m[2][3];
    }
    if (metres > 1 && along_z > 0.9 * metres)
        api_warn(job,
                 "the lidar travels %.3g m along its own z axis. Unless it climbs or is mounted "
                 "so, the poses are a camera's, as KITTI's odometry files are; give "
                 "world_from_lidar, which is world_from_camera times camera_from_lidar",
                 along_z);
}

static void warn_of_mistakes(struct api_job *job, size_t first, size_t count) {
    const struct drive *drive = job->state;
    const struct sent_sweep *sent = job->decoded;
    for (size_t i = RM_MAX(first, 1); i < first + count; i++) {
        struct rm_mat4 step = rm_pose_between(&drive->poses[i - 1], &drive->poses[i]);
        double metres = rm_vec3_length(rm_mat4_column(&step, 3));
        double seconds = drive->times[i] - drive->times[i - 1];
        if (metres <= FASTEST_M_S * seconds && seconds <= LONGEST_PAUSE * drive->sweep_duration)
            continue;
        api_warn(job,
                 "sweep %zu is %.4g m and %.4g s from the one before; check that poses are in "
                 "metres and timestamps in seconds",
                 i, metres, seconds);
        break;
    }
    if (rm_is_far(sent->cloud.origin))
        api_warn(job,
                 "the points of sweep %zu lie %.0f m from the lidar; send them in the lidar's "
                 "frame, not the world's",
                 first, rm_vec3_length(sent->cloud.origin));
}

static bool add(struct api_job *job) {
    struct rm_task *task = &job->task;
    const struct drive *drive = job->state;
    size_t count = api_file_count(job, "points"), held = drive->sweep_count, poses;
    size_t first = api_has(job->params, "index") ? (size_t)api_integer(job->params, "index") : held;
    if (first > held)
        rm_error_set(&task->error, RM_CONFLICT, "index",
                     "index %zu leaves a gap: the drive has %zu sweeps, so the next is %zu", first,
                     held, held);
    struct drive batch = {.sweep_count = count};
    batch.poses = api_item_poses(task, job->params, "world_from_lidar", "sweep", count, &poses);
    if (poses != count)
        rm_fail_param(task, "world_from_lidar",
                      "there are %zu sweeps and one pose; give one a sweep, or pose_times", count);
    batch.sweeps = rm_alloc(task, count, sizeof *batch.sweeps);
    batch.times = rm_alloc(task, count, sizeof *batch.times);
    if (!rm_ok(task) || !take_sweeps(job, first, &batch))
        return false;
    size_t repeated = RM_MIN(held - first, count);
    if (!drive_append(job, &(struct drive){.sweep_count = count - repeated,
                                           .sweeps = batch.sweeps + repeated,
                                           .times = batch.times + repeated,
                                           .poses = batch.poses + repeated}))
        return false;
    warn_of_mistakes(job, first, count);
    doubt_axes(job, first, count);
    return api_report(job, "index", json_integer((json_int_t)first)) &&
           api_report(job, "added", json_integer((json_int_t)(count - repeated))) &&
           api_report(job, "sweeps", json_integer((json_int_t)drive->sweep_count));
}

const struct api_operation drive_add_sweeps = {
    .id = "add_sweeps",
    .method = "POST",
    .path = "/v1/drives/{name}/sweeps",
    .help = "Appends lidar sweeps, with their poses and times.",
    .access = API_CHANGE,
    .kind = &drive_kind,
    .params =
        (const struct api_param[]){
            {"world_from_lidar", API_POSES, "m", .required = true, .min_count = 1,
             .inverse = "lidar_from_world",
             .help = "The lidar's pose at each sweep's timestamp, or at each of pose_times."},
            {"timestamps", API_NUMBERS, "s", .min_count = 1,
             .help = "The time of each sweep, in rising order. The default is the time of its last "
                     "point, or else sweep_duration after the previous sweep."},
            {.type = API_INCLUDE, .fields = api_pose_time_params},
            {"index", API_INTEGER, .min = 0, .max = DRIVE_MAX_ITEMS,
             .help = "The number of the request's first sweep, counted from 0. It makes the "
                     "request safe to repeat."},
            {.type = API_INCLUDE, .fields = cloud_params},
            {.type = API_INCLUDE, .fields = lidar_point_time_params},
            {0}},
    .inputs = (const struct api_input[]){LIDAR_POINTS_INPUT, {0}},
    .decode = decode,
    .run = add,
};

static bool list(struct api_job *job) {
    const struct drive *drive = job->state;
    json_t *sweeps = json_array();
    for (size_t i = 0; i < drive->sweep_count && rm_ok(&job->task); i++)
        if (json_array_append_new(
                sweeps, json_pack("{s:I, s:f, s:I, s:o}", "index", (json_int_t)i, "timestamp",
                                  drive->times[i], "points", (json_int_t)drive->sweeps[i].points,
                                  "world_from_lidar", api_json_matrix(&drive->poses[i], 4))))
            rm_fail(&job->task, RM_FULL, "the server is out of memory for the list of sweeps");
    return api_report(job, "sweeps", sweeps);
}

const struct api_operation drive_list_sweeps = {
    .id = "list_sweeps",
    .method = "GET",
    .path = "/v1/drives/{name}/sweeps",
    .help = "Lists each sweep's time, pose and number of points.",
    .access = API_READ,
    .kind = &drive_kind,
    .run = list,
};
