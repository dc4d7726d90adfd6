/* Plays the contest for pixels, and reads its winners. kernels/lidar/board.h has the layout. */
#include "compute/lidar/internal.h"

#define WORD sizeof(uint32_t)
#define TINY_PIXELS 8192 /* few enough for one group to clear and list */

static bool gpu_shaped(const struct rm_task *task) {
    return rm_task_device(task)->gpu_shaped;
}

static struct rm_grid groups(const struct rm_task *task, size_t count) {
    size_t group = gpu_shaped(task) ? LIDAR_GPU_GROUP : 1;
    return rm_grid1(count * group, group);
}

static size_t key_bytes(const struct rm_lidar_board *board) {
    return lidar_pixels(board) * sizeof(uint64_t);
}

static size_t count_bytes(const struct rm_lidar_board *board) {
    return (LIDAR_FATES + (size_t)board->view.height) * WORD;
}

static size_t list_bytes(const struct rm_lidar_board *board, size_t entries) {
    return (size_t)__builtin_popcount(board->lists) * entries * WORD;
}

static size_t most_entries(const struct rm_lidar_board *board) {
    return RM_MIN(lidar_pixels(board), board->points->layout.count);
}

static bool tiny_contest(struct rm_task *task, struct rm_lidar_board *board, size_t cleared) {
    const struct rm_lidar_points *points = board->points;
    struct lidar_few few = {0};
    memcpy(&few, points->few, rm_buffer_size(points->records));
    board->listed = true;
    return RM_LAUNCH(task, "lidar_tiny", groups(task, 1), RM_BUFFER(points->records),
                     RM_VALUE(points->layout), RM_VALUE(few), RM_VALUE(board->view),
                     RM_BUFFER(board->keys), RM_BUFFER(board->density), RM_UINT(cleared),
                     RM_UINT(board->lists));
}

bool lidar_contest(struct rm_task *task, struct rm_lidar_board *board) {
    const struct rm_lidar_points *points = board->points;
    size_t cleared = rm_divide_up(key_bytes(board) + count_bytes(board), sizeof(uint64_t));
    board->keys =
        rm_scratch(task, cleared * sizeof(uint64_t) + list_bytes(board, most_entries(board)), 1);
    if (points->few && lidar_pixels(board) <= TINY_PIXELS)
        return tiny_contest(task, board, cleared);
    lidar_send_few(task, points);
    RM_LAUNCH(task, "lidar_clear",
              groups(task, rm_divide_up(cleared, LIDAR_CLEARED_A_GROUP(gpu_shaped(task)))),
              RM_BUFFER(board->keys), RM_UINT(cleared));
    size_t count = points->layout.count, run = LIDAR_POINTS_A_GROUP(gpu_shaped(task));
    size_t slice = rm_task_device(task)->is_gpu ? 1 << 25 : 1 << 21;
    for (size_t first = 0; first < count; first += slice) {
        if (first && !rm_checkpoint(task, (double)first / (double)count))
            return false;
        RM_LAUNCH(task, "lidar_contest",
                  groups(task, rm_divide_up(RM_MIN(slice, count - first), run)),
                  RM_BUFFER(points->records), RM_VALUE(points->layout), RM_UINT(first),
                  RM_VALUE(board->view), RM_BUFFER(board->keys), RM_BUFFER(board->density));
    }
    return rm_ok(task);
}

bool rm_lidar_images(struct rm_task *task, const struct rm_lidar_board *board,
                     struct rm_image_sink *depth, struct rm_image_sink *intensity, int32_t *index) {
    if (!depth && !intensity && !index)
        return rm_ok(task);
    size_t pixels = lidar_pixels(board);
    struct rm_buffer *depths = lidar_scratch_for(task, depth, pixels, WORD);
    struct rm_buffer *intensities = lidar_scratch_for(task, intensity, pixels, WORD);
    struct rm_buffer *indices = lidar_scratch_for(task, index, pixels, WORD);
    return RM_LAUNCH(task, "lidar_images", groups(task, board->view.height),
                     RM_BUFFER(board->points->records), RM_VALUE(board->points->layout),
                     RM_VALUE(board->view), RM_BUFFER(board->keys), RM_BUFFER(depths),
                     RM_BUFFER(intensities), RM_BUFFER(indices)) &&
           lidar_read_image(task, depths, depth) &&
           lidar_read_image(task, intensities, intensity) && lidar_read_all(task, indices, index);
}

bool rm_lidar_autoware(struct rm_task *task, const struct rm_lidar_board *board,
                       const struct rm_mat4 *camera_from_lidar, struct rm_autoware_images images) {
    const struct rm_lidar_points *points = board->points;
    float high[4], low[4];
    for (int i = 0; i < 4; i++) {
        double centimetres = 100 * (i < 3 ? camera_from_lidar->m[2][i]
                                          : rm_mat4_point(camera_from_lidar, points->origin).z);
        high[i] = (float)centimetres;
        low[i] = (float)(centimetres - high[i]);
    }
    size_t pixels = lidar_pixels(board);
    struct rm_buffer *distance = rm_scratch(task, pixels, WORD);
    struct rm_buffer *min_height = rm_scratch(task, pixels, WORD);
    struct rm_buffer *max_height = rm_scratch(task, pixels, WORD);
    return RM_LAUNCH(task, "lidar_autoware", rm_grid1(pixels, LIDAR_GROUP),
                     RM_BUFFER(points->records), RM_VALUE(points->layout), RM_BUFFER(board->keys),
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
    for (int fate = 0; fate < LIDAR_FATES; fate++)
        result->fates[fate] = counts[fate];
    for (int row = 0; row < rows; row++) {
        if (!counts[LIDAR_FATES + row])
            continue;
        result->filled_pixels += counts[LIDAR_FATES + row];
        result->min_row = result->min_row < 0 ? row : result->min_row;
        result->max_row = row;
    }
}

bool rm_lidar_collect(struct rm_task *task, const struct rm_lidar_board *board,
                      struct rm_lidar_result *result) {
    const struct rm_lidar_points *points = board->points;
    if (board->lists && !board->listed)
        RM_LAUNCH(task, "lidar_lists", groups(task, board->view.height), RM_BUFFER(points->records),
                  RM_VALUE(points->layout), RM_VALUE(board->view), RM_BUFFER(board->keys),
                  RM_UINT(board->lists));
    /* The lists' length is known only on the device. A camera sees about a fifth of a spinning
     * lidar's scan, so reading a quarter with the counts nearly always saves a second wait. */
    size_t likely = RM_MIN(most_entries(board), RM_MAX(points->layout.count / 4, 16384));
    size_t head = count_bytes(board), fetched = head + list_bytes(board, likely);
    char *memory = rm_alloc(task, head + list_bytes(board, most_entries(board)), 1);
    if (!memory || !rm_read(task, board->keys, key_bytes(board), memory, fetched) ||
        !rm_finish(task))
        return false;
    sum_counts((const uint32_t *)memory, board->view.height, result);
    char *list = memory + head;
    for (int i = 0; i < LIDAR_LISTS; i++)
        if (board->lists >> i & 1) {
            result->lists[i] = list;
            list += result->filled_pixels * WORD;
        }
    size_t needed = (size_t)(list - memory);
    return needed <= fetched || (rm_read(task, board->keys, key_bytes(board) + fetched,
                                         memory + fetched, needed - fetched) &&
                                 rm_finish(task));
}
