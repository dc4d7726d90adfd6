#ifndef TESTS_STORE_FIXTURE_H
#define TESTS_STORE_FIXTURE_H

#include "server/store/store.h"
#include "tests/unit/support.h"

enum backend { EMBEDDED, NATS, BACKENDS };

/* Adds a test that runs once for each back end, which is its `_i`. */
#define add_for_backends(tests, test) tcase_add_loop_test(tests, test, 0, BACKENDS)

/* An empty folder, removed at exit. The name lasts until the next call. */
const char *fresh_folder(void);
/* An empty store. It is closed by the next of these calls, or at exit. RAYMILL_TEST_NATS gives the
 * address of a NATS cluster to use in place of a lone server. */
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
