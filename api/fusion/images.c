/* Depth frames and points, as users send them. */
#include "api/fusion/binding.h"

#define NO_READING 65535

static bool is_float(enum rm_dtype dtype) {
    return dtype == RM_FLOAT16 || dtype == RM_FLOAT32 || dtype == RM_FLOAT64;
}

static bool is_8_bit_depth(const struct image *image) {
    return image->use == IMAGE_DEPTH && rm_dtype_size(image->dtype) == 1;
}

/* An 8-bit file is usually a picture of depth. It is taken as depth only if depth_scale lets its
 * 255 steps span a fair part of the range, which no scale for 16-bit frames does. */
bool fusion_check_depth_steps(struct rm_task *task, const struct image *image,
                              const struct rm_depth_settings *settings) {
    double reach = UINT8_MAX / settings->depth_scale;
    return !is_8_bit_depth(image) ||
           (settings->depth_scale < 1000 && reach >= settings->max_depth / 8) ||
           rm_fail(task, RM_INVALID,
                   "%s is an 8-bit %s file, a picture of depth rather than depth: at a depth_scale "
                   "of %g it reaches only %g m. Send 16-bit or float values, or give its own scale",
                   image->what, image->format->name, settings->depth_scale, reach);
}

bool fusion_check_image_size(struct rm_task *task, const struct image *image,
                             const struct rm_sensor *camera) {
    if (image->height != (size_t)camera->height || image->width != (size_t)camera->width)
        return rm_fail(task, RM_INVALID,
                       "%s has the wrong size: it is %zu x %zu pixels and the camera is %d x %d "
                       "(width x height); %s",
                       image->what, image->width, image->height, camera->width, camera->height,
                       image->use == IMAGE_DEPTH ? "the intrinsics must be those of these frames"
                                                 : "a mask has the size of its depth frame");
    return true;
}

bool fusion_finish_image(struct rm_task *task, struct image *image,
                         const struct rm_depth_settings *settings) {
    return fusion_check_image_size(task, image, &settings->camera) &&
           read_image_pixels(task, image) && fusion_check_depth_steps(task, image, settings);
}

bool fusion_warn_of_image(struct api_job *job, const struct image *image,
                          const struct rm_depth_settings *settings) {
    if (image->warning)
        api_warn(job, "%s", image->warning);
    if (is_8_bit_depth(image))
        api_warn(job, "%s has 8-bit values, so its depths come in steps of %g m", image->what,
                 1 / settings->depth_scale);
    return image->warning || is_8_bit_depth(image);
}

bool fusion_take_frame(struct rm_task *task, const struct rm_array *sent,
                       const struct rm_depth_settings *settings, struct rm_array *frame) {
    *frame = *sent;
    if (sent->dtype == RM_UINT16 || sent->dtype == RM_FLOAT32)
        return true;
    size_t count = rm_shape_count(&frame->shape), size = rm_dtype_size(sent->dtype);
    double scale = is_float(sent->dtype) ? 1 : settings->depth_scale;
    float *metres = frame->data = rm_alloc(task, count, sizeof *metres);
    frame->dtype = RM_FLOAT32;
    for (size_t i = 0; metres && i < count; i++) {
        double value = rm_dtype_load(sent->dtype, (const char *)sent->data + i * size);
        metres[i] = value == NO_READING ? 0 : value / scale;
    }
    return metres;
}

bool fusion_decode_lone_frame(struct api_job *job, const char *name,
                              struct fusion_lone_frame *frame) {
    struct rm_task *task = &job->task;
    struct image image;
    if (!read_image_header(task, api_file(job, name, 0)->bytes, name, IMAGE_DEPTH, &image) ||
        !fusion_read_depth_settings(task, job->params, (size_t[]){image.height, image.width},
                                    &frame->settings) ||
        !fusion_finish_image(task, &image, &frame->settings))
        return false;
    if (image.count != 1)
        return rm_fail(task, RM_INVALID, "%s holds %zu frames; send one", name, image.count);
    fusion_warn_of_image(job, &image, &frame->settings);
    struct rm_array sent = image_at(&image, 0);
    return fusion_take_frame(task, &sent, &frame->settings, &frame->image);
}

bool fusion_warn_of_readings(struct api_job *job, const struct rm_depth_settings *settings,
                             const char *what, uint32_t valid, uint32_t out_of_range) {
    if (out_of_range > valid)
        api_warn(job,
                 "%.0f%% of the readings of %s are outside min_depth and max_depth, %g to %g m; "
                 "check depth_scale, which is %g units a metre (float frames must be metres)",
                 100.0 * out_of_range / ((double)valid + out_of_range), what, settings->min_depth,
                 settings->max_depth, settings->depth_scale);
    else if (valid == 0)
        api_warn(job, "%s has no readings: every pixel is 0, 65535 or not finite", what);
    return out_of_range > valid || valid == 0;
}

static bool read_listed_points(struct api_job *job, const char *name, struct rm_array *points) {
    size_t count = json_array_size(json_object_get(job->params, name));
    if (count % 3)
        return rm_fail_param(&job->task, name, "%s has the shape [%zu]; it must be [n, 3]", name,
                             count);
    *points = (struct rm_array){RM_FLOAT64, RM_SHAPE(count / 3, 3),
                                rm_alloc(&job->task, count, sizeof(double))};
    if (points->data)
        api_numbers(job->params, name, points->data, count);
    return points->data;
}

bool fusion_decode_points(struct api_job *job, const char *name, enum cloud_vectors wanted,
                          struct rm_array *points) {
    struct rm_task *task = &job->task;
    const struct api_file *file = api_file(job, name, 0);
    const char *warning = NULL;
    if (!file == !api_has(job->params, name))
        return rm_fail_param(task, name, "give %s once: as a point cloud or as numbers, [n, 3]",
                             name);
    if (!(file ? read_cloud_vectors(task, file->bytes, name, job->params, wanted, points, &warning)
               : read_listed_points(job, name, points)))
        return false;
    if (warning)
        api_warn(job, "%s", warning);
    size_t count = points->shape.size[0];
    return count <= INT32_MAX / 8 ||
           rm_fail(task, RM_TOO_LARGE, "%s has %zu points; send at most %d at a time", name, count,
                   INT32_MAX / 8);
}
