/* The change between two sets of a map's observations, or from a map to a surface in a file. */
#include "compute/heightmap/change/change.h"
#include "api/formats/geo/transform.h"
#include "api/heightmap/alignment.h"
#include "api/heightmap/geotiff_result.h"
#include "api/heightmap/region.h"
#include "api/heightmap/selection.h"
#include "api/heightmap/upload.h"
#include "compute/heightmap/surface.h"

#define PATH "/v1/heightmaps/{name}/change"
#define RESOLUTION 0.002    /* layers: float32's, in the tallest map */
#define SMOOTHEST_NOISE 100 /* times the roughness; real errors stay below */
#define NOTABLE 0.05        /* a share of the volume */
#define AREA_SAMPLES 8      /* spans of rows, between which a cell's area is interpolated */

enum side { NEITHER, BEFORE, AFTER };

static const char *const side_names[] = {[BEFORE] = "before", [AFTER] = "after"};

/* Gives a side the observations that its parameter lists. */
static bool choose_listed(struct api_job *job, enum side side, uint8_t *sides) {
    const struct heightmap_state *state = job->state;
    const bool *listed = heightmap_listed(job, side_names[side]);
    for (size_t i = 0; listed && i < state->map.count; i++) {
        if (listed[i] && sides[i] != NEITHER)
            return rm_fail_param(&job->task, side_names[side],
                                 "the observation '%s' is both before and after",
                                 api_string(json_array_get(state->records, i), "id"));
        if (listed[i])
            sides[i] = (uint8_t)side;
    }
    return listed != NULL;
}

/* A side that is not listed has all that the other does not. */
static bool view_side(struct api_job *job, enum side side, const uint8_t *sides,
                      struct rm_heightmap *view) {
    const struct rm_heightmap *map = &((const struct heightmap_state *)job->state)->map;
    enum side wanted = api_has(job->params, side_names[side]) ? side : NEITHER;
    *view = (struct rm_heightmap){.grid = map->grid, .workspace_bytes = map->workspace_bytes};
    view->observations = rm_alloc(&job->task, map->count + 1, sizeof *view->observations);
    for (size_t i = 0; view->observations && i < map->count; i++)
        if (sides[i] == wanted)
            view->observations[view->count++] = map->observations[i];
    if (view->count == map->count)
        *view = *map;
    return view->count ? api_report(job, side_names[side], json_integer((json_int_t)view->count))
                       : rm_fail_param(&job->task, side_names[side],
                                       "no observation is left to be %s the change; add one, or "
                                       "list fewer",
                                       side_names[side]);
}

static uint8_t *choose_sides(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    uint8_t *sides = rm_alloc_zeroed(&job->task, state->map.count + 1, 1);
    return sides && choose_listed(job, BEFORE, sides) && choose_listed(job, AFTER, sides) ? sides
                                                                                          : NULL;
}

/* For each row, the cubic metres in a cell that rises by one unit of height. */
static double *unit_volumes(struct api_job *job, struct hm_rect cells, double height_unit) {
    const struct heightmap_state *state = job->state;
    const struct rm_heightmap_grid *grid = &state->map.grid;
    double samples[AREA_SAMPLES + 1];
    for (int i = 0; i <= AREA_SAMPLES; i++) {
        double place[2], sides[2];
        rm_heightmap_corner(grid, cells.x + cells.width / 2, cells.y, place);
        place[1] -= (0.5 + (cells.height - 1.0) * i / AREA_SAMPLES) * grid->cell_size[1];
        crs_measure(&job->task, &state->crs, place, grid->cell_size, sides);
        samples[i] = sides[0] * sides[1] * height_unit;
    }
    double *rows = rm_alloc(&job->task, (size_t)cells.height, sizeof *rows);
    for (int y = 0; rows && y < cells.height; y++) {
        double at = (double)y * AREA_SAMPLES / RM_MAX(cells.height - 1, 1);
        int span = RM_MIN((int)at, AREA_SAMPLES - 1);
        rows[y] = samples[span] + (at - span) * (samples[span + 1] - samples[span]);
    }
    return rows;
}

static bool measure(struct api_job *job, struct hm_rect cells, const struct rm_change *change,
                    double height_unit, struct rm_earthwork *work) {
    const struct rm_heightmap_grid *grid = &((const struct heightmap_state *)job->state)->map.grid;
    size_t numbers = json_array_size(json_object_get(job->params, "polygon"));
    if (numbers % 2)
        return rm_fail_param(&job->task, "polygon", "polygon needs an x and a y for each corner");
    double corner[2], *outline = rm_alloc(&job->task, numbers + 1, sizeof *outline);
    const double *areas = unit_volumes(job, cells, height_unit);
    if (!outline || !areas)
        return false;
    api_numbers(job->params, "polygon", outline, numbers);
    rm_heightmap_corner(grid, cells.x, cells.y, corner);
    for (size_t i = 0; i < numbers; i++)
        outline[i] = (outline[i] - corner[i % 2]) / (i % 2 ? -1 : 1) / grid->cell_size[i % 2];
    return rm_measure_earthwork(&job->task, change, areas, (const double(*)[2])outline, numbers / 2,
                                work) &&
           (work->total.area > 0 ||
            rm_fail_param(&job->task, "polygon",
                          "the polygon holds no cell that both surfaces have; give its corners "
                          "as x, y in the map's CRS, where the map covers %s",
                          rm_heightmap_extent_text(&job->task, grid)));
}

static bool report(struct api_job *job, const struct rm_change *change,
                   const struct rm_earthwork *work, double height_unit) {
    if (change->all_moved)
        api_warn(job,
                 "the steadiest ground %s by %.3g, which counts as change; if that is a datum or "
                 "an error, offset=auto removes it",
                 change->bias > 0 ? "rose" : "fell", fabs(change->bias));
    else if (change->is_biased && !change->removes_bias &&
             fabs(work->total.volume - work->net.volume) >
                 NOTABLE * (work->cut.volume + work->fill.volume))
        api_warn(job,
                 "ground without a detected change still %s by %.3g, which only the total counts "
                 "in full; if that is a datum or an error, offset=auto removes it",
                 change->bias > 0 ? "rose" : "fell", fabs(change->bias));
    if (change->errors.stable < change->compared / 10 ||
        change->noise > SMOOTHEST_NOISE * fmax(change->roughness, change->resolution))
        api_warn(job, "little ground is stable, so the noise and the uncertainties are doubtful; "
                      "take in more ground, remove a shift or a tilt, or give min_change");
    if (work->unseen_rim > work->rim / 10)
        api_warn(job, "the change borders on cells that a surface lacks, and the volumes leave "
                      "those out");
    return heightmap_report(
        job,
        json_pack("{sf sf sf sf s{sf sf sf sf} s{sf sf sf sf} sf sf}", "cut", work->cut.volume,
                  "fill", work->fill.volume, "net", work->net.volume, "total", work->total.volume,
                  "uncertainty", "cut", work->cut.deviation, "fill", work->fill.deviation, "net",
                  work->net.deviation, "total", work->total.deviation, "area", "cut",
                  work->cut.area / height_unit, "fill", work->fill.area / height_unit, "total",
                  work->total.area / height_unit, "unseen", work->unseen_area / height_unit, "bias",
                  change->bias, "noise", change->noise));
}

/* `spare` has room for an image. */
static bool add_outputs(struct api_job *job, const struct rm_change *change, float *spare) {
    for (size_t output = 0; output < job->output_count; output++) {
        bool masked = !strcmp(job->outputs[output], "significant");
        for (size_t i = 0; masked && i < change->width * change->height; i++)
            spare[i] = change->labels[i] % 2 ? change->rises[i] : 0; /* a region's, or unseen */
        heightmap_add_image(job, job->outputs[output], change->width, change->height,
                            masked ? spare : change->rises);
    }
    return rm_ok(&job->task);
}

static bool compare(struct api_job *job, const struct rm_heightmap *before,
                    const struct rm_heightmap *after) {
    struct rm_task *task = &job->task;
    struct hm_rect cells;
    if (!heightmap_report_region(job, &cells))
        return false;
    if (rm_rect_area(cells) > RM_CHANGE_MAX_CELLS)
        return rm_fail(task, RM_TOO_LARGE, "a change has at most %zu cells; give smaller bounds",
                       RM_CHANGE_MAX_CELLS);
    float *earlier = rm_read_surface(task, before, cells);
    struct rm_change change = {(size_t)cells.width,
                               (size_t)cells.height,
                               earlier,
                               earlier ? rm_read_surface(task, after, cells) : NULL,
                               .resolution = RESOLUTION * before->grid.dz,
                               .removes_bias = api_is(job->params, "offset", "auto"),
                               .threshold = api_number_or(job->params, "min_change", NAN)};
    if (!change.rises)
        return false;
    for (size_t i = 0; i < rm_rect_area(cells); i++)
        change.rises[i] -= earlier[i];
    if (!rm_detect_change(task, &change))
        return false;
    if (!change.compared)
        return rm_fail(task, RM_INVALID,
                       "the two surfaces have no cell in common here; check that they overlap, "
                       "and lie between the map's z_min and z_max");
    double height_unit = crs_height_unit(task, &((const struct heightmap_state *)job->state)->crs);
    struct rm_earthwork work;
    return measure(job, cells, &change, height_unit, &work) &&
           report(job, &change, &work, height_unit) && add_outputs(job, &change, earlier) &&
           heightmap_note_layout(job, cells);
}

static bool run_between_sets(struct api_job *job) {
    if (!api_has(job->params, "before") && !api_has(job->params, "after"))
        return rm_fail_param(&job->task, "before",
                             "list the observations before the change, or those after it, such "
                             "as before=2012; or POST the later surface");
    struct rm_heightmap before, after;
    const uint8_t *sides = choose_sides(job);
    return sides && view_side(job, BEFORE, sides, &before) &&
           view_side(job, AFTER, sides, &after) && compare(job, &before, &after);
}

/* The summary's `uncertainty` is the volumes', so the shift has an object of its own. */
static bool report_alignment(struct api_job *job, const struct heightmap_alignment *alignment) {
    json_t *description = json_object();
    heightmap_record_alignment(job->params, alignment, description);
    heightmap_describe_alignment(description);
    return api_report(job, "alignment", description);
}

static bool run_to_file(struct api_job *job) {
    struct rm_task *task = &job->task;
    const uint8_t *sides = choose_sides(job);
    struct rm_heightmap before;
    struct rm_source source;
    if (!sides || !view_side(job, BEFORE, sides, &before) || !heightmap_source(job, &source))
        return false;
    struct rm_observation observation;
    struct rm_coverage coverage;
    struct heightmap_alignment alignment;
    struct rm_heightmap after = {.grid = before.grid, .observations = &observation, .count = 1};
    if (!rm_heightmap_observe(task, &before.grid, &source, &observation, &coverage))
        heightmap_explain_miss(job);
    else if (heightmap_align(job, &before, NAN, &source, &observation, &coverage, &alignment) &&
             report_alignment(job, &alignment))
        compare(job, &before, &after);
    rm_observation_retire(task, &observation);
    return rm_ok(task);
}

static struct api_cost cost(const struct api_job *job) {
    double bytes = job->state ? (double)rm_rect_area(heightmap_region(job)) * sizeof(float) : 0;
    return (struct api_cost){bytes, bytes * (double)job->output_count};
}

static const struct api_param shared_params[] = {
    {.name = "before",
     .type = API_STRING,
     .help = "The ids of the earlier observations, separated by commas. A final * matches any "
             "ending. By default, all that are not in after."},
    {.name = "min_change",
     .type = API_NUMBER,
     .unit = "m",
     .max = 1e6,
     .help = "Counts the cells that changed by more than this, and detects no regions. With 0, "
             "every rise is fill and every fall is cut."},
    {.name = "polygon",
     .type = API_NUMBERS,
     .min_count = 6,
     .max_count = 20000,
     .help = "The x and y of each corner of a polygon, in the map's CRS. Only cells inside it "
             "count toward the volumes."},
    {.name = "offset",
     .type = API_STRING,
     .choices = API_CHOICES("auto"),
     .help = "With auto, the server removes the difference in height that it measures on unchanged "
             "ground."},
    {.type = API_INCLUDE, .fields = heightmap_region_params},
    {.type = API_INCLUDE, .fields = heightmap_geotiff_params},
    {0},
};

static const struct api_output outputs[] = {
    {"change", true,
     "float32 [h, w]: the later height minus the earlier, or NaN where either is missing"},
    {"significant", true,
     "float32 [h, w]: the change inside the detected regions, and 0 elsewhere"},
    {0},
};

const struct api_operation heightmap_change = {
    .id = "measure_change",
    .method = "GET",
    .path = PATH,
    .help = "Measures the change between two sets of observations, with cut and fill volumes.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){{.name = "after",
                                    .type = API_STRING,
                                    .help = "The ids of the later observations, written as for "
                                            "before. By default, all that are not in before."},
                                   {.type = API_INCLUDE, .fields = shared_params},
                                   {0}},
    .outputs = outputs,
    .formats = API_IMAGE_FORMATS,
    .cost = cost,
    .run = run_between_sets,
    .encode = heightmap_encode_geotiff,
};

const struct api_operation heightmap_change_to_file = {
    .id = "measure_change_to_file",
    .method = "POST",
    .path = PATH,
    .help = "Measures the change from the map to a later surface, such as another map's estimate.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){{.type = API_INCLUDE, .fields = shared_params},
                                   {.type = API_INCLUDE, .fields = heightmap_alignment_params},
                                   {.type = API_INCLUDE, .fields = elevation_params},
                                   {0}},
    .inputs =
        (const struct api_input[]){{.name = "height",
                                    .required = true,
                                    .kind = FILE_IMAGE,
                                    .help = "The later surface: any raster or point cloud that "
                                            "could be an observation. It is not added to the map."},
                                   ELEVATION_SIDECAR_INPUT,
                                   {0}},
    .outputs = outputs,
    .formats = API_IMAGE_FORMATS,
    .decode = heightmap_decode_upload,
    .cost = cost,
    .run = run_to_file,
    .encode = heightmap_encode_geotiff,
};
