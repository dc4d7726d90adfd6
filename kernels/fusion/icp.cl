/* Point-to-plane ICP, in the target camera's frame. Every sum has a fixed order. */
#include "kernels/fusion/camera.h"

/* The Jacobian, the residual and 0. */
INLINE float8 plane_row(float3 point, float3 partner, float3 normal, float3 lever) {
    return (float8)(normal, cross(lever, normal), inner(normal, partner - point), 0);
}

INLINE enum fusion_match match_pixel(float4 surfel, float3 ray, const struct fusion_affine *pose,
                                     global const float4 *target,
                                     const struct fusion_pinhole *target_camera,
                                     const struct fusion_gates *gates, float8 *row) {
    if (surfel.x != surfel.x)
        return FUSION_NO_INPUT;
    float3 point = moved(pose, ray * surfel.w);
    float2 pixel = pinhole_pixel(target_camera, point);
    int at = pixel_index(target_camera, pixel);
    if (!(point.z > 0) || at < 0)
        return FUSION_OUTSIDE;
    float4 model = target[at];
    if (model.x != model.x)
        return FUSION_NO_MODEL;
    float3 partner = pixel_ray(target_camera, pixel.x + 0.5f, pixel.y + 0.5f) * model.w;
    if (inner(partner - point, partner - point) > gates->max_distance * gates->max_distance)
        return FUSION_TOO_FAR;
    if (inner(turned(pose, surfel.xyz), model.xyz) < gates->min_normal_dot)
        return FUSION_WRONG_NORMAL;
    *row = plane_row(point, partner, model.xyz, gates->jacobian_at_target ? partner : point);
    return FUSION_MATCHED;
}

/* Whole rows of [J r]' W [J r] cost a CPU one instruction each; a GPU's compiler drops the lanes
 * that pack_sums leaves out. */
struct running_sums {
    float8 rows[6];
    float squares, matched, overlap, weight, agreeing;
};

INLINE void add_row(struct running_sums *sums, float8 row, float weight) {
    float8 weighted = row * weight;
    sums->rows[0] += weighted * row.s0;
    sums->rows[1] += weighted * row.s1;
    sums->rows[2] += weighted * row.s2;
    sums->rows[3] += weighted * row.s3;
    sums->rows[4] += weighted * row.s4;
    sums->rows[5] += weighted * row.s5;
    sums->squares += row.s6 * row.s6;
    sums->matched += 1;
    sums->weight += weight;
}

INLINE void pack_sums(const struct running_sums *sums, float packed[FUSION_SUMS]) {
    const float8 *r = sums->rows;
    vstore16((float16)(r[0].s0123, r[0].s45, r[1].s1234, r[1].s5, r[2].s2345, r[3].s3), 0, packed);
    vstore16((float16)(r[3].s45, r[4].s45, r[5].s5, r[0].s6, r[1].s6, r[2].s6, r[3].s6, r[4].s6,
                       r[5].s6, sums->squares, sums->matched, sums->overlap, sums->weight,
                       sums->agreeing),
             1, packed);
}

#if RM_GPU
/* An odd row length keeps the items that read down a column on different banks. */
#define TABLE_ROW (GROUP / 2 + 1)
#define TEAMS (GROUP / FUSION_SUMS)

/* Adds the parts that the group's teams of FUSION_SUMS items hold. The first team gets the sums. */
INLINE float join_teams(float part, local float *table) {
    int item = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    table[item] = part;
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int team = 0; team < TEAMS; team++)
        sum += table[team * FUSION_SUMS + item % FUSION_SUMS];
    return sum;
}

INLINE void sum_items(const float own[FUSION_SUMS], local float *table, global float *partial) {
    int item = get_local_id(0), column = item % (GROUP / 2);
#pragma unroll
    for (int i = 0; i < FUSION_SUMS; i++)
        if (item < GROUP / 2)
            table[i * TABLE_ROW + column] = own[i];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < FUSION_SUMS; i++)
        if (item >= GROUP / 2)
            table[i * TABLE_ROW + column] += own[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float part = 0;
    for (int i = item / FUSION_SUMS; i < GROUP / 2; i += TEAMS)
        part += table[item % FUSION_SUMS * TABLE_ROW + i];
    float sum = join_teams(part, table);
    if (item < FUSION_SUMS)
        partial[item] = sum;
}

INLINE void sum_groups(global const float *partials, int groups, local float *table,
                       local float *sums) {
    float part = 0;
#pragma unroll 16
    for (int i = get_local_id(0); i < groups * FUSION_SUMS; i += GROUP)
        part += partials[i];
    float sum = join_teams(part, table);
    if (get_local_id(0) < FUSION_SUMS)
        sums[get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
}
#else
#define TABLE_ROW 1

INLINE void sum_items(const float own[FUSION_SUMS], local float *table, global float *partial) {
    for (int i = 0; i < FUSION_SUMS; i++)
        partial[i] = own[i];
}

INLINE void sum_groups(global const float *partials, int groups, local float *table,
                       local float *sums) {
    for (int i = 0; i < FUSION_SUMS; i++)
        sums[i] = 0;
    for (int i = 0; i < groups * FUSION_SUMS; i++)
        sums[i % FUSION_SUMS] += partials[i];
}
#endif

/* Solves the normal equations with a spring towards the first guess, which also keeps directions
 * that the view leaves free from running away. False if the step is not to be trusted. */
INLINE bool solve_step(local const struct fusion_icp_state *state, float prior, float step[6]) {
    float a[6][6], spring = prior * state->sums[FUSION_SUM_WEIGHT];
#pragma unroll
    for (int i = 0, at = FUSION_SUM_JTJ; i < 6; i++) {
#pragma unroll
        for (int j = i; j < 6; j++)
            a[i][j] = state->sums[at++];
        a[i][i] = a[i][i] * 1.000001f + spring;
        step[i] = state->sums[FUSION_SUM_JTR + i] - spring * state->travelled[i];
    }
#pragma unroll
    for (int i = 0; i < 6; i++) {
        a[i][i] = 1 / a[i][i];
#pragma unroll
        for (int j = i + 1; j < 6; j++) {
            float factor = a[i][j] * a[i][i];
            step[j] -= factor * step[i];
#pragma unroll
            for (int k = j; k < 6; k++)
                a[j][k] -= factor * a[i][k];
        }
    }
    float size = 0;
#pragma unroll
    for (int i = 5; i >= 0; i--) {
#pragma unroll
        for (int j = i + 1; j < 6; j++)
            step[i] -= a[i][j] * step[j];
        step[i] *= a[i][i];
        size += step[i] * step[i];
    }
    return state->sums[FUSION_SUM_MATCHED] >= 12 && size < 1;
}

/* Applies the twist's exponential. Steps are under a radian, where the series is close enough. */
INLINE void apply_step(local float *pose, float3 linear, float3 angular) {
    float t = inner(angular, angular);
    float c = (1 - t / 20 * (1 - t / 42 * (1 - t / 72))) / 6;
    float b = (1 - t / 12 * (1 - t / 30 * (1 - t / 56))) / 2, a = 1 - t * c;
    float3 swept = cross(angular, linear);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float3 column = (float3)(pose[i], pose[4 + i], pose[8 + i]), once = cross(angular, column);
        column += a * once + b * cross(angular, once);
        if (i == 3)
            column += linear + b * swept + c * cross(angular, swept);
        pose[i] = column.x;
        pose[4 + i] = column.y;
        pose[8 + i] = column.z;
    }
}

INLINE void advance(local struct fusion_icp_state *state, const struct fusion_icp_rules *rules) {
    float step[6], size = 0;
    if (solve_step(state, rules->prior, step)) {
        apply_step(state->target_from_source.m, (float3)(step[0], step[1], step[2]),
                   (float3)(step[3], step[4], step[5]));
#pragma unroll
        for (int i = 0; i < 6; i++) {
            state->travelled[i] += step[i];
            size += step[i] * step[i];
        }
    }
    if (size <= rules->min_step * rules->min_step)
        state->settled_level = state->summed_level;
}

/* Weighs a match by the sensor's noise at its depth, and by Huber's loss. */
INLINE void add_match(struct running_sums *sums, float8 row, float depth,
                      const struct fusion_icp_rules *rules) {
    float spread = rules->noise_growth * depth * depth;
    float variance = rules->noise_floor * rules->noise_floor + spread * spread;
    float limit = rules->robust_width * sqrt(variance), miss = fabs(row.s6);
    add_row(sums, row, limit / (variance * (miss > limit ? miss : limit)));
    sums->agreeing += miss * miss < 9 * variance;
}

/* One iteration a launch. Groups cannot wait for each other, so each first adds up and solves the
 * previous launch's partial sums for itself, all to the same pose, and then sums its rows of the
 * image at that pose. A last launch with `level` -1 only solves. */
kernel void fusion_icp(global const float4 *source, struct fusion_pinhole camera,
                       global const float4 *target, struct fusion_pinhole target_camera,
                       struct fusion_icp_rules rules, struct fusion_affine guess, int launch,
                       int level, int groups, global float *partials,
                       global struct fusion_report *report) {
    local float table[FUSION_SUMS * TABLE_ROW];
    local struct fusion_icp_state state;
    int item = get_local_id(0), now = launch & 1, before = !now;
    bool pending = launch > 0 && report->icp[before].summed_level >= 0;
    local float *words = (local float *)&state;
    int word_count = sizeof state / sizeof(float);

    sum_groups(partials + before * groups * FUSION_SUMS, pending ? groups : 0, table, state.sums);
    for (int i = item; i < word_count; i += GROUP) {
        bool is_new_sum =
            pending && words + i >= state.sums && words + i < state.sums + FUSION_SUMS;
        if (!is_new_sum)
            ((local int *)words)[i] = launch ? ((global const int *)&report->icp[before])[i] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        if (launch == 0) {
            state.target_from_source = guess;
            state.settled_level = -1;
        }
        if (pending)
            advance(&state, &rules);
        state.summed_level = level == state.settled_level ? -1 : level;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < word_count && get_group_id(0) == 0; i += GROUP)
        ((global int *)&report->icp[now])[i] = ((local int *)words)[i];

    struct fusion_affine pose = state.target_from_source;
    struct running_sums sums = {0};
    int height = state.summed_level < 0 ? 0 : camera.height;
    for (int y = get_group_id(0); y < height; y += groups)
        for (int x = item; x < camera.width; x += GROUP) {
            float4 surfel = source[y * camera.width + x];
            float8 row;
            enum fusion_match match = match_pixel(surfel, pixel_ray(&camera, x, y), &pose, target,
                                                  &target_camera, &rules.gates, &row);
            if (match == FUSION_MATCHED)
                add_match(&sums, row, surfel.w, &rules);
            sums.overlap += match == FUSION_MATCHED || match >= FUSION_TOO_FAR;
        }
    float own[FUSION_SUMS];
    pack_sums(&sums, own);
    sum_items(own, table, partials + (now * groups + get_group_id(0)) * FUSION_SUMS);
}

INLINE void store_row(int at, enum fusion_match match, float8 row, global float *jacobians,
                      global float *residuals, global uchar *statuses) {
    row = match == FUSION_MATCHED ? row : (float8)0;
    vstore3(row.s012, 2 * at, jacobians);
    vstore3(row.s345, 2 * at + 1, jacobians);
    residuals[at] = row.s6;
    statuses[at] = match;
}

/* Each pixel's part in the system, for those who want to see it. */
kernel void fusion_pixel_rows(global const float4 *source, struct fusion_pinhole camera,
                              global const float4 *target, struct fusion_pinhole target_camera,
                              struct fusion_gates gates, struct fusion_affine pose,
                              global float *jacobians, global float *residuals,
                              global uchar *statuses) {
    int x = get_global_id(0), y = get_global_id(1), at = y * camera.width + x;
    if (x >= camera.width || y >= camera.height)
        return;
    float8 row = 0;
    enum fusion_match match = match_pixel(source[at], pixel_ray(&camera, x, y), &pose, target,
                                          &target_camera, &gates, &row);
    store_row(at, match, row, jacobians, residuals, statuses);
}

/* The same for ready-made pairs. Their coordinates start at `origin`, which levers get back. */
kernel void fusion_pair_rows(global const float *points, global const float *partners,
                             global const float *normals, int count, int jacobian_at_target,
                             struct fusion_affine pose, float4 origin, global float *jacobians,
                             global float *residuals, global uchar *statuses) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    float3 point = moved(&pose, vload3(at, points)), partner = vload3(at, partners);
    float3 normal = vload3(at, normals), lever = jacobian_at_target ? partner : point;
    enum fusion_match match = !all(isfinite(point)) ? FUSION_NO_INPUT
                              : !all(isfinite(partner) & isfinite(normal)) || all(normal == 0)
                                  ? FUSION_NO_MODEL
                                  : FUSION_MATCHED;
    store_row(at, match, plane_row(point, partner, normal, lever + origin.xyz), jacobians,
              residuals, statuses);
}

/* Unweighted partial sums of such rows; each item takes `run` of them. */
kernel void fusion_sum_rows(global const float *jacobians, global const float *residuals,
                            global const uchar *statuses, int count, int run,
                            global float *partials) {
    int first = get_global_id(0) * run;
    if (first >= count)
        return;
    struct running_sums sums = {0};
    for (int at = first; at < min(count, first + run); at++) {
        float8 row =
            (float8)(vload3(2 * at, jacobians), vload3(2 * at + 1, jacobians), residuals[at], 0);
        if (statuses[at] == FUSION_MATCHED)
            add_row(&sums, row, 1);
    }
    float own[FUSION_SUMS];
    pack_sums(&sums, own);
    for (int i = 0; i < FUSION_SUMS; i++)
        partials[get_global_id(0) * FUSION_SUMS + i] = own[i];
}
