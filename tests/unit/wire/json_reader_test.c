#include "api/formats/bytes/json_reader.h"
#include "tests/reference/random.h"
#include "tests/unit/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* On a copy without a NUL, so that a sanitizer sees a read past the end. */
static bool assert_as_jansson(const char *text, size_t size) {
    char *copy = memcpy(malloc(size + !size), text, size);
    json_error_t error;
    json_t *values[] = {
        json_read(copy, size, &error),
        json_loadb(copy, size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES,
                   NULL)};
    char *read = json_dumps(values[0], JSON_ENCODE_ANY);
    char *wanted = json_dumps(values[1], JSON_ENCODE_ANY);
    bool is_valid = wanted;
    if (is_valid ? !read || strcmp(read, wanted) != 0 : read || !*error.text)
        ck_abort_msg("%.*s was read as %s", (int)size, text, read ? read : "nothing");
    free(read);
    free(wanted);
    json_decref(values[0]);
    json_decref(values[1]);
    free(copy);
    return is_valid;
}

START_TEST(numbers_have_the_same_bits) {
    struct random random = random_seeded(1);
    for (int i = 0; i < 20000; i++) {
        char text[128];
        double real = pow(10, random_between(&random, -8, 20)) * random_between(&random, -1, 1);
        ck_assert(
            assert_as_jansson(text, (size_t)sprintf(text, i % 4 ? "%.*f" : "%.*e", i % 19, real)));
    }
}

START_TEST(damaged_text_has_the_same_fate) {
    static const char sound[] = " {\"a\":[0,-0,1.50,-2e+3,1e308,true,false,null,[]],\r\n\t\"b\" : "
                                "{\"c\":\"x y\",\"\":{}}, \"c\":\"\"}";
    static const char likely[] = "\0\"\\,:[]{}0129.-+eEab \x7f\xc3";
    ck_assert(assert_as_jansson(sound, strlen(sound)));
    size_t valid = 0;
    for (size_t at = 0; at < strlen(sound); at++) {
        ck_assert(!assert_as_jansson(sound, at));
        for (size_t i = 0; i < sizeof likely - 1; i++) {
            char text[sizeof sound];
            memcpy(text, sound, sizeof sound);
            text[at] = likely[i];
            valid += assert_as_jansson(text, strlen(sound));
        }
    }
    ck_assert_uint_gt(valid, 100);
}

TEST_CASE(json_reader) {
    tcase_add_test(tests, numbers_have_the_same_bits);
    tcase_add_test(tests, damaged_text_has_the_same_fate);
}
