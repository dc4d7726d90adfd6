#include "tests/fuzz/support/ct_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_ct_reader(nrrd_detect, nrrd_read, (struct rm_bytes){data, size});
}
