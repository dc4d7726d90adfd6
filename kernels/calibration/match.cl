/* How well the scans' edges lie on the photos', for many poses at once. */
#include "kernels/calibration/types.h"
#include "kernels/common/sensor.h"

INLINE floats moved(global const float *row, struct vectors p, floats offset) {
    return row[0] * p.x + row[1] * p.y + row[2] * p.z + (row[3] + offset);
}

/* `maps` is [frames, height, width], with at least two rows and columns, and `scores` is [patches,
 * poses]. `most_edges` of each patch count, a multiple of LANES. Neighbouring items take the same
 * patch, and so read nearly the same pixels. */
kernel void calibration_match(global const struct calibration_patch *patches,
                              global const struct calibration_pose *poses, uint pose_count,
                              global const float4 *maps, struct kernel_sensor camera,
                              uint most_edges, global float *scores) {
    if (get_global_id(0) >= pose_count)
        return;
    global const struct calibration_pose *pose = poses + get_global_id(0);
    global const struct calibration_patch *patch = patches + get_global_id(1);
    global const float *m = pose->camera_from_start.m, *skew = pose->skew, *slip = pose->slip;
    int2 size = (int2)(camera.width, camera.height);
    global const float4 *map = maps + (size_t)patch->frame * size.y * size.x;
    global const float4 *patterns = (global const float4 *)patch->pattern;
    bool counts = (pose->frames >> patch->frame & 1) && (pose->regions >> patch->region & 1);
    uint edges = counts ? most_edges : 0;
    float4 sum = 0;
    for (uint i = 0; i < edges; i += LANES) {
        struct vectors edge = {load_lanes(patch->x + i), load_lanes(patch->y + i),
                               load_lanes(patch->z + i)};
        floats azimuth = load_lanes(patch->azimuth + i), lever = load_lanes(patch->lever + i);
        struct vectors point = {moved(m, edge, azimuth * skew[0] + lever * slip[0]),
                                moved(m + 4, edge, azimuth * skew[1] + lever * slip[1]),
                                moved(m + 8, edge, azimuth * skew[2] + lever * slip[2])};
        ints unfolded;
        struct planar at = sensor_project(&camera, point, &unfolded);
        at.x += (at.x - camera.cx) * pose->zoom;
        at.y += (at.y - camera.cy) * pose->zoom;
        ints inside = unfolded && sensor_depth(&camera, point) > 0 && at.x >= 0 && at.y >= 0 &&
                      at.x < size.x - 1.0f && at.y < size.y - 1.0f;
        ints x = to_ints(inside ? at.x : (floats)0), y = to_ints(inside ? at.y : (floats)0);
        ints corner = y * size.x + x;
        floats right = inside ? at.x - to_floats(x) : (floats)0;
        floats left = inside ? 1 - right : (floats)0;
        floats down = inside ? at.y - to_floats(y) : (floats)0;
        floats shares[4] = {left - left * down, right - right * down, left * down, right * down};
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            global const float4 *top = map + LANE(int, corner, lane), *bottom = top + size.x;
            sum += patterns[i + lane] *
                   (LANE(float, shares[0], lane) * top[0] + LANE(float, shares[1], lane) * top[1] +
                    LANE(float, shares[2], lane) * bottom[0] +
                    LANE(float, shares[3], lane) * bottom[1]);
        }
    }
    scores[get_global_id(1) * pose_count + get_global_id(0)] = sum.x + sum.y + sum.z + sum.w;
}

kernel void calibration_total(global const float *scores, uint patch_count, uint pose_count,
                              global float *totals) {
    uint pose = get_global_id(0);
    if (pose >= pose_count)
        return;
    float sum = 0;
    for (uint patch = 0; patch < patch_count; patch++)
        sum += scores[patch * pose_count + pose];
    totals[pose] = sum;
}
