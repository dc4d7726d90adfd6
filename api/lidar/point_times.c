/* When each point of a sweep was measured, in seconds from the sweep's own time. */
#include "api/lidar/lidar.h"

#define LONGEST_OFFSET_S 2

const struct api_param lidar_spin_params[] = {
    {"spin", API_STRING, .fallback = "\"none\"", .choices = lidar_spins,
     .help = "Which way the lidar turns, seen from above. Points without a time_field then get a "
             "time from their bearing, and a sweep's timestamp is when the lidar faced +x."},
    {"sweep_duration", API_NUMBER, "s", .fallback = "0.1", .min = 1e-3, .max = 2,
     .help = "How long one turn takes. In a drive it is also the step between sweeps that come "
             "without times."},
    {0},
};

const char *const lidar_spins[] = {"none", "clockwise", "counterclockwise", NULL};

const struct api_param lidar_point_time_params[] = {
    {"time_field", API_STRING,
     .help = "The name of the field that has each point's time. It turns on the correction for "
             "motion during a sweep."},
    {"time_scale", API_NUMBER, "s", .min = 0, .above_min = true, .max = 1e6,
     .help = "The seconds in one unit of time_field. The default is 1."},
    {"point_times", API_STRING, .choices = API_CHOICES("relative", "absolute"),
     .help = "Whether time_field counts from the sweep's timestamp (relative) or uses the same "
             "clock as it (absolute). The default is relative if timestamps are given, and "
             "otherwise absolute."},
    {0},
};

bool lidar_check_point_times(struct rm_task *task, const json_t *params) {
    static const char *const timed[] = {"time_scale", "point_times"};
    for (size_t i = 0; i < RM_COUNT(timed); i++)
        if (api_has(params, timed[i]) && !api_has(params, "time_field"))
            return rm_fail_param(task, timed[i], "%s needs time_field", timed[i]);
    return true;
}

bool lidar_has_absolute_times(const json_t *params) {
    return api_has(params, "point_times") ? api_is(params, "point_times", "absolute")
                                          : !api_has(params, "timestamps");
}

const float *lidar_times_from_bearings(struct rm_task *task, const struct rm_cloud *cloud,
                                       double turn_seconds) {
    float a_radian = (float)(turn_seconds / (2 * M_PI));
    float *times = rm_alloc(task, cloud->count, sizeof *times);
    for (size_t i = 0; times && i < cloud->count; i++) {
        struct rm_vec3 point = rm_cloud_point(cloud, i);
        times[i] = (isnan(point.x) ? 0 : atan2f((float)point.y, (float)point.x)) * a_radian;
    }
    return times;
}

const float *lidar_times_from_field(struct rm_task *task, const json_t *params,
                                    const struct rm_cloud *cloud, double sweep_time) {
    bool absolute = lidar_has_absolute_times(params);
    double span = cloud->last_time - cloud->first_time;
    double first = cloud->first_time - (absolute ? sweep_time : 0);
    if (cloud->count && !(fmax(-first, first + span) <= LONGEST_OFFSET_S))
        rm_fail_param(task, "time_field",
                      "the points of the sweep at %.6f s have times from %.6f to %.6f s, taken as "
                      "%s; check time_scale, or set point_times=%s",
                      sweep_time, cloud->first_time, cloud->last_time,
                      absolute ? "times on its clock" : "offsets from it",
                      absolute ? "relative" : "absolute");
    float *times = rm_alloc(task, cloud->count, sizeof *times);
    for (size_t i = 0; times && i < cloud->count; i++)
        times[i] = (float)first + (isfinite(cloud->times[i]) ? cloud->times[i] : 0);
    return times;
}
