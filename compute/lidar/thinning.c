#include "compute/lidar/thinning.h"

#include "compute/geometry/origin.h"

enum { WAYS = 8, FEWEST_SET_BITS = 10, MOST_SET_BITS = 19 }; /* at most 32 MiB */
#define PREFERRED 1U

/* A set holds the hashes of its voxels, the one hit last first. Their lowest bit is PREFERRED. */
struct rm_thinning {
    double voxel_size;
    int set_bits;
    uint64_t sets[][WAYS];
};

struct rm_thinning *rm_thinning_new(struct rm_task *task, double voxel_size, size_t points) {
    int bits = FEWEST_SET_BITS;
    while (bits < MOST_SET_BITS && (size_t)1 << bits < points)
        bits++;
    struct rm_thinning *thinning =
        rm_alloc_zeroed(task, 1, sizeof *thinning + (sizeof *thinning->sets << bits));
    if (thinning) {
        thinning->voxel_size = voxel_size;
        thinning->set_bits = bits;
    }
    return thinning;
}

bool rm_thinning_admits(struct rm_thinning *thinning, struct rm_vec3 point, bool preferred) {
    const double coordinates[] = {point.x, point.y, point.z};
    uint64_t hash = 1;
    for (size_t axis = 0; axis < 3; axis++) /* adding 0 makes -0 and 0 one voxel */
        hash = rm_hash_double(hash, floor(coordinates[axis] / thinning->voxel_size) + 0.0);
    uint64_t *set = thinning->sets[hash >> (64 - thinning->set_bits)];
    size_t way = 0;
    while (way < WAYS - 1 && (set[way] ^ hash) > PREFERRED)
        way++;
    bool known = (set[way] ^ hash) <= PREFERRED, had_preferred = known && set[way] & PREFERRED;
    memmove(set + 1, set, way * sizeof *set);
    set[0] = (hash & ~(uint64_t)PREFERRED) | (preferred || had_preferred);
    return !known || (preferred && !had_preferred);
}
