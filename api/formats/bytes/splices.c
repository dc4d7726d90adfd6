#include "api/formats/bytes/splices.h"

#include "compute/runtime/lent.h"

#define STEP (8 * RM_MIB)

struct api_splices api_splices_within(struct api_splices *rest, size_t start, size_t size) {
    struct api_splices within = {rest->items, 0};
    for (; rest->count && rest->items->position - start <= size; rest->items++, rest->count--)
        within.count++;
    return within;
}

/* In steps, so that a spooled copy never sits in memory whole. */
static uint8_t *append(struct rm_task *task, uint8_t *to, const uint8_t *from, size_t size) {
    for (size_t done = 0; done < size; done += STEP) {
        size_t length = RM_MIN(STEP, size - done);
        if (rm_move(task, to + done, from + done, length) && size > STEP)
            rm_release_pages(to + done, length);
    }
    return to + size;
}

bool api_splice_in(struct rm_task *task, struct api_splices splices, size_t start,
                   struct rm_bytes *bytes) {
    if (!splices.count)
        return rm_ok(task);
    size_t size = bytes->size, taken = 0;
    for (size_t i = 0; i < splices.count; i++)
        size += splices.items[i].bytes.size;
    uint8_t *whole = rm_alloc(task, size, 1), *end = whole;
    if (!whole)
        return false;
    for (size_t i = 0; i < splices.count; i++) {
        const struct api_splice *splice = &splices.items[i];
        end = append(task, end, bytes->data + taken, splice->position - start - taken);
        end = append(task, end, splice->bytes.data, splice->bytes.size);
        taken = splice->position - start;
    }
    append(task, end, bytes->data + taken, bytes->size - taken);
    *bytes = (struct rm_bytes){whole, size};
    return rm_ok(task);
}
