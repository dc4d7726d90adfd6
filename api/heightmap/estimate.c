/* The fused surface, as arrays or as a GeoTIFF. */
#include "compute/heightmap/estimate.h"
#include "api/heightmap/geotiff_result.h"
#include "api/heightmap/region.h"
#include "api/heightmap/selection.h"
#include "api/heightmap/terrain.h"

static bool choose_model(struct api_job *job, struct rm_estimate *estimate) {
    const struct heightmap_state *state = job->state;
    const json_t *params = job->params;
    bool given = api_has(params, "beta") || api_has(params, "tau") || api_has(params, "rho") ||
                 api_has(params, "radius");
    if (!rm_heightmap_choose_model(&job->task, &state->map, !given, estimate))
        return false;
    struct rm_smoothing *smoothing = &estimate->smoothing;
    smoothing->beta = api_number_or(params, "beta", smoothing->beta);
    smoothing->tau = api_number_or(params, "tau", smoothing->tau);
    smoothing->rho = api_number_or(params, "rho", smoothing->rho);
    smoothing->radius = (int)api_number_or(params, "radius", smoothing->radius);
    estimate->mode_radius = api_number_or(params, "mode_radius", estimate->mode_radius);
    if (api_boolean(params, "fill")) {
        /* Only the given model has a tau that fits the map, to close the cells beside data by.
         * Otherwise interpolation takes that first step too. */
        bool interpolates = estimate->census || (state->map.robot.now && !given);
        if (!interpolates)
            smoothing->empty_beta = smoothing->beta > 0 ? smoothing->beta : RM_USUAL_BETA;
        estimate->fill_distance =
            (int)(api_integer(params, "fill_distance") / api_integer(params, "stride")) +
            interpolates;
    }
    return true;
}

static bool report_model(struct api_job *job, const struct rm_estimate *estimate) {
    const struct rm_heightmap *map = &((const struct heightmap_state *)job->state)->map;
    const struct rm_census *census = estimate->census;
    size_t measured = 0;
    for (size_t i = 0; i < map->count; i++)
        measured += map->observations[i].measured;
    if (measured && measured < map->count && !map->robot.now)
        api_warn(job,
                 "some observations' noise was given, so the other %zu are taken to have 0.5 m; "
                 "give sigma for all of them, or for none to have it measured. Those stored before "
                 "noise could be measured count as given",
                 measured);
    else if (measured > RM_HEIGHTMAP_MAX_MEASURED && !map->robot.now)
        api_warn(job,
                 "noise is measured for up to %d observations, so these are taken to have 0.5 m",
                 RM_HEIGHTMAP_MAX_MEASURED);
    bool compared = census && census->compared;
    return api_report(job, "model",
                      json_string(map->robot.now ? "robot"
                                  : census       ? "measured"
                                                 : "given")) &&
           api_report(job, "noise",
                      compared ? json_real(census->errors.noise * map->grid.dz) : json_null()) &&
           api_report(job, "correlation",
                      compared ? json_real(census->errors.correlation) : json_null()) &&
           api_report(job, "beta", json_real(census ? 0 : estimate->smoothing.beta)) &&
           api_report(job, "mode_radius", json_real(estimate->mode_radius));
}

static bool add_outputs(struct api_job *job, const float *observed, struct rm_estimate *estimate,
                        struct rm_terrain *terrain) {
    struct rm_shape shape = RM_SHAPE((size_t)estimate->cells.height, (size_t)estimate->cells.width);
    const struct {
        const char *name;
        struct rm_image_sink **sink;
    } images[] = {{"height", &estimate->height},
                  {"variance", &estimate->variance},
                  {"confidence", &estimate->confidence},
                  {"median", &estimate->median},
                  {"low", &estimate->low},
                  {"high", &estimate->high},
                  {"slope", &estimate->slope}};
    for (size_t i = 0; i < job->output_count; i++) {
        const char *name = job->outputs[i];
        for (size_t j = 0; j < RM_COUNT(images); j++)
            if (!strcmp(name, images[j].name))
                *images[j].sink = api_add_image(job, name, shape);
        if (!strcmp(name, "count"))
            estimate->count = api_add_device_array(job, name, RM_INT32, shape);
        if (!strcmp(name, "hillshade"))
            estimate->hillshade = api_add_device_array(job, name, RM_UINT8, shape);
        if (!strcmp(name, "observed"))
            heightmap_add_image(job, name, (size_t)estimate->cells.width,
                                (size_t)estimate->cells.height, observed);
        heightmap_add_terrain(job, name, shape, terrain);
    }
    return rm_ok(&job->task);
}

static bool estimate_cells(struct api_job *job, struct hm_rect cells, const float *observed) {
    const struct heightmap_state *state = job->state;
    struct rm_estimate estimate = {.cells = cells};
    heightmap_measure_cell(job, estimate.cell_metres);
    if (!heightmap_report(job, heightmap_describe_cells(state, cells)) ||
        !api_report(job, "ground_cell_size", api_json_numbers(estimate.cell_metres, 2)) ||
        !choose_model(job, &estimate))
        return false;
    const struct rm_estimate surface = estimate;
    if (api_wants(job, "slope") || api_wants(job, "hillshade"))
        estimate.row_sides = heightmap_measure_rows(job, estimate.cells);
    struct rm_terrain terrain = {0};
    return report_model(job, &estimate) && heightmap_note_layout(job, estimate.cells) &&
           add_outputs(job, observed, &estimate, &terrain) &&
           heightmap_judge_terrain(job, &surface, &terrain) &&
           (!job->output_count || rm_heightmap_estimate(&job->task, &state->map, &estimate)) &&
           rm_finish(&job->task);
}

static bool run(struct api_job *job) {
    struct hm_rect cells;
    if (!heightmap_report_region(job, &cells))
        return false;
    const float *observed = api_wants(job, "observed") ? heightmap_observed(job, cells) : NULL;
    struct heightmap_state *whole = job->state, selected = *whole;
    if (!rm_ok(&job->task) || !heightmap_select(job, &cells, &selected.map))
        return false;
    /* Slopes, terrain and a GeoTIFF's layout all take their grid from the job's state. */
    job->state = &selected;
    bool estimated = estimate_cells(job, cells, observed);
    job->state = whole;
    return estimated;
}

static struct api_cost cost(const struct api_job *job) {
    double cells = job->state ? (double)rm_rect_area(heightmap_region(job)) : 0;
    cells /= pow((double)api_integer(job->params, "stride"), 2);
    return (struct api_cost){.result_bytes = cells * sizeof(float) * (double)job->output_count};
}

const struct api_operation heightmap_estimate = {
    .id = "estimate_heightmap",
    .method = "GET",
    .path = "/v1/heightmaps/{name}/estimate",
    .help = "Computes the surface that the observations give together. With format=tiff it is a "
            "GeoTIFF.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = heightmap_region_params},
            {.type = API_INCLUDE, .fields = heightmap_selection_params},
            {.type = API_INCLUDE, .fields = heightmap_terrain_params},
            {.type = API_INCLUDE, .fields = heightmap_geotiff_params},
            {.name = "fill",
             .type = API_BOOLEAN,
             .fallback = "false",
             .help = "Fills holes by interpolating from the heights around them."},
            {.name = "fill_distance",
             .type = API_INTEGER,
             .unit = "cells",
             .fallback = "100",
             .max = RM_HEIGHTMAP_MAX_FILL_DISTANCE,
             .help = "How far fill reaches into a hole, beyond the cells that lie directly beside "
                     "data."},
            {.name = "beta",
             .type = API_NUMBER,
             .max = 100,
             .help = "The strength of smoothing, or 0 for none. In the given model the default is "
                     "0.5, or 0 if the map has one observation."},
            {.name = "tau",
             .type = API_NUMBER,
             .unit = "m",
             .max = 1e6,
             .help = "How much the heights of neighbouring cells are expected to differ. In the "
                     "given model the default is 1."},
            {.name = "rho",
             .type = API_NUMBER,
             .min = 1e-9,
             .max = 1,
             .help = "The probability of a step between neighbouring cells, which keeps edges "
                     "sharp. In the given model the default is 0.1."},
            {.name = "radius",
             .type = API_INTEGER,
             .unit = "cells",
             .min = 1,
             .max = RM_HEIGHTMAP_MAX_RADIUS,
             .help = "The distance within which cells count as neighbours. The default is 1, the "
                     "eight cells around."},
            {.name = "mode_radius",
             .type = API_NUMBER,
             .unit = "m",
             .max = 1e9,
             .help = "The largest error that still counts as right for confidence. The default is "
                     "2 dz. The given model raises that to 6 sigma, but not past 1 m."},
            {0},
        },
    .outputs =
        (const struct api_output[]){
            {"height", true,
             "float32 [h, w]: the surface in metres, or NaN where there is no data"},
            {"variance", true, "float32 [h, w]: the variance of the height, in square metres"},
            {"confidence", true,
             "float32 [h, w]: the probability that the error is under mode_radius, or 0 where "
             "there is no data"},
            {"count", true,
             "int32 [h, w]: the number of observations that have a height in the cell"},
            {"median", false,
             "float32 [h, w]: the median height in metres, which can fall between two rival "
             "surfaces"},
            {"low", false, "float32 [h, w]: the lower end of the height's 95% interval, in metres"},
            {"high", false,
             "float32 [h, w]: the upper end of the height's 95% interval, in metres"},
            {"observed", false,
             "float32 [h, w]: one observation's heights as the map stores them, in metres"},
            {"slope", false, "float32 [h, w]: the slope in degrees"},
            {"hillshade", false,
             "uint8 [h, w]: shaded relief, lit from the north-west, or 0 where there is no data"},
            {"step", false,
             "float32 [h, w]: the largest step between neighbouring cells, in metres"},
            {"roughness", false, "float32 [h, w]: the RMS distance from a fitted plane, in metres"},
            {"traversability", false,
             "float32 [h, w]: from 0 for blocked ground to 1 for level ground"},
            {0},
        },
    .formats = API_IMAGE_FORMATS,
    .cost = cost,
    .run = run,
    .encode = heightmap_encode_geotiff,
};
