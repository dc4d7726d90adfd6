#include "compute/calibration/match.h"

#include "compute/geometry/pose.h"
#include "compute/runtime/slice.h"

#define GROUP 32
#define STEPS_AN_EDGE 0.5

struct rm_mat4 rm_correction_matrix(const struct rm_correction *correction) {
    struct rm_mat4 turn = rm_mat4_rotation(correction->turn);
    struct rm_mat4 shift = rm_mat4_translation(correction->shift);
    return rm_mat4_multiply(&shift, &turn);
}

bool rm_make_match(struct rm_task *task, const struct rm_edge_maps *maps,
                   const struct calibration_patch *patches, size_t count, struct rm_match *match) {
    *match = (struct rm_match){.maps = *maps, .patch_count = count, .host_patches = patches};
    match->patches = rm_upload(task, patches, count, sizeof *patches);
    match->poses = rm_scratch(task, RM_MATCH_BATCH, sizeof *match->batch);
    match->scores = rm_scratch(task, RM_MATCH_BATCH * count, sizeof(float));
    match->totals = rm_scratch(task, RM_MATCH_BATCH, sizeof(float));
    match->batch = rm_alloc(task, RM_MATCH_BATCH, sizeof *match->batch);
    for (int i = 0; i < RM_EDGE_LEVELS; i++)
        match->cameras[i] = rm_kernel_sensor(&maps->cameras[i]);
    return rm_ok(task);
}

static uint32_t edges_a_patch(const struct rm_match *match, struct rm_match_scope scope) {
    size_t edges = rm_divide_up(scope.edges, match->patch_count * RM_CPU_LANES) * RM_CPU_LANES;
    return edges && edges < CALIBRATION_PATCH_EDGES ? (uint32_t)edges : CALIBRATION_PATCH_EDGES;
}

/* For `count` of all the corrections, from `first` on. */
static void fill_batch(const struct rm_match *match, struct rm_match_scope scope,
                       const struct rm_correction *corrections, size_t all, size_t first,
                       size_t count) {
    for (size_t i = first; i < first + count; i++) {
        struct rm_patch_set set = scope.set_count ? scope.sets[i * scope.set_count / all]
                                                  : (struct rm_patch_set){UINT64_MAX, UINT32_MAX};
        struct rm_mat4 camera_from_start = rm_correction_matrix(&corrections[i]);
        struct rm_vec3 skew = corrections[i].skew, slip = corrections[i].slip;
        match->batch[i - first] =
            (struct calibration_pose){set.frames,
                                      set.regions,
                                      rm_kernel_affine(&camera_from_start),
                                      {(float)skew.x, (float)skew.y, (float)skew.z},
                                      {(float)slip.x, (float)slip.y, (float)slip.z},
                                      (float)corrections[i].zoom};
    }
}

static void queue_scores(struct rm_task *task, const struct rm_match *match,
                         struct rm_match_scope scope, size_t count) {
    uint32_t edges = edges_a_patch(match, scope);
    rm_write(task, match->poses, 0, match->batch, count * sizeof *match->batch);
    RM_LAUNCH_SLICED(
        task, "calibration_match", rm_grid2(count, match->patch_count, GROUP, 1),
        (struct rm_work){.steps = STEPS_AN_EDGE * edges}, RM_BUFFER(match->patches),
        RM_BUFFER(match->poses), RM_UINT(count), RM_BUFFER(match->maps.levels[scope.level]),
        RM_VALUE(match->cameras[scope.level]), RM_UINT(edges), RM_BUFFER(match->scores));
}

bool rm_match_totals(struct rm_task *task, const struct rm_match *match,
                     struct rm_match_scope scope, const struct rm_correction *corrections,
                     size_t count, float *totals) {
    for (size_t first = 0; first < count && rm_may_go_on(task); first += RM_MATCH_BATCH) {
        size_t batch = RM_MIN(count - first, RM_MATCH_BATCH);
        fill_batch(match, scope, corrections, count, first, batch);
        queue_scores(task, match, scope, batch);
        RM_LAUNCH(task, "calibration_total", rm_grid1(batch, GROUP), RM_BUFFER(match->scores),
                  RM_UINT(match->patch_count), RM_UINT(batch), RM_BUFFER(match->totals));
        rm_read(task, match->totals, 0, totals + first, batch * sizeof *totals);
        rm_finish(task);
    }
    return rm_ok(task);
}

bool rm_match_patches(struct rm_task *task, const struct rm_match *match,
                      struct rm_match_scope scope, const struct rm_correction *corrections,
                      size_t count, float *scores) {
    fill_batch(match, scope, corrections, count, 0, count);
    queue_scores(task, match, scope, count);
    rm_read(task, match->scores, 0, scores, match->patch_count * count * sizeof *scores);
    return rm_finish(task);
}
