#ifndef TESTS_STORE_FIXTURE_H
#define TESTS_STORE_FIXTURE_H

#include "server/store/store.h"
#include "tests/unit/support.h"

enum backend { EMBEDDED, BACKENDS };

/* Adds a test that runs once for each back end, which is its `_i`. */
#define add_for_backends(tests, test) tcase_add_loop_test(tests, test, 0, BACKENDS)

/* An empty store, in a new folder. It is closed by the next of these calls, or at exit. */
struct store *fresh_store(enum backend backend);
/* The same store, as a restarted server finds it. */
struct store *reopened_store(void);
void close_store(void);
const char *store_folder(void);
const char *store_url(void);

/* Seeded bytes, in three uneven pieces. */
const struct api_pieces *sample(struct rm_task *task, uint64_t seed, size_t size);
bool is_sample(struct rm_bytes bytes, uint64_t seed, size_t size);
struct rm_bytes text_bytes(const char *text);
/* The keys, joined by spaces. */
const char *joined(struct rm_task *task, struct store_keys keys);

#endif
