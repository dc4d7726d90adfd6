#include "client/command/table.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct session session = {.exit_code = EXIT_INPUT}; /* only a first failure is printed */
    int file = memfd_create("table", 0);
    double matrix[9];
    if (write(file, data, size) == (ssize_t)size)
        read_matrix(&session, format(&session, "/proc/self/fd/%d", file), 3, matrix);
    close(file);
    release_kept(&session);
    return 0;
}
