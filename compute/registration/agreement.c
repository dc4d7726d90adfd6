#include "compute/registration/agreement.h"

#include "compute/registration/refine.h"
#include "compute/registration/shifts.h"

#include <stdlib.h>

#define PATCH_SIDE (2 * REGISTRATION_TILE)
/* A patch on a straight edge fits as well anywhere along it, so it may slide for a small gain. */
#define CLOSE_ENOUGH 0.9
/* Below this, the best of a patch's shifts is one that noise would give. */
#define LEAST_CORRELATION 0.15

static bool patch_agrees(const struct registration_map *map, const float *scores, double energy) {
    double here = -INFINITY, best = -INFINITY;
    for (int v = -map->reach; v <= map->reach; v++)
        for (int u = -map->reach; u <= map->reach; u++) {
            double score = scores[(v + map->reach) * map->pitch + u + map->reach];
            best = fmax(best, score);
            here = abs(u) + abs(v) <= 1 ? fmax(here, score) : here;
        }
    return here >= CLOSE_ENOUGH * best && here >= LEAST_CORRELATION * sqrt(energy);
}

static bool measure_view(struct rm_task *task, struct rm_level *level, size_t view,
                         const struct rm_mat4 *pose, struct rm_agreement *agreement) {
    struct rm_edge_stack renders;
    struct rm_shift_maps maps;
    if (!rm_level_render(task, level, view,
                         &(struct rm_level_batch){pose, 1, 1, 0, PATCH_SIDE, NULL}, &renders))
        return false;
    size_t patches =
        (size_t)(renders.planes.width / PATCH_SIDE) * (size_t)(renders.planes.height / PATCH_SIDE);
    rm_shift_maps_make(task, patches, 1, RM_AGREEMENT_REACH, &maps);
    const struct rm_buffer *sums =
        rm_shift_scores(task, &renders, &level->views[view].xray, PATCH_SIDE, 1, &maps, 0);
    float *scores = rm_alloc(task, rm_buffer_size(maps.scores), 1);
    float *energies = rm_alloc(task, patches, sizeof *energies);
    rm_read(task, maps.scores, 0, scores, rm_buffer_size(maps.scores));
    rm_read(task, sums, 0, energies, rm_buffer_size(sums));
    if (!rm_finish(task))
        return false;
    double total = 0, squares = 0, agreeing = 0;
    for (size_t i = 0; i < patches; i++) {
        total += energies[i];
        squares += (double)energies[i] * energies[i];
        if (patch_agrees(&maps.map, scores + i * (size_t)maps.map.size, energies[i]))
            agreeing += energies[i];
    }
    *agreement = total > 0 ? (struct rm_agreement){agreeing / total, total * total / squares,
                                                   agreeing / total}
                           : (struct rm_agreement){0};
    return true;
}

static void measure_alone(struct rm_task *task, struct rm_level *level, size_t view,
                          const struct rm_mat4 *pose, struct rm_agreement *agreement) {
    struct rm_level *alone = rm_alloc(task, 1, sizeof *alone);
    if (!alone)
        return;
    *alone = *level;
    alone->count = 1;
    alone->views[0] = level->views[view];
    struct rm_refinement how = {.max_iterations = 4, .settled_pixels = 0.2};
    struct rm_candidate own = {.pose = *pose};
    struct rm_agreement there;
    if (rm_refine(task, alone, &how, &own, 1) && measure_view(task, alone, 0, &own.pose, &there))
        agreement->share_alone = there.share;
    level->renders = alone->renders;
}

bool rm_measure_agreement(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *pose,
                          bool tries_alone, struct rm_agreement *agreements) {
    struct rm_mark mark = rm_mark_of(task);
    for (size_t view = 0; view < level->count && rm_ok(task); view++)
        if (measure_view(task, level, view, pose, &agreements[view]) && tries_alone &&
            level->count > 1 && agreements[view].share >= RM_DENYING_AGREEMENT &&
            agreements[view].share < RM_CLOSE_AGREEMENT)
            measure_alone(task, level, view, pose, &agreements[view]);
    return rm_release_since(task, mark);
}
