/* Keeps what a power cut would leave. It stands in for fsync and fdatasync: in this program, and in
 * raymilld through LD_PRELOAD. While POWER_CUT_SHADOW names a folder, a sync copies a file's bytes
 * to SHADOW/INODE, or a folder's names into SHADOW/INODE/ as links to those. Nothing else gets
 * there, so `cp -RL SHADOW/INODE` of a folder is that folder without its unsynced writes. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct name {
    char text[48];
};

static struct name named(const char *before, unsigned long number) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%lu", before, number);
    return name;
}

static void require(int condition) {
    if (!condition) {
        perror("power_cut");
        abort();
    }
}

/* A hard link keeps a deleted file's inode number from being given to another. */
static void pin(int shadow, int folder, const char *path, ino_t inode) {
    linkat(folder, path, shadow, named("pin-", inode).text, AT_SYMLINK_FOLLOW);
}

static void keep_file(int shadow, int file, ino_t inode) {
    struct name path = named("/proc/self/fd/", file);
    pin(shadow, AT_FDCWD, path.text, inode);
    /* Closing a second descriptor of a database would drop SQLite's locks. */
    int source = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(path.text, O_RDONLY) : file;
    int copy = openat(shadow, "partial", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t sent = 1;
    for (off_t offset = 0; sent > 0;)
        sent = sendfile(copy, source, &offset, 1 << 30);
    require(sent == 0 && renameat(shadow, "partial", shadow, named("", inode).text) == 0);
    close(copy);
    if (source != file)
        close(source);
}

static void keep_name(int shadow, int folder, int copy, const char *name) {
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW)) {
        unlinkat(copy, name, 0);
        return;
    }
    if (S_ISDIR(status.st_mode)) {
        mkdirat(shadow, named("", status.st_ino).text, 0700);
    } else {
        pin(shadow, folder, name, status.st_ino);
        close(openat(shadow, named("", status.st_ino).text, O_WRONLY | O_CREAT, 0600));
    }
    unlinkat(shadow, "link", 0);
    require(symlinkat(named("../", status.st_ino).text, shadow, "link") == 0 &&
            renameat(shadow, "link", copy, name) == 0);
}

static void keep_folder(int shadow, int folder, ino_t inode) {
    mkdirat(shadow, named("", inode).text, 0700);
    int copy = openat(shadow, named("", inode).text, O_RDONLY);
    const int listed[] = {copy,
                          folder}; /* the names that may have gone, then those that are there */
    for (int list = 0; list < 2; list++) {
        struct dirent **entries;
        int count = scandirat(listed[list], ".", &entries, NULL, NULL);
        require(count >= 0);
        for (int i = 0; i < count; i++) {
            if (entries[i]->d_name[0] != '.')
                keep_name(shadow, folder, copy, entries[i]->d_name);
            free(entries[i]);
        }
        free(entries);
    }
    close(copy);
}

static int sync_or_keep(int descriptor, long call) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *path = getenv("POWER_CUT_SHADOW");
    if (!path)
        return (int)syscall(call, descriptor);
    pthread_mutex_lock(&lock);
    struct stat status;
    int shadow = open(path, O_RDONLY);
    require(shadow >= 0 && fstat(descriptor, &status) == 0);
    if (S_ISDIR(status.st_mode))
        keep_folder(shadow, descriptor, status.st_ino);
    else
        keep_file(shadow, descriptor, status.st_ino);
    close(shadow);
    pthread_mutex_unlock(&lock);
    return 0;
}

int fsync(int descriptor) {
    return sync_or_keep(descriptor, SYS_fsync);
}

int fdatasync(int descriptor) {
    return sync_or_keep(descriptor, SYS_fdatasync);
}
