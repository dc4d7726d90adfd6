#include "compute/runtime/launch.h"
#include "tests/unit/support.h"

#include <math.h>

enum { GROUP = 64 };

static size_t checkpoints, last_checkpoint;

static bool count_checkpoint(struct rm_task *task, double progress) {
    (void)progress;
    return ++checkpoints != last_checkpoint || rm_fail(task, RM_CANCELLED, "cancelled");
}

/* Narrows ones to float16, and counts those that arrive. */
static size_t narrow_ones(struct rm_task *task, size_t count, double steps) {
    struct rm_buffer *ones = rm_scratch(task, count, 4), *halves = rm_scratch(task, count, 2);
    uint16_t *got = rm_alloc(task, count, sizeof *got);
    rm_fill(task, ones, 0, 4 * count, 0x3f800000);
    rm_fill(task, halves, 0, 2 * count, 0);
    checkpoints = 0;
    task->on_checkpoint = count_checkpoint;
    RM_LAUNCH_SLICED(task, "common_to_half", rm_grid1(count, GROUP), steps, RM_BUFFER(ones),
                     RM_UINT(count), RM_BUFFER(halves));
    task->on_checkpoint = NULL;
    rm_read(task, halves, 0, got, 2 * count);
    size_t arrived = 0;
    for (size_t i = 0; i < count && rm_finish(task); i++)
        arrived += got[i] == 0x3c00;
    return arrived;
}

START_TEST(only_a_slow_grid_goes_in_slices) {
    struct rm_task *task = test_task();
    size_t count = 4 * (size_t)GROUP * rm_task_device(task)->compute_units - 2;
    ck_assert_uint_eq(narrow_ones(task, count, 1), count);
    ck_assert_uint_eq(checkpoints, 0);
    ck_assert_uint_eq(narrow_ones(task, count, INFINITY), count);
    ck_assert_uint_eq(checkpoints, 3);
    last_checkpoint = 1;
    narrow_ones(task, count, INFINITY);
    ck_assert_uint_eq(checkpoints, 1);
    assert_failed(task, RM_CANCELLED, "cancelled");
}

TEST_CASE(launch) {
    tcase_add_test(tests, only_a_slow_grid_goes_in_slices);
}
