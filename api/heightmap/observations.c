/* Adding, describing and subtracting observations. */
#include "api/formats/registry.h"
#include "api/heightmap/alignment.h"
#include "api/heightmap/robot.h"
#include "api/heightmap/upload.h"
#include "compute/heightmap/estimate.h"

#define ONE_OBSERVATION "/v1/heightmaps/{name}/observations/{id}"
#define USUAL_OUTLIER_RATE 0.1

struct addition {
    struct rm_source source;
    struct rm_observation observation;
    struct rm_coverage coverage;
    struct rm_difference difference;
    struct heightmap_alignment alignment;
};

static json_t *describe_record(const struct rm_heightmap_grid *grid, const json_t *record,
                               struct hm_rect cells) {
    json_t *description = json_deep_copy(record);
    json_object_del(description, "digest");
    json_object_del(description, "cells");
    json_object_del(description, "scan");
    json_object_del(description, "rays");
    heightmap_describe_alignment(description);
    json_object_update_missing_new(
        description, json_pack("{sn sn so}", "sigma", "median_difference", "bounds",
                               cells.width ? heightmap_bounds(grid, cells) : json_null()));
    return description;
}

static json_t *describe(const struct heightmap_state *state, size_t index) {
    return describe_record(&state->map.grid, json_array_get(state->records, index),
                           state->map.observations[index].cells);
}

static bool leaves_noise_open(const struct api_job *job) {
    return !api_has(job->params, "sigma") && !api_file(job, "variance", 0) &&
           api_number(job->params, "outlier_rate") == USUAL_OUTLIER_RATE;
}

static json_t *record_of(const struct api_job *job, const struct addition *addition) {
    const struct rm_source *source = &addition->source;
    const struct rm_coverage *coverage = &addition->coverage;
    const struct rm_difference *difference = &addition->difference;
    struct hm_rect cells = addition->observation.cells;
    const struct survey *survey =
        &((const struct upload *)job->decoded)->files[UPLOAD_HEIGHT].survey;
    return json_pack(
        "{ss ss s[iiii] so* sf sf sI sI sI sI so* sI so* so*}", "id", job->id, "digest",
        ((const struct upload *)job->decoded)->digest, "cells", cells.x, cells.y, cells.width,
        cells.height, "sigma", source->variance ? NULL : json_real(source->sigma), "outlier_rate",
        source->outlier_rate, "offset", source->offset, "used", (json_int_t)coverage->used,
        "nodata", (json_int_t)coverage->nodata, "outside", (json_int_t)coverage->outside,
        "out_of_range", (json_int_t)coverage->out_of_range, "median_difference",
        difference->cells ? json_real(difference->median) : NULL, "compared",
        (json_int_t)difference->cells, "excluded",
        survey->has_classes ? json_integer((json_int_t)survey->excluded) : NULL, "measured",
        leaves_noise_open(job) && !source->scan ? json_true() : NULL);
}

/* A view of the map without one observation, sharing its buffers. */
static struct rm_heightmap without(struct rm_task *task, const struct rm_heightmap *map,
                                   size_t index) {
    struct rm_heightmap view = *map;
    if (index == HEIGHTMAP_ABSENT)
        return view;
    view.observations = rm_alloc(task, map->count, sizeof *view.observations);
    view.count = 0;
    for (size_t i = 0; view.observations && i < map->count; i++)
        if (i != index)
            view.observations[view.count++] = map->observations[i];
    return view;
}

static bool observe(struct api_job *job, size_t replaced, struct addition *addition) {
    struct rm_task *task = &job->task;
    struct rm_heightmap map = without(task, &((struct heightmap_state *)job->state)->map, replaced);
    struct rm_observation *observation = &addition->observation;
    if (!heightmap_source(job, &addition->source) ||
        !heightmap_prepare_scan(job, &map, &addition->source) ||
        !rm_heightmap_observe(task, &map.grid, &addition->source, observation,
                              &addition->coverage) ||
        !rm_heightmap_compare(task, &map, observation, addition->coverage.known,
                              &addition->difference) ||
        !heightmap_align(job, &map, addition->difference.median, &addition->source, observation,
                         &addition->coverage, &addition->alignment))
        return false;
    if (addition->alignment.removed || !api_is(job->params, "offset", "auto") ||
        !addition->difference.cells)
        return true;
    addition->source.offset = -addition->difference.median;
    rm_observation_retire(task, observation);
    return rm_heightmap_observe(task, &map.grid, &addition->source, observation,
                                &addition->coverage);
}

static void explain(struct api_job *job, const struct addition *addition) {
    const struct heightmap_state *state = job->state;
    const struct rm_coverage *coverage = &addition->coverage;
    const struct rm_difference *difference = &addition->difference;
    if (coverage->out_of_range > coverage->used)
        api_warn(job,
                 "%s heights are out of range, not between z_min %g and z_max %g; check their "
                 "units and datum, or give a scale or an offset",
                 coverage->used ? "most" : "all", api_number(state->settings, "z_min"),
                 api_number(state->settings, "z_max"));
    else if (!coverage->used)
        api_warn(job, "the observation is all nodata over the map, so it adds nothing");
    if (api_is(job->params, "offset", "auto")) {
        if (!difference->cells && state->map.count)
            api_warn(job, "offset=auto found no cell that the map has too, so the offset is 0");
    } else if (!addition->alignment.removed &&
               fabs(difference->median) > 2 * fmax(addition->source.sigma, state->map.grid.dz)) {
        /* On sloping ground, a shift sideways raises or lowers most cells. */
        bool is_sideways = addition->alignment.measured &&
                           fabs(addition->alignment.found.shift[2]) < fabs(difference->median) / 2;
        api_warn(job, "the observation lies %.3g m %s the map, %s", fabs(difference->median),
                 difference->median > 0 ? "above" : "below",
                 is_sideways ? "mostly because it is shifted sideways; align=true removes that"
                             : "which suggests another datum; offset=auto removes that");
    }
}

static bool keep(struct api_job *job, const json_t *record, struct addition *addition) {
    struct heightmap_state *state = job->state;
    bool grows = !api_integer(state->settings, "window") &&
                 heightmap_find(state, job->id) == HEIGHTMAP_ABSENT;
    if (grows && !rm_heightmap_check_room(&job->task, &state->map))
        return false;
    job->dirty = true;
    job->status = 201;
    return heightmap_insert(&job->task, state, record, &addition->observation) &&
           (job->transient ||
            heightmap_save_observations(&job->task, state, state->map.count - 1, &job->entry));
}

static bool report_count(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    return api_report(job, "observations", json_integer((json_int_t)state->map.count));
}

static bool run_add(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    const struct upload *upload = job->decoded;
    bool dry_run = api_boolean(job->params, "dry_run");
    bool replace = api_boolean(job->params, "replace");
    size_t earlier = heightmap_find(state, job->id);
    if (earlier != HEIGHTMAP_ABSENT && !dry_run && !replace) {
        const json_t *record = json_array_get(state->records, earlier);
        if (!api_is(record, "digest", upload->digest) ||
            (api_boolean(record, "measured") && !leaves_noise_open(job)))
            return rm_fail(&job->task, RM_CONFLICT,
                           "the observation '%s' exists, with other data or parameters; choose "
                           "another id, or add replace=true",
                           job->id);
        return heightmap_report(job, describe(state, earlier)) && report_count(job);
    }
    struct addition addition = {0};
    if (observe(job, replace ? earlier : HEIGHTMAP_ABSENT, &addition)) {
        json_t *record =
            heightmap_note_scan(record_of(job, &addition), &addition.source, &addition.observation);
        heightmap_record_alignment(job->params, &addition.alignment, record);
        heightmap_report(job,
                         describe_record(&state->map.grid, record, addition.observation.cells));
        explain(job, &addition);
        if (rm_ok(&job->task) &&
            (dry_run ? api_report(job, "dry_run", json_true()) : keep(job, record, &addition)))
            report_count(job);
        json_decref(record);
    } else {
        heightmap_explain_miss(job);
    }
    rm_observation_retire(&job->task, &addition.observation);
    return rm_ok(&job->task);
}

/* A lower bound: the cells that an observation covers are known only once it is placed. */
static struct api_cost cost_of_add(const struct api_job *job) {
    const struct upload *upload = job->decoded;
    const struct heightmap_state *state = job->state;
    const struct elevation *heights = &upload->files[UPLOAD_HEIGHT];
    size_t pixels = rm_shape_count(&heights->raster.samples.shape);
    size_t cells = RM_MIN(pixels, rm_rect_area(state->map.grid.cells));
    return (struct api_cost){.device_bytes = (double)(heights->has_cloud
                                                          ? rm_cloud_bytes(&heights->survey.cloud)
                                                          : cells * sizeof(float)) +
                                             heightmap_robot_bytes(state)};
}

const struct api_operation heightmap_add = {
    .id = "add_observation",
    .method = "PUT",
    .path = ONE_OBSERVATION,
    .help = "Adds an elevation model or a point cloud to the map.",
    .access = API_CHANGE,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.name = "sigma",
             .type = API_NUMBER,
             .unit = "m",
             .max = 1e6,
             .help = "The standard deviation of the heights' noise, if you send no variance. By "
                     "default a survey measures it, and a robot map takes a quarter of a cell or "
                     "dz, whichever is less."},
            {.name = "outlier_rate",
             .type = API_NUMBER,
             .fallback = "0.1",
             .min = RM_HEIGHTMAP_MIN_OUTLIER_RATE,
             .max = 1 - RM_HEIGHTMAP_MIN_OUTLIER_RATE,
             .help =
                 "The fraction of the heights that are outliers, unrelated to the true surface."},
            {.name = "offset",
             .type = API_NUMBER,
             .unit = "m",
             .fallback = "0",
             .min = -1e9,
             .max = 1e9,
             .choices = API_CHOICES("auto"),
             .help = "A number to add to every height. With auto, the server removes the median "
                     "difference from the map."},
            {.name = "dry_run",
             .type = API_BOOLEAN,
             .fallback = "false",
             .help = "Returns the summary without adding the observation."},
            {.name = "replace",
             .type = API_BOOLEAN,
             .fallback = "false",
             .help = "Replaces the observation that has this id, if there is one."},
            {.type = API_INCLUDE, .fields = heightmap_scan_params},
            {.type = API_INCLUDE, .fields = heightmap_alignment_params},
            {.type = API_INCLUDE, .fields = elevation_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {.name = "height",
             .kind = FILE_IMAGE,
             .help = "A raster of heights, either georeferenced or on the map's grid with NaN for "
                     "holes. Sent as the body, it may also be a point cloud."},
            {.name = "variance",
             .kind = FILE_IMAGE,
             .help = "A raster with the variance of each height, in square metres."},
            {.name = "x",
             .kind = FILE_IMAGE,
             .help = "A raster with the x coordinate of each height. Send it together with y."},
            {.name = "y",
             .kind = FILE_IMAGE,
             .help = "A raster with the y coordinate of each height. Send it together with x."},
            {.name = "points",
             .kind = FILE_CLOUD,
             .help = "A point cloud, in place of a raster of heights."},
            ELEVATION_SIDECAR_INPUT,
            {0},
        },
    .decode = heightmap_decode_upload,
    .cost = cost_of_add,
    .run = run_add,
};

static bool find(struct api_job *job, size_t *index) {
    *index = heightmap_find(job->state, job->id);
    return *index != HEIGHTMAP_ABSENT ||
           rm_fail(&job->task, RM_NOT_FOUND, "the heightmap '%s' has no observation called '%s'",
                   job->name, job->id);
}

static bool run_subtract(struct api_job *job) {
    size_t index;
    if (!find(job, &index))
        return false;
    job->dirty = true;
    job->status = 204;
    heightmap_erase(&job->task, job->state, index);
    return api_bundle_set(&job->task, &job->entry, "remove", json_string(job->id));
}

const struct api_operation heightmap_subtract = {
    .id = "subtract_observation",
    .method = "DELETE",
    .path = ONE_OBSERVATION,
    .help = "Removes an observation, and exactly undoes what it added to the map.",
    .access = API_CHANGE,
    .kind = &heightmap_kind,
    .cost = heightmap_robot_cost,
    .run = run_subtract,
};

static bool run_show(struct api_job *job) {
    size_t index;
    return find(job, &index) && heightmap_report(job, describe(job->state, index));
}

const struct api_operation heightmap_show = {
    .id = "describe_observation",
    .method = "GET",
    .path = ONE_OBSERVATION,
    .help = "Returns the summary that an observation got when it was added.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .run = run_show,
};

static bool run_list(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    const char *after = api_string(job->params, "after");
    size_t before = after ? heightmap_find(state, after) : HEIGHTMAP_ABSENT;
    if (after && before == HEIGHTMAP_ABSENT)
        return rm_fail_param(&job->task, "after", "after names no observation of this map");
    size_t first = after ? before + 1 : 0;
    size_t end = RM_MIN(first + (size_t)api_integer(job->params, "limit"), state->map.count);
    json_t *page = json_array();
    for (size_t i = first; i < end; i++)
        if (json_array_append_new(page, describe(state, i)))
            rm_fail(&job->task, RM_FULL, "the server is out of memory for the list");
    return api_report(job, "observations", page) &&
           api_report(job, "next",
                      end < state->map.count
                          ? json_string(api_string(json_array_get(state->records, end - 1), "id"))
                          : json_null());
}

const struct api_operation heightmap_list = {
    .id = "list_observations",
    .method = "GET",
    .path = "/v1/heightmaps/{name}/observations",
    .help = "Lists the map's observations, oldest first.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.name = "limit",
             .type = API_INTEGER,
             .fallback = "1000",
             .min = 1,
             .max = 10000,
             .help = "The largest number of observations to list."},
            {.name = "after", .type = API_STRING, .help = "The `next` of the previous page."},
            {0},
        },
    .run = run_list,
};
