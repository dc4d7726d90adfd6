/* The seam at which tests fail each allocation, device call and store write in turn. */
#ifndef RM_FAULT_H
#define RM_FAULT_H

#include <stdbool.h>

/* Called before a step that can fail: true means "act as if it did". */
bool rm_fault(void);

/* Fails the nth step from now (1 is the next), and with `lasting` all after it. 0 disarms.
 * Returns whether the previous setting was reached. */
bool rm_fault_arm(long nth, bool lasting);

#endif
