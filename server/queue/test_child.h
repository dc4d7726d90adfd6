/* Runs a known-answer test in another raymilld, which a driver may crash or hang. */
#ifndef SERVER_TEST_CHILD_H
#define SERVER_TEST_CHILD_H

#include "api/known_answers/known_answer.h"
#include "compute/runtime/device.h"

/* Starts the child's command line. It is no flag for users. */
#define TEST_CHILD_ARGUMENT "--known-answer-child"

/* Fails with RM_TURNED_OFF if the device does, and with RM_BUSY if no child could use the device,
 * as on a GPU that takes one process. The child is killed if the task stops. */
bool test_in_child(struct rm_task *task, const struct rm_device *device,
                   const struct api_known_answer *test);

/* The child's main, given the three words after TEST_CHILD_ARGUMENT. */
_Noreturn void test_child_main(char *const words[3]);

#endif
