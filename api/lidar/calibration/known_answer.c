/* A photo gets brighter at its middle, and a scan's edges lie on that line. A whole calibration
 * needs a street, so this asks only for the scores of the scan as it is moved across the line. */
#include "api/known_answers/known_answer.h"
#include "api/lidar/calibration/calibration.h"
#include "compute/calibration/match.h"

enum { WIDTH = 64, HEIGHT = 32, REACH = 3, POSES = 2 * REACH + 1 };
#define FOCAL 100.0
#define DEPTH 10.0F

/* The edge map beside the line, from a device that agrees with tests/reference/calibration.c. */
#define SCORE_ON_THE_LINE 1.5119

static bool check(struct api_caller *caller) {
    struct rm_task *task = caller->task;
    const struct rm_sensor camera = {
        WIDTH, HEIGHT, .fx = FOCAL, .fy = FOCAL, .cx = (WIDTH - 1) / 2.0, .cy = (HEIGHT - 1) / 2.0};
    uint8_t *photo = rm_alloc(task, (size_t)WIDTH * HEIGHT, 3);
    struct calibration_patch *patch = rm_alloc_zeroed(task, 1, sizeof *patch);
    float *scores = rm_alloc_zeroed(task, POSES, sizeof *scores);
    if (!scores)
        return false;
    for (int i = 0; i < 3 * WIDTH * HEIGHT; i++)
        photo[i] = i / 3 % WIDTH < WIDTH / 2 ? 40 : 200;
    for (int i = 0; i < CALIBRATION_PATCH_EDGES; i++) {
        patch->z[i] = DEPTH;
        patch->pattern[i][0] = patch->pattern[i][2] = 0.5F / CALIBRATION_PATCH_EDGES;
    }
    struct rm_correction shifts[POSES] = {0};
    for (int i = 0; i < POSES; i++)
        shifts[i].shift.x = (i - REACH) * DEPTH / FOCAL;
    struct rm_edge_maps maps;
    struct rm_match match;
    if (!rm_make_edge_maps(task, &camera, (const uint8_t *[]){photo}, 1, &maps) ||
        !rm_make_match(task, &maps, patch, 1, &match) ||
        !rm_match_totals(task, &match, (struct rm_match_scope){0}, shifts, POSES, scores))
        return false;
    api_expect(task, "the score on an edge", scores[REACH], SCORE_ON_THE_LINE, 1e-3);
    for (int i = 0; i < REACH; i++)
        api_expect(task, "the score left of an edge", scores[i], scores[POSES - 1 - i], 1e-3);
    return api_expect(task, "the score off an edge", fmax(scores[0], 0), 0, 0);
}

const struct api_known_answer calibration_known_answer = {"calibration", lidar_extensions,
                                                          .check = check};
