/* An npy array as an image, a cloud or a volume. Its axes have no names, so the shape decides. */
#include "api/formats/array/npy.h"
#include "api/formats/cloud/cloud_source.h"
#include "api/formats/image/image.h"
#include "api/formats/volume/ct.h"

#include <stdio.h>

enum { MOST_COLUMNS = 256, MOST_USUAL_COLUMNS = 16 };

/* Of three axes, the last is channels if it can be, and else the first counts a stack. */
static bool ends_in_channels(const struct rm_shape *shape, enum image_use use) {
    size_t last = shape->size[shape->rank - 1];
    if (use == IMAGE_RASTER && shape->rank == 3 && shape->size[0] == 1)
        return false; /* [1, h, 1] is one band of one column */
    return last == 1 || (use == IMAGE_VALUES && last) ||
           ((last == 3 || last == 4) && (use == IMAGE_PHOTO || use == IMAGE_GREY));
}

static bool read_as_image(struct rm_task *task, struct rm_bytes bytes, bool with_pixels,
                          struct image *image) {
    (void)with_pixels;
    struct rm_array array;
    if (!npy_read(task, bytes, &array))
        return false;
    bool may_have_colour = image->use == IMAGE_PHOTO || image->use == IMAGE_GREY;
    struct rm_shape shape = array.shape;
    image->has_channel_axis = shape.rank > 2 && ends_in_channels(&shape, image->use);
    if (image->has_channel_axis)
        image->channels = shape.size[--shape.rank];
    if (shape.rank != 2 && shape.rank != 3)
        return rm_fail(task, RM_INVALID,
                       "%s has the shape %s; an image is [h, w]%s, and a stack of them starts with "
                       "their number",
                       image->what, rm_shape_text(task, &array.shape),
                       may_have_colour ? " or [h, w, 3 or 4]" : "");
    image->count = shape.rank == 3 ? shape.size[0] : 1;
    image->height = shape.size[shape.rank - 2];
    image->width = shape.size[shape.rank - 1];
    image->dtype = array.dtype;
    image->pixels = array.data;
    return true;
}

static bool offer_columns(struct cloud_source *source, size_t count, enum rm_dtype dtype) {
    static const char *const names[] = {"x", "y", "z", "intensity", "time"};
    for (size_t i = 0; i < count; i++) {
        struct cloud_column column = {.offset = i * rm_dtype_size(dtype), .dtype = dtype};
        char numbered[32];
        snprintf(numbered, sizeof numbered, "%zu", i);
        if ((i < RM_COUNT(names) && !cloud_offer_named(source, names[i], column)) ||
            (i >= 3 && !cloud_offer_named(source, numbered, column)))
            return false;
    }
    return true;
}

bool cloud_offer_array(struct cloud_source *source, struct rm_array array) {
    const struct rm_shape *shape = &array.shape;
    size_t columns = shape->rank ? shape->size[shape->rank - 1] : 0;
    if (columns < 3 || columns > (shape->rank == 2 || shape->rank == 3 ? MOST_COLUMNS : 3))
        return rm_fail(source->task, RM_INVALID,
                       "%s has the shape %s; it must be [n, 3], or up to [n, %d] with x, y, z and "
                       "intensity first (transpose it if it is [3, n])",
                       source->what, rm_shape_text(source->task, shape), MOST_COLUMNS);
    source->data = array.data;
    source->count = rm_shape_count(shape) / columns;
    source->rows = shape->rank == 3 ? shape->size[0] : 1;
    source->stride = columns * rm_dtype_size(array.dtype);
    if ((source->count == 3 && columns > 5) || (source->count == 4 && columns > MOST_USUAL_COLUMNS))
        source->warning = rm_format(
            source->task, "%s was read as %zu points of %zu values each; is it transposed?",
            source->what, source->count, columns);
    return offer_columns(source, columns, array.dtype);
}

static bool read_as_records(struct cloud_source *source, struct rm_bytes bytes) {
    struct npy_records records;
    if (!npy_read_records(source->task, bytes, &records))
        return false;
    source->data = records.data;
    source->count = rm_shape_count(&records.shape);
    source->rows = records.shape.rank == 2 ? records.shape.size[0] : 1;
    source->stride = records.stride;
    source->big_endian = records.big_endian;
    for (const struct npy_field *field = records.fields; field < records.fields + records.count;
         field++)
        if (!cloud_offer(source, field->name,
                         (struct cloud_column){field->offset, .dtype = field->dtype}))
            return false;
    return true;
}

static bool read_as_cloud(struct cloud_source *source, struct rm_bytes bytes) {
    struct rm_array array;
    if (npy_has_fields(bytes))
        return read_as_records(source, bytes);
    return npy_read(source->task, bytes, &array) && cloud_offer_array(source, array);
}

static bool read_as_volume(struct rm_task *task, struct rm_bytes bytes, struct ct_image *image) {
    *image = ct_image_blank();
    image->lacks_geometry = true;
    return npy_read(task, bytes, &image->voxels.values);
}

const struct file_format npy_format = {"npy",
                                       npy_detect,
                                       .read_image = read_as_image,
                                       .read_cloud = read_as_cloud,
                                       .read_volume = read_as_volume,
                                       .header_gives_size = true};
