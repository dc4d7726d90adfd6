/* What is particular to NATS. */
#include "server/store/nats/nats_store.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/store/nats_server.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct store *open_at(struct nats_server server, const char *user, const char *options) {
    struct rm_task *task = test_host_task();
    return store_open(task, rm_format(task, "nats://%s127.0.0.1:%d%s", user, server.port, options),
                      NULL);
}

static size_t count_subjects(struct store *store, enum nats_stream stream, const char *group) {
    struct rm_task *task = test_host_task();
    struct nats_link *link = &nats_store(store)->link;
    struct store_keys subjects;
    assert_ok(task, nats_list(task, link, stream, nats_subject(task, link, stream, group, ""),
                              &subjects));
    return subjects.count;
}

START_TEST(parses_addresses) {
    struct rm_task *task = test_host_task();
    struct nats_address address;
    const char *url = "NATS://me:p%2Cw@d@a.b:1, nats://[::1],c/?replicas=3&prefix=x_1&ca=%2Fca";
    assert_ok(task, nats_address_parse(task, url, &address));
    struct store_keys servers = {address.servers, (size_t)address.server_count};
    ck_assert_str_eq(joined(task, servers), "nats://a.b:1 nats://[::1]:4222 nats://c:4222");
    ck_assert_str_eq(address.user, "me");
    ck_assert_str_eq(address.password, "p,w@d");
    ck_assert_str_eq(address.prefix, "x_1");
    ck_assert_str_eq(address.ca_path, "/ca");
    ck_assert_int_eq(address.replicas, 3);
}

START_TEST(refuses_addresses_without_quoting_them) {
    static const char *const cases[][2] = {
        {"nats://", "HOST:PORT"},
        {"nats://me:secret", "HOST:PORT"},
        {"nats://me:secret,x@127.0.0.1", "%2C"},
        {"nats://me:1?secret@127.0.0.1", "an option other than"},
        {"nats://me:secret@127.0.0.1:70000", "HOST:PORT"},
        {"nats://me:secret@127.0.0.1?replicas=6", "replicas from 1 to 5"},
        {"nats://me:secret@127.0.0.1?prefix=a.b", "a prefix of"},
        {"nats://me:secret@127.0.0.1?credentials=file", "keep one"},
    };
    struct rm_task *task = test_host_task();
    struct nats_address address;
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        ck_assert(!nats_address_parse(task, cases[i][0], &address));
        ck_assert_ptr_null(strstr(task->error.detail, "secret"));
        assert_failed(task, RM_INVALID, cases[i][1]);
    }
}

START_TEST(logs_in_by_address_or_file) {
    struct rm_task *task = test_host_task();
    const char *folder = fresh_folder();
    struct nats_server server = start_nats(folder, 0, "authorization {user: me, password: 'a,b'}");
    const char *path = rm_format(task, "%s/login", folder);
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs("\r\nme:a,b\r\n", file) >= 0 && fclose(file) == 0);
    struct store *stores[] = {open_at(server, "me:a%2Cb@", ""),
                              open_at(server, "", rm_format(task, "?credentials=%s", path))};
    assert_ok(task, stores[0] && stores[1]);
    for (int i = 0; i < 2; i++)
        stores[i]->methods->close(stores[i]);
    ck_assert_ptr_null(open_at(server, "me:secret@", ""));
    ck_assert_str_eq(task->error.detail, "NATS refused the store's credentials");
    assert_failed(task, RM_UNAUTHORIZED, "");
    ck_assert_ptr_null(open_at(server, "me:a%2Cb@", "?replicas=3"));
    assert_failed(task, RM_INVALID, "has 1 replicas, not 3");
    ck_assert_ptr_null(open_at(server, "me:a%2Cb@", "?replicas=3&prefix=other"));
    assert_failed(task, RM_INVALID, "ask for replicas=1");
    kill_nats(server);
    ck_assert_ptr_null(open_at(server, "me:secret@", ""));
    ck_assert_ptr_null(strstr(task->error.detail, "secret"));
    assert_failed(task, RM_UNAVAILABLE, "cannot connect to NATS");
}

START_TEST(refuses_a_newer_format_by_name) {
    struct rm_task *task = test_host_task();
    struct nats_link *link = &nats_store(fresh_store(NATS))->link;
    uint64_t sequence = STORE_ANY_VERSION;
    nats_publish(task, link, NATS_SLOTS, nats_subject(task, link, NATS_SLOTS, NULL, "format"),
                 text_bytes("12"), &sequence);
    ck_assert_ptr_null(store_open(task, store_url(), NULL));
    assert_failed(task, RM_CONFLICT, "format version 12, from a newer raymill");
}

START_TEST(claims_last_as_long_as_the_lease) {
    struct rm_task *task = test_host_task();
    struct store *owner = fresh_store(NATS), *other = store_open(task, store_url(), NULL);
    const char *item;
    assert_ok(task, STORE(owner, queue_push, task, "job"));
    assert_ok(task, STORE(other, queue_claim, task, &item) && !item);
    nats_store(owner)->link.closing = true; /* its renewals stop, as at its death */
    while (STORE(other, queue_claim, task, &item) && !item)
        usleep(100000);
    ck_assert_pstr_eq(item, "job");
    assert_ok(task, STORE(owner, queue_claim, task, &item) && !item);
    assert_ok(task, STORE(owner, queue_acknowledge, task, "job"));
    ck_assert_uint_eq(count_subjects(other, NATS_QUEUE, NULL), 0);
    other->methods->close(other);
}

START_TEST(deleting_and_sweeping_leave_nothing) {
    struct rm_task *task = test_host_task();
    struct store *store = fresh_store(NATS);
    const struct api_pieces *content = sample(task, 1, RM_MIB);
    uint64_t version = 0;
    STORE(store, record_put, task, "brief", text_bytes(""), 1e-6, &version);
    STORE(store, log_append, task, "log", 1, content);
    for (int twice = 0; twice < 2; twice++)
        STORE(store, blob_put, task, "blob", content);
    struct nats_head unpublished;
    for (uint64_t position = 0; position < 3; position++)
        nats_head_make(task, &nats_store(store)->link, position ? "log" : "blob",
                       (struct nats_header){.position = position}, content, 0, &unpublished);
    assert_ok(task, nats_sweep(nats_store(store), task, 60));
    ck_assert_uint_eq(count_subjects(store, NATS_CHUNKS, NULL), 5);
    ck_assert_uint_eq(count_subjects(store, NATS_SLOTS, "record"), 0);
    assert_ok(task, nats_sweep(nats_store(store), task, -60));
    ck_assert_uint_eq(count_subjects(store, NATS_CHUNKS, NULL), 2);
    struct rm_bytes entry, blob;
    STORE(store, log_read, task, "log", 1, &entry);
    assert_ok(task, STORE(store, blob_get, task, "blob", &blob));
    ck_assert(is_sample(entry, 1, RM_MIB) && is_sample(blob, 1, RM_MIB));
    STORE(store, log_delete, task, "log");
    STORE(store, blob_delete, task, "blob");
    ck_assert_uint_eq(count_subjects(store, NATS_CHUNKS, NULL), 0);
    ck_assert_uint_eq(count_subjects(store, NATS_SLOTS, "blob"), 0);
}

static void *resume_later(void *server) {
    usleep(1300000); /* past the first try's wait */
    kill(((struct nats_server *)server)->pid, SIGCONT);
    return NULL;
}

/* The server holds still while a write is sent twice, and then stores the first. */
START_TEST(a_repeated_write_is_told_from_a_lost_race) {
    struct rm_task *task = test_host_task();
    struct nats_server server = start_nats(fresh_folder(), 0, "");
    struct store *store = open_at(server, "", "");
    assert_ok(task, store);
    struct nats_link *link = &nats_store(store)->link;
    const char *subject = nats_subject(task, link, NATS_LOGS, NULL, "log");
    uint64_t sequence = 0;
    pthread_t thread;
    ck_assert(kill(server.pid, SIGSTOP) == 0 && waitpid(server.pid, NULL, WUNTRACED) > 0);
    ck_assert(pthread_create(&thread, NULL, resume_later, &server) == 0);
    ck_assert_int_eq(nats_publish(task, link, NATS_LOGS, subject, text_bytes("a"), &sequence),
                     NATS_UNSURE);
    pthread_join(thread, NULL);
    ck_assert_int_eq(nats_publish(task, link, NATS_LOGS, subject, text_bytes("b"), &sequence),
                     NATS_REFUSED);
    store->methods->close(store);
    kill_nats(server);
}

START_TEST(is_unavailable_until_the_server_returns) {
    struct rm_task *task = test_host_task();
    const char *folder = fresh_folder();
    struct nats_server server = start_nats(folder, 0, "");
    struct store *store = open_at(server, "", "");
    assert_ok(task, store && STORE(store, log_append, task, "log", 1, sample(task, 1, 99999)));
    kill_nats(server);
    ck_assert(!STORE(store, log_append, task, "log", 2, sample(task, 2, 9)));
    assert_failed(task, RM_UNAVAILABLE, "no NATS server answers");
    server = start_nats(folder, server.port, "");
    struct rm_bytes entry;
    for (int tries = 0; !STORE(store, log_read, task, "log", 1, &entry) && tries < 600; tries++) {
        assert_failed(task, RM_UNAVAILABLE, "out of reach");
        usleep(50000);
    }
    ck_assert(is_sample(entry, 1, 99999));
    store->methods->close(store);
    kill_nats(server);
}

START_TEST(what_was_deleted_stays_so_when_the_server_crashes) {
    struct rm_task *task = test_host_task();
    const char *folder = fresh_folder();
    struct nats_server server = start_nats(folder, 0, "");
    struct store *store = open_at(server, "", "");
    assert_ok(task, store);
    uint64_t version = 0;
    STORE(store, record_put, task, "key", text_bytes("first"), 0, &version);
    STORE(store, record_put, task, "key", text_bytes("second"), 0, &version);
    /* As if a writer had died before it removed the head that it replaced. */
    struct nats_link *link = &nats_store(store)->link;
    const char *subject = nats_subject(task, link, NATS_SLOTS, "record", "key");
    struct nats_message last;
    nats_get_last(task, link, NATS_SLOTS, subject, &last);
    nats_publish(task, link, NATS_SLOTS, subject, last.data, &version);
    assert_ok(task, STORE(store, record_delete, task, "key", version));
    ck_assert_uint_eq(count_subjects(store, NATS_SLOTS, "record"), 0);
    store->methods->close(store);
    kill_nats(server);
    server = start_nats(folder, 0, "");
    store = open_at(server, "", "");
    struct store_record record = {0};
    assert_ok(task, store && STORE(store, record_get, task, "key", &record));
    ck_assert_uint_eq(record.version, 0);
    store->methods->close(store);
    kill_nats(server);
}

START_TEST(a_full_store_says_so_and_can_be_emptied) {
    struct rm_task *task = test_host_task();
    struct nats_server server =
        start_nats(fresh_folder(), 0,
                   "accounts {A {jetstream {max_file: 3MB}, users: [{user: a, password: b}]}}");
    struct store *store = open_at(server, "a:b@", "");
    assert_ok(task, store && STORE(store, blob_put, task, "one", sample(task, 1, 2 * RM_MIB)));
    ck_assert(!STORE(store, blob_put, task, "two", sample(task, 2, 2 * RM_MIB)));
    assert_failed(task, RM_FULL, "the NATS store is full");
    assert_ok(task, STORE(store, blob_delete, task, "one"));
    assert_ok(task, STORE(store, blob_put, task, "two", sample(task, 2, 2 * RM_MIB)));
    store->methods->close(store);
    kill_nats(server);
}

TEST_CASE(nats) {
    tcase_add_test(tests, parses_addresses);
    tcase_add_test(tests, refuses_addresses_without_quoting_them);
    tcase_add_test(tests, logs_in_by_address_or_file);
    tcase_add_test(tests, refuses_a_newer_format_by_name);
    tcase_add_test(tests, claims_last_as_long_as_the_lease);
    tcase_add_test(tests, deleting_and_sweeping_leave_nothing);
    tcase_add_test(tests, a_repeated_write_is_told_from_a_lost_race);
    tcase_add_test(tests, is_unavailable_until_the_server_returns);
    tcase_add_test(tests, what_was_deleted_stays_so_when_the_server_crashes);
    tcase_add_test(tests, a_full_store_says_so_and_can_be_emptied);
}
