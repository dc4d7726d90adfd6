/* Changing the map. Which block of the pool a key gets depends on timing; no result does. */
#include "kernels/fusion/map.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

/* Enters blocks 0 to count - 1 in an empty table. */
kernel void fusion_index(global const ulong *keys, int count, uint slot_mask,
                         global struct fusion_slot *slots) {
    int block = get_global_id(0);
    if (block >= count)
        return;
    uint at = home_slot(keys[block], slot_mask);
    while (atom_cmpxchg(&slots[at].key, FUSION_NO_KEY, keys[block]) != FUSION_NO_KEY)
        at = (at + 1) & slot_mask;
    slots[at].block = block;
}

struct listing {
    volatile global struct fusion_slot *slots;
    global ulong *keys;
    global uint *listed_slots;
    volatile global struct fusion_report *report;
    struct fusion_visit visit;
    uint slot_mask;
};

/* A probe sequence this long means that the table is filling up. */
#define LONGEST_PROBE 256

INLINE void claim_block(const struct listing *list, uint at, ulong key) {
    uint block = list->visit.block_count + atomic_inc(&list->report->added_blocks);
    if (block >= list->visit.block_capacity) {
        atomic_or(&list->report->overflowed, 1);
        return;
    }
    list->slots[at].block = block;
    list->keys[block] = key;
}

/* A plain read of a word that other items may be changing. It only saves an atomic, which corrects
 * a stale value. CPUs and NVIDIA's GPUs give the old value or the new; OpenCL does not promise
 * that. */
#if RM_GPU && !RM_NVIDIA
#define peek(word) atomic_or(word, 0)
#define peek_key(key) atom_add(key, 0)
#else
#define peek(word) (*(word))
#define peek_key(key) (*(key))
#endif

/* Lists the block once. */
INLINE void list_block(const struct listing *list, ulong key, bool may_add) {
    uint at = home_slot(key, list->slot_mask);
    for (int probe = 0; probe < LONGEST_PROBE; probe++, at = (at + 1) & list->slot_mask) {
        ulong found = peek_key(&list->slots[at].key);
        if (found == FUSION_NO_KEY) {
            if (!may_add || peek(&list->report->overflowed))
                return;
            found = atom_cmpxchg(&list->slots[at].key, FUSION_NO_KEY, key);
            if (found == FUSION_NO_KEY) {
                claim_block(list, at, key);
                found = key;
            }
        }
        if (found != key)
            continue;
        uint number = list->visit.number;
        if (peek(&list->slots[at].visit) != number &&
            atomic_xchg(&list->slots[at].visit, number) != number) {
            uint place = atomic_inc(&list->report->listed_blocks);
            if (place < list->visit.block_capacity)
                list->listed_slots[place] = at;
        }
        return;
    }
    atomic_or(&list->report->overflowed, 1);
}

/* Lists the blocks within the truncation of the frame's surface, and adds those that are missing.
 * Each ray also looks at one point of the free space before it, so that a tile of 8 x 8 rays finds
 * the blocks of things that have since moved away. */
kernel void fusion_allocate(global const float *metres, struct kernel_sensor camera,
                            struct kernel_affine grid_from_camera, struct fusion_grid grid,
                            struct kernel_twist sweep, struct fusion_visit visit,
                            global struct fusion_slot *slots, global ulong *keys,
                            global uint *listed_slots, global struct fusion_report *report) {
    int column = get_global_id(0), row = get_global_id(1), stride = visit.pixel_stride;
    int x = column * stride + visit.phase % stride,
        y = row * stride + visit.phase / stride % stride;
    if (column * stride >= camera.width || row * stride >= camera.height)
        return;
    x = min(x, camera.width - 1);
    y = min(y, camera.height - 1);
    float depth = metres[y * camera.width + x];
    if (depth <= 0)
        return;
    struct listing list = {slots, keys, listed_slots, report, visit, grid.slot_mask};
    float3 eye = affine_translation(&grid_from_camera) + 0.5f;
    float3 point = pinhole_ray(&camera, x, y) * depth;
    point +=
        row_time(&camera, y) * (vload3(0, sweep.linear) + cross(vload3(0, sweep.angular), point));
    float3 sight = affine_direction(&grid_from_camera, point);
    float3 band = unit(sight) * grid.truncation;
    int steps = 2 * (int)(grid.truncation / 4 + 0.99f);
    ulong last = FUSION_NO_KEY;
    for (int i = 0; i <= steps; i++) {
        ulong key = block_key(&grid, floored(eye + sight + band * (2.0f * i / steps - 1)) >> 3);
        if (key != last)
            list_block(&list, key, true);
        last = key;
    }
    float share = (((column & 7) * 8 + (row & 7)) * 27 + visit.phase) % 64 * (1.0f / 64);
    list_block(&list, block_key(&grid, floored(eye + sight * share) >> 3), false);
}

/* A reading's weight fades from this share of the truncation behind the surface. Further back, its
 * distance is only a guess that would swell corners. An earlier fade would bias a noisy surface. */
#define TRUSTED_BEHIND 0.375f

/* In weight steps. A reading counts fully up to the typical depth, and less beyond it, as the
 * variance of a sensor that triangulates grows. */
INLINE floats reading_weight(floats depth, floats distance, float typical_depth) {
    floats nearness =
        depth > typical_depth ? typical_depth * typical_depth / (depth * depth) : (floats)1;
    floats trust =
        distance < -TRUSTED_BEHIND ? (1 + distance) * (1 / (1 - TRUSTED_BEHIND)) : (floats)1;
    trust *= trust * trust;
    return to_floats(to_ints(nearness * nearness * trust * (FUSION_WEIGHT_STEPS - 1) + 1.5f));
}

/* Neighbouring pixels are on one surface if their depths differ by less than this share. */
#define SAME_SURFACE 0.03f

/* The nearest pixel's depth would turn a slope into stairs, so it is carried on towards the next
 * pixel each way, where that one lies on the same surface. */
INLINE floats depth_between(global const float *metres, const struct kernel_sensor *camera,
                            const struct pixels *pixel, float truncation) {
    ints x = clamp(pixel->x + (pixel->off_x < 0 ? (ints)-1 : (ints)1), (ints)0,
                   (ints)(camera->width - 1));
    ints y = clamp(pixel->y + (pixel->off_y < 0 ? (ints)-1 : (ints)1), (ints)0,
                   (ints)(camera->height - 1));
    ints at = pixel->y * camera->width + pixel->x;
    ints beside = pixel->y * camera->width + x, below = y * camera->width + pixel->x;
    floats depth = gather(metres, at), across = gather(metres, beside),
           along = gather(metres, below);
    floats edge = depth * SAME_SURFACE > truncation ? depth * SAME_SURFACE : (floats)truncation;
    across = across > 0 && fabs(across - depth) < edge ? fabs(pixel->off_x) * (across - depth)
                                                       : (floats)0;
    along =
        along > 0 && fabs(along - depth) < edge ? fabs(pixel->off_y) * (along - depth) : (floats)0;
    return depth > 0 ? depth + across + along : (floats)0;
}

/* Updates LANES voxels along x, the first of which is at `point` in the camera's frame. */
INLINE void fuse_run(global int *run, float3 point, float3 along_x, global const float *metres,
                     const struct kernel_sensor *camera, const struct kernel_twist *sweep,
                     float truncation, float typical_depth, float max_weight) {
    floats lane = to_floats(LANE_NUMBERS);
    struct vectors voxel = {point.x + lane * along_x.x, point.y + lane * along_x.y,
                            point.z + lane * along_x.z};
    floats time = row_time(camera, voxel.y / voxel.z * camera->fy + camera->cy);
    voxel = wide_swept(sweep, fabs(time) < 1 ? -time : (floats)0, voxel);
    struct pixels pixel = pinhole_nearest_pixels(camera, voxel);
    floats depth = depth_between(metres, camera, &pixel, truncation);
    floats distance =
        (depth - voxel.z) * (1 / voxel.z) * sqrt(wide_inner(voxel, voxel)) * (1 / truncation);
    ints update = pixel.inside && depth > 0 && distance >= -1;
    if (!any_lane(update))
        return;
    distance = update && distance < 1 ? distance : (floats)1;
    ints old = load_lanes(run);
    floats mean = to_floats(((old & 0xffff) ^ 0x8000) - 0x8000);
    floats added = reading_weight(depth, distance, typical_depth),
           weight = to_floats(old >> 16 & 0xffff) + added;
    mean += (distance * FUSION_DISTANCE_STEPS - mean) * (added / weight);
    ints packed = to_ints(weight < max_weight ? weight : (floats)max_weight) << 16 |
                  (to_ints(mean + 32768.5f) ^ 0x8000);
    store_lanes(update ? packed : old, run);
}

/* Groups take the listed blocks in turn. `sweep` is the camera's motion from the first row to the
 * last, and `max_weight` is in weight steps. */
kernel void fusion_integrate(global const float *metres, struct kernel_sensor camera,
                             struct kernel_affine camera_from_grid, struct fusion_grid grid,
                             struct kernel_twist sweep, float typical_depth, float max_weight,
                             global const struct fusion_slot *slots,
                             global const uint *listed_slots,
                             global const struct fusion_report *report, global int *voxels) {
    uint count = report->overflowed ? 0 : report->listed_blocks;
    float3 along_x = affine_direction(&camera_from_grid, (float3)(1, 0, 0));
    for (uint i = get_group_id(0); i < count; i += get_num_groups(0)) {
        struct fusion_slot slot = slots[listed_slots[i]];
        int3 first = first_voxel(&grid, slot.key);
        for (int at = get_local_id(0) * LANES; at < FUSION_BLOCK_VOXELS; at += GROUP * LANES)
            fuse_run(voxels + slot.block * FUSION_BLOCK_VOXELS + at,
                     affine_point(&camera_from_grid, convert_float3(first + voxel_in_block(at))),
                     along_x, metres, &camera, &sweep, grid.truncation * grid.voxel_size,
                     typical_depth, max_weight);
    }
}

/* A mean of bytes over more frames would stop following small changes. */
#define MAX_COLOR_COUNT 11

/* Blends a picture, taken through the sensor's lens, into the voxels near the frame's surface. */
kernel void fusion_paint(global const float *metres, struct kernel_sensor camera,
                         struct kernel_affine camera_from_grid, struct fusion_grid grid,
                         global const uchar *picture, struct kernel_sensor sensor,
                         global const struct fusion_slot *slots, global const uint *listed_slots,
                         global const struct fusion_report *report, global uchar4 *colors) {
    uint count = report->overflowed ? 0 : report->listed_blocks;
    for (uint i = get_group_id(0); i < count; i += get_num_groups(0)) {
        struct fusion_slot slot = slots[listed_slots[i]];
        int3 first = first_voxel(&grid, slot.key);
        for (int at = get_local_id(0); at < FUSION_BLOCK_VOXELS; at += GROUP) {
            float3 point =
                affine_point(&camera_from_grid, convert_float3(first + voxel_in_block(at)));
            int pixel = point.z > 0 ? pixel_index(&camera, pinhole_pixel(&camera, point)) : -1;
            if (pixel < 0 || metres[pixel] <= 0 ||
                fabs(metres[pixel] - point.z) > grid.truncation * grid.voxel_size)
                continue;
            pixel = pixel_index(&sensor, sensor_pixel(&sensor, point));
            if (pixel < 0)
                continue;
            global uchar4 *color = colors + slot.block * FUSION_BLOCK_VOXELS + at;
            float4 old = convert_float4(*color);
            float3 mean = (old.xyz * old.w + convert_float3(vload3(pixel, picture))) / (old.w + 1);
            *color = convert_uchar4((float4)(mean + 0.5f, min(old.w + 1, (float)MAX_COLOR_COUNT)));
        }
    }
}

/* Copies blocks order[first] onwards, voxels or colours alike. */
kernel void fusion_gather(global const int *pool, global const uint *order, int first, int count,
                          global int *gathered) {
    int at = get_global_id(0), block = at / FUSION_BLOCK_VOXELS;
    if (block < count)
        gathered[at] = pool[order[first + block] * FUSION_BLOCK_VOXELS + at % FUSION_BLOCK_VOXELS];
}
