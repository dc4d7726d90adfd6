#include "tests/unit/support.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const char *name;
    void (*add)(TCase *tests);
} cases[64];
static size_t case_count;

static struct rm_device *devices[RM_MAX_DEVICES];
static size_t device_count;
static struct rm_worker *worker;
static struct rm_task task;

void test_register(const char *name, void (*add)(TCase *tests)) {
    if (case_count == RM_COUNT(cases))
        abort();
    cases[case_count].name = name;
    cases[case_count++].add = add;
}

struct rm_device *test_device(void) {
    if (!device_count) {
        const char *choice = getenv("RAYMILL_DEVICE");
        device_count = rm_devices_open(&task, choice ? choice : "auto", 0, devices);
        assert_ok(&task, device_count);
        worker = rm_worker_open(&task, devices[0], false);
        assert_ok(&task, worker);
        printf("Device: %s\n", rm_device_info(devices[0])->name);
    }
    return devices[0];
}

struct rm_task *test_task(void) {
    test_device();
    task.worker = worker;
    return &task;
}

struct rm_task *test_host_task(void) {
    return &task;
}

bool test_small(void) {
    return getenv("RAYMILL_TEST_SMALL") != NULL;
}

void assert_failed(struct rm_task *failed, enum rm_cause cause, const char *words) {
    struct rm_error error = failed->error;
    failed->error = (struct rm_error){0};
    ck_assert_msg(error.cause == cause && strstr(error.detail, words),
                  "expected cause %d with '%s'; got %d with '%s'", cause, words, error.cause,
                  error.detail);
}

static void reset_task(void) {
    rm_task_release(&task);
    task = (struct rm_task){0};
}

int main(int argc, char **argv) {
    Suite *suite = suite_create(argc ? basename(argv[0]) : "raymill");
    for (size_t i = 0; i < case_count; i++) {
        TCase *tests = tcase_create(cases[i].name);
        tcase_add_checked_fixture(tests, reset_task, reset_task);
        cases[i].add(tests);
        suite_add_tcase(suite, tests);
    }
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    reset_task();
    rm_worker_close(worker);
    while (device_count)
        rm_device_close(devices[--device_count]);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
