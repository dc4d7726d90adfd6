#include "compute/runtime/narrow.h"

#include "compute/runtime/launch.h"
#include "compute/runtime/range.h"

#include <float.h>
#include <math.h>

#define FINEST_SCALE 1e-37 /* its inverse is still a float */
enum { GROUP = 128 };

void rm_image_sink_set_range(struct rm_image_sink *sink, double lowest, double highest) {
    /* The device subtracts the offset as a float, so the summary states that very float. */
    sink->offset = (float)fmax(fmin(lowest, FLT_MAX), -FLT_MAX);
    double span = fmin(highest, FLT_MAX) - sink->offset;
    sink->scale = span > 0 ? fmax(span / (RM_UINT16_NODATA - 1), FINEST_SCALE) : 1;
}

static bool fit_range(struct rm_task *task, const struct rm_buffer *image, size_t count,
                      struct rm_image_sink *sink) {
    struct rm_range range;
    if (!rm_find_range(task, image, count, &range))
        return false;
    rm_image_sink_set_range(sink, range.lowest, range.highest);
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
