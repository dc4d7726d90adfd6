/* What each cell's observations agree on, and which of its heights the neighbours bear out.
 *
 * Lengths are multiples of the measured noise or of the neighbours' spread. The factors were fitted
 * to real stereo models and generated errors together, as docs/heightmap.md says. */
#include "kernels/heightmap/planes.h"

#define HYPOTHESES 8 /* heights of a cell that are tried; all of them vote */
#define AROUND 37    /* every third cell within 9.5 */

static constant char AROUND_X[AROUND] = {-3, 0, 3,  -6, -3, 0, 3, 6, -9, -6, -3, 0,  3,
                                         6,  9, -9, -6, -3, 0, 3, 6, 9,  -9, -6, -3, 0,
                                         3,  6, 9,  -6, -3, 0, 3, 6, -3, 0,  3};
static constant char AROUND_Y[AROUND] = {-9, -9, -9, -6, -6, -6, -6, -6, -3, -3, -3, -3, -3,
                                         -3, -3, 0,  0,  0,  0,  0,  0,  0,  3,  3,  3,  3,
                                         3,  3,  3,  6,  6,  6,  6,  6,  9,  9,  9};
static constant char ADJACENT_X[8] = {1, -1, 0, 0, 1, -1, 1, -1};
static constant char ADJACENT_Y[8] = {0, 0, 1, -1, 1, 1, -1, -1};

kernel void heightmap_agree(global float *workspace, struct hm_stack stack) {
    struct site site;
    if (!find_site(workspace, stack, HM_AGREE_HALO, &site))
        return;
    floats count = plane_at(site, HM_COUNT), median = plane_at(site, HM_MEDIAN);
    floats noise = noise_at(site, stack, stack.count),
           sharpness = reciprocal(squared(3.1f * noise));
    floats sum = 0, weights = TINY;
    for (int i = 0; i < stack.count; i++) {
        floats step = observed(site, i) - median;
        floats weight =
            sources_of(workspace, stack)[i].weight * reciprocal(1 + squared(step) * sharpness);
        sum += only_if(step == step, weight * step);
        weights += only_if(step == step, weight);
    }
    /* Of two heights, neither can outvote the other. */
    set_plane(site, HM_AVERAGE, median + only_if(count > 2, sum / weights));

    floats mode = median;
    for (int round = 0; round < 2; round++) {
        sum = 0;
        weights = TINY;
        for (int i = 0; i < stack.count; i++) {
            floats step = observed(site, i) - mode, own = noise_at(site, stack, i);
            floats root = noise * reciprocal(own * (1 + squared(step) * sharpness));
            sum += only_if(step == step, squared(root) * step);
            weights += only_if(step == step, squared(root));
        }
        mode += only_if(count > 2, sum / weights);
    }

    floats dissent = 0, dissent_distance = 0, all_distance = 0, per_gate = reciprocal(2.6f * noise);
    for (int i = 0; i < stack.count; i++) {
        floats apart = magnitude(observed(site, i) - mode);
        apart = only_if(apart == apart, apart);
        floats square = at_most(squared(apart * per_gate), 1e4f), power = square * squared(square);
        floats out = power * reciprocal(1 + power);
        dissent += out;
        dissent_distance += out * apart;
        all_distance += apart;
    }
    floats assent = at_least(count - dissent, 0.5f), share = assent / at_least(count, 1);
    set_plane(site, HM_MODE, mode);
    set_plane(site, HM_SUPPORT, only_if(count > 0, sqrt(assent) * share * squared(share)));
    set_plane(site, HM_DISSENT, dissent);
    set_plane(site, HM_DISSENT_DISTANCE, dissent_distance);
    set_plane(site, HM_DISTANCE, all_distance);
}

/* What the cells around one say. */
struct surroundings {
    floats level, spread; /* the height that most of them have, and their mean distance from it */
    floats outlier_rate, outlier_width;
    floats disagreement, doubt, alone;
};

/* The modes' weighted median, by Weiszfeld's steps, moved to the nearest peak if that is a large
 * one. Matching by windows widens what stands up, so correlated errors double the lower weights. */
INLINE void find_level(struct site site, floats noise, float correlation,
                       struct surroundings *around) {
    floats own = plane_at(site, HM_MODE), support = TINY, sum = 0;
    for (int i = 0; i < AROUND; i++) {
        floats weight = plane_near(site, HM_SUPPORT, AROUND_X[i], AROUND_Y[i]);
        support += weight;
        sum += weight * (plane_near(site, HM_MODE, AROUND_X[i], AROUND_Y[i]) - own);
    }
    floats median = own + sum / support, distances, weights;
    for (int round = 0; round < 3; round++) {
        sum = distances = 0;
        weights = TINY;
        for (int i = 0; i < AROUND; i++) {
            floats step = plane_near(site, HM_MODE, AROUND_X[i], AROUND_Y[i]) - median;
            floats weight = plane_near(site, HM_SUPPORT, AROUND_X[i], AROUND_Y[i]);
            distances += weight * magnitude(step);
            weight *=
                if_else(step < 0, 1 + correlation, 1) * reciprocal(magnitude(step) + 0.3f * noise);
            sum += weight * step;
            weights += weight;
        }
        median += sum / weights;
    }
    floats peak = median, sharpness = reciprocal(squared(0.4f * noise));
    for (int round = 0; round < 2; round++) {
        sum = 0;
        weights = 1e-9f;
        for (int i = 0; i < AROUND; i++) {
            floats step = plane_near(site, HM_MODE, AROUND_X[i], AROUND_Y[i]) - peak;
            floats weight = plane_near(site, HM_SUPPORT, AROUND_X[i], AROUND_Y[i]) *
                            soft_bell(squared(step) * sharpness);
            sum += weight * step;
            weights += weight;
        }
        peak += sum / weights;
    }
    around->level = median + (peak - median) * at_most(3.7f * weights / support, 1);
    around->spread = distances / support;
}

INLINE struct surroundings look_at_surroundings(struct site site, floats noise, float correlation) {
    struct surroundings around;
    find_level(site, noise, correlation, &around);
    floats covered = TINY, overlapping = 0, checks = 0, dissent = 0, dissent_distance = 0;
    floats all_distance = 0, most = 1;
    for (int i = 0; i < AROUND; i++) {
        int dx = AROUND_X[i], dy = AROUND_Y[i];
        floats count = plane_near(site, HM_COUNT, dx, dy);
        covered += at_most(count, 1);
        most = greater(most, count);
        overlapping += only_if(count > 1, 1);
        checks += at_least(count - 1, 0);
        dissent += plane_near(site, HM_DISSENT, dx, dy);
        dissent_distance += plane_near(site, HM_DISSENT_DISTANCE, dx, dy);
        all_distance += plane_near(site, HM_DISTANCE, dx, dy);
    }
    around.outlier_rate = at_most(at_least(0.55f * dissent / (checks + 0.4f), 1e-6f), 0.9f);
    around.outlier_width = 4.4f * dissent_distance / (dissent + 1e-3f) + noise;
    around.disagreement = all_distance / (checks + 1e-3f);
    /* A matcher's blunders come with holes. Without any, rivals are more often real edges. */
    floats gaps = 1 - (checks + covered) / (covered * most);
    around.doubt = correlation * at_most(0.3f + 10 * gaps, 1) * squared(around.disagreement) /
                   (squared(around.disagreement) + 2 * squared(around.spread) + TINY);
    around.alone = at_least(1 - 4 * overlapping / covered, 0);
    return around;
}

/* Where errors are independent and Gaussian, a wider bell keeps chance from splitting a cell. */
INLINE float widening_of(struct hm_errors errors) {
    return 1 + 0.7f * (1 - errors.correlation) * (1 - errors.heaviness);
}

/* That the surface is near one of the cell's heights, its seed. The sums are over the heights near
 * enough to be the same surface, and of their steps from the seed. */
struct hypothesis {
    floats seed, seeds; /* `seeds` of them propose this same surface */
    floats evidence, precision, first_moment, second_moment;
};

INLINE void gather_hypotheses(struct site site, struct hm_stack stack, struct surroundings around,
                              struct hypothesis *all) {
    /* Not from a constant struct, which rusticl gets wrong in a launch's first work items. */
#pragma unroll
    for (int h = 0; h < HYPOTHESES; h++) {
        all[h].seed = NAN;
        all[h].seeds = all[h].evidence = all[h].first_moment = all[h].second_moment = 0;
        all[h].precision = TINY;
    }
    floats seen = 0;
    for (int i = 0; i < stack.count; i++) {
        floats height = observed(site, i) - around.level;
#pragma unroll
        for (int h = 0; h < HYPOTHESES; h++)
            all[h].seed = seen == (float)h ? height : all[h].seed;
        seen += only_if(height == height, 1);
    }
    float patches = (1 - stack.errors.correlation) * stack.errors.patchiness;
    floats odds = (1.25f + 2 * patches) * (1 - around.outlier_rate) / around.outlier_rate;
    floats narrowing = (0.78f - 0.12f * patches - 0.52f * around.doubt) * widening_of(stack.errors);
    floats per_width = reciprocal(around.outlier_width);
    seen = 0;
    for (int i = 0; i < stack.count; i++) {
        floats height = observed(site, i) - around.level;
        seen += only_if(height == height, 1);
        floats per_noise = reciprocal(narrowing * noise_at(site, stack, i));
        floats precision = squared(per_noise), is_seed = only_if(seen <= HYPOTHESES, 1);
        /* A Gaussian's peak against a Cauchy density of outliers around the level. */
        floats rarity =
            around.outlier_width + only_if(height == height, squared(height)) * per_width;
        floats evidence = at_least(lanes_log(odds * per_noise * rarity), 0.5f);
#pragma unroll
        for (int h = 0; h < HYPOTHESES; h++) {
            floats step = height - all[h].seed, pull = precision * step, square = pull * step;
            ints near = square < (1.9f - 0.5f * patches) * evidence;
            all[h].seeds += only_if(near, is_seed);
            all[h].evidence += only_if(near, evidence);
            all[h].precision += only_if(near, precision);
            all[h].first_moment += only_if(near, pull);
            all[h].second_moment += only_if(near, square);
        }
    }
}

/* Weighs each hypothesis, and the chance that all the cell's heights are outliers, by its evidence
 * and by a prior from the eight adjacent cells and the level. */
kernel void heightmap_weigh(global float *workspace, struct hm_stack stack) {
    struct site site;
    if (!find_site(workspace, stack, HM_WEIGH_HALO, &site))
        return;
    float correlation = stack.errors.correlation;
    floats noise = noise_at(site, stack, stack.count);
    struct surroundings around = look_at_surroundings(site, noise, correlation);
    struct hypothesis all[HYPOTHESES];
    gather_hypotheses(site, stack, around, all);

    floats steps[8], supports[8], support = 1e-9f, sum = 0, weights = TINY;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        steps[i] = plane_near(site, HM_MODE, ADJACENT_X[i], ADJACENT_Y[i]) - around.level;
        supports[i] =
            (i < 4 ? 1 : 0.5f) * plane_near(site, HM_SUPPORT, ADJACENT_X[i], ADJACENT_Y[i]);
        support += supports[i];
        floats weight =
            supports[i] * reciprocal(magnitude(steps[i]) + 0.55f * (around.spread + noise));
        sum += weight * steps[i];
        weights += weight;
    }
    float patches = (1 - correlation) * stack.errors.patchiness;
    /* Adjacent cells that share their errors are no witnesses, so the level takes their place. */
    floats level_share = at_most(0.2f + 0.6f * patches + 6 * around.doubt, 0.99f);
    floats near_width = (2.3f - 0.7f * patches) * noise + 0.05f * around.spread;
    floats level_width = (2.6f - 0.6f * patches) * around.spread + (0.65f - 0.4f * patches) * noise;
    floats sharpness = reciprocal(squared(near_width));
    floats near_scale = (1 - level_share) * M_2_PI_F / (support * near_width);
    floats prior_power = 2 * (1 - correlation) + 4 * patches + 1.2f * around.doubt;

    /* Observations that share their errors repeat each other, the more the more there are. */
    floats repetition = 1 + correlation * at_least(plane_at(site, HM_COUNT) / 4 - 1, 0.4f);

    floats top = lanes_log(0.27f + 1.4f * around.doubt), whole = 1, noise_variance = 0;
    floats mean = (1 - level_share) * sum / weights, rival_variance = squared(around.spread);
#pragma unroll
    for (int h = 0; h < HYPOTHESES; h++) {
        ints exists = all[h].seeds > 0;
        floats variance = if_else(exists, reciprocal(all[h].precision), 1);
        floats height = only_if(exists, all[h].seed + all[h].first_moment * variance), prior = 0;
#pragma unroll
        for (int i = 0; i < 8; i++)
            prior += supports[i] * soft_bell(squared(steps[i] - height) * sharpness);
        prior = near_scale * prior + level_share * M_1_PI_F * level_width *
                                         reciprocal(squared(level_width) + squared(height));
        floats misfit = all[h].second_moment - squared(all[h].first_moment) * variance;
        floats nats =
            (all[h].evidence - misfit / 2) / repetition +
            lanes_log(2.5f * sqrt(variance) * prior * reciprocal(at_least(all[h].seeds, 1))) +
            prior_power * lanes_log((2.5f + 1.4f * patches) * prior * (level_width + near_width));
        floats next_top = exists ? greater(top, nats) : top;
        floats before = whole * lanes_exp(top - next_top);
        floats weight = only_if(exists, lanes_exp(nats - next_top));
        top = next_top;
        whole = before + weight;
        floats share = weight / whole, rest = before / whole, step = height - mean;
        mean += share * step;
        rival_variance = rest * (rival_variance + share * squared(step));
        noise_variance = rest * noise_variance + share * variance;
    }
    set_plane(site, HM_WEIGHED, if_else(plane_at(site, HM_COUNT) > 0, around.level + mean, NAN));
    set_plane(site, HM_NOISE_VARIANCE, noise_variance / squared(widening_of(stack.errors)));
    set_plane(site, HM_RIVAL_VARIANCE, rival_variance);
    set_plane(site, HM_DISAGREEMENT, around.disagreement);
    set_plane(site, HM_DOUBT, around.doubt);
    set_plane(site, HM_ALONE, around.alone);
}
