#include "api/formats/bytes/json_writer.h"
#include "tests/reference/random.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

/* Takes the reference. */
static void assert_as_jansson(json_t *value) {
    size_t size;
    char *text = json_compact_text(value, &size);
    char *wanted = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    ck_assert_str_eq(text, wanted);
    ck_assert_uint_eq(size, strlen(wanted));
    free(text);
    free(wanted);
    json_decref(value);
}

START_TEST(reals_have_the_same_digits) {
    struct random random = random_seeded(1);
    for (int decade = -20; decade <= 20; decade++) {
        double power = pow(10, decade);
        json_t *list =
            json_pack("[fffff]", 0.0, -0.0, power, nextafter(power, 0), nextafter(power, INFINITY));
        for (int i = 0; i < 3000; i++) {
            double real = power * random_between(&random, -10, 10);
            /* Short binary fractions end in 5, so their digits can tie. */
            json_array_append_new(list, json_real(i % 3 == 0   ? real
                                                  : i % 3 == 1 ? (float)real
                                                               : round(real * 64) / 64));
        }
        assert_as_jansson(list);
    }
}

START_TEST(strings_and_nesting_are_the_same) {
    char ascii[128];
    for (size_t i = 0; i < sizeof ascii; i++)
        ascii[i] = (char)i;
    assert_as_jansson(json_pack("{s:s%, s:[{}, [], n, b, b, I, f], s:{s:s}}", "all", ascii,
                                sizeof ascii, "a \"key\"\n", true, false, (json_int_t)INT64_MIN,
                                -2.2250738585072014e-308, "", "µ²", "/\xF0\x9F\x98\x80"));
    assert_as_jansson(json_string(""));
    ck_assert_ptr_null(json_compact_text(NULL, &(size_t){0}));
}

TEST_CASE(json_writer) {
    tcase_add_test(tests, reals_have_the_same_digits);
    tcase_add_test(tests, strings_and_nesting_are_the_same);
}
