#include "client/lib/internal.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct raymill_client client = {0};
    struct raymill_result result = {.body = malloc(size + 1), .size = size};
    if (result.body) {
        memcpy(result.body, data, size);
        read_arrays(&client, &result);
    }
    for (size_t i = 0; i < result.array_count; i++)
        if (raymill_array_bytes(&result.arrays[i]) > size)
            abort();
    raymill_result_free(&result);
    return 0;
}
