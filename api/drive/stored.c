/* A drive's blobs. A photo's is its file as it was sent. A sweep's is a safetensors file:
 *
 *   points       float32 [n, 3 or 4]: x, y, z in the lidar's frame, and intensity if it has one
 *   times        float32 [n]: seconds after the earliest point; only if the points have times
 *   time_span    float64 [2]: the earliest and latest point, in seconds from the sweep's time
 *   fields/NAME  [n], of any type */
#include "api/drive/internal.h"

#include "api/formats/array/safetensors.h"
#include "api/formats/cloud/write/write.h"

#define SHORTEST_SPAN_S 1e-3

static void pack_times(struct rm_task *task, const float *times, size_t count,
                       struct api_bundle *bundle) {
    float *since = api_bundle_add(task, bundle, "times", RM_FLOAT32, RM_SHAPE(count));
    double *span = api_bundle_add(task, bundle, "time_span", RM_FLOAT64, RM_SHAPE(2));
    if (!span)
        return;
    float first = times[0], last = times[0];
    for (size_t i = 1; i < count; i++) {
        first = RM_MIN(first, times[i]);
        last = RM_MAX(last, times[i]);
    }
    for (size_t i = 0; i < count; i++)
        since[i] = times[i] - first;
    span[0] = first;
    span[1] = last;
}

bool drive_pack_sweep(struct rm_task *task, struct rm_array points, const float *times,
                      const struct cloud_fields *fields, struct rm_bytes *blob) {
    struct api_bundle bundle = {0};
    api_bundle_attach(task, &bundle, "points", points);
    if (times && points.shape.size[0])
        pack_times(task, times, points.shape.size[0], &bundle);
    for (size_t i = 0; i < fields->count && rm_ok(task); i++)
        api_bundle_attach(task, &bundle, rm_format(task, CLOUD_FIELD_PREFIX "%s", fields->names[i]),
                          fields->values[i]);
    struct api_pieces pieces = {0};
    uint8_t *joined = rm_ok(task) && safetensors_write(task, &bundle, NULL, &pieces)
                          ? rm_alloc(task, pieces.size, 1)
                          : NULL;
    *blob = (struct rm_bytes){joined, pieces.size};
    for (size_t i = 0; joined && i < pieces.count; i++)
        joined = mempcpy(joined, pieces.items[i].data, pieces.items[i].size);
    return rm_ok(task);
}

bool drive_check_sweeps(struct api_job *job) {
    return ((const struct drive *)job->state)->sweep_count ||
           rm_fail(&job->task, RM_CONFLICT,
                   "the drive '%s' has no sweeps yet; send them to /v1/drives/%s/sweeps", job->name,
                   job->name);
}

static void list_fields(const struct api_bundle *bundle, size_t points,
                        struct cloud_fields *fields) {
    fields->count = 0;
    for (size_t i = 0; i < bundle->count && fields->count < CLOUD_MAX_FIELDS; i++) {
        const struct api_array *array = &bundle->arrays[i];
        if (strncmp(array->name, CLOUD_FIELD_PREFIX, strlen(CLOUD_FIELD_PREFIX)) != 0 ||
            rm_shape_count(&array->values.shape) != points)
            continue;
        const char *name = array->name + strlen(CLOUD_FIELD_PREFIX);
        cloud_plain_name((struct rm_bytes){(const uint8_t *)name, strlen(name)},
                         fields->names[fields->count]);
        fields->values[fields->count++] = array->values;
    }
}

struct rm_twist drive_motion(const struct drive *drive, double first_time, double last_time) {
    struct rm_trajectory path = drive_path(drive);
    double until = fmax(last_time, first_time + SHORTEST_SPAN_S);
    return until > first_time ? rm_trajectory_twist(&path, first_time, until)
                              : (struct rm_twist){0};
}

static bool read_times(struct rm_task *task, const struct api_bundle *bundle,
                       const struct drive *drive, struct rm_lidar_sweep *sweep) {
    struct rm_cloud *cloud = &sweep->cloud;
    cloud->times = api_bundle_expect(task, bundle, "times", RM_FLOAT32, cloud->count);
    const double *span = api_bundle_expect(task, bundle, "time_span", RM_FLOAT64, 2);
    if (!rm_ok(task))
        return false;
    cloud->first_time = sweep->time + span[0];
    cloud->last_time = sweep->time + span[1];
    sweep->twist = drive_motion(drive, cloud->first_time, cloud->last_time);
    return true;
}

bool drive_read_sweep(struct api_job *job, size_t index, struct rm_lidar_sweep *sweep,
                      struct cloud_fields *fields) {
    struct rm_task *task = &job->task;
    const struct drive *drive = job->state;
    size_t count = drive->sweeps[index].points;
    struct rm_bytes content;
    struct api_bundle bundle = {0};
    if (!api_read_blob(task, job->blobs, drive->sweeps[index].blob, &content) ||
        !safetensors_read_upload(task, content, &bundle, NULL))
        return false;
    const struct rm_array *points = api_bundle_find(&bundle, "points");
    uint32_t stride = points && points->shape.rank == 2 && points->shape.size[1] == 3 ? 3 : 4;
    *sweep = (struct rm_lidar_sweep){
        .cloud = {api_bundle_expect(task, &bundle, "points", RM_FLOAT32, count * stride), count, 1,
                  .record = {stride, 0, 1, 2, stride == 4 ? 3 : RM_NO_FIELD}},
        .time = drive->times[index]};
    if (api_bundle_find(&bundle, "times"))
        read_times(task, &bundle, drive, sweep);
    if (fields)
        list_fields(&bundle, count, fields);
    api_bundle_release(&bundle);
    return rm_ok(task);
}

struct rm_mat4 drive_lidar_from_sweep(const struct drive *drive, size_t index,
                                      const struct rm_mat4 *world_from_lidar) {
    return rm_pose_between(world_from_lidar, &drive->poses[index]);
}

bool drive_photo_is_of(const struct drive_photo *photo, const struct lidar_rig *rig,
                       size_t camera) {
    return !strcmp(photo->camera, rig->cameras[camera].name) ||
           (!photo->camera[0] && rig->count == 1);
}

struct rm_mat4 drive_photo_pose(const struct drive *drive, const struct drive_photo *photo) {
    struct rm_trajectory path = drive_path(drive);
    return photo->has_pose ? photo->world_from_lidar : rm_trajectory_extended(&path, photo->time);
}

bool drive_read_photo_header(struct api_job *job, const struct drive_photo *photo,
                             enum image_use use, struct image *image) {
    struct rm_task *task = &job->task;
    const char *what = rm_format(task, "the drive's photo at %.6f s", photo->time);
    struct rm_bytes file;
    return api_read_blob(task, job->blobs, photo->blob, &file) &&
           read_image_header(task, file, what, use, image) && image_check_single(task, image);
}

bool drive_read_photo(struct api_job *job, const struct drive_photo *photo,
                      const struct rm_sensor *camera, enum image_use use, struct image *image) {
    struct rm_task *task = &job->task;
    if (!drive_read_photo_header(job, photo, use, image))
        return false;
    if (image->width != (size_t)camera->width || image->height != (size_t)camera->height)
        return rm_fail_param(task, "camera",
                             "%s is %zu by %zu pixels, but its camera is %d by %d; give the camera "
                             "at the photos' size",
                             image->what, image->width, image->height, camera->width,
                             camera->height);
    return read_image_pixels(task, image);
}
