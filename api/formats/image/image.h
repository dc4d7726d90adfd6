/* Images of any format. A format's reader gives the pixels as the file stores them, and read_image
 * then converts them for their use, so that a use means the same in every format. */
#ifndef API_IMAGE_H
#define API_IMAGE_H

#include "api/formats/format.h"
#include "api/formats/geo/crs.h"
#include "compute/heightmap/observe.h"

struct radiograph;

enum image_use {
    /* uint8, three channels. */
    IMAGE_PHOTO,
    /* float32, the mean of the colours, scaled and turned as the file says; NaN where it marks
     * nodata. */
    IMAGE_GREY,
    /* Floats are metres, and integers count the sensor's units; 0 where the file marks nodata. */
    IMAGE_DEPTH,
    /* One channel of any type but float16, with its scale, nodata and place on the ground. */
    IMAGE_RASTER,
    /* Every channel as it is stored, however many: labels or scores. A palette gives its indices.
     */
    IMAGE_VALUES,
};

struct image {
    /* Set before a format's reader is called. */
    const struct file_format *format;
    struct rm_bytes bytes;
    const char *what; /* names the file in messages */
    enum image_use use;

    /* Every reader sets the width and the height. The count and the channels start as 1. */
    size_t width, height;
    size_t count;    /* of images, in a stack */
    size_t channels; /* grey, grey and alpha, RGB, or RGBA; any number of IMAGE_VALUES */
    /* With the pixels: [count, height, width, channels], top row first, in the host's byte order
     * and aligned for their type. They are in the task's memory, or point into the file. */
    enum rm_dtype dtype;
    void *pixels;

    /* What only some formats have. */
    bool is_lossy;
    bool has_channel_axis; /* an array's shape has one, if only of size 1 */
    double scale, offset;  /* value = sample * scale + offset; they start as 1 and 0 */
    double unit;           /* metres in a unit of the values, where the file names one; else 0 */
    bool has_nodata;       /* see image_set_nodata */
    uint64_t nodata;
    const uint8_t *mask; /* a byte a pixel, 0 where it has no data; or NULL */
    bool is_placed;
    struct rm_mat4 world_from_pixel;      /* as a struct rm_raster's */
    const struct crs *crs;                /* or NULL */
    int orientation;                      /* TIFF's and EXIF's code, from 1 to 8; or 0 */
    const struct radiograph *radiographs; /* how each image of an X-ray was taken; or NULL */
    const char *warning;                  /* a sentence for the user, or NULL */

    /* Set by read_image_pixels. */
    bool is_read;
    bool has_holes; /* the file marked some pixel of an IMAGE_GREY or IMAGE_DEPTH as nodata */
};

/* Reads a file for a use. `what`, such as "the photo", must last as long as the image. */
bool read_image(struct rm_task *task, struct rm_bytes bytes, const char *what, enum image_use use,
                struct image *image);

/* The same in two steps, so that a size can be checked before the pixels are decoded. The first
 * sets the width, height and count. The second does nothing the second time. */
bool read_image_header(struct rm_task *task, struct rm_bytes bytes, const char *what,
                       enum image_use use, struct image *image);
bool read_image_pixels(struct rm_task *task, struct image *image);
/* The second step for several images, on several cores. A failure is the first image's that fails.
 */
bool read_images_pixels(struct rm_task *task, struct image *const *images, size_t count);
/* Whether to decode an image whose size cannot be checked yet. A small file can hold a huge flat
 * picture, so a request may decode only 16 million pixels of files that grow unusually much.
 * `unusual_pixels` is its running count, from 0. */
bool image_may_decode_unchecked(const struct image *image, size_t *unusual_pixels);

/* One image of a stack that has been read: [height, width], or [height, width, 3] of a photo. A
 * lone image stands for every index. */
struct rm_array image_at(const struct image *image, size_t index);
/* The first image of an IMAGE_RASTER. */
struct rm_raster image_raster(const struct image *image);

static inline bool image_has_floats(const struct image *image) {
    return image->dtype == RM_FLOAT16 || image->dtype == RM_FLOAT32 || image->dtype == RM_FLOAT64;
}

/* Fails if the file holds a stack of images. */
bool image_check_single(struct rm_task *task, const struct image *image);

/* Marks the samples of that value as nodata, once `dtype` is set. The value is rounded to a float
 * type, as its writer did; one that an integer type cannot hold matches no sample. */
void image_set_nodata(struct image *image, double value);

/* From a name such as "m" or "US survey foot". One that is no length changes nothing. */
void image_set_unit(struct image *image, struct rm_bytes name);
/* Places the image by GDAL's six numbers: x = t[0] + column * t[1] + row * t[2], and y alike. */
bool image_place(struct rm_task *task, struct image *image, const double transform[6]);

/* orientation.c */

/* The orientation in an EXIF block, from its TIFF header on; 0 if it has none. */
int exif_orientation(struct rm_bytes exif);
/* Gives an IMAGE_GREY the size that a viewer shows, and its converted pixels too if `with_pixels`.
 * Other uses keep the stored order, which their calibrations describe. */
bool image_turn_upright(struct rm_task *task, bool with_pixels, struct image *image);

/* image_convert.c */

/* Which pixels of the index-th image count: those that are not 0 in the result, or all if it is
 * NULL. Both images are IMAGE_GREY and of one size; `mask` may be NULL. Holes in either never
 * count. */
const float *image_valid_pixels(struct rm_task *task, const struct image *image,
                                const struct image *mask, size_t index);
/* Gives the pixels back before the task ends. */
void image_release(struct rm_task *task, struct image *image);
/* The last step of read_image_pixels. */
bool image_convert(struct rm_task *task, struct image *image);

#endif
