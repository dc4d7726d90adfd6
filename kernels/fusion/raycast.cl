/* Looking at the map: rays, the pictures made of them, and single points. */
#include "kernels/common/color_map.h"
#include "kernels/fusion/map.h"

/* How far a ray goes before it leaves the block that holds `voxel`. */
INLINE float block_exit(float3 point, int3 voxel, float3 direction, float3 inverse) {
    float3 wall = convert_float3(voxel & ~7) + (direction < 0 ? (float3)(-0.5f) : (float3)(7.5f));
    float3 reach = fabs((wall - point) * inverse);
    float least = reach.x < reach.y ? reach.x : reach.y;
    return (least < reach.z ? least : reach.z) + 0.05f;
}

/* The distance in voxels, from `t` to `end`, at which the field first falls through zero between
 * seen voxels, or 0. Surfaces met from behind let the ray through. */
INLINE float march(struct cursor *map, float3 eye, float3 direction, float t, float end,
                   float4 *field) {
    float3 inverse = 1 / (fabs(direction) + 1e-9f);
    float truncation = map->grid.truncation;
    float front = 0, front_t = 0; /* the last sample, if it was before a surface */
    float behind_t = 0;           /* the first one behind it */
    float careful_until = 0;
    while (t < end) {
        float3 point = eye + direction * t;
        int3 nearest = floored(point + 0.5f);
        int index = find_voxel(map, nearest), voxel = voxel_at(map, index);
        float value = distance_of(map, voxel), slope = 0;
        bool seen = is_seen(voxel);
        if (seen && (value < 0.95f * truncation || behind_t > 0)) {
            seen = sample_field(map, point, field);
            value = field->w;
            slope = inner(field->xyz, direction);
        }
        if (behind_t > 0)
            return !seen ? 0 : slope < 0 ? clamp(t - value / slope, front_t, behind_t) : t;
        if (!seen && front > 0 && t - front_t > 1.1f) {
            /* A surface seen at a slant has a thin band behind it, and a long step can miss it. */
            careful_until = t;
            t = front_t + 1;
        } else if (!seen) {
            front = 0;
            t += index < 0 ? block_exit(point, nearest, direction, inverse) : 0.5f * truncation;
        } else if (slope < -0.5f && fabs(value) < -0.25f * slope) {
            return t - value / slope;
        } else if (value > 0) {
            front = value;
            front_t = t;
            float longest = t < careful_until ? 1 : 0.8f * truncation;
            t += clamp(slope < -1 ? value / -slope : value, 0.5f, longest);
        } else if (front > 0) {
            behind_t = t;
            t = front_t + (t - front_t) * front / (front - value);
        } else {
            t += 1;
        }
    }
    return 0;
}

/* Surfels in the camera's frame. */
INLINE void raycast(MAP_ARGUMENTS, const struct kernel_sensor *camera, bool is_ideal,
                    struct kernel_affine grid_from_camera, float min_depth, float max_depth,
                    int smooth, global float4 *surfels) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= camera->width || y >= camera->height)
        return;
    struct cursor map = NEW_CURSOR;
    float3 origin, ray = is_ideal ? pinhole_ray(camera, x, y) : sensor_ray(camera, x, y, &origin);
    float3 eye =
        is_ideal ? affine_translation(&grid_from_camera) : affine_point(&grid_from_camera, origin);
    float3 sight = affine_direction(&grid_from_camera, ray);
    float voxels_per_depth = sqrt(inner(sight, sight));
    float3 direction = sight * (1 / voxels_per_depth);
    float4 field;
    /* Beyond 2^18 voxels, a float cannot take the smallest step. */
    float t = march(&map, eye, direction, min_depth * voxels_per_depth,
                    min(max_depth * voxels_per_depth + grid.truncation, 0x1p18f), &field);
    float4 surfel = (float4)((float3)(NAN), 0);
    if (t > 0) {
        float3 point = eye + direction * t, gradient = field.xyz;
        if (smooth)
            gradient =
                smooth_gradient(&map, floored(point), point - convert_float3(floored(point)));
        const float *m = grid_from_camera.m;
        surfel.xyz = unit(vload3(0, m) * gradient.x + vload3(0, m + 4) * gradient.y +
                          vload3(0, m + 8) * gradient.z);
        surfel.w = t / voxels_per_depth;
    }
    surfels[y * camera->width + x] = surfel;
}

/* Tracking casts a view for every frame, so the ideal pinhole has a kernel with no lens in it. */
#define RAYCAST_KERNEL(name, is_ideal)                                                             \
    kernel void name(MAP_ARGUMENTS, struct kernel_sensor camera,                                   \
                     struct kernel_affine grid_from_camera, float min_depth, float max_depth,      \
                     int smooth, global float4 *surfels) {                                         \
        raycast(slots, voxels, grid, &camera, is_ideal, grid_from_camera, min_depth, max_depth,    \
                smooth, surfels);                                                                  \
    }

RAYCAST_KERNEL(fusion_raycast, true)
RAYCAST_KERNEL(fusion_raycast_lens, false)

kernel void fusion_count_hits(global const float4 *surfels, int width, int height,
                              global uint *columns) {
    int x = get_global_id(0);
    if (x >= width)
        return;
    uint hits = 0;
    for (int y = 0; y < height; y++)
        hits += surfels[y * width + x].w > 0;
    columns[x] = hits;
}

/* A lamp above and to the left of the camera, and a weaker one at it. */
static float brightness(float3 normal, float3 ray) {
    float key = inner(normal, unit((float3)(-0.45f, -0.7f, -0.55f)));
    return 0.45f + 0.3f * key + 0.42f * max(-inner(normal, unit(ray)), 0.0f);
}

/* One layer of a view: floats for the first three, else red, green and blue, black where empty. */
kernel void fusion_layer(MAP_ARGUMENTS, global const uchar4 *colors, global const float4 *surfels,
                         struct kernel_sensor camera, struct kernel_affine grid_from_camera,
                         struct kernel_affine world_from_camera, float min_depth, float max_depth,
                         int layer, global void *image) {
    int x = get_global_id(0), y = get_global_id(1), at = y * camera.width + x;
    if (x >= camera.width || y >= camera.height)
        return;
    float4 surfel = surfels[at];
    if (layer == FUSION_DEPTH) {
        ((global float *)image)[at] = surfel.w;
        return;
    }
    float3 origin, ray = sensor_ray(&camera, x, y, &origin), hit = origin + ray * surfel.w;
    float3 normal = affine_direction(&world_from_camera, surfel.xyz);
    if (layer == FUSION_VERTEX || layer == FUSION_NORMAL) {
        float3 vertex = surfel.w > 0 ? affine_point(&world_from_camera, hit) : (float3)(NAN);
        vstore3(layer == FUSION_VERTEX ? vertex : normal, at, (global float *)image);
        return;
    }
    float3 tint = 0;
    if (surfel.w > 0 && layer == FUSION_DEPTH_MAP) {
        tint = sequential_map((surfel.w - min_depth) / (max_depth - min_depth));
    } else if (surfel.w > 0 && layer == FUSION_NORMAL_MAP) {
        tint = 127.5f + 127.5f * normal;
    } else if (surfel.w > 0) {
        struct cursor map = NEW_CURSOR;
        float3 point = affine_point(&grid_from_camera, hit);
        int3 low = floored(point);
        tint = convert_float3(sample_color(&map, colors, low, point - convert_float3(low)));
        tint *= layer == FUSION_SHADED ? brightness(surfel.xyz, ray) : 1;
    }
    vstore3(convert_uchar3_sat(tint + 0.5f), at, (global uchar *)image);
}

/* In the order of enum fusion_match. */
constant uchar match_tints[] = {128, 128, 128, 0, 0, 0,   255, 0,   0,
                                0,   255, 0,   0, 0, 255, 255, 255, 0};

kernel void fusion_match_picture(global const uchar *statuses, int count, global uchar *picture) {
    int at = get_global_id(0);
    if (at < count)
        vstore3(vload3(statuses[at], match_tints), at, picture);
}

/* Distances in metres, NaN with a weight of 0 next to unseen voxels. */
kernel void fusion_query(MAP_ARGUMENTS, global const float *points, int count,
                         struct kernel_affine grid_from_points, global float *distances,
                         global float *gradients, global float *weights) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    struct cursor map = NEW_CURSOR;
    float3 point = affine_point(&grid_from_points, vload3(at, points)), gradient = NAN;
    float3 anchor = (float3)(grid.anchor[0], grid.anchor[1], grid.anchor[2]);
    float distance = NAN, weight = 0;
    float4 field;
    if (all(fabs(point / 8 + anchor) < FUSION_KEY_BIAS - 1) && sample_field(&map, point, &field)) {
        int3 low = floored(point);
        float3 t = point - convert_float3(low);
        distance = field.w * grid.voxel_size;
        gradient = smooth_gradient(&map, low, t);
        for (int corner = 0; corner < 8; corner++)
            weight += corner_share(t, corner) *
                      ((uint)voxels[find_voxel(&map, low + cube_corner(corner))] >> 16);
    }
    distances[at] = distance;
    vstore3(gradient, at, gradients);
    weights[at] = weight / FUSION_WEIGHT_STEPS;
}
