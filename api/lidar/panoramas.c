/* The views that need no camera: the spherical range image and the top view. */
#include "api/lidar/lidar.h"

struct panorama {
    struct lidar_sweeps sweeps;
    int width, height;
    struct rm_lidar_sphere sphere;
    struct rm_depth_range ranges;
    struct rm_lidar_top top;
};

static struct api_cost cost(const struct api_job *job) {
    const struct panorama *panorama = job->decoded;
    double pixels = (double)panorama->width * panorama->height;
    double result = pixels * 4 * (double)job->output_count;
    return (struct api_cost){panorama->sweeps.device_bytes + pixels * 12 + result, result};
}

/* `depth_output` is this view's name for a pixel's depth. */
static bool finish(struct api_job *job, const struct rm_lidar_zbuffer *zbuffer,
                   const char *depth_output, const char *advice) {
    struct rm_task *task = &job->task;
    struct rm_shape shape = RM_SHAPE(zbuffer->view.sensor.height, zbuffer->view.sensor.width);
    struct rm_image_sink *depth =
        api_wants(job, depth_output) ? api_add_image(job, depth_output, shape) : NULL;
    struct rm_image_sink *intensity =
        api_wants(job, "intensity") ? api_add_image(job, "intensity", shape) : NULL;
    int32_t *index =
        api_wants(job, "index") ? api_add_device_array(job, "index", RM_INT32, shape) : NULL;
    if (api_wants(job, "density"))
        rm_read(task, zbuffer->density, 0, api_add_device_array(job, "density", RM_INT32, shape),
                rm_buffer_size(zbuffer->density));
    struct rm_lidar_result result;
    if (!rm_lidar_images(task, zbuffer, depth, intensity, index) ||
        !rm_lidar_collect(task, zbuffer, &result))
        return false;
    if (!result.filled_pixels)
        lidar_explain_empty(job, "the image", advice, &result);
    return !json_object_update_new(job->result.summary, lidar_json_result(&result)) ||
           rm_fail(task, RM_FULL, "the server is out of memory for a summary");
}

static bool decode_range(struct api_job *job) {
    const json_t *params = job->params;
    struct panorama *panorama = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *panorama);
    if (!panorama)
        return false;
    panorama->width = (int)api_integer(params, "width");
    panorama->height = (int)api_integer(params, "height");
    panorama->sphere = (struct rm_lidar_sphere){panorama->width, panorama->height,
                                                rm_radians(api_number(params, "fov_down")),
                                                rm_radians(api_number(params, "fov_up"))};
    panorama->ranges = (struct rm_depth_range){
        api_number(params, "min_range"),
        api_has(params, "max_range") ? api_number(params, "max_range") : INFINITY};
    if (panorama->sphere.max_elevation - panorama->sphere.min_elevation < 1e-6)
        return rm_fail_param(&job->task, "fov_down",
                             "fov_down must be below fov_up; below the horizon it is negative");
    if (panorama->ranges.max <= panorama->ranges.min)
        return rm_fail_param(&job->task, "max_range", "max_range must be above min_range");
    return lidar_decode_sweeps(job, &panorama->sweeps);
}

static bool run_range(struct api_job *job) {
    const struct panorama *panorama = job->decoded;
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    return rm_lidar_upload(&job->task, panorama->sweeps.items, panorama->sweeps.count, &points) &&
           rm_lidar_range(&job->task, &points, &panorama->sphere, panorama->ranges, &zbuffer) &&
           finish(job, &zbuffer, "range",
                  "check fov_up, fov_down, the ranges, and that the lidar is at the cloud's 0");
}

static bool decode_top(struct api_job *job) {
    struct panorama *panorama = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *panorama);
    double bounds[6], cell_size = api_number(job->params, "cell_size");
    size_t given = api_numbers(job->params, "bounds", bounds, RM_COUNT(bounds));
    const double *maxima = bounds + given / 2;
    struct rm_vec3 min = {bounds[0], bounds[1], given == 6 ? bounds[2] : -INFINITY};
    struct rm_vec3 max = {maxima[0], maxima[1], given == 6 ? maxima[2] : INFINITY};
    if (given == 5 || !(min.x < max.x && min.y < max.y && min.z < max.z))
        return rm_fail_param(&job->task, "bounds",
                             "bounds must be the minima of x, y and perhaps z, then larger maxima");
    /* A millionth of a cell is rounding, as in 0.9 / 0.1, and earns no further row. */
    double height = fmax(ceil((max.x - min.x) / cell_size - 1e-6), 1);
    double width = fmax(ceil((max.y - min.y) / cell_size - 1e-6), 1);
    if (fmax(width, height) > API_MAX_IMAGE_SIDE)
        return rm_fail_param(
            &job->task, "cell_size",
            "the view would be %.0f by %.0f cells, and a side's limit is %d; raise "
            "cell_size or narrow bounds",
            width, height, API_MAX_IMAGE_SIDE);
    if (!panorama)
        return false;
    panorama->width = (int)width;
    panorama->height = (int)height;
    panorama->top = (struct rm_lidar_top){panorama->width, panorama->height, cell_size, min.z, max};
    return lidar_decode_sweeps(job, &panorama->sweeps);
}

static bool run_top(struct api_job *job) {
    const struct panorama *panorama = job->decoded;
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    return rm_lidar_upload(&job->task, panorama->sweeps.items, panorama->sweeps.count, &points) &&
           rm_lidar_top(&job->task, &points, &panorama->top, &zbuffer) &&
           finish(job, &zbuffer, "height",
                  "check bounds, which are in the cloud's own coordinates");
}

static const struct api_input inputs[] = {LIDAR_POINTS_INPUT, {0}};

static const struct api_param range_params[] = {
    {"width", API_INTEGER, "pixels", "2048", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The number of columns in a full turn. They run clockwise from straight behind."},
    {"height", API_INTEGER, "pixels", "64", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The number of rows. They run from the top down."},
    {"fov_up", API_NUMBER, "degrees", "3", .min = -90, .max = 90,
     .help = "The elevation of the image's top edge."},
    {"fov_down", API_NUMBER, "degrees", "-25", .min = -90, .max = 90,
     .help = "The elevation of the image's bottom edge."},
    {"min_range", API_NUMBER, "m", "0.1", .max = 1e9,
     .help = "Points at this range or nearer are dropped."},
    {"max_range", API_NUMBER, "m", .above_min = true, .max = 1e30,
     .help = "Points beyond this range are dropped."},
    {.type = API_INCLUDE, .fields = lidar_sweep_params},
    {0},
};

static const struct api_output range_outputs[] = {
    {"range", true, "float32 [h, w]: metres to the nearest point, or 0."},
    {"intensity", true, "float32 [h, w]: of the same point, or 0."},
    {"index", false, "int32 [h, w]: that point's number in the cloud, or -1."},
    {0},
};

const struct api_operation lidar_range = {
    .id = "lidar_range",
    .method = "POST",
    .path = "/v1/lidar/range",
    .help = "Makes a spherical range image of a point cloud.",
    .params = range_params,
    .inputs = inputs,
    .in_place = "points",
    .outputs = range_outputs,
    .formats = API_IMAGE_FORMATS,
    .decode = decode_range,
    .cost = cost,
    .run = run_range,
};

static const struct api_param top_params[] = {
    {"bounds", API_NUMBERS, "m", "[-50, -50, 50, 50]", .min = -1e9, .max = 1e9, .min_count = 4,
     .max_count = 6,
     .help = "The area to cover: least x and y, then greatest x and y. With six numbers, each "
             "group ends with z."},
    {"cell_size", API_NUMBER, "m", "0.1", .min = 1e-4, .max = 1e6, .help = "The side of a cell."},
    {.type = API_INCLUDE, .fields = lidar_sweep_params},
    {0},
};

static const struct api_output top_outputs[] = {
    {"height", true, "float32 [h, w]: z of the highest point, or NaN. Up is +x and left is +y."},
    {"intensity", true, "float32 [h, w]: of the same point, or 0."},
    {"density", true, "int32 [h, w]: the points in the cell."},
    {"index", false, "int32 [h, w]: the highest point's number in the cloud, or -1."},
    {0},
};

const struct api_operation lidar_birdseye = {
    .id = "lidar_birdseye",
    .method = "POST",
    .path = "/v1/lidar/birdseye",
    .help = "Makes a top view of a point cloud.",
    .params = top_params,
    .inputs = inputs,
    .in_place = "points",
    .outputs = top_outputs,
    .formats = API_IMAGE_FORMATS,
    .decode = decode_top,
    .cost = cost,
    .run = run_top,
};
