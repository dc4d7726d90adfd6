/* What every Check program shares. Tests run in one process, since OpenCL does not survive a fork.
 * CK_RUN_CASE=NAME runs one file's tests; RAYMILL_DEVICE chooses the device. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "compute/runtime/launch.h"
#include "tests/reference/random.h"

#include <check.h>

/* Ends a file: TEST_CASE(matrix) { tcase_add_test(tests, inverts_affines); } */
#define TEST_CASE(name)                                                                            \
    static void add_##name(TCase *tests);                                                          \
    __attribute__((constructor)) static void register_##name(void) {                               \
        test_register(#name, add_##name);                                                          \
    }                                                                                              \
    static void add_##name(TCase *tests)

void test_register(const char *name, void (*add)(TCase *tests));

/* The running test's task, released after it. The first form is on the device. */
struct rm_task *test_task(void);
struct rm_task *test_host_task(void);
struct rm_device *test_device(void);

/* True under Oclgrind and the like (RAYMILL_TEST_SMALL=1), which are a thousand times slower:
 * kernel tests then use their smallest inputs, and still launch every kernel. */
bool test_small(void);

#define assert_ok(task, done) ck_assert_msg((done) && rm_ok(task), "%s", (task)->error.detail)
/* Checks the cause and a part of the message, then clears the failure. */
void assert_failed(struct rm_task *task, enum rm_cause cause, const char *words);

#endif
