/* Aligning one RGB-D image to another, by point-to-plane distances and by greys. The source's
 * pixels are carried into the target's frame, where the unknown motion acts. */
#include "kernels/tracking/solve.h"

struct images {
    global const float4 *source, *target;
    global const int *source_colors, *target_colors;
    struct kernel_sensor camera, target_camera;
    struct kernel_affine pose;
    struct kernel_twist motion;
    float shutter;
    float4 moving; /* as find_moving gives it */
};

/* LANES pixels of the source, in the target's frame. */
struct carried {
    ints x, y;
    struct surfels own;   /* in the source's frame */
    struct vectors point; /* at the time of the target's row that sees it */
    floats time;
    ints may_move;
    struct pixels pixel;
};

INLINE struct carried carry(const struct images *images, int first,
                            const struct kernel_twist *offset) {
    const struct kernel_sensor *target = &images->target_camera;
    int width = images->camera.width, count = width * images->camera.height;
    ints at = first + LANE_NUMBERS;
    struct carried c = {.own = gather_surfels(images->source, min(at, (ints)(count - 1)))};
    c.own.depth = at < count ? c.own.depth : (floats)0;
    c.may_move = c.own.depth > images->moving.x && c.own.depth < images->moving.y;
    c.y = first / width;
    c.x = at - c.y * width;
    c.own.depth = c.x < 2 * width ? c.own.depth : (floats)0;
    ints wraps = clamp(c.x - (width - 1), (ints)0, (ints)1);
    c.y += wraps;
    c.x -= wraps * width;
    struct vectors p =
        wide_turned(&images->pose, pinhole_points(&images->camera, c.x, c.y, c.own.depth));
    const float *m = images->pose.m;
    p = (struct vectors){p.x + m[3], p.y + m[7], p.z + m[11]};
    if (offset)
        p = wide_swept(offset, 1, p);
    c.time = row_time(target, p.y / p.z * target->fy + target->cy);
    c.time = fabs(c.time) < 1 ? c.time : (floats)0;
    c.point = wide_swept(&images->motion, -images->shutter * c.time, p);
    c.pixel = pinhole_nearest_pixels(target, c.point);
    c.pixel.inside = c.pixel.inside && c.own.depth > 0;
    return c;
}

INLINE struct vectors kept(ints keep, struct vectors v) {
    return (struct vectors){keep ? v.x : (floats)0, keep ? v.y : (floats)0, keep ? v.z : (floats)0};
}

/* `own` and `other` are the residual's gradient by the point, as each image has it. */
INLINE void add_rows(floats sums[TRACKING_SUMS], struct vectors point, struct vectors own,
                     struct vectors other, floats residual, floats weight, floats row[6]) {
    struct vectors moment = wide_cross(point, own), other_moment = wide_cross(point, other);
    floats own_row[6] = {own.x, own.y, own.z, moment.x, moment.y, moment.z};
    floats other_row[6] = {other.x,        other.y,        other.z,
                           other_moment.x, other_moment.y, other_moment.z};
#pragma unroll
    for (int i = 0; i < 6; i++)
        row[i] = weight * own_row[i];
#pragma unroll
    for (int i = 0; i < 6; i++) {
#pragma unroll
        for (int j = 0; j < 6; j++)
            if (j >= i) {
                int place = i * (11 - i) / 2 + j;
                sums[TRACKING_JTJ + place] += row[i] * own_row[j];
                sums[TRACKING_JTT + place] +=
                    0.5f * (row[i] * other_row[j] + row[j] * other_row[i]);
            }
        sums[TRACKING_JTR + i] += row[i] * residual;
    }
    sums[TRACKING_WEIGHT] += weight;
}

/* For a residual's square in variances. Far outliers pull less and less, so that what moves is left
 * out and not averaged in. */
INLINE floats robust_weight(floats square, float width) {
    floats fade = 1 / (1 + square * (1 / (9 * width * width)));
    return fade * fade;
}

/* From 0 to 1, with a mean of a half on Gaussian noise. Half the pixels may be outliers. */
INLINE floats largeness(floats square) {
    return square / (square + 0.374f);
}

/* At a coarse level a residual is mostly motion that is still to be found. It is expected to be
 * this share of a pixel. */
#define COARSE_SLACK 0.35f
/* What may be moving is taken to be off by this share of its depth, so it holds only the directions
 * that nothing else does. */
#define MOVING_SLACK 0.1f
/* In variances. A larger residual counts as this in the RMS. */
#define OUTLIER 36
#define NEAREST_TRUSTED 0.9f

/* Near pixels are precise, but they are what moves, and a little of that fills much of a view. So
 * what is nearer than this depth counts by its area, and as if it had the noise of this depth. At
 * the finest level that holds only as far as the rules are wary. */
INLINE float background_depth(const struct images *images, const struct tracking_rules *rules,
                              int level) {
    return (level ? 1 : rules->wariness) * NEAREST_TRUSTED * images->moving.w;
}

INLINE floats area_share(floats depth, float background) {
    return depth < background ? depth * depth / (background * background) : (floats)1;
}

INLINE void add_depths(floats sums[TRACKING_SUMS], const struct images *images,
                       const struct tracking_rules *rules, int level, int first) {
    const struct kernel_sensor *camera = &images->target_camera;
    struct carried c = carry(images, first, 0);
    sums[TRACKING_VALID] += count_of(c.own.depth > 0);
    if (!any_lane(c.pixel.inside))
        return;
    struct surfels met = gather_surfels(images->target, c.pixel.y * camera->width + c.pixel.x);
    struct vectors partner = pinhole_points(camera, c.pixel.x, c.pixel.y, met.depth);
    struct vectors gap = {partner.x - c.point.x, partner.y - c.point.y, partner.z - c.point.z};
    struct vectors normal = wide_turned(&images->pose, c.own.normal);

    floats floor = camera->noise_floor * camera->noise_floor;
    floats noise = sensor_variance(camera, met.depth);
    floats slack = met.depth * (level ? COARSE_SLACK / camera->fx : 0),
           variance = noise + slack * slack;
    variance += c.may_move ? MOVING_SLACK * MOVING_SLACK * c.own.depth * c.own.depth : (floats)0;
    floats reach = rules->max_distance * (1 + level);
    floats facing = wide_inner(normal, met.normal);
    ints overlaps = c.pixel.inside && met.depth > 0 && facing == facing;
    ints matched = overlaps && facing >= rules->min_normal_dot &&
                   wide_inner(gap, gap) <= reach * reach + 9 * noise;
    normal = kept(matched, normal);
    floats residual = wide_inner(normal, kept(matched, gap)),
           square = residual * residual / variance;
    floats one = count_of(matched), row[6];
    float background = background_depth(images, rules, level);
    float far_slack = level ? background * COARSE_SLACK / camera->fx : 0;
    floats weight = one * robust_weight(square, rules->robust_width) /
                    greater(variance, sensor_variance(camera, background) + far_slack * far_slack);
    weight *= area_share(met.depth, background);
    struct vectors point = kept(matched, c.point);
    add_rows(sums, point, normal, kept(matched, met.normal), residual, weight, row);

    sums[TRACKING_MATCHED] += one;
    sums[TRACKING_SQUARES] += c.may_move ? (floats)0 : lesser(square, (floats)OUTLIER) * variance;
    overlaps = select(overlaps, (ints)0, c.may_move);
    matched = select(matched, (ints)0, c.may_move);
    sums[TRACKING_IN_VIEW] += count_of(c.pixel.inside);
    sums[TRACKING_OVERLAP] += count_of(overlaps);
    sums[TRACKING_AGREEING] += count_of(matched && square < 9);
    sums[TRACKING_SEEN_THROUGH] +=
        count_of(overlaps && gap.z > 0 && gap.z * gap.z > reach * reach + 9 * noise);
    sums[TRACKING_HIDDEN] +=
        count_of(overlaps && gap.z < 0 && gap.z * gap.z > reach * reach + 9 * noise);
    if (level)
        return;
    one = c.may_move ? (floats)0 : one;
    floats floor_share = one * floor / noise, size = largeness(square);
    sums[TRACKING_NOISE] += floor_share;
    sums[TRACKING_NOISE + 1] += floor_share * size;
    sums[TRACKING_NOISE + 2] += one - floor_share;
    sums[TRACKING_NOISE + 3] += (one - floor_share) * size;
    struct vectors moved = wide_swept(&images->motion, -c.time, point);
    floats column = wide_inner(normal, moved) - wide_inner(normal, point);
#pragma unroll
    for (int i = 0; i < 6; i++)
        sums[TRACKING_SHUTTER + i] += row[i] * column;
    sums[TRACKING_SHUTTER + 6] += weight * column * residual;
    sums[TRACKING_SHUTTER + 7] += weight * column * column;
}

/* A grey, and its slopes for a pixel along x and y. */
struct shades {
    ints valid;
    floats grey, per_x, per_y;
};

INLINE struct shades own_shades(global const int *colors, const struct kernel_sensor *camera,
                                int first, const struct carried *c) {
    int width = camera->width, count = width * camera->height;
    ints centre = grey_of(load_words(colors, first, 0, count));
    ints left = grey_of(load_words(colors, first - 1, 0, count));
    ints right = grey_of(load_words(colors, first + 1, 0, count));
    ints up = grey_of(load_words(colors, first - width, 0, count));
    ints down = grey_of(load_words(colors, first + width, 0, count));
    ints least = min(min(min(left, right), min(up, down)), centre);
    return (struct shades){least > TRACKING_PAINT_ONLY && c->x > 0 && c->x < width - 1,
                           to_floats(centre), 0.5f * to_floats(right - left),
                           0.5f * to_floats(down - up)};
}

INLINE struct shades shades_between(global const int *colors, const struct kernel_sensor *camera,
                                    const struct pixels *pixel) {
    floats left = floor(pixel->off_x), up = floor(pixel->off_y);
    floats across = pixel->off_x - left, down = pixel->off_y - up;
    ints x = pixel->x + to_ints(pixel->inside ? left : (floats)0);
    ints y = pixel->y + to_ints(pixel->inside ? up : (floats)0);
    ints valid =
        pixel->inside && x >= 0 && y >= 0 && x < camera->width - 1 && y < camera->height - 1;
    int last = camera->width * camera->height - 1;
    ints at = valid ? y * camera->width + x : (ints)0, below = min(at + camera->width, (ints)last);
    ints top_right = min(at + 1, (ints)last), bottom_right = min(below + 1, (ints)last);
    ints greys[4] = {grey_of(gather_ints(colors, at)), grey_of(gather_ints(colors, top_right)),
                     grey_of(gather_ints(colors, below)),
                     grey_of(gather_ints(colors, bottom_right))};
    valid = valid && min(min(greys[0], greys[1]), min(greys[2], greys[3])) > TRACKING_PAINT_ONLY;
    floats top_slope = to_floats(greys[1] - greys[0]),
           bottom_slope = to_floats(greys[3] - greys[2]);
    floats top = to_floats(greys[0]) + across * top_slope,
           bottom = to_floats(greys[2]) + across * bottom_slope;
    return (struct shades){valid, top + down * (bottom - top),
                           top_slope + down * (bottom_slope - top_slope), bottom - top};
}

/* The gradient of a grey by the point that is seen. */
INLINE struct vectors spatial_slope(const struct kernel_sensor *camera, struct vectors point,
                                    const struct shades *shades, float gain) {
    floats nearness = 1 / point.z;
    floats x = shades->per_x * (gain * camera->fx) * nearness;
    floats y = shades->per_y * (gain * camera->fy) * nearness;
    return (struct vectors){x, y, -(x * point.x + y * point.y) * nearness};
}

/* A pixel's grey is expected to be off by what this share of a pixel's shift would change. */
#define GREY_SLACK 0.25f

INLINE void add_greys(floats sums[TRACKING_SUMS], const struct images *images,
                      const struct tracking_rules *rules, const struct kernel_twist *offset,
                      float2 exposure, int level, int first) {
    const struct kernel_sensor *camera = &images->target_camera;
    struct carried c = carry(images, first, offset);
    if (!any_lane(c.pixel.inside))
        return;
    struct shades own = own_shades(images->source_colors, &images->camera, first, &c);
    struct shades met = shades_between(images->target_colors, camera, &c.pixel);
    ints depth_at = 4 * (c.pixel.y * camera->width + c.pixel.x) + 3;
    floats depth = gather((global const float *)images->target, depth_at);
    ints is_hidden =
        depth > 0 && fabs(depth - c.point.z) > rules->max_distance * (1 + level) + 0.05f * depth;
    ints matched = select(select(own.valid && met.valid, (ints)0, is_hidden), (ints)0, c.may_move);

    struct vectors slope = kept(
        matched, wide_turned(&images->pose,
                             spatial_slope(&images->camera,
                                           pinhole_points(&images->camera, c.x, c.y, c.own.depth),
                                           &own, exposure.x)));
    struct vectors met_slope = kept(matched, spatial_slope(camera, c.point, &met, 1));
    floats steepness = (own.per_x * own.per_x + own.per_y * own.per_y) * (exposure.x * exposure.x);
    float slack = level ? 2 * GREY_SLACK : GREY_SLACK;
    floats variance = rules->color_noise * rules->color_noise + slack * slack * steepness;
    met.grey = matched ? met.grey : (floats)0;
    floats residual = exposure.x * own.grey + exposure.y - met.grey;
    floats square = residual * residual / variance, one = count_of(matched), row[6];
    /* Coarse levels keep some weight on every pixel, for the exposure's sake. */
    floats weight = one * robust_weight(square, rules->robust_width * (1 + level)) / variance;
    /* A shift moves a near pixel further, which would make up for one such share. */
    floats share = area_share(c.own.depth, background_depth(images, rules, 0));
    weight *= share * share;
    add_rows(sums, kept(matched, c.point), slope, met_slope, residual, weight, row);

    sums[TRACKING_MATCHED] += one;
    sums[TRACKING_GREYS] += weight * own.grey;
    sums[TRACKING_GREYS + 1] += weight * met.grey;
    sums[TRACKING_GREYS + 2] += weight * own.grey * own.grey;
    sums[TRACKING_GREYS + 3] += weight * met.grey * met.grey;
    floats scale = matched ? c.point.z * c.point.z / (camera->fx * camera->fx) : (floats)0;
    sums[TRACKING_SLOPES] += scale * wide_inner(slope, slope);
    sums[TRACKING_SLOPES + 1] += scale * wide_inner(met_slope, met_slope);
    sums[TRACKING_SLOPES + 2] += scale * wide_inner(slope, met_slope);
    sums[TRACKING_COLOR_NOISE] += one;
    sums[TRACKING_COLOR_NOISE + 1] += one * largeness(square);
}

/* A CPU's groups take runs of pixels, and a GPU's items neighbouring ones. */
#define RUN (RM_GPU ? GROUP : 64 * LANES)

INLINE int term_level(const struct tracking_rules *rules, int term, int level) {
    return term == TRACKING_COLOR ? max(level, rules->finest_color) : level;
}

INLINE int busy_groups(const struct tracking_rules *rules, const struct tracking_pyramid *source,
                       int level) {
    return min(rules->groups, (level_pixels(source, level) + RUN - 1) / RUN);
}

/* The state after the launch before, with the sums of that launch's groups at `level`. */
INLINE void load_state(local struct tracking_state *state,
                       global const struct tracking_state *before, global const float *partials,
                       const struct tracking_rules *rules, const struct tracking_pyramid *source,
                       bool is_first, int level) {
    int head = (sizeof *state - sizeof state->sums) / sizeof(int);
    EACH (i, head)
        ((local int *)state)[i] = is_first ? 0 : ((global const int *)before)[i];
    EACH (i, TRACKING_TERMS * TRACKING_SUMS) {
        int term = i / TRACKING_SUMS, place = i % TRACKING_SUMS;
        int groups = !is_first && term < rules->terms
                         ? busy_groups(rules, source, term_level(rules, term, level))
                         : 0;
        float sum = 0;
#pragma unroll 20
        for (int group = 0; group < groups; group++)
            sum += partials[(term * rules->groups + group) * TRACKING_SUMS + place];
        state->sums[term][place] = sum;
    }
    wait_for_group();
}

INLINE void choose_level(local struct tracking_state *state, const struct tracking_rules *rules) {
    while (state->steps_left == 0 && --state->level >= 0)
        state->steps_left = (state->level < 4 ? rules->iterations[0] : rules->iterations[1]) >>
                                state->level % 4 * 8 &
                            0xff;
    state->steps_left--;
}

/* One iteration a launch. Groups cannot wait for each other, so each first adds up and solves the
 * previous launch's partial sums for itself, all to the same pose, and then sums its share of one
 * term at that pose. Launches alternate between two states. When the finest level has ended, the
 * state's level is -1, and further launches only copy it. */
kernel void tracking_align(struct tracking_pyramid source, global const float4 *source_surfels,
                           global const int *source_colors, global const int *source_coarse,
                           struct tracking_pyramid target, global const float4 *target_surfels,
                           global const int *target_colors, global const int *target_coarse,
                           global const float4 *moving, struct tracking_rules rules,
                           struct kernel_affine guess, int launch, global float *partials,
                           global struct tracking_state *states) {
    local float table[TRACKING_SUMS * TABLE_ROW];
    local struct tracking_state state;
    local struct workspace work;
    int now = launch & 1, half_size = rules.terms * rules.groups * TRACKING_SUMS;
    int group = get_group_id(0), summed = launch ? states[!now].level : 0;
    int saved_words = group ? 0 : sizeof state / sizeof(int);
    if (summed < 0) {
        EACH (i, saved_words)
            ((global int *)(states + now))[i] = ((global int *)(states + !now))[i];
        return;
    }
    load_state(&state, states + !now, partials + !now * half_size, &rules, &source, launch == 0,
               summed);
    advance(&state, &rules, &source, launch > 0, &work);
    if (get_local_id(0) == 0) {
        if (launch == 0) {
            state.target_from_source = guess;
            state.level = min(source.levels, target.levels);
            state.moving_share = moving ? moving->z : 0;
        }
        choose_level(&state, &rules);
    }
    wait_for_group();
    EACH (i, saved_words)
        ((global int *)(states + now))[i] = ((local int *)&state)[i];

    int term = group / rules.groups, own = term_level(&rules, term, state.level);
    if (state.level < 0 || group % rules.groups >= busy_groups(&rules, &source, own))
        return;
    struct images images = {source_surfels + surfels_start(&source, own),
                            target_surfels + surfels_start(&target, own),
                            term && own ? source_coarse + greys_start(&source, own) : source_colors,
                            term && own ? target_coarse + greys_start(&target, own) : target_colors,
                            level_camera(&source, own),
                            level_camera(&target, own),
                            state.target_from_source,
                            rules.motion,
                            rules.shutter,
                            moving ? *moving : (float4)0};
    struct kernel_twist offset;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        images.motion.linear[i] -= state.travelled[i];
        images.motion.angular[i] -= state.travelled[3 + i];
        offset.linear[i] = state.color_offset[i];
        offset.angular[i] = state.color_offset[3 + i];
    }
    float2 exposure = state.gain > 0 ? (float2)(state.gain, state.bias) : (float2)(1, 0);
    floats sums[TRACKING_SUMS] = {0};
    int count = level_pixels(&source, own), level = state.level;
    for (int start = group % rules.groups * RUN; start < count; start += rules.groups * RUN)
        for (int at = start + get_local_id(0); at < min(start + RUN, count); at += GROUP * LANES)
            if (term == TRACKING_DEPTH)
                add_depths(sums, &images, &rules, level, at);
            else
                add_greys(sums, &images, &rules, &offset, exposure, level, at);
    sum_items(sums, table, partials + now * half_size + group * TRACKING_SUMS);
}
