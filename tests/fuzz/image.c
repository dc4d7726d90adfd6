/* Every image format, for every use. */
#include "api/formats/registry.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_for(struct rm_bytes bytes, enum image_use use) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct image image;
    if (read_image_header(&task, bytes, "the image", use, &image)) {
        struct image header = image;
        size_t channels = use == IMAGE_PHOTO ? 3 : use == IMAGE_VALUES ? header.channels : 1;
        if (read_image_pixels(&task, &image)) {
            /* Bindings check the header's size, and then trust it. */
            if (image.width != header.width || image.height != header.height ||
                image.count != header.count || image.channels != channels)
                abort();
            struct rm_array last = image_at(&image, image.count - 1);
            rm_array_doubles(&task, &last); /* touches every value */
        }
    }
    rm_task_release(&task);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (enum image_use use = IMAGE_PHOTO; use <= IMAGE_VALUES; use++)
        read_for((struct rm_bytes){data, size}, use);
    return 0;
}
