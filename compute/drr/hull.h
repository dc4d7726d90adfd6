/* Where in a volume the dense voxels and each label are, so that rays can skip the rest. */
#ifndef RM_DRR_HULL_H
#define RM_DRR_HULL_H

#include "compute/geometry/matrix.h"
#include "compute/runtime/array.h"
#include "kernels/drr/types.h"

/* The highest HU of each plane of voxels across each of a hull's axes. */
struct rm_plane_peaks {
    int32_t size[3];
    float hu[];
};

/* `columns` is [y, x], the highest HU along z; `slices` is that of each z. Release it with free. */
struct rm_plane_peaks *rm_plane_peaks_new(struct rm_task *task, const int32_t size[3],
                                          const float *columns, const float *slices);
size_t rm_plane_peaks_bytes(const int32_t size[3]);

/* Each hull has room for the voxels' reach in a linear render, and for the rounding of rays. */
struct drr_hull rm_hull_whole(void);
struct drr_hull rm_hull_empty(void);
/* Of the voxels from `cutoff_hu` up. */
struct drr_hull rm_hull_of_matter(const struct rm_plane_peaks *peaks, float cutoff_hu);
static inline bool rm_hull_is_empty(const struct drr_hull *hull) {
    return hull->low[0] > hull->high[0];
}
void rm_hull_add(struct drr_hull *hull, const struct drr_hull *other);

/* One for each label up to the highest, which sets `count`. `labels` is uint16 [z, y, x]. Release
 * them with free. */
struct drr_hull *rm_hulls_of_labels(struct rm_task *task, const struct rm_array *labels,
                                    const struct rm_mat4 *voxel_from_label, size_t *count);

#endif
