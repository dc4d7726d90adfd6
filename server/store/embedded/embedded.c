/* The store of one host. Each write is one SQLite transaction. Large contents go to a blob file
 * first, with no lock held, so they delay neither readers nor other writers; a crash between the
 * file and its row leaves a file that the next start removes. */
#include "server/store/backend.h"
#include "server/store/embedded/database.h"
#include "server/store/embedded/files.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In a row, bytes cost one sync; in a file, three. A depth frame with its colours fits a row. */
#define LARGEST_ENTRY_IN_ROW (2 * RM_MIB)
#define LARGEST_BLOB_IN_ROW (RM_MIB / 4)

struct embedded {
    struct store store;
    struct database *database;
    int files;
    _Atomic int64_t last_file;
    /* Queue items up to `last_inherited` were pushed by an earlier process. */
    _Atomic int64_t last_claimed;
    int64_t last_inherited;
};

/* Positions first to last of a key. A blob is position 0. */
struct span {
    int64_t in_log;
    const char *key;
    int64_t first, last;
};

static struct embedded *self(struct store *store) {
    return (struct embedded *)store;
}

static struct span blob_span(const char *key) {
    return (struct span){false, key, 0, 0};
}

static int64_t end_of(struct rm_task *task, struct sql *sql, const char *log) {
    return SQL(task, sql, "SELECT max(position) FROM contents WHERE in_log = 1 AND key = ?", "t",
               log);
}

static bool collect_keys(struct rm_task *task, struct sql *sql, sqlite3_stmt *query,
                         struct store_keys *keys) {
    *keys = (struct store_keys){0};
    while (sql_row(task, sql, query))
        store_keys_add(task, keys, (const char *)sqlite3_column_text(query, 0));
    return database_end_read(task, sql);
}

/* Deletes the rows, and lists the files to remove once that is committed. */
static void delete_rows(struct rm_task *task, struct sql *sql, struct span span,
                        struct store_keys *files) {
    sqlite3_stmt *query =
        sql_query(task, sql,
                  "DELETE FROM contents WHERE in_log = ? AND key = ? AND position BETWEEN ? AND ? "
                  "RETURNING file",
                  "itii", span.in_log, span.key, span.first, span.last);
    while (sql_row(task, sql, query))
        if (sqlite3_column_int64(query, 0))
            store_keys_add(task, files, (const char *)sqlite3_column_text(query, 0));
}

static void remove_files(struct embedded *store, struct store_keys files) {
    for (size_t i = 0; i < files.count; i++)
        files_remove(store->files, strtoll(files.items[i], NULL, 10));
}

static void fill_row(struct rm_task *task, struct sql *sql, const struct api_pieces *content) {
    sqlite3_blob *blob = NULL;
    if (rm_ok(task))
        sql_check(task, sql,
                  sqlite3_blob_open(sql->handle, "main", "contents", "data",
                                    sqlite3_last_insert_rowid(sql->handle), true, &blob));
    for (size_t i = 0, offset = 0; i < content->count && rm_ok(task); i++) {
        struct rm_bytes piece = content->items[i];
        sql_check(task, sql, sqlite3_blob_write(blob, piece.data, (int)piece.size, (int)offset));
        offset += piece.size;
    }
    sql_check(task, sql, sqlite3_blob_close(blob));
}

static bool put(struct embedded *store, struct rm_task *task, struct span place,
                const struct api_pieces *content) {
    bool in_row = content->size <= (place.in_log ? LARGEST_ENTRY_IN_ROW : LARGEST_BLOB_IN_ROW);
    int64_t file = in_row ? 0 : ++store->last_file;
    if (file && !files_write(task, store->files, file, content))
        return false;
    struct store_keys replaced = {0};
    struct sql *sql = database_write(task, store->database);
    if (!place.in_log)
        delete_rows(task, sql, place, &replaced);
    else if (end_of(task, sql, place.key) + 1 != place.first)
        store_fail_log_moved(task, place.key, (uint64_t)place.first);
    SQL(task, sql, "INSERT INTO contents VALUES (NULL, ?, ?, ?, ?, ?, zeroblob(?))", "itiiii",
        place.in_log, place.key, place.first, (int64_t)content->size, file,
        (int64_t)(in_row ? content->size : 0));
    if (in_row)
        fill_row(task, sql, content);
    bool in_doubt;
    if (database_end_write(task, store->database, &in_doubt))
        remove_files(store, replaced);
    else if (file && !in_doubt)
        files_remove(store->files, file);
    return rm_ok(task);
}

static const void *read_row(struct rm_task *task, struct sql *sql, int64_t id, size_t size) {
    void *memory = rm_alloc(task, size, 1);
    sqlite3_blob *blob = NULL;
    if (memory &&
        sql_check(task, sql,
                  sqlite3_blob_open(sql->handle, "main", "contents", "data", id, false, &blob)))
        sql_check(task, sql, sqlite3_blob_read(blob, memory, (int)size, 0));
    sqlite3_blob_close(blob);
    return memory;
}

static bool get(struct embedded *store, struct rm_task *task, struct span place,
                struct rm_bytes *content) {
    /* A file can go between the reading of its row and its opening: the row has then changed. */
    for (int64_t missed = 0;;) {
        *content = (struct rm_bytes){0};
        int64_t file = 0;
        struct sql *sql = database_read(store->database);
        sqlite3_stmt *query = sql_query(
            task, sql,
            "SELECT id, size, file FROM contents WHERE in_log = ? AND key = ? AND position = ?",
            "iti", place.in_log, place.key, place.first);
        if (sql_row(task, sql, query)) {
            content->size = (size_t)sqlite3_column_int64(query, 1);
            file = sqlite3_column_int64(query, 2);
            if (!file)
                content->data = read_row(task, sql, sqlite3_column_int64(query, 0), content->size);
        }
        if (!database_end_read(task, sql) || !file)
            return rm_ok(task);
        content->data = files_map(task, store->files, file, content->size);
        if (content->data || !rm_ok(task))
            return rm_ok(task);
        if (file == missed)
            return rm_fail(task, RM_INTERNAL,
                           "the data folder is damaged: blobs/%" PRId64 " is missing", file);
        missed = file;
    }
}

/* Every deletion starts here, so that it finds room on a full disk. */
static struct sql *begin_deleting(struct embedded *store, struct rm_task *task) {
    database_spend_reserve_if_full(store->database);
    return database_write(task, store->database);
}

static bool delete_span(struct embedded *store, struct rm_task *task, struct span span) {
    struct store_keys files = {0};
    delete_rows(task, begin_deleting(store, task), span, &files);
    if (!database_end_write(task, store->database, NULL))
        return false;
    remove_files(store, files);
    if (span.last == INT64_MAX)
        database_shrink(store->database);
    else
        database_shrink_when_quiet(store->database);
    return true;
}

static bool log_append(struct store *store, struct rm_task *task, const char *log,
                       uint64_t position, const struct api_pieces *entry) {
    return put(self(store), task, (struct span){true, log, (int64_t)position, 0}, entry);
}

static bool log_read(struct store *store, struct rm_task *task, const char *log, uint64_t position,
                     struct rm_bytes *entry) {
    return get(self(store), task, (struct span){true, log, (int64_t)position, 0}, entry);
}

static bool log_end(struct store *store, struct rm_task *task, const char *log,
                    uint64_t *position) {
    struct sql *sql = database_read(self(store)->database);
    *position = (uint64_t)end_of(task, sql, log);
    return database_end_read(task, sql);
}

static bool log_bytes(struct store *store, struct rm_task *task, const char *log, uint64_t position,
                      uint64_t *bytes) {
    struct sql *sql = database_read(self(store)->database);
    *bytes = (uint64_t)SQL(
        task, sql, "SELECT sum(size) FROM contents WHERE in_log = 1 AND key = ? AND position > ?",
        "ti", log, (int64_t)position);
    return database_end_read(task, sql);
}

static bool log_trim(struct store *store, struct rm_task *task, const char *log,
                     uint64_t position) {
    return delete_span(self(store), task, (struct span){true, log, 1, (int64_t)position - 1});
}

static bool log_delete(struct store *store, struct rm_task *task, const char *log) {
    return delete_span(self(store), task, (struct span){true, log, 1, INT64_MAX});
}

static bool log_list(struct store *store, struct rm_task *task, struct store_keys *logs) {
    struct sql *sql = database_read(self(store)->database);
    const char *text = "SELECT DISTINCT key FROM contents WHERE in_log = 1 ORDER BY key";
    return collect_keys(task, sql, sql_query(task, sql, text, ""), logs);
}

static bool blob_put(struct store *store, struct rm_task *task, const char *key,
                     const struct api_pieces *content) {
    return put(self(store), task, blob_span(key), content);
}

static bool blob_get(struct store *store, struct rm_task *task, const char *key,
                     struct rm_bytes *content) {
    return get(self(store), task, blob_span(key), content);
}

static bool blob_delete(struct store *store, struct rm_task *task, const char *key) {
    return delete_span(self(store), task, blob_span(key));
}

/* '~' sorts after every character of a key. */
static bool blob_list(struct store *store, struct rm_task *task, const char *prefix,
                      struct store_keys *keys) {
    struct sql *sql = database_read(self(store)->database);
    const char *text = "SELECT key FROM contents WHERE in_log = 0 AND key > ?1 "
                       "AND key < ?1 || '~' ORDER BY key";
    return collect_keys(task, sql, sql_query(task, sql, text, "t", prefix), keys);
}

static bool record_get(struct store *store, struct rm_task *task, const char *key,
                       struct store_record *record) {
    *record = (struct store_record){0};
    struct sql *sql = database_read(self(store)->database);
    sqlite3_stmt *query =
        sql_query(task, sql, "SELECT version, value FROM records WHERE key = ? AND expires > ?",
                  "td", key, store_wall_seconds());
    if (sql_row(task, sql, query)) {
        struct rm_bytes value = {sqlite3_column_blob(query, 1), 0};
        value.size = (size_t)sqlite3_column_bytes(query, 1);
        store_record_set(task, record, value, (uint64_t)sqlite3_column_int64(query, 0));
    }
    return database_end_read(task, sql);
}

/* Also clears away the records that have expired. */
static uint64_t current_version(struct rm_task *task, struct sql *sql, const char *key) {
    SQL(task, sql, "DELETE FROM records WHERE expires <= ?", "d", store_wall_seconds());
    return (uint64_t)SQL(task, sql, "SELECT version FROM records WHERE key = ?", "t", key);
}

static bool record_put(struct store *store, struct rm_task *task, const char *key,
                       struct rm_bytes value, double lifetime_seconds, uint64_t *version) {
    struct sql *sql = database_write(task, self(store)->database);
    if (current_version(task, sql, key) != *version && *version != STORE_ANY_VERSION)
        store_fail_record_changed(task, key);
    double expires = lifetime_seconds > 0 ? store_wall_seconds() + lifetime_seconds : INFINITY;
    SQL(task, sql, "REPLACE INTO records VALUES (NULL, ?, ?, ?)", "tdb", key, expires, value);
    uint64_t written = (uint64_t)sqlite3_last_insert_rowid(sql->handle);
    if (database_end_write(task, self(store)->database, NULL))
        *version = written;
    return rm_ok(task);
}

static bool record_delete(struct store *store, struct rm_task *task, const char *key,
                          uint64_t version) {
    struct sql *sql = begin_deleting(self(store), task);
    uint64_t current = current_version(task, sql, key);
    if (current && current != version && version != STORE_ANY_VERSION)
        store_fail_record_changed(task, key);
    SQL(task, sql, "DELETE FROM records WHERE key = ?", "t", key);
    return database_end_write(task, self(store)->database, NULL);
}

static bool record_list(struct store *store, struct rm_task *task, const char *prefix,
                        const char *after, size_t limit, struct store_keys *keys) {
    struct sql *sql = database_read(self(store)->database);
    sqlite3_stmt *query = sql_query(task, sql,
                                    "SELECT key FROM records WHERE key > max(?1, ?2) AND "
                                    "key < ?1 || '~' AND +expires > ?3 ORDER BY key LIMIT ?4",
                                    "ttdi", prefix, after ? after : "", store_wall_seconds(),
                                    (int64_t)RM_MIN(limit, INT64_MAX));
    return collect_keys(task, sql, query, keys);
}

static bool queue_push(struct store *store, struct rm_task *task, const char *item) {
    struct sql *sql = database_write(task, self(store)->database);
    SQL(task, sql, "REPLACE INTO queue VALUES (NULL, ?)", "t", item);
    return database_end_write(task, self(store)->database, NULL);
}

static bool queue_claim(struct store *base, struct rm_task *task, const char **item) {
    struct embedded *store = self(base);
    int64_t before = store->last_claimed, id = 0;
    do {
        *item = NULL;
        struct sql *sql = database_read(store->database);
        sqlite3_stmt *query = sql_query(
            task, sql, "SELECT id, item FROM queue WHERE id > ? AND id <= ? ORDER BY id LIMIT 1",
            "ii", before, store->last_inherited);
        if (sql_row(task, sql, query)) {
            id = sqlite3_column_int64(query, 0);
            *item = rm_format(task, "%s", (const char *)sqlite3_column_text(query, 1));
        }
        database_end_read(task, sql);
    } while (*item && !atomic_compare_exchange_strong(&store->last_claimed, &before, id));
    return rm_ok(task);
}

static bool queue_acknowledge(struct store *store, struct rm_task *task, const char *item) {
    struct sql *sql = begin_deleting(self(store), task);
    SQL(task, sql, "DELETE FROM queue WHERE item = ?", "t", item);
    return database_end_write(task, self(store)->database, NULL);
}

static void close_store(struct store *base) {
    struct embedded *store = self(base);
    if (store->files >= 0)
        close(store->files);
    if (store->database)
        database_close(store->database);
    free(store);
}

static const struct store_methods methods = {
    log_append,  log_read,   log_end,     log_bytes,         log_trim,    log_delete, log_list,
    blob_put,    blob_get,   blob_delete, blob_list,         record_get,  record_put, record_delete,
    record_list, queue_push, queue_claim, queue_acknowledge, close_store,
};

struct store *store_open_embedded(struct rm_task *task, const char *data_folder) {
    struct embedded *store = rm_alloc_lasting(task, 1, sizeof *store);
    if (!store)
        return NULL;
    store->store = (struct store){&methods, "embedded", false};
    store->files = -1;
    store->database = database_open(task, data_folder);
    if (store->database) {
        struct sql *sql = database_read(store->database);
        store->files = files_open(task, data_folder, sql);
        store->last_file = SQL(task, sql, "SELECT max(file) FROM contents WHERE file > 0", "");
        store->last_inherited = SQL(task, sql, "SELECT max(id) FROM queue", "");
        database_end_read(task, sql);
    }
    if (rm_ok(task))
        return &store->store;
    close_store(&store->store);
    return NULL;
}
