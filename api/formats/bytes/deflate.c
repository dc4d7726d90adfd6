#include "api/formats/bytes/deflate.h"

#include <isa-l/igzip_lib.h>
#include <string.h>

enum { SAMPLES = 4, SAMPLE_BYTES = 2048, LEAST_SAMPLED = 16 * SAMPLES * SAMPLE_BYTES };
enum { ZLIB_FRAME = 6 }; /* the header and the checksum */
#define NOISE_SHARE 0.9  /* of the bytes, outside repeats */

struct scratch {
    struct isal_zstream stream;
    _Alignas(16) uint8_t level[ISAL_DEF_LVL1_DEFAULT];
    struct isal_huff_histogram histogram;
    struct isal_hufftables code;
};

size_t deflate_scratch_bytes(void) {
    return sizeof(struct scratch);
}

/* ISA-L cannot always store a block that does not shrink. Coded, it grows by under 1% and a table.
 */
size_t deflate_bound(size_t size) {
    return size + size / 32 + 1024;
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

/* Bare deflate with no repeats in it. Measured floats have next to none, and the search for them,
 * which ISA-L cannot leave out, takes most of its time. Returns 0 if the bytes do not shrink. */
static size_t code_bytes_singly(struct rm_bytes plain, const struct isal_hufftables *code,
                                uint8_t *out) {
    enum { END_OF_BLOCK = 256, A_WORD = 3 }; /* codes of up to 15 bits each */
    unsigned extra = code->deflate_hdr_extra_bits;
    struct bits bits = {mempcpy(out, code->deflate_hdr, code->deflate_hdr_count),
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
    return (size_t)(bits.out - out);
}

/* The same bytes must give the same stream, since ranges of an answer may come from different runs.
 * ISA-L's stateless call does not promise that: in 2.30 it leaves the window's size unset, and with
 * no history it hashes its state's address. So the first byte is stored, as history for the rest.
 */
static size_t code_with_repeats(struct rm_bytes plain, bool is_last, struct scratch *own,
                                uint8_t *out) {
    static const uint8_t stored_byte[] = {0, 1, 0, 0xfe, 0xff}; /* type, length, its complement */
    struct isal_zstream *stream = &own->stream;
    isal_deflate_init(stream);
    stream->level = 1; /* 0 has fixed codes, which make noisy data grow */
    stream->level_buf = own->level;
    stream->level_buf_size = sizeof own->level;
    stream->flush = is_last ? NO_FLUSH : SYNC_FLUSH;
    stream->end_of_stream = is_last;
    stream->next_in = (uint8_t *)plain.data;
    stream->avail_in = (uint32_t)plain.size;
    stream->next_out = out;
    stream->avail_out = (uint32_t)(deflate_bound(plain.size) - sizeof stored_byte - 1 - ZLIB_FRAME);
    if (plain.size) {
        stream->next_out = mempcpy(mempcpy(out, stored_byte, sizeof stored_byte), plain.data, 1);
        isal_deflate_set_dict(stream, stream->next_in++, 1);
        stream->avail_in--;
    }
    bool is_whole = isal_deflate(stream) == COMP_OK && !stream->avail_in && stream->avail_out;
    return is_whole ? (size_t)(stream->next_out - out) : 0;
}

size_t deflate_bytes(struct rm_bytes plain, enum deflate_framing framing, void *scratch,
                     uint8_t *out) {
    struct scratch *own = scratch;
    if (framing != DEFLATE_ZLIB)
        return code_with_repeats(plain, framing == DEFLATE_LAST_PART, own, out);
    uint8_t *bare = mempcpy(out, DEFLATE_ZLIB_HEADER, 2);
    size_t size = is_noise(plain, own) ? code_bytes_singly(plain, &own->code, bare) : 0;
    if (!size && !(size = code_with_repeats(plain, true, own, bare)))
        return 0;
    uint32_t checksum = __builtin_bswap32(isal_adler32(1, plain.data, plain.size));
    memcpy(bare + size, &checksum, sizeof checksum);
    return size + ZLIB_FRAME;
}
