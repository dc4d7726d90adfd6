/* Cores share a picture's bands of rows. Each band is deflated on its own into an IDAT chunk, and
 * together they are one zlib stream. The bytes do not depend on the number of cores. */
#include "api/formats/image/png.h"

#include "api/formats/bytes/deflate.h"
#include "compute/runtime/cores.h"

#include <libdeflate.h>
#include <string.h>
#include <zlib.h>

#define BAND_BYTES ((size_t)64 << 10)

enum { WORD = 4, CHUNK_HEAD = 2 * WORD, CHUNK_FRAME = 3 * WORD };
enum { GREY = 0, RGB = 2, RGBA = 6 }; /* PNG's colour types */
enum { FILTER_UP = 2, ZLIB_FRAME = 6 };

struct band {
    struct rm_bytes chunk;
    size_t filtered_size;
    uint32_t checksum; /* Adler-32 of the filtered rows */
};

struct picture {
    const uint8_t *pixels;
    bool is_16_bit;
    size_t height, pitch, band_rows, band_count;
    struct band *bands;
    uint8_t *slots; /* room for each band's chunk */
    size_t slot_bytes;
};

static void put_word(uint8_t *at, size_t value) {
    memcpy(at, &(uint32_t){__builtin_bswap32((uint32_t)value)}, WORD);
}

/* Puts the length, type and checksum round the `size` bytes that lie CHUNK_HEAD into `chunk`. */
static struct rm_bytes frame_chunk(uint8_t *chunk, const char type[WORD], size_t size) {
    put_word(chunk, size);
    memcpy(chunk + WORD, type, WORD);
    put_word(chunk + CHUNK_HEAD + size, libdeflate_crc32(0, chunk + WORD, WORD + size));
    return (struct rm_bytes){chunk, CHUNK_FRAME + size};
}

static bool add_chunk(struct rm_task *task, const char type[WORD], const void *data, size_t size,
                      struct api_pieces *out) {
    uint8_t *chunk = rm_alloc(task, CHUNK_FRAME + size, 1);
    if (!chunk)
        return false;
    memcpy(chunk + CHUNK_HEAD, data, size);
    return api_pieces_add(task, out, chunk, frame_chunk(chunk, type, size).size);
}

/* Each byte less the one above it, with 16-bit samples turned big-endian. */
static void filter_row(const struct picture *picture, size_t y, uint8_t *out) {
    typedef uint8_t bytes __attribute__((vector_size(16)));
    typedef uint16_t words __attribute__((vector_size(16)));
    const size_t pitch = picture->pitch, swap = picture->is_16_bit;
    const uint8_t *row = picture->pixels + y * pitch, *above = y ? row - pitch : row;
    *out++ = FILTER_UP;
    size_t x = 0;
    for (; y && x + sizeof(bytes) <= pitch; x += sizeof(bytes)) {
        bytes here, up;
        memcpy(&here, row + x, sizeof here);
        memcpy(&up, above + x, sizeof up);
        words step = (words)(here - up);
        step = swap ? step << 8 | step >> 8 : step;
        memcpy(out + x, &step, sizeof step);
    }
    for (; x < pitch; x++)
        out[x ^ swap] = (uint8_t)(row[x] - (y ? above[x] : 0));
}

static bool encode_band(void *context, size_t index, void *scratch) {
    const struct picture *picture = context;
    size_t top = index * picture->band_rows;
    size_t rows = RM_MIN(picture->band_rows, picture->height - top);
    uint8_t *filtered = (uint8_t *)scratch + deflate_scratch_bytes();
    for (size_t y = 0; y < rows; y++)
        filter_row(picture, top + y, filtered + y * (1 + picture->pitch));
    struct rm_bytes plain = {filtered, rows * (1 + picture->pitch)};
    uint8_t *slot = picture->slots + index * picture->slot_bytes;
    size_t lead = index ? 0 : sizeof DEFLATE_ZLIB_HEADER - 1;
    memcpy(slot + CHUNK_HEAD, DEFLATE_ZLIB_HEADER, lead);
    size_t size =
        deflate_bytes(plain, index + 1 < picture->band_count ? DEFLATE_PART : DEFLATE_LAST_PART,
                      scratch, slot + CHUNK_HEAD + lead);
    picture->bands[index] = (struct band){frame_chunk(slot, "IDAT", lead + size), plain.size,
                                          libdeflate_adler32(1, plain.data, plain.size)};
    rm_release_pages(picture->pixels + top * picture->pitch, rows * picture->pitch);
    rm_release_pages(slot, picture->slot_bytes);
    return size > 0;
}

/* The stream's checksum goes in the last band's chunk: libspng would not read a further one. */
static bool join_bands(struct rm_task *task, const struct picture *picture,
                       struct api_pieces *out) {
    const struct band *last = &picture->bands[picture->band_count - 1];
    uLong checksum = 1;
    for (const struct band *band = picture->bands; band <= last; band++) {
        checksum = adler32_combine(checksum, band->checksum, (z_off_t)band->filtered_size);
        if (band < last)
            api_pieces_add(task, out, band->chunk.data, band->chunk.size);
    }
    uint8_t *chunk = (uint8_t *)last->chunk.data;
    size_t size = last->chunk.size - CHUNK_FRAME;
    put_word(chunk + CHUNK_HEAD + size, checksum);
    return api_pieces_add(task, out, chunk, frame_chunk(chunk, "IDAT", size + WORD).size);
}

static bool add_pixels(struct rm_task *task, const struct rm_array *image, struct api_pieces *out) {
    struct picture picture = {image->data, image->dtype == RM_UINT16,
                              .height = image->shape.size[0]};
    picture.pitch = rm_array_bytes(image) / picture.height;
    picture.band_rows = RM_MIN(BAND_BYTES / picture.pitch + 1, picture.height);
    picture.band_count = (picture.height + picture.band_rows - 1) / picture.band_rows;
    size_t band_bytes = picture.band_rows * (1 + picture.pitch);
    picture.slot_bytes = CHUNK_FRAME + ZLIB_FRAME + deflate_bound(band_bytes);
    picture.bands = rm_alloc(task, picture.band_count, sizeof *picture.bands);
    if (!(picture.slots = rm_alloc(task, picture.band_count, picture.slot_bytes)))
        return false;
    if (!rm_share_items(picture.band_count, deflate_scratch_bytes() + band_bytes, encode_band,
                        &picture))
        return rm_fail(task, RM_FULL, "the server is out of memory for a PNG");
    return join_bands(task, &picture, out);
}

static bool add_summary(struct rm_task *task, const char *json, struct api_pieces *out) {
    /* The keyword's end, then: not compressed, no language and no translation. */
    static const char head[] = "Raymill-Summary\0\0\0\0";
    size_t size = sizeof head + strlen(json);
    char *text = rm_alloc(task, size + 1, 1);
    if (text)
        stpcpy(mempcpy(text, head, sizeof head), json);
    return text && add_chunk(task, "iTXt", text, size, out);
}

bool png_write(struct rm_task *task, const struct rm_array *image, const char *summary,
               struct api_pieces *out) {
    const struct rm_shape *shape = &image->shape;
    bool colour = shape->rank == 3 && (shape->size[2] == 3 || shape->size[2] == 4);
    if ((image->dtype != RM_UINT8 && image->dtype != RM_UINT16) || (shape->rank != 2 && !colour) ||
        rm_shape_count(shape) == 0 || shape->size[0] > INT32_MAX ||
        rm_array_bytes(image) / shape->size[0] >= RM_GIB)
        return rm_fail_param(task, "format", "a PNG cannot hold %s %s; use safetensors or npy",
                             rm_shape_text(task, shape), rm_dtype_name(image->dtype));
    uint8_t header[13] = {[8] = (uint8_t)(8 * rm_dtype_size(image->dtype)),
                          [9] = !colour               ? GREY
                                : shape->size[2] == 3 ? RGB
                                                      : RGBA};
    put_word(header, shape->size[1]);
    put_word(header + WORD, shape->size[0]);
    return api_pieces_add(task, out, PNG_SIGNATURE, sizeof PNG_SIGNATURE - 1) &&
           add_chunk(task, "IHDR", header, sizeof header, out) && add_pixels(task, image, out) &&
           (!summary || add_summary(task, summary, out)) && add_chunk(task, "IEND", "", 0, out);
}
