/* Calibration from the sweeps and photos of a request, for its own camera or a stored rig's. */
#include "api/lidar/calibration/calibration.h"

#define LONGEST_USUAL_SHIFT_S 1

static const struct api_param frame_params[] = {
    {.type = API_INCLUDE, .fields = lidar_calibration_params},
    {.type = API_INCLUDE, .fields = cloud_params},
    {"twist", API_NUMBERS, "m/s, degrees/s", .min = -1e5, .max = 1e5, .min_count = 6,
     .max_count = (size_t)6 * RM_CALIBRATION_MAX_FRAMES,
     .help = "The lidar's velocity in its own frame, vx vy vz wx wy wz. Give one for all frames, "
             "or one for each."},
    {"time_field", API_STRING,
     .help = "With twist: the name of the field that has each point's time."},
    {"time_scale", API_NUMBER, "s", .min = 0, .above_min = true, .max = 1e6,
     .help = "The seconds in one unit of time_field. The default is 1."},
    {"photo_time", API_NUMBERS, "s", .min_count = 1, .max_count = RM_CALIBRATION_MAX_FRAMES,
     .help = "With time_field: when the photo was taken, on its sweep's clock. Give one for all "
             "frames, or one for each. The default is the last point's time."},
    {"spin", API_STRING, .choices = API_CHOICES("clockwise", "counterclockwise"),
     .help = "With twist, for points without times: which way the lidar turns, seen from above. "
             "The default is clockwise."},
    {"sweep_duration", API_NUMBER, "s", .above_min = true, .max = 10,
     .help = "With twist, for points without times: how long one turn takes. The default is 0.1."},
    {0},
};

struct uploads {
    const struct lidar_rig *rig; /* NULL when it is a stored one */
    const char *camera;          /* that the photos are named for; may be empty */
    size_t count;
    struct rm_lidar_sweep sweeps[RM_CALIBRATION_MAX_FRAMES];
    struct image photos[RM_CALIBRATION_MAX_FRAMES];
};

/* Gives the name of the parts that hold the photos, or NULL. */
static const char *find_photo_part(struct api_job *job) {
    const char *part = NULL;
    for (size_t i = 0; i < job->file_count; i++) {
        const char *name = job->files[i].name;
        if (strncmp(name, "photo", strlen("photo")) != 0)
            continue;
        if (part && strcmp(part, name) != 0) {
            rm_fail_param(&job->task, "photo",
                          "there are parts called '%.80s' and '%.80s'; calibrate one camera in "
                          "each request",
                          part, name);
            return NULL;
        }
        part = name;
    }
    return part ? part : "photo";
}

static bool read_frames(struct api_job *job, struct uploads *uploads) {
    struct rm_task *task = &job->task;
    const char *part = find_photo_part(job), *last_warning = "";
    if (!part)
        return false;
    uploads->camera = part + strlen("photo") + (part[strlen("photo")] == '.');
    uploads->count = api_file_count(job, "points");
    if (uploads->count > RM_CALIBRATION_MAX_FRAMES)
        return rm_fail(task, RM_TOO_LARGE, "there are %zu frames; the limit is %d", uploads->count,
                       RM_CALIBRATION_MAX_FRAMES);
    if (api_file_count(job, part) != uploads->count)
        return rm_fail_param(task, "photo",
                             "there are %zu points parts and %zu photo parts; send a photo for "
                             "each sweep, in the same order",
                             uploads->count, api_file_count(job, part));
    for (size_t i = 0; i < uploads->count; i++) {
        const char *warning, *what = rm_format(task, "the photo of frame %zu", i);
        if (!what ||
            !read_image_header(task, api_file(job, part, i)->bytes, what, IMAGE_PHOTO,
                               &uploads->photos[i]) ||
            !read_cloud(task, api_file(job, "points", i)->bytes, job->params,
                        &uploads->sweeps[i].cloud, &warning))
            return false;
        if (warning && strcmp(warning, last_warning) != 0)
            api_warn(job, "%s", last_warning = warning);
    }
    return true;
}

static bool check_motion(struct rm_task *task, const json_t *params) {
    static const char *const needs[][2] = {{"time_field", "twist"},
                                           {"time_scale", "time_field"},
                                           {"photo_time", "time_field"},
                                           {"spin", "twist"},
                                           {"sweep_duration", "twist"}};
    for (size_t i = 0; i < RM_COUNT(needs); i++)
        if (api_has(params, needs[i][0]) && !api_has(params, needs[i][1]))
            return rm_fail_param(task, needs[i][0], "%s needs %s", needs[i][0], needs[i][1]);
    return !api_has(params, "time_field") ||
           !(api_has(params, "spin") || api_has(params, "sweep_duration")) ||
           rm_fail_param(task, "time_field",
                         "give time_field, or else spin and sweep_duration, which stand in for it");
}

/* Copies one frame's `size` numbers, from a list that serves all frames or has each one's. */
static bool read_for_frame(struct api_job *job, const char *name, size_t frame, size_t frames,
                           size_t size, double *values) {
    const json_t *list = json_object_get(job->params, name);
    size_t given = json_array_size(list);
    if (given && given != size && given != size * frames)
        return rm_fail_param(
            &job->task, name,
            "%s has %zu numbers; give %zu for all frames, or %zu for the %zu frames", name, given,
            size, size * frames, frames);
    for (size_t i = 0; given && i < size; i++)
        values[i] = json_number_value(json_array_get(list, (frame * size + i) % given));
    return true;
}

static bool read_motion(struct api_job *job, struct uploads *uploads) {
    double longest = 0;
    for (size_t i = 0; i < uploads->count; i++) {
        struct rm_lidar_sweep *sweep = &uploads->sweeps[i];
        double twist[6] = {0};
        sweep->time = sweep->cloud.last_time;
        if (!read_for_frame(job, "twist", i, uploads->count, RM_COUNT(twist), twist) ||
            !read_for_frame(job, "photo_time", i, uploads->count, 1, &sweep->time))
            return false;
        sweep->twist =
            (struct rm_twist){{twist[0], twist[1], twist[2]},
                              {rm_radians(twist[3]), rm_radians(twist[4]), rm_radians(twist[5])}};
        if (sweep->cloud.times && sweep->cloud.count)
            longest = fmax(longest, fmax(sweep->time - sweep->cloud.first_time,
                                         sweep->cloud.last_time - sweep->time));
    }
    if (longest > LONGEST_USUAL_SHIFT_S)
        api_warn(job,
                 "points were moved by up to %.6g s of motion: check time_scale, and that "
                 "photo_time is in seconds on the points' clock",
                 longest);
    return true;
}

static bool decode(struct api_job *job) {
    struct uploads *uploads = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *uploads);
    return uploads && check_motion(&job->task, job->params) && read_frames(job, uploads) &&
           read_motion(job, uploads) &&
           (job->operation->kind || (uploads->rig = lidar_make_rig(&job->task, job->params, job)));
}

static const struct lidar_rig *rig_of(const struct api_job *job) {
    const struct uploads *uploads = job->decoded;
    return uploads->rig ? uploads->rig : job->state;
}

static struct api_cost cost(const struct api_job *job) {
    const struct uploads *uploads = job->decoded;
    const struct lidar_named_camera *camera =
        rig_of(job) ? lidar_find_camera(rig_of(job), uploads->camera) : NULL;
    size_t largest = 0;
    for (size_t i = 0; i < uploads->count; i++)
        largest = RM_MAX(largest, rm_cloud_bytes(&uploads->sweeps[i].cloud));
    return camera ? lidar_calibration_cost(job, &camera->mounted.camera, uploads->count,
                                           (double)largest)
                  : (struct api_cost){0};
}

/* A twist only shifts a sweep whose points all have one time, so that one keeps its skew. */
static bool twist_removes_skew(const struct uploads *uploads) {
    for (size_t i = 0; i < uploads->count; i++) {
        const struct rm_cloud *cloud = &uploads->sweeps[i].cloud;
        if (!cloud->times || cloud->first_time < cloud->last_time)
            return true;
    }
    return false;
}

static bool run(struct api_job *job) {
    struct uploads *uploads = job->decoded;
    const json_t *params = job->params;
    if (!lidar_check_photos(job, rig_of(job)))
        return false;
    struct rm_calibration_request request = {
        .mounted = lidar_find_camera(rig_of(job), uploads->camera)->mounted,
        .frames = uploads->count,
        .sweeps = uploads->sweeps,
        .estimates_skew = !api_has(params, "twist") || !twist_removes_skew(uploads)};
    if (api_has(params, "twist"))
        request.seconds_a_radian = (api_is(params, "spin", "counterclockwise") ? 1 : -1) *
                                   api_number_or(params, "sweep_duration", 0.1) / (2 * M_PI);
    return lidar_run_calibration(job, &request, uploads->photos);
}

#define PHOTOS_INPUT                                                                               \
    {                                                                                              \
        "photo", .required = true, .repeated = true, .suffixed = true, .kind = FILE_IMAGE,         \
                 .help = "One photo for each points part, in the same order. If there are "        \
                         "several cameras, photo.NAME chooses one."                                \
    }

const struct api_operation lidar_calibrate = {
    .id = "calibrate_lidar",
    .method = "POST",
    .path = "/v1/lidar/calibrate",
    .help = "Finds or checks a camera's extrinsic from sweeps and photos of ordinary scenes.",
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = lidar_camera_params},
            {.type = API_INCLUDE, .fields = frame_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){LIDAR_POINTS_INPUT, PHOTOS_INPUT, LIDAR_CALIBRATION_INPUT, {0}},
    .outputs = lidar_calibration_outputs,
    .formats = LIDAR_CALIBRATION_FORMATS,
    .prefers_json = true,
    .decode = decode,
    .cost = cost,
    .run = run,
    .encode = lidar_encode_calibration,
    .known_answers = API_KNOWN_ANSWERS(&calibration_known_answer),
};

const struct api_operation lidar_calibrate_rig = {
    .id = "calibrate_rig",
    .method = "POST",
    .path = "/v1/rigs/{name}/calibrate",
    .help = "Finds or checks the extrinsic of a stored rig's camera. The rig is not changed.",
    .access = API_READ,
    .kind = &lidar_rig_kind,
    .params = frame_params,
    .inputs = (const struct api_input[]){LIDAR_POINTS_INPUT, PHOTOS_INPUT, {0}},
    .outputs = lidar_calibration_outputs,
    .formats = LIDAR_CALIBRATION_FORMATS,
    .prefers_json = true,
    .decode = decode,
    .cost = cost,
    .run = run,
    .encode = lidar_encode_calibration,
    .known_answers = API_KNOWN_ANSWERS(&calibration_known_answer),
};
