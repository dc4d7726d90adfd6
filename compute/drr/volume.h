/* A CT volume on a device. Any number of tasks may read it at once, while none changes it. */
#ifndef RM_DRR_VOLUME_H
#define RM_DRR_VOLUME_H

#include "compute/drr/hull.h"
#include "compute/runtime/array.h"
#include "compute/runtime/buffer.h"
#include "kernels/drr/types.h"

#define RM_VOLUME_MAX_SIDE 8192
#define RM_VOLUME_MAX_VOXELS 2000000000 /* margins included: kernels index with 32 bits */
#define RM_VOLUME_MAX_HU 1e6

/* Values [z, y, x] on the host. Indices are voxel centres; the world is LPS millimetres. */
struct rm_voxels {
    struct rm_array values;
    struct rm_mat4 world_from_voxel;
};

#define RM_MAX_OVERLAPS 4096

/* The label of the voxels that belong to two others. `first` may be that of an earlier overlap. */
struct rm_overlap {
    uint16_t label, first, second;
};

struct rm_volume {
    struct drr_layout layout;
    struct rm_mat4 world_from_voxel, voxel_from_world;
    double lowest_hu, highest_hu;
    struct rm_buffer *voxels;
    struct rm_buffer *labels; /* uint16 in the same layout, or NULL */
    /* These are freed with the volume, and may be NULL. */
    struct rm_plane_peaks *peaks;
    struct drr_hull *label_hulls; /* of each label below `label_end`; empty if it is absent */
    struct rm_overlap *overlaps;
    size_t label_end, overlap_count;
};

/* Checks the size and the affine, not the values. `what` names the grid in errors. */
bool rm_voxels_check(struct rm_task *task, const struct rm_voxels *voxels, const char *what);

/* `hu` is int16 or float32. `labels` is uint16 on any grid, or NULL. */
struct rm_volume *rm_volume_create(struct rm_task *task, const struct rm_voxels *hu,
                                   const struct rm_voxels *labels);
/* An empty float32 volume in the task's scratch, for a kernel to fill. It is not to be destroyed.
 */
bool rm_volume_scratch(struct rm_task *task, const int32_t size[3],
                       const struct rm_mat4 *world_from_voxel, struct rm_volume *volume);
/* Gives a volume new values, float32 [z, y, x], which are only uploaded. `dirty` is set once the
 * old ones are gone. */
bool rm_volume_change(struct rm_task *task, struct rm_volume *volume, const float *hu, bool *dirty);
/* Brings back the values or the labels, as rm_volume_create takes them, in the task's memory. */
bool rm_volume_read(struct rm_task *task, const struct rm_volume *volume, bool labels,
                    struct rm_voxels *voxels);
void rm_volume_destroy(struct rm_volume *volume);
size_t rm_volume_bytes(const struct rm_volume *volume);

/* [z, y, x] */
static inline struct rm_shape rm_volume_shape(const struct rm_volume *volume) {
    const int32_t *size = volume->layout.size;
    return RM_SHAPE((size_t)size[2], (size_t)size[1], (size_t)size[0]);
}

/* Of a buffer in its layout, margins included. */
static inline size_t rm_volume_elements(const struct rm_volume *volume) {
    return rm_buffer_size(volume->voxels) / (volume->layout.is_float ? 4 : 2);
}

static inline bool rm_has_label(const uint32_t *label_set, size_t label) {
    return label_set[label / 32] >> label % 32 & 1;
}

/* Adds to a set of labels those of the overlaps that its members share in. */
void rm_volume_add_overlaps(const struct rm_volume *volume, uint32_t label_set[DRR_LABEL_WORDS]);

/* In the world. Bits 0, 1 and 2 of `corner` choose the far side along x, y and z. */
struct rm_vec3 rm_volume_corner(const struct rm_volume *volume, int corner);
struct rm_vec3 rm_volume_center(const struct rm_volume *volume);
/* Whether a world point is in one of its voxels. */
bool rm_volume_contains(const struct rm_volume *volume, struct rm_vec3 point);
/* The side of a cube as large as a voxel. */
double rm_volume_voxel_mm(const struct rm_volume *volume);
/* From the centre to the farthest corner. */
double rm_volume_radius_mm(const struct rm_volume *volume);

#endif
