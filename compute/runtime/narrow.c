#include "compute/runtime/narrow.h"

#include "compute/runtime/launch.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define FINEST_SCALE 1e-37 /* its inverse is still a float */
enum { GROUP = 128 };

void rm_image_sink_set_range(struct rm_image_sink *sink, double lowest, double highest) {
    /* The device subtracts the offset as a float, so the summary states that very float. */
    sink->offset = (float)fmax(fmin(lowest, FLT_MAX), -FLT_MAX);
    double span = fmin(highest, FLT_MAX) - sink->offset;
    sink->scale = span > 0 ? fmax(span / (RM_UINT16_NODATA - 1), FINEST_SCALE) : 1;
}

static float from_ordered_bits(int32_t ordered) {
    int32_t bits = ordered < 0 ? ordered ^ INT32_MAX : ordered;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool fit_range(struct rm_task *task, const struct rm_buffer *image, size_t count,
                      struct rm_image_sink *sink) {
    size_t run = rm_task_device(task)->gpu_shaped ? 32 : 512;
    struct rm_buffer *extremes = rm_scratch(task, 2, sizeof(int32_t));
    int32_t *found = rm_alloc(task, 2, sizeof *found);
    rm_fill(task, extremes, 0, 2 * sizeof *found, (uint32_t)INT32_MIN);
    RM_LAUNCH(task, "common_find_range", rm_grid1(rm_divide_up(count, run), GROUP),
              RM_BUFFER(image), RM_UINT(count), RM_UINT(run), RM_BUFFER(extremes));
    rm_read(task, extremes, 0, found, 2 * sizeof *found);
    if (!rm_finish(task))
        return false;
    if (found[0] == INT32_MIN)
        rm_image_sink_set_range(sink, 0, 0);
    else
        rm_image_sink_set_range(sink, -from_ordered_bits(found[1]), from_ordered_bits(found[0]));
    return true;
}

bool rm_read_image(struct rm_task *task, const struct rm_buffer *image, size_t count,
                   struct rm_image_sink *sink, size_t first) {
    if (!rm_ok(task) || count == 0)
        return rm_ok(task);
    size_t width = rm_dtype_size(sink->dtype);
    char *to = (char *)sink->data + first * width;
    if (sink->dtype == RM_FLOAT32)
        return rm_read(task, image, 0, to, count * width);
    if (count > INT32_MAX || count > rm_buffer_size(image) / sizeof(float))
        return rm_fail(task, RM_INTERNAL, "cannot narrow %zu values of a buffer of %zu bytes",
                       count, rm_buffer_size(image));

    struct rm_buffer *narrowed = rm_scratch(task, count, width);
    struct rm_grid grid = rm_grid1(count, GROUP);
    if (sink->dtype == RM_FLOAT16)
        RM_LAUNCH(task, "common_to_half", grid, RM_BUFFER(image), RM_UINT(count),
                  RM_BUFFER(narrowed));
    else if (sink->scale != 0 || fit_range(task, image, count, sink))
        RM_LAUNCH(task, "common_to_uint16", grid, RM_BUFFER(image), RM_UINT(count),
                  RM_FLOAT(sink->offset / 2), RM_FLOAT(2 / sink->scale), RM_UINT(RM_UINT16_NODATA),
                  RM_BUFFER(narrowed));
    return rm_read(task, narrowed, 0, to, count * width);
}
