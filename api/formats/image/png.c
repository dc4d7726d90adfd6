#include "api/formats/image/png.h"

#include "api/formats/bytes/reader.h"
#include "api/formats/image/image.h"
#include "api/formats/image/png_depth.h"

#include <spng.h>

enum { BEST_DEFLATE_RATIO = 1032 };

static bool detect(struct rm_bytes bytes) {
    return bytes_start_with(bytes, PNG_SIGNATURE, sizeof PNG_SIGNATURE - 1);
}

static bool decoded(struct rm_task *task, int status) {
    if (status == SPNG_EMEM)
        return rm_fail(task, RM_FULL, "the server is out of memory for a PNG");
    if (status == SPNG_IO_EOF)
        return rm_fail(task, RM_INVALID, "the PNG file was cut short");
    return !status || rm_fail(task, RM_INVALID, "the PNG is damaged: %s", spng_strerror(status));
}

static bool read_header(struct rm_task *task, spng_ctx *context, struct rm_bytes bytes,
                        struct spng_ihdr *header) {
    if (!decoded(task, context ? spng_set_png_buffer(context, bytes.data, bytes.size) : SPNG_EMEM))
        return false;
    spng_set_chunk_limits(context, 16 * RM_MIB, 32 * RM_MIB);
    if (!decoded(task, spng_get_ihdr(context, header)))
        return false;
    if (header->width > API_MAX_IMAGE_SIDE || header->height > API_MAX_IMAGE_SIDE)
        return rm_fail(task, RM_TOO_LARGE, "the PNG is %u x %u, past the limit of %d pixels a side",
                       header->width, header->height, API_MAX_IMAGE_SIDE);
    size_t least_bytes = (size_t)header->width * header->height * header->bit_depth / 8;
    return least_bytes / BEST_DEFLATE_RATIO <= bytes.size || decoded(task, SPNG_IO_EOF);
}

static size_t channels_of(const struct spng_ihdr *header) {
    return header->color_type == SPNG_COLOR_TYPE_GRAYSCALE         ? 1
           : header->color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ? 2
           : header->color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA ? 4
                                                                   : 3;
}

/* Indices, and samples of under 8 bits, as the numbers that they are. */
static bool read_small_values(struct rm_task *task, spng_ctx *context,
                              const struct spng_ihdr *header, struct image *image) {
    size_t bits = header->bit_depth, pitch = (image->width * bits + 7) / 8;
    uint8_t *packed = rm_alloc(task, image->height, pitch);
    uint8_t *values = image->pixels = rm_alloc(task, image->height, image->width);
    if (!values ||
        !decoded(task, spng_decode_image(context, packed, image->height * pitch, SPNG_FMT_PNG, 0)))
        return false;
    for (size_t row = 0; row < image->height; row++)
        for (size_t bit = 0; bit < image->width * bits; bit += bits)
            *values++ = packed[row * pitch + bit / 8] >> (8 - bits - bit % 8) & ((1 << bits) - 1);
    rm_free(task, packed);
    return true;
}

static bool read_pixels(struct rm_task *task, spng_ctx *context, struct rm_bytes bytes,
                        const struct spng_ihdr *header, struct image *image) {
    int format = header->color_type == SPNG_COLOR_TYPE_INDEXED ? SPNG_FMT_RGB8
                 : header->bit_depth < 8                       ? SPNG_FMT_G8
                                                               : SPNG_FMT_PNG; /* host-endian */
    size_t size;
    if (!decoded(task, spng_decoded_image_size(context, format, &size)) ||
        !(image->pixels = rm_alloc(task, size, 1)))
        return false;
    bool is_grey = image->channels == 1;
    /* GDAL stores a raster's nodata value as the transparent grey. */
    struct spng_trns transparent;
    if (image->use == IMAGE_RASTER && is_grey && header->bit_depth >= 8 &&
        spng_get_trns(context, &transparent) == 0)
        image_set_nodata(image, transparent.gray);
    struct rm_array frame = image_at(image, 0);
    if (is_grey && header->bit_depth == 16 && !header->interlace_method &&
        png_read_depth(task, bytes, &frame))
        return true;
    return rm_ok(task) && decoded(task, spng_decode_image(context, image->pixels, size, format, 0));
}

static bool read_png(struct rm_task *task, struct rm_bytes bytes, bool with_pixels,
                     struct image *image) {
    spng_ctx *context = spng_ctx_new(0);
    struct spng_ihdr header;
    bool done = read_header(task, context, bytes, &header);
    if (done) {
        image->width = header.width;
        image->height = header.height;
        bool has_small_values =
            image->use == IMAGE_VALUES &&
            (header.color_type == SPNG_COLOR_TYPE_INDEXED || header.bit_depth < 8);
        image->channels = has_small_values ? 1 : channels_of(&header);
        image->dtype = header.bit_depth == 16 ? RM_UINT16 : RM_UINT8;
        done =
            !with_pixels || (has_small_values ? read_small_values(task, context, &header, image)
                                              : read_pixels(task, context, bytes, &header, image));
    }
    spng_ctx_free(context);
    return done;
}

const struct file_format png_format = {"PNG", detect, .read_image = read_png};
