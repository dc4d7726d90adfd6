#include "compute/calibration/unknowns.h"

#include "compute/solve/modes.h"

#define MOST_SKEW_M 0.6 /* for each radian: 38 m/s at ten sweeps a second */
#define MOST_SLIP 0.007 /* radians: a kerb's width at 15 m */
#define MOST_ZOOM 0.1
#define SAMPLE_STRIDE 16

static struct rm_vec3 plus(struct rm_vec3 sum, struct rm_vec3 vector, double times) {
    return rm_vec3_add(sum, rm_vec3_scale(vector, times));
}

static double dot(const struct rm_correction *a, const struct rm_correction *b) {
    return rm_vec3_dot(a->turn, b->turn) + rm_vec3_dot(a->shift, b->shift) +
           rm_vec3_dot(a->skew, b->skew) + rm_vec3_dot(a->slip, b->slip) + a->zoom * b->zoom;
}

/* How a correction turns the direction in which the camera sees an edge, to first order. */
static struct rm_vec3 motion_of(const struct calibration_patch *patch, size_t edge,
                                const struct rm_correction *correction) {
    struct rm_vec3 point = {patch->x[edge], patch->y[edge], patch->z[edge]};
    struct rm_vec3 motion = rm_vec3_add(rm_vec3_cross(correction->turn, point), correction->shift);
    motion = plus(motion, correction->skew, patch->azimuth[edge]);
    motion = plus(motion, correction->slip, patch->lever[edge]);
    motion = plus(motion, (struct rm_vec3){point.x, point.y, 0}, correction->zoom);
    return rm_vec3_scale(rm_vec3_cross(point, motion), 1 / rm_vec3_dot(point, point));
}

/* Sums the products of the unknowns' motions over a sample of the edges, and gives its size. */
static size_t sum_motions(const struct rm_match *match, const struct rm_unknowns *unknowns,
                          double *products) {
    size_t n = unknowns->count, samples = 0;
    for (size_t at = 0; at < match->patch_count * CALIBRATION_PATCH_EDGES; at += SAMPLE_STRIDE) {
        const struct calibration_patch *patch = &match->host_patches[at / CALIBRATION_PATCH_EDGES];
        size_t edge = at % CALIBRATION_PATCH_EDGES;
        if (patch->x[edge] == 0 && patch->y[edge] == 0 && patch->z[edge] == 0)
            continue;
        struct rm_vec3 motions[RM_MOST_UNKNOWNS];
        for (size_t i = 0; i < n; i++)
            motions[i] = motion_of(patch, edge, &unknowns->reaches[i]);
        for (size_t i = 0; i < n * n; i++)
            products[i] += rm_vec3_dot(motions[i / n], motions[i % n]);
        samples++;
    }
    return samples;
}

struct rm_unknowns rm_choose_unknowns(const struct rm_match *match, struct rm_search_ways ways,
                                      double turn, double shift, double step) {
    const struct rm_correction all[RM_MOST_UNKNOWNS] = {
        {.turn.x = turn},
        {.turn.y = turn},
        {.turn.z = turn},
        {.shift.x = shift},
        {.shift.y = shift},
        {.shift.z = shift},
        {.skew = rm_vec3_scale(ways.skew, MOST_SKEW_M)},
        {.slip = rm_vec3_scale(ways.slip, MOST_SLIP)},
        {.zoom = ways.zooms ? MOST_ZOOM : 0}};
    struct rm_unknowns unknowns = {0};
    for (size_t i = 0; i < RM_COUNT(all); i++)
        if (dot(&all[i], &all[i]) > 0)
            unknowns.reaches[unknowns.count++] = all[i];
    size_t n = unknowns.count;
    double products[RM_MOST_UNKNOWNS * RM_MOST_UNKNOWNS] = {0};
    double samples = fmax((double)sum_motions(match, &unknowns, products), 1);
    rm_diagonalize(products, n, unknowns.axes);
    for (size_t i = 0; i < n; i++)
        unknowns.steps[i] = 1 / hypot(sqrt(fabs(products[i * n + i]) / samples) / step, 2);
    return unknowns;
}

struct rm_correction rm_correction_at(const struct rm_unknowns *unknowns, const double *point) {
    struct rm_correction sum = {0};
    for (size_t i = 0, n = unknowns->count; i < n; i++) {
        double share = 0;
        for (size_t j = 0; j < n; j++)
            share += point[j] * unknowns->steps[j] * unknowns->axes[j * n + i];
        share = fmax(-1, fmin(share, 1));
        const struct rm_correction *reach = &unknowns->reaches[i];
        sum = (struct rm_correction){
            plus(sum.turn, reach->turn, share), plus(sum.shift, reach->shift, share),
            plus(sum.skew, reach->skew, share), plus(sum.slip, reach->slip, share),
            sum.zoom + reach->zoom * share};
    }
    return sum;
}

void rm_point_of(const struct rm_unknowns *unknowns, const struct rm_correction *correction,
                 double *point) {
    for (size_t j = 0, n = unknowns->count; j < n; j++) {
        point[j] = 0;
        for (size_t i = 0; i < n; i++) {
            const struct rm_correction *reach = &unknowns->reaches[i];
            point[j] += dot(correction, reach) / dot(reach, reach) * unknowns->axes[j * n + i];
        }
        point[j] /= unknowns->steps[j];
    }
}
