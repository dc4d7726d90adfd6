/* Three surveys of a sloping plane. Their errors cancel in each cell, but for one blunder. */
#include "api/known_answers/known_answer.h"
#include "api/heightmap/state.h"

enum { WIDTH = 27, HEIGHT = 21, CELLS = WIDTH * HEIGHT, SURVEYS = 3, BLUNDER = CELLS / 2 };
#define ERROR 0.1

static double true_height(int cell) {
    int column = cell % WIDTH, row = cell / WIDTH;
    return 5 + 0.043 * column - 0.027 * row;
}

static bool add_survey(struct api_caller *caller, int survey) {
    float *heights = rm_alloc(caller->task, CELLS, sizeof *heights);
    for (int i = 0; heights && i < CELLS; i++) {
        double error = ERROR * sin(0.7 * i) * cos(i * i + 2 * M_PI * survey / SURVEYS);
        heights[i] = (float)(true_height(i) + (i == BLUNDER ? 8 * !survey : error));
    }
    return api_call(caller, "PUT",
                    rm_format(caller->task, "/v1/heightmaps/test/observations/%d", survey), "{}",
                    API_PARTS({"height", {RM_FLOAT32, RM_SHAPE(HEIGHT, WIDTH), heights}}));
}

static bool check_estimate(struct api_caller *caller, const char *params) {
    struct rm_task *task = caller->task;
    api_call(caller, "GET", "/v1/heightmaps/test/estimate", params, NULL);
    const float *heights = api_answered(caller, "height", CELLS);
    const float *counts = api_answered(caller, "count", CELLS);
    double bias = 0;
    for (int i = 0; i < CELLS && rm_ok(task); i++) {
        api_expect(task, "a cell's height", heights[i], true_height(i), ERROR / 2);
        api_expect(task, "a cell's count", counts[i], SURVEYS, 0);
        bias += (heights[i] - true_height(i)) / CELLS;
    }
    return api_expect(task, "the mean error of the heights", bias, 0, ERROR / 50);
}

static bool check(struct api_caller *caller) {
    api_call(caller, "PUT", "/v1/heightmaps/test",
             "{'width': 27, 'height': 21, 'z_min': 0, 'z_max': 20, 'dz': 0.25}", NULL);
    for (int survey = 0; survey < SURVEYS; survey++)
        add_survey(caller, survey);
    return check_estimate(caller, "{}") && check_estimate(caller, "{'beta': 0.1}");
}

const struct api_known_answer heightmap_known_answer = {"heightmap", .check = check};
