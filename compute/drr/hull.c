#include "compute/drr/hull.h"

#include <string.h>

/* In voxels, from a voxel's centre: one for a linear render, and a half for rounding. */
#define REACH 1.5
#define FAR 1e9F /* beyond any ray, and safe to multiply */
#define LABELS (DRR_LABEL_WORDS * 32)
#define RELEASE_BYTES (32 * RM_MIB)

static const int axes[DRR_HULL_AXES][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {1, 1, 0}, {1, -1, 0}};

/* The least value along an axis of any voxel's indices. */
static int first_plane(const int32_t size[3], int axis) {
    return axes[axis][1] < 0 ? 1 - size[1] : 0;
}

static int plane_count(const int32_t size[3], int axis) {
    return axis < 3 ? size[axis] : size[0] + size[1] - 1;
}

size_t rm_plane_peaks_bytes(const int32_t size[3]) {
    size_t planes = 0;
    for (int axis = 0; axis < DRR_HULL_AXES; axis++)
        planes += (size_t)plane_count(size, axis);
    return sizeof(struct rm_plane_peaks) + planes * sizeof(float);
}

struct rm_plane_peaks *rm_plane_peaks_new(struct rm_task *task, const int32_t size[3],
                                          const float *columns, const float *slices) {
    struct rm_plane_peaks *peaks = rm_alloc_lasting(task, 1, rm_plane_peaks_bytes(size));
    if (!peaks)
        return NULL;
    memcpy(peaks->size, size, sizeof peaks->size);
    float *planes = peaks->hu;
    for (int axis = 0; axis < DRR_HULL_AXES; planes += plane_count(size, axis++)) {
        for (int plane = 0; plane < plane_count(size, axis); plane++)
            planes[plane] = axis == 2 ? slices[plane] : -INFINITY;
        const float *column = columns;
        for (int y = 0; axis != 2 && y < size[1]; y++)
            for (int x = 0; x < size[0]; x++, column++) {
                int plane = axes[axis][0] * x + axes[axis][1] * y - first_plane(size, axis);
                planes[plane] = RM_MAX(planes[plane], *column);
            }
    }
    return peaks;
}

static struct drr_hull hull_from(float low, float high) {
    struct drr_hull hull = {.is_whole = low < high};
    for (int axis = 0; axis < DRR_HULL_AXES; axis++) {
        hull.low[axis] = low;
        hull.high[axis] = high;
    }
    return hull;
}

struct drr_hull rm_hull_whole(void) {
    return hull_from(-FAR, FAR);
}

struct drr_hull rm_hull_empty(void) {
    return hull_from(FAR, -FAR);
}

/* `plane` is a value along that axis of a voxel's indices, which are those of its centre. */
static void take_in(struct drr_hull *hull, int axis, double plane) {
    double center = plane + (axes[axis][0] + axes[axis][1] + axes[axis][2]) / 2.0;
    double reach = axis < 3 ? REACH : 2 * REACH;
    hull->low[axis] = fminf(hull->low[axis], (float)(center - reach));
    hull->high[axis] = fmaxf(hull->high[axis], (float)(center + reach));
}

struct drr_hull rm_hull_of_matter(const struct rm_plane_peaks *peaks, float cutoff_hu) {
    struct drr_hull hull = rm_hull_empty();
    const float *planes = peaks->hu;
    hull.is_whole = true;
    for (int axis = 0; axis < DRR_HULL_AXES; planes += plane_count(peaks->size, axis++)) {
        int count = plane_count(peaks->size, axis), first = 0, last = count - 1;
        while (first < count && planes[first] < cutoff_hu)
            first++;
        if (first == count)
            return rm_hull_empty();
        while (planes[last] < cutoff_hu)
            last--;
        take_in(&hull, axis, first_plane(peaks->size, axis) + first);
        take_in(&hull, axis, first_plane(peaks->size, axis) + last);
        hull.is_whole &= first + (count - 1 - last) <= count / 64; /* too little to pay for */
    }
    return hull;
}

void rm_hull_add(struct drr_hull *hull, const struct drr_hull *other) {
    hull->is_whole |= other->is_whole;
    for (int axis = 0; axis < DRR_HULL_AXES; axis++) {
        hull->low[axis] = fminf(hull->low[axis], other->low[axis]);
        hull->high[axis] = fmaxf(hull->high[axis], other->high[axis]);
    }
}

/* In the labels' own grid. Each end is one past the last index, and 0 until the label is met. */
struct box {
    uint16_t first[3], end[3];
};

static void add_run(struct box *box, const size_t first[3], size_t length) {
    bool is_new = !box->end[0];
    for (int i = 0; i < 3; i++) {
        box->first[i] = (uint16_t)(is_new ? first[i] : RM_MIN(box->first[i], first[i]));
        box->end[i] = (uint16_t)RM_MAX(box->end[i], first[i] + (i ? 1 : length));
    }
}

static void find_boxes(const struct rm_array *labels, struct box *boxes) {
    size_t width = labels->shape.size[2], height = labels->shape.size[1];
    const uint16_t *row = labels->data, *kept = row;
    for (size_t line = 0; line < height * labels->shape.size[0]; line++, row += width) {
        for (size_t x = 0, end = 0; x < width; x = end) {
            while (end < width && row[end] == row[x])
                end++;
            add_run(&boxes[row[x]], (size_t[]){x, line % height, line / height}, end - x);
        }
        if ((size_t)(row - kept) * sizeof *row >= RELEASE_BYTES) {
            rm_release_pages(kept, (size_t)(row - kept) * sizeof *row);
            kept = row;
        }
    }
}

static struct drr_hull hull_of_box(const struct box *box, const struct rm_mat4 *voxel_from_label) {
    struct drr_hull hull = rm_hull_empty();
    for (int corner = 0; box->end[0] && corner < 8; corner++) {
        double at[3];
        for (int i = 0; i < 3; i++)
            at[i] = (corner >> i & 1 ? box->end[i] : box->first[i]) - 0.5;
        struct rm_vec3 voxel =
            rm_mat4_point(voxel_from_label, (struct rm_vec3){at[0], at[1], at[2]});
        for (int axis = 0; axis < DRR_HULL_AXES; axis++)
            take_in(&hull, axis,
                    axes[axis][0] * voxel.x + axes[axis][1] * voxel.y + axes[axis][2] * voxel.z);
    }
    return hull;
}

struct drr_hull *rm_hulls_of_labels(struct rm_task *task, const struct rm_array *labels,
                                    const struct rm_mat4 *voxel_from_label, size_t *count) {
    struct box *boxes = rm_alloc_zeroed(task, LABELS, sizeof *boxes);
    if (!boxes)
        return NULL;
    find_boxes(labels, boxes);
    for (*count = LABELS; !boxes[*count - 1].end[0];)
        --*count;
    struct drr_hull *hulls = rm_alloc_lasting(task, *count, sizeof *hulls);
    /* Voxels outside the labels' grid have label 0 too. */
    for (size_t label = 0; hulls && label < *count; label++)
        hulls[label] = label ? hull_of_box(&boxes[label], voxel_from_label) : rm_hull_whole();
    rm_free(task, boxes);
    return hulls;
}
