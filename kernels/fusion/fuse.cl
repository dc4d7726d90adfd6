/* Updating voxels. A voxel is a running mean of its readings. A mean would need a hundred frames to
 * follow a change, so a voxel that several frames in a row contradict starts again. */
#include "kernels/fusion/paint.h"
#include "kernels/fusion/space.h"

/* A reading's weight fades from this share of the truncation behind the surface. Further back, its
 * distance is only a guess that would swell corners. An earlier fade would bias a noisy surface. */
#define TRUSTED_BEHIND 0.375f

INLINE floats trust_in(floats distance) {
    floats trust =
        distance < -TRUSTED_BEHIND ? (1 + distance) * (1 / (1 - TRUSTED_BEHIND)) : (floats)1;
    return trust * trust * trust;
}

/* A camera's reading counts fully up to the typical depth, and less beyond it, as the variance of a
 * sensor that triangulates grows. A scan's counts fully while its rows lie within a voxel. */
INLINE floats worth_at(const struct fusion_sight *sight, floats depth, float voxel_size,
                       bool is_scan) {
    float full = is_scan ? voxel_size * fabs(sight->camera.fy) : sight->typical_depth;
    floats nearness = depth > full ? full * full / (depth * depth) : (floats)1;
    return is_scan ? nearness : nearness * nearness;
}

INLINE floats in_weight_steps(floats share) {
    return to_floats(to_ints(share * (FUSION_WEIGHT_STEPS - 1) + 1.5f));
}

struct fusing {
    global const float *image, *findings;
    global const int *pixel_colors;
    const struct fusion_sight *sight;
    struct fusion_vote vote;
    float voxel_size, truncation; /* metres */
    global int *voxels, *colors;
    global uint *doubts;
    global uchar *lives;
};

/* Counts the readings that contradict their voxels, and gives the lanes that start again. `gap` is
 * the reading less the voxel, in truncations. A greater reading needs all the tiles around to have
 * seen through the voxel, and a lesser one a surface where the map has none nearby. So neither the
 * slant of a view, nor noise, nor an outline that a poor pose shifts, is a change. */
INLINE ints weigh_doubts(const struct fusing *frame, int index, const struct sighting *seen,
                         ints update, floats gap) {
    global uint *word = frame->doubts + index / FUSION_DOUBTS_PER_WORD;
    ints shift = 2 * (index % FUSION_DOUBTS_PER_WORD + LANE_NUMBERS);
    ints old = (ints)as_int(peek(word)) >> shift & FUSION_MAX_DOUBT;
    /* The mean moves towards each reading, so a doubt goes on at a smaller gap than it starts at.
     */
    ints differs =
        update && fabs(gap) > (old > 0 ? (floats)(CONTRADICTION / 2) : (floats)CONTRADICTION);
    if (!any_lane(differs || old > 0))
        return 0;
    const struct fusion_sight *sight = frame->sight;
    ints has_gone = finding(frame->findings, sight, seen, TILE_CLEAR) - seen->own >
                    depth_slack(sight, seen->own);
    /* The frame that shows a new surface may put it in the map at once, in a new block. */
    ints has_come = old > 0 || finding(frame->findings, sight, seen, TILE_IS_NEW) > 0;
    ints count = differs && (gap > 0 ? has_gone : has_come) ? old + (frame->vote.frames > 1 ? 2 : 1)
                 : update                                   ? (ints)0
                                                            : old;
    ints restarts = count > FUSION_MAX_DOUBT;
    ints flips = ((restarts ? (ints)0 : count) ^ old) << shift;
    int all_flips = 0;
    for (int lane = 0; lane < LANES; lane++)
        all_flips |= LANE(int, flips, lane);
    if (all_flips)
        atomic_xor(word, as_uint(all_flips));
    return restarts;
}

/* Gives the lanes whose red, green or blue changed. */
INLINE ints paint_run(const struct fusing *frame, int index, const struct sighting *seen,
                      ints is_near, ints restarts) {
    const struct fusion_sight *sight = frame->sight;
    ints old = load_lanes(frame->colors + index), painted = restarts ? (ints)0 : old;
    if (frame->pixel_colors && any_lane(is_near)) {
        ints is_smooth = finding(frame->findings, sight, seen, TILE_IS_SMOOTH) > 0;
        ints color = color_over_voxel(frame->pixel_colors, &sight->camera, seen, is_smooth,
                                      frame->voxel_size);
        floats added = frame->vote.frames * finding(frame->findings, sight, seen, TILE_QUALITY) *
                       view_weight(sight, seen->depth, frame->voxel_size);
        floats past = past_color_weight(sight, painted);
        painted = is_near && color < 0 ? blended(painted, color, past, added) : painted;
    }
    store_lanes(painted, frame->colors + index);
    return (painted ^ old) << 8 != 0 || (painted == 0) != (old == 0);
}

/* Voxels inside something new, beyond the truncation, are no longer known to be free. */
INLINE bool forget_inside(const struct fusing *frame, int index, const struct sighting *seen) {
    ints old = load_lanes(frame->voxels + index);
    ints is_inside = (old & 0xffff) == FUSION_DISTANCE_STEPS &&
                     seen->distance < -frame->truncation && is_just_behind(frame->sight, seen);
    if (!any_lane(is_inside))
        return false;
    is_inside &= finding(frame->findings, frame->sight, seen, TILE_IS_NEW) > 0;
    store_lanes(is_inside ? (ints)0 : old, frame->voxels + index);
    return any_lane(is_inside);
}

/* Updates LANES voxels along x, and says whether a mesh could show it. */
INLINE bool fuse_run(const struct fusing *frame, int index, struct vectors points, bool is_scan) {
    const struct fusion_sight *sight = frame->sight;
    struct sighting seen;
    look(frame->image, sight, points, frame->truncation, is_scan, &seen);
    floats distance = seen.distance * (1 / frame->truncation);
    ints update = seen.depth > 0 && distance >= -1, is_near = update && distance < 1;
    /* Readings beyond max_depth only clear what is well before all the readings around. */
    if (!sight->averages_only && any_lane(seen.depth < 0))
        update |= seen.depth < 0 &&
                  finding(frame->findings, sight, &seen, TILE_CLEAR) - seen.own > frame->truncation;
    bool forgot = forget_inside(frame, index, &seen);
    if (!any_lane(update))
        return forgot;
    distance = is_near ? distance : (floats)1;
    ints old = load_lanes(frame->voxels + index), restarts = 0;
    floats mean = to_floats(((old & 0xffff) ^ 0x8000) - 0x8000),
           past = to_floats(old >> 16 & 0xffff);
    floats gap = past > 0 ? distance - mean * (1.0f / FUSION_DISTANCE_STEPS) : (floats)0;
    floats worth = worth_at(sight, seen.depth > 0 ? seen.depth : (floats)sight->max_depth,
                            frame->voxel_size, is_scan);
    floats most = frame->vote.max_weight * FUSION_WEIGHT_STEPS;
    if (!sight->averages_only) {
        restarts = weigh_doubts(frame, index, &seen, update, gap);
        past = restarts ? (floats)0 : past;
        /* max_weight counts readings like this one, but what nearer ones have built stays. */
        most = greater(frame->vote.max_weight * in_weight_steps(worth), past);
    }
    floats added = in_weight_steps(worth * trust_in(distance)) * frame->vote.frames;
    floats weight = past + added;
    mean += (distance * FUSION_DISTANCE_STEPS - mean) * (added / weight);
    ints packed = to_ints(lesser(weight, most)) << 16 | (to_ints(mean + 32768.5f) ^ 0x8000);
    store_lanes(update ? packed : old, frame->voxels + index);
    if (frame->lives)
        set_lives(frame->lives + index, update, FUSION_WHOLE_LIFE);
    ints stays_free =
        (old & 0xffff) == FUSION_DISTANCE_STEPS && (packed & 0xffff) == FUSION_DISTANCE_STEPS;
    ints changed = update && packed != old && !stays_free;
    if (frame->colors && any_lane(is_near || restarts))
        changed |= paint_run(frame, index, &seen, is_near, restarts);
    return forgot || any_lane(changed);
}

/* The groups from `first_group` on take the listed blocks in turn. */
INLINE void integrate(const struct fusing *frame, const struct fusion_grid *grid,
                      global const struct fusion_slot *slots, global const uint *listed_slots,
                      global const struct fusion_report *report, global uint *stamps,
                      int first_group, bool is_scan) {
    const struct kernel_affine *camera_from_grid = &frame->sight->camera_from_grid;
    uint count = has_overflowed(report) ? 0 : report->surface.listed;
    float3 along_x = affine_direction(camera_from_grid, (float3)(1, 0, 0));
    for (uint i = get_group_id(0) - first_group; i < count; i += get_num_groups(0) - first_group) {
        struct fusion_slot slot = slots[listed_slots[i]];
        int3 first = first_voxel(grid, slot.key);
        bool changed = false;
        for (int at = get_local_id(0) * LANES; at < FUSION_BLOCK_VOXELS; at += GROUP * LANES) {
            float3 point =
                affine_point(camera_from_grid, convert_float3(first + voxel_in_block(at)));
            changed |= fuse_run(frame, slot.block * FUSION_BLOCK_VOXELS + at,
                                run_of_points(point, along_x), is_scan);
        }
        if (changed)
            stamps[slot.block] = frame->vote.version;
    }
}

/* The first `space_groups` clear free space, and the others update voxels. The frame's colours, the
 * voxels' colours and their lives may be null. */
#define INTEGRATE_KERNEL(name, is_scan)                                                            \
    kernel void name(                                                                              \
        global const float *image, global const float *findings, global const int *pixel_colors,   \
        struct fusion_sight sight, struct fusion_vote vote, struct fusion_grid grid,               \
        global const struct fusion_slot *slots, global const uint *listed_slots,                   \
        global const struct fusion_report *report, global int *voxels, global int *colors,         \
        global uint *doubts, global uchar *lives, global uint *stamps, struct fusion_space space,  \
        global const struct fusion_slot *space_slots, global const uint *listed_space,             \
        global uchar *cells, int space_groups) {                                                   \
        struct fusing frame = {image,                                                              \
                               findings,                                                           \
                               pixel_colors,                                                       \
                               &sight,                                                             \
                               vote,                                                               \
                               grid.voxel_size,                                                    \
                               grid.truncation * grid.voxel_size,                                  \
                               voxels,                                                             \
                               colors,                                                             \
                               doubts,                                                             \
                               lives};                                                             \
        if (get_group_id(0) < space_groups)                                                        \
            clear_space(image, &sight, findings, &space, space_slots, listed_space, report, cells, \
                        space_groups, is_scan);                                                    \
        else                                                                                       \
            integrate(&frame, &grid, slots, listed_slots, report, stamps, space_groups, is_scan);  \
    }

INTEGRATE_KERNEL(fusion_integrate, false)
INTEGRATE_KERNEL(fusion_integrate_scan, true)

/* The colours of `averages_only`: all views count alike, in the voxels near the frame's surface. */
kernel void fusion_paint_evenly(global const float *metres, global const uchar4 *pixel_colors,
                                struct fusion_sight sight, uint version, struct fusion_grid grid,
                                global const struct fusion_slot *slots,
                                global const uint *listed_slots,
                                global const struct fusion_report *report, global uchar4 *colors,
                                global uint *stamps) {
    uint count = has_overflowed(report) ? 0 : report->surface.listed;
    for (uint i = get_group_id(0); i < count; i += get_num_groups(0)) {
        struct fusion_slot slot = slots[listed_slots[i]];
        int3 first = first_voxel(&grid, slot.key);
        for (int at = get_local_id(0); at < FUSION_BLOCK_VOXELS; at += GROUP) {
            float3 point =
                affine_point(&sight.camera_from_grid, convert_float3(first + voxel_in_block(at)));
            int pixel =
                point.z > 0 ? pixel_index(&sight.camera, pinhole_pixel(&sight.camera, point)) : -1;
            if (pixel < 0 || metres[pixel] <= 0 || !pixel_colors[pixel].w ||
                fabs(metres[pixel] - point.z) > grid.truncation * grid.voxel_size)
                continue;
            global uchar4 *color = colors + slot.block * FUSION_BLOCK_VOXELS + at;
            float4 old = convert_float4(*color);
            float3 mean = (old.xyz * old.w + convert_float3(pixel_colors[pixel].xyz)) / (old.w + 1);
            *color = convert_uchar4((float4)(mean + 0.5f, min(old.w + 1, (float)MAX_COLOR_COUNT)));
            stamps[slot.block] = version;
        }
    }
}
