#include "compute/runtime/fault.h"

#include <stdatomic.h>

static atomic_bool armed, keeps_failing;
static atomic_long steps_left;

bool rm_fault(void) {
    if (!atomic_load_explicit(&armed, memory_order_relaxed))
        return false;
    long left = --steps_left;
    return left == 0 || (left < 0 && keeps_failing);
}

bool rm_fault_arm(long nth, bool lasting) {
    bool reached = armed && steps_left <= 0;
    armed = false;
    steps_left = nth;
    keeps_failing = lasting;
    armed = nth > 0;
    return reached;
}
