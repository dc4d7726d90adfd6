/* Creating a map, from parameters or templates, and moving it. */
#include "api/formats/bytes/reader.h"
#include "api/heightmap/elevation.h"
#include "api/heightmap/robot.h"
#include "api/heightmap/template.h"
#include "compute/heightmap/extent.h"

#define FARTHEST 1e9 /* m */

const struct api_param heightmap_grid_params[] = {
    {.name = "width",
     .type = API_INTEGER,
     .unit = "cells",
     .min = 1,
     .max = RM_HEIGHTMAP_MAX_SIDE,
     .help = "The number of columns. By default, enough to cover the templates."},
    {.name = "height",
     .type = API_INTEGER,
     .unit = "cells",
     .min = 1,
     .max = RM_HEIGHTMAP_MAX_SIDE,
     .help = "The number of rows, which run toward -y. By default, enough to cover the templates."},
    {.name = "origin",
     .type = API_NUMBERS,
     .unit = "m",
     .min = -FARTHEST,
     .max = FARTHEST,
     .min_count = 2,
     .max_count = 2,
     .help = "The x and y of the map's top-left corner. By default it comes from the templates, or "
             "is 0, 0."},
    {.name = "cell_size",
     .type = API_NUMBERS,
     .unit = "m",
     .min = 1e-9,
     .max = 1e6,
     .min_count = 1,
     .max_count = 2,
     .help = "The size of a cell: one number, or one for x and one for y. By default the first "
             "template's, or 1."},
    {.name = "z_min",
     .type = API_NUMBER,
     .unit = "m",
     .min = -FARTHEST,
     .max = FARTHEST,
     .help = "The lowest height that the map can store. By default the templates' lowest, less a "
             "margin."},
    {.name = "z_max",
     .type = API_NUMBER,
     .unit = "m",
     .min = -FARTHEST,
     .max = FARTHEST,
     .help = "The highest height that the map can store. By default the templates' highest, plus a "
             "margin."},
    {.name = "dz",
     .type = API_NUMBER,
     .unit = "m",
     .fallback = "0.5",
     .min = 1e-6,
     .max = 1e4,
     .help = "The thickness of the layers that divide the range of heights. For occupancy, or if "
             "you give sigma, choose it near the noise."},
    {.name = "window",
     .type = API_INTEGER,
     .max = RM_HEIGHTMAP_MAX_OBSERVATIONS,
     .help = "The map keeps only this many of the newest observations. The default is 0, which "
             "keeps all, or 20 with mode=robot."},
    {.name = "mode",
     .type = API_STRING,
     .choices = API_CHOICES("survey", "robot"),
     .help = "A survey gives old and new observations the same weight. A robot map prefers newer "
             "scans. The default is survey, unless the map has a window and its first observation "
             "is a point cloud."},
    {.name = "nodata",
     .type = API_STRING, /* a number parameter cannot hold GDAL's usual -3.4e38 */
     .help = "The value that marks holes in GeoTIFF results: a number, nan, or none, which "
             "declares nan only if there are holes. By default the template's, or nan."},
    {0},
};

void heightmap_cell_size(const json_t *settings, double size[2]) {
    size[0] = 1;
    if (api_numbers(settings, "cell_size", size, 2) < 2)
        size[1] = size[0];
}

bool heightmap_nodata(const json_t *settings, double *nodata) {
    const char *given = api_string(settings, "nodata");
    struct rm_bytes text = {(const uint8_t *)given, given ? strlen(given) : 0};
    double value = NAN;
    bool named = !given || (text_number(text, &value) && !isinf((float)value));
    *nodata = named ? (float)value : NAN;
    return named;
}

bool heightmap_grid(struct rm_task *task, const json_t *settings, struct rm_heightmap_grid *grid) {
    const char *needed[] = {"width", "height", "z_min", "z_max"};
    for (size_t i = 0; i < RM_COUNT(needed); i++)
        if (!api_has(settings, needed[i]))
            return rm_fail_param(task, needed[i],
                                 "%s is missing; give width, height, z_min and z_max, or send a "
                                 "GeoTIFF to take them from",
                                 needed[i]);
    if (!heightmap_nodata(settings, &(double){0}) && !api_is(settings, "nodata", "none"))
        return rm_fail_param(task, "nodata", "nodata should be a float32 number, nan or none");
    *grid = (struct rm_heightmap_grid){
        .cells = {0, 0, (int)api_integer(settings, "width"), (int)api_integer(settings, "height")},
        .z_top = api_number(settings, "z_max"),
        .dz = api_number(settings, "dz")};
    api_numbers(settings, "origin", grid->anchor, 2);
    heightmap_cell_size(settings, grid->cell_size);
    double z_min = api_number(settings, "z_min");
    if (z_min >= grid->z_top)
        return rm_fail_param(task, "z_max", "z_max (%g) must be above z_min (%g)", grid->z_top,
                             z_min);
    size_t layers = rm_whole_cells((grid->z_top - z_min) / grid->dz);
    if (layers > RM_HEIGHTMAP_MAX_LAYERS)
        return rm_fail_param(task, "dz",
                             "heights from %g to %g make %zu layers of %g m, and %d is the most; "
                             "raise dz, or narrow z_min and z_max",
                             z_min, grid->z_top, layers, grid->dz, RM_HEIGHTMAP_MAX_LAYERS);
    grid->layers = (int)layers;
    return heightmap_check_mode(task, settings, grid);
}

static bool set_default(struct rm_task *task, json_t *settings, const char *name, json_t *value) {
    return json_object_update_missing_new(settings, json_pack("{so}", name, value)) == 0 ||
           rm_fail(task, RM_FULL, "the server is out of memory");
}

/* With every default filled in and one form of cell_size, so that equal requests store equal
 * settings. */
static json_t *settings_of(struct api_job *job, struct crs *crs) {
    struct rm_task *task = &job->task;
    json_t *given = json_object(), *settings = NULL;
    for (const struct api_param *param = heightmap_grid_params; param->name; param++)
        if (api_has(job->params, param->name))
            set_default(task, given, param->name,
                        json_incref(json_object_get(job->params, param->name)));
    if (rm_ok(task) && heightmap_adopt_templates(job, given, crs))
        settings = api_check_params(task, (const struct api_param *[]){heightmap_grid_params, NULL},
                                    given);
    json_decref(given);
    struct rm_heightmap_grid grid;
    if (settings && heightmap_grid(task, settings, &grid)) {
        json_object_del(settings, "cell_size");
        set_default(task, settings, "cell_size", api_json_numbers(grid.cell_size, 2));
        set_default(task, settings, "origin", api_json_numbers(grid.anchor, 2));
        if (api_is(settings, "mode", "robot"))
            set_default(task, settings, "window", json_integer(HEIGHTMAP_ROBOT_WINDOW));
    }
    return settings;
}

static bool read_crs_file(struct rm_task *task, struct rm_bytes bytes, struct crs *crs) {
    const char *warning = NULL;
    struct image image = {0};
    if (!format_detect(FILE_IMAGE, bytes))
        crs_from_wkt(task, bytes, crs, &warning);
    else if (read_image(task, bytes, "'crs_file'", IMAGE_RASTER, &image) && image.crs)
        *crs = *image.crs;
    return rm_ok(task) &&
           (crs->name[0] || rm_fail_param(task, "crs_file",
                                          "'crs_file' is neither a GeoTIFF with a CRS nor the "
                                          "well-known text of a projected or geographic system"));
}

static bool read_given_crs(struct api_job *job, struct crs *crs) {
    const struct api_file *file = api_file(job, "crs_file", 0);
    const char *warning = NULL;
    if (!api_has(job->params, "crs"))
        return !file || read_crs_file(&job->task, file->bytes, crs);
    if (crs_from_name(&job->task, api_string(job->params, "crs"), crs, &warning) && warning)
        api_warn(job, "%s", warning);
    return rm_ok(&job->task);
}

static bool decode_creation(struct api_job *job) {
    struct rm_task *task = &job->task;
    struct crs crs = {0};
    job->transient = !api_boolean(job->params, "durable");
    json_t *settings = read_given_crs(job, &crs) ? settings_of(job, &crs) : NULL;
    return settings && api_bundle_set(task, &job->entry, "map", settings) &&
           api_bundle_set(task, &job->entry, "crs", crs_to_json(&crs)) &&
           api_bundle_set(task, &job->entry, "version", json_integer(1));
}

const struct api_operation heightmap_create = {
    .id = "create_heightmap",
    .method = "PUT",
    .path = "/v1/heightmaps/{name}",
    .help = "Creates an empty heightmap. Its grid comes from the parameters, or covers the files "
            "that you send.",
    .access = API_CREATE,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = heightmap_grid_params},
            {.name = "crs",
             .type = API_STRING,
             .help = "The coordinate system: EPSG:CODE, EPSG:CODE+VERTICAL, or any name for a "
                     "local frame. By default the first template's."},
            /* A fallback would change every request's digest, and a stored map's would differ. */
            {.name = "observation",
             .type = API_OBJECT,
             .fields = heightmap_template_params,
             .help = "How to read the templates. Give the same parameters here that you will add "
                     "those files with."},
            {.name = "cover",
             .type = API_NUMBERS,
             .unit = "m",
             .min_count = 6,
             .help = "Further boxes that the map must cover. Each is six numbers: the smallest x, "
                     "y and z, then the largest."},
            {.name = "durable",
             .type = API_BOOLEAN,
             .fallback = "true",
             .help = "With false, the map is not stored. Changes are quicker, but the map is lost "
                     "if the server restarts or its device fails."},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {.name = "template",
             .repeated = true,
             .kind = FILE_IMAGE,
             .help = "Elevation models or point clouds from which to take the grid, the CRS and "
                     "the range of heights. They are not added to the map."},
            ELEVATION_SIDECAR_INPUT,
            {.name = "crs_file",
             .help = "A .prj file (well-known text) or a GeoTIFF whose coordinate system the map "
                     "takes, unless crs is given."},
            {0},
        },
    .decode = decode_creation,
};

static bool run_move(struct api_job *job) {
    struct heightmap_state *state = job->state;
    struct rm_heightmap_grid *grid = &state->map.grid;
    double origin[2], nearest[2];
    api_numbers(job->params, "origin", origin, 2);
    double x = (origin[0] - grid->anchor[0]) / grid->cell_size[0];
    double y = (grid->anchor[1] - origin[1]) / grid->cell_size[1];
    if (fmax(fabs(x), fabs(y)) > RM_HEIGHTMAP_MAX_TRAVEL)
        return rm_fail_param(&job->task, "origin",
                             "origin is more than %d cells from where the map began",
                             RM_HEIGHTMAP_MAX_TRAVEL);
    int column = (int)round(x), row = (int)round(y);
    rm_heightmap_corner(grid, column, row, nearest);
    if (fmax(fabs(x - column), fabs(y - row)) > 1e-3 && !api_boolean(job->params, "snap"))
        return rm_fail_param(&job->task, "origin",
                             "origin must move by whole cells; the nearest that does is "
                             "[%.12g, %.12g], which snap=true takes",
                             nearest[0], nearest[1]);
    if (column != grid->cells.x || row != grid->cells.y) {
        job->dirty = true;
        rm_heightmap_move(&job->task, &state->map, column, row);
        api_bundle_set(&job->task, &job->entry, "moved", json_pack("[ii]", column, row));
    }
    return rm_finish(&job->task) && api_describe(job, state);
}

const struct api_operation heightmap_move = {
    .id = "move_heightmap",
    .method = "PATCH",
    .path = "/v1/heightmaps/{name}",
    .help = "Moves the map by whole cells. What has been observed stays where it is in the world.",
    .access = API_CHANGE,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.name = "origin",
             .type = API_NUMBERS,
             .unit = "m",
             .required = true,
             .min = -FARTHEST,
             .max = FARTHEST,
             .min_count = 2,
             .max_count = 2,
             .help = "The x and y of the map's new top-left corner."},
            {.name = "snap",
             .type = API_BOOLEAN,
             .fallback = "false",
             .help = "Rounds the move to whole cells. Without it, the server refuses a move by "
                     "part of a cell."},
            {0},
        },
    .cost = heightmap_robot_cost,
    .run = run_move,
};
