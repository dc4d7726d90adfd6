/* Gives a batch's scans their points' times, and the lidar's motion during each. */
#include "api/fusion/frames/batch.h"

#include "api/lidar/lidar.h"
#include "compute/geometry/trajectory.h"

const struct api_param fusion_scan_params[] = {
    {"world_from_lidar", API_POSES, "m", .inverse = "lidar_from_world",
     .help = "In place of world_from_camera: the poses of the lidar, or of the frame that a rig's "
             "extrinsics start from."},
    {"twist", API_NUMBERS, "m/s, degrees/s", .min = -1e5, .max = 1e5, .min_count = 6,
     .max_count = 6,
     .help = "The lidar's velocity in its own frame: vx vy vz wx wy wz. By default it is derived "
             "from the poses."},
    {.type = API_INCLUDE, .fields = cloud_layout_params},
    {.type = API_INCLUDE, .fields = lidar_point_time_params},
    {0}};

/* Without timestamps, a scan is at the time of its last point. */
static void take_times_from_points(struct rm_task *task, const struct part_series *parts,
                                   struct batch *batch) {
    for (size_t i = 0; i < parts->count; i++)
        if (!parts->clouds[i].times || !parts->clouds[i].count)
            return;
    batch->times = rm_alloc(task, parts->count, sizeof *batch->times);
    for (size_t i = 0; batch->times && i < parts->count; i++)
        batch->times[i] = parts->clouds[i].last_time;
}

/* The request's poses, if it has two or more at known times that rise. */
static bool find_path(struct rm_task *task, const json_t *params, const struct batch *batch,
                      struct rm_trajectory *path) {
    const json_t *given = json_object_get(params, "world_from_lidar");
    size_t count = json_array_size(given), stamps = api_numbers(params, "pose_times", NULL, 0);
    if (count < 2 || !batch->times || count != (stamps ? stamps : batch->count))
        return false;
    struct rm_mat4 *poses = rm_alloc(task, count, sizeof *poses);
    double *times = stamps ? rm_alloc(task, count, sizeof *times) : batch->times;
    if (!rm_ok(task))
        return false;
    api_numbers(params, "pose_times", times, stamps);
    for (size_t i = 0; i < count; i++) {
        poses[i] = api_matrix(json_array_get(given, i));
        if (i && times[i] < times[i - 1])
            return false;
    }
    *path = (struct rm_trajectory){poses, times, count};
    return times[count - 1] > times[0];
}

/* The twist over one turn about the middle of the points' times, in seconds from the scan's. */
static struct rm_twist twist_along(const struct rm_trajectory *path, double time,
                                   const struct rm_cloud *cloud, const json_t *params,
                                   double turn_seconds) {
    double middle = !cloud->times ? time
                                  : (cloud->first_time + cloud->last_time) / 2 +
                                        (lidar_has_absolute_times(params) ? 0 : time);
    return rm_trajectory_twist(path, middle - turn_seconds / 2, middle + turn_seconds / 2);
}

bool fusion_make_scans(struct rm_task *task, const struct part_series *parts, const json_t *params,
                       const struct rm_lidar_settings *lidar, struct batch *batch) {
    if (!api_has(params, "world_from_lidar") || api_boolean(params, "track"))
        return rm_fail_param(task, "world_from_lidar",
                             "scans are not tracked: give their poses as world_from_lidar");
    if (api_has(params, "twist") && !api_has(params, "time_field") && !lidar->spin)
        return rm_fail_param(task, "twist", "twist needs time_field, or a scene's lidar.spin");
    if (!lidar_check_point_times(task, params))
        return false;
    if (!batch->times && lidar_has_absolute_times(params))
        take_times_from_points(task, parts, batch);
    struct rm_twist twist;
    struct rm_trajectory path = {0};
    bool has_twist = lidar_given_twist(params, &twist);
    bool moves = has_twist || find_path(task, params, batch, &path);
    struct rm_lidar_sweep *scans = rm_alloc_zeroed(task, batch->count, sizeof *scans);
    for (size_t i = 0; i < batch->count && rm_may_go_on(task); i++) {
        const struct rm_cloud *sent = &parts->clouds[i];
        struct rm_lidar_sweep *sweep = &scans[i];
        batch->frames[i].scan = sweep;
        sweep->cloud = *sent;
        sweep->cloud.times = NULL;
        bool is_timed = sent->times || lidar->spin;
        batch->is_skewed |= is_timed && !moves;
        if (!is_timed || !moves)
            continue;
        double time = batch->times ? batch->times[i] : sent->last_time;
        sweep->twist =
            has_twist ? twist : twist_along(&path, time, sent, params, lidar->sweep_duration);
        sweep->cloud.first_time = 0;
        sweep->cloud.times =
            sent->times
                ? lidar_times_from_field(task, params, sent, time)
                : lidar_times_from_bearings(task, sent, lidar->spin * lidar->sweep_duration);
    }
    return rm_ok(task);
}
