/* Reads the clouds of a request, and works out how each is to be moved. */
#include "api/lidar/lidar.h"

#include "compute/geometry/upload.h"
#include "compute/runtime/lent.h"

#define LONGEST_USUAL_SHIFT_S 5
#define FAR_FOR_FLOAT32_M 0x1p17F /* from here on, it steps by over a centimetre */

const struct api_param lidar_sweep_params[] = {
    {.type = API_INCLUDE, .fields = cloud_params},
    {"time_field", API_STRING,
     .help = "The name of the field that has each point's time, to correct for motion. In npy it "
             "is a column number, counted from 0, or time for the fifth column."},
    {"time_scale", API_NUMBER, "s", .min = 0, .above_min = true, .max = 1e6,
     .help = "The seconds in one unit of time_field. The default is 1."},
    {"photo_time", API_NUMBER, "s",
     .help = "The instant that points are moved to, on the points' clock. The default is the last "
             "point's time."},
    {"twist", API_NUMBERS, "m/s, degrees/s", .min = -1e5, .max = 1e5, .min_count = 6,
     .max_count = 6, .help = "The lidar's velocity in its own frame: vx vy vz wx wy wz."},
    {"motion_poses", API_POSES, "m", .min_count = 2, .max_count = 2,
     .help = "In place of twist: world_from_lidar at two instants."},
    {"motion_times", API_NUMBERS, "s", .min_count = 2, .max_count = 2,
     .help = "The two instants of motion_poses. The defaults are the times of the first and last "
             "point."},
    {"poses", API_POSES, "m", .min_count = 1, .max_count = LIDAR_MAX_SWEEPS,
     .help = "One world_from_lidar for each points part, to accumulate sweeps. Two poses for a "
             "single cloud with times act as motion_poses."},
    {"pose_times", API_NUMBERS, "s", .min_count = 1, .max_count = LIDAR_MAX_SWEEPS,
     .help = "With time_field: the instant of each of poses. The default is the time of that "
             "sweep's last point."},
    {"photo_pose", API_POSE, "m",
     .help = "The lidar's pose, world_from_lidar, when the photo was taken. The default is the "
             "identity."},
    {0},
};

/* Two poses of one timed sweep can only be its motion. */
static bool take_poses_as_motion(struct api_job *job, size_t sweep_count) {
    static const char *const renamed[][2] = {{"poses", "motion_poses"},
                                             {"pose_times", "motion_times"}};
    json_t *params = job->params;
    if (sweep_count != 1 || json_array_size(json_object_get(params, "poses")) != 2 ||
        !api_has(params, "time_field") || api_has(params, "twist") ||
        api_has(params, "motion_poses"))
        return true;
    for (size_t i = 0; i < RM_COUNT(renamed); i++) {
        json_t *pair = json_object_get(params, renamed[i][0]);
        if (pair && json_array_size(pair) != 2)
            return rm_fail_param(&job->task, renamed[i][0], "give two pose_times for two poses");
        if (pair && json_object_set(params, renamed[i][1], pair))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for a motion");
        json_object_del(params, renamed[i][0]);
    }
    return true;
}

static bool check_combination(struct api_job *job, size_t sweep_count) {
    static const char *const needs[][2] = {
        {"twist", "time_field"},          {"motion_poses", "time_field"},
        {"time_scale", "time_field"},     {"photo_time", "time_field"},
        {"motion_times", "motion_poses"}, {"pose_times", "poses"},
        {"pose_times", "time_field"}};
    struct rm_task *task = &job->task;
    const json_t *params = job->params;
    for (size_t i = 0; i < RM_COUNT(needs); i++)
        if (api_has(params, needs[i][0]) && !api_has(params, needs[i][1]))
            return rm_fail_param(task, needs[i][0], "%s needs %s", needs[i][0], needs[i][1]);
    if (api_has(params, "time_field") &&
        api_has(params, "twist") == api_has(params, "motion_poses"))
        return rm_fail_param(task, "time_field", "time_field needs either twist or motion_poses");
    if (api_has(params, "poses") && api_has(params, "photo_time"))
        return rm_fail_param(task, "photo_time",
                             "with poses, each sweep is moved to its pose's instant: give "
                             "pose_times and photo_pose instead of photo_time");
    static const char *const lists[] = {"poses", "pose_times"};
    for (size_t i = 0; i < RM_COUNT(lists); i++) {
        size_t given = json_array_size(json_object_get(params, lists[i]));
        if (given && given != sweep_count)
            return rm_fail_param(task, lists[i],
                                 "%s has %zu entries for %zu points parts; give one for each",
                                 lists[i], given, sweep_count);
    }
    return sweep_count <= LIDAR_MAX_SWEEPS ||
           rm_fail(task, RM_TOO_LARGE, "there are %zu points parts; the limit is %d", sweep_count,
                   LIDAR_MAX_SWEEPS);
}

static bool is_too_far_for_float32(struct rm_task *task, const struct rm_cloud *cloud) {
    size_t far = 0, tried = 0;
    struct rm_cloud first = *cloud;
    if (rm_is_on_device(cloud->records)) { /* one transfer, rather than one a point */
        first.count = RM_MIN(cloud->count, 16);
        if (!rm_cloud_to_host(task, &first))
            return false;
        cloud = &first;
    }
    for (size_t i = 0; i < cloud->count; i += cloud->count / 16 + 1, tried++) {
        float x = fabsf(rm_cloud_value(cloud, i, cloud->record.x));
        float y = fabsf(rm_cloud_value(cloud, i, cloud->record.y));
        far += fmaxf(x, y) >= FAR_FOR_FLOAT32_M && fmaxf(x, y) < 1e8F;
    }
    return 2 * far > tried;
}

/* Points stay on a caller's GPU only for the outputs listed here, which never read them on the
 * host. So a new output is safe until it is listed. */
static bool may_stay_on_device(const struct api_job *job) {
    static const char *const outputs[] = {
        "depth",           "intensity",   "index", "pixels",  "pixel_depth",
        "pixel_intensity", "pixel_index", "uv",    "visible", "colors",
        "overlay",         "dense_depth", "range", "height",  "density"};
    size_t listed = 0;
    for (size_t i = 0; i < RM_COUNT(outputs); i++)
        listed += api_wants(job, outputs[i]);
    return listed == job->output_count && job->format == API_SAFETENSORS;
}

static bool read_clouds(struct api_job *job, struct lidar_sweeps *sweeps) {
    const char *last_warning = "";
    for (size_t i = 0; i < sweeps->count; i++) {
        struct rm_cloud *cloud = &sweeps->items[i].cloud;
        const char *warning;
        if (!read_cloud_in_place(&job->task, api_file(job, "points", i), job->params, cloud,
                                 &warning) ||
            (!may_stay_on_device(job) && !rm_cloud_to_host(&job->task, cloud)))
            return false;
        if (!warning && is_too_far_for_float32(&job->task, cloud))
            warning = "the cloud's coordinates are float32 and so far from 0, as UTM's are, that "
                      "they were rounded by centimetres or more before they were sent; save them "
                      "as float64 or LAS, or subtract an origin first";
        if (warning && strcmp(warning, last_warning) != 0)
            api_warn(job, "%s", last_warning = warning);
        sweeps->points += cloud->count;
        if (sweeps->points > RM_MAX_POINTS)
            return rm_fail(&job->task, RM_TOO_LARGE,
                           "the sweeps have %zu points or more; the limit is %d", sweeps->points,
                           RM_MAX_POINTS);
        sweeps->device_bytes += (double)rm_cloud_bytes(cloud);
    }
    return true;
}

bool lidar_given_twist(const json_t *params, struct rm_twist *twist) {
    double given[6] = {0};
    bool has = api_numbers(params, "twist", given, RM_COUNT(given));
    twist->linear = (struct rm_vec3){given[0], given[1], given[2]};
    twist->angular = rm_vec3_scale((struct rm_vec3){given[3], given[4], given[5]}, rm_radians(1));
    return has;
}

/* `span` is the first and last time of all points. */
static bool find_twist(struct api_job *job, const double span[2], struct rm_twist *twist) {
    if (lidar_given_twist(job->params, twist))
        return true;
    double times[2] = {span[0], span[1]};
    api_numbers(job->params, "motion_times", times, RM_COUNT(times));
    if (!(times[1] - times[0] >= 1e-9))
        return rm_fail_param(&job->task, "motion_times",
                             "motion_poses are at %.9g s and %.9g s; the second must be later",
                             times[0], times[1]);
    const json_t *poses = json_object_get(job->params, "motion_poses");
    struct rm_mat4 start = api_matrix(json_array_get(poses, 0));
    struct rm_mat4 end = api_matrix(json_array_get(poses, 1));
    *twist = rm_twist_scale(rm_twist_between(&start, &end), 1 / (times[1] - times[0]));
    return true;
}

static double target_time(const json_t *params, size_t sweep, const struct rm_cloud *cloud,
                          double last_of_all) {
    if (api_has(params, "pose_times"))
        return json_number_value(json_array_get(json_object_get(params, "pose_times"), sweep));
    if (api_has(params, "poses"))
        return cloud->last_time;
    return api_has(params, "photo_time") ? api_number(params, "photo_time") : last_of_all;
}

static bool set_motion(struct api_job *job, struct lidar_sweeps *sweeps) {
    double span[2] = {INFINITY, -INFINITY}, longest = 0;
    for (size_t i = 0; i < sweeps->count; i++)
        if (sweeps->items[i].cloud.count) {
            span[0] = fmin(span[0], sweeps->items[i].cloud.first_time);
            span[1] = fmax(span[1], sweeps->items[i].cloud.last_time);
        }
    struct rm_twist twist;
    if (!sweeps->points || !find_twist(job, span, &twist))
        return rm_ok(&job->task);
    for (size_t i = 0; i < sweeps->count; i++) {
        struct rm_lidar_sweep *sweep = &sweeps->items[i];
        sweep->twist = twist;
        sweep->time = target_time(job->params, i, &sweep->cloud, span[1]);
        if (sweep->cloud.count)
            longest = fmax(longest, fmax(sweep->time - sweep->cloud.first_time,
                                         sweep->cloud.last_time - sweep->time));
    }
    if (longest > LONGEST_USUAL_SHIFT_S)
        api_warn(job,
                 "points were moved by up to %.6g s of motion; their times run from %.6f to %.6f "
                 "s, so check time_scale, and that photo_time is in seconds on the same clock",
                 longest, span[0], span[1]);
    return true;
}

static bool set_poses(struct api_job *job, struct lidar_sweeps *sweeps) {
    struct rm_mat4 world_from_lidar = api_matrix(json_object_get(job->params, "photo_pose"));
    struct rm_mat4 lidar_from_world = rm_mat4_identity();
    rm_mat4_invert(&world_from_lidar, &lidar_from_world);
    struct rm_mat4 *poses = rm_alloc(&job->task, sweeps->count, sizeof *poses);
    for (size_t i = 0; poses && i < sweeps->count; i++) {
        struct rm_mat4 world_from_sweep =
            api_matrix(json_array_get(json_object_get(job->params, "poses"), i));
        poses[i] = rm_mat4_multiply(&lidar_from_world, &world_from_sweep);
        sweeps->items[i].lidar_from_sweep = &poses[i];
    }
    return poses;
}

bool lidar_decode_sweeps(struct api_job *job, struct lidar_sweeps *sweeps) {
    *sweeps = (struct lidar_sweeps){.count = api_file_count(job, "points")};
    sweeps->items = rm_alloc_zeroed(&job->task, sweeps->count, sizeof *sweeps->items);
    if (!sweeps->items || !take_poses_as_motion(job, sweeps->count) ||
        !check_combination(job, sweeps->count) || !read_clouds(job, sweeps))
        return false;
    bool moves = api_has(job->params, "time_field");
    bool posed = api_has(job->params, "poses") || api_has(job->params, "photo_pose");
    bool has_poses = api_has(job->params, "poses");
    for (size_t i = 0; i < sweeps->count; i++)
        sweeps->items[i].is_in_world = !moves && !has_poses;
    if (sweeps->count > 1 && !moves && !posed)
        api_warn(job,
                 "%zu points parts came with no poses, so they were merged as they are into one "
                 "result; give poses to accumulate sweeps (identities, if they share a frame), or "
                 "send one request for each scan",
                 sweeps->count);
    if (moves || posed || sweeps->count > 1)
        sweeps->device_bytes += (double)sweeps->points * 5 * sizeof(float);
    return api_report(job, "points", json_integer((json_int_t)sweeps->points)) &&
           (!moves || set_motion(job, sweeps)) && (!posed || set_poses(job, sweeps));
}
