/* Moves an upload into the layout that rays read, and back. */
#include "kernels/drr/types.h"

static int element_at(const struct drr_layout *layout, int x, int y, int z) {
    return layout->first + x * layout->stride[0] + y * layout->stride[1] + z * layout->stride[2];
}

/* `slices` is [count, y, x], from slice `first` on. Items run along z, as memory usually does. */
kernel void drr_store_slices(global const void *slices, int first, int count,
                             struct drr_layout layout, global void *voxels) {
    int z = get_global_id(0), x = get_global_id(1), y = get_global_id(2);
    if (z >= count || x >= layout.size[0])
        return;
    int from = (z * layout.size[1] + y) * layout.size[0] + x;
    int to = element_at(&layout, x, y, first + z);
    if (layout.is_float)
        ((global float *)voxels)[to] = ((global const float *)slices)[from];
    else
        ((global ushort *)voxels)[to] = ((global const short *)slices)[from] - DRR_VOID_HU;
}

/* The reverse, for all the values or all the labels. */
kernel void drr_load_slices(global const void *voxels, struct drr_layout layout, int are_labels,
                            global void *slices) {
    int z = get_global_id(0), x = get_global_id(1), y = get_global_id(2);
    if (z >= layout.size[2] || x >= layout.size[0])
        return;
    int from = element_at(&layout, x, y, z), to = (z * layout.size[1] + y) * layout.size[0] + x;
    if (layout.is_float && !are_labels)
        ((global float *)slices)[to] = ((global const float *)voxels)[from];
    else
        ((global ushort *)slices)[to] =
            ((global const ushort *)voxels)[from] + (are_labels ? 0 : DRR_VOID_HU);
}

/* Gives each voxel the nearest label, or 0 outside the labels' own grid. The rows are those of
 * label_from_voxel. */
kernel void drr_align_labels(global const ushort *source, int4 source_size, float4 row_x,
                             float4 row_y, float4 row_z, struct drr_layout layout,
                             global ushort *labels) {
    int z = get_global_id(0), x = get_global_id(1), y = get_global_id(2);
    if (z >= layout.size[2] || x >= layout.size[0])
        return;
    float4 voxel = (float4)(x, y, z, 1);
    float3 place = (float3)(dot(row_x, voxel), dot(row_y, voxel), dot(row_z, voxel));
    int3 at = convert_int3_sat(floor(place + 0.5f));
    if (all(at >= 0) && all(at < source_size.xyz))
        labels[element_at(&layout, x, y, z)] =
            source[(at.z * source_size.y + at.y) * source_size.x + at.x];
}
