/* Cores share a level's tiles. The one that encodes a tile also halves it into the next level. */
#include "api/formats/geo/cog_tiles.h"

#include "api/formats/bytes/deflate.h"
#include "api/formats/image/tiff_file.h"
#include "compute/runtime/cores.h"

#include <math.h>
#include <string.h>
#include <zstd.h>

#define TILE_SIDE 256
#define TILE_GRAIN 16     /* TIFF's rule for a tile's sides */
#define LARGEST_PLAIN 512 /* the side up to which an image has no overviews */
#define BATCH_TILES 256   /* between two looks for a cancellation */
#define ZSTD_LEVEL 1

struct batch {
    const struct cog_pyramid *pyramid;
    const struct cog_options *options;
    const struct cog_level *level;
    const struct rm_array *images, *halves; /* a band each; `halves` is NULL at the last level */
    uint8_t *slots;                         /* of each tile from `first` on */
    size_t slot_bytes, first;
};

struct window {
    size_t band, x, y, width, height;
};

static struct window window_of(const struct batch *batch, size_t tile) {
    const struct cog_level *level = batch->level;
    size_t width = batch->pyramid->tile_width, height = batch->pyramid->tile_height;
    size_t in_band = level->tile_count / batch->pyramid->bands;
    size_t columns = (level->width + width - 1) / width;
    size_t x = tile % in_band % columns * width, y = tile % in_band / columns * height;
    return (struct window){tile / in_band, x, y, RM_MIN(width, level->width - x),
                           RM_MIN(height, level->height - y)};
}

/* Copies a window into a tile, in the file's type, with zeros beyond the image. */
static void gather(const struct batch *batch, struct window window, uint8_t *tile) {
    const struct cog_pyramid *pyramid = batch->pyramid;
    const struct rm_array *image = &batch->images[window.band];
    size_t size = rm_dtype_size(image->dtype), stored = rm_dtype_size(pyramid->dtype);
    size_t row_bytes = pyramid->tile_width * stored;
    if (window.width < pyramid->tile_width || window.height < pyramid->tile_height)
        memset(tile, 0, row_bytes * pyramid->tile_height);
    for (size_t y = 0; y < window.height; y++, tile += row_bytes) {
        const uint8_t *from =
            (const uint8_t *)image->data + ((window.y + y) * batch->level->width + window.x) * size;
        if (image->dtype == pyramid->dtype)
            memcpy(tile, from, window.width * size);
        else
            rm_to_floats(image->dtype, from, window.width, (float *)tile);
    }
}

static inline float sample_at(enum rm_dtype dtype, const void *samples, size_t at) {
    return dtype == RM_FLOAT32  ? ((const float *)samples)[at]
           : dtype == RM_UINT16 ? (float)((const uint16_t *)samples)[at]
           : dtype == RM_UINT8  ? (float)((const uint8_t *)samples)[at]
                                : (float)((const int32_t *)samples)[at];
}

static inline void set_sample(enum rm_dtype dtype, void *samples, size_t at, float value) {
    if (dtype == RM_FLOAT32)
        ((float *)samples)[at] = value;
    else if (dtype == RM_UINT16)
        ((uint16_t *)samples)[at] = (uint16_t)(value + 0.5F);
    else if (dtype == RM_UINT8)
        ((uint8_t *)samples)[at] = (uint8_t)(value + 0.5F);
    else
        ((int32_t *)samples)[at] = (int32_t)lrintf(value);
}

/* Halves two rows of floats as `halve` does, eight at a time, and returns how many it took. */
static size_t halve_floats(const float *top, const float *bottom, size_t width, float nodata,
                           float *out) {
    typedef float floats __attribute__((vector_size(16)));
    typedef int32_t mask __attribute__((vector_size(16)));
    const floats none = {nodata, nodata, nodata, nodata};
    size_t x = 0;
    for (; x + 8 <= width; x += 8) {
        floats sum = {0}, rows[2][2];
        mask known = {0};
        memcpy(rows[0], top + x, sizeof rows[0]);
        memcpy(rows[1], bottom + x, sizeof rows[1]);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            const floats *row = rows[i / 2];
            floats values = i % 2 ? __builtin_shufflevector(row[0], row[1], 1, 3, 5, 7)
                                  : __builtin_shufflevector(row[0], row[1], 0, 2, 4, 6);
            mask counts = (values >= -INFINITY) & (values != none);
            sum += (floats)((mask)values & counts);
            known -= counts;
        }
        mask means = (mask)(sum / __builtin_convertvector(known, floats));
        means = (means & (known > 0)) | ((mask)none & (known == 0));
        memcpy(out + x / 2, &means, sizeof means);
    }
    return x;
}

/* Each pixel of an overview is the mean of those four that have a value. */
static void halve(const struct batch *batch, struct window window, const uint8_t *tile) {
    const enum rm_dtype dtype = batch->pyramid->dtype;
    const struct rm_array *half = &batch->halves[window.band];
    const float nodata = batch->options->has_nodata ? (float)batch->options->nodata : NAN;
    const size_t stride = batch->pyramid->tile_width;
    for (size_t y = 0; y < window.height; y += 2) {
        size_t to = (window.y + y) / 2 * half->shape.size[1] + window.x / 2;
        size_t below = y + 1 < window.height ? stride : 0;
        const float *top = (const float *)tile + y * stride;
        size_t x = dtype == RM_FLOAT32 ? halve_floats(top, top + below, window.width, nodata,
                                                      (float *)half->data + to)
                                       : 0;
        for (to += x / 2; x < window.width; x += 2) {
            size_t at = y * stride + x, beside = x + 1 < window.width;
            const size_t places[4] = {at, at + beside, at + below, at + below + beside};
            float sum = 0, known = 0;
            for (int i = 0; i < 4; i++) {
                float value = sample_at(dtype, tile, places[i]);
                bool counts = !isnan(value) && value != nodata;
                sum += counts ? value : 0;
                known += counts ? 1 : 0;
            }
            set_sample(dtype, half->data, to++, known > 0 ? sum / known : nodata);
        }
    }
}

/* TIFF's predictor 3: a row's bytes by significance, each less the one before. */
static void predict_floats(const uint32_t *restrict row, size_t width, uint8_t *restrict out) {
    for (size_t plane = 0; plane < 4; plane++, out += width) {
        unsigned shift = 24 - 8 * (unsigned)plane;
        out[0] = (uint8_t)((row[0] >> shift) - (plane ? row[width - 1] >> (shift + 8) : 0));
        for (size_t x = 1; x < TILE_GRAIN; x++)
            out[x] = (uint8_t)((row[x] >> shift) - (row[x - 1] >> shift));
        /* Runs of a fixed length, which the compiler vectorises. */
        for (size_t run = TILE_GRAIN; run < width; run += TILE_GRAIN)
            for (size_t x = 0; x < TILE_GRAIN; x++)
                out[run + x] = (uint8_t)((row[run + x] >> shift) - (row[run + x - 1] >> shift));
    }
}

/* Predictor 2: each sample less the one before. */
static void predict_integers(const uint8_t *row, size_t width, size_t size, uint8_t *out) {
    memcpy(out, row, size);
    for (size_t x = 1; size == 1 && x < width; x++)
        out[x] = (uint8_t)(row[x] - row[x - 1]);
    for (size_t x = 1; size == 2 && x < width; x++)
        ((uint16_t *)out)[x] =
            (uint16_t)(((const uint16_t *)row)[x] - ((const uint16_t *)row)[x - 1]);
    for (size_t x = 1; size == 4 && x < width; x++)
        ((uint32_t *)out)[x] = ((const uint32_t *)row)[x] - ((const uint32_t *)row)[x - 1];
}

static size_t tile_bytes(const struct cog_pyramid *pyramid) {
    return pyramid->tile_width * pyramid->tile_height * rm_dtype_size(pyramid->dtype);
}

/* `tile` has room for a second one after it. Returns the size; 0 for want of memory. */
static size_t compress_tile(const struct cog_pyramid *pyramid, uint8_t *tile, void *scratch,
                            uint8_t *out) {
    size_t bytes = tile_bytes(pyramid), size = rm_dtype_size(pyramid->dtype);
    uint8_t *predicted = pyramid->predictor == PREDICTOR_NONE ? tile : tile + bytes;
    for (size_t row = 0; predicted != tile && row < bytes; row += pyramid->tile_width * size)
        if (pyramid->predictor == PREDICTOR_FLOATINGPOINT)
            predict_floats((const uint32_t *)(tile + row), pyramid->tile_width, predicted + row);
        else
            predict_integers(tile + row, pyramid->tile_width, size, predicted + row);
    if (pyramid->compression == COMPRESSION_ADOBE_DEFLATE)
        return deflate_bytes((struct rm_bytes){predicted, bytes}, DEFLATE_ZLIB, scratch, out);
    size = ZSTD_compress(out, ZSTD_compressBound(bytes), predicted, bytes, ZSTD_LEVEL);
    return ZSTD_isError(size) ? 0 : size;
}

static bool encode_tile(void *context, size_t item, void *scratch) {
    const struct batch *batch = context;
    const struct cog_pyramid *pyramid = batch->pyramid;
    uint8_t *tile = (uint8_t *)scratch + deflate_scratch_bytes();
    struct window window = window_of(batch, batch->first + item);
    gather(batch, window, tile);
    if (batch->halves)
        halve(batch, window, tile);
    uint8_t *slot = batch->slots + item * batch->slot_bytes, *content = slot + COG_FRAME_BYTES;
    uint32_t size = (uint32_t)compress_tile(pyramid, tile, scratch, content);
    if (!size)
        return false;
    memcpy(slot, &size, COG_FRAME_BYTES);
    memcpy(content + size, content + size - COG_FRAME_BYTES, COG_FRAME_BYTES);
    batch->level->tiles[batch->first + item] = (struct rm_bytes){slot, size + 2 * COG_FRAME_BYTES};
    return true;
}

static void release_pages(const struct rm_array *images, size_t count) {
    for (size_t i = 0; images && i < count; i++)
        rm_release_pages(images[i].data, rm_array_bytes(&images[i]));
}

static bool encode_level(struct rm_task *task, struct batch *batch) {
    size_t count = batch->level->tile_count, bands = batch->pyramid->bands;
    size_t bytes = tile_bytes(batch->pyramid);
    size_t bound = RM_MAX(deflate_bound(bytes), ZSTD_compressBound(bytes));
    batch->slot_bytes = bound + (size_t)2 * COG_FRAME_BYTES;
    uint8_t *slots = rm_alloc(task, count, batch->slot_bytes);
    for (size_t first = 0; slots && first < count; first += BATCH_TILES) {
        if (first && !rm_may_go_on(task))
            return false;
        size_t tiles = RM_MIN(BATCH_TILES, count - first);
        batch->first = first;
        batch->slots = slots + first * batch->slot_bytes;
        if (!rm_share_items(tiles, deflate_scratch_bytes() + 2 * bytes, encode_tile, batch))
            return rm_fail(task, RM_FULL, "the server is out of memory for compression");
        rm_release_pages(batch->slots, tiles * batch->slot_bytes);
        release_pages(batch->images, bands);
        release_pages(batch->halves, bands);
    }
    return rm_ok(task);
}

static size_t tile_side(size_t image_side) {
    return RM_MIN((image_side + TILE_GRAIN - 1) / TILE_GRAIN * TILE_GRAIN, TILE_SIDE);
}

static bool plan(struct rm_task *task, struct rm_shape shape, struct cog_pyramid *pyramid) {
    size_t width = shape.size[1], height = shape.size[0];
    size_t coarsest = RM_MAX(width, height) > LARGEST_PLAIN ? TILE_SIDE : LARGEST_PLAIN;
    pyramid->tile_width = tile_side(width);
    pyramid->tile_height = tile_side(height);
    for (;; width = (width + 1) / 2, height = (height + 1) / 2) {
        size_t tiles = pyramid->bands * ((width + pyramid->tile_width - 1) / pyramid->tile_width) *
                       ((height + pyramid->tile_height - 1) / pyramid->tile_height);
        pyramid->levels[pyramid->level_count++] = (struct cog_level){
            width, height, tiles, rm_alloc(task, tiles, sizeof(struct rm_bytes))};
        if (RM_MAX(width, height) <= coarsest || pyramid->level_count == COG_MOST_LEVELS)
            return rm_ok(task);
    }
}

static struct rm_array *allocate_images(struct rm_task *task, const struct cog_pyramid *pyramid,
                                        const struct cog_level *level) {
    struct rm_array *images = rm_alloc(task, pyramid->bands, sizeof *images);
    size_t bytes = level->width * level->height * rm_dtype_size(pyramid->dtype);
    uint8_t *samples = rm_alloc(task, pyramid->bands, bytes);
    for (size_t i = 0; images && samples && i < pyramid->bands; i++)
        images[i] = (struct rm_array){pyramid->dtype, RM_SHAPE(level->height, level->width),
                                      samples + i * bytes};
    return samples ? images : NULL;
}

bool cog_encode_tiles(struct rm_task *task, const struct api_array *bands, size_t count,
                      const struct cog_options *options, struct cog_pyramid *pyramid) {
    const bool deflates = options->compression == COG_DEFLATE;
    enum rm_dtype dtype;
    struct rm_array *images = rm_alloc(task, count, sizeof *images);
    if (!tiff_common_type(task, bands, count, &dtype) || !images)
        return false;
    if (dtype != RM_UINT8 && dtype != RM_UINT16 && dtype != RM_INT32)
        dtype = RM_FLOAT32;
    /* Deflate is for every reader, and some, such as tifffile, lack the floats' predictor. */
    *pyramid =
        (struct cog_pyramid){.dtype = dtype,
                             .bands = count,
                             .compression = deflates ? COMPRESSION_ADOBE_DEFLATE : COMPRESSION_ZSTD,
                             .predictor = dtype != RM_FLOAT32 ? PREDICTOR_HORIZONTAL
                                          : deflates          ? PREDICTOR_NONE
                                                              : PREDICTOR_FLOATINGPOINT};
    if (!plan(task, bands->values.shape, pyramid))
        return false;
    for (size_t i = 0; i < count; i++)
        images[i] = bands[i].values;
    for (size_t i = 0; images && i < pyramid->level_count; i++) {
        const struct cog_level *level = &pyramid->levels[i];
        struct rm_array *halves =
            i + 1 < pyramid->level_count ? allocate_images(task, pyramid, level + 1) : NULL;
        struct batch batch = {pyramid, options, level, images, .halves = halves};
        if (!rm_ok(task) || !encode_level(task, &batch))
            return false;
        if (i)
            rm_free(task, images->data);
        images = halves;
    }
    return true;
}
