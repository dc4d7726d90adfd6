#include "tests/reference/fusion/twin.h"

struct rm_vec3 twin_voxel_centre(const struct twin_map *map, size_t index) {
    double at[3];
    for (int axis = 0; axis < 3; axis++) {
        uint64_t key =
            ((const uint64_t *)map->blocks.pools[RM_POOL_KEYS])[index / FUSION_BLOCK_VOXELS];
        double block =
            (double)((key >> FUSION_KEY_BITS * axis) % (1 << FUSION_KEY_BITS)) - FUSION_KEY_BIAS;
        at[axis] = (8 * block + (double)(index >> 3 * axis & 7) + 0.5) * map->settings->voxel_size;
    }
    return (struct rm_vec3){at[0], at[1], at[2]};
}

ptrdiff_t twin_find(const struct rm_blocks *blocks, double size, struct rm_vec3 point) {
    const double at[3] = {point.x, point.y, point.z};
    uint64_t key = 0, place = 0;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t voxel = (uint64_t)(floor(at[axis] / size) + 8.0 * FUSION_KEY_BIAS);
        key |= voxel / 8 << FUSION_KEY_BITS * axis;
        place |= voxel % 8 << 3 * axis;
    }
    for (size_t block = 0; block < blocks->count; block++)
        if (((const uint64_t *)blocks->pools[RM_POOL_KEYS])[block] == key)
            return (ptrdiff_t)(block * FUSION_BLOCK_VOXELS + place);
    return -1;
}

struct twin_voxel twin_voxel_at(const struct twin_map *map, struct rm_vec3 point) {
    ptrdiff_t index = twin_find(&map->blocks, map->settings->voxel_size, point);
    uint32_t voxel = index < 0 ? 0 : ((const uint32_t *)map->blocks.pools[RM_POOL_VOXELS])[index];
    return (struct twin_voxel){(int16_t)voxel * map->settings->truncation / FUSION_DISTANCE_STEPS,
                               (double)(voxel >> 16) / FUSION_WEIGHT_STEPS};
}

struct twin_voxel twin_sample(const struct twin_map *map, struct rm_vec3 point) {
    const double size = map->settings->voxel_size, at[3] = {point.x, point.y, point.z};
    struct twin_voxel sum = {0};
    for (int corner = 0; corner < 8; corner++) {
        double centre[3], share = 1;
        for (int axis = 0; axis < 3; axis++) {
            centre[axis] = (floor(at[axis] / size - 0.5) + 0.5 + (corner >> axis & 1)) * size;
            share *= 1 - fabs(centre[axis] - at[axis]) / size;
        }
        struct twin_voxel voxel =
            twin_voxel_at(map, (struct rm_vec3){centre[0], centre[1], centre[2]});
        if (voxel.weight == 0)
            return (struct twin_voxel){0};
        sum.distance += share * voxel.distance;
        sum.weight += share * voxel.weight;
    }
    return sum;
}

double twin_raycast(const struct twin_map *map, struct rm_vec3 eye, struct rm_vec3 ray) {
    const struct rm_depth_settings *range = &map->settings->depth;
    double step = map->settings->voxel_size / 8;
    struct twin_voxel before = {0};
    for (int i = (int)(range->min_depth / step); i * step < range->max_depth; i++) {
        struct twin_voxel here = twin_sample(map, rm_vec3_add(eye, rm_vec3_scale(ray, i * step)));
        if (before.distance > 0 && here.weight > 0 && here.distance <= 0)
            return step * (i + here.distance / (before.distance - here.distance));
        before = here;
    }
    return 0;
}
