/* The command's small texts: a matrix, a list of numbers, and the three tables of a TUM recording,
 * which '|' parts. */
#include "client/command/common/options.h"
#include "client/command/common/table.h"
#include "client/command/jobs/recording.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const tables[] = {"depth.txt", "groundtruth.txt", "rgb.txt"};
static char folder[] = P_tmpdir "/raymill-fuzz-XXXXXX";

static void remove_folder(void) {
    rmdir(folder);
}

static void write_file(const char *path, const uint8_t *data, size_t size) {
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool made;
    if (!made && !(made = mkdtemp(folder) && atexit(remove_folder) == 0))
        abort();
    struct session session = {.exit_code = EXIT_INPUT}; /* only a first failure is printed */
    const char *paths[COUNT(tables)];
    for (size_t i = 0, start = 0; i < COUNT(tables); i++) {
        const uint8_t *bar = memchr(data + start, '|', size - start);
        size_t end = bar ? (size_t)(bar - data) : size;
        paths[i] = format(&session, "%s/%s", folder, tables[i]);
        write_file(paths[i], data + start, end - start);
        start = end + (bar != NULL);
    }
    double numbers[9];
    read_matrix(&session, paths[0], 3, numbers);
    parse_numbers(format(&session, "%.*s", (int)size, (const char *)data), numbers, COUNT(numbers));
    read_recording(&session, folder, true, &(struct recording){0});
    for (size_t i = 0; i < COUNT(tables); i++)
        unlink(paths[i]);
    release_kept(&session);
    return 0;
}
