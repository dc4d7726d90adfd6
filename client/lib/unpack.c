#include "client/lib/internal.h"

#include <stdlib.h>
#include <string.h>

#define DEFINE_UNPACKER(bits)                                                                      \
    static void unpack_##bits(void *to, const uint8_t *planes, size_t count, size_t stride) {      \
        uint##bits##_t *values = to;                                                               \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint64_t zigzag = 0;                                                                   \
            _Pragma("GCC unroll 8") for (size_t byte = 0; byte < sizeof *values; byte++) zigzag |= \
                (uint64_t)planes[byte * count + i] << 8 * byte;                                    \
            uint64_t before = i < stride ? 0 : values[i - stride];                                 \
            values[i] = (uint##bits##_t)(before + ((zigzag >> 1) ^ (0 - (zigzag & 1))));           \
        }                                                                                          \
    }

DEFINE_UNPACKER(8)
DEFINE_UNPACKER(16)
DEFINE_UNPACKER(32)
DEFINE_UNPACKER(64)

static void (*const unpackers[])(void *, const uint8_t *, size_t, size_t) = {
    [1] = unpack_8, [2] = unpack_16, [4] = unpack_32, [8] = unpack_64};

bool unpack_delta(void *values, size_t count, size_t width, size_t stride) {
    uint8_t *planes = malloc(count * width + 1);
    if (!planes)
        return false;
    memcpy(planes, values, count * width);
    unpackers[width](values, planes, count, stride);
    free(planes);
    return true;
}
