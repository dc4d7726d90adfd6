#ifndef TESTS_FUZZ_DEVICE_H
#define TESTS_FUZZ_DEVICE_H

#include "compute/runtime/buffer.h"
#include "compute/runtime/device.h"

#include <stdlib.h>

#define FUZZ_DEVICE_BYTES (64 * RM_MIB)

static struct rm_device *fuzz_devices[RM_MAX_DEVICES];

static inline struct rm_worker *fuzz_worker(void) {
    static struct rm_worker *worker;
    struct rm_task task = {0};
    if (!worker && (!rm_devices_open(&task, "auto", FUZZ_DEVICE_BYTES, fuzz_devices) ||
                    !(worker = rm_worker_open(&task, fuzz_devices[0], false))))
        abort();
    return worker;
}

static inline bool fuzz_device_is_empty(void) {
    return !rm_device_usage(fuzz_devices[0], false).used_bytes;
}

#endif
