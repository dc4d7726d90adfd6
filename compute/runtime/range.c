#include "compute/runtime/range.h"

#include "compute/runtime/launch.h"

#include <string.h>

enum { GROUP = 128, GPU_ITEMS = 1 << 16 };

static float from_ordered_bits(int32_t ordered) {
    int32_t bits = ordered < 0 ? ordered ^ INT32_MAX : ordered;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

bool rm_find_range(struct rm_task *task, const struct rm_buffer *values, size_t count,
                   struct rm_range *range) {
    size_t run = rm_task_device(task)->gpu_shaped ? RM_MAX(count / GPU_ITEMS, 32) : 512;
    struct rm_buffer *extremes = rm_scratch(task, 3, sizeof(int32_t));
    int32_t *found = rm_alloc(task, 3, sizeof *found);
    rm_fill(task, extremes, 0, 3 * sizeof *found, (uint32_t)INT32_MIN);
    RM_LAUNCH(task, "common_find_range", rm_grid1(rm_divide_up(count, run), GROUP),
              RM_BUFFER(values), RM_UINT(count), RM_UINT(run), RM_BUFFER(extremes));
    rm_read(task, extremes, 0, found, 3 * sizeof *found);
    if (!rm_finish(task))
        return false;
    *range = (struct rm_range){.is_finite = found[2] == INT32_MIN};
    if (found[0] != INT32_MIN) {
        range->lowest = -from_ordered_bits(found[1]);
        range->highest = from_ordered_bits(found[0]);
    }
    return true;
}
