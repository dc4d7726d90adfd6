#include "api/fusion/binding.h"

#include "api/lidar/lidar.h"
#include "compute/tracking/places.h"

#define MAX_TRUNCATION_VOXELS 64
#define DEFAULT_TRUNCATION_VOXELS 4
#define DEFAULT_MAX_KEYFRAMES 1000
/* 87 degrees from the axis. */
#define MAX_RAY_LENGTH 20

static const struct api_param filter_fields[] = {
    {"radius", API_INTEGER, "pixels", "2", .min = 0, .max = 8,
     .help = "The radius of the bilateral filter's window. 0 turns the filter off."},
    {"sigma_space", API_NUMBER, "pixels", "4", .min = 0.01, .max = 1000,
     .help = "The filter's standard deviation across the image."},
    {"sigma_range", API_NUMBER, "m", "0.1", .min = 1e-6, .max = 1000,
     .help = "The filter's standard deviation in depth."},
    {"levels", API_INTEGER, NULL, "3", .min = 1, .max = RM_MAX_LEVELS,
     .help = "The number of pyramid levels. Each has half the width and height of the one before."},
    {"pyramid_range", API_NUMBER, "m", "0.3", .min = 1e-6, .max = 1000,
     .help = "When 2 x 2 pixels are merged into one, only those within this depth of the first are "
             "averaged."},
    {0}};

const struct api_param fusion_depth_params[] = {
    {"camera", API_OBJECT, .fields = api_camera_fields,
     .help = "The depth camera's intrinsics. It may come from a calibration file instead, and a "
             "scene with `lidar` needs none."},
    {"depth_scale", API_NUMBER, "units/m", "1000", .min = 1e-3, .max = 1e9,
     .help = "How many units of an integer depth image make a metre: 1000 for millimetres, 5000 "
             "for TUM. Float images are always in metres."},
    {"min_depth", API_NUMBER, "m", "0.2", .min = 0, .max = 1e4,
     .help = "Readings nearer than this are ignored."},
    {"max_depth", API_NUMBER, "m", "4", .min = 1e-3, .max = 1e4,
     .help = "Readings beyond this make no surface. In a scene they still clear the space up to "
             "this depth."},
    {"downsample", API_INTEGER, NULL, "1", .min = 1, .max = 16,
     .help = "Shrink each frame by this factor in width and height."},
    {"filter", API_OBJECT, .fallback = "{}", .fields = filter_fields,
     .help = "How frames are smoothed for normals and shrunk for tracking. The map is made from "
             "the unsmoothed frames."},
    {0}};

static const struct api_param iteration_count = {.type = API_INTEGER, .min = 0, .max = 100};

const struct api_param fusion_icp_params[] = {
    {"iterations", API_LIST, NULL, "[6,5,4]", .min_count = 1, .max_count = RM_MAX_LEVELS,
     .item = &iteration_count,
     .help = "The most steps at each pyramid level, from coarse to fine. The first number also "
             "applies to any coarser levels."},
    {"min_step", API_NUMBER, "rad", "1e-5", .min = 0, .max = 1,
     .help = "A level ends when a step is smaller than this. A shift of half the typical_depth, or "
             "of a metre for matched points, counts as one radian."},
    {"max_distance", API_NUMBER, "m", "0.1", .min = 1e-6, .max = 1000,
     .help = "Points that are farther apart than this do not match."},
    {"min_normal_dot", API_NUMBER, NULL, "0.8", .min = -1, .max = 1,
     .help = "Points do not match if the dot product of their normals is below this."},
    {"max_rmse", API_NUMBER, "m", "0.02", .min = 0, .max = 1000,
     .help = "A frame is lost if its RMS residual is above this."},
    {"min_inlier_share", API_NUMBER, NULL, "0.15", .min = 0, .max = 1,
     .help = "A frame is lost if less than this share of its valid pixels match."},
    {"min_conditioning", API_NUMBER, NULL, "5e-5", .min = 0, .max = 1,
     .help = "A direction of motion counts as unconstrained if its eigenvalue in the scaled normal "
             "equations is below this."},
    {"min_structure", API_NUMBER, NULL, "3e-4", .min = 0, .max = 1,
     .help = "A direction of motion counts as unconstrained if less than this share of the surface "
             "faces it."},
    {"noise_floor", API_NUMBER, "m", "0.003", .min = 1e-6, .max = 10,
     .help = "The standard deviation of a reading at close range. Tracking starts from this value, "
             "and then measures the noise."},
    {"noise_growth", API_NUMBER, "1/m", "0.0015", .min = 0, .max = 10,
     .help =
         "How the noise grows with depth: this times the depth squared is a standard deviation."},
    {"typical_depth", API_NUMBER, "m", .min = 1e-4, .max = 1e4,
     .help = "The scale of the scene. Farther readings count less. The default is sqrt(2 "
             "noise_floor / noise_growth), kept within min_depth and max_depth."},
    {"robust_width", API_NUMBER, "deviations", "1", .min = 0.01, .max = 1e6,
     .help = "The width of the robust loss. A residual of three times this has a quarter of the "
             "weight, and larger ones have hardly any."},
    {"prior", API_NUMBER, NULL, "1e-5", .min = 0, .max = 1000,
     .help = "How strongly the pose is pulled towards the first guess, as a share of the weight of "
             "all pixels."},
    {0}};

static const struct api_param tracker_fields[] = {
    {.type = API_INCLUDE, .fields = fusion_icp_params},
    {"momentum", API_NUMBER, NULL, "0.8", .min = 0, .max = 1,
     .help = "The share of the previous frame's motion that the first guess repeats."},
    {"rolling_shutter", API_NUMBER, NULL, "\"auto\"", .min = -1, .max = 1,
     .choices = API_CHOICES("auto"),
     .help = "The share of the time between frames that reading out the rows takes, or auto to "
             "estimate it. It is negative if rows are read upwards."},
    {"keyframe_distance", API_NUMBER, "m", "0.15", .min = 1e-3, .max = 1000,
     .help = "A frame becomes a keyframe if it is this far from every keyframe."},
    {"keyframe_angle", API_NUMBER, "degrees", "12", .min = 1, .max = 180,
     .help =
         "A frame also becomes a keyframe if it is turned this far from every nearby keyframe."},
    {"recovery_tries", API_INTEGER, NULL, "3", .min = 0, .max = RM_MAX_RECOVERY_TRIES,
     .help = "How many keyframes are tried to find a lost frame, or to close a loop."},
    /* A fallback is part of a request's digest, so one here would make a repeated creation differ
     * from the one that an earlier release stored. */
    {"color", API_BOOLEAN,
     .help = "Use colour for tracking. The default is true. With false, only depth is used, but "
             "colour still paints the map."},
    {"loop_closure", API_BOOLEAN,
     .help =
         "Look for loops. The default is true. With false, past poses and the map move little."},
    {"max_keyframes", API_INTEGER, .min = 8, .max = 100000,
     .help = "Beyond this many keyframes, a new one replaces one whose view a neighbour covers. "
             "The default is 1000."},
    {0}};

static const struct api_param lidar_fields[] = {
    {"width", API_INTEGER, "pixels", "2048", .min = 64, .max = 8192,
     .help = "The number of columns in a full turn of the range image that a scan becomes. Its "
             "pixels are square."},
    {"max_gap", API_NUMBER, "degrees", "3", .min = 0, .max = 10,
     .help = "The widest gap between two returns on one surface that is filled in."},
    {.type = API_INCLUDE, .fields = lidar_spin_params},
    {0}};

const struct api_param fusion_scene_params[] = {
    {.type = API_INCLUDE, .fields = fusion_depth_params},
    {"lidar", API_OBJECT, .fields = lidar_fields,
     .help = "Settings for fusing lidar scans. An empty object gives the defaults."},
    {"voxel_size", API_NUMBER, "m", "0.01", .min = 1e-5, .max = 100,
     .help = "The side of a voxel."},
    {"truncation", API_NUMBER, "m", .min = 1e-5, .max = 1e4,
     .help = "How far from a surface distances are stored. It may span 1 to 64 voxels, and the "
             "default is 4 voxels."},
    {"max_weight", API_NUMBER, "frames", "100", .min = 1, .max = 1000,
     .help = "How many frames a voxel's running mean spans. A lower value follows small changes "
             "sooner."},
    {"decay", API_NUMBER, "s", .min = 1e-3, .max = 1e9,
     .help = "What no frame has seen for this long, by the frames' timestamps, becomes unknown "
             "again. By default nothing decays."},
    {"tracker", API_OBJECT, .fallback = "{}", .fields = tracker_fields,
     .help = "Settings for tracking the frames that come without a pose."},
    {0}};

bool fusion_apply_calibration(struct api_job *job) {
    if (!api_file(job, "calibration", 0))
        return true;
    if (!api_has(job->params, "camera") &&
        json_object_set_new(job->params, "camera", json_object()))
        return rm_fail(&job->task, RM_FULL, "the server is out of memory for a camera");
    return read_camera(job, (struct camera_request){.options = job->params},
                       json_object_get(job->params, "camera"));
}

bool fusion_read_camera(struct rm_task *task, const json_t *given, const size_t *sides,
                        struct rm_sensor *camera) {
    if (!given)
        return rm_fail_param(
            task, "camera",
            "camera is required: give its width, height and K, or a calibration part");
    return fusion_read_named_camera(task, given, "camera", sides, camera);
}

bool fusion_read_named_camera(struct rm_task *task, const json_t *given, const char *param,
                              const size_t *sides, struct rm_sensor *camera) {
    json_t *whole = json_deep_copy(given);
    for (int axis = 0; sides && axis < 2; axis++) {
        const char *side = axis ? "width" : "height";
        if (!api_has(whole, side))
            json_object_set_new(whole, side, json_integer((json_int_t)sides[axis]));
    }
    bool read = api_camera(task, whole, param, camera);
    json_decref(whole);
    return read;
}

static double orthographic_reach(const struct rm_sensor *camera) {
    double reach = 0;
    for (int corner = 0; corner < 4; corner++) {
        struct rm_ray ray;
        bool found = rm_sensor_unproject(camera, INFINITY, corner & 1 ? camera->width : 0,
                                         corner & 2 ? camera->height : 0, &ray);
        reach = fmax(reach, found ? rm_vec3_length(ray.origin) : INFINITY);
    }
    return reach;
}

bool fusion_check_sight(struct rm_task *task, const struct rm_sensor *camera, double max_depth,
                        double voxel_size) {
    double ray = rm_longest_ray(camera);
    if (!(ray <= MAX_RAY_LENGTH) || fmax(fabs(camera->fx), fabs(camera->fy)) > 1e7)
        return rm_fail_param(task, "camera",
                             "focal lengths of %g and %g about (%g, %g) do not suit an image of "
                             "%d x %d; K must be in pixels",
                             camera->fx, camera->fy, camera->cx, camera->cy, camera->width,
                             camera->height);
    if (max_depth * ray > RM_MAX_SIGHT * voxel_size)
        return rm_fail_param(task, "max_depth",
                             "rays to a max_depth of %g m would cross over %d voxels; lower it, "
                             "or use a larger voxel_size",
                             max_depth, RM_MAX_SIGHT);
    if (camera->model == SENSOR_ORTHOGRAPHIC &&
        !(orthographic_reach(camera) <= RM_MAX_SIGHT * voxel_size))
        return rm_fail_param(
            task, "camera",
            "the orthographic view reaches %g m from its axis, which is over %d voxels; "
            "its focal lengths must be in pixels a metre",
            orthographic_reach(camera), RM_MAX_SIGHT);
    return true;
}

/* `tracker` is NULL for a frame that is only filtered. */
static void read_noise(const json_t *tracker, struct rm_depth_settings *settings) {
    struct rm_sensor_noise noise = {api_number(tracker, "noise_floor"),
                                    api_number(tracker, "noise_growth")};
    settings->camera.noise = noise;
    /* There, the noise that grows with depth is twice the floor. */
    double noisy_from = noise.growth > 0 && !settings->lacks_camera
                            ? sqrt(2 * noise.floor / noise.growth)
                            : INFINITY;
    settings->typical_depth =
        api_has(tracker, "typical_depth")
            ? api_number(tracker, "typical_depth")
            : fmin(fmax(noisy_from, settings->min_depth), settings->max_depth);
}

bool fusion_check_depth_camera(struct rm_task *task, const struct rm_sensor *camera,
                               const struct rm_depth_settings *settings) {
    if (camera->model == SENSOR_ORTHOGRAPHIC || rm_sensor_measures_range(camera))
        return rm_fail_param(task, "camera",
                             "depth frames must hold z through a lens: the models spherical and "
                             "orthographic, and a depth_measure of range, are only for rendering");
    if (settings->downsample > RM_MIN(camera->width, camera->height))
        return rm_fail_param(task, "downsample", "a downsample of %d leaves no pixels of %d x %d",
                             settings->downsample, camera->width, camera->height);
    return fusion_check_sight(task, camera, 0, 1);
}

/* A scene without `lidar` takes scans too, with the defaults. */
static bool read_lidar_settings(struct rm_task *task, const json_t *given,
                                struct rm_lidar_settings *settings) {
    json_t *none = json_object();
    json_t *lidar = api_check_params(task, (const struct api_param *const[]){lidar_fields, NULL},
                                     given ? given : none);
    *settings = (struct rm_lidar_settings){.width = (int)api_integer(lidar, "width"),
                                           .max_gap = rm_radians(api_number(lidar, "max_gap")),
                                           .spin = api_is(lidar, "spin", "counterclockwise") -
                                                   api_is(lidar, "spin", "clockwise"),
                                           .sweep_duration = api_number(lidar, "sweep_duration")};
    json_decref(lidar);
    json_decref(none);
    return rm_ok(task);
}

bool fusion_read_depth_settings(struct rm_task *task, const json_t *params, const size_t *sides,
                                struct rm_depth_settings *settings) {
    const json_t *filter = json_object_get(params, "filter");
    *settings = (struct rm_depth_settings){.depth_scale = api_number(params, "depth_scale"),
                                           .min_depth = api_number(params, "min_depth"),
                                           .max_depth = api_number(params, "max_depth"),
                                           .downsample = (int)api_integer(params, "downsample"),
                                           .radius = (int)api_integer(filter, "radius"),
                                           .levels = (int)api_integer(filter, "levels"),
                                           .sigma_space = api_number(filter, "sigma_space"),
                                           .sigma_range = api_number(filter, "sigma_range"),
                                           .pyramid_range = api_number(filter, "pyramid_range")};
    settings->lacks_camera = api_has(params, "lidar") && !api_has(params, "camera");
    if (settings->lacks_camera)
        settings->camera = (struct rm_sensor){640, 480, 320, 320, 319.5, 239.5, .skew = 0};
    else if (!fusion_read_camera(task, json_object_get(params, "camera"), sides, &settings->camera))
        return false;
    read_noise(json_object_get(params, "tracker"), settings);
    if (settings->min_depth >= settings->max_depth)
        return rm_fail_param(task, "min_depth", "min_depth (%g m) must be under max_depth (%g m)",
                             settings->min_depth, settings->max_depth);
    return fusion_check_depth_camera(task, &settings->camera, settings);
}

void fusion_read_icp_settings(const json_t *tracker, int levels, struct rm_icp_settings *settings) {
    *settings =
        (struct rm_icp_settings){.max_distance = api_number(tracker, "max_distance"),
                                 .min_normal_dot = api_number(tracker, "min_normal_dot"),
                                 .min_step = api_number(tracker, "min_step"),
                                 .robust_width = api_number(tracker, "robust_width"),
                                 .prior = api_number(tracker, "prior"),
                                 .max_rmse = api_number(tracker, "max_rmse"),
                                 .min_inlier_share = api_number(tracker, "min_inlier_share"),
                                 .min_structure = api_number(tracker, "min_structure"),
                                 .min_conditioning = api_number(tracker, "min_conditioning")};
    const json_t *iterations = json_object_get(tracker, "iterations");
    int last = (int)json_array_size(iterations) - 1;
    for (int level = 0; level < levels; level++)
        settings->iterations[level] =
            (int)json_integer_value(json_array_get(iterations, RM_MAX(last - level, 0)));
}

static bool read_scene_settings(struct rm_task *task, json_t *params,
                                struct rm_scene_settings *settings) {
    json_t *tracker = json_object_get(params, "tracker");
    double voxel_size = api_number(params, "voxel_size");
    if (json_object_update_missing_new(
            params, json_pack("{s:f}", "truncation", DEFAULT_TRUNCATION_VOXELS * voxel_size)) ||
        json_object_update_missing_new(tracker,
                                       json_pack("{s:b, s:b, s:i}", "color", true, "loop_closure",
                                                 true, "max_keyframes", DEFAULT_MAX_KEYFRAMES)))
        return rm_fail(task, RM_FULL, "the server is out of memory");
    *settings = (struct rm_scene_settings){
        .voxel_size = voxel_size,
        .truncation = api_number(params, "truncation"),
        .max_weight = api_number(params, "max_weight"),
        .decay = api_number(params, "decay"),
        .momentum = api_number(tracker, "momentum"),
        .shutter = api_is(tracker, "rolling_shutter", "auto")
                       ? NAN
                       : api_number(tracker, "rolling_shutter"),
        .keyframe_distance = api_number(tracker, "keyframe_distance"),
        .keyframe_angle = rm_radians(api_number(tracker, "keyframe_angle")),
        .max_keyframes = (int)api_integer(tracker, "max_keyframes"),
        .tracks_color = api_boolean(tracker, "color"),
        .closes_loops = api_boolean(tracker, "loop_closure"),
        .recovery_tries = (int)api_integer(tracker, "recovery_tries")};
    double voxels = settings->truncation / voxel_size;
    if (voxels < 0.999 || voxels > MAX_TRUNCATION_VOXELS + 0.001)
        return rm_fail_param(task, "truncation",
                             "a truncation of %g m is %g voxels; give 1 to %d voxels, in metres",
                             settings->truncation, voxels, MAX_TRUNCATION_VOXELS);
    if (!fusion_read_depth_settings(task, params, NULL, &settings->depth) ||
        !read_lidar_settings(task, json_object_get(params, "lidar"), &settings->depth.lidar))
        return false;
    if (json_object_set_new(tracker, "typical_depth", json_real(settings->depth.typical_depth)))
        return rm_fail(task, RM_FULL, "the server is out of memory");
    fusion_read_icp_settings(tracker, settings->depth.levels, &settings->icp);
    if (settings->icp.iterations[0] == 0)
        return rm_fail_param(task, "tracker.iterations",
                             "the finest level needs at least one of the tracker's iterations; to "
                             "track on fewer pixels, use downsample");
    return fusion_check_sight(task, &settings->depth.camera, settings->depth.max_depth, voxel_size);
}

json_t *fusion_read_scene_settings(struct rm_task *task, const json_t *given,
                                   struct rm_scene_settings *settings) {
    json_t *params =
        api_check_params(task, (const struct api_param *const[]){fusion_scene_params, NULL}, given);
    if (params && read_scene_settings(task, params, settings))
        return params;
    json_decref(params);
    return NULL;
}

bool fusion_read_bounds(struct api_job *job, double bounds[6]) {
    api_numbers(job->params, "bounds", bounds, 6);
    for (int axis = 0; axis < 3; axis++)
        if (bounds[axis] >= bounds[3 + axis])
            return rm_fail_param(&job->task, "bounds",
                                 "bounds run from %g to %g along %c; give the three minima, then "
                                 "the three maxima",
                                 bounds[axis], bounds[3 + axis], 'x' + axis);
    return true;
}
