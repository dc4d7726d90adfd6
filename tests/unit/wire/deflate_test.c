#include "api/formats/bytes/deflate.h"
#include "tests/reference/random.h"
#include "tests/unit/wire/samples.h"

#include <string.h>
#include <zlib.h>

enum { TILE_BYTES = 256 * 256 * 4 };

/* Returns the size as a share of the plain one. zlib checks the stream and its checksum. */
static double round_trip(const void *plain, size_t size) {
    struct rm_task *task = test_host_task();
    uint8_t *packed = rm_alloc(task, deflate_bound(size), 1), *back = rm_alloc(task, size, 1);
    uint8_t *first = rm_alloc(task, deflate_bound(size), 1);
    size_t packed_size = 0;
    /* A reader may join ranges of two answers, so what the scratch held must not matter. Small
     * words look like settings, which random ones seldom do. */
    size_t words = deflate_scratch_bytes() / sizeof(uint16_t);
    for (int pass = 0; pass < 3; pass++) {
        uint16_t *scratch = random_array(task, RM_UINT8, RM_SHAPE(deflate_scratch_bytes())).data;
        for (size_t i = 0; pass < 2 && i < words; i++)
            scratch[i] = (uint16_t)pass;
        packed_size = deflate_bytes((struct rm_bytes){plain, size}, DEFLATE_ZLIB, scratch,
                                    pass ? packed : first);
        ck_assert(!pass || !memcmp(first, packed, packed_size));
    }
    uLong back_size = size, taken = packed_size;
    ck_assert_int_eq(uncompress2(back, &back_size, packed, &taken), Z_OK);
    ck_assert(back_size == size && taken == packed_size && packed_size <= deflate_bound(size));
    ck_assert(!memcmp(back, plain, size));
    return (double)packed_size / (double)size;
}

START_TEST(noise_and_repeats_both_shrink) {
    struct random random = random_seeded(1);
    float *heights = rm_alloc(test_host_task(), TILE_BYTES, 1);
    for (size_t i = 0; i < TILE_BYTES / 4; i++)
        heights[i] = (float)random_between(&random, 40, 42);
    for (size_t cut = 0; cut < 12; cut++)
        ck_assert_double_lt(round_trip(heights, TILE_BYTES - cut), 0.87);
    for (size_t i = 0; i < TILE_BYTES / 4; i++)
        heights[i] = i % 256 < 128 ? NAN : heights[i];
    ck_assert_double_lt(round_trip(heights, TILE_BYTES), 0.45);
}

/* The second has bytes that its samples lack, whose codes are the longest. */
START_TEST(what_cannot_shrink_stays_within_the_bound) {
    struct random random = random_seeded(2);
    uint8_t *bytes = rm_alloc(test_host_task(), TILE_BYTES, 1);
    for (size_t i = 0; i < TILE_BYTES; i++)
        bytes[i] = (uint8_t)random_below(&random, 256);
    ck_assert_double_lt(round_trip(bytes, TILE_BYTES), 1.001);
    for (size_t i = 0; i < TILE_BYTES; i++)
        bytes[i] = i % (TILE_BYTES / 3 - 683) < 4096 ? bytes[i] & 127 : bytes[i] | 128;
    ck_assert_double_lt(round_trip(bytes, TILE_BYTES), 1.001);
    round_trip(bytes, 1);
}

TEST_CASE(deflate) {
    tcase_add_test(tests, noise_and_repeats_both_shrink);
    tcase_add_test(tests, what_cannot_shrink_stays_within_the_bound);
}
