#include "compute/calibration/scan_edges.h"

#include "compute/solve/robust.h"

/* Gaps, in the scan's usual steps. */
#define ADJACENT 2.5F
#define SURFACE_ENDS 2.2F
#define NO_ECHO 3.5F
#define LINE_REACH 2.5F
/* Steps of intensity, in standard deviations of its noise: the least that makes an edge, the one
 * that weighs as much as an outline, and the most that counts. */
#define LEAST_CONTRAST 3
#define OUTLINE_CONTRAST 5
#define FULL_CONTRAST 9

#define LEAST_JUMP 0.025F /* of the range */
#define FINE_STEP 0.007F  /* radians; an edge in a wider gap counts for less */
#define RANK_SAMPLES 512
#define CROWD_REACH 0.03F /* radians */
#define CROWD 20

static const float toward[RM_SIDES][2] = {{-1, 0}, {1, 0}, {0, -1}, {0, 1}};

/* Whether the surface ends at that side of a return, before something farther or before nothing. */
static bool ends_there(const struct rm_polar_scan *scan, size_t index, int side) {
    const struct rm_return *here = &scan->returns[index];
    struct rm_neighbour inner = here->on_surface[side ^ 1], outer = here->nearest[side];
    float usual = scan->steps[side / 2], step = fmaxf(inner.gap, usual);
    if (inner.gap > ADJACENT * usual || here->on_surface[side].gap <= SURFACE_ENDS * step)
        return false;
    struct rm_polar place = scan->places[index];
    if (outer.gap < ADJACENT * step) {
        /* A plane's inverse range changes steadily, so the ground's far rings are no edges. */
        float near = 1 / place.range, beyond = 1 / scan->places[outer.index].range;
        float slope = (near - 1 / scan->places[inner.index].range) / inner.gap;
        return fminf(near, near + slope * outer.gap) - beyond > LEAST_JUMP * near;
    }
    /* Sky and glass give no echo, but nor does what is above, below or beside the whole scan. */
    return side <= RM_LEFT && outer.gap > NO_ECHO * usual &&
           scan->returns[inner.index].on_surface[side ^ 1].gap < ADJACENT * usual &&
           fabsf(place.azimuth - scan->azimuth_span[side]) > NO_ECHO * usual;
}

static void add_outlines(const struct rm_polar_scan *scan, struct rm_scan_edges *edges) {
    /* An outline is between the last beam that hits and the next: halfway along a scan line, and
     * nearer than that across the lines, where this share fits real and generated streets best. */
    static const float outward[] = {0.5F, 0.35F};
    for (size_t i = 0; i < scan->count; i++)
        for (int side = 0; side < RM_SIDES; side++) {
            if (!ends_there(scan, i, side))
                continue;
            float usual = scan->steps[side / 2];
            float out =
                fminf(scan->returns[i].on_surface[side ^ 1].gap, 1.5F * usual) * outward[side / 2];
            struct rm_polar place = scan->places[i];
            place.azimuth += toward[side][0] * out;
            place.elevation += toward[side][1] * out;
            edges->items[edges->count++] =
                (struct rm_scan_edge){place,
                                      scan->returns[i].point,
                                      {toward[side][0], toward[side][1]},
                                      fminf(FINE_STEP * FINE_STEP / (usual * usual), 1),
                                      true};
        }
}

/* How many of the sorted values are less than `value`, or else no greater. */
static size_t count_below(const float *sorted, size_t count, float value, bool or_equal) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (sorted[middle] < value || (or_equal && sorted[middle] == value))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Each return's intensity as its rank, from 0 to 1, so that no lidar's scale matters. */
static void rank_intensities(const struct rm_polar_scan *scan, const struct rm_cloud *cloud,
                             float *ranks) {
    float sorted[RANK_SAMPLES];
    size_t samples = RM_MIN(scan->count, RANK_SAMPLES);
    for (size_t i = 0; i < scan->count; i++)
        ranks[i] = rm_cloud_value(cloud, scan->returns[i].point, cloud->record.intensity);
    for (size_t i = 0; i < samples; i++)
        sorted[i] = ranks[i * scan->count / samples];
    rm_median(sorted, &samples);
    for (size_t i = 0; i < scan->count; i++)
        ranks[i] = (float)(count_below(sorted, samples, ranks[i], false) +
                           count_below(sorted, samples, ranks[i], true)) /
                   (float)(2 * samples + 1);
}

static uint32_t next_on_surface(const struct rm_polar_scan *scan, uint32_t index, int side) {
    if (index == RM_NO_RETURN)
        return RM_NO_RETURN;
    const struct rm_return *here = &scan->returns[index];
    return here->nearest[side].gap < ADJACENT * scan->steps[side / 2] &&
                   here->nearest[side].index == here->on_surface[side].index
               ? here->nearest[side].index
               : RM_NO_RETURN;
}

/* The rise in rank from a return and the one before it to the next two; NaN if they are not on one
 * surface. It runs sideways only, since one laser's gain differs from the next one's. */
static float rise_after(const struct rm_polar_scan *scan, const float *ranks, uint32_t index,
                        bool *is_steepest) {
    uint32_t before = next_on_surface(scan, index, RM_RIGHT);
    uint32_t next = next_on_surface(scan, index, RM_LEFT);
    uint32_t last = next_on_surface(scan, next, RM_LEFT);
    if (before == RM_NO_RETURN || last == RM_NO_RETURN)
        return NAN;
    float middle = ranks[next] - ranks[index];
    float rise = (ranks[next] + ranks[last] - ranks[index] - ranks[before]) / 2;
    *is_steepest = middle * rise > 0 && fabsf(middle) >= fabsf(ranks[index] - ranks[before]) &&
                   fabsf(middle) > fabsf(ranks[last] - ranks[next]);
    return rise;
}

static void add_markings(const struct rm_polar_scan *scan, const float *ranks,
                         struct rm_scan_edges *edges) {
    float rises[RANK_SAMPLES];
    size_t samples = RM_MIN(scan->count, RANK_SAMPLES);
    bool is_steepest = false;
    for (size_t i = 0; i < samples; i++)
        rises[i] = rise_after(scan, ranks, (uint32_t)(i * scan->count / samples), &is_steepest);
    float noise = (float)rm_robust_deviation(rises, samples) + 0.005F;
    for (uint32_t i = 0; i < scan->count; i++) {
        float contrast = rise_after(scan, ranks, i, &is_steepest) / noise;
        if (!(fabsf(contrast) > LEAST_CONTRAST) || !is_steepest)
            continue;
        struct rm_polar a = scan->places[i];
        struct rm_polar b = scan->places[scan->returns[i].nearest[RM_LEFT].index];
        edges->items[edges->count++] = (struct rm_scan_edge){
            {(a.azimuth + b.azimuth) / 2, (a.elevation + b.elevation) / 2, (a.range + b.range) / 2},
            scan->returns[i].point,
            {copysignf(1, contrast), 0},
            fminf(fabsf(contrast), FULL_CONTRAST) / OUTLINE_CONTRAST,
            false};
    }
}

/* Sums over the edges that may continue one, in angles from it. */
struct surroundings {
    float count, x, y, xx, xy, yy, normal[2];
    float crowd; /* all edges nearby, of any kind */
};

static struct surroundings surroundings_of(const struct rm_scan_edges *edges,
                                           const struct rm_angle_grid *grid,
                                           const struct rm_scan_edge *edge, float reach) {
    struct surroundings sums = {0};
    struct rm_cell_block block = rm_cells_around(grid, edge->place, fmaxf(reach, CROWD_REACH));
    /* The ground's markings recede steeply, and an outline does not. */
    float depth_scale = (edge->is_outline ? 0.15F : 0.03F) / edge->place.range;
    for (int row = block.bottom; row <= block.top; row++) {
        uint32_t at, end;
        for (rm_cell_row(grid, block, row, &at, &end); at < end; at++) {
            const struct rm_scan_edge *other = &edges->items[grid->order[at]];
            float x = other->place.azimuth - edge->place.azimuth;
            float y = other->place.elevation - edge->place.elevation;
            float z = (other->place.range - edge->place.range) * depth_scale;
            sums.crowd += x * x + y * y < CROWD_REACH * CROWD_REACH;
            if (x * x + y * y + z * z > reach * reach || other->is_outline != edge->is_outline ||
                other->normal[0] * edge->normal[0] + other->normal[1] * edge->normal[1] < 0)
                continue;
            sums.count++;
            sums.x += x;
            sums.y += y;
            sums.xx += x * x;
            sums.xy += x * y;
            sums.yy += y * y;
            sums.normal[0] += other->normal[0];
            sums.normal[1] += other->normal[1];
        }
    }
    return sums;
}

/* An edge on a line takes the line's normal, and counts for more. Each of a crowd, as in foliage,
 * counts for less. */
static struct rm_scan_edge fitted(struct rm_scan_edge edge, struct surroundings sums) {
    float xx = sums.xx - sums.x * sums.x / sums.count, yy = sums.yy - sums.y * sums.y / sums.count;
    float xy = sums.xy - sums.x * sums.y / sums.count;
    float straightness = hypotf(xx - yy, 2 * xy) / (xx + yy), angle = atan2f(2 * xy, xx - yy) / 2;
    float facing = (cosf(angle) * sums.normal[1] - sinf(angle) * sums.normal[0]) / sums.count;
    bool is_on_line = sums.count >= 3 && straightness > 0.6F && fabsf(facing) > 0.2F;
    if (is_on_line) {
        edge.normal[0] = -sinf(angle) * copysignf(1, facing);
        edge.normal[1] = cosf(angle) * copysignf(1, facing);
    }
    edge.weight *=
        (1 + (is_on_line ? straightness * straightness / 2 : 0)) / sqrtf(1 + sums.crowd / CROWD);
    return edge;
}

static bool fit_lines(struct rm_task *task, const struct rm_polar_scan *scan,
                      struct rm_scan_edges *edges) {
    struct rm_polar *places = rm_alloc(task, edges->count, sizeof *places);
    struct rm_scan_edge *items = rm_alloc(task, edges->count, sizeof *items);
    for (size_t i = 0; places && i < edges->count; i++)
        places[i] = edges->items[i].place;
    struct rm_angle_grid grid;
    if (!rm_ok(task) || !rm_make_angle_grid(task, places, edges->count, CROWD_REACH / 2, &grid))
        return false;
    float reach = LINE_REACH * fmaxf(scan->steps[0], scan->steps[1]);
    for (size_t i = 0; i < edges->count; i++)
        items[i] = fitted(edges->items[i], surroundings_of(edges, &grid, &edges->items[i], reach));
    edges->items = items;
    return true;
}

bool rm_find_scan_edges(struct rm_task *task, const struct rm_polar_scan *scan,
                        const struct rm_cloud *cloud, struct rm_scan_edges *edges) {
    /* A return ends at most one side of each pair, and starts at most one marking. */
    *edges = (struct rm_scan_edges){rm_alloc(task, 3 * scan->count, sizeof *edges->items), 0};
    float *ranks = rm_alloc(task, scan->count, sizeof *ranks);
    if (!rm_ok(task))
        return false;
    add_outlines(scan, edges);
    rank_intensities(scan, cloud, ranks);
    add_markings(scan, ranks, edges);
    return fit_lines(task, scan, edges);
}
