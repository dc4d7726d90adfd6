#include "compute/runtime/cores.h"
#include "tests/unit/support.h"

#include <stdatomic.h>
#include <string.h>

enum { ITEMS = 300, SCRATCH = 4096 };

struct tally {
    size_t failing;
    atomic_int visits[ITEMS];
};

static bool visit(void *context, size_t item, void *scratch) {
    struct tally *tally = context;
    memset(scratch, (uint8_t)item, SCRATCH);
    tally->visits[item]++;
    return item != tally->failing && ((uint8_t *)scratch)[SCRATCH - 1] == (uint8_t)item;
}

static bool share_a_tally(void *context, size_t failing, void *scratch) {
    (void)context;
    (void)scratch;
    struct tally tally = {.failing = failing};
    bool right = rm_share_items(ITEMS, SCRATCH, visit, &tally) == (failing >= ITEMS);
    for (size_t i = 0; i < ITEMS; i++)
        right &= i <= failing ? tally.visits[i] == 1 : tally.visits[i] <= 1;
    return right;
}

/* Each outer item is a caller of its own, whose inner item of the same number fails. */
START_TEST(callers_side_by_side_get_each_item_once_up_to_a_failure) {
    ck_assert(rm_share_items(ITEMS + 10, 0, share_a_tally, NULL));
    ck_assert(rm_share_items(0, 0, visit, NULL));
}

START_TEST(a_task_takes_over_its_parts_memory_and_first_error) {
    struct rm_task *task = test_host_task();
    rm_alloc(task, 100, 1);
    task->host_limit = task->host_bytes + 50;
    size_t before = task->host_bytes;
    struct rm_task parts[] = {rm_task_fork(task), rm_task_fork(task), rm_task_fork(task)};
    void *block = rm_alloc(&parts[0], 30, 1);
    ck_assert(block && !rm_alloc(&parts[1], 51, 1) && rm_alloc(&parts[2], 7, 1));
    rm_fail(&parts[2], RM_INVALID, "a later fault");
    for (size_t i = 0; i < RM_COUNT(parts); i++)
        rm_task_join(task, &parts[i]);
    rm_free(task, block);
    ck_assert_uint_eq(task->host_bytes, before + 7);
    assert_failed(task, RM_TOO_LARGE, "past the limit");
}

TEST_CASE(cores) {
    tcase_add_test(tests, callers_side_by_side_get_each_item_once_up_to_a_failure);
    tcase_add_test(tests, a_task_takes_over_its_parts_memory_and_first_error);
}
