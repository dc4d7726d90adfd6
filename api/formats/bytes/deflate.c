#include "api/formats/bytes/deflate.h"

#include <isa-l/igzip_lib.h>
#include <string.h>

enum { SAMPLES = 4, SAMPLE_BYTES = 2048, LEAST_SAMPLED = 16 * SAMPLES * SAMPLE_BYTES };
#define NOISE_SHARE 0.9 /* of the bytes, outside repeats */

struct scratch {
    struct isal_zstream stream;
    _Alignas(16) uint8_t level[ISAL_DEF_LVL1_DEFAULT];
    struct isal_huff_histogram histogram;
    struct isal_hufftables code;
};

size_t deflate_scratch_bytes(void) {
    return sizeof(struct scratch);
}

/* What does not shrink is stored, with five bytes before every 65,535. */
size_t deflate_bound(size_t size) {
    return size + size / 4096 + 64;
}

/* Judged from samples, from which it also makes a Huffman code for every byte. */
static bool is_noise(struct rm_bytes plain, struct scratch *own) {
    uint8_t samples[SAMPLES][SAMPLE_BYTES];
    if (plain.size < LEAST_SAMPLED)
        return false;
    for (size_t i = 0; i < SAMPLES; i++)
        memcpy(samples[i], plain.data + (plain.size - SAMPLE_BYTES) / (SAMPLES - 1) * i,
               SAMPLE_BYTES);
    memset(&own->histogram, 0, sizeof own->histogram);
    isal_update_histogram((uint8_t *)samples, sizeof samples, &own->histogram);
    uint64_t literals = 0;
    for (size_t byte = 0; byte <= UINT8_MAX; byte++)
        literals += own->histogram.lit_len_histogram[byte];
    if ((double)literals < NOISE_SHARE * sizeof samples)
        return false;
    /* The bytes of the few repeats will be coded singly too. */
    memset(&own->histogram, 0, offsetof(struct isal_huff_histogram, hash_table));
    for (size_t i = 0; i < sizeof samples; i++)
        own->histogram.lit_len_histogram[((uint8_t *)samples)[i]]++;
    return isal_create_hufftables(&own->code, &own->histogram) == 0;
}

struct bits {
    uint8_t *out;
    uint64_t waiting;
    unsigned count;
};

static inline void put_symbol(struct bits *bits, const struct isal_hufftables *code,
                              unsigned symbol) {
    bits->waiting |= (uint64_t)code->lit_table[symbol] << bits->count;
    bits->count += code->lit_table_sizes[symbol];
}

static inline void put_whole_bytes(struct bits *bits) {
    memcpy(bits->out, &bits->waiting, sizeof bits->waiting);
    bits->out += bits->count / 8;
    bits->waiting >>= bits->count & ~7U;
    bits->count %= 8;
}

/* A zlib stream with no repeats in it. Measured floats have next to none, and the search for them,
 * which ISA-L cannot leave out, takes most of its time. Returns 0 if the bytes do not shrink. */
static size_t code_bytes_singly(struct rm_bytes plain, const struct isal_hufftables *code,
                                uint8_t *out) {
    enum { END_OF_BLOCK = 256, A_WORD = 3 }; /* codes of up to 15 bits each */
    unsigned extra = code->deflate_hdr_extra_bits;
    struct bits bits = {
        mempcpy(mempcpy(out, DEFLATE_ZLIB_HEADER, 2), code->deflate_hdr, code->deflate_hdr_count),
        code->deflate_hdr[code->deflate_hdr_count] & ((1U << extra) - 1), extra};
    const uint8_t *at = plain.data, *end = at + plain.size;
    for (; end - at >= A_WORD; at += A_WORD) {
        if (bits.out > out + plain.size)
            return 0;
        /* Joined first, so that only one shift waits for the symbols before. */
        struct bits word = {0};
        put_symbol(&word, code, at[0]);
        put_symbol(&word, code, at[1]);
        put_symbol(&word, code, at[2]);
        bits.waiting |= word.waiting << bits.count;
        bits.count += word.count;
        put_whole_bytes(&bits);
    }
    while (at < end)
        put_symbol(&bits, code, *at++);
    put_symbol(&bits, code, END_OF_BLOCK);
    bits.count += 7;
    put_whole_bytes(&bits);
    uint32_t checksum = __builtin_bswap32(isal_adler32(1, plain.data, plain.size));
    return (size_t)((uint8_t *)mempcpy(bits.out, &checksum, sizeof checksum) - out);
}

size_t deflate_bytes(struct rm_bytes plain, enum deflate_framing framing, void *scratch,
                     uint8_t *out) {
    struct scratch *own = scratch;
    size_t size = framing == DEFLATE_ZLIB && is_noise(plain, own)
                      ? code_bytes_singly(plain, &own->code, out)
                      : 0;
    if (size)
        return size;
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
