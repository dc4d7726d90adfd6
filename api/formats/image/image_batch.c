/* Decodes images side by side, in rounds. Each image of a round has a task of its own, which knows
 * what the job held when the round began, so a job passes a limit on memory by one round at most.
 */
#include "api/formats/image/image.h"

#include "compute/runtime/cores.h"

enum { ROUND_IMAGES = 128, ROUND_PIXELS = 1 << 25 };

struct decoding {
    struct image *image;
    struct rm_task task;
};

static bool decode(void *round, size_t index, void *scratch) {
    (void)scratch;
    struct decoding *decoding = (struct decoding *)round + index;
    return read_image_pixels(&decoding->task, decoding->image);
}

static bool decode_round(struct rm_task *task, struct image *const *images, size_t count) {
    if (count == 1)
        return read_image_pixels(task, *images);
    struct decoding *round = rm_alloc(task, count, sizeof *round);
    if (!round)
        return false;
    for (size_t i = 0; i < count; i++)
        round[i] = (struct decoding){images[i], rm_task_fork(task)};
    bool done = rm_share_items(count, 0, decode, round);
    for (size_t i = 0; i < count; i++)
        rm_task_join(task, &round[i].task);
    rm_free(task, round);
    return done || rm_fail(task, RM_FULL, "the server is out of memory for decoding");
}

bool read_images_pixels(struct rm_task *task, struct image *const *images, size_t count) {
    for (size_t first = 0, end = 0; first < count && rm_ok(task); first = end) {
        size_t pixels = 0;
        for (; end < RM_MIN(count, first + ROUND_IMAGES); end++) {
            pixels += images[end]->count * images[end]->height * images[end]->width;
            if (end > first && pixels > ROUND_PIXELS)
                break;
        }
        if (!first || rm_may_go_on(task))
            decode_round(task, images + first, end - first);
    }
    return rm_ok(task);
}
