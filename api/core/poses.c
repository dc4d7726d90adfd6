/* Poses for a request's frames or sweeps, given one by one or as a path with its own times. */
#include "api/core/params.h"

#include "compute/geometry/trajectory.h"

const struct api_param api_pose_time_params[] = {
    {"pose_times", API_NUMBERS, "s", .min_count = 1,
     .help = "The time of each pose, in rising order. The poses are then interpolated to the "
             "timestamps."},
    {"max_pose_gap", API_NUMBER, "s", .min = 0, .max = 1e9,
     .help = "With pose_times: the longest time allowed between a timestamp and the nearest pose. "
             "The default is 0.5."},
    {0},
};

bool api_read_pose_times(struct rm_task *task, const json_t *params, const char *name,
                         struct rm_trajectory *path) {
    size_t count = api_numbers(params, "pose_times", NULL, 0);
    if (count != path->count)
        return rm_fail_param(task, "pose_times",
                             "there are %zu pose_times and %zu poses in %s; give one a pose", count,
                             path->count, name);
    double *times = rm_alloc(task, count, sizeof *times);
    if (!times)
        return false;
    api_numbers(params, "pose_times", times, count);
    path->times = times;
    for (size_t i = 1; i < count; i++)
        if (times[i] < times[i - 1])
            return rm_fail_param(task, "pose_times",
                                 "pose_times goes back from %.6f to %.6f s; sort the poses by time",
                                 times[i - 1], times[i]);
    return true;
}

static struct rm_mat4 *interpolate(struct rm_task *task, const json_t *params, const char *noun,
                                   const struct rm_trajectory *path, size_t items) {
    struct rm_mat4 *poses = rm_alloc(task, items, sizeof *poses);
    for (size_t i = 0; i < items && rm_ok(task); i++) {
        double time = json_number_value(json_array_get(json_object_get(params, "timestamps"), i));
        double gap;
        poses[i] = rm_trajectory_at(path, time, &gap);
        if (gap > api_number_or(params, "max_pose_gap", 0.5))
            rm_fail_param(task, "pose_times",
                          "the %s at %.6f s is %.3g s from the nearest pose; check that both are "
                          "in seconds on one clock, leave the %s out, or raise max_pose_gap",
                          noun, time, gap, noun);
    }
    return poses;
}

struct rm_mat4 *api_item_poses(struct rm_task *task, const json_t *params, const char *name,
                               const char *noun, size_t items, size_t *count) {
    const json_t *given = json_object_get(params, name);
    *count = json_array_size(given);
    struct rm_mat4 *poses = given ? rm_alloc(task, *count, sizeof *poses) : NULL;
    for (size_t i = 0; poses && i < *count; i++)
        poses[i] = api_matrix(json_array_get(given, i));
    if (!api_has(params, "pose_times")) {
        if (given && *count != 1 && *count != items)
            rm_fail_param(task, name,
                          "there are %zu %ss and %zu poses; give one, one a %s, or pose_times",
                          items, noun, *count, noun);
        return poses;
    }
    if (!api_has(params, "timestamps"))
        rm_fail_param(task, "pose_times", "pose_times needs the %ss' timestamps", noun);
    struct rm_trajectory path = {poses, NULL, *count};
    *count = items;
    return api_read_pose_times(task, params, name, &path)
               ? interpolate(task, params, noun, &path, items)
               : NULL;
}
