/* The embedded store under power cuts, and on a disk that takes no more. */
#include "tests/unit/store/fixture.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 12 };

static size_t size_in_round(uint64_t round) {
    return round % 4 == 0 ? 3 * RM_MIB : round % 2 ? 600000 : 100;
}

/* Each step is one write, so that a cut follows every kind of write directly. */
static void write_step(struct rm_task *task, struct store *store, uint64_t round, int step) {
    uint64_t version = STORE_ANY_VERSION;
    const char *name = rm_format(task, "%d", (int)round);
    if (step == 0)
        STORE(store, log_append, task, "log", round, sample(task, round, size_in_round(round)));
    else if (step == 1)
        STORE(store, blob_put, task, "blob", sample(task, round, size_in_round(round)));
    else if (step == 2)
        STORE(store, record_put, task, "record", text_bytes(name), 0, &version);
    else
        STORE(store, log_trim, task, "log", round);
    assert_ok(task, true);
}

static void check_step(struct rm_task *task, struct store *store, uint64_t round, int step) {
    struct rm_bytes entry, earlier, blob;
    struct store_record record;
    STORE(store, log_read, task, "log", round, &entry);
    STORE(store, log_read, task, "log", round - 1, &earlier);
    STORE(store, blob_get, task, "blob", &blob);
    assert_ok(task, STORE(store, record_get, task, "record", &record));
    ck_assert(is_sample(entry, round, size_in_round(round)));
    ck_assert(step < 1 || is_sample(blob, round, size_in_round(round)));
    ck_assert(step < 2 ||
              (record.version && strtoull((char *)record.value.data, NULL, 10) == round));
    ck_assert((step < 3 && round > 1) == (earlier.data != NULL));
}

static const char *after_power_cut(struct rm_task *task, const char *shadow, const char *folder) {
    struct stat status;
    ck_assert(stat(folder, &status) == 0);
    char *copy = rm_format(task, "%s/data", fresh_folder());
    char *command[] = {"cp", "-RL", rm_format(task, "%s/%lu", shadow, status.st_ino), copy, NULL};
    pid_t child;
    int ending;
    ck_assert(posix_spawnp(&child, "cp", NULL, NULL, command, environ) == 0);
    ck_assert(waitpid(child, &ending, 0) == child && ending == 0);
    return copy;
}

START_TEST(a_power_cut_loses_nothing_acknowledged) {
    struct rm_task *task = test_host_task();
    close_store();
    const char *shadow = rm_format(task, "%s", fresh_folder());
    const char *folder = rm_format(task, "%s", fresh_folder());
    setenv("POWER_CUT_SHADOW", shadow, true);
    struct store *store = store_open(task, NULL, folder);
    assert_ok(task, store);
    const char *copies[ROUNDS + 1];
    for (int round = 1; round <= ROUNDS; round++)
        for (int step = 0; step < 4; step++) {
            write_step(task, store, round, step);
            if (step == round % 5 % 4)
                copies[round] = after_power_cut(task, shadow, folder);
        }
    FILE *unsynced = fopen(rm_format(task, "%s/blobs/unsynced", folder), "w");
    ck_assert(unsynced && fclose(unsynced) == 0);
    const char *last = after_power_cut(task, shadow, folder);
    ck_assert(access(rm_format(task, "%s/blobs/unsynced", last), F_OK) != 0);
    store->methods->close(store);
    unsetenv("POWER_CUT_SHADOW");
    for (int round = 1; round <= ROUNDS; round++) {
        store = store_open(task, NULL, copies[round]);
        assert_ok(task, store);
        check_step(task, store, round, round % 5 % 4);
        store->methods->close(store);
    }
}

START_TEST(a_refused_write_is_full_and_changes_nothing) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(EMBEDDED);
    const struct api_pieces *entry = sample(task, 1, _i ? 3 * RM_MIB : 3 * RM_MIB / 2);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){RM_MIB, usual.rlim_max});
    STORE(store, log_append, task, "log", 1, entry);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_failed(task, RM_FULL, "disk is full");
    assert_ok(task, STORE(store, log_append, task, "log", 1, entry));
}

TEST_CASE(durability) {
    tcase_add_test(tests, a_power_cut_loses_nothing_acknowledged);
    tcase_add_loop_test(tests, a_refused_write_is_full_and_changes_nothing, 0, 2);
}
