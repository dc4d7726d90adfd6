/* The occlusion filter. Each pixel's point stands for a patch of its surface, which reaches most of
 * the way to the surface's next points. That spacing is measured at every point, so the filter
 * needs to know nothing of the lidar's pattern.
 *
 * Inside a surface, a patch hides whatever is well behind it. Past the surface's last point the
 * true edge is unknown, except that it lay between the two points as the lidar saw them: there a
 * patch hides only what parallax has brought much closer to it. A surface that the highest scan
 * line hits is taken to go on upward. */
#include "kernels/lidar/zbuffer.h"

#define INNER_SHARE 0.6f  /* of the gap to the next point */
#define OUTER_SHARE 0.85f /* of the spacing */
#define CLOSED_IN 0.9f    /* the share of the lidar's gap that is left in the camera's view */
#define WIDEST_STEP 2.2f  /* a gap more than this times the one opposite is the surface's edge */
#define SAME_SURFACE 0.1f /* of the depth */
#define UPWARD_REACHES 4  /* how far up parallax may lift the background, in widest gaps */
/* A few points search far, and a GPU would wait for each of their loads in turn. */
#define LOADS_AT_ONCE (RM_GPU ? 8 : 1)

/* For each pixel's point, its place in the image, and its place were the camera at the lidar. */
kernel void lidar_parallax(global const float *records, struct kernel_records layout,
                           struct lidar_view view, struct lidar_view from_lidar,
                           global const ulong *zbuffer, global float4 *places) {
    int pixel = get_global_id(0);
    if (pixel >= view.sensor.width * view.sensor.height || !zbuffer[pixel])
        return;
    struct vectors point = load_points(records, &layout, key_index(zbuffer[pixel]), false);
    struct projections here, there;
    project_points(&view, point, &here);
    project_points(&from_lidar, point, &there);
    places[pixel] = (float4)(LANE(float, here.u, 0), LANE(float, here.v, 0),
                             LANE(float, there.u, 0), LANE(float, there.v, 0));
}

struct search {
    global const ulong *zbuffer;
    global const float4 *places;
    int2 size, from;
    float depth;
    float2 place;
};

/* The next point of a surface in one direction. */
struct step {
    float gap;   /* pixels; 0 where the surface ends */
    float slope; /* how fast inverse depth rises toward it, a pixel; 0 if it falls */
};

/* The first of `count` pixels, `stride` apart, whose nearness is at least `limit`; or -1. */
INLINE int first_as_near(global const ulong *zbuffer, int pixel, int stride, int count,
                         uint limit) {
    for (int done = 0; done < count; done += LOADS_AT_ONCE) {
        int found = -1;
#pragma unroll
        for (int i = LOADS_AT_ONCE - 1; i >= 0; i--) {
            int next = pixel + min(done + i, count - 1) * stride;
            found = zbuffer[next] >> 32 >= limit ? next : found;
        }
        if (found >= 0)
            return found;
    }
    return -1;
}

/* Looks `distance` pixels along `direction`, across a narrow wedge. */
static inline struct step step_at(const struct search *search, int2 direction, int distance) {
    int2 centre = search->from + direction * distance;
    int2 aside = direction.yx * direction.yx * (distance / 2);
    int2 low = max(centre - aside, (int2)0), high = min(centre + aside, search->size - 1);
    int2 extent = max(high - low + 1, (int2)0);
    int pixel = first_as_near(search->zbuffer, low.y * search->size.x + low.x,
                              direction.x ? search->size.x : 1, extent.x * extent.y,
                              nearness_of(search->depth * (1 + SAME_SURFACE)));
    if (pixel < 0)
        return (struct step){0, 0};
    float2 offset = search->places[pixel].xy - search->place;
    float gap = fmax(dot(offset, convert_float2(direction)), 1);
    float rise = 1 / key_depth(search->zbuffer[pixel]) - 1 / search->depth;
    return (struct step){gap, fmax(rise / gap, 0)};
}

struct axis {
    struct step back, ahead;
    float spacing; /* the smaller gap, and at least a pixel */
};

static inline struct axis measure_axis(const struct search *search, int2 direction, int reach) {
    struct axis axis = {{0, 0}, {0, 0}, 0};
    for (int distance = 1; distance <= reach; distance++) {
        if (axis.back.gap == 0)
            axis.back = step_at(search, -direction, distance);
        if (axis.ahead.gap == 0)
            axis.ahead = step_at(search, direction, distance);
        axis.spacing = fmax(axis.back.gap, axis.ahead.gap);
        if (axis.back.gap > 0 && axis.ahead.gap > 0) {
            axis.spacing = fmin(axis.back.gap, axis.ahead.gap);
            break;
        }
        if (axis.spacing > 0)
            reach = min(reach, (int)(WIDEST_STEP * axis.spacing + 0.5f));
    }
    axis.spacing = fmax(axis.spacing, 1);
    return axis;
}

static inline float inner_reach(const struct axis *axis, float side) {
    return INNER_SHARE * (side < 0 ? axis->back.gap : axis->ahead.gap);
}

static inline float outer_reach(const struct axis *axis, float side) {
    return fmax(inner_reach(axis, side), OUTER_SHARE * axis->spacing);
}

/* `offset` is from the patch's point to another, for the camera (xy) and for the lidar (zw). */
static inline bool is_covered(const struct axis *x, const struct axis *y, float4 offset) {
    float4 size = fabs(offset);
    if (size.x < inner_reach(x, offset.x) && size.y < inner_reach(y, offset.y))
        return true;
    float for_camera = fmax(size.x / x->spacing, size.y / y->spacing);
    float for_lidar = fmax(size.z / x->spacing, size.w / y->spacing);
    return size.x <= outer_reach(x, offset.x) && size.y <= outer_reach(y, offset.y) &&
           !(for_camera >= CLOSED_IN * for_lidar);
}

/* A surface that recedes, as the road does, goes on receding: it must not hide its own next row. */
static inline float recession(const struct axis *axis, float offset) {
    return fabs(offset) * (offset < 0 ? axis->ahead.slope : axis->back.slope);
}

/* Whether the lidar saw any of the pixels from `first` to `last` higher than the row `limit`. */
static inline bool saw_above(const struct search *search, int2 first, int2 last, float limit) {
    for (int row = last.y; row >= first.y; row--) {
        int pixel = row * search->size.x + first.x, end = row * search->size.x + last.x + 1;
        for (; (pixel = first_as_near(search->zbuffer, pixel, 1, end - pixel, 1)) >= 0; pixel++)
            if (!(search->places[pixel].w >= limit))
                return true;
    }
    return false;
}

struct patch {
    struct axis x, y;
    int own, goes_on;             /* its point's pixel, and whether it reaches upward */
    int left, top, columns, rows; /* the pixels that it may cover */
};

static inline void measure_patch(const struct search *search, int reach, struct patch *patch) {
    int2 at = search->from, size = search->size;
    int own = at.y * size.x + at.x;
    struct axis x = measure_axis(search, (int2)(1, 0), reach);
    struct axis y = measure_axis(search, (int2)(0, 1), reach);
    /* A pole's neighbour across is likely another object: no lidar is much coarser that way. */
    if (x.spacing > 2 * y.spacing)
        x = (struct axis){{0, 0}, {0, 0}, y.spacing};
    int2 first =
        max(at - convert_int2_rtp((float2)(outer_reach(&x, -1), outer_reach(&y, -1))), (int2)0);
    int2 last =
        min(at + convert_int2_rtp((float2)(outer_reach(&x, 1), outer_reach(&y, 1))), size - 1);
    int2 top = (int2)(first.x, max(at.y - UPWARD_REACHES * reach, 0));
    bool goes_on = y.back.gap == 0 && !saw_above(search, top, (int2)(last.x, at.y - 1),
                                                 search->places[own].w - y.spacing / 2);
    first.y = goes_on ? top.y : first.y;
    *patch = (struct patch){
        x, y, own, goes_on, first.x, first.y, last.x - first.x + 1, last.y - first.y + 1};
}

/* Covers every `step`-th of a patch's pixels, from the `first`. */
INLINE void cover_pixels(const struct patch *patch, int first, int step, int width,
                         global const ulong *zbuffer, global const float4 *places,
                         struct lidar_cover_rule rule, global uint *cover) {
    const struct axis *x = &patch->x, *y = &patch->y;
    float4 place = places[patch->own];
    float own_inverse = 1 / key_depth(zbuffer[patch->own]);
    int2 stride = (int2)(step % patch->columns, step / patch->columns);
    for (int2 at = (int2)(first % patch->columns, first / patch->columns); at.y < patch->rows;
         at += at.x + stride.x < patch->columns ? stride : stride + (int2)(-patch->columns, 1)) {
        int column = patch->left + at.x, row = patch->top + at.y;
        int pixel = row * width + column;
        ulong key = zbuffer[pixel];
        if (key ? span_holds(rule.spared, key_index(key)) : !rule.covers_empty_pixels)
            continue;
        float4 offset = (key ? places[pixel] : (float4)(column, row, NAN, NAN)) - place;
        float inverse = own_inverse - recession(x, offset.x) - recession(y, offset.y);
        bool over = patch->goes_on && offset.y < 0 && fabs(offset.x) < INNER_SHARE * x->spacing;
        if (inverse > 0 && (over || is_covered(x, y, offset)))
            atomic_max(&cover[pixel], nearness_of(1 / inverse));
    }
}

/* `cover` starts as zeros. Each pixel that the rule names gets the nearness of the nearest patch
 * over it. An empty one has no parallax to go by, so all of a patch covers it.
 *
 * A patch may have thousands of pixels, so on a GPU a whole row of the group covers each. */
kernel void lidar_cover(struct lidar_view view, global const ulong *zbuffer, int reach,
                        struct lidar_cover_rule rule, global const float4 *places,
                        global uint *cover) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    int2 size = (int2)(view.sensor.width, view.sensor.height);
    int own = at.y * size.x + at.x;
    bool filled = at.x < size.x && at.y < size.y && zbuffer[own];
    struct patch patch;
#if RM_GPU
    local struct patch patches[LIDAR_TILE_WIDTH * LIDAR_TILE_HEIGHT];
    local int count;
    if (get_local_id(0) == 0 && get_local_id(1) == 0)
        count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    if (filled) {
        atomic_max(&cover[own], (uint)(zbuffer[own] >> 32));
        struct search search = {zbuffer, places, size, at, key_depth(zbuffer[own]), places[own].xy};
        measure_patch(&search, reach, &patch);
    }
#if RM_GPU
    if (filled)
        patches[atomic_inc(&count)] = patch;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_local_id(1); i < count; i += LIDAR_TILE_HEIGHT) {
        patch = patches[i];
        cover_pixels(&patch, get_local_id(0), LIDAR_TILE_WIDTH, size.x, zbuffer, places, rule,
                     cover);
    }
#else
    if (filled)
        cover_pixels(&patch, 0, 1, size.x, zbuffer, places, rule, cover);
#endif
}

kernel void lidar_occlude(struct lidar_view view, global ulong *zbuffer, global const uint *cover,
                          float margin) {
    int pixel = get_global_id(0);
    if (pixel >= view.sensor.width * view.sensor.height || !zbuffer[pixel] ||
        !hides(depth_of(cover[pixel]), key_depth(zbuffer[pixel]), margin))
        return;
    zbuffer[pixel] = 0;
    atomic_dec(&row_counts(zbuffer, &view)[pixel / view.sensor.width]);
    atomic_inc(&status_counts(zbuffer, &view)[LIDAR_OCCLUDED]);
}
