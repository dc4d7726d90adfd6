/* Decoders that a damaged file can crash are programs of their own, which lie beside raymilld. */
#ifndef API_CHILD_H
#define API_CHILD_H

#include "compute/runtime/task.h"

char *child_path(struct rm_task *task, const char *name);

/* Runs one to its end, or kills it when the task stops. Its arguments are `limit` and, unless that
 * is NULL, `option`. It gives an errno, and `status` gets waitpid's. */
int child_run(struct rm_task *task, const char *name, size_t limit, const char *option, int input,
              int output, int *status);

#endif
