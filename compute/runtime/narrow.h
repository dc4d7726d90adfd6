/* Brings float32 images from the device to the host, narrowed on the device if asked. */
#ifndef RM_NARROW_H
#define RM_NARROW_H

#include "compute/runtime/array.h"
#include "compute/runtime/buffer.h"

#define RM_UINT16_NODATA 65535 /* stands for NaN; values take 0 to 65534 */

struct rm_image_sink {
    void *data;
    enum rm_dtype dtype; /* RM_FLOAT32, RM_FLOAT16 or RM_UINT16 */
    /* For RM_UINT16, value = stored * scale + offset. A scale of 0 is replaced by one that fits the
     * finite values of the first read, so a caller that reads in slices sets a range first. */
    double scale, offset;
};

void rm_image_sink_set_range(struct rm_image_sink *sink, double lowest, double highest);

/* Queues a read of the first `count` floats of `image` into the sink, from element `first` on. */
bool rm_read_image(struct rm_task *task, const struct rm_buffer *image, size_t count,
                   struct rm_image_sink *sink, size_t first);

#endif
