/* Projection into cameras that the request gives, or into those of a stored rig. */
#include "api/lidar/project.h"

static const struct api_param projection_params[] = {
    {"min_depth", API_NUMBER, "m", .max = 1e9,
     .help = "Points at this depth or nearer are dropped. The default is 0.1, or 2.5 with the "
             "preset autoware."},
    {"max_depth", API_NUMBER, "m", .above_min = true, .max = 1e30,
     .help = "Points beyond this depth are dropped."},
    {"preset", API_STRING, .choices = API_CHOICES("autoware"),
     .help = "Reproduce Autoware's points2image, with its min_depth and its four outputs."},
    {"occlusion", API_BOOLEAN, .fallback = "false",
     .help = "Remove background points that show through the gaps between the points of a nearer "
             "surface."},
    {.type = API_INCLUDE, .fields = lidar_filter_params},
    {.type = API_INCLUDE, .fields = lidar_dense_params},
    {"photo_sweep", API_INTEGER, .min = 0, .max = LIDAR_MAX_SWEEPS - 1,
     .help = "With poses and occlusion: which points part, counted from 0, was taken with the "
             "photo. The default is the one nearest to photo_pose, or the last of several that are "
             "equally near."},
    {"overlay_radius", API_INTEGER, "pixels", .min = 0, .max = 8,
     .help = "The radius of a point in the overlay. The default is 1, or 2 for images at least "
             "1,500 pixels wide."},
    {"overlay_depths", API_NUMBERS, "m", .above_min = true, .max = 1e9, .min_count = 2,
     .max_count = 2,
     .help = "The depths that the overlay draws red and blue. The defaults are 3 and 60."},
    {"paint_fill", API_NUMBER, .choices = API_CHOICES("nan"),
     .help = "The value in painted of a point that no camera sees. The default is 0, and floats "
             "may take nan."},
    {.type = API_INCLUDE, .fields = lidar_sweep_params},
    {0},
};

static const struct api_output outputs[] = {
    {"depth", true, "float32 [h, w]: z or range in metres, or 0. As PNG, uint16 metres times 256."},
    {"intensity", true, "float32 [h, w]: of the same point, or 0."},
    {"index", false, "int32 [h, w]: that point's number in the cloud, or -1."},
    {"pixels", false, "int32 [filled]: row * width + column of each filled pixel, rising."},
    {"pixel_depth", false, "float32 [filled]: depth at those pixels."},
    {"pixel_intensity", false, "float32 [filled]: intensity at those pixels."},
    {"pixel_index", false, "int32 [filled]: index at those pixels."},
    {"uv", false, "float32 [points, 2]: column and row; NaN if out of depth or past the fold."},
    {"visible", false, "bool [points]: in the image, and not hidden by a nearer point."},
    {"colors", false, "uint8 [points, 3]: from the photo that sees it best; black if none does."},
    {"painted", false, "[points] or [points, channels], of the paint's type: its value at each."},
    {"vertices", false, "float32 [points, 3], or float64 far from 0: the points, after motion."},
    {"fields", false, "fields/intensity, float32 [points], if the cloud has one."},
    {"overlay", false, "uint8 [h, w, 3]: the points over the photo, red near and blue far."},
    {"dense_depth", false, "float32 [h, w]: depth with gaps filled and edges kept."},
    {"distance", false, "float32 [h, w]: Autoware's depth, in centimetres."},
    {"min_height", false, "float32 [h, w]: Autoware's: -1.25, or a two-row cloud's first z."},
    {"max_height", false, "float32 [h, w]: Autoware's: 0, or a two-row cloud's second z."},
    {0},
};

static bool is_photo(const struct api_file *file) {
    return !strncmp(file->name, "photo", strlen("photo"));
}

static size_t count_photos(const struct api_job *job) {
    size_t count = 0;
    for (size_t i = 0; i < job->file_count; i++)
        count += is_photo(&job->files[i]);
    return count;
}

static bool choose_outputs(struct api_job *job) {
    static const char *const autoware[] = {"distance", "intensity", "min_height", "max_height"};
    if (job->format & API_CLOUD_FORMATS) {
        bool colored = job->outputs_given ? api_wants(job, "colors") : count_photos(job) > 0;
        /* Programs may rely on the default PLY's records, which have no intensity. */
        bool with_intensity =
            job->outputs_given ? api_wants(job, "fields") : job->format != API_PLY;
        bool painted = lidar_has_paint(job) || api_wants(job, "painted");
        job->output_count = 0;
        job->outputs[job->output_count++] = "vertices";
        if (colored)
            job->outputs[job->output_count++] = "colors";
        if (with_intensity)
            job->outputs[job->output_count++] = "fields";
        if (painted)
            job->outputs[job->output_count++] = "painted";
    } else if (lidar_has_paint(job) && !job->outputs_given && job->output_count) {
        job->outputs[0] = "painted";
        job->output_count = 1;
    } else if (api_has(job->params, "preset") && !job->outputs_given) {
        memcpy(job->outputs, autoware, sizeof autoware);
        if (job->output_count > 1)
            job->output_count = RM_COUNT(autoware);
    }
    return !api_wants(job, "colors") || count_photos(job) > 0 ||
           rm_fail_param(&job->task, "outputs", "colors needs a photo part");
}

static bool read_depths(struct api_job *job, struct projection *projection) {
    const json_t *params = job->params;
    struct rm_depth_range *depths = &projection->depths;
    depths->min = api_has(params, "min_depth") ? api_number(params, "min_depth")
                  : api_has(params, "preset")  ? 2.5
                                               : 0.1;
    depths->max = api_has(params, "max_depth") ? api_number(params, "max_depth") : INFINITY;
    if (depths->max <= depths->min)
        return rm_fail_param(&job->task, "max_depth", "max_depth, %g, must be above min_depth, %g",
                             depths->max, depths->min);
    projection->cut_for_png = job->format == API_PNG && depths->max > LIDAR_KITTI_MAX_M &&
                              (api_wants(job, "depth") || api_wants(job, "dense_depth"));
    if (projection->cut_for_png)
        depths->max = LIDAR_KITTI_MAX_M;
    double drawn[2] = {3, 60};
    api_numbers(params, "overlay_depths", drawn, RM_COUNT(drawn));
    projection->overlay_depths = (struct rm_depth_range){drawn[0], drawn[1]};
    return drawn[0] < drawn[1] ||
           rm_fail_param(&job->task, "overlay_depths", "overlay_depths must be near, then far");
}

static bool read_photos(struct api_job *job, struct projection *projection) {
    if (count_photos(job) > LIDAR_MAX_CAMERAS)
        return rm_fail(&job->task, RM_TOO_LARGE, "a request takes at most %d photos",
                       LIDAR_MAX_CAMERAS);
    projection->needs_pixels = api_wants(job, "overlay") || api_wants(job, "colors");
    projection->photos = rm_alloc_zeroed(&job->task, job->file_count, sizeof *projection->photos);
    for (size_t i = 0, unusual_pixels = 0; projection->photos && i < job->file_count; i++) {
        const struct api_file *file = &job->files[i];
        struct image *photo = &projection->photos[i];
        if (!is_photo(file))
            continue;
        if (!read_image_header(&job->task, file->bytes, file->name, IMAGE_PHOTO, photo) ||
            !image_check_single(&job->task, photo))
            return false;
        if (projection->needs_pixels && image_may_decode_unchecked(photo, &unusual_pixels) &&
            !read_image_pixels(&job->task, photo))
            return false;
    }
    return rm_ok(&job->task);
}

static bool decode(struct api_job *job) {
    struct projection *projection = job->decoded =
        rm_alloc_zeroed(&job->task, 1, sizeof *projection);
    if (!projection || !choose_outputs(job) || !read_depths(job, projection))
        return false;
    if (!job->operation->kind && !(projection->rig = lidar_make_rig(&job->task, job->params, job)))
        return false;
    return lidar_decode_sweeps(job, &projection->sweeps) && read_photos(job, projection) &&
           lidar_decode_paint(job, &projection->paint);
}

static const struct lidar_rig *rig_of(const struct api_job *job) {
    const struct projection *projection = job->decoded;
    return projection->rig ? projection->rig : job->state;
}

/* An output has 4 bytes a pixel or about 8 a point, and a z-buffer with its filters
 * 32 a pixel. Cameras run one after another. */
static struct api_cost cost(const struct api_job *job) {
    static const char *const for_points[] = {"uv",       "visible", "colors",
                                             "vertices", "painted", "fields"};
    const struct projection *projection = job->decoded;
    const struct lidar_rig *rig = rig_of(job);
    double a_point = 0, a_pixel = 4.0 * (double)job->output_count, largest = 0, result = 0;
    for (size_t i = 0; i < RM_COUNT(for_points); i++)
        a_point += api_wants(job, for_points[i]) ? 8 : 0;
    for (size_t i = 0; rig && i < rig->count; i++) {
        const struct rm_sensor *camera = &rig->cameras[i].mounted.camera;
        double pixels = (double)camera->width * camera->height;
        double bytes = pixels * a_pixel + (double)projection->sweeps.points * a_point;
        largest = fmax(largest, bytes + pixels * 32);
        result += bytes;
    }
    result += (double)projection->sweeps.points * (double)projection->paint.bytes_a_point;
    return (struct api_cost){projection->sweeps.device_bytes + largest, result};
}

/* These filters reason with the angles between rays, and the preset with a camera's z. */
static bool check_models(struct api_job *job, const struct lidar_rig *rig) {
    bool needs_angles = api_boolean(job->params, "occlusion") || api_wants(job, "dense_depth");
    for (size_t i = 0; i < rig->count; i++) {
        const struct rm_sensor *camera = &rig->cameras[i].mounted.camera;
        if (needs_angles && camera->model == SENSOR_ORTHOGRAPHIC)
            return rm_fail_param(&job->task,
                                 api_wants(job, "dense_depth") ? "outputs" : "occlusion",
                                 "occlusion and dense_depth need rays that meet in a point, and an "
                                 "orthographic camera's are parallel");
        if (api_wants(job, "distance") && rm_sensor_measures_range(camera))
            return rm_fail_param(&job->task, "outputs",
                                 "Autoware's distance is z, and a camera here measures range; ask "
                                 "for depth");
    }
    return true;
}

static bool run(struct api_job *job) {
    return (!job->state || lidar_check_photos(job, job->state)) && check_models(job, rig_of(job)) &&
           lidar_run_projection(job, job->decoded, rig_of(job));
}

#define PHOTO_INPUT                                                                                \
    {                                                                                              \
        "photo",                                                                                   \
            .suffixed = true, .kind = FILE_IMAGE,                                                  \
            .help =                                                                                \
                "The camera's photo. It is used for overlay and colors, and gives the image size." \
    }

#define PAINT_INPUT                                                                                \
    {                                                                                              \
        "paint", .suffixed = true, .kind = FILE_IMAGE,                                             \
                 .help = "An image or array of labels or scores, [h, w] or [h, w, channels], for " \
                         "the output painted."                                                     \
    }

const struct api_operation lidar_project = {
    .id = "project_lidar",
    .method = "POST",
    .path = "/v1/lidar/project",
    .help = "Projects a point cloud into one camera or several.",
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = lidar_camera_params},
            {.type = API_INCLUDE, .fields = projection_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            LIDAR_POINTS_INPUT, LIDAR_CALIBRATION_INPUT, PHOTO_INPUT, PAINT_INPUT, {0}},
    .in_place = "points",
    .outputs = outputs,
    .formats = API_IMAGE_FORMATS | API_CLOUD_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
};

const struct api_operation lidar_project_rig = {
    .id = "project_rig",
    .method = "POST",
    .path = "/v1/rigs/{name}/project",
    .help = "Projects a point cloud into every camera of a stored rig.",
    .access = API_READ,
    .kind = &lidar_rig_kind,
    .params = projection_params,
    .inputs = (const struct api_input[]){LIDAR_POINTS_INPUT, PHOTO_INPUT, PAINT_INPUT, {0}},
    .in_place = "points",
    .outputs = outputs,
    .formats = API_IMAGE_FORMATS | API_CLOUD_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
};
