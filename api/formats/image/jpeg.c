#include "api/formats/bytes/reader.h"
#include "api/formats/image/image.h"

#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

enum { MOST_SCANS = 100 }; /* each scan of a progressive file is a pass over the whole picture */
#define MOST_COEFFICIENT_BYTES (512 * RM_MIB) /* which libjpeg holds for a progressive file */

struct jpeg_reading {
    struct jpeg_decompress_struct decoder; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct rm_task *task;
    const char *what;
};

/* One bare lidar scan in 16 million starts with the three bytes of the signature. So unless the
 * fourth makes an absurd float, the first segment must end where another begins. */
static bool detect(struct rm_bytes bytes) {
    if (bytes.size < 4 || !bytes_start_with(bytes, "\xFF\xD8\xFF", 3))
        return false;
    if (bytes.data[3] >= 0xDB)
        return true;
    size_t next = bytes.size < 6 ? SIZE_MAX : 4 + ((size_t)bytes.data[4] << 8 | bytes.data[5]);
    return bytes.data[3] >= 0xC0 && next < bytes.size && bytes.data[next] == 0xFF;
}

static void on_error(j_common_ptr decoder) {
    struct jpeg_reading *reading = (struct jpeg_reading *)decoder;
    char message[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, message);
    if (decoder->err->msg_code == JERR_NO_BACKING_STORE)
        rm_fail(reading->task, RM_TOO_LARGE,
                "%s is a progressive JPEG past the limit of %zu MiB to decode; save it as baseline",
                reading->what, MOST_COEFFICIENT_BYTES / RM_MIB);
    rm_fail(reading->task, decoder->err->msg_code == JERR_OUT_OF_MEMORY ? RM_FULL : RM_INVALID,
            "cannot read %s as a JPEG: %s", reading->what, message);
    longjmp(reading->escape, 1);
}

/* libjpeg only warns of lost pixels, and paints them grey. */
static void on_message(j_common_ptr decoder, int level) {
    int code = decoder->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(decoder);
}

static void on_progress(j_common_ptr decoder) {
    struct jpeg_reading *reading = (struct jpeg_reading *)decoder;
    if (reading->decoder.input_scan_number <= MOST_SCANS)
        return;
    rm_fail(reading->task, RM_TOO_LARGE, "%s has more than %d JPEG scans; save it again",
            reading->what, MOST_SCANS);
    longjmp(reading->escape, 1);
}

/* CMYK is stored as Adobe does it, with 255 for no ink. Its colour profile is not applied. */
static void mix_inks(const uint8_t *inks, size_t count, uint8_t *rgb) {
    for (size_t i = 0; i < 3 * count; i++)
        rgb[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
}

static bool decode_jpeg(struct jpeg_reading *reading, struct rm_bytes bytes, bool with_pixels,
                        struct image *image) {
    struct jpeg_decompress_struct *decoder = &reading->decoder;
    if (setjmp(reading->escape))
        return false;
    jpeg_create_decompress(decoder);
    decoder->progress = &reading->progress;
    decoder->mem->max_memory_to_use = MOST_COEFFICIENT_BYTES;
    jpeg_mem_src(decoder, bytes.data, bytes.size);
    if (image->use == IMAGE_GREY)
        jpeg_save_markers(decoder, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(decoder, TRUE);
    for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker; marker = marker->next)
        if (bytes_start_with((struct rm_bytes){marker->data, marker->data_length}, "Exif\0", 6))
            image->orientation =
                exif_orientation((struct rm_bytes){marker->data + 6, marker->data_length - 6});
    bool is_grey = decoder->num_components == 1;
    image->width = decoder->image_width;
    image->height = decoder->image_height;
    image->channels = is_grey ? 1 : 3;
    image->dtype = RM_UINT8;
    image->is_lossy = true;
    if (RM_MAX(image->width, image->height) > API_MAX_IMAGE_SIDE)
        return rm_fail(reading->task, RM_TOO_LARGE,
                       "%s is %zu x %zu, past the limit of %d pixels a side", image->what,
                       image->width, image->height, API_MAX_IMAGE_SIDE);
    if (!with_pixels)
        return true;
    size_t pitch = image->width * image->channels;
    if (!(image->pixels = rm_alloc(reading->task, image->height, pitch)))
        return false;
    bool has_inks = decoder->num_components == 4;
    JSAMPROW inks = has_inks ? rm_alloc(reading->task, image->width, 4) : NULL;
    if (!rm_ok(reading->task))
        return false;
    decoder->out_color_space = is_grey ? JCS_GRAYSCALE : has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < image->height) {
        JSAMPROW row = (uint8_t *)image->pixels + decoder->output_scanline * pitch;
        jpeg_read_scanlines(decoder, has_inks ? &inks : &row, 1);
        if (has_inks)
            mix_inks(inks, image->width, row);
    }
    return true;
}

static bool read_jpeg(struct rm_task *task, struct rm_bytes bytes, bool with_pixels,
                      struct image *image) {
    struct jpeg_reading reading = {
        .progress.progress_monitor = on_progress, .task = task, .what = image->what};
    reading.decoder.err = jpeg_std_error(&reading.errors);
    reading.errors.error_exit = on_error;
    reading.errors.emit_message = on_message;
    bool done = decode_jpeg(&reading, bytes, with_pixels, image);
    jpeg_destroy_decompress(&reading.decoder);
    return done;
}

const struct file_format jpeg_format = {"JPEG", detect, .read_image = read_jpeg};
