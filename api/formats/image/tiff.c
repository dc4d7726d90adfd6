/* Reads a TIFF's first image: one band or its colours, its mask and its tags. */
#include "api/core/limits.h"
#include "api/formats/bytes/reader.h"
#include "api/formats/geo/geotiff.h"
#include "api/formats/image/tiff_file.h"

#include <string.h>

#define MOST_IMAGES 64 /* searched for a mask, which may follow the overviews */
#define WORK_BETWEEN_PAUSES (32 * RM_MIB)

static bool detect(struct rm_bytes bytes) {
    return bytes_start_with(bytes, "II*\0", 4) || bytes_start_with(bytes, "MM\0*", 4) ||
           bytes_start_with(bytes, "II+\0", 4) || bytes_start_with(bytes, "MM\0+", 4);
}

static uint16_t short_field(TIFF *tiff, uint32_t id) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, id, &value);
    return value;
}

static size_t long_field(TIFF *tiff, uint32_t id) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, id, &value);
    return value;
}

/* Single bits are read as bytes of eight. */
static size_t row_samples(TIFF *tiff, uint32_t width_id) {
    size_t width = long_field(tiff, width_id);
    return short_field(tiff, TIFFTAG_BITSPERSAMPLE) == 1 ? (width + 7) / 8 : width;
}

/* Whether the samples are not plain grey or RGB, and libtiff must work out the colours. A palette's
 * indices are the values, for all but a photo. */
static bool needs_colour_conversion(TIFF *tiff, enum image_use use) {
    uint16_t bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
    uint16_t meaning = short_field(tiff, TIFFTAG_PHOTOMETRIC);
    bool is_picture = use == IMAGE_PHOTO || use == IMAGE_GREY;
    return (bits < 8 && is_picture) || (bits == 8 && meaning == PHOTOMETRIC_YCBCR) ||
           (bits == 8 && meaning == PHOTOMETRIC_SEPARATED && is_picture) ||
           (use == IMAGE_PHOTO && bits <= 16 && meaning != PHOTOMETRIC_MINISBLACK &&
            meaning != PHOTOMETRIC_RGB);
}

static bool read_sample_type(const struct tiff_file *file, struct image *image) {
    size_t bits = short_field(file->tiff, TIFFTAG_BITSPERSAMPLE);
    uint16_t format = short_field(file->tiff, TIFFTAG_SAMPLEFORMAT);
    enum rm_dtype dtype = 0;
    while (dtype < RM_BOOL &&
           (tiff_sample_formats[dtype] != format || 8 * rm_dtype_size(dtype) != bits))
        dtype++;
    if (dtype == RM_BOOL)
        return rm_fail(file->task, RM_INVALID,
                       "the TIFF has %zu-bit samples of format %u; save it as real numbers or "
                       "integers of 8, 16, 32 or 64 bits",
                       bits, format);
    /* Some writers call any three bands RGB, so measurements of over 8 bits are the first band. */
    bool is_colour = short_field(file->tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_RGB &&
                     short_field(file->tiff, TIFFTAG_SAMPLESPERPIXEL) >= 3 &&
                     (bits == 8 || image->use == IMAGE_PHOTO || image->use == IMAGE_GREY);
    image->dtype = dtype;
    image->channels = image->use == IMAGE_VALUES ? short_field(file->tiff, TIFFTAG_SAMPLESPERPIXEL)
                      : is_colour                ? 3
                                                 : 1;
    return true;
}

static bool read_header(const struct tiff_file *file, struct image *image) {
    uint16_t compression = short_field(file->tiff, TIFFTAG_COMPRESSION);
    image->is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
    image->width = long_field(file->tiff, TIFFTAG_IMAGEWIDTH);
    image->height = long_field(file->tiff, TIFFTAG_IMAGELENGTH);
    image->orientation = short_field(file->tiff, TIFFTAG_ORIENTATION);
    if (needs_colour_conversion(file->tiff, image->use)) {
        image->dtype = RM_UINT8;
        image->channels = 4;
    } else if (!read_sample_type(file, image)) {
        return false;
    }
    struct rm_shape bytes =
        RM_SHAPE(image->height, image->width, image->channels, rm_dtype_size(image->dtype));
    return rm_shape_count(&bytes) <= API_MAX_DECODED_BYTES ||
           rm_fail(file->task, RM_TOO_LARGE,
                   "the TIFF has %zu x %zu pixels, past the limit of %zu GiB; split it",
                   image->width, image->height, API_MAX_DECODED_BYTES / RM_GIB);
}

/* Strips and tiles alike. Bands are interleaved, or follow one another, each row by row. */
struct blocks {
    size_t width, height, bytes;
    size_t pixel_bytes, band_offset; /* bytes */
    uint32_t first;                  /* the band's first block */
    uint8_t *decoded;                /* allocated at the first block that the file has */
};

static bool plan_blocks(const struct tiff_file *file, const struct rm_array *image, uint16_t band,
                        struct blocks *blocks) {
    TIFF *tiff = file->tiff;
    bool tiled = TIFFIsTiled(tiff);
    bool interleaved = short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
    blocks->width = tiled ? row_samples(tiff, TIFFTAG_TILEWIDTH) : image->shape.size[1];
    blocks->height = tiled ? long_field(tiff, TIFFTAG_TILELENGTH)
                           : RM_MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP), image->shape.size[0]);
    blocks->pixel_bytes = rm_dtype_size(image->dtype) *
                          (interleaved ? short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) : 1);
    blocks->bytes = rm_shape_count(&RM_SHAPE(blocks->height, blocks->width, blocks->pixel_bytes));
    if (!blocks->bytes || blocks->bytes > TIFF_LARGEST_BLOCK)
        return rm_fail(file->task, RM_INVALID,
                       "the TIFF has blocks of %zu x %zu pixels; save it in tiles of a usual size",
                       blocks->width, blocks->height);
    blocks->band_offset = interleaved ? band * rm_dtype_size(image->dtype) : 0;
    blocks->first = tiled ? TIFFComputeTile(tiff, 0, 0, 0, band) : TIFFComputeStrip(tiff, 0, band);
    blocks->decoded = NULL;
    return true;
}

static bool is_left_out(const struct tiff_file *file, uint32_t index) {
    int unlisted = 0;
    return !TIFFGetStrileByteCountWithErr(file->tiff, index, &unlisted) && !unlisted;
}

static bool read_block(const struct tiff_file *file, struct blocks *blocks, uint32_t index,
                       size_t rows) {
    if (!blocks->decoded && !(blocks->decoded = rm_alloc(file->task, blocks->bytes, 1)))
        return false;
    tmsize_t got = (TIFFIsTiled(file->tiff) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
        file->tiff, index, blocks->decoded, (tmsize_t)blocks->bytes);
    return got >= (tmsize_t)(rows * blocks->width * blocks->pixel_bytes) || tiff_complain(file);
}

/* Adds a checkpoint now and then. A small file can take long to decode, since its blocks may share
 * their bytes or have none. */
static bool count_work(const struct tiff_file *file, size_t bytes, size_t *since_pause) {
    *since_pause += bytes;
    if (*since_pause < WORK_BETWEEN_PAUSES)
        return true;
    *since_pause = 0;
    return rm_checkpoint(file->task, 0);
}

static void copy_samples(uint8_t *to, const uint8_t *from, size_t count, size_t size, size_t step) {
    if (step == size)
        memcpy(to, from, count * size);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * size, from + i * step, size);
}

/* Fills [h, w] from one band, or [h, w, n] from n bands that the file interleaves. Blocks that a
 * sparse file leaves out get the sample `blank`, unless it is NULL. */
static bool read_bands(const struct tiff_file *file, uint16_t band, const void *blank,
                       struct rm_array *image) {
    size_t height = image->shape.size[0], width = image->shape.size[1];
    size_t size = rm_dtype_size(image->dtype) * (image->shape.rank == 3 ? image->shape.size[2] : 1);
    struct blocks blocks;
    if (!plan_blocks(file, image, band, &blocks))
        return false;
    uint8_t *pixels = NULL;
    uint32_t index = blocks.first;
    for (size_t top = 0, work = 0; top < height; top += blocks.height) {
        size_t rows = RM_MIN(blocks.height, height - top);
        for (size_t left = 0; left < width; left += blocks.width, index++) {
            size_t columns = RM_MIN(blocks.width, width - left);
            bool is_blank = blank && is_left_out(file, index);
            if (!is_blank &&
                !(read_block(file, &blocks, index, rows) && count_work(file, blocks.bytes, &work)))
                return false;
            /* Allocated after the first block decodes, so that a false size costs no memory. */
            if (!pixels && !(pixels = rm_alloc(file->task, height * width, size)))
                return false;
            for (size_t row = 0; row < rows; row++) {
                size_t from = blocks.band_offset + row * blocks.width * blocks.pixel_bytes;
                copy_samples(pixels + ((top + row) * width + left) * size,
                             is_blank ? blank : blocks.decoded + from, columns, size,
                             is_blank ? 0 : blocks.pixel_bytes);
                if (!count_work(file, columns * size, &work))
                    return false;
            }
        }
    }
    rm_free(file->task, blocks.decoded);
    rm_release_pages(pixels, height * width * size);
    image->data = pixels;
    return true;
}

/* 0 if there is none. */
static uint16_t alpha_band(TIFF *tiff) {
    uint16_t count = 0, bands = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    const uint16_t *extras = NULL;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    for (uint16_t i = 0; i < count && count < bands; i++)
        if (extras[i] == EXTRASAMPLE_ASSOCALPHA || extras[i] == EXTRASAMPLE_UNASSALPHA)
            return (uint16_t)(bands - count + i);
    return 0;
}

/* Moves on to the mask of the full-size image, if the file has one. */
static bool find_mask(const struct tiff_file *file) {
    for (int i = 0; i < MOST_IMAGES && !TIFFLastDirectory(file->tiff); i++) {
        if (!TIFFReadDirectory(file->tiff))
            return tiff_complain(file);
        size_t kind = long_field(file->tiff, TIFFTAG_SUBFILETYPE);
        if (kind & FILETYPE_MASK && !(kind & FILETYPE_REDUCEDIMAGE))
            return true;
    }
    return false;
}

static bool read_mask(const struct tiff_file *file, struct image *image) {
    TIFF *tiff = file->tiff;
    size_t height = image->height, width = image->width;
    struct rm_array stored = {image->dtype, RM_SHAPE(height, width), NULL};
    uint16_t band = alpha_band(tiff);
    bool is_packed = false; /* eight pixels to a byte, the first in its highest bit */
    if (!band) {
        if (!find_mask(file))
            return rm_ok(file->task);
        uint16_t bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
        if ((bits != 1 && bits != 8) || short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) != 1 ||
            long_field(tiff, TIFFTAG_IMAGEWIDTH) != width ||
            long_field(tiff, TIFFTAG_IMAGELENGTH) != height)
            return rm_fail(file->task, RM_INVALID,
                           "the TIFF's mask is not one band of 1 or 8 bits, the size of its image; "
                           "mark holes with nodata instead");
        is_packed = bits == 1;
        stored = (struct rm_array){RM_UINT8,
                                   RM_SHAPE(height, row_samples(tiff, TIFFTAG_IMAGEWIDTH)), NULL};
    }
    if (!read_bands(file, band, &(uint64_t){0}, &stored))
        return false;
    size_t size = rm_dtype_size(stored.dtype);
    uint8_t *mask = rm_alloc(file->task, height, width);
    for (size_t row = 0; mask && row < height; row++) {
        const uint8_t *line = (const uint8_t *)stored.data + row * stored.shape.size[1] * size;
        for (size_t x = 0; x < width; x++)
            mask[row * width + x] = is_packed ? line[x / 8] & 0x80 >> x % 8
                                              : rm_dtype_load(stored.dtype, line + x * size) != 0;
    }
    rm_free(file->task, stored.data);
    return (image->mask = mask) != NULL;
}

static bool read_separate_colours(const struct tiff_file *file, struct image *image) {
    size_t count = image->height * image->width, size = rm_dtype_size(image->dtype);
    for (size_t band = 0; band < image->channels; band++) {
        struct rm_array plane = {image->dtype, RM_SHAPE(image->height, image->width), NULL};
        if (!read_bands(file, (uint16_t)band, NULL, &plane) ||
            (!image->pixels &&
             !(image->pixels = rm_alloc(file->task, count, image->channels * size))))
            return false;
        for (size_t i = 0; i < count; i++)
            memcpy((char *)image->pixels + (image->channels * i + band) * size,
                   (char *)plane.data + i * size, size);
        rm_free(file->task, plane.data);
    }
    return true;
}

static bool read_samples(const struct tiff_file *file, struct image *image) {
    bool is_colour = image->channels > 1;
    if (is_colour && short_field(file->tiff, TIFFTAG_PLANARCONFIG) != PLANARCONFIG_CONTIG)
        return read_separate_colours(file, image);
    struct rm_array samples = {image->dtype, RM_SHAPE(image->height, image->width, image->channels),
                               NULL};
    bool done = read_bands(file, 0, is_colour ? NULL : &image->nodata, &samples);
    image->pixels = samples.data;
    return done;
}

/* libtiff decodes the whole image in one call, so a raster is held to a picture's size too. Asking
 * for the file's own orientation keeps the pixels in their stored order. */
static bool read_converted_colours(const struct tiff_file *file, struct image *image) {
    char reason[1024];
    if (RM_MAX(image->width, image->height) > API_MAX_IMAGE_SIDE)
        return rm_fail(file->task, RM_TOO_LARGE,
                       "the TIFF is a colour picture of %zu x %zu, past the limit of %d a side",
                       image->width, image->height, API_MAX_IMAGE_SIDE);
    if (!TIFFRGBAImageOK(file->tiff, reason))
        return rm_fail(file->task, RM_INVALID, "the TIFF's colours cannot be read: %.200s", reason);
    image->pixels = rm_alloc_zeroed(file->task, image->height * image->width, sizeof(uint32_t));
    return image->pixels && (TIFFReadRGBAImageOriented(
                                 file->tiff, (uint32_t)image->width, (uint32_t)image->height,
                                 image->pixels, short_field(file->tiff, TIFFTAG_ORIENTATION), 1) ||
                             tiff_complain(file));
}

/* Overviews and masks are no pages. */
static bool has_second_page(TIFF *tiff) {
    return TIFFSetDirectory(tiff, 1) &&
           !(long_field(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_MASK | FILETYPE_REDUCEDIMAGE));
}

static bool read_pixels(const struct tiff_file *file, struct image *image) {
    TIFF *tiff = file->tiff;
    bool is_photo = image->use == IMAGE_PHOTO, has_more = !TIFFLastDirectory(tiff);
    bool is_converted = needs_colour_conversion(tiff, image->use);
    if (image->use == IMAGE_GREY && !is_converted &&
        short_field(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE)
        image->warning = rm_format(file->task,
                                   "%s is a TIFF that shows 0 as white; its values were taken as "
                                   "stored, which is the negative of what a viewer shows",
                                   image->what);
    if (image->use != IMAGE_GREY && image->orientation != ORIENTATION_TOPLEFT)
        image->warning = rm_format(file->task,
                                   "%s is a TIFF whose Orientation tag turns or mirrors it; its "
                                   "pixels were taken in their stored order",
                                   image->what);
    if (!(is_photo || geotiff_read_tags(file, image)) ||
        !(is_converted ? read_converted_colours : read_samples)(file, image) ||
        !(is_photo || is_converted || read_mask(file, image)))
        return false;
    if (has_more && has_second_page(tiff))
        image->warning = rm_format(
            file->task, "%s is a TIFF of several pages, and only the first was read", image->what);
    return rm_ok(file->task);
}

static bool read_tiff(struct rm_task *task, struct rm_bytes bytes, bool with_pixels,
                      struct image *image) {
    struct tiff_file file = {.task = task, .data = (uint8_t *)bytes.data, .size = bytes.size};
    if (!tiff_open(&file, "rm"))
        return false;
    bool done = read_header(&file, image) && (!with_pixels || read_pixels(&file, image));
    TIFFClose(file.tiff);
    return done;
}

bool tiff_read_page(const struct tiff_file *file, struct image *image) {
    return read_header(file, image) && (image->channels > 1 || read_samples(file, image));
}

const struct file_format tiff_format = {"TIFF", detect, .read_image = read_tiff,
                                        .read_volume = tiff_read_stack};
