/* Brings sweeps to one frame and one instant. */
#include "kernels/common/pose.h"
#include "kernels/lidar/project.h"

/* Writes x, y, z and intensity from `first` on. `times` is null for a sweep that does not move. */
kernel void lidar_gather(global const float *records, struct kernel_records layout,
                         global const float *times, struct lidar_motion motion, uint first,
                         global float4 *gathered) {
    uint i = get_global_id(0);
    if (i >= layout.count)
        return;
    float3 p = load_point(records, &layout, i);
    if (motion.drops_zeros && all(p + vload3(0, motion.origin) == 0))
        p = NAN;
    if (times)
        p = twist_point(&motion.twist, times[i] + motion.time_shift, p + vload3(0, motion.origin));
    gathered[first + i] = (float4)(affine_point(&motion.gathered_from_stored, p),
                                   load_intensity(records, &layout, i));
}
