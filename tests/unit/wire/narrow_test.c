#include "compute/runtime/narrow.h"
#include "tests/unit/support.h"

#include <float.h>
#include <string.h>

static struct rm_image_sink narrowed(struct rm_task *task, const float *values, size_t count,
                                     struct rm_image_sink sink) {
    sink.data = rm_alloc(task, count, rm_dtype_size(sink.dtype));
    rm_read_image(task, rm_upload(task, values, count, sizeof *values), count, &sink, 0);
    assert_ok(task, rm_finish(task));
    return sink;
}

static float *random_values(struct rm_task *task, size_t count, double low, double high) {
    struct random random = random_seeded(3);
    float *values = rm_alloc(task, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_between(&random, low, high);
    return values;
}

START_TEST(uint16_matches_its_twin) {
    static const double ranges[][2] = {{-3, 8}, {-900, -899}, {1e-20, 2e-20}, {-FLT_MAX, FLT_MAX}};
    struct rm_task *task = test_task();
    size_t count = test_small() ? 601 : 70001;
    float *values = random_values(task, count, ranges[_i][0], ranges[_i][1]);
    values[5] = NAN;
    values[6] = INFINITY;
    values[7] = -INFINITY;
    values[0] = (float)ranges[_i][1];
    values[count - 1] = (float)ranges[_i][0];
    struct rm_image_sink sink =
        narrowed(task, values, count, (struct rm_image_sink){.dtype = RM_UINT16});
    ck_assert(sink.offset == values[count - 1]);
    ck_assert(sink.scale == ((double)values[0] - values[count - 1]) / 65534);
    const uint16_t *stored = sink.data;
    ck_assert(stored[5] == RM_UINT16_NODATA && stored[6] == 65534 && stored[7] == 0);
    /* Half a step of rounding, and three float roundings of a number up to 2^16. */
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            worst = fmax(worst, fabs(stored[i] - (values[i] - sink.offset) / sink.scale));
    ck_assert_double_le(worst, 0.5 + 3 * 0x1p-8);
}

START_TEST(uint16_keeps_a_given_range_across_slices) {
    struct rm_task *task = test_task();
    uint16_t stored[6] = {0};
    struct rm_image_sink sink = {.data = stored, .dtype = RM_UINT16};
    rm_image_sink_set_range(&sink, 10, 10 + 65534 / 4.0);
    static const float first[] = {9, 10.25F, 11.1F}, second[] = {20, 1e9F, 10};
    rm_read_image(task, rm_upload(task, first, 3, 4), 3, &sink, 0);
    rm_read_image(task, rm_upload(task, second, 3, 4), 3, &sink, 3);
    assert_ok(task, rm_finish(task));
    ck_assert(!memcmp(stored, (uint16_t[]){0, 1, 4, 40, 65534, 0}, sizeof stored));
}

START_TEST(flat_and_empty_images_get_a_usable_scale) {
    struct rm_task *task = test_task();
    struct rm_image_sink unset = {.dtype = RM_UINT16};
    struct rm_image_sink flat = narrowed(task, (const float[]){2.5F, 2.5F}, 2, unset);
    ck_assert(flat.scale == 1 && flat.offset == 2.5 && ((uint16_t *)flat.data)[1] == 0);
    struct rm_image_sink none = narrowed(task, (const float[]){NAN}, 1, unset);
    ck_assert(none.scale == 1 && none.offset == 0 && *(uint16_t *)none.data == RM_UINT16_NODATA);
}

START_TEST(float16_rounds_to_nearest) {
    struct rm_task *task = test_task();
    size_t count = 301;
    float *values = random_values(task, count, -100, 100);
    values[0] = 1;
    values[1] = NAN;
    const uint16_t *stored =
        narrowed(task, values, count, (struct rm_image_sink){.dtype = RM_FLOAT16}).data;
    ck_assert(stored[0] == 0x3C00 && isnan(rm_dtype_load(RM_FLOAT16, &stored[1])));
    for (size_t i = 2; i < count; i++)
        ck_assert_double_le(fabs(rm_dtype_load(RM_FLOAT16, &stored[i]) - values[i]),
                            fabsf(values[i]) * 0x1p-11);
}

TEST_CASE(narrow) {
    tcase_add_loop_test(tests, uint16_matches_its_twin, 0, 4);
    tcase_add_test(tests, uint16_keeps_a_given_range_across_slices);
    tcase_add_test(tests, flat_and_empty_images_get_a_usable_scale);
    tcase_add_test(tests, float16_rounds_to_nearest);
}
