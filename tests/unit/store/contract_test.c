/* What store.h promises, on every back end. */
#include "compute/runtime/fault.h"
#include "tests/unit/store/fixture.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* On both sides of each size at which a back end changes its ways. */
static const size_t sizes[] = {0, 1, 4097, 600000, RM_MIB - 4096, RM_MIB + 1, 5 * RM_MIB + 3};

static uint64_t end_of(struct store *store, const char *log) {
    uint64_t end = 99;
    assert_ok(test_host_task(), STORE(store, log_end, test_host_task(), log, &end));
    return end;
}

static struct rm_bytes entry_at(struct store *store, const char *log, uint64_t position) {
    struct rm_bytes entry;
    assert_ok(test_host_task(), STORE(store, log_read, test_host_task(), log, position, &entry));
    return entry;
}

static struct rm_bytes blob_at(struct store *store, const char *key) {
    struct rm_bytes content;
    assert_ok(test_host_task(), STORE(store, blob_get, test_host_task(), key, &content));
    return content;
}

static struct store_record record_at(struct store *store, const char *key) {
    struct store_record record;
    assert_ok(test_host_task(), STORE(store, record_get, test_host_task(), key, &record));
    return record;
}

static uint64_t put_text(struct store *store, const char *key, const char *text, double lifetime,
                         uint64_t version) {
    bool done =
        STORE(store, record_put, test_host_task(), key, text_bytes(text), lifetime, &version);
    return done ? version : 0;
}

START_TEST(logs_keep_entries_of_any_size) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    ck_assert_uint_eq(end_of(store, "a/log"), 0);
    for (size_t i = 0; i < RM_COUNT(sizes); i++)
        assert_ok(task, STORE(store, log_append, task, "a/log", i + 1, sample(task, i, sizes[i])));
    store = reopened_store();
    ck_assert_uint_eq(end_of(store, "a/log"), RM_COUNT(sizes));
    for (size_t i = 0; i < RM_COUNT(sizes); i++)
        ck_assert(is_sample(entry_at(store, "a/log", i + 1), i, sizes[i]));
    ck_assert_ptr_null(entry_at(store, "a/log", 0).data);
    ck_assert_ptr_null(entry_at(store, "a/log", RM_COUNT(sizes) + 1).data);
    ck_assert_ptr_null(blob_at(store, "a/log").data);
}

START_TEST(appends_only_at_the_next_position) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    for (uint64_t position = 1; position <= 3; position++)
        assert_ok(task, STORE(store, log_append, task, "log", position, sample(task, position, 9)));
    assert_ok(task, STORE(store, log_trim, task, "log", 3));
    const uint64_t wrong[] = {0, 1, 2, 3, 5};
    for (size_t i = 0; i < RM_COUNT(wrong); i++) {
        size_t size = wrong[i] == 3 ? 3 * RM_MIB : 9;
        ck_assert(!STORE(store, log_append, task, "log", wrong[i], sample(task, 7, size)));
        assert_failed(task, RM_CONFLICT, "another change came first");
    }
    ck_assert(!STORE(store, log_append, task, "absent", 2, sample(task, 7, 9)));
    assert_failed(task, RM_CONFLICT, "another change came first");
    ck_assert_uint_eq(end_of(store, "log"), 3);
    ck_assert(is_sample(entry_at(store, "log", 3), 3, 9));
}

START_TEST(trims_lists_and_deletes_logs) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    for (uint64_t position = 1; position <= 4; position++) {
        const struct api_pieces *entry = sample(task, position, position % 2 ? 3 * RM_MIB : 50);
        assert_ok(task, STORE(store, log_append, task, "t/b", position, entry));
        assert_ok(task, STORE(store, log_append, task, "t/b/c", position, sample(task, 9, 1)));
    }
    uint64_t bytes;
    assert_ok(task, STORE(store, log_bytes, task, "t/b", 1, &bytes));
    ck_assert_uint_eq(bytes, 3 * RM_MIB + 100);
    assert_ok(task, STORE(store, log_bytes, task, "t/b", 4, &bytes));
    ck_assert_uint_eq(bytes, 0);
    assert_ok(task, STORE(store, log_trim, task, "t/b", 3));
    assert_ok(task, STORE(store, log_trim, task, "t/b", 2));
    ck_assert_ptr_null(entry_at(store, "t/b", 1).data);
    ck_assert_ptr_null(entry_at(store, "t/b", 2).data);
    ck_assert(is_sample(entry_at(store, "t/b", 3), 3, 3 * RM_MIB));
    assert_ok(task, STORE(store, log_append, task, "t/b", 5, sample(task, 5, 5)));
    struct store_keys logs;
    assert_ok(task, STORE(store, log_list, task, &logs));
    ck_assert_str_eq(joined(task, logs), "t/b t/b/c");
    for (int twice = 0; twice < 2; twice++)
        assert_ok(task, STORE(store, log_delete, task, "t/b"));
    assert_ok(task, STORE(store, log_list, task, &logs));
    ck_assert_str_eq(joined(task, logs), "t/b/c");
    ck_assert_uint_eq(end_of(store, "t/b"), 0);
    ck_assert(is_sample(entry_at(store, "t/b/c", 1), 9, 1));
    assert_ok(task, STORE(store, log_append, task, "t/b", 1, sample(task, 1, 1)));
}

START_TEST(replaces_lists_and_deletes_blobs) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    for (size_t i = 0; i < 2 * RM_COUNT(sizes); i += 2) {
        size_t size = sizes[i % RM_COUNT(sizes)];
        assert_ok(task, STORE(store, blob_put, task, "p/x", sample(task, i, size)));
        ck_assert(is_sample(blob_at(store, "p/x"), i, size));
    }
    struct rm_bytes held = blob_at(store, "p/x");
    const char *others[] = {"p/x/y", "p0/x", "p/A", "p"};
    for (size_t i = 0; i < RM_COUNT(others); i++)
        assert_ok(task, STORE(store, blob_put, task, others[i], sample(task, i, 10)));
    struct store_keys keys;
    assert_ok(task, STORE(store, blob_list, task, "p/", &keys));
    ck_assert_str_eq(joined(task, keys), "p/A p/x p/x/y");
    for (int twice = 0; twice < 2; twice++)
        assert_ok(task, STORE(store, blob_delete, task, "p/x"));
    ck_assert(is_sample(held, 12, sizes[5]));
    store = reopened_store();
    ck_assert_ptr_null(blob_at(store, "p/x").data);
    assert_ok(task, STORE(store, blob_list, task, "p/", &keys));
    ck_assert_str_eq(joined(task, keys), "p/A p/x/y");
}

START_TEST(records_compare_and_set) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    ck_assert_uint_eq(record_at(store, "r").version, 0);
    uint64_t first = put_text(store, "r", "one", 0, 0);
    ck_assert(first && !put_text(store, "r", "lost", 0, 0));
    assert_failed(task, RM_CONFLICT, "another change came first");
    uint64_t second = put_text(store, "r", "two", 0, first);
    ck_assert(second && !put_text(store, "r", "lost", 0, first));
    assert_failed(task, RM_CONFLICT, "another change came first");
    ck_assert(!STORE(store, record_delete, task, "r", first));
    assert_failed(task, RM_CONFLICT, "another change came first");
    store = reopened_store();
    ck_assert_uint_eq(record_at(store, "r").version, second);
    ck_assert_str_eq((const char *)record_at(store, "r").value.data, "two");
    for (int twice = 0; twice < 2; twice++)
        assert_ok(task, STORE(store, record_delete, task, "r", second));
    ck_assert(!put_text(store, "r", "lost", 0, second));
    assert_failed(task, RM_CONFLICT, "another change came first");
    uint64_t third = put_text(store, "r", "", 0, 0);
    ck_assert(third && third != first && third != second);
    ck_assert_str_eq((const char *)record_at(store, "r").value.data, "");
    ck_assert(put_text(store, "r", "any", 0, STORE_ANY_VERSION));
    assert_ok(task, STORE(store, record_delete, task, "r", STORE_ANY_VERSION));
    ck_assert_uint_eq(record_at(store, "r").version, 0);
}

START_TEST(records_expire_and_list_in_pages) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    const char *names[] = {"k/b", "k/a..b", "k/a.", "k/a/z", "k/a-", "k/_", "k/B", "k0", "j/a"};
    for (size_t i = 0; i < RM_COUNT(names); i++)
        assert_ok(task, put_text(store, names[i], names[i], i % 2 ? 3600 : 0, 0));
    assert_ok(task, put_text(store, "k/a", "brief", 0.01, 0));
    assert_ok(task, STORE(store, record_delete, task, "k/b", STORE_ANY_VERSION));
    usleep(20000);
    ck_assert_uint_eq(record_at(store, "k/a").version, 0);
    ck_assert_str_eq((const char *)record_at(store, "k/a..b").value.data, "k/a..b");
    struct store_keys keys;
    assert_ok(task, STORE(store, record_list, task, "k/", NULL, 4, &keys));
    ck_assert_str_eq(joined(task, keys), "k/B k/_ k/a- k/a.");
    assert_ok(task, STORE(store, record_list, task, "k/", "k/a.", SIZE_MAX, &keys));
    ck_assert_str_eq(joined(task, keys), "k/a..b k/a/z");
    assert_ok(task, put_text(store, "k/a", "again", 0, 0));
}

START_TEST(takes_the_longest_key_and_value) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    char *key = rm_alloc_zeroed(task, 401, 1), *value = rm_alloc_zeroed(task, 65537, 1);
    memset(key, '.', 400);
    memset(value, 'v', 65536);
    assert_ok(task, put_text(store, key, value, 0, 0));
    ck_assert_uint_eq(record_at(store, key).value.size, 65536);
    assert_ok(task, STORE(store, log_append, task, key, 1, sample(task, 1, 3 * RM_MIB)));
    ck_assert(is_sample(entry_at(store, key, 1), 1, 3 * RM_MIB));
}

static const char *claim(struct store *store) {
    const char *item;
    assert_ok(test_host_task(), STORE(store, queue_claim, test_host_task(), &item));
    return item;
}

START_TEST(queue_items_pass_to_the_next_process) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    const char *items[] = {"t/z", "t/done", "t/a.b"};
    for (size_t i = 0; i < RM_COUNT(items); i++)
        assert_ok(task, STORE(store, queue_push, task, items[i]));
    ck_assert_ptr_null(claim(store));
    for (int twice = 0; twice < 2; twice++)
        assert_ok(task, STORE(store, queue_acknowledge, task, "t/done"));
    store = reopened_store();
    assert_ok(task, STORE(store, queue_push, task, "t/new"));
    ck_assert_pstr_eq(claim(store), "t/z");
    ck_assert_pstr_eq(claim(store), "t/a.b");
    ck_assert_ptr_null(claim(store));
    assert_ok(task, STORE(store, queue_acknowledge, task, "t/z"));
    store = reopened_store();
    ck_assert_pstr_eq(claim(store), "t/a.b");
    ck_assert_pstr_eq(claim(store), "t/new");
    ck_assert_ptr_null(claim(store));
}

enum { RACERS = 4, WINS = 12 };

struct racer {
    struct store *store;
    uint64_t seed, positions[WINS];
    struct rm_error error;
};

static void *race(void *argument) {
    struct racer *racer = argument;
    for (int wins = 0; wins < WINS && !racer->error.cause;) {
        struct rm_task task = {0};
        uint64_t end = 0;
        STORE(racer->store, log_end, &task, "race", &end);
        if (STORE(racer->store, log_append, &task, "race", end + 1, sample(&task, racer->seed, 99)))
            racer->positions[wins++] = end + 1;
        else if (task.error.cause != RM_CONFLICT)
            racer->error = task.error;
        rm_task_release(&task);
    }
    return NULL;
}

START_TEST(racing_writers_agree_on_one_order) {
    struct store *store = fresh_store(_i);
    struct racer racers[RACERS];
    pthread_t threads[RACERS];
    for (int i = 0; i < RACERS; i++) {
        racers[i] = (struct racer){.store = store, .seed = i};
        ck_assert(pthread_create(&threads[i], NULL, race, &racers[i]) == 0);
    }
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < RACERS; i++) {
        ck_assert_str_eq(racers[i].error.detail, "");
        for (int win = 0; win < WINS; win++)
            ck_assert(is_sample(entry_at(store, "race", racers[i].positions[win]), i, 99));
    }
    ck_assert_uint_eq(end_of(store, "race"), RACERS * WINS);
}

START_TEST(a_failed_step_changes_all_or_nothing) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(_i);
    const struct api_pieces *large = sample(task, 1, 2 * RM_MIB + 1);
    assert_ok(task, STORE(store, blob_put, task, "b", sample(task, 2, 5)));
    bool appended = false, put = false;
    for (long step = 1; !put; step++) {
        struct rm_task failing = {0};
        rm_fault_arm(step, false);
        appended = appended || STORE(store, log_append, &failing, "l", 1, large);
        put = STORE(store, blob_put, &failing, "b", large);
        rm_fault_arm(0, false);
        rm_task_release(&failing);
        ck_assert_int_eq(failing.error.cause, put ? RM_OK : RM_FULL);
        ck_assert(step > 1 || !appended);
        ck_assert_uint_eq(end_of(store, "l"), appended);
        ck_assert_uint_eq(blob_at(store, "b").size, put ? large->size : 5);
    }
    ck_assert(is_sample(entry_at(store, "l", 1), 1, large->size));
}

TEST_CASE(contract) {
    add_for_backends(tests, logs_keep_entries_of_any_size);
    add_for_backends(tests, appends_only_at_the_next_position);
    add_for_backends(tests, trims_lists_and_deletes_logs);
    add_for_backends(tests, replaces_lists_and_deletes_blobs);
    add_for_backends(tests, records_compare_and_set);
    add_for_backends(tests, records_expire_and_list_in_pages);
    add_for_backends(tests, takes_the_longest_key_and_value);
    add_for_backends(tests, queue_items_pass_to_the_next_process);
    add_for_backends(tests, racing_writers_agree_on_one_order);
    add_for_backends(tests, a_failed_step_changes_all_or_nothing);
}
