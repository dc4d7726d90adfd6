/* Rasterizes points into a z-buffer, and reads its pixels. kernels/lidar/zbuffer.h has the layout.
 */
#include "compute/lidar/internal.h"
#include "compute/runtime/slice.h"

#define WORD sizeof(uint32_t)
#define POINT_STEPS 4
#define TINY_PIXELS 8192 /* few enough for one group to clear and list */

static bool gpu_shaped(const struct rm_task *task) {
    return rm_task_device(task)->gpu_shaped;
}

static struct rm_grid groups(const struct rm_task *task, size_t count) {
    size_t group = gpu_shaped(task) ? LIDAR_GPU_GROUP : 1;
    return rm_grid1(count * group, group);
}

static size_t key_bytes(const struct rm_lidar_zbuffer *zbuffer) {
    return lidar_pixels(zbuffer) * sizeof(uint64_t);
}

static size_t count_bytes(const struct rm_lidar_zbuffer *zbuffer) {
    return (LIDAR_STATUSES + (size_t)zbuffer->view.sensor.height) * WORD;
}

static size_t list_bytes(const struct rm_lidar_zbuffer *zbuffer, size_t entries) {
    return (size_t)__builtin_popcount(zbuffer->lists) * entries * WORD;
}

static size_t most_entries(const struct rm_lidar_zbuffer *zbuffer) {
    return RM_MIN(lidar_pixels(zbuffer), zbuffer->points->layout.count);
}

static bool rasterize_tiny(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer, size_t cleared) {
    const struct rm_lidar_points *points = zbuffer->points;
    struct lidar_inline_records few = {0};
    memcpy(&few, points->inline_records, rm_buffer_size(points->records));
    zbuffer->listed = true;
    return RM_LAUNCH(task, "lidar_tiny", groups(task, 1), RM_BUFFER(points->records),
                     RM_VALUE(points->layout), RM_VALUE(few), RM_VALUE(zbuffer->view),
                     RM_BUFFER(zbuffer->keys), RM_BUFFER(zbuffer->density), RM_UINT(cleared),
                     RM_UINT(zbuffer->lists));
}

struct rm_slice lidar_point_slices(const struct rm_task *task, size_t points, double steps) {
    size_t run = LIDAR_POINTS_A_GROUP(gpu_shaped(task));
    struct rm_work work = rm_whole_job(steps);
    return rm_slices(points, rm_divide_up(rm_slice_items(rm_task_device(task), work), run) * run,
                     work);
}

struct rm_grid lidar_point_groups(const struct rm_task *task, size_t points) {
    return groups(task, rm_divide_up(points, LIDAR_POINTS_A_GROUP(gpu_shaped(task))));
}

bool lidar_rasterize(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer) {
    return lidar_rasterize_span(task, zbuffer,
                                (struct lidar_span){0, zbuffer->points->layout.count});
}

bool lidar_rasterize_span(struct rm_task *task, struct rm_lidar_zbuffer *zbuffer,
                          struct lidar_span span) {
    const struct rm_lidar_points *points = zbuffer->points;
    size_t cleared = rm_divide_up(key_bytes(zbuffer) + count_bytes(zbuffer), sizeof(uint64_t));
    zbuffer->keys = rm_scratch(
        task, cleared * sizeof(uint64_t) + list_bytes(zbuffer, most_entries(zbuffer)), 1);
    if (points->inline_records && lidar_pixels(zbuffer) <= TINY_PIXELS)
        return rasterize_tiny(task, zbuffer, cleared);
    lidar_upload_inline(task, points);
    RM_LAUNCH(task, "lidar_clear",
              groups(task, rm_divide_up(cleared, LIDAR_CLEARED_A_GROUP(gpu_shaped(task)))),
              RM_BUFFER(zbuffer->keys), RM_UINT(cleared));
    struct kernel_records layout = points->layout;
    layout.count = span.first + span.count;
    for (struct rm_slice slice = lidar_point_slices(task, span.count, POINT_STEPS);
         rm_next_slice(task, &slice);)
        RM_LAUNCH(task, "lidar_rasterize", lidar_point_groups(task, slice.count),
                  RM_BUFFER(points->records), RM_VALUE(layout), RM_UINT(span.first + slice.first),
                  RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys), RM_BUFFER(zbuffer->density));
    return rm_ok(task);
}

static struct rm_buffer *scratch_for_image(struct rm_task *task, const struct rm_image_sink *sink,
                                           size_t pixels) {
    return sink && sink->dtype == RM_FLOAT32 ? rm_scratch_bound_for(task, sink->data, pixels, WORD)
                                             : lidar_scratch_for(task, sink, pixels, WORD);
}

static bool make_images(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                        struct rm_buffer *depths, struct rm_buffer *intensities,
                        struct rm_buffer *indices) {
    return RM_LAUNCH(task, "lidar_images", groups(task, zbuffer->view.sensor.height),
                     RM_BUFFER(zbuffer->points->records), RM_VALUE(zbuffer->points->layout),
                     RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys), RM_BUFFER(depths),
                     RM_BUFFER(intensities), RM_BUFFER(indices));
}

struct rm_buffer *rm_lidar_depth_buffer(struct rm_task *task,
                                        const struct rm_lidar_zbuffer *zbuffer) {
    struct rm_buffer *depths = rm_scratch(task, lidar_pixels(zbuffer), WORD);
    return make_images(task, zbuffer, depths, NULL, NULL) ? depths : NULL;
}

bool rm_lidar_images(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                     struct rm_image_sink *depth, struct rm_image_sink *intensity, int32_t *index) {
    if (!depth && !intensity && !index)
        return rm_ok(task);
    size_t pixels = lidar_pixels(zbuffer);
    struct rm_buffer *depths = scratch_for_image(task, depth, pixels);
    struct rm_buffer *intensities = scratch_for_image(task, intensity, pixels);
    struct rm_buffer *indices = lidar_scratch_for(task, index, pixels, WORD);
    return make_images(task, zbuffer, depths, intensities, indices) &&
           lidar_read_image(task, depths, depth) &&
           lidar_read_image(task, intensities, intensity) && lidar_read_all(task, indices, index);
}

bool rm_lidar_autoware(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                       const struct rm_mat4 *camera_from_lidar, struct rm_autoware_images images) {
    const struct rm_lidar_points *points = zbuffer->points;
    float high[4], low[4];
    for (int i = 0; i < 4; i++) {
        double centimetres = 100 * (i < 3 ? camera_from_lidar->m[2][i]
                                          : rm_mat4_point(camera_from_lidar, points->origin).z);
        high[i] = (float)centimetres;
        low[i] = (float)(centimetres - high[i]);
    }
    size_t pixels = lidar_pixels(zbuffer);
    struct rm_buffer *distance = rm_scratch(task, pixels, WORD);
    struct rm_buffer *min_height = rm_scratch(task, pixels, WORD);
    struct rm_buffer *max_height = rm_scratch(task, pixels, WORD);
    return RM_LAUNCH(task, "lidar_autoware", rm_grid1(pixels, LIDAR_GROUP),
                     RM_BUFFER(points->records), RM_VALUE(points->layout), RM_BUFFER(zbuffer->keys),
                     RM_UINT(pixels), RM_VALUE(high), RM_VALUE(low),
                     RM_UINT(points->rows == 2 ? points->layout.count / 2 : 0),
                     RM_FLOAT(points->origin.z), RM_BUFFER(distance), RM_BUFFER(min_height),
                     RM_BUFFER(max_height)) &&
           lidar_read_image(task, distance, images.distance_cm) &&
           lidar_read_image(task, min_height, images.min_height) &&
           lidar_read_image(task, max_height, images.max_height);
}

static void sum_counts(const uint32_t *counts, int rows, struct rm_lidar_result *result) {
    *result = (struct rm_lidar_result){.min_row = -1, .max_row = -1};
    for (int status = 0; status < LIDAR_STATUSES; status++)
        result->status_counts[status] = counts[status];
    for (int row = 0; row < rows; row++) {
        if (!counts[LIDAR_STATUSES + row])
            continue;
        result->filled_pixels += counts[LIDAR_STATUSES + row];
        result->min_row = result->min_row < 0 ? row : result->min_row;
        result->max_row = row;
    }
}

bool rm_lidar_collect(struct rm_task *task, const struct rm_lidar_zbuffer *zbuffer,
                      struct rm_lidar_result *result) {
    const struct rm_lidar_points *points = zbuffer->points;
    if (zbuffer->lists && !zbuffer->listed)
        RM_LAUNCH(task, "lidar_lists", groups(task, zbuffer->view.sensor.height),
                  RM_BUFFER(points->records), RM_VALUE(points->layout), RM_VALUE(zbuffer->view),
                  RM_BUFFER(zbuffer->keys), RM_UINT(zbuffer->lists));
    /* The lists' length is known only on the device. A camera sees about a fifth of a spinning
     * lidar's scan, so reading a quarter with the counts nearly always saves a second wait. */
    size_t likely = RM_MIN(most_entries(zbuffer), RM_MAX(points->layout.count / 4, 16384));
    size_t head = count_bytes(zbuffer), fetched = head + list_bytes(zbuffer, likely);
    char *memory = rm_alloc(task, head + list_bytes(zbuffer, most_entries(zbuffer)), 1);
    if (!memory || !rm_read(task, zbuffer->keys, key_bytes(zbuffer), memory, fetched) ||
        !rm_finish(task))
        return false;
    sum_counts((const uint32_t *)memory, zbuffer->view.sensor.height, result);
    char *list = memory + head;
    for (int i = 0; i < LIDAR_LISTS; i++)
        if (zbuffer->lists >> i & 1) {
            result->lists[i] = list;
            list += result->filled_pixels * WORD;
        }
    size_t needed = (size_t)(list - memory);
    return needed <= fetched || (rm_read(task, zbuffer->keys, key_bytes(zbuffer) + fetched,
                                         memory + fetched, needed - fetched) &&
                                 rm_finish(task));
}
