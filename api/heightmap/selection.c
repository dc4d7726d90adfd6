#include "api/heightmap/selection.h"

#include "compute/heightmap/surface.h"

const struct api_param heightmap_selection_params[] = {
    {.name = "without",
     .type = API_STRING,
     .help = "Ids of observations to leave out of this answer, separated by commas. An id that "
             "ends in * matches all that start so. The map keeps them. Not for a robot map."},
    {.name = "observation",
     .type = API_STRING,
     .help = "The id of the observation whose heights the output observed gives."},
    {.name = "stride",
     .type = API_INTEGER,
     .unit = "cells",
     .fallback = "1",
     .min = 1,
     .max = RM_HEIGHTMAP_MAX_SIDE,
     .help = "Gives a quick preview on cells this many times as wide, fused from the middle cell "
             "of each. Its values can differ from those at full resolution. Not for a robot map."},
    {0},
};

bool *heightmap_listed(struct api_job *job, const char *param) {
    const struct heightmap_state *state = job->state;
    bool *listed = rm_alloc_zeroed(&job->task, state->map.count + 1, sizeof *listed);
    for (const char *word = api_string(job->params, param); listed && word;) {
        word += strspn(word, " ");
        size_t length = strcspn(word, ", "), found = 0;
        bool is_prefix = length && word[length - 1] == '*';
        for (size_t i = 0; i < state->map.count; i++) {
            const char *id = api_string(json_array_get(state->records, i), "id");
            if (strncmp(id, word, length - is_prefix) != 0 || (!is_prefix && id[length]))
                continue;
            listed[i] = true;
            found++;
        }
        if (!found)
            rm_fail_param(&job->task, param, "%s names '%.*s', but the map has no such observation",
                          param, (int)RM_MIN(length, 80), word);
        word += length + strspn(word + length, ", ");
        word = found && *word && rm_may_go_on(&job->task) ? word : NULL;
    }
    return rm_ok(&job->task) ? listed : NULL;
}

static bool leave_out(struct api_job *job, struct rm_heightmap *view) {
    const struct rm_heightmap map = *view;
    const bool *listed = heightmap_listed(job, "without");
    *view = (struct rm_heightmap){.grid = map.grid, .workspace_bytes = map.workspace_bytes};
    view->observations = rm_alloc(&job->task, map.count + 1, sizeof *view->observations);
    for (size_t i = 0; listed && view->observations && i < map.count; i++)
        if (!listed[i])
            view->observations[view->count++] = map.observations[i];
    if (!view->count)
        api_warn(job, "the answer is empty, since every observation is left out");
    return rm_ok(&job->task) &&
           api_report(job, "observations", json_integer((json_int_t)view->count));
}

static bool thin_out(struct api_job *job, struct hm_rect *cells, struct rm_heightmap *view) {
    int stride = (int)api_integer(job->params, "stride");
    if (stride == 1)
        return true;
    const struct rm_heightmap map = *view;
    const struct hm_rect fine = *cells;
    *cells = rm_coarse_cells(fine, stride);
    return rm_rect_area(*cells)
               ? rm_coarsen(&job->task, &map, stride, *cells, view)
               : rm_fail_param(&job->task, "stride",
                               "a stride of %d leaves none of these %d x %d cells; give a smaller "
                               "one, or larger bounds",
                               stride, fine.width, fine.height);
}

bool heightmap_select(struct api_job *job, struct hm_rect *cells, struct rm_heightmap *view) {
    *view = ((const struct heightmap_state *)job->state)->map;
    bool leaves_out = api_has(job->params, "without");
    if (view->robot.now && (leaves_out || api_integer(job->params, "stride") > 1)) {
        const char *param = leaves_out ? "without" : "stride";
        return rm_fail_param(
            &job->task, param,
            "%s is only for surveys, since a robot map fuses each scan as it comes", param);
    }
    return (!leaves_out || leave_out(job, view)) && thin_out(job, cells, view);
}

float *heightmap_observed(struct api_job *job, struct hm_rect cells) {
    const struct heightmap_state *state = job->state;
    const char *id = api_string(job->params, "observation");
    size_t index = id ? heightmap_find(state, id) : state->map.count;
    if (index >= state->map.count) {
        rm_fail_param(&job->task, "observation",
                      "the output observed needs observation to be the id of one of the map's "
                      "observations");
        return NULL;
    }
    struct rm_heightmap lone = {state->map.grid, &state->map.observations[index], .count = 1};
    return thin_out(job, &cells, &lone) ? rm_read_surface(&job->task, &lone, cells) : NULL;
}
