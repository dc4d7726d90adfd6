#include "compute/drr/volume.h"

#include "compute/runtime/launch.h"
#include "compute/runtime/range.h"

#include <stdlib.h>
#include <string.h>

#define UPLOAD_BYTES (32 * RM_MIB)

/* An upper bound. Neighbouring lines share the margin between them; the first has its own. */
static double padded_count(const struct rm_shape *shape) {
    double count = 1;
    for (int axis = 0; axis < 3; axis++)
        count *= (double)shape->size[axis] + DRR_MARGIN;
    double shortest = (double)RM_MIN(shape->size[0], RM_MIN(shape->size[1], shape->size[2]));
    return count * (1 + (DRR_MARGIN + 1) / (shortest + DRR_MARGIN));
}

bool rm_voxels_check(struct rm_task *task, const struct rm_voxels *voxels, const char *what) {
    const struct rm_shape *shape = &voxels->values.shape;
    if (shape->rank != 3 || rm_shape_count(shape) == 0)
        return rm_fail(task, RM_INVALID, "%s must have three axes, [z, y, x], none empty, not %s",
                       what, rm_shape_text(task, shape));
    if (RM_MAX(shape->size[0], RM_MAX(shape->size[1], shape->size[2])) > RM_VOLUME_MAX_SIDE ||
        padded_count(shape) > RM_VOLUME_MAX_VOXELS)
        return rm_fail(task, RM_TOO_LARGE,
                       "%s is %s, past the limit of %d voxels a side and about %d in all; crop or "
                       "resample it",
                       what, rm_shape_text(task, shape), RM_VOLUME_MAX_SIDE, RM_VOLUME_MAX_VOXELS);
    const struct rm_mat4 *affine = &voxels->world_from_voxel;
    struct rm_mat4 inverse;
    if (affine->m[3][0] != 0 || affine->m[3][1] != 0 || affine->m[3][2] != 0 ||
        affine->m[3][3] != 1)
        return rm_fail(task, RM_INVALID,
                       "world_from_voxel of %s has a last row other than 0 0 0 1 (is it "
                       "transposed?)",
                       what);
    if (!rm_mat4_invert(affine, &inverse))
        return rm_fail(task, RM_INVALID,
                       "world_from_voxel of %s is singular or not finite: check its spacing and "
                       "directions",
                       what);
    for (int axis = 0; axis < 3; axis++) {
        double spacing_mm = rm_vec3_length(rm_mat4_column(affine, axis));
        if (spacing_mm < 1e-6 || spacing_mm > 1e6)
            return rm_fail(task, RM_INVALID, "%s has a spacing of %g mm, outside 1e-6 to 1e6", what,
                           spacing_mm);
    }
    return rm_vec3_length(rm_mat4_column(affine, 3)) < 1e12 ||
           rm_fail(task, RM_INVALID, "the origin of %s is beyond 1e12 mm", what);
}

/* The head-to-foot axis runs fastest in memory. Rays mostly cross it, and those of one detector
 * column then read a single cache line a step, from any side of the patient. Returns the number of
 * elements. */
static size_t lay_out(const struct rm_voxels *hu, struct drr_layout *layout) {
    int upright = 2;
    double best = 0;
    for (int axis = 2; axis >= 0; axis--) {
        struct rm_vec3 step = rm_mat4_column(&hu->world_from_voxel, axis);
        layout->size[axis] = (int32_t)hu->values.shape.size[2 - axis];
        layout->mm_from_voxel[axis] = (float)step.x;
        layout->mm_from_voxel[3 + axis] = (float)step.y;
        layout->mm_from_voxel[6 + axis] = (float)step.z;
        if (fabs(rm_vec3_unit(step).z) > best) {
            best = fabs(rm_vec3_unit(step).z);
            upright = axis;
        }
    }
    int32_t stride = 1;
    for (int i = 0; i < 3; i++) {
        int axis = (upright + i) % 3;
        layout->stride[axis] = stride;
        layout->first += DRR_MARGIN * stride;
        stride *= layout->size[axis] + DRR_MARGIN;
    }
    layout->is_float = hu->values.dtype == RM_FLOAT32;
    return ((size_t)stride + (size_t)layout->first + 1) / 2 * 2;
}

/* The highest HU of each column along z, and of each slice. */
struct maxima {
    float *columns, *slices;
};

/* Widens the volume's range and the maxima by one slice. False if a value is not a plausible
 * number. */
static bool measure(struct rm_volume *volume, const void *values, size_t z, struct maxima maxima) {
    size_t count = (size_t)volume->layout.size[0] * (size_t)volume->layout.size[1];
    float lowest = INFINITY, highest = -INFINITY, *columns = maxima.columns;
    int implausible = 0;
    if (volume->layout.is_float) {
        const float *hu = values;
#pragma omp simd reduction(min : lowest) reduction(max : highest) reduction(| : implausible)
        for (size_t i = 0; i < count; i++) {
            implausible |= !(fabsf(hu[i]) <= (float)RM_VOLUME_MAX_HU);
            lowest = RM_MIN(lowest, hu[i]);
            highest = RM_MAX(highest, hu[i]);
            columns[i] = RM_MAX(columns[i], hu[i]);
        }
    } else {
        const int16_t *hu = values;
        int16_t low = INT16_MAX, high = INT16_MIN;
#pragma omp simd reduction(min : low) reduction(max : high)
        for (size_t i = 0; i < count; i++) {
            low = (int16_t)RM_MIN(low, hu[i]);
            high = (int16_t)RM_MAX(high, hu[i]);
            columns[i] = RM_MAX(columns[i], (float)hu[i]);
        }
        lowest = low;
        highest = high;
    }
    maxima.slices[z] = highest;
    volume->lowest_hu = fmin(volume->lowest_hu, lowest);
    volume->highest_hu = fmax(volume->highest_hu, highest);
    return !implausible;
}

static struct rm_grid grid_of(const struct drr_layout *layout, size_t slices) {
    return rm_grid3(slices, (size_t)layout->size[0], (size_t)layout->size[1], 16, 16);
}

static void fill_with_void(struct rm_task *task, const struct rm_volume *volume) {
    union {
        float real;
        uint32_t word;
    } nothing = {.real = volume->layout.is_float ? DRR_VOID_HU : 0};
    rm_fill(task, volume->voxels, 0, rm_buffer_size(volume->voxels), nothing.word);
}

static bool refuse_values(struct rm_task *task) {
    return rm_fail(task, RM_INVALID, "the volume holds NaN or values beyond %g HU",
                   RM_VOLUME_MAX_HU);
}

static bool store_slices(struct rm_task *task, const struct rm_volume *volume,
                         const struct rm_buffer *slices, size_t first, size_t count) {
    return RM_LAUNCH(task, "drr_store_slices", grid_of(&volume->layout, count), RM_BUFFER(slices),
                     RM_INT(first), RM_INT(count), RM_VALUE(volume->layout),
                     RM_BUFFER(volume->voxels));
}

static bool store_values(struct rm_task *task, struct rm_volume *volume,
                         const struct rm_array *values, size_t elements) {
    size_t size = rm_dtype_size(values->dtype), depth = values->shape.size[0];
    size_t slice_bytes = rm_array_bytes(values) / depth;
    size_t batch = RM_MIN(depth, RM_MAX(UPLOAD_BYTES / slice_bytes, 1));
    volume->voxels = rm_buffer_new(task, elements, size);
    struct rm_buffer *slices = rm_scratch(task, batch, slice_bytes);
    struct maxima maxima = {rm_alloc(task, slice_bytes / size, sizeof(float)),
                            rm_alloc(task, depth, sizeof(float))};
    if (!maxima.columns || !maxima.slices)
        return false;
    for (size_t i = 0; i < slice_bytes / size; i++)
        maxima.columns[i] = -INFINITY;
    fill_with_void(task, volume);
    for (size_t first = 0; first < depth && rm_ok(task); first += batch) {
        size_t count = RM_MIN(batch, depth - first);
        const char *from = (const char *)values->data + first * slice_bytes;
        rm_write(task, slices, 0, from, count * slice_bytes);
        store_slices(task, volume, slices, first, count);
        for (size_t i = 0; i < count; i++)
            if (!measure(volume, from + i * slice_bytes, first + i, maxima))
                refuse_values(task);
        rm_finish(task);
        rm_release_pages(from, count * slice_bytes);
    }
    volume->peaks = rm_plane_peaks_new(task, volume->layout.size, maxima.columns, maxima.slices);
    return rm_ok(task);
}

static void note_labels(struct rm_task *task, struct rm_volume *volume,
                        const struct rm_voxels *labels) {
    struct rm_mat4 voxel_from_label =
        rm_mat4_multiply(&volume->voxel_from_world, &labels->world_from_voxel);
    volume->label_hulls =
        rm_hulls_of_labels(task, &labels->values, &voxel_from_label, &volume->label_end);
}

static bool store_labels(struct rm_task *task, struct rm_volume *volume,
                         const struct rm_voxels *labels, size_t elements) {
    const size_t *size = labels->values.shape.size;
    int32_t source_size[4] = {(int32_t)size[2], (int32_t)size[1], (int32_t)size[0]};
    struct rm_mat4 label_from_world;
    rm_mat4_invert(&labels->world_from_voxel, &label_from_world);
    struct rm_mat4 label_from_voxel =
        rm_mat4_multiply(&label_from_world, &volume->world_from_voxel);
    float rows[12], row[3][4];
    rm_mat4_to_floats(&label_from_voxel, rows);
    memcpy(row, rows, sizeof row);
    note_labels(task, volume, labels);
    volume->labels = rm_buffer_new(task, elements, sizeof(uint16_t));
    rm_fill(task, volume->labels, 0, elements * sizeof(uint16_t), 0);
    struct rm_buffer *source =
        rm_upload(task, labels->values.data, rm_shape_count(&labels->values.shape), 2);
    return RM_LAUNCH(task, "drr_align_labels",
                     grid_of(&volume->layout, (size_t)volume->layout.size[2]), RM_BUFFER(source),
                     RM_VALUE(source_size), RM_VALUE(row[0]), RM_VALUE(row[1]), RM_VALUE(row[2]),
                     RM_VALUE(volume->layout), RM_BUFFER(volume->labels));
}

bool rm_volume_scratch(struct rm_task *task, const int32_t size[3],
                       const struct rm_mat4 *world_from_voxel, struct rm_volume *volume) {
    struct rm_voxels grid = {
        {.dtype = RM_FLOAT32, .shape = RM_SHAPE((size_t)size[2], (size_t)size[1], (size_t)size[0])},
        *world_from_voxel};
    *volume = (struct rm_volume){.world_from_voxel = *world_from_voxel,
                                 .voxel_from_world = rm_mat4_inverse(world_from_voxel)};
    volume->voxels = rm_scratch(task, lay_out(&grid, &volume->layout), sizeof(float));
    fill_with_void(task, volume);
    return rm_ok(task);
}

struct rm_volume *rm_volume_create(struct rm_task *task, const struct rm_voxels *hu,
                                   const struct rm_voxels *labels) {
    if (!rm_voxels_check(task, hu, "the volume") ||
        (labels && !rm_voxels_check(task, labels, "the labels")))
        return NULL;
    if ((hu->values.dtype != RM_INT16 && hu->values.dtype != RM_FLOAT32) ||
        (labels && labels->values.dtype != RM_UINT16)) {
        rm_fail(task, RM_INVALID, "a stored volume is int16 or float32, and its labels uint16");
        return NULL;
    }
    struct rm_volume *volume = rm_alloc_lasting(task, 1, sizeof *volume);
    if (!volume)
        return NULL;
    volume->world_from_voxel = hu->world_from_voxel;
    rm_mat4_invert(&hu->world_from_voxel, &volume->voxel_from_world);
    volume->lowest_hu = INFINITY;
    volume->highest_hu = -INFINITY;
    size_t elements = lay_out(hu, &volume->layout);
    const struct rm_buffer *mark = task->scratch;
    if (store_values(task, volume, &hu->values, elements) && labels)
        store_labels(task, volume, labels, elements);
    rm_scratch_release(task, mark);
    if (rm_ok(task))
        return volume;
    rm_volume_destroy(volume);
    return NULL;
}

bool rm_volume_change(struct rm_task *task, struct rm_volume *volume, const float *hu,
                      bool *dirty) {
    struct rm_shape shape = rm_volume_shape(volume);
    struct rm_buffer *slices = rm_upload(task, hu, rm_shape_count(&shape), sizeof *hu);
    struct rm_range range;
    if (!rm_find_range(task, slices, rm_shape_count(&shape), &range))
        return false;
    if (!range.is_finite || fmax(-range.lowest, range.highest) > RM_VOLUME_MAX_HU)
        return refuse_values(task);
    struct rm_buffer *wider = volume->layout.is_float
                                  ? NULL
                                  : rm_buffer_new(task, rm_volume_elements(volume), sizeof *hu);
    if (!rm_ok(task))
        return false;
    *dirty = true;
    if (wider) {
        rm_buffer_retire(task, volume->voxels);
        volume->voxels = wider;
        volume->layout.is_float = true;
        fill_with_void(task, volume);
    }
    volume->lowest_hu = range.lowest;
    volume->highest_hu = range.highest;
    /* Rays then skip nothing: finding the empty space again at each step would cost more. */
    free(volume->peaks);
    volume->peaks = NULL;
    return store_slices(task, volume, slices, 0, shape.size[0]) && rm_finish(task);
}

bool rm_volume_read(struct rm_task *task, const struct rm_volume *volume, bool labels,
                    struct rm_voxels *voxels) {
    const struct drr_layout *layout = &volume->layout;
    enum rm_dtype dtype = labels ? RM_UINT16 : layout->is_float ? RM_FLOAT32 : RM_INT16;
    struct rm_array values = {dtype, rm_volume_shape(volume), NULL};
    struct rm_buffer *slices = rm_scratch(task, rm_array_bytes(&values), 1);
    values.data = rm_alloc(task, rm_array_bytes(&values), 1);
    *voxels = (struct rm_voxels){values, volume->world_from_voxel};
    RM_LAUNCH(task, "drr_load_slices", grid_of(layout, (size_t)layout->size[2]),
              RM_BUFFER(labels ? volume->labels : volume->voxels), RM_VALUE(*layout),
              RM_INT(labels), RM_BUFFER(slices));
    return rm_read(task, slices, 0, values.data, rm_buffer_size(slices)) && rm_finish(task);
}

void rm_volume_destroy(struct rm_volume *volume) {
    if (!volume)
        return;
    rm_buffer_free(volume->voxels);
    rm_buffer_free(volume->labels);
    free(volume->peaks);
    free(volume->label_hulls);
    free(volume->overlaps);
    free(volume);
}

size_t rm_volume_bytes(const struct rm_volume *volume) {
    return sizeof *volume + rm_plane_peaks_bytes(volume->layout.size) +
           volume->label_end * sizeof *volume->label_hulls +
           volume->overlap_count * sizeof *volume->overlaps + rm_buffer_size(volume->voxels) +
           rm_buffer_size(volume->labels);
}

void rm_volume_add_overlaps(const struct rm_volume *volume, uint32_t label_set[DRR_LABEL_WORDS]) {
    for (size_t i = 0; i < volume->overlap_count; i++) {
        struct rm_overlap overlap = volume->overlaps[i];
        if (rm_has_label(label_set, overlap.first) || rm_has_label(label_set, overlap.second))
            label_set[overlap.label / 32] |= UINT32_C(1) << overlap.label % 32;
    }
}

struct rm_vec3 rm_volume_corner(const struct rm_volume *volume, int corner) {
    const int32_t *size = volume->layout.size;
    struct rm_vec3 voxel = {(corner & 1 ? size[0] : 0) - 0.5, (corner & 2 ? size[1] : 0) - 0.5,
                            (corner & 4 ? size[2] : 0) - 0.5};
    return rm_mat4_point(&volume->world_from_voxel, voxel);
}

struct rm_vec3 rm_volume_center(const struct rm_volume *volume) {
    return rm_vec3_scale(rm_vec3_add(rm_volume_corner(volume, 0), rm_volume_corner(volume, 7)),
                         0.5);
}

double rm_volume_radius_mm(const struct rm_volume *volume) {
    struct rm_vec3 center = rm_volume_center(volume);
    double radius = 0;
    for (int corner = 0; corner < 4; corner++)
        radius = fmax(radius,
                      rm_vec3_length(rm_vec3_subtract(rm_volume_corner(volume, corner), center)));
    return radius;
}

bool rm_volume_contains(const struct rm_volume *volume, struct rm_vec3 point) {
    const int32_t *size = volume->layout.size;
    struct rm_vec3 at = rm_mat4_point(&volume->voxel_from_world, point);
    return at.x > -0.5 && at.y > -0.5 && at.z > -0.5 && at.x < size[0] - 0.5 &&
           at.y < size[1] - 0.5 && at.z < size[2] - 0.5;
}

double rm_volume_voxel_mm(const struct rm_volume *volume) {
    return cbrt(fabs(rm_mat4_determinant(&volume->world_from_voxel)));
}
