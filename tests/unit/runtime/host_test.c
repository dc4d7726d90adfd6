#include "compute/runtime/host.h"
#include "server/base/files.h"
#include "tests/unit/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static void write_file(const char *root, const char *folder, const char *name, const char *text) {
    struct rm_task *task = test_host_task();
    assert_ok(task, folder_make(task, rm_format(task, "%s%s", root, folder)));
    FILE *file = fopen(rm_format(task, "%s%s/%s", root, folder, name), "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static size_t limit_in(const char *root, const char *membership) {
    write_file(root, "", "cgroup", membership);
    return rm_cgroup_memory_limit(rm_format(test_host_task(), "%s/cgroup", root), root);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

START_TEST(the_lowest_limit_above_the_process_counts) {
    char root[] = P_tmpdir "/raymill-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    write_file(root, "/pod/app", "memory.max", "max\n");
    write_file(root, "/memory", "memory.limit_in_bytes", "9223372036854771712\n");
    ck_assert_uint_eq(limit_in(root, "4:memory:/\n0::/pod/app\n"), SIZE_MAX);
    write_file(root, "/pod", "memory.max", "3000\n");
    write_file(root, "/other", "memory.max", "1000\n");
    ck_assert_uint_eq(limit_in(root, "0::/pod/app\n"), 3000);
    write_file(root, "/memory/old", "memory.limit_in_bytes", "2000\n");
    ck_assert_uint_eq(limit_in(root, "5:cpu:/other\n4:memory:/old\n0::/\n"), 2000);
    write_file(root, "", "memory.max", "5000\n");
    ck_assert_uint_eq(limit_in(root, "0::/not/mounted/here\n"), 5000);
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
END_TEST

TEST_CASE(host) {
    tcase_add_test(tests, the_lowest_limit_above_the_process_counts);
}
