/* Remembers the known-answer tests that passed, as empty files in the user's cache folder. A
 * failure is not kept, so that a mended driver is noticed at the next start. */
#ifndef SERVER_TEST_CACHE_H
#define SERVER_TEST_CACHE_H

#include <stdbool.h>
#include <stdint.h>

/* `fingerprint` is rm_device_fingerprint's. */
bool test_cache_has(uint64_t fingerprint, const char *job);
void test_cache_set(uint64_t fingerprint, const char *job, bool passed);

#endif
