/* From a file's samples to what their use needs. Pixels that already suit it are not copied. */
#include "api/formats/image/image.h"

static size_t pixel_count(const struct image *image) {
    return image->count * image->height * image->width;
}

static size_t colour_count(const struct image *image) {
    return image->channels >= 3 ? 3 : 1;
}

static double sample_at(const struct image *image, size_t pixel, size_t channel) {
    size_t index = pixel * image->channels + channel;
    return rm_dtype_load(image->dtype,
                         (const char *)image->pixels + index * rm_dtype_size(image->dtype));
}

static bool is_scaled(const struct image *image) {
    return image->scale != 1 || image->offset != 0;
}

static bool may_have_holes(const struct image *image) {
    return image->mask || image->has_nodata;
}

static bool is_hole(const struct image *image, size_t pixel) {
    if (image->mask && !image->mask[pixel])
        return true;
    if (!image->has_nodata)
        return false;
    double value = sample_at(image, pixel, 0), nodata = rm_dtype_load(image->dtype, &image->nodata);
    return value == nodata || (isnan(value) && isnan(nodata));
}

void image_release(struct rm_task *task, struct image *image) {
    bool is_in_file = (uintptr_t)image->pixels - (uintptr_t)image->bytes.data < image->bytes.size;
    if (!is_in_file)
        rm_free(task, image->pixels);
    image->pixels = NULL;
}

static bool replace_pixels(struct rm_task *task, struct image *image, void *pixels,
                           enum rm_dtype dtype, size_t channels) {
    image_release(task, image);
    image->pixels = pixels;
    image->dtype = dtype;
    image->channels = channels;
    return rm_ok(task);
}

/* Of a type that does not say where white is: 1 or 255 if the values fit, else the brightest. */
static double white_level(struct rm_task *task, struct image *image) {
    double brightest = 0;
    for (size_t i = 0; i < pixel_count(image); i++)
        for (size_t colour = 0; colour < colour_count(image); colour++) {
            double value = sample_at(image, i, colour);
            brightest = isfinite(value) ? fmax(brightest, value) : brightest;
        }
    /* Resampling overshoots a little. */
    if (brightest < 1.5 && (image_has_floats(image) || image->dtype == RM_BOOL))
        return 1;
    if (brightest < 1.5 * UINT8_MAX)
        return UINT8_MAX;
    image->warning = rm_format(task, "%s has %s values up to %g, which was taken as white",
                               image->what, rm_dtype_name(image->dtype), brightest);
    return brightest;
}

/* Labels and 8-bit pictures are often saved in 16 bits, where their high bytes are all 0. */
static bool needs_16_bits(const struct image *image) {
    const uint16_t *samples = image->pixels;
    for (size_t i = 0; image->dtype == RM_UINT16 && i < pixel_count(image); i++)
        for (size_t colour = 0; colour < colour_count(image); colour++)
            if (samples[i * image->channels + colour] > UINT8_MAX)
                return true;
    return false;
}

static bool to_photo(struct rm_task *task, struct image *image) {
    if (image->dtype == RM_UINT8 && image->channels == 3)
        return true;
    size_t count = pixel_count(image), channels = image->channels, step = channels >= 3;
    uint8_t *rgb = rm_alloc(task, count, 3);
    if (!rgb)
        return false;
    if (image->dtype == RM_UINT8 || image->dtype == RM_UINT16) {
        size_t size = rm_dtype_size(image->dtype);
        const uint8_t *bytes = (const uint8_t *)image->pixels + needs_16_bits(image);
        for (size_t i = 0; i < count; i++)
            for (size_t colour = 0; colour < 3; colour++)
                rgb[3 * i + colour] = bytes[(i * channels + colour * step) * size];
    } else {
        double gain = UINT8_MAX / white_level(task, image);
        for (size_t i = 0; i < 3 * count; i++)
            rgb[i] = (uint8_t)lrint(
                fmin(fmax(gain * sample_at(image, i / 3, i % 3 * step), 0), UINT8_MAX));
    }
    return replace_pixels(task, image, rgb, RM_UINT8, 3);
}

static bool to_grey(struct rm_task *task, struct image *image) {
    size_t count = pixel_count(image), colours = colour_count(image);
    if (image->channels == 1 && !is_scaled(image) && !may_have_holes(image)) {
        const float *floats =
            rm_array_floats(task, &(struct rm_array){image->dtype, RM_SHAPE(count), image->pixels});
        return floats == image->pixels ||
               replace_pixels(task, image, (void *)floats, RM_FLOAT32, 1);
    }
    float *grey = rm_alloc(task, count, sizeof *grey);
    for (size_t i = 0; grey && i < count; i++) {
        double sum = 0;
        for (size_t colour = 0; colour < colours; colour++)
            sum += sample_at(image, i, colour);
        bool hole = is_hole(image, i);
        grey[i] = hole ? NAN : (float)(sum / (double)colours * image->scale + image->offset);
        image->has_holes |= hole;
    }
    return replace_pixels(task, image, grey, RM_FLOAT32, 1);
}

/* Some programs save measurements as 16-bit RGB, with every pixel grey; 8-bit colour is a picture.
 * A raster's transparent pixels are holes, as they are to GDAL. */
static bool keep_first_channel(struct rm_task *task, struct image *image) {
    size_t count = pixel_count(image), size = rm_dtype_size(image->dtype);
    size_t channels = image->channels;
    bool has_alpha = channels % 2 == 0 && image->use == IMAGE_RASTER && !image->mask;
    uint8_t *values = rm_alloc(task, count, size);
    uint8_t *mask = has_alpha ? rm_alloc(task, count, 1) : NULL;
    for (size_t i = 0; rm_ok(task) && i < count; i++) {
        const uint8_t *pixel = (const uint8_t *)image->pixels + i * channels * size;
        if (channels >= 3 && (size == 1 || memcmp(pixel, pixel + size, 2 * size) != 0))
            return rm_fail(task, RM_INVALID,
                           "%s is a colour picture, not measurements; send one number in each "
                           "pixel, as in a 16-bit grey PNG, a GeoTIFF or an array",
                           image->what);
        memcpy(values + i * size, pixel, size);
        if (mask)
            mask[i] = sample_at(image, i, channels - 1) != 0;
    }
    if (mask)
        image->mask = mask;
    return replace_pixels(task, image, values, image->dtype, 1);
}

static bool to_values(struct rm_task *task, struct image *image) {
    if (image->is_lossy)
        image->warning = rm_format(task,
                                   "%s has lossy compression, which changes its values and blurs "
                                   "their edges; use a lossless format",
                                   image->what);
    return rm_ok(task);
}

static bool to_one_channel(struct rm_task *task, struct image *image) {
    return to_values(task, image) && (image->channels == 1 || keep_first_channel(task, image));
}

/* A scale in the file gives metres. Integers keep their type, and so their meaning. */
static bool to_depth(struct rm_task *task, struct image *image) {
    if (!to_one_channel(task, image) || !(is_scaled(image) || may_have_holes(image)))
        return rm_ok(task);
    enum rm_dtype dtype = is_scaled(image) ? RM_FLOAT32 : image->dtype;
    size_t count = pixel_count(image), size = rm_dtype_size(dtype);
    uint8_t *depths = rm_alloc_zeroed(task, count, size);
    for (size_t i = 0; depths && i < count; i++) {
        double sample = sample_at(image, i, 0);
        if (is_hole(image, i))
            image->has_holes = true;
        else if (is_scaled(image)) /* where a sample of 0 is still no reading */
            ((float *)depths)[i] = sample == 0 ? 0 : (float)(sample * image->scale + image->offset);
        else
            memcpy(depths + i * size, (const uint8_t *)image->pixels + i * size, size);
    }
    return replace_pixels(task, image, depths, dtype, 1);
}

/* Masked pixels become NaN, so the samples become floats that hold them exactly. */
static bool to_raster(struct rm_task *task, struct image *image) {
    if (!to_one_channel(task, image) || !(image->mask || image->dtype == RM_FLOAT16))
        return rm_ok(task);
    bool is_wide = image->dtype != RM_FLOAT32 && rm_dtype_size(image->dtype) > 2;
    enum rm_dtype dtype = is_wide ? RM_FLOAT64 : RM_FLOAT32;
    size_t count = pixel_count(image);
    void *values = rm_alloc(task, count, rm_dtype_size(dtype));
    for (size_t i = 0; values && i < count; i++) {
        double value = image->mask && !image->mask[i] ? NAN : sample_at(image, i, 0);
        if (is_wide)
            ((double *)values)[i] = value;
        else
            ((float *)values)[i] = (float)value;
    }
    double nodata = rm_dtype_load(image->dtype, &image->nodata);
    replace_pixels(task, image, values, dtype, 1);
    if (image->has_nodata)
        image_set_nodata(image, nodata);
    return rm_ok(task);
}

bool image_convert(struct rm_task *task, struct image *image) {
    static bool (*const conversions[])(struct rm_task *, struct image *) = {
        [IMAGE_PHOTO] = to_photo,   [IMAGE_GREY] = to_grey,     [IMAGE_DEPTH] = to_depth,
        [IMAGE_RASTER] = to_raster, [IMAGE_VALUES] = to_values,
    };
    bool converted = conversions[image->use](task, image);
    if (image->mask)
        rm_free(task, image->mask);
    image->mask = NULL;
    return converted;
}

const float *image_valid_pixels(struct rm_task *task, const struct image *image,
                                const struct image *mask, size_t index) {
    const float *given = mask ? image_at(mask, index).data : NULL;
    if (!image->has_holes && !(mask && (mask->has_holes || mask->is_lossy)))
        return given;
    size_t count = image->height * image->width;
    /* Lossy compression leaves ripples in the black beside each edge. */
    float black = 0;
    for (size_t i = 0; mask && mask->is_lossy && i < count; i++)
        black = fmaxf(black, given[i] / 2);
    const float *values = image_at(image, index).data;
    float *valid = rm_alloc(task, count, sizeof *valid);
    for (size_t i = 0; valid && i < count; i++)
        valid[i] = !(image->has_holes && isnan(values[i])) && (!given || fabsf(given[i]) > black);
    return valid;
}
