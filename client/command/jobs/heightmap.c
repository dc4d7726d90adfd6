#include "client/command/jobs/heightmap.h"
#include "client/command/common/options.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define LEAST_RISE 1e-3 /* m; less is rounding */

/* An SRTM tile is placed by its name, which only a part has. */
static bool attach(struct session *session, struct call *call, const char *part, const char *path) {
    call->subject = path;
    call->main_input = !strcasestr(basename(path), ".hgt");
    return add_with_sidecars(session, &call->inputs, part, path);
}

/* The files shape the map as they will be added, so that an offset or a scale fits its range. */
static void read_templates_as_observations(struct session *session) {
    static const char *const keys[] = {
        "offset",           "scale", "nodata", "crs", "classes", "layout", "world_from_sensor",
        "sensor_from_world"};
    json_t *shared = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_object_get(session->item, keys[i]))
            json_object_set(shared, keys[i], json_object_get(session->item, keys[i]));
    if (json_object_size(shared))
        set_default(session->creation, "observation", json_incref(shared));
    json_decref(shared);
}

/* The file's warnings are left for when it is added. */
static json_t *ask_quietly(struct session *session, const struct call *call) {
    struct raymill_result result;
    json_t *summary = perform(session, call, &result) && result.summary
                          ? json_loads(result.summary, 0, NULL)
                          : NULL;
    raymill_result_free(&result);
    return summary;
}

/* One cell of a map as a GeoTIFF carries its whole CRS, even one without a code. */
static void fetch_crs(struct session *session, const char *map, const json_t *grid,
                      struct raymill_result *geotiff) {
    double x, y, width, height;
    if (!json_is_string(json_object_get(grid, "crs")) ||
        json_unpack((json_t *)grid, "{s[FF] s[FF]}", "origin", &x, &y, "cell_size", &width,
                    &height))
        return;
    json_t *params = json_pack("{ss ss s[ffff]}", "format", "tiff", "outputs", "count", "bounds", x,
                               y - height, x + width, y);
    perform(session,
            &(struct call){"GET", format(session, "%s/estimate", map), params, .main_input = false},
            geotiff);
    json_decref(params);
}

/* The server reads the file: an empty map is made of it, described and deleted. `crs` gets the
 * first file's, in which the others are then measured. */
static json_t *grid_of(struct session *session, const char *file, bool is_first,
                       struct raymill_result *crs) {
    struct call call = {"PUT", temporary_resource(session, "heightmaps"), session->creation,
                        .main_input = true};
    if (!attach(session, &call, "template", file))
        return NULL;
    if (crs->body) {
        call.inputs.items =
            grown(session, call.inputs.items, call.inputs.count, sizeof *call.inputs.items);
        call.inputs.items[call.inputs.count++] =
            (struct raymill_input){"crs_file", .bytes = crs->body, .size = crs->size};
    }
    json_t *grid = ask_quietly(session, &call);
    if (grid && is_first)
        fetch_crs(session, call.path, grid, crs);
    if (!session->exit_code && ask(session, (struct call){"DELETE", .path = call.path}, NULL))
        session->temporary = NULL;
    return grid;
}

/* Gives the new map the other files' boxes to cover. Sending the files themselves as its templates
 * would pass the limit of one request's size. */
static bool cover_all(struct session *session, struct models models) {
    json_t *boxes = json_array();
    struct raymill_result crs = {0};
    for (size_t i = 0; i < models.count && !session->exit_code; i++) {
        progress_part(session, "finding the grid", i, models.count, 0.15);
        json_t *grid = grid_of(session, models.paths[i], i == 0, &crs);
        const json_t *bounds = json_object_get(grid, "bounds");
        if (grid && i > 0)
            json_array_append_new(
                boxes, json_pack("[OOOOOO]", json_array_get(bounds, 0), json_array_get(bounds, 1),
                                 json_object_get(grid, "z_min"), json_array_get(bounds, 2),
                                 json_array_get(bounds, 3), json_object_get(grid, "z_max")));
        json_decref(grid);
    }
    if (json_array_size(boxes))
        set_default(session->creation, "cover", json_incref(boxes));
    json_decref(boxes);
    raymill_result_free(&crs);
    return !session->exit_code;
}

static bool exists(struct session *session, const char *path) {
    struct raymill_result result;
    enum raymill_status status = raymill_call(
        session->client, &(struct raymill_request){.method = "GET", .path = path}, &result);
    raymill_result_free(&result);
    return status == RAYMILL_OK;
}

/* A named map that exists takes the files as further observations. */
const char *make_map(struct session *session, struct models models) {
    const char *named =
        option(session, "name") || !models.count ? task_resource(session, "heightmaps") : NULL;
    if (session->exit_code || !models.count)
        return named;
    if (!connect_to_server(session))
        return NULL;
    const char *template = option(session, "grid");
    if (named && !template && !json_object_size(session->creation) && exists(session, named))
        return named;
    if (!template && !json_object_get(session->creation, "width")) {
        template = models.paths[0];
        read_templates_as_observations(session);
        if (models.count > 1 && !cover_all(session, models))
            return NULL;
    }
    struct call call = {"PUT", .params = session->creation};
    if (template && !attach(session, &call, "template", template))
        return NULL;
    call.path = named ? named : temporary_resource(session, "heightmaps");
    if (!template || option(session, "grid"))
        return ask(session, call, NULL) ? call.path : NULL;
    json_decref(ask_quietly(session, &call));
    return session->exit_code ? NULL : call.path;
}

/* The file's name as a legal id, made unlike those in `taken`. */
static const char *observation_id(struct session *session, const char *file, const json_t *taken) {
    char *id = format(session, "%.56s", basename(file));
    for (char *at = id; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == id || !strchr("._-", *at)))
            *at = at == id ? 'x' : '_';
    return json_object_get(taken, id) ? format(session, "%s-%zu", id, json_object_size(taken)) : id;
}

/* Whether a shift is over three of its deviations along some axis. */
static bool is_clear(const json_t *shift, const json_t *deviations) {
    for (size_t axis = 0; axis < json_array_size(shift); axis++) {
        const json_t *deviation = json_array_get(deviations, axis);
        double least = fmax(3 * json_number_value(deviation), axis == 2 ? LEAST_RISE : 0);
        if (json_is_number(deviation) &&
            fabs(json_number_value(json_array_get(shift, axis))) > least)
            return true;
    }
    return false;
}

static void note_shift(struct session *session, const char *file, const json_t *summary) {
    const char *verdict = json_string_value(json_object_get(summary, "verdict"));
    json_t *shift = json_object_get(summary, "shift");
    double x, y, z;
    if (json_unpack(shift, "[FFF]", &x, &y, &z))
        return;
    if (verdict && strcmp(verdict, "failed") != 0)
        note(session, "%s: removed a shift of %.4g, %.4g, %.4g (%s)", file, x, y, z, verdict);
    else if (!verdict && is_clear(shift, json_object_get(summary, "uncertainty")))
        note(session, "%s: found a shift of %.4g, %.4g, %.4g; --align removes it", file, x, y, z);
}

bool add_observations(struct session *session, const char *map, struct models models,
                      json_t *summaries) {
    for (size_t i = 0; i < models.count; i++) {
        const char *id = observation_id(session, models.paths[i], summaries);
        struct call call = {"PUT", format(session, "%s/observations/%s", map, id),
                            .params = session->item};
        progress_part(session, "adding", i, models.count, 0.7);
        json_t *summary;
        if (!attach(session, &call, "height", models.paths[i]) || !ask(session, call, &summary))
            return false;
        note_shift(session, models.paths[i], summary);
        json_object_set_new(summaries, id, summary);
    }
    return true;
}

static bool run_heightmap(struct session *session) {
    struct models models;
    models.paths = find_elevations(session, &models.count);
    if (session->exit_code)
        return false;
    const char *map = prepare_result(session, "tiff, png, npy, safetensors, json")
                          ? make_map(session, models)
                          : NULL;
    if (!map)
        return false;
    if (session->output && !strcmp(output_format(session), "png"))
        set_default(session->params, "outputs", json_string("hillshade"));
    json_t *more = json_pack("{s:{}}", "added");
    bool done = add_observations(session, map, models, json_object_get(more, "added"));
    if (done) {
        progress_step(session, "estimating", 0, 0);
        struct call call = {"GET", .path = format(session, "%s/estimate", map)};
        done = fetch_result(session, call, "height", more);
    }
    json_decref(more);
    return done;
}

const struct command heightmap_command = {
    "heightmap",
    "FILE|FOLDER... -o FILE",
    "Merge elevation models and clouds into one surface",
    "The files are GeoTIFF, .asc, .hgt, .xyz, LAS, LAZ or other clouds, in any CRS and units.\n"
    "The .aux.xml, .msk, .tfw and .prj files beside them are obeyed. The map has the first\n"
    "one's CRS, units and cells, and covers them all.\n"
    "Images without georeferencing, such as PNG or npy, need --cell-size.\n"
    "A TIFF gets the bands height, variance, confidence and count; a PNG is a hillshade.\n\n"
    "  raymill heightmap *.tif -o fused.tif\n"
    "  raymill heightmap tiles/ --classes 2 --cell-size 0.5 -o ground.tif\n"
    "  raymill heightmap 2004.tif 2012.tif --sigma 0.2 --dz 0.2 --offset auto -o relief.png\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"grid", "FILE", .help = "take the grid from this GeoTIFF alone"},
            {"crs", "EPSG:CODE", "the map's; the first file's by default", TO_CREATION,
             .key = "crs"},
            {"cell-size", "SIZE", "in the map's units; the first file's by default", TO_CREATION,
             .key = "cell_size"},
            {"classes", "A,B", "of LAS points, such as 2 for the ground", TO_ITEM,
             .key = "classes"},
            {"dz", "METRES", "layer thickness; near the noise is best (0.5)", TO_CREATION,
             .key = "dz"},
            {"sigma", "METRES", "the files' noise (measured)", TO_ITEM, .key = "sigma"},
            {"offset", "METRES", "added to heights; auto removes datum shifts", TO_ITEM,
             .key = "offset"},
            {"align", NULL, "remove each file's shift against those before it", TO_ITEM,
             .key = "align"},
            {"tilt", NULL, "remove its tilt too", TO_ITEM, .key = "tilt"},
            {"each", "KEY=VALUE", "any parameter of each observation", .destination = TO_ITEM},
            {"beta", "WEIGHT", "smoothing; 0 for none (measured)", TO_PARAMS, .key = "beta"},
            {"outputs", "A,B", "such as height, slope or hillshade", TO_PARAMS, .key = "outputs"},
            {0}},
        resource_options),
    0,
    ANY_NUMBER,
    true,
    run_heightmap,
};
