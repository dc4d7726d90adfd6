/* Draws witnesses, and marks the points that they see through. */
#include "kernels/lidar/see_through.h"

/* Draws witness get_global_id(1). `drawn` starts as zeros. */
kernel void lidar_witness(global const float *records, struct kernel_records layout,
                          struct lidar_witnesses witnesses, global uint *drawn) {
    struct bearing to = {0, 0, 0};
#pragma unroll
    for (int i = 0; i < LIDAR_MAX_WITNESSES; i++)
        if (i == get_global_id(1) && get_global_id(0) < witnesses.spans[i].count)
            to = bearing_from(
                &witnesses.witness_from_points[i],
                load_point(records, &layout, witnesses.spans[i].first + get_global_id(0)));
    global uint *cells = drawn + get_global_id(1) * LIDAR_WITNESS_WORDS;
    if (!(to.range > 0) ||
        atomic_max(&cells[to.row * LIDAR_WITNESS_COLUMNS + to.column], nearness_of(to.range)))
        return;
    atomic_inc(&cells[WITNESS_CELLS + to.row]);
    atomic_inc(&cells[WITNESS_CELLS + LIDAR_WITNESS_ROWS + to.column]);
}

kernel void lidar_find_moved(global const float *records, struct kernel_records layout,
                             struct lidar_span span, struct lidar_witnesses witnesses,
                             global const uint *drawn, global uchar *moved) {
    uint i = get_global_id(0);
    if (i < span.count)
        moved[i] = has_moved(&witnesses, drawn, span.first + i,
                             load_point(records, &layout, span.first + i));
}
