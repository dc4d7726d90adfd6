/* TIFF through libtiff, on memory. Files are written uncompressed, since HTTP compresses them. */
#include "api/formats/tiff.h"

#include "api/formats/reader.h"
#include "api/limits.h"

#include <stdio.h>
#include <string.h>
#include <tiffio.h>

#define LARGEST_BLOCK (2 * RM_GIB) /* one strip or tile, decoded */
#define STRIP_BYTES (256 * (size_t)1024)

static const uint16_t sample_formats[RM_DTYPE_COUNT] = {
    [RM_FLOAT32] = SAMPLEFORMAT_IEEEFP, [RM_FLOAT64] = SAMPLEFORMAT_IEEEFP,
    [RM_FLOAT16] = SAMPLEFORMAT_IEEEFP, [RM_INT8] = SAMPLEFORMAT_INT,
    [RM_UINT8] = SAMPLEFORMAT_UINT,     [RM_INT16] = SAMPLEFORMAT_INT,
    [RM_UINT16] = SAMPLEFORMAT_UINT,    [RM_INT32] = SAMPLEFORMAT_INT,
    [RM_UINT32] = SAMPLEFORMAT_UINT,    [RM_INT64] = SAMPLEFORMAT_INT,
    [RM_UINT64] = SAMPLEFORMAT_UINT,    [RM_BOOL] = SAMPLEFORMAT_UINT,
};

struct file {
    struct rm_task *task;
    TIFF *tiff;
    uint8_t *data;
    size_t size, position;
    size_t capacity;     /* 0 when reading */
    char complaint[256]; /* libtiff's first */
};

static tmsize_t read_memory(thandle_t handle, void *to, tmsize_t wanted) {
    struct file *file = handle;
    if (file->position >= file->size)
        return 0;
    size_t size = RM_MIN((size_t)wanted, file->size - file->position);
    memcpy(to, file->data + file->position, size);
    file->position += size;
    return (tmsize_t)size;
}

static tmsize_t write_memory(thandle_t handle, void *from, tmsize_t size) {
    struct file *file = handle;
    if (file->position + (size_t)size > file->capacity)
        return 0;
    if (file->position > file->size)
        memset(file->data + file->size, 0, file->position - file->size);
    memcpy(file->data + file->position, from, (size_t)size);
    file->position += (size_t)size;
    file->size = RM_MAX(file->size, file->position);
    return size;
}

static toff_t seek_memory(thandle_t handle, toff_t offset, int whence) {
    struct file *file = handle;
    size_t start = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : file->size;
    return file->position = start + offset;
}

static toff_t size_of_memory(thandle_t handle) {
    return ((struct file *)handle)->size;
}

static int close_memory(thandle_t handle) {
    (void)handle;
    return 0;
}

/* Warnings come with no file, and are dropped. Returning 1 keeps libtiff off stderr. */
__attribute__((format(printf, 4, 0))) static int
note_complaint(TIFF *tiff, void *handle, const char *module, const char *format, va_list values) {
    (void)tiff;
    (void)module;
    struct file *file = handle;
    if (file && !file->complaint[0])
        vsnprintf(file->complaint, sizeof file->complaint, format, values);
    return 1;
}

static bool complain(const struct file *file) {
    if (file->capacity)
        return rm_fail(file->task, RM_INTERNAL, "cannot write a TIFF: %s", file->complaint);
    return rm_fail(file->task, RM_INVALID, "the TIFF is damaged or cut short: %s",
                   file->complaint[0] ? file->complaint : "its pixels cannot be read");
}

static bool open_file(struct file *file, const char *mode) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return rm_fail(file->task, RM_FULL, "the server is out of memory");
    size_t limit = file->task->host_limit ? file->task->host_limit : LARGEST_BLOCK;
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)RM_MIN(limit, LARGEST_BLOCK));
    TIFFOpenOptionsSetErrorHandlerExtR(options, note_complaint, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, note_complaint, NULL);
    file->tiff = TIFFClientOpenExt("TIFF", mode, file, read_memory, write_memory, seek_memory,
                                   close_memory, size_of_memory, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return file->tiff || complain(file);
}

bool tiff_detect(struct rm_bytes bytes) {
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

static bool read_shape(const struct file *file, struct rm_array *image) {
    size_t bits = short_field(file->tiff, TIFFTAG_BITSPERSAMPLE);
    uint16_t format = short_field(file->tiff, TIFFTAG_SAMPLEFORMAT);
    enum rm_dtype dtype = 0;
    while (dtype < RM_BOOL && (sample_formats[dtype] != format || 8 * rm_dtype_size(dtype) != bits))
        dtype++;
    if (dtype == RM_BOOL)
        return rm_fail(file->task, RM_INVALID,
                       "the TIFF has %zu-bit samples of format %u; save it as real numbers or "
                       "integers of 8, 16, 32 or 64 bits",
                       bits, format);
    size_t width = long_field(file->tiff, TIFFTAG_IMAGEWIDTH);
    size_t height = long_field(file->tiff, TIFFTAG_IMAGELENGTH);
    *image = (struct rm_array){dtype, RM_SHAPE(height, width), NULL};
    return rm_array_bytes(image) <= API_MAX_DECODED_BYTES ||
           rm_fail(file->task, RM_TOO_LARGE,
                   "the TIFF has %zu x %zu pixels, past the limit of %zu GiB; split it", width,
                   height, API_MAX_DECODED_BYTES / RM_GIB);
}

/* Strips and tiles alike. The blocks of the first band come first, row by row. */
struct blocks {
    size_t width, height, bytes;
    size_t pixel_bytes;
    uint8_t *decoded;
};

static bool plan_blocks(const struct file *file, const struct rm_array *image,
                        struct blocks *blocks) {
    TIFF *tiff = file->tiff;
    bool tiled = TIFFIsTiled(tiff);
    bool interleaved = short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
    blocks->width = tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : image->shape.size[1];
    blocks->height = tiled ? long_field(tiff, TIFFTAG_TILELENGTH)
                           : RM_MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP), image->shape.size[0]);
    blocks->pixel_bytes = rm_dtype_size(image->dtype) *
                          (interleaved ? short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) : 1);
    blocks->bytes = rm_shape_count(&RM_SHAPE(blocks->height, blocks->width, blocks->pixel_bytes));
    if (!blocks->bytes || blocks->bytes > LARGEST_BLOCK)
        return rm_fail(file->task, RM_INVALID,
                       "the TIFF has blocks of %zu x %zu pixels; save it in tiles of a usual size",
                       blocks->width, blocks->height);
    return (blocks->decoded = rm_alloc(file->task, blocks->bytes, 1)) != NULL;
}

static bool read_block(const struct file *file, const struct blocks *blocks, uint32_t index,
                       size_t rows, const void *blank, size_t sample_bytes) {
    size_t bytes = rows * blocks->width * blocks->pixel_bytes;
    int unlisted = 0;
    if (blank && !TIFFGetStrileByteCountWithErr(file->tiff, index, &unlisted) && !unlisted) {
        for (size_t at = 0; at < bytes; at += blocks->pixel_bytes)
            memcpy(blocks->decoded + at, blank, sample_bytes);
        return true;
    }
    tmsize_t got = (TIFFIsTiled(file->tiff) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
        file->tiff, index, blocks->decoded, (tmsize_t)blocks->bytes);
    return got >= (tmsize_t)bytes || complain(file);
}

static void copy_samples(uint8_t *to, const uint8_t *from, size_t count, size_t size, size_t step) {
    if (step == size)
        memcpy(to, from, count * size);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * size, from + i * step, size);
}

static bool read_pixels(const struct file *file, const void *blank, struct rm_array *image) {
    size_t height = image->shape.size[0], width = image->shape.size[1];
    size_t size = rm_dtype_size(image->dtype);
    struct blocks blocks;
    if (!plan_blocks(file, image, &blocks))
        return false;
    uint8_t *pixels = image->data = rm_alloc(file->task, height * width, size);
    uint32_t index = 0;
    for (size_t top = 0; pixels && top < height; top += blocks.height) {
        size_t rows = RM_MIN(blocks.height, height - top);
        for (size_t left = 0; left < width; left += blocks.width) {
            if (!read_block(file, &blocks, index++, rows, blank, size))
                return false;
            for (size_t row = 0; row < rows; row++)
                copy_samples(pixels + ((top + row) * width + left) * size,
                             blocks.decoded + row * blocks.width * blocks.pixel_bytes,
                             RM_MIN(blocks.width, width - left), size, blocks.pixel_bytes);
        }
        rm_shed(pixels + top * width * size, rows * width * size);
    }
    rm_free(file->task, blocks.decoded);
    return pixels != NULL;
}

bool tiff_read_sparse(struct rm_task *task, struct rm_bytes bytes, const void *blank,
                      struct rm_array *image) {
    struct file file = {.task = task, .data = (uint8_t *)bytes.data, .size = bytes.size};
    if (!open_file(&file, "rm"))
        return false;
    bool done = read_shape(&file, image) && read_pixels(&file, blank, image);
    TIFFClose(file.tiff);
    return done;
}

bool tiff_read(struct rm_task *task, struct rm_bytes bytes, struct rm_array *image) {
    return tiff_read_sparse(task, bytes, NULL, image);
}

static TIFFDataType tag_type(enum rm_dtype dtype) {
    return dtype == RM_FLOAT64 ? TIFF_DOUBLE : dtype == RM_UINT16 ? TIFF_SHORT : TIFF_ASCII;
}

/* libtiff hands over a tag that it does not know as a 32-bit count and a pointer. */
static bool read_tag(const struct file *file, struct tiff_tag *tag) {
    const TIFFField *field = TIFFFindField(file->tiff, tag->id, tag_type(tag->dtype));
    uint32_t count = 0;
    const void *values = NULL;
    tag->count = 0;
    if (!field || !TIFFFieldPassCount(field) || TIFFFieldReadCount(field) != TIFF_VARIABLE2 ||
        !TIFFGetField(file->tiff, tag->id, &count, &values) || !values)
        return true;
    void *copy = rm_alloc_zeroed(file->task, (size_t)count + 1, rm_dtype_size(tag->dtype));
    if (!copy)
        return false;
    tag->values = memcpy(copy, values, count * rm_dtype_size(tag->dtype));
    tag->count = count;
    return true;
}

bool tiff_read_tags(struct rm_task *task, struct rm_bytes bytes, struct rm_array *image,
                    struct tiff_tag *tags, size_t tag_count) {
    struct file file = {.task = task, .data = (uint8_t *)bytes.data, .size = bytes.size};
    if (!open_file(&file, "rm"))
        return false;
    bool done = read_shape(&file, image);
    for (size_t i = 0; done && i < tag_count; i++)
        done = read_tag(&file, &tags[i]);
    TIFFClose(file.tiff);
    return done;
}

static bool write_tag(TIFF *tiff, const struct tiff_tag *tag) {
    TIFFFieldInfo field = {.field_tag = tag->id,
                           .field_readcount = TIFF_VARIABLE2,
                           .field_writecount = TIFF_VARIABLE2,
                           .field_type = tag_type(tag->dtype),
                           .field_bit = FIELD_CUSTOM,
                           .field_oktochange = true,
                           .field_passcount = true,
                           .field_name = "private"};
    return !tag->count || (TIFFMergeFieldInfo(tiff, &field, 1) == 0 &&
                           TIFFSetField(tiff, tag->id, (uint32_t)tag->count, tag->values));
}

static bool write_bands(const struct file *file, const struct api_array *bands, size_t count,
                        enum rm_dtype dtype) {
    TIFF *tiff = file->tiff;
    size_t height = bands->values.shape.size[0], width = bands->values.shape.size[1];
    size_t row_bytes = width * rm_dtype_size(dtype), rows = RM_MAX(1, STRIP_BYTES / row_bytes);
    uint16_t *unspecified = rm_alloc_zeroed(file->task, count, sizeof *unspecified);
    bool done =
        unspecified && TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)width) &&
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)height) &&
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)rm_dtype_size(dtype)) &&
        TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, sample_formats[dtype]) &&
        TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)count) &&
        (count == 1 || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, (int)count - 1, unspecified)) &&
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
        TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                     count == 1 ? PLANARCONFIG_CONTIG : PLANARCONFIG_SEPARATE) &&
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)rows);
    uint32_t strip = 0;
    for (size_t band = 0; done && band < count; band++) {
        const struct rm_array *values = &bands[band].values;
        const void *data =
            values->dtype == dtype ? values->data : rm_array_floats(file->task, values);
        for (size_t top = 0; data && done && top < height; top += rows) {
            uint8_t *from = (uint8_t *)data + top * row_bytes;
            size_t bytes = RM_MIN(rows, height - top) * row_bytes;
            done = TIFFWriteEncodedStrip(tiff, strip++, from, (tmsize_t)bytes) >= 0;
            rm_shed(from, bytes);
            rm_shed(file->data + file->size - RM_MIN(bytes, file->size), bytes);
        }
        if (data != values->data)
            rm_free(file->task, data);
    }
    return done && rm_ok(file->task);
}

/* The sample type that holds all the bands, which must be images of one size. */
static bool common_type(struct rm_task *task, const struct api_array *bands, size_t count,
                        enum rm_dtype *dtype) {
    if (!count || count > UINT16_MAX)
        return rm_fail_param(task, "format", "a TIFF holds 1 to 65535 images, not %zu", count);
    const size_t *first = bands->values.shape.size;
    *dtype = bands->values.dtype;
    for (size_t i = 0; i < count; i++) {
        const struct rm_shape *shape = &bands[i].values.shape;
        if (shape->rank != 2 || !rm_shape_count(shape) || shape->size[0] != first[0] ||
            shape->size[1] != first[1])
            return rm_fail_param(task, "format",
                                 "a TIFF holds images of one size, but '%s' is %s; ask for "
                                 "other outputs, or for safetensors",
                                 bands[i].name, rm_shape_text(task, shape));
        if (bands[i].values.dtype != *dtype)
            *dtype = RM_FLOAT32;
    }
    return true;
}

bool tiff_write_tagged(struct rm_task *task, const struct api_array *bands, size_t count,
                       const struct tiff_tag *tags, size_t tag_count, struct api_pieces *out) {
    enum rm_dtype dtype;
    if (!common_type(task, bands, count, &dtype))
        return false;
    size_t pixel_bytes = count * rm_shape_count(&bands->values.shape) * rm_dtype_size(dtype);
    /* The directory takes 16 bytes a strip, and strips are at least half of STRIP_BYTES. */
    struct file file = {.task = task,
                        .capacity = pixel_bytes + pixel_bytes / 4096 + 64 * count + 2048};
    for (size_t i = 0; i < tag_count; i++)
        file.capacity += 32 + tags[i].count * rm_dtype_size(tags[i].dtype);
    file.data = rm_alloc(task, file.capacity, 1);
    if (!file.data || !open_file(&file, file.capacity > UINT32_MAX ? "wl8" : "wl"))
        return false;
    bool done = true;
    for (size_t i = 0; done && i < tag_count; i++)
        done = write_tag(file.tiff, &tags[i]);
    done = done && write_bands(&file, bands, count, dtype) && TIFFWriteDirectory(file.tiff);
    TIFFClose(file.tiff);
    return done ? api_pieces_add(task, out, file.data, file.size) : complain(&file);
}

bool tiff_write(struct rm_task *task, const struct api_array *bands, size_t count,
                struct api_pieces *out) {
    return tiff_write_tagged(task, bands, count, NULL, 0, out);
}
