/* Paints arrays, such as a network's scores, onto the points. The device only finds each point's
 * pixel: the arrays stay on the host, since a scan touches a small part of them. */
#include "api/lidar/project.h"

#include "api/formats/cloud/write/write.h"

#include <stdio.h>

#define MOST_FIELDS 40 /* of a cloud's file, for the channels */

static const struct api_file *source_of(const struct api_job *job, size_t index, bool is_given) {
    const char *kind = is_given ? "paint" : "photo";
    return strncmp(job->files[index].name, kind, strlen(kind)) ? NULL : &job->files[index];
}

bool lidar_has_paint(const struct api_job *job) {
    for (size_t i = 0; i < job->file_count; i++)
        if (source_of(job, i, true))
            return true;
    return false;
}

static size_t value_bytes(const struct image *array) {
    return array->channels * rm_dtype_size(array->dtype);
}

static bool read_array(struct api_job *job, const struct api_file *file, size_t *unusual_pixels,
                       struct image *array) {
    struct rm_task *task = &job->task;
    return read_image_header(task, file->bytes, file->name, IMAGE_VALUES, array) &&
           image_check_single(task, array) &&
           (!image_may_decode_unchecked(array, unusual_pixels) || read_image_pixels(task, array));
}

bool lidar_decode_paint(struct api_job *job, struct lidar_paint *paint) {
    struct rm_task *task = &job->task;
    if (!api_wants(job, "painted"))
        return true;
    paint->is_given = lidar_has_paint(job);
    paint->arrays = rm_alloc_zeroed(task, job->file_count, sizeof *paint->arrays);
    for (size_t i = 0, count = 0, unusual_pixels = 0; paint->arrays && i < job->file_count; i++) {
        const struct api_file *file = source_of(job, i, paint->is_given);
        if (!file)
            continue;
        if (++count > LIDAR_MAX_CAMERAS)
            return rm_fail(task, RM_TOO_LARGE, "a request takes at most %d paint parts",
                           LIDAR_MAX_CAMERAS);
        if (!read_array(job, file, &unusual_pixels, &paint->arrays[i]))
            return false;
        paint->bytes_a_point = RM_MAX(paint->bytes_a_point, value_bytes(&paint->arrays[i]));
    }
    return paint->bytes_a_point ? rm_ok(task)
                                : rm_fail_param(task, "outputs", "painted needs a paint part");
}

/* A network's output is often smaller than its input, with each side rounded. */
static bool covers_image(const struct image *array, const struct rm_sensor *camera) {
    double across = (double)array->width / camera->width;
    double down = (double)array->height / camera->height;
    return fabs(across - down) < 1.0 / camera->width + 1.0 / camera->height;
}

bool lidar_aim_paint(struct api_job *job, const struct lidar_paint *paint,
                     const struct lidar_named_camera *camera, size_t camera_count,
                     struct rm_point_outputs *outputs) {
    size_t index =
        lidar_find_part(job, paint->is_given ? "paint" : "photo", camera->name, camera_count);
    if (!paint->arrays || index == job->file_count)
        return true;
    struct image *array = &paint->arrays[index];
    const struct rm_sensor *sensor = &camera->mounted.camera;
    if (!covers_image(array, sensor))
        return rm_fail_param(&job->task, "paint",
                             "%.80s has the shape [%zu, %zu, %zu], but its camera has %d rows and "
                             "%d columns; send [h, w, channels] for the whole image, at any scale, "
                             "with the channels last",
                             array->what, array->height, array->width, array->channels,
                             sensor->height, sensor->width);
    outputs->paint = (struct lidar_paint_array){(uint32_t)index + 1, (int32_t)array->width,
                                                (int32_t)array->height};
    if (read_image_pixels(&job->task, array) && array->warning && paint->is_given)
        api_warn(job, "%s", array->warning);
    return rm_ok(&job->task);
}

/* The first array, if all the others hold the same kind of values. */
static const struct image *check_alike(struct api_job *job, const struct lidar_paint *paint) {
    const struct image *first = NULL;
    for (const struct image *array = paint->arrays; array < paint->arrays + job->file_count;
         array++) {
        if (!array->is_read)
            continue;
        first = first ? first : array;
        if (array->dtype != first->dtype || array->channels != first->channels) {
            rm_fail_param(&job->task, "paint",
                          "%.80s has %zu channels of %s, but %.80s has %zu of %s", array->what,
                          array->channels, rm_dtype_name(array->dtype), first->what,
                          first->channels, rm_dtype_name(first->dtype));
            return NULL;
        }
    }
    return first;
}

static bool find_fill(struct api_job *job, const struct image *array, uint64_t *fill) {
    bool is_nan = api_is(job->params, "paint_fill", "nan");
    double value = is_nan ? NAN : api_number(job->params, "paint_fill");
    struct image rounded = {.dtype = array->dtype};
    image_set_nodata(&rounded, value);
    *fill = rounded.nodata;
    return rounded.has_nodata ||
           rm_fail_param(&job->task, "paint_fill", "paint_fill is %g, which %s cannot hold", value,
                         rm_dtype_name(array->dtype));
}

/* A cloud's file has a field for each channel. None of the formats has float16 or bool. */
static bool add_fields(struct api_job *job, const struct image *array, const uint8_t *painted,
                       size_t count) {
    if (array->channels > MOST_FIELDS) {
        api_warn(job,
                 "the paint was left out: it has %zu channels, and a cloud's file takes %d; send "
                 "labels, or ask for npy or safetensors",
                 array->channels, MOST_FIELDS);
        return true;
    }
    enum rm_dtype dtype = array->dtype == RM_FLOAT16 ? RM_FLOAT32
                          : array->dtype == RM_BOOL  ? RM_UINT8
                                                     : array->dtype;
    size_t size = rm_dtype_size(dtype);
    for (size_t channel = 0; channel < array->channels; channel++) {
        char name[48] = CLOUD_FIELD_PREFIX "painted";
        if (array->channels > 1)
            snprintf(name, sizeof name, CLOUD_FIELD_PREFIX "painted_%zu", channel);
        uint8_t *field = api_add_array(job, name, dtype, RM_SHAPE(count));
        const uint8_t *from = painted + channel * rm_dtype_size(array->dtype);
        for (size_t i = 0; field && i < count; i++, from += value_bytes(array))
            if (dtype == array->dtype)
                memcpy(field + i * size, from, size);
            else
                rm_dtype_store(dtype, rm_dtype_load(array->dtype, from), field + i * size);
    }
    return rm_ok(&job->task);
}

bool lidar_add_painted(struct api_job *job, const struct lidar_paint *paint,
                       const struct rm_buffer *sources, size_t count) {
    struct rm_task *task = &job->task;
    const struct image *first = check_alike(job, paint);
    uint64_t fill;
    if (!first || !find_fill(job, first, &fill))
        return false;
    bool is_flat = first->channels == 1 && !first->has_channel_axis;
    uint8_t *painted = api_add_array(job, "painted", first->dtype,
                                     is_flat ? RM_SHAPE(count) : RM_SHAPE(count, first->channels));
    struct lidar_paint_source *found = rm_alloc(task, count, sizeof *found);
    size_t size = value_bytes(first), sample = rm_dtype_size(first->dtype);
    uint8_t *unseen = rm_alloc(task, size, 1);
    if (!rm_read(task, sources, 0, found, count * sizeof *found) || !rm_finish(task))
        return false;
    for (size_t i = 0; i < first->channels; i++)
        memcpy(unseen + i * sample, &fill, sample);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *pixels = found[i].array ? paint->arrays[found[i].array - 1].pixels : NULL;
        memcpy(painted + i * size, pixels ? pixels + found[i].pixel * size : unseen, size);
    }
    return !(job->format & API_CLOUD_FORMATS) || add_fields(job, first, painted, count);
}
