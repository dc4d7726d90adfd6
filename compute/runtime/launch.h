/* Kernel launches. A kernel's name starts with its folder under kernels/ and an underscore:
 *
 *   RM_LAUNCH(task, "common_scale", rm_grid1(count, 128), RM_BUFFER(values), RM_VALUE(factor));
 *
 * Grids are padded to whole groups, so kernels take their true sizes and guard their bounds. Keep
 * one group size for a kernel on a device: PoCL compiles again for each.
 *
 * A device is `gpu_shaped` only if it takes groups of 256, with 32 KiB of local memory. On any
 * other, groups are cut down to the device's limits, so a kernel there must not count on their
 * size, or must state it with reqd_work_group_size. */
#ifndef RM_LAUNCH_H
#define RM_LAUNCH_H

#include "compute/runtime/buffer.h"

struct rm_grid {
    size_t items[3], group[3];
    size_t first[3]; /* what get_global_id counts from */
};

struct rm_argument {
    const struct rm_buffer *buffer;
    const void *value;
    size_t size;
};

/* A NULL buffer arrives as a null pointer. */
#define RM_BUFFER(name) ((struct rm_argument){.buffer = (name)})
#define RM_VALUE(lvalue) ((struct rm_argument){.value = &(lvalue), .size = sizeof(lvalue)})
#define RM_INT(number) RM_VALUE((int32_t){(int32_t)(number)})
#define RM_UINT(number) RM_VALUE((uint32_t){(uint32_t)(number)})
#define RM_ULONG(number) RM_VALUE((uint64_t){(uint64_t)(number)})
#define RM_FLOAT(number) RM_VALUE((float){(float)(number)})

#define RM_LAUNCH(task, kernel, grid, ...)                                                         \
    rm_launch(task, kernel, grid, (const struct rm_argument[]){__VA_ARGS__},                       \
              sizeof((const struct rm_argument[]){__VA_ARGS__}) / sizeof(struct rm_argument))

/* An empty grid launches nothing. */
bool rm_launch(struct rm_task *task, const char *kernel, struct rm_grid grid,
               const struct rm_argument *arguments, size_t count);

static inline struct rm_grid rm_grid1(size_t items, size_t group) {
    return (struct rm_grid){.items = {items, 1, 1}, .group = {group, 1, 1}};
}

static inline struct rm_grid rm_grid2(size_t x, size_t y, size_t group_x, size_t group_y) {
    return (struct rm_grid){.items = {x, y, 1}, .group = {group_x, group_y, 1}};
}

/* Groups are one item deep. NVIDIA allows 65,535 groups along y and z. */
static inline struct rm_grid rm_grid3(size_t x, size_t y, size_t z, size_t group_x,
                                      size_t group_y) {
    return (struct rm_grid){.items = {x, y, z}, .group = {group_x, group_y, 1}};
}

static inline size_t rm_divide_up(size_t total, size_t part) {
    return (total + part - 1) / part;
}

#endif
