/* What the rows of fusion share. */
#ifndef BENCH_FUSION_H
#define BENCH_FUSION_H

#include "bench/bench.h"
#include "compute/fusion/settings.h"

#define FRAMES 120
#define WIDTH 640
#define HEIGHT 480

struct recording {
    struct rm_array depth[FRAMES];
    struct rm_mat4 poses[FRAMES]; /* true, from the first camera */
};

/* The rows of the map alone, without a tracker. */
bool bench_fusion_map(struct bench *bench, const struct recording *recording,
                      const struct rm_scene_settings *settings);

#endif
