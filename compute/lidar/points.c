/* Puts sweeps on the device. A single sweep with no motion is uploaded unchanged; others are
 * moved and joined there. */
#include "compute/lidar/internal.h"

static struct rm_lidar_points upload_unmoved(struct rm_task *task, const struct rm_cloud *cloud) {
    size_t bytes = rm_cloud_bytes(cloud);
    bool travels_inline =
        rm_task_device(task)->gpu_shaped && bytes <= sizeof(struct lidar_inline_records);
    return (struct rm_lidar_points){.records = travels_inline
                                                   ? rm_scratch(task, bytes, 1)
                                                   : rm_cloud_upload(task, cloud).records,
                                    .layout = rm_kernel_records(cloud),
                                    .origin = cloud->origin,
                                    .rows = cloud->rows,
                                    .inline_records = travels_inline ? cloud->records : NULL};
}

static struct rm_mat4 lidar_from_sweep(const struct rm_lidar_sweep *sweep) {
    return sweep->lidar_from_sweep ? *sweep->lidar_from_sweep : rm_mat4_identity();
}

static void store(struct rm_vec3 vector, float to[3]) {
    to[0] = (float)vector.x;
    to[1] = (float)vector.y;
    to[2] = (float)vector.z;
}

static struct lidar_motion motion_of(const struct rm_lidar_sweep *sweep, struct rm_vec3 origin) {
    const struct rm_cloud *cloud = &sweep->cloud;
    struct lidar_motion motion = {.time_shift = (float)(cloud->first_time - sweep->time),
                                  .drops_zeros = !sweep->is_in_world};
    struct rm_mat4 pose = lidar_from_sweep(sweep);
    /* A twist turns about the lidar, so for it the kernel adds the cloud's origin itself. */
    struct rm_vec3 stored_zero = cloud->times ? (struct rm_vec3){0} : cloud->origin;
    struct rm_mat4 gathered_from_stored = rm_pose_rebased(&pose, stored_zero, origin);
    motion.gathered_from_stored = rm_kernel_affine(&gathered_from_stored);
    motion.twist = rm_kernel_twist(sweep->twist);
    store(cloud->origin, motion.origin);
    return motion;
}

bool rm_lidar_upload(struct rm_task *task, const struct rm_lidar_sweep *sweeps, size_t count,
                     struct rm_lidar_points *points) {
    if (count == 1 && !sweeps->cloud.times && !sweeps->lidar_from_sweep) {
        *points = upload_unmoved(task, &sweeps->cloud);
        return rm_ok(task);
    }
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sweeps[i].cloud.count;
    if (total > RM_MAX_POINTS)
        return rm_fail(task, RM_TOO_LARGE, "the sweeps have %zu points; the limit is %d", total,
                       RM_MAX_POINTS);
    struct rm_mat4 first_pose = lidar_from_sweep(sweeps);
    *points = (struct rm_lidar_points){
        .records = rm_scratch(task, total, 4 * sizeof(float)),
        .layout = {total, 4, 0, 1, 2, 3},
        .origin = rm_origin_near(rm_mat4_point(&first_pose, sweeps->cloud.origin)),
        .rows = count == 1 ? sweeps->cloud.rows : 1};
    for (size_t i = 0, first = 0; i < count; first += sweeps[i++].cloud.count) {
        const struct rm_cloud *cloud = &sweeps[i].cloud;
        const struct rm_buffer *records = sweeps[i].resident_records;
        const struct rm_buffer *times = sweeps[i].resident_times;
        if (!records)
            records = rm_cloud_upload(task, cloud).records;
        if (cloud->times)
            times = rm_upload(task, cloud->times, cloud->count, sizeof(float));
        struct kernel_records layout = rm_kernel_records(cloud);
        struct lidar_motion motion = motion_of(&sweeps[i], points->origin);
        RM_LAUNCH(task, "lidar_gather", rm_grid1(cloud->count, LIDAR_GROUP), RM_BUFFER(records),
                  RM_VALUE(layout), RM_BUFFER(times), RM_VALUE(motion), RM_UINT(first),
                  RM_BUFFER(points->records));
    }
    return rm_ok(task);
}

bool rm_lidar_vertices(struct rm_task *task, const struct rm_lidar_points *points,
                       struct rm_array *vertices) {
    const struct kernel_records *layout = &points->layout;
    *vertices = (struct rm_array){RM_FLOAT32, RM_SHAPE(layout->count, 3), NULL};
    float *offsets = vertices->data = rm_alloc(task, rm_array_bytes(vertices), 1);
    float *records = rm_alloc(task, rm_buffer_size(points->records), 1);
    if (!records || !lidar_upload_inline(task, points) ||
        !lidar_read_all(task, points->records, records) || !rm_finish(task))
        return false;
    const uint32_t fields[] = {layout->x, layout->y, layout->z};
    for (size_t i = 0; i < (size_t)layout->count * 3; i++)
        offsets[i] = records[i / 3 * layout->stride + fields[i % 3]];
    rm_free(task, records);
    return rm_vec3_length(points->origin) == 0 || rm_points_widen(task, vertices, points->origin);
}
