/* Point-to-plane distances and their Jacobians, pixel by pixel or pair by pair, in the target's
 * frame. kernels/tracking/align.cl finds the pose. Every sum has a fixed order. */
#include "kernels/fusion/camera.h"

INLINE int upper_place(int row, int column) {
    return FUSION_SUM_JTJ + row * (11 - row) / 2 + column;
}

struct rows {
    ints status;      /* enum fusion_match */
    floats values[7]; /* the Jacobian and the residual; 0 unless matched */
};

INLINE struct rows plane_rows(ints status, struct vectors gap, struct vectors normal,
                              struct vectors lever) {
    struct vectors moment = wide_cross(lever, normal);
    struct rows rows = {
        status,
        {normal.x, normal.y, normal.z, moment.x, moment.y, moment.z, wide_inner(normal, gap)}};
#pragma unroll
    for (int i = 0; i < 7; i++)
        rows.values[i] = status == FUSION_MATCHED ? rows.values[i] : (floats)0;
    return rows;
}

struct images {
    global const float4 *source, *target;
    struct kernel_sensor camera, target_camera;
};

/* Pairs LANES pixels of the source, from (x, y) on. */
INLINE struct rows match_pixels(const struct images *images, const struct kernel_affine *pose,
                                const struct fusion_gates *gates, int x, int y) {
    ints column = x + LANE_NUMBERS, width = images->camera.width;
    struct surfels own = gather_surfels(images->source, y * width + min(column, width - 1));
    struct vectors point = pinhole_points(&images->camera, column, (ints)y, own.depth);
    point = wide_turned(pose, point);
    point = (struct vectors){point.x + pose->m[3], point.y + pose->m[7], point.z + pose->m[11]};
    struct pixels pixel = pinhole_nearest_pixels(&images->target_camera, point);
    struct surfels model =
        gather_surfels(images->target, pixel.y * images->target_camera.width + pixel.x);
    struct vectors partner = pinhole_points(&images->target_camera, pixel.x, pixel.y, model.depth);
    struct vectors gap = {partner.x - point.x, partner.y - point.y, partner.z - point.z};

    floats facing = wide_inner(wide_turned(pose, own.normal), model.normal);
    /* Oclgrind miscomputes these as a chain of conditional operators. */
    ints status =
        select((ints)FUSION_MATCHED, (ints)FUSION_WRONG_NORMAL, facing < gates->min_normal_dot);
    status = select(status, (ints)FUSION_TOO_FAR,
                    wide_inner(gap, gap) > gates->max_distance * gates->max_distance);
    status = select(status, (ints)FUSION_NO_MODEL, model.normal.x != model.normal.x);
    status = select((ints)FUSION_OUTSIDE, status, pixel.inside);
    status = select(status, (ints)FUSION_NO_INPUT, own.normal.x != own.normal.x || column >= width);
    return plane_rows(status, gap, model.normal, gates->jacobian_at_target ? partner : point);
}

INLINE void add_rows(floats sums[FUSION_SUMS], const struct rows *rows) {
    const floats *row = rows->values;
#pragma unroll
    for (int i = 0; i < 6; i++) {
#pragma unroll
        for (int j = 0; j < 6; j++)
            if (j >= i)
                sums[upper_place(i, j)] += row[i] * row[j];
        sums[FUSION_SUM_JTR + i] += row[i] * row[6];
    }
    sums[FUSION_SUM_SQUARES] += row[6] * row[6];
    sums[FUSION_SUM_MATCHED] += rows->status == FUSION_MATCHED ? (floats)1 : (floats)0;
}

INLINE void store_rows(const struct rows *rows, int first, int count, global float *jacobians,
                       global float *residuals, global uchar *statuses) {
    for (int lane = 0; lane < min(count, LANES); lane++) {
#pragma unroll
        for (int i = 0; i < 6; i++)
            jacobians[6 * (size_t)(first + lane) + i] = lane_of(rows->values[i], lane);
        residuals[first + lane] = lane_of(rows->values[6], lane);
        statuses[first + lane] = lane_of(to_floats(rows->status), lane);
    }
}

/* Each pixel's Jacobian, residual and status, for the outputs and pictures that show them. */
kernel void fusion_pixel_rows(global const float4 *source, struct kernel_sensor camera,
                              global const float4 *target, struct kernel_sensor target_camera,
                              struct fusion_gates gates, struct kernel_affine pose,
                              global float *jacobians, global float *residuals,
                              global uchar *statuses) {
    int x = get_global_id(0) * LANES, y = get_global_id(1);
    if (x >= camera.width || y >= camera.height)
        return;
    struct images images = {source, target, camera, target_camera};
    struct rows rows = match_pixels(&images, &pose, &gates, x, y);
    store_rows(&rows, y * camera.width + x, camera.width - x, jacobians, residuals, statuses);
}

INLINE struct vectors spread_over_lanes(float3 v) {
    return (struct vectors){v.x, v.y, v.z};
}

/* The same for ready-made pairs. Their coordinates count from `origin`, which is added back for the
 * rotational part of the Jacobian. */
kernel void fusion_pair_rows(global const float *points, global const float *partners,
                             global const float *normals, int count, int jacobian_at_target,
                             struct kernel_affine pose, float4 origin, global float *jacobians,
                             global float *residuals, global uchar *statuses) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    float3 point = affine_point(&pose, vload3(at, points)), partner = vload3(at, partners);
    float3 normal = vload3(at, normals), lever = jacobian_at_target ? partner : point;
    int status = !all(isfinite(point))                                            ? FUSION_NO_INPUT
                 : !all(isfinite(partner) & isfinite(normal)) || all(normal == 0) ? FUSION_NO_MODEL
                                                                                  : FUSION_MATCHED;
    struct rows rows = plane_rows((ints)status, spread_over_lanes(partner - point),
                                  spread_over_lanes(normal), spread_over_lanes(lever + origin.xyz));
    store_rows(&rows, at, 1, jacobians, residuals, statuses);
}

/* Unweighted partial sums of such rows; each item takes `run` of them. */
kernel void fusion_sum_rows(global const float *jacobians, global const float *residuals,
                            global const uchar *statuses, int count, int run,
                            global float *partials) {
    int first = get_global_id(0) * run, end = min(count, first + run);
    if (first >= count)
        return;
    floats sums[FUSION_SUMS] = {0};
    for (int next = first; next < end; next += LANES) {
        ints at = min(next + LANE_NUMBERS, (ints)(end - 1)), within = next + LANE_NUMBERS < end;
        struct rows rows = {select((ints)FUSION_NO_INPUT, to_ints(gather(statuses, at)), within)};
#pragma unroll
        for (int i = 0; i < 7; i++) {
            ints place = i < 6 ? 6 * at + i : at;
            global const float *from = i < 6 ? jacobians : residuals;
            rows.values[i] = within ? gather(from, place) : (floats)0;
        }
        add_rows(sums, &rows);
    }
#pragma unroll
    for (int i = 0; i < FUSION_SUMS; i++)
        partials[get_global_id(0) * FUSION_SUMS + i] = sum_lanes(sums[i]);
}
