/* The range of float32 values that are on the device. */
#ifndef RM_RANGE_H
#define RM_RANGE_H

#include "compute/runtime/buffer.h"

struct rm_range {
    double lowest, highest; /* of the finite values; 0 if there is none */
    bool is_finite;         /* all of them are */
};

/* Of the first `count`, which is below 2^32. It drains the queue. */
bool rm_find_range(struct rm_task *task, const struct rm_buffer *values, size_t count,
                   struct rm_range *range);

#endif
