#include "api/formats/bytes/deflate.h"

#include <isa-l/igzip_lib.h>

struct scratch {
    struct isal_zstream stream;
    _Alignas(16) uint8_t level[ISAL_DEF_LVL1_DEFAULT];
};

size_t deflate_scratch_bytes(void) {
    return sizeof(struct scratch);
}

/* What does not shrink is stored, with five bytes before every 65,535. */
size_t deflate_bound(size_t size) {
    return size + size / 4096 + 64;
}

size_t deflate_bytes(struct rm_bytes plain, enum deflate_framing framing, void *scratch,
                     uint8_t *out) {
    struct scratch *own = scratch;
    struct isal_zstream *stream = &own->stream;
    isal_deflate_stateless_init(stream);
    stream->level = 1; /* 0 has fixed codes, which make noisy data grow */
    stream->level_buf = own->level;
    stream->level_buf_size = sizeof own->level;
    stream->gzip_flag = framing == DEFLATE_ZLIB ? IGZIP_ZLIB : IGZIP_DEFLATE;
    stream->flush = framing == DEFLATE_PART ? FULL_FLUSH : NO_FLUSH;
    stream->end_of_stream = framing != DEFLATE_PART;
    stream->next_in = (uint8_t *)plain.data;
    stream->avail_in = (uint32_t)plain.size;
    stream->next_out = out;
    stream->avail_out = (uint32_t)deflate_bound(plain.size);
    return isal_deflate_stateless(stream) == COMP_OK ? stream->total_out : 0;
}
