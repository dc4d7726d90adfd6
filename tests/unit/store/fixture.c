#include "tests/unit/store/fixture.h"

#include "tests/unit/store/nats_server.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char root[] = "/tmp/raymill-store-XXXXXX";
static char folder[64], url[512];
static int folder_count;
static struct nats_server nats;
static struct store *store;

void close_store(void) {
    if (store)
        store->methods->close(store);
    store = NULL;
}

static int remove_path(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void clean_up(void) {
    close_store();
    kill_nats(nats);
    nftw(root, remove_path, 16, FTW_DEPTH | FTW_PHYS);
}

struct store *reopened_store(void) {
    struct rm_task *task = test_host_task();
    close_store();
    store = store_open(task, url, folder);
    assert_ok(task, store);
    return store;
}

const char *fresh_folder(void) {
    if (folder_count++ == 0) {
        ck_assert(mkdtemp(root));
        atexit(clean_up);
    }
    snprintf(folder, sizeof folder, "%s/%d", root, folder_count);
    ck_assert(mkdir(folder, 0700) == 0);
    return folder;
}

struct store *fresh_store(enum backend backend) {
    const char *cluster = getenv("RAYMILL_TEST_NATS");
    close_store();
    if (backend == NATS && !cluster && !nats.pid)
        nats = start_nats(fresh_folder(), 0, "");
    fresh_folder();
    if (backend == EMBEDDED)
        snprintf(url, sizeof url, "embedded");
    else if (cluster)
        snprintf(url, sizeof url, "%s?prefix=test-%d-%d", cluster, getpid(), folder_count);
    else
        snprintf(url, sizeof url, "nats://127.0.0.1:%d?prefix=test-%d", nats.port, folder_count);
    return reopened_store();
}

const char *store_folder(void) {
    return folder;
}

const char *store_url(void) {
    return url;
}

static uint8_t sample_byte(uint64_t seed, size_t index) {
    return (uint8_t)(((index + 1) * (2 * seed + 1) * 0x9e3779b97f4a7c15u) >> 56);
}

const struct api_pieces *sample(struct rm_task *task, uint64_t seed, size_t size) {
    struct api_pieces *pieces = rm_alloc_zeroed(task, 1, sizeof *pieces);
    uint8_t *bytes = rm_alloc(task, size, 1);
    if (!bytes)
        abort();
    for (size_t i = 0; i < size; i++)
        bytes[i] = sample_byte(seed, i);
    size_t cuts[] = {0, size / 7, size / 2, size};
    for (int i = 0; i < 3; i++)
        api_pieces_add(task, pieces, bytes + cuts[i], cuts[i + 1] - cuts[i]);
    return pieces;
}

bool is_sample(struct rm_bytes bytes, uint64_t seed, size_t size) {
    bool same = bytes.data && bytes.size == size && (uintptr_t)bytes.data % 16 == 0;
    for (size_t i = 0; same && i < size; i++)
        same = bytes.data[i] == sample_byte(seed, i);
    return same;
}

struct rm_bytes text_bytes(const char *text) {
    return (struct rm_bytes){(const uint8_t *)text, strlen(text)};
}

const char *joined(struct rm_task *task, struct store_keys keys) {
    const char *text = "";
    for (size_t i = 0; i < keys.count; i++)
        text = rm_format(task, "%s%s%s", text, i ? " " : "", keys.items[i]);
    return text;
}
