/* The settings of the filters, and the choice of a projection's own sweep. */
#include "api/lidar/lidar.h"

const struct api_param lidar_filter_params[] = {
    {"occlusion_margin", API_NUMBER, .fallback = "0.03", .min = 0.001, .max = 100,
     .help = "A surface hides the points that lie more than this far behind it, as a share of the "
             "surface's depth."},
    {"motion_margin", API_NUMBER, .min = 0.001, .max = 1e6,
     .help = "A point counts as moved if another sweep sees this far past it, as a share of its "
             "range. The default is 0.01, or 0.03 for a drive's map."},
    {"max_gap", API_NUMBER, "degrees", .fallback = "3", .above_min = true, .max = 45,
     .help = "The widest gap between points that still counts as one surface."},
    {0},
};

const struct api_param lidar_dense_params[] = {
    {"min_camera_height", API_NUMBER, "m", .fallback = "1", .min = 1e-3, .max = 1e6,
     .help = "For dense_depth: ground that lies at least this far below the camera counts as one "
             "surface."},
    {0},
};

struct rm_lidar_filters lidar_filters(const json_t *params) {
    return (struct rm_lidar_filters){
        rm_radians(api_number(params, "max_gap")), api_number(params, "occlusion_margin"),
        api_number_or(params, "motion_margin", 0.01), !api_boolean(params, "occlusion")};
}

static size_t nearest_sweep(const struct lidar_sweeps *sweeps) {
    size_t nearest = 0;
    double least = INFINITY;
    for (size_t i = 0; i < sweeps->count; i++) {
        /* A radian counts as a metre, so that a lidar that only turns has a nearest sweep too. */
        struct rm_twist away = rm_pose_log(sweeps->items[i].lidar_from_sweep);
        double distance = rm_vec3_length(away.linear) + rm_vec3_length(away.angular);
        if (distance <= least) {
            least = distance;
            nearest = i;
        }
    }
    return nearest;
}

bool lidar_accumulate(struct api_job *job, const struct lidar_sweeps *sweeps,
                      const struct rm_lidar_points *points,
                      struct rm_lidar_accumulation *accumulation) {
    const json_t *params = job->params;
    bool applies = api_boolean(params, "occlusion") && api_has(params, "poses");
    bool named = api_has(params, "photo_sweep");
    size_t own = (size_t)api_integer(params, "photo_sweep");
    *accumulation = (struct rm_lidar_accumulation){0};
    if (named && (!applies || own >= sweeps->count))
        return rm_fail_param(&job->task, "photo_sweep",
                             "photo_sweep needs poses and occlusion, and counts the %zu points "
                             "parts from 0",
                             sweeps->count);
    return !applies || sweeps->count == 1 ||
           rm_lidar_accumulate(&job->task, points, sweeps->items, sweeps->count,
                               named ? own : nearest_sweep(sweeps), lidar_filters(params),
                               accumulation);
}
