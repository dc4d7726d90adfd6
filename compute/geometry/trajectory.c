#include "compute/geometry/trajectory.h"

/* The last pose that is not after that time, or else the first. */
static size_t pose_before(const struct rm_trajectory *trajectory, double time) {
    size_t low = 0, high = trajectory->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (trajectory->times[middle] <= time)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct rm_mat4 rm_trajectory_at(const struct rm_trajectory *trajectory, double time, double *gap) {
    size_t before = pose_before(trajectory, time);
    double since = time - trajectory->times[before];
    *gap = fabs(since);
    if (since <= 0 || before + 1 == trajectory->count)
        return trajectory->poses[before];
    double until = trajectory->times[before + 1] - time;
    *gap = fmin(since, until);
    return rm_pose_interpolate(&trajectory->poses[before], &trajectory->poses[before + 1],
                               since / (since + until));
}

struct rm_mat4 rm_trajectory_extended(const struct rm_trajectory *trajectory, double time) {
    size_t before = pose_before(trajectory, time);
    if (trajectory->count == 1 || time == trajectory->times[before])
        return trajectory->poses[before];
    before -= before + 1 == trajectory->count;
    const double *times = trajectory->times + before;
    double share = times[1] > times[0] ? (time - times[0]) / (times[1] - times[0]) : 0;
    return rm_pose_interpolate(&trajectory->poses[before], &trajectory->poses[before + 1], share);
}

struct rm_twist rm_trajectory_twist(const struct rm_trajectory *trajectory, double from,
                                    double to) {
    struct rm_mat4 start = rm_trajectory_extended(trajectory, from);
    struct rm_mat4 end = rm_trajectory_extended(trajectory, to);
    return rm_twist_scale(rm_twist_between(&start, &end), 1 / (to - from));
}

size_t rm_trajectory_nearest(const struct rm_trajectory *trajectory, double time) {
    size_t before = pose_before(trajectory, time);
    const double *times = trajectory->times + before;
    return before + (before + 1 < trajectory->count && times[1] - time < time - times[0]);
}
