#include "server/store/embedded/database.h"

#include "server/store/backend.h"
#include "server/store/embedded/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define PAGE_BYTES 16384
#define RESERVE_BYTES (2 * RM_MIB)
#define CHECKPOINT_PAGES (4 * RM_MIB / PAGE_BYTES)
#define LONGEST_WAL_PAGES (32 * RM_MIB / PAGE_BYTES)
#define SHRINK_PAGES (RM_MIB / 2 / PAGE_BYTES)
#define QUIET_SECONDS 1
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

/* A blob is position 0 of its key; a log's entries count from 1. Bytes are in `data`, or else in
 * the blob file numbered `file`. AUTOINCREMENT keeps a number from being used twice. */
static const char schema[] =
    "BEGIN;"
    "CREATE TABLE contents (id INTEGER PRIMARY KEY, in_log INTEGER NOT NULL, key TEXT NOT NULL,"
    "  position INTEGER NOT NULL, size INTEGER NOT NULL, file INTEGER NOT NULL, data BLOB,"
    "  UNIQUE (in_log, key, position));"
    "CREATE INDEX files ON contents (file) WHERE file > 0;"
    "CREATE TABLE records (version INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE,"
    "  expires REAL NOT NULL, value BLOB);"
    "CREATE INDEX expiry ON records (expires);"
    "CREATE TABLE queue (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL UNIQUE);"
    "PRAGMA user_version = " TEXT_OF(FORMAT_VERSION) "; COMMIT";

struct connection {
    struct sql sql; /* first, so that its address is the connection's */
    pthread_mutex_t lock;
};

enum { WRITER, COPIER, FIRST_READER, CONNECTIONS = FIRST_READER + 4 };

/* Lock order: the writer, the copier, `wake_lock`. */
struct database {
    struct connection connections[CONNECTIONS];
    atomic_uint next_reader, writes;
    int reserve; /* the open file also carries the folder's lock */
    int wal_pages;
    pthread_t copier;
    pthread_mutex_t wake_lock;
    pthread_cond_t wake;
    bool copier_started, copy_wanted, shrink_wanted, closing;
};

/* A failed checkpoint loses nothing: the WAL stays, and the next one tries again. */
static void checkpoint(struct database *database, int mode) {
    struct connection *copier = &database->connections[COPIER];
    pthread_mutex_lock(&copier->lock);
    sqlite3_wal_checkpoint_v2(copier->sql.handle, NULL, mode, NULL, NULL);
    pthread_mutex_unlock(&copier->lock);
}

/* With `wake_lock` held. Whether a while passed without a write. */
static bool rest(struct database *database) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += QUIET_SECONDS;
    unsigned writes = database->writes;
    if (!database->shrink_wanted)
        pthread_cond_wait(&database->wake, &database->wake_lock);
    else if (pthread_cond_timedwait(&database->wake, &database->wake_lock, &until) == ETIMEDOUT)
        return writes == database->writes;
    return false;
}

static void *copy_wal(void *argument) {
    struct database *database = argument;
    for (;;) {
        bool quiet = false;
        pthread_mutex_lock(&database->wake_lock);
        while (!database->copy_wanted && !database->closing && !quiet)
            quiet = rest(database);
        bool closing = database->closing;
        database->copy_wanted = false;
        database->shrink_wanted &= !quiet;
        pthread_mutex_unlock(&database->wake_lock);
        if (closing)
            return NULL;
        if (quiet)
            database_shrink(database);
        else
            checkpoint(database, SQLITE_CHECKPOINT_PASSIVE);
    }
}

static void wake_copier(struct database *database, bool *reason) {
    pthread_mutex_lock(&database->wake_lock);
    *reason = true;
    pthread_cond_signal(&database->wake);
    pthread_mutex_unlock(&database->wake_lock);
}

static int note_wal_length(void *database, sqlite3 *handle, const char *name, int pages) {
    (void)handle;
    (void)name;
    ((struct database *)database)->wal_pages = pages;
    return SQLITE_OK;
}

static bool lock_folder(struct rm_task *task, struct database *database, const char *folder) {
    const char *path = rm_format(task, "%s/lock", folder);
    if (!path)
        return false;
    database->reserve = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (database->reserve >= 0 && flock(database->reserve, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return rm_fail(task, RM_CONFLICT,
                       "the data folder %s is in use by another server; stop it, or give this one "
                       "its own --data",
                       folder);
    return rm_fail(task, RM_UNAVAILABLE, "cannot use the data folder %s: %s", folder,
                   strerror(errno));
}

static bool prepare_format(struct rm_task *task, struct sql *sql, const char *folder) {
    int64_t version = SQL(task, sql, "PRAGMA user_version", "");
    if (version > FORMAT_VERSION)
        return store_fail_newer_format(task, folder, version, FORMAT_VERSION);
    /* A new database would name none of them, so they would all be swept away. */
    if (version == 0 && files_exist(task, folder))
        return rm_fail(task, RM_CONFLICT,
                       "the data folder %s is damaged: it has blob files, but store.db is missing "
                       "or empty; restore store.db and store.db-wal, or remove blobs to start anew",
                       folder);
    if (version == 0)
        sql_script(task, sql, "PRAGMA page_size = " TEXT_OF(PAGE_BYTES) "; PRAGMA auto_vacuum = 2");
    /* Debian builds SQLite to overwrite what it deletes, which would write each entry twice. */
    sql_script(task, sql,
               "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
               "PRAGMA cache_size = -6144; PRAGMA temp_store = MEMORY");
    return version == 0 ? sql_script(task, sql, schema) : rm_ok(task);
}

static bool connect_all(struct rm_task *task, struct database *database, const char *folder) {
    const char *path = rm_format(task, "%s%s/store.db", folder[0] == '/' ? "" : "./", folder);
    struct sql *writer = &database->connections[WRITER].sql;
    if (!sql_open(task, writer, path) || !prepare_format(task, writer, folder))
        return false;
    sqlite3_wal_hook(writer->handle, note_wal_length, database);
    for (int i = COPIER; i < CONNECTIONS; i++) {
        sql_open(task, &database->connections[i].sql, path);
        sql_script(task, &database->connections[i].sql,
                   "PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA user_version");
    }
    return rm_ok(task);
}

struct database *database_open(struct rm_task *task, const char *folder) {
    struct database *database = rm_alloc_lasting(task, 1, sizeof *database);
    if (!database)
        return NULL;
    database->reserve = -1;
    for (int i = 0; i < CONNECTIONS; i++)
        pthread_mutex_init(&database->connections[i].lock, NULL);
    pthread_mutex_init(&database->wake_lock, NULL);
    pthread_cond_init(&database->wake, NULL);
    if (lock_folder(task, database, folder)) {
        database_spend_reserve_if_full(database); /* so that a server starts on a full disk */
        if (connect_all(task, database, folder))
            database->copier_started = !pthread_create(&database->copier, NULL, copy_wal, database);
    }
    if (!database->copier_started) {
        rm_fail(task, RM_FULL, "cannot start the store's thread");
        database_close(database);
        return NULL;
    }
    database_shrink(database);
    return database;
}

void database_close(struct database *database) {
    if (database->copier_started) {
        wake_copier(database, &database->closing);
        pthread_join(database->copier, NULL);
    }
    for (int i = CONNECTIONS; i-- > 0;) {
        sql_close(&database->connections[i].sql);
        pthread_mutex_destroy(&database->connections[i].lock);
    }
    pthread_mutex_destroy(&database->wake_lock);
    pthread_cond_destroy(&database->wake);
    if (database->reserve >= 0)
        close(database->reserve);
    free(database);
}

struct sql *database_read(struct database *database) {
    for (int i = FIRST_READER; i < CONNECTIONS; i++)
        if (pthread_mutex_trylock(&database->connections[i].lock) == 0)
            return &database->connections[i].sql;
    unsigned turn = FIRST_READER + database->next_reader++ % (CONNECTIONS - FIRST_READER);
    pthread_mutex_lock(&database->connections[turn].lock);
    return &database->connections[turn].sql;
}

bool database_end_read(struct rm_task *task, struct sql *sql) {
    sql_settle(sql);
    pthread_mutex_unlock(&((struct connection *)sql)->lock);
    return rm_ok(task);
}

struct sql *database_write(struct rm_task *task, struct database *database) {
    struct connection *writer = &database->connections[WRITER];
    pthread_mutex_lock(&writer->lock);
    writer->sql.last_failure = SQLITE_OK;
    if (store_may_write(task))
        SQL(task, &writer->sql, "BEGIN IMMEDIATE", "");
    return &writer->sql;
}

bool database_end_write(struct rm_task *task, struct database *database, bool *in_doubt) {
    struct connection *writer = &database->connections[WRITER];
    bool committing = rm_ok(task);
    SQL(task, &writer->sql, "COMMIT", "");
    if (in_doubt)
        *in_doubt = committing && !rm_ok(task) && writer->sql.last_failure != SQLITE_FULL;
    sql_settle(&writer->sql);
    /* The WAL starts over only once all of it is copied, which unbroken writing would prevent. */
    if (database->wal_pages > (int)LONGEST_WAL_PAGES)
        checkpoint(database, SQLITE_CHECKPOINT_RESTART);
    else if (database->wal_pages > (int)CHECKPOINT_PAGES)
        wake_copier(database, &database->copy_wanted);
    database->wal_pages = 0;
    database->writes++;
    pthread_mutex_unlock(&writer->lock);
    return rm_ok(task);
}

void database_spend_reserve_if_full(struct database *database) {
    struct statvfs disk;
    if (fstatvfs(database->reserve, &disk) == 0 && disk.f_bavail * disk.f_frsize < RESERVE_BYTES)
        (void)!ftruncate(database->reserve, 0);
}

void database_shrink(struct database *database) {
    struct connection *writer = &database->connections[WRITER];
    struct rm_task task = {0}; /* a failure leaves the pages free for later rows */
    pthread_mutex_lock(&writer->lock);
    if (SQL(&task, &writer->sql, "PRAGMA freelist_count", "") >= (int64_t)SHRINK_PAGES) {
        sql_script(&task, &writer->sql, "PRAGMA incremental_vacuum");
        sql_settle(&writer->sql);
        checkpoint(database, SQLITE_CHECKPOINT_TRUNCATE);
    }
    pthread_mutex_unlock(&writer->lock);
    (void)posix_fallocate(database->reserve, 0, RESERVE_BYTES);
}

void database_shrink_when_quiet(struct database *database) {
    wake_copier(database, &database->shrink_wanted);
}
