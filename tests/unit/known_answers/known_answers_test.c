#include "api/known_answers/known_answer.h"
#include "compute/runtime/embedded.h"
#include "tests/unit/support.h"

#include <stdio.h>
#include <string.h>

enum { MOST_KERNELS = 256, MOST_PROGRAMS = 32 };

/* Marks the programs that the worker's kernels came from. */
static void note_programs(struct rm_worker *worker, bool launched[MOST_PROGRAMS]) {
    struct rm_timing kernels[MOST_KERNELS];
    size_t count = rm_worker_take_timings(worker, kernels, MOST_KERNELS);
    for (size_t program = 0; rm_kernel_sources[program].name; program++) {
        const char *prefix = rm_format(test_host_task(), "%s_", rm_kernel_sources[program].name);
        for (size_t i = 0; i < count; i++)
            launched[program] |= !strncmp(kernels[i].name, prefix, strlen(prefix));
    }
}

START_TEST(every_test_passes_and_every_program_is_in_one) {
    struct rm_task task = {0};
    bool launched[MOST_PROGRAMS] = {0}, ran_all = true;
    assert_ok(&task, (task.worker = rm_worker_open(&task, test_device(), true)));
    for (const struct api_known_answer *const *test = api_known_answers(); *test; test++) {
        if (!api_check_extensions(&task, test_device(), *test)) {
            printf("No %s here: %s\n", (*test)->job, rm_take_error(&task).detail);
            ran_all = false;
            continue;
        }
        ck_assert_msg(api_check_known_answer(&task, *test), "%s: %s", (*test)->job,
                      task.error.detail);
        note_programs(task.worker, launched);
    }
    rm_worker_close(task.worker);
    for (size_t i = 0; ran_all && rm_kernel_sources[i].name; i++)
        ck_assert_msg(launched[i], "no known-answer test runs a kernel of kernels/%s",
                      rm_kernel_sources[i].name);
}
END_TEST

TEST_CASE(known_answers) {
    tcase_add_test(tests, every_test_passes_and_every_program_is_in_one);
}
