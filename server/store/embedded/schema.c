#include "server/store/embedded/schema.h"

#include <stdio.h>
#include <string.h>

/* A blob is position 0 of its key; a log's entries count from 1. Bytes are in `data`, or else in
 * the blob file numbered `file`. AUTOINCREMENT keeps a number from being used twice. */
static const char *const definitions[] = {
    ("CREATE TABLE contents (id INTEGER PRIMARY KEY, in_log INTEGER NOT NULL, key TEXT NOT NULL, "
     "position INTEGER NOT NULL, size INTEGER NOT NULL, file INTEGER NOT NULL, "
     "checksum INTEGER NOT NULL, data BLOB, UNIQUE (in_log, key, position))"),
    "CREATE INDEX files ON contents (file) WHERE file > 0",
    ("CREATE TABLE records (version INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, "
     "expires REAL NOT NULL, checksum INTEGER NOT NULL, value BLOB)"),
    "CREATE INDEX expiry ON records (expires)",
    "CREATE TABLE queue (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL UNIQUE)",
};

static bool set_pragma(struct rm_task *task, struct sql *sql, const char *name, int32_t value) {
    char text[64];
    snprintf(text, sizeof text, "PRAGMA %s = %d", name, value);
    return sql_script(task, sql, text);
}

bool schema_create(struct rm_task *task, struct sql *sql) {
    set_pragma(task, sql, "page_size", EMBEDDED_PAGE_BYTES);
    sql_script(task, sql, "PRAGMA auto_vacuum = INCREMENTAL; BEGIN");
    for (size_t i = 0; i < RM_COUNT(definitions); i++)
        sql_script(task, sql, definitions[i]);
    set_pragma(task, sql, "user_version", EMBEDDED_FORMAT);
    return sql_script(task, sql, "COMMIT");
}

bool schema_is_sound(struct rm_task *task, struct sql *sql, int64_t format) {
    /* No limit on its findings: SQLite 3.46 takes that argument for a table's name. */
    bool sound = SQL(task, sql, "SELECT integrity_check = 'ok' FROM pragma_integrity_check", "");
    for (size_t i = 0; format == EMBEDDED_FORMAT && i < RM_COUNT(definitions); i++)
        sound &= SQL(task, sql, "SELECT 1 FROM sqlite_master WHERE sql = ?", "t", definitions[i]);
    sql_settle(sql);
    return !rm_recover(task, RM_DAMAGED) && sound;
}

bool schema_disguise_format_1(struct rm_task *task, struct sql *sql) {
    return sql_script(task, sql,
                      "PRAGMA temp_store = MEMORY;"
                      "CREATE TEMP VIEW contents AS SELECT *, 0 AS checksum FROM main.contents;"
                      "CREATE TEMP VIEW records AS SELECT *, 0 AS checksum FROM main.records");
}

/* A table of its own would add a page to each commit. The header's page is written by most commits
 * anyway, and can be read without SQLite, so the number takes the header's spare field. */
uint32_t schema_commit_number(struct rm_task *task, struct sql *sql) {
    return (uint32_t)SQL(task, sql, "PRAGMA application_id", "");
}

bool schema_set_commit_number(struct rm_task *task, struct sql *sql, uint32_t number) {
    return set_pragma(task, sql, "application_id", (int32_t)number);
}

const void *schema_read_row(struct rm_task *task, struct sql *sql, int64_t id, size_t size) {
    if (!rm_ok(task))
        return NULL;
    sqlite3_blob *blob = NULL;
    int status = sqlite3_blob_open(sql->handle, "main", "contents", "data", id, false, &blob);
    if (status == SQLITE_ERROR || (blob && (size_t)sqlite3_blob_bytes(blob) != size))
        rm_fail(task, RM_DAMAGED, "a row of store.db does not hold its %zu bytes", size);
    void *memory = sql_check(task, sql, status) ? rm_alloc(task, size, 1) : NULL;
    if (memory)
        sql_check(task, sql, sqlite3_blob_read(blob, memory, (int)size, 0));
    sqlite3_blob_close(blob);
    return memory;
}

struct store_place schema_record_place(const char *key, double expires) {
    struct store_place place = {STORE_RECORDS, key, 0};
    memcpy(&place.number, &expires, sizeof expires);
    return place;
}
