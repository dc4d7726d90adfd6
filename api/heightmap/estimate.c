/* The fused surface, as arrays or as a GeoTIFF. */
#include "compute/heightmap/estimate.h"
#include "api/heightmap/geotiff_result.h"
#include "api/heightmap/region.h"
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
        smoothing->empty_beta = smoothing->beta > 0 ? smoothing->beta : RM_USUAL_BETA;
        /* The measured model closes no hole itself, so its fill takes that first step too. */
        estimate->fill_distance =
            (int)api_integer(params, "fill_distance") + (estimate->census != NULL);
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

static bool add_outputs(struct api_job *job, struct rm_estimate *estimate,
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
        heightmap_add_terrain(job, name, shape, terrain);
    }
    return rm_ok(&job->task);
}

static bool run(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    struct rm_estimate estimate = {0};
    heightmap_measure_cell(job, estimate.cell_metres);
    if (!heightmap_report_region(job, &estimate.cells) || !choose_model(job, &estimate))
        return false;
    const struct rm_estimate surface = estimate;
    if (api_wants(job, "slope") || api_wants(job, "hillshade"))
        estimate.row_sides = heightmap_measure_rows(job, estimate.cells);
    struct rm_terrain terrain = {0};
    return report_model(job, &estimate) && heightmap_note_layout(job, estimate.cells) &&
           add_outputs(job, &estimate, &terrain) &&
           heightmap_judge_terrain(job, &surface, &terrain) &&
           (!job->output_count || rm_heightmap_estimate(&job->task, &state->map, &estimate)) &&
           rm_finish(&job->task);
}

static struct api_cost cost(const struct api_job *job) {
    double cells = job->state ? (double)rm_rect_area(heightmap_region(job)) : 0;
    return (struct api_cost){.result_bytes = cells * sizeof(float) * (double)job->output_count};
}

const struct api_operation heightmap_estimate = {
    .id = "estimate_heightmap",
    .method = "GET",
    .path = "/v1/heightmaps/{name}/estimate",
    .help = "Reads the fused surface. As tiff it is a GeoTIFF.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = heightmap_region_params},
            {.type = API_INCLUDE, .fields = heightmap_terrain_params},
            {.type = API_INCLUDE, .fields = heightmap_geotiff_params},
            {.name = "fill",
             .type = API_BOOLEAN,
             .fallback = "false",
             .help = "Gives a cell without evidence the height that those around it suggest."},
            {.name = "fill_distance",
             .type = API_INTEGER,
             .unit = "cells",
             .fallback = "100",
             .max = RM_HEIGHTMAP_MAX_FILL_DISTANCE,
             .help = "How far fill interpolates, beyond the radius that smoothing closes."},
            {.name = "beta",
             .type = API_NUMBER,
             .max = 100,
             .help = "The strength of smoothing. It, tau, rho or radius turns the measured model "
                     "off, and then the default is 0.5, or 0 with one observation."},
            {.name = "tau",
             .type = API_NUMBER,
             .unit = "m",
             .max = 1e6,
             .help = "How much neighbouring cells are expected to differ in height; 1 in the given "
                     "model."},
            {.name = "rho",
             .type = API_NUMBER,
             .min = 1e-9,
             .max = 1,
             .help = "The chance of a step between neighbours, which keeps edges sharp; 0.1 in the "
                     "given model."},
            {.name = "radius",
             .type = API_INTEGER,
             .unit = "cells",
             .min = 1,
             .max = RM_HEIGHTMAP_MAX_RADIUS,
             .help = "How far neighbours reach; 1, the default, is the eight around a cell."},
            {.name = "mode_radius",
             .type = API_NUMBER,
             .unit = "m",
             .max = 1e9,
             .help = "The error that confidence allows: 2 dz by default. The given model averages "
                     "the height within it, and widens the default to 6 sigma, up to 1 m."},
            {0},
        },
    .outputs =
        (const struct api_output[]){
            {"height", true, "float32 [h, w], metres; NaN for nodata"},
            {"variance", true, "float32 [h, w], square metres"},
            {"confidence", true,
             "float32 [h, w], the chance of an error under mode_radius; 0 for nodata"},
            {"count", true, "int32 [h, w], the observations with evidence in the cell"},
            {"median", false, "float32 [h, w], metres; it can fall between modes"},
            {"low", false, "float32 [h, w], metres, the lower end of the 95% interval"},
            {"high", false, "float32 [h, w], metres, its upper end"},
            {"slope", false, "float32 [h, w], degrees from level"},
            {"hillshade", false, "uint8 [h, w], lit from the north-west; 0 for nodata"},
            {"step", false, "float32 [h, w], metres, the largest between neighbouring cells"},
            {"roughness", false, "float32 [h, w], metres, the deviation from a fitted plane"},
            {"traversability", false, "float32 [h, w], from 0 for blocked to 1 for level ground"},
            {0},
        },
    .formats = API_IMAGE_FORMATS,
    .cost = cost,
    .run = run,
    .encode = heightmap_encode_geotiff,
};
