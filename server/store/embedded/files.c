#include "server/store/embedded/files.h"

#include "server/base/log.h"
#include "server/store/backend.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STEP_BYTES (4 * RM_MIB)
#define START_BYTES (2 * RM_MIB)
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

#define PENDING ".pending"

struct name {
    char text[32];
};

static struct name name_with(int64_t number, const char *ending) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%" PRId64 "%s", number, ending);
    return name;
}

static struct name name_of(int64_t number) {
    return name_with(number, "");
}

static bool fail(struct rm_task *task, const char *action) {
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return store_fail_disk_full(task);
    return rm_fail(task, RM_UNAVAILABLE, "the store cannot %s: %s", action, strerror(errno));
}

static void sync_folder(int base, const char *path) {
    int folder = openat(base, path, FOLDER_FLAGS);
    if (folder >= 0) { /* a parent that may not be read was not made by this server */
        fsync(folder);
        close(folder);
    }
}

typedef void visit_file(int64_t number, bool is_marker, void *context);

static void for_each_file(struct rm_task *task, int folder, visit_file *visit, void *context) {
    struct dirent **entries = NULL;
    int count = rm_ok(task) ? scandirat(folder, ".", &entries, NULL, NULL) : 0;
    if (count < 0)
        fail(task, "list its blob files");
    for (int i = 0; i < count; i++) {
        char *ending;
        int64_t number = strtoll(entries[i]->d_name, &ending, 10);
        if (number > 0 && number < INT64_MAX / 2 && (!*ending || !strcmp(ending, PENDING)))
            visit(number, *ending, context);
        free(entries[i]);
    }
    free(entries);
}

struct survey {
    struct rm_task *task;
    struct sql *sql;
    int folder;
    bool read_only;
    int64_t highest;
};

static void survey_file(int64_t number, bool is_marker, void *context) {
    struct survey *survey = context;
    survey->highest = RM_MAX(survey->highest, number);
    bool named = SQL(survey->task, survey->sql,
                     "SELECT 1 FROM contents WHERE file = ? AND file > 0", "i", number);
    if (!rm_ok(survey->task) || (is_marker && survey->read_only))
        return;
    if (is_marker)
        (named ? files_keep : files_remove)(survey->folder, number);
    else if (!named && faccessat(survey->folder, name_of(number).text, F_OK, 0) == 0 &&
             faccessat(survey->folder, name_with(number, PENDING).text, F_OK, 0) != 0)
        log_line("blobs/%" PRId64 " belongs to nothing in store.db; it is left as it is", number);
}

int64_t files_survey(struct rm_task *task, int folder, struct sql *sql, bool read_only) {
    /* Rows may name files that are gone. A damaged number must not use up all the others. */
    struct survey survey = {
        task, sql, folder, read_only,
        SQL(task, sql, "SELECT max(file) FROM contents WHERE file > 0 AND file < 1e15", "")};
    for_each_file(task, folder, survey_file, &survey);
    return survey.highest;
}

static void note_file(int64_t number, bool is_marker, void *found) {
    (void)number;
    *(bool *)found |= !is_marker;
}

bool files_exist(struct rm_task *task, int folder) {
    bool found = false;
    for_each_file(task, folder, note_file, &found);
    return found;
}

int files_open(struct rm_task *task, const char *data_folder) {
    const char *path = rm_format(task, "%s/blobs", data_folder);
    if (!path)
        return -1;
    int folder = mkdir(path, 0700) == 0 || errno == EEXIST ? open(path, FOLDER_FLAGS) : -1;
    if (folder < 0)
        fail(task, "open its folder of blob files");
    return folder;
}

void files_sync_data_folder(int folder) {
    sync_folder(folder, "..");
    sync_folder(folder, "../..");
}

/* `unstarted` counts the bytes that the disk has not been asked to write yet. */
static bool write_piece(struct rm_task *task, int file, struct rm_bytes piece, size_t *unstarted) {
    while (piece.size && store_may_write(task)) {
        ssize_t written = write(file, piece.data, RM_MIN(piece.size, STEP_BYTES));
        if (written < 0)
            return fail(task, "write a blob file");
        /* Starting the disk now overlaps it with the next copy, and shortens the last sync. */
        if ((*unstarted += (size_t)written) >= START_BYTES) {
            sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
            *unstarted = 0;
        }
        rm_release_pages(piece.data, (size_t)written);
        piece.data += written;
        piece.size -= (size_t)written;
    }
    return rm_ok(task);
}

bool files_write(struct rm_task *task, int folder, int64_t number, const struct api_pieces *content,
                 struct store_place place, uint64_t *checksum) {
    if (!store_may_write(task))
        return false;
    files_mark_pending(folder, number);
    int file = openat(folder, name_of(number).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        fail(task, "make a blob file");
        files_keep(folder, number);
        return false;
    }
    for (size_t i = 0, unstarted = 0; i < content->count; i++)
        write_piece(task, file, content->items[i], &unstarted);
    *checksum = store_checksum(place, content);
    if (rm_ok(task) && (fdatasync(file) || fsync(folder)))
        fail(task, "sync a blob file");
    close(file);
    if (!rm_ok(task))
        files_remove(folder, number);
    return rm_ok(task);
}

/* Touching a page that the disk cannot read would kill the process, so each is asked for first.
 * Linux before 5.14 refuses the request itself, and gives no such protection. */
static bool is_readable(const uint8_t *memory, size_t size) {
    for (size_t done = 0; done < size; done += STEP_BYTES) {
        size_t step = RM_MIN(size - done, STEP_BYTES);
        if (madvise((void *)(memory + done), step, MADV_POPULATE_READ) && errno == EFAULT)
            return false;
        /* A small file's pages stay, since its checksum reads them next. */
        if (size > 4 * STEP_BYTES)
            rm_release_pages(memory + done, step);
    }
    return true;
}

const void *files_map(struct rm_task *task, int folder, int64_t number, size_t size) {
    int file = openat(folder, name_of(number).text, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        if (errno != ENOENT)
            fail(task, "open a blob file");
        return NULL;
    }
    /* Reading a mapping past the end of its file would kill the process. */
    if (lseek(file, 0, SEEK_END) != (off_t)size)
        rm_fail(task, RM_DAMAGED, "blobs/%" PRId64 " should hold %zu bytes", number, size);
    const void *memory = rm_map_file(task, file, size);
    close(file);
    if (memory && !is_readable(memory, size))
        rm_fail(task, RM_DAMAGED, "the disk cannot read blobs/%" PRId64, number);
    return rm_ok(task) ? memory : NULL;
}

/* If this fails, as on a full disk, a crash can only leave a file behind. */
void files_mark_pending(int folder, int64_t number) {
    int marker =
        openat(folder, name_with(number, PENDING).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (marker >= 0)
        close(marker);
}

void files_keep(int folder, int64_t number) {
    unlinkat(folder, name_with(number, PENDING).text, 0);
}

void files_remove(int folder, int64_t number) {
    unlinkat(folder, name_of(number).text, 0);
    files_keep(folder, number);
}
