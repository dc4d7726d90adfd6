/* Adding up a launch's sums, and the step that they ask for. A group's items share the work, and
 * every sum has a fixed order. */
#include "kernels/tracking/levels.h"

#define EACH(index, count) for (int index = get_local_id(0); index < (count); index += GROUP)

INLINE int triangle_place(int row, int column) {
    return min(row, column) * (11 - min(row, column)) / 2 + max(row, column);
}

#if RM_GPU
#define TABLE_COLUMNS (GROUP / 4)
/* An odd row length keeps the items that read down a column on different banks. */
#define TABLE_ROW (TABLE_COLUMNS + 1)

INLINE void sum_items(const float own[TRACKING_SUMS], local float *table, global float *partial) {
    int item = get_local_id(0);
    for (int quarter = 0; quarter < 4; quarter++) {
        if (item / TABLE_COLUMNS == quarter) {
#pragma unroll
            for (int i = 0; i < TRACKING_SUMS; i++) {
                local float *cell = table + i * TABLE_ROW + item % TABLE_COLUMNS;
                *cell = own[i] + (quarter ? *cell : 0);
            }
        }
        wait_for_group();
    }
    EACH (i, TRACKING_SUMS) {
        float sum = 0;
#pragma unroll 16
        for (int column = 0; column < TABLE_COLUMNS; column++)
            sum += table[i * TABLE_ROW + column];
        partial[i] = sum;
    }
}
#else
#define TABLE_ROW 1

INLINE void sum_items(const floats own[TRACKING_SUMS], local float *table, global float *partial) {
#pragma unroll
    for (int i = 0; i < TRACKING_SUMS; i++)
        partial[i] = sum_lanes(own[i]);
}
#endif

/* Six rows of a matrix, a second matrix and a vector. */
#define SYSTEM_ROW 13
#define SYSTEM_SIZE (6 * SYSTEM_ROW)
#define SECOND 6
#define VECTOR 12

struct workspace {
    float systems[2][TRACKING_TERMS * SYSTEM_SIZE]; /* elimination alternates between the two */
    float trusted[TRACKING_TERMS][36];              /* each term's information */
    float wishes[TRACKING_TERMS][6];                /* the step that each term asks for */
    float
        follows[36]; /* how far the colour's pose follows its own wish, and not the depth's pose */
};

/* Gauss-Jordan on `count` systems in systems[0], whose first matrices are positive definite. */
INLINE void eliminate(local struct workspace *work, int count) {
    for (int pivot = 0; pivot < 6; pivot++) {
        wait_for_group();
        EACH (i, count * SYSTEM_SIZE) {
            local const float *from = work->systems[pivot & 1] + i / SYSTEM_SIZE * SYSTEM_SIZE;
            int row = i % SYSTEM_SIZE / SYSTEM_ROW, column = i % SYSTEM_ROW;
            float scaled = from[pivot * SYSTEM_ROW + column] / from[pivot * SYSTEM_ROW + pivot];
            work->systems[~pivot & 1][i] =
                row == pivot
                    ? scaled
                    : from[row * SYSTEM_ROW + column] - from[row * SYSTEM_ROW + pivot] * scaled;
        }
    }
    wait_for_group();
}

/* What weighs a shift like a turn, on the diagonal of an information matrix. */
INLINE float unit_weight(int row, float lever) {
    return row < 3 ? 1 / (lever * lever) : 1;
}

INLINE float stiffness_of(const struct tracking_rules *rules, int row) {
    return row < 3 ? rules->color_stiffness[0] : rules->color_stiffness[1];
}

/* Noise in a Jacobian looks like information: a bare wall's noisy normals seem to hold it sideways.
 * The source's noise and the target's are independent, so S = J'T has none of it. With H = J'J, a
 * term's information is taken to be S H^-1 S, which is H where the two agree and 0 where they do
 * not. That also silences colour that is blurred, or is of something else. */
INLINE void weigh_terms(local const struct tracking_state *state,
                        const struct tracking_rules *rules, float2 shares,
                        local struct workspace *work) {
    EACH (i, rules->terms * SYSTEM_SIZE) {
        local const float *sums = state->sums[i / SYSTEM_SIZE];
        int row = i % SYSTEM_SIZE / SYSTEM_ROW, column = i % SYSTEM_ROW;
        float value = column == VECTOR ? sums[TRACKING_JTR + row]
                                       : sums[(column < SECOND ? TRACKING_JTJ : TRACKING_JTT) +
                                              triangle_place(row, column % SECOND)];
        if (column == row) {
            int first = row / 3 * 3;
            value += 1e-20f + 1e-5f * (sums[triangle_place(first, first)] +
                                       sums[triangle_place(first + 1, first + 1)] +
                                       sums[triangle_place(first + 2, first + 2)]);
        }
        work->systems[0][i] = value;
    }
    eliminate(work, rules->terms);
    EACH (i, rules->terms * 36) {
        int term = i / 36, row = i % 36 / 6, column = i % 6;
        local const float *solved = work->systems[0] + term * SYSTEM_SIZE;
        float sum = 0;
        for (int k = 0; k < 6; k++)
            sum += state->sums[term][TRACKING_JTT + triangle_place(row, k)] *
                   solved[k * SYSTEM_ROW + SECOND + column];
        bool counts = state->sums[term][TRACKING_MATCHED] >= 24 &&
                      (term == TRACKING_DEPTH || state->gain > 0);
        work->trusted[term][i % 36] = counts ? sum * (term ? shares.y : shares.x) : 0;
        if (column == 0)
            work->wishes[term][row] = counts ? solved[row * SYSTEM_ROW + VECTOR] : 0;
    }
    wait_for_group();
}

/* Colour is seldom taken at quite the depth's time and place, so it has a pose of its own, tied to
 * the depth's by a spring K. With its information C, `follows` is (C + K)^-1 C. */
INLINE void loosen_color(const struct tracking_rules *rules, local struct workspace *work) {
    EACH (i, SYSTEM_SIZE) {
        int row = i / SYSTEM_ROW, column = i % SYSTEM_ROW;
        work->systems[0][i] = work->trusted[TRACKING_COLOR][row * 6 + column % SECOND] +
                              (column == row ? stiffness_of(rules, row) : 0);
    }
    eliminate(work, 1);
    EACH (i, 36)
        work->follows[i] = work->systems[0][i / 6 * SYSTEM_ROW + SECOND + i % 6];
    wait_for_group();
}

/* Leaves the step in the vector of systems[0]. A weak spring towards the first guess keeps
 * directions that the view leaves free from running away. */
INLINE void find_step(local struct tracking_state *state, const struct tracking_rules *rules,
                      float weight, local struct workspace *work) {
    bool has_color = rules->terms > 1;
    float pull = 1 + rules->prior * weight * rules->lever * rules->lever;
    EACH (i, SYSTEM_SIZE) {
        int row = i / SYSTEM_ROW, column = i % SYSTEM_ROW;
        float unit = unit_weight(row, rules->lever), stiffness = stiffness_of(rules, row);
        local const float *depth = work->trusted[TRACKING_DEPTH] + row * 6;
        local const float *follows = work->follows + row * 6;
        float value = 0;
        if (column < SECOND) {
            value = depth[column] + (has_color ? stiffness * follows[column] : 0);
            state->depth_information[row * 6 + column] = depth[column];
            state->information[row * 6 + column] = value;
            value += column == row ? pull * unit + 1e-6f * fabs(value) : 0;
        } else if (column == VECTOR) {
            value = -pull * unit * state->travelled[row];
            for (int k = 0; k < 6; k++)
                value += depth[k] * work->wishes[TRACKING_DEPTH][k] +
                         (has_color ? stiffness * follows[k] *
                                          (work->wishes[TRACKING_COLOR][k] + state->color_offset[k])
                                    : 0);
        }
        work->systems[0][i] = value;
    }
    eliminate(work, 1);
}

/* Applies the twist's exponential. Steps are under a radian, where the series is close enough. */
INLINE void move_pose(local float *pose, float3 linear, float3 angular) {
    float3 factors = exp_series(inner(angular, angular));
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float3 column = exp_rotate(factors, angular, (float3)(pose[i], pose[4 + i], pose[8 + i]));
        if (i == 3)
            column += exp_translation(factors, linear, angular);
        pose[i] = column.x;
        pose[4 + i] = column.y;
        pose[8 + i] = column.z;
    }
}

/* An exposure changes greys by a gain and a bias, which the two images' means and spreads show. */
INLINE void match_exposure(local struct tracking_state *state) {
    local const float *sums = state->sums[TRACKING_COLOR];
    float4 means = vload4(0, sums + TRACKING_GREYS) / (sums[TRACKING_WEIGHT] + 1e-20f);
    float2 variances = fmax(means.zw - means.xy * means.xy, 0.0f) + 16;
    state->gain = clamp(sqrt(variances.y / variances.x), 0.25f, 4.0f);
    state->bias = means.y - state->gain * means.x;
}

INLINE void take_step(local struct tracking_state *state, const struct tracking_rules *rules,
                      float min_step, local const struct workspace *work) {
    float step[6], wish[6], size = 0;
#pragma unroll
    for (int i = 0; i < 6; i++) {
        step[i] = work->systems[0][i * SYSTEM_ROW + VECTOR];
        size += step[i] * step[i] * unit_weight(i, rules->lever);
    }
    bool is_sane = size < 1;
    state->last_step = is_sane ? sqrt(size) : 1;
    if (!is_sane || (size <= min_step * min_step && (rules->terms == 1 || state->gain > 0)))
        state->steps_left = 0;
    if (!is_sane)
        return;
    move_pose(state->target_from_source.m, (float3)(step[0], step[1], step[2]),
              (float3)(step[3], step[4], step[5]));
#pragma unroll
    for (int i = 0; i < 6; i++)
        state->travelled[i] += step[i];
    if (rules->terms == 1)
        return;
#pragma unroll
    for (int i = 0; i < 6; i++)
        wish[i] = work->wishes[TRACKING_COLOR][i] + state->color_offset[i] - step[i];
#pragma unroll
    for (int i = 0; i < 6; i++) {
        float offset = 0;
#pragma unroll
        for (int k = 0; k < 6; k++)
            offset += work->follows[i * 6 + k] * wish[k];
        state->color_offset[i] = offset;
    }
    match_exposure(state);
}

/* Neighbouring pixels share their errors. A whole image is worth this many independent measurements
 * of depth, and of grey. */
#define INDEPENDENT_DEPTHS 300.0f
#define INDEPENDENT_GREYS 1500.0f

/* A coarse level ends at a step that is this many times as large, since the next one refines it. */
#define COARSE_HASTE 3

/* For the whole group. Without sums it still passes its barriers, which PoCL miscompiles in a
 * branch. */
INLINE void advance(local struct tracking_state *state, const struct tracking_rules *rules,
                    const struct tracking_pyramid *source, bool has_sums,
                    local struct workspace *work) {
    int level = state->level;
    float2 shares =
        fmin((float2)(INDEPENDENT_DEPTHS / level_pixels(source, level),
                      INDEPENDENT_GREYS / level_pixels(source, max(level, rules->finest_color))),
             1.0f);
    float weight = shares.x * state->sums[TRACKING_DEPTH][TRACKING_WEIGHT];
    weigh_terms(state, rules, shares, work);
    if (rules->terms > 1)
        loosen_color(rules, work);
    find_step(state, rules, weight, work);
    if (get_local_id(0) == 0 && has_sums) {
        state->weight = weight;
        take_step(state, rules,
                  fmax(rules->min_step, rules->settled_share * (level ? COARSE_HASTE : 1) *
                                            (1 << level) / fabs(source->fx)),
                  work);
    }
}
