/* The exact integral on a CPU, for upright views: those in which the rays of a line of pixels lie
 * one above another, along the axis that runs fastest in memory. Every view from a level orbit
 * round the patient is one. Here that axis is z, and a layer is the voxels of one z.
 *
 * Such a fan of rays passes through the same columns of voxels. So each layer is summed along their
 * common track just once, a vector of layers at a time. A ray then takes the difference of two
 * running sums for each layer that it meets, where a walk would gather two voxels for each slab. */
#include "kernels/drr/medium.h"

#define CACHE_LINE_BYTES 64
#define PACKETS (DRR_CPU_LINE_PIXELS / LANES)
#define SECTION_SLABS 64 /* whose running sums stay in the cache */
/* The rays fan out, and each rises by at most a layer a slab. The rest is for rounding. */
#define MOST_LAYERS (DRR_CPU_LINE_PIXELS * DRR_UPRIGHT_LAYERS + SECTION_SLABS + 3 * LANES)

/* The rays of one line, in packets of LANES. Those that are steep or lie in a face are not in the
 * fan, and are left to a walk. */
struct fan {
    ints has[PACKETS], hits[PACKETS];
    floats slab_mm[PACKETS], all[PACKETS], bone[PACKETS];

    struct axis x, y;  /* of the track, the same in every lane */
    float first, last; /* the ends, along x, of all the rays' runs */
    floats enter[PACKETS], leave[PACKETS];
    struct axis z[PACKETS];
    floats z_slope[PACKETS], z_gap[PACKETS];
};

/* A slab has two pieces of the track, before and after it turns into the next column. */
struct section {
    float start, end;
    float turns[SECTION_SLABS]; /* from 0 to 1 */
    int columns[SECTION_SLABS]; /* the element in layer 0 of each slab's first piece */
    int first_layer, layers;
    float sums[(2 * SECTION_SLABS + 1) * MOST_LAYERS]; /* [piece, layer], of the pieces before */
};

INLINE struct axis axis_in_lane(struct axis axis, int lane) {
    return (struct axis){
        (floats)LANE(float, axis.start, lane), (floats)LANE(float, axis.span, lane),
        (floats)LANE(float, axis.low, lane),   (floats)LANE(float, axis.high, lane),
        (ints)LANE(int, axis.stride, lane),    (ints)LANE(int, axis.origin, lane)};
}

/* Give the packets in order, from 0. */
INLINE void add_to_fan(struct fan *fan, int packet, struct ray ray, struct stretch matter,
                       ints wanted) {
    ints y_is_up = abs(ray.y.stride) == 1;
    ray = (struct ray){ray.x, either(y_is_up, ray.z, ray.y), either(y_is_up, ray.y, ray.z),
                       ray.length_mm};
    ints has = abs(ray.z.stride) == 1 && sides_of(ray).count == 1;
    struct stretch whole = stretch_of(ray, wanted && has);
    struct slab_run run = slab_run_of(ray, overlap(whole, matter), 0, 1);
    fan->has[packet] = has;
    fan->hits[packet] = whole.hits;
    fan->slab_mm[packet] = run.hits ? slab_mm(ray) : 0;
    fan->all[packet] = fan->bone[packet] = 0;
    fan->enter[packet] = run.hits ? run.enter : MAXFLOAT;
    fan->leave[packet] = run.hits ? run.leave : -MAXFLOAT;
    fan->z[packet] = ray.z;
    fan->z_slope[packet] = greater(ray.z.span / ray.x.span, 1e-25f);
    fan->z_gap[packet] = 1 / fan->z_slope[packet];
    if (packet == 0) {
        fan->first = MAXFLOAT;
        fan->last = -MAXFLOAT;
    }
#pragma unroll 1
    for (int lane = 0; any_lane(run.hits) && lane < LANES; lane++) {
        if (fan->first == MAXFLOAT && LANE(int, run.hits, lane)) {
            fan->x = axis_in_lane(ray.x, lane);
            fan->y = axis_in_lane(ray.y, lane);
        }
        fan->first = min(fan->first, LANE(float, fan->enter[packet], lane));
        fan->last = max(fan->last, LANE(float, fan->leave[packet], lane));
    }
}

/* A packet's rays in a section. */
struct passage {
    floats enter, leave;
    ints meets;
};

INLINE struct passage passage_of(const struct fan *fan, int packet, const struct section *section) {
    floats enter = greater(fan->enter[packet], section->start);
    floats leave = lesser(fan->leave[packet], section->end);
    ints meets = enter < leave;
    return (struct passage){meets ? enter : section->start, meets ? leave : section->start, meets};
}

/* In the ray's own mirrored z. */
INLINE floats voxel_at_x(const struct fan *fan, int packet, floats x) {
    return floor(fan->z[packet].start + fan->z_slope[packet] * (x - fan->x.start));
}

/* The layers that the rays meet in the section, and one more at each end. False if none do. */
INLINE bool find_layers(const struct fan *fan, int packets, struct section *section) {
    ints lowest = INT_MAX, highest = INT_MIN + 1;
    for (int i = 0; i < packets; i++) {
        struct passage passage = passage_of(fan, i, section);
        for (int end = 0; end < 2; end++) {
            floats voxel = voxel_at_x(fan, i, end ? passage.leave : passage.enter);
            ints layer = element_of(fan->z[i], voxel, passage.meets);
            lowest = passage.meets && layer < lowest ? layer : lowest;
            highest = passage.meets && layer > highest ? layer : highest;
        }
    }
    int low = least_lane(lowest), high = -least_lane(-highest);
    if (low > high)
        return false;
    section->first_layer = low - 1;
    section->layers = (high - low + 2 + LANES) / LANES * LANES;
    return true;
}

/* Where the track is outside the volume, its columns are in the margin. */
INLINE void find_columns(const struct fan *fan, int first_element, struct section *section) {
    struct axis x = fan->x, y = fan->y;
    floats slope = greater(y.span / x.span, 1e-25f), gap = greater(1 / slope, 1.0f);
    for (int i = 0; i < SECTION_SLABS; i += LANES) {
        floats slab = lesser(section->start + to_floats(i + LANE_NUMBERS), x.high);
        floats run = slab - x.start;
        floats voxel = lesser(greater(floor(y.start + slope * run), y.low - 2), y.high);
        store_lanes(saturated((voxel + 1 - y.start) * gap - run), section->turns + i);
        store_lanes(first_element + element_of(x, slab, -1) + element_of(y, voxel, -1),
                    section->columns + i);
    }
}

/* A piece's element in the section's first layer. A column that the track does not reach may not be
 * in the cache, so a piece of no length takes the one before. */
INLINE int column_of(const struct section *section, int slab, bool after, int y_stride) {
    return section->columns[slab] + section->first_layer +
           (after && section->turns[slab] < 1) * y_stride;
}

/* The columns are scattered, so a CPU cannot guess them. */
INLINE void prefetch_columns(const struct medium *medium, int y_stride,
                             const struct section *section) {
    int size = medium->is_float ? sizeof(float) : sizeof(ushort), bytes = section->layers * size;
    for (int piece = 0; piece < 2 * SECTION_SLABS; piece++) {
        global const uchar *column = medium->voxels;
        column += (long)column_of(section, piece / 2, piece % 2, y_stride) * size;
        for (int at = 0; at < bytes; at += CACHE_LINE_BYTES)
            prefetch(column + at, 1);
        prefetch(column + bytes - 1, 1);
    }
}

INLINE void sum_layers(const struct medium *medium, bool of_bone, int y_stride,
                       struct section *section) {
    int layers = section->layers;
    for (int layer = 0; layer < layers; layer += LANES) {
        floats sum = 0;
        float *sums = section->sums + layer;
        store_lanes(sum, sums);
        for (int slab = 0; slab < SECTION_SLABS; slab++) {
            float turn = section->turns[slab];
#pragma unroll
            for (int after = 0; after < 2; after++) {
                struct voxel voxel =
                    voxels_from(medium, column_of(section, slab, after, y_stride) + layer);
                add_if(voxel.attenuates, &sum, of_bone ? voxel.bone : voxel.amount,
                       after ? 1 - turn : turn);
                store_lanes(sum, sums += layers);
            }
        }
    }
}

/* A place on the track: its piece's row of sums, and how much of the piece is before it. */
struct place {
    ints row;
    floats share;
};

INLINE struct place place_at(const struct section *section, floats x) {
    ints slab = to_ints(lesser(x - section->start, SECTION_SLABS - 1));
    floats past = x - section->start - to_floats(slab), turn = gather(section->turns, slab);
    ints after = past > turn;
    return (struct place){(2 * slab + (after ? (ints)1 : 0)) * section->layers -
                              section->first_layer,
                          (after ? past - turn : past) / greater(after ? 1 - turn : turn, 1e-30f)};
}

INLINE floats sum_until(const struct section *section, struct place place, ints layer) {
    ints at = place.row + layer;
    floats before = gather(section->sums, at), after = gather(section->sums + section->layers, at);
    return before + place.share * (after - before);
}

INLINE floats sum_along_rays(const struct fan *fan, int packet, const struct section *section) {
    struct passage passage = passage_of(fan, packet, section);
    if (!any_lane(passage.meets))
        return 0;
    struct axis z = fan->z[packet];
    floats voxel = voxel_at_x(fan, packet, passage.enter), sum = 0, earlier = 0;
    ints goes_on = passage.meets;
    ints layer = goes_on ? element_of(z, voxel, goes_on) : section->first_layer;
    if (any_lane(passage.enter > section->start))
        earlier = sum_until(section, place_at(section, passage.enter), layer);
    for (;;) {
        voxel += 1;
        floats face = fan->x.start + (voxel - z.start) * fan->z_gap[packet];
        struct place place = place_at(section, lesser(greater(face, passage.enter), passage.leave));
        sum += goes_on ? greater(sum_until(section, place, layer) - earlier, 0.0f) : 0;
        goes_on = goes_on && face < passage.leave;
        if (!any_lane(goes_on))
            return sum;
        layer += goes_on ? z.stride : 0;
        earlier = sum_until(section, place, layer);
    }
}

/* Sections start at fixed slabs, so that a ray's sum does not depend on the rest of its fan. */
INLINE void trace_fan(const struct medium *medium, struct fan *fan, int packets) {
    if (!(fan->first < fan->last))
        return;
    struct section section;
    float low = fan->x.low.s0;
    section.start = low + floor((fan->first - low) / SECTION_SLABS) * SECTION_SLABS;
    for (; section.start < fan->last; section.start += SECTION_SLABS) {
        section.end = section.start + SECTION_SLABS;
        if (!find_layers(fan, packets, &section))
            continue;
        find_columns(fan, medium->first, &section);
        prefetch_columns(medium, fan->y.stride.s0, &section);
#pragma unroll 1
        for (int of_bone = 0; of_bone <= medium->wants_bone; of_bone++) {
            sum_layers(medium, of_bone, fan->y.stride.s0, &section);
            for (int i = 0; i < packets; i++)
                (of_bone ? fan->bone : fan->all)[i] += sum_along_rays(fan, i, &section);
        }
    }
}
