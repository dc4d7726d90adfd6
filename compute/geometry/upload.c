#include "compute/geometry/upload.h"

#include "compute/runtime/lent.h"

/* Nearer to the origin than this, float32 has a hundredth of a millimetre to spare. */
#define PIVOT_FROM_M 64

_Static_assert(RM_NO_FIELD == KERNEL_NO_FIELD, "a cloud's record is handed to kernels unchanged");

struct kernel_records rm_kernel_records(const struct rm_cloud *cloud) {
    const struct rm_record *record = &cloud->record;
    return (struct kernel_records){cloud->count, record->stride, record->x,
                                   record->y,    record->z,      record->intensity};
}

struct rm_device_cloud rm_cloud_upload(struct rm_task *task, const struct rm_cloud *cloud) {
    return (struct rm_device_cloud){rm_upload(task, cloud->records, rm_cloud_bytes(cloud), 1),
                                    rm_kernel_records(cloud), cloud->origin};
}

bool rm_cloud_to_host(struct rm_task *task, struct rm_cloud *cloud) {
    if (!rm_is_on_device(cloud->records))
        return rm_ok(task);
    void *copy = rm_alloc(task, rm_cloud_bytes(cloud), 1);
    bool moved = rm_move(task, copy, cloud->records, rm_cloud_bytes(cloud));
    cloud->records = copy;
    return moved;
}

struct kernel_placement rm_cloud_placement(struct rm_vec3 origin,
                                           const struct rm_mat4 *target_from_cloud,
                                           struct rm_vec3 focus) {
    struct rm_vec3 offset = rm_vec3_subtract(focus, origin);
    if (!(rm_vec3_length(offset) > PIVOT_FROM_M))
        offset = (struct rm_vec3){0};
    struct kernel_placement placement = {
        .pivot = {(float)offset.x, (float)offset.y, (float)offset.z}};
    struct rm_vec3 pivot = {placement.pivot[0], placement.pivot[1], placement.pivot[2]};
    struct rm_mat4 target_from_pivot =
        rm_pose_rebased(target_from_cloud, rm_vec3_add(origin, pivot), (struct rm_vec3){0});
    placement.target_from_pivot = rm_kernel_affine(&target_from_pivot);
    return placement;
}

/* The usual types stay out of rm_dtype_load, which would cost more than all else here. */
static inline struct rm_vec3 point_at(const struct rm_array *points, size_t index) {
    double wide[3];
    float narrow[3];
    const char *data = points->data;
    if (points->dtype == RM_FLOAT32) {
        memcpy(narrow, data + index * sizeof narrow, sizeof narrow);
        return (struct rm_vec3){narrow[0], narrow[1], narrow[2]};
    }
    if (points->dtype == RM_FLOAT64)
        memcpy(wide, data + index * sizeof wide, sizeof wide);
    else
        for (size_t axis = 0; axis < 3; axis++)
            wide[axis] = rm_dtype_load(points->dtype,
                                       data + (3 * index + axis) * rm_dtype_size(points->dtype));
    return (struct rm_vec3){wide[0], wide[1], wide[2]};
}

struct rm_vec3 rm_points_centre(const struct rm_array *points) {
    struct rm_point_sample sample = {0};
    for (size_t i = 0, count = rm_shape_count(&points->shape) / 3; i < count; i++)
        rm_point_sample_add(&sample, point_at(points, i));
    return rm_point_sample_centre(&sample);
}

static const float *offsets_from(struct rm_task *task, const struct rm_array *points,
                                 struct rm_vec3 origin) {
    if (rm_vec3_length(origin) == 0)
        return rm_array_floats(task, points);
    size_t count = rm_shape_count(&points->shape) / 3;
    float *offsets = rm_alloc(task, count, 3 * sizeof *offsets);
    for (size_t i = 0; offsets && i < count; i++) {
        struct rm_vec3 offset = rm_vec3_subtract(point_at(points, i), origin);
        offsets[3 * i] = (float)offset.x;
        offsets[3 * i + 1] = (float)offset.y;
        offsets[3 * i + 2] = (float)offset.z;
    }
    return offsets;
}

struct rm_device_cloud rm_points_upload(struct rm_task *task, const struct rm_array *points,
                                        struct rm_vec3 origin) {
    return rm_cloud_upload(task, &(struct rm_cloud){.records = offsets_from(task, points, origin),
                                                    .count = rm_shape_count(&points->shape) / 3,
                                                    .record = {3, 0, 1, 2, RM_NO_FIELD},
                                                    .origin = origin});
}

bool rm_points_widen(struct rm_task *task, struct rm_array *points, struct rm_vec3 origin) {
    size_t count = rm_shape_count(&points->shape);
    double *wide = rm_alloc(task, count, sizeof *wide);
    if (!rm_finish(task))
        return false;
    const double shift[3] = {origin.x, origin.y, origin.z};
    for (size_t i = 0; i < count; i++)
        wide[i] = ((const float *)points->data)[i] + shift[i % 3];
    rm_free(task, points->data);
    points->data = wide;
    points->dtype = RM_FLOAT64;
    return true;
}
