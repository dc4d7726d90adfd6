#include "api/formats/array/npy.h"
#include "api/formats/image/png.h"
#include "api/formats/image/png_depth.h"
#include "tests/unit/wire/samples.h"

#include <stdio.h>

#include <jpeglib.h>
#include <spng.h>

static struct rm_bytes png_of(struct rm_task *task, struct rm_array image) {
    struct api_pieces file = {0};
    assert_ok(task, png_write(task, &image, NULL, &file));
    return joined(task, &file);
}

static bool read_photo(struct rm_task *task, struct rm_bytes bytes, struct rm_array *rgb) {
    struct image image;
    if (!read_image(task, bytes, "the photo", IMAGE_PHOTO, &image))
        return false;
    *rgb = image_at(&image, 0);
    return true;
}

START_TEST(png_keeps_grey_and_colour) {
    struct rm_task *task = test_host_task();
    for (int kind = 0; kind < 4; kind++) {
        struct rm_array got, sent = random_array(task, kind & 1 ? RM_UINT16 : RM_UINT8,
                                                 kind & 2 ? RM_SHAPE(5, 7, 3) : RM_SHAPE(13, 31));
        assert_ok(task, read_stored_image(task, png_of(task, sent), &got));
        assert_same_array(&got, &sent);
    }
}

/* Flat runs, ramps and noise, since the compressor has a path for each. */
START_TEST(png_joins_its_bands) {
    struct rm_task *task = test_host_task();
    const struct rm_shape shapes[] = {RM_SHAPE(517, 513), RM_SHAPE(201, 333, 3),
                                      RM_SHAPE(3, 16384, 4), RM_SHAPE(16384, 5)};
    for (size_t kind = 0; kind < 8 * RM_COUNT(shapes); kind++) {
        struct rm_array got,
            sent = random_array(task, kind & 1 ? RM_UINT16 : RM_UINT8, shapes[kind / 8]);
        size_t size = rm_array_bytes(&sent), pattern = kind / 2 % 4;
        for (size_t i = 0; pattern && i < (pattern == 1 ? size : size / 3 * 2); i++)
            ((uint8_t *)sent.data)[i] = pattern == 3 ? (uint8_t)(i / 7) : 0;
        struct rm_bytes file = png_of(task, sent);
        ck_assert_uint_lt(file.size, pattern == 1 ? size / 10 : size + size / 4);
        spng_ctx *reader = spng_ctx_new(0);
        got = (struct rm_array){sent.dtype, sent.shape, rm_alloc(task, size, 1)};
        ck_assert(!spng_set_png_buffer(reader, file.data, file.size) &&
                  !spng_decode_image(reader, got.data, size, SPNG_FMT_PNG, 0) &&
                  !spng_decode_chunks(reader));
        spng_ctx_free(reader);
        assert_same_array(&got, &sent);
    }
}

/* 2 x 1 grey pixels of 16 bits, 0x0102 and 0xFFFE, from another encoder. */
START_TEST(png_samples_are_big_endian) {
    static const char file[] =
        "\x89\x50\x4E\x47\x0D\x0A\x1A\x0A\x00\x00\x00\x0D\x49\x48\x44\x52\x00\x00\x00\x02\x00\x00"
        "\x00\x01\x10\x00\x00\x00\x00\x81\xD9\xFC\x15\x00\x00\x00\x0D\x49\x44\x41\x54\x78\x9C\x63"
        "\x60\x64\xFA\xFF\x0F\x00\x03\x0B\x02\x01\x84\x91\xE8\x13\x00\x00\x00\x00\x49\x45\x4E\x44"
        "\xAE\x42\x60\x82";
    struct rm_task *task = test_host_task();
    struct rm_array got;
    assert_ok(task, read_stored_image(
                        task, (struct rm_bytes){(const uint8_t *)file, sizeof file - 1}, &got));
    assert_same_array(&got,
                      &(struct rm_array){RM_UINT16, RM_SHAPE(1, 2), (uint16_t[]){258, 65534}});
}

START_TEST(png_undoes_each_filter) {
    struct rm_task *task = test_host_task();
    struct rm_array sent = random_array(task, RM_UINT16, RM_SHAPE(9, 37)), got;
    for (size_t i = 0; i < rm_array_bytes(&sent) / 2; i++)
        ((uint8_t *)sent.data)[i] %= 4; /* Paeth's ties */
    spng_ctx *context = spng_ctx_new(SPNG_CTX_ENCODER);
    spng_set_option(context, SPNG_ENCODE_TO_BUFFER, 1);
    spng_set_ihdr(context, &(struct spng_ihdr){37, 9, 16, .interlace_method = _i == 5});
    spng_set_option(context, SPNG_FILTER_CHOICE, SPNG_FILTER_CHOICE_NONE << _i % 5);
    ck_assert(!spng_encode_image(context, sent.data, rm_array_bytes(&sent), SPNG_FMT_PNG,
                                 SPNG_ENCODE_FINALIZE));
    size_t size;
    uint8_t *file = spng_get_png_buffer(context, &size, &(int){0});
    assert_ok(task, read_stored_image(task, (struct rm_bytes){file, size}, &got));
    assert_same_array(&got, &sent);
    ck_assert(png_read_depth(task, (struct rm_bytes){file, size}, &got) == (_i != 5));
    free(file);
    spng_ctx_free(context);
}

START_TEST(png_refuses_damage_and_vast_sizes) {
    struct rm_task *task = test_host_task();
    struct rm_bytes file = png_of(task, random_array(task, RM_UINT16, RM_SHAPE(20, 20)));
    struct rm_array got;
    read_stored_image(task, (struct rm_bytes){file.data, file.size / 2}, &got);
    assert_failed(task, RM_INVALID, "cut short");
    ((uint8_t *)file.data)[file.size / 2] ^= 1;
    read_stored_image(task, file, &got);
    assert_failed(task, RM_INVALID, "damaged");
    read_stored_image(task, png_of(task, random_array(task, RM_UINT8, RM_SHAPE(1, 16385))), &got);
    assert_failed(task, RM_TOO_LARGE, "16385 x 1");
}

START_TEST(photos_become_rgb) {
    struct rm_task *task = test_host_task();
    struct rm_array wanted = {RM_UINT8, RM_SHAPE(1, 2, 3), (uint8_t[]){1, 1, 1, 200, 200, 200}},
                    got;
    struct rm_array deep = {RM_UINT16, RM_SHAPE(1, 2), (uint16_t[]){257, 200 * 257}};
    struct rm_array rgba = {RM_UINT8, RM_SHAPE(1, 2, 4), (uint8_t[]){1, 1, 1, 9, 200, 200, 200, 9}};
    struct api_pieces npy = {0};
    npy_write(task, &rgba, &npy);
    const struct rm_bytes files[] = {png_of(task, deep), png_of(task, rgba), joined(task, &npy)};
    for (size_t i = 0; i < RM_COUNT(files); i++) {
        assert_ok(task, read_photo(task, files[i], &got));
        assert_same_array(&got, &wanted);
        struct image header;
        assert_ok(task, read_image_header(task, files[i], "the photo", IMAGE_PHOTO, &header));
        ck_assert(!header.is_read && header.height == 1 && header.width == 2);
    }
    read_photo(task, (struct rm_bytes){(const uint8_t *)"GIF89a", 6}, &got);
    assert_failed(task, RM_UNKNOWN_FORMAT, "the photo is not DICOM, JPEG, npy");
}

/* 40 x 24 pixels of one colour. The caller frees it. */
static struct rm_bytes jpeg_of(const uint8_t colour[3]) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    uint8_t *file = NULL, row[40 * 3];
    unsigned long size = 0;
    for (size_t i = 0; i < sizeof row; i++)
        row[i] = colour[i % 3];
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &file, &size);
    encoder.image_width = 40;
    encoder.image_height = 24;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    while (encoder.next_scanline < encoder.image_height)
        jpeg_write_scanlines(&encoder, (JSAMPROW[]){row}, 1);
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    return (struct rm_bytes){file, size};
}

START_TEST(jpeg_is_read_whole_or_refused) {
    struct rm_task *task = test_host_task();
    const uint8_t colour[3] = {220, 120, 20};
    struct rm_bytes file = jpeg_of(colour);
    struct rm_array got;
    assert_ok(task, read_photo(task, file, &got));
    ck_assert(got.shape.size[0] == 24 && got.shape.size[1] == 40);
    for (size_t i = 0; i < rm_array_bytes(&got); i++)
        ck_assert_int_le(abs(((uint8_t *)got.data)[i] - colour[i % 3]), 3);
    read_photo(task, (struct rm_bytes){file.data, file.size - 12}, &got);
    assert_failed(task, RM_INVALID, "Premature end");
    free((void *)file.data);
}

TEST_CASE(pictures) {
    tcase_add_test(tests, png_keeps_grey_and_colour);
    tcase_add_test(tests, png_joins_its_bands);
    tcase_add_test(tests, png_samples_are_big_endian);
    tcase_add_loop_test(tests, png_undoes_each_filter, 0, 6);
    tcase_add_test(tests, png_refuses_damage_and_vast_sizes);
    tcase_add_test(tests, photos_become_rgb);
    tcase_add_test(tests, jpeg_is_read_whole_or_refused);
}
