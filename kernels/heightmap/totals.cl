/* From observations to each cell's integer totals, and from those to its votes for smoothing. */
#include "kernels/heightmap/columns.h"

/* A vote smaller than this, in nats, is lost in float32 rounding. */
#define FAINTEST_VOTE 1e-6f

/* Appends an observation's bell to each cell of `part` that it says something about. Cell (x, y) of
 * a tile is the map's (x * step, y * step). `bell` is for the observation's `sigma`. */
kernel void heightmap_gather(global char *workspace, struct hm_tile tile, struct hm_rect part,
                             int step, struct hm_rect covered, global const float *depths,
                             global const float *variances, struct hm_bell bell, float odds) {
    int x = part.x + get_global_id(0), y = part.y + get_global_id(1);
    if (!holds_cell(part, x, y))
        return;
    size_t at = cell_index(covered, x * step, y * step);
    bell.centre = depths[at] - 0.5f;
    if (variances) {
        float spread = variances[at] >= 0 ? variances[at] + 1 / 12.0f : NAN;
        bell.peak = odds - 0.5f * log(spread);
        bell.sharpness = 0.5f / spread;
        bell.reach = sqrt(2 * spread * (bell.peak - HM_FAINTEST));
    }
    if (!(bell.centre + bell.reach >= 0 && bell.centre - bell.reach <= tile.layers - 1))
        return;
    struct column column = column_at(workspace, tile, x - tile.cells.x, y - tile.cells.y);
    column.bells[column.summary->count++ * column.stride] = bell;
}

/* The first and last block that a bell reaches. */
INLINE uint2 blocks_under(struct hm_bell bell, int layers) {
    float top = bell.centre - bell.reach, bottom = bell.centre + bell.reach;
    uint last = bottom < layers - 1 ? (uint)bottom : layers - 1;
    return (uint2)(min(top > 0 ? (uint)top + 1 : 0, last), last) / HM_BLOCK;
}

/* Builds the index of the blocks that the bells reach, and returns their number. */
INLINE uint index_totals(struct column column, int count, int layers, int words) {
    uint slots = 0;
    for (int w = 0; w < words; w++) {
        uint kept = 0;
        for (int i = 0; i < count; i++) {
            int2 run = as_int2(blocks_under(column.bells[i * column.stride], layers)) - w * HM_WORD;
            if (run.x < HM_WORD && run.y >= 0)
                kept |= ~0u << max(run.x, 0) & ~0u >> max(HM_WORD - 1 - run.y, 0);
        }
        column.totals_index[w * column.stride] = (struct word){kept, slots};
        slots += popcount(kept);
    }
    return slots;
}

INLINE void add_evidence(struct column column, struct hm_bell bell, int layers) {
    uint2 run = blocks_under(bell, layers);
    uint slot = slot_of(column.totals_index[run.x / HM_WORD * column.stride], run.x);
    for (uint block = run.x; block <= run.y; block++, slot++) {
        float8 distance = convert_float8(layers_of(block)) - bell.centre;
        float8 nats = block_softplus(bell.peak - bell.sharpness * distance * distance);
        int8 evidence = convert_int8(nats * HM_SCALE + 0.5f);
        column.totals[slot * column.stride] += evidence & (layers_of(block) < layers);
    }
}

kernel void heightmap_total(global char *workspace, struct hm_tile tile) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= tile.cells.width || y >= tile.cells.height)
        return;
    struct column column = column_at(workspace, tile, x, y);
    int count = column.summary->count;
    uint slots = index_totals(column, count, tile.layers, tile.words);
    for (uint slot = 0; slot < slots; slot++)
        column.totals[slot * column.stride] = 0;
    for (int i = 0; i < count; i++)
        add_evidence(column, column.bells[i * column.stride], tile.layers);
    int8 peaks = 0;
    for (uint slot = 0; slot < slots; slot++)
        peaks = max(peaks, column.totals[slot * column.stride]);
    column.summary->peak = block_max_int(peaks);
}

/* Adds up the weights, each shifted one layer further than the last, against the taps. */
INLINE float8 spread_block(float8 weights, global const float *taps, int direction) {
    return (weights.s0 * vload8(0, taps) + weights.s1 * vload8(0, taps + direction)) +
           (weights.s2 * vload8(0, taps + 2 * direction) +
            weights.s3 * vload8(0, taps + 3 * direction)) +
           (weights.s4 * vload8(0, taps + 4 * direction) +
            weights.s5 * vload8(0, taps + 5 * direction)) +
           (weights.s6 * vload8(0, taps + 6 * direction) +
            weights.s7 * vload8(0, taps + 7 * direction));
}

/* What block `from` gives block `to` in the blur, directly and by way of the column's ends.
 * taps[d] is the Gaussian at d layers, wrapped around 2 * layers. */
INLINE float8 blur_block(float8 weights, int from, int to, global const float *taps, int radius,
                         int layers) {
    float8 blurred = spread_block(weights, taps + (to - from) * HM_BLOCK, -1);
    int mirrored = (to + from) * HM_BLOCK + 1;
    if (mirrored <= radius || mirrored + 2 * (HM_BLOCK - 1) >= 2 * layers - radius)
        blurred += spread_block(weights, taps + mirrored, 1);
    return blurred;
}

/* A cell's vote for layer i is ln(rho + (1 - rho) N G_i), less its value far from any evidence: the
 * softmax ignores that constant, and without it the votes are as sparse as the totals. What remains
 * is ln(1 + gain * blur(excess)), where the excess is the weight above that of an empty layer. */
kernel void heightmap_vote(global char *workspace, struct hm_tile tile, global const float *taps,
                           int centre_tap, int radius, float rho) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= tile.cells.width || y >= tile.cells.height)
        return;
    struct column column = column_at(workspace, tile, x, y);
    int peak = column.summary->peak;
    float8 empty = block_exp(below_peak(0, peak)), excess = 0;
    struct word last_word = column.totals_index[(tile.words - 1) * column.stride];
    for (uint slot = 0; slot < last_word.first_slot + popcount(last_word.kept); slot++)
        excess += block_exp(below_peak(column.totals[slot * column.stride], peak)) - empty;
    float flat = tile.layers * empty.s0, whole = flat + block_sum(excess);
    float gain = (1 - rho) * tile.layers / (rho * whole + (1 - rho) * flat);
    int faintest = peak - (int)(HM_SCALE * block_log(1 + gain / FAINTEST_VOTE).s0);

    for (int w = 0; w < tile.words; w++)
        column.votes_index[w * column.stride] = (struct word){0, 0};
    int reach = (radius + HM_BLOCK - 1) / HM_BLOCK, last_block = (tile.layers - 1) / HM_BLOCK;
    int slots = 0, newest = -1, from_slot = 0;
    for (int w = 0; w < tile.words; w++) {
        for (uint rest = column.totals_index[w * column.stride].kept; rest; rest &= rest - 1) {
            int8 totals = column.totals[from_slot++ * column.stride];
            if (block_max_int(totals) <= max(faintest, 0))
                continue;
            float8 weights = gain * (block_exp(below_peak(totals, peak)) - empty);
            int from = w * HM_WORD + lowest_bit(rest);
            for (int to = max(from - reach, 0); to <= min(from + reach, last_block); to++) {
                float8 vote = blur_block(weights, from, to, taps + centre_tap, radius, tile.layers);
                if (to <= newest) {
                    column.votes[(slots - 1 - (newest - to)) * column.stride] += vote;
                    continue;
                }
                global struct word *word = &column.votes_index[to / HM_WORD * column.stride];
                *word = (struct word){word->kept | bit_of(to), slots - popcount(word->kept)};
                column.votes[slots++ * column.stride] = vote;
                newest = to;
            }
        }
    }
    for (int slot = 0; slot < slots; slot++)
        column.votes[slot * column.stride] = block_log(1 + column.votes[slot * column.stride]);
}
