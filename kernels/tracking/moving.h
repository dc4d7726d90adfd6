/* Finding what moves in a keyframe. */
#include "kernels/tracking/pixel.h"

/* Bands of depth, each a fourth root of 2 deeper than the last, up to max_depth. */
#define BANDS 32
/* The background starts at the band that has this share of the pixels before its end. */
#define BACKGROUND_FROM 0.75f
#define SAMPLES_ACROSS 64
#define SAMPLES_DOWN 48
/* So many loads wait side by side. A GPU's group takes all samples in one go. */
#define SAMPLES_AT_ONCE (SAMPLES_ACROSS * SAMPLES_DOWN / FUSION_GPU_GROUP)

/* The exponent of the depth's fourth power. */
INLINE int band_of(int word) {
    float depth = depth_code(word);
    return clamp((as_int(depth * depth * depth * depth) >> 23) - 127 - (64 - BANDS), 0, BANDS - 1);
}

/* A thing that moves slowly agrees with the keyframe in most of its pixels, and drags the pose
 * along. Its outline gives it away: it leaves a strip of pixels that were seen through, wider than
 * the noise at an edge. This finds the band of depths with the largest share of those, in metres,
 * or zeros; the share of the image that is in that band or in doubt; and the background's depth.
 * A whole group runs it, and does nothing if `moving` is null: PoCL miscompiles barriers in a
 * branch. */
INLINE void find_moving(global const int *words, int width, int height, float depth_step,
                        local int counts[3 * BANDS], global float4 *moving) {
    local int *totals = counts, *movers = counts + BANDS, *doubted = counts + 2 * BANDS;
    for (int i = get_local_id(0); i < BANDS; i += GROUP)
        totals[i] = movers[i] = doubted[i] = 0;
    wait_for_group();
    int reach = max(width / 160, 1);
    int samples = moving && min(width, height) > 2 * reach ? SAMPLES_ACROSS * SAMPLES_DOWN : 0;
    for (int start = get_local_id(0); start < samples; start += SAMPLES_AT_ONCE * GROUP) {
        int own[SAMPLES_AT_ONCE], around[SAMPLES_AT_ONCE];
#pragma unroll
        for (int k = 0; k < SAMPLES_AT_ONCE; k++) {
            int i = start + k * GROUP;
            int x = reach + i % SAMPLES_ACROSS * (width - 2 * reach) / SAMPLES_ACROSS;
            int y = reach + i / SAMPLES_ACROSS * (height - 2 * reach) / SAMPLES_DOWN;
            global const int *at = words + y * width + x;
            own[k] = *at;
            around[k] = *at & at[reach] & at[reach * width];
        }
#pragma unroll
        for (int k = 0; k < SAMPLES_AT_ONCE; k++) {
            if (!has_depth(own[k]))
                continue;
            int band = band_of(own[k]);
            atomic_inc(&totals[band]);
            if (doubt_of(own[k]) >= TRACKING_MOVING)
                atomic_inc(&doubted[band]);
            if (around[k] & MOVER_BIT)
                atomic_inc(&movers[band]);
        }
    }
    wait_for_group();
    if (get_local_id(0) || !moving)
        return;
    int all = 0, all_movers = 0, best = 0, most = 0, held = 0;
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
        int first = max(band - 1, 0), last = min(band + 1, BANDS - 1), moved = 0, total = 0;
        for (int i = first; i <= last; i++) {
            moved += movers[i];
            total += totals[i];
        }
        if (moved + movers[band] > most) {
            most = moved + movers[band];
            best = band;
            held = total;
        }
        all += totals[band];
        all_movers += movers[band];
    }
    /* A wrong pose contradicts all depths alike, and something must be left to track on. */
    int moved = most - movers[best];
    bool stands_out = moved >= 13 && moved >= 0.015f * held && all - held >= 0.15f * all &&
                      (float)moved * (all - held) > 4.0f * (all_movers - moved) * held;
    float nearest = depth_step * exp2((best - 1 + 64 - BANDS) / 4.0f);
    int left_out = 0, nearer = 0, background = 0;
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
        left_out +=
            stands_out && band >= best - 1 && band <= best + 1 ? totals[band] : doubted[band];
        background = nearer < BACKGROUND_FROM * all ? band : background;
        nearer += totals[band];
    }
    *moving = (float4)(stands_out ? (float2)(nearest, nearest * exp2(0.75f)) : (float2)0,
                       (float)left_out / (SAMPLES_ACROSS * SAMPLES_DOWN),
                       depth_step * exp2((background + 64 - BANDS) / 4.0f));
}
