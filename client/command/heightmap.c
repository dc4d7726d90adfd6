#include "client/command/options.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* In a grid's own cells: columns toward +x and rows toward -y. */
struct extent {
    double left, top, right, bottom, z_min, z_max;
};

static double axis_of(const json_t *grid, const char *key, size_t axis) {
    const json_t *value = json_object_get(grid, key);
    return json_number_value(json_is_array(value) ? json_array_get(value, axis) : value);
}

static struct extent extent_on(const json_t *grid, const json_t *other) {
    double cell_x = axis_of(grid, "cell_size", 0), cell_y = axis_of(grid, "cell_size", 1);
    double left = (axis_of(other, "origin", 0) - axis_of(grid, "origin", 0)) / cell_x;
    double top = (axis_of(grid, "origin", 1) - axis_of(other, "origin", 1)) / cell_y;
    double width = axis_of(other, "width", 0) * axis_of(other, "cell_size", 0) / cell_x;
    double height = axis_of(other, "height", 0) * axis_of(other, "cell_size", 1) / cell_y;
    return (struct extent){round(left),
                           round(top),
                           round(left + width),
                           round(top + height),
                           axis_of(other, "z_min", 0),
                           axis_of(other, "z_max", 0)};
}

/* Grows `grid` by whole cells until it holds `other`. */
static void cover(json_t *grid, const json_t *other) {
    struct extent own = extent_on(grid, grid), more = extent_on(grid, other);
    double left = fmin(own.left, more.left), top = fmin(own.top, more.top);
    json_object_update_new(
        grid,
        json_pack("{s:[ff], s:f, s:f, s:f, s:f}", "origin",
                  axis_of(grid, "origin", 0) + left * axis_of(grid, "cell_size", 0),
                  axis_of(grid, "origin", 1) - top * axis_of(grid, "cell_size", 1), "width",
                  fmax(own.right, more.right) - left, "height", fmax(own.bottom, more.bottom) - top,
                  "z_min", fmin(own.z_min, more.z_min), "z_max", fmax(own.z_max, more.z_max)));
}

/* The server reads the file: an empty map is made of it, described and deleted. */
static json_t *grid_of(struct session *session, const char *file) {
    struct call call = {"PUT", temporary_resource(session, "heightmaps"), session->creation,
                        .main_input = true};
    json_t *described = NULL;
    if (add_file(session, &call.inputs, "template", file) && ask(session, call, &described) &&
        ask(session, (struct call){"DELETE", .path = call.path}, NULL)) {
        session->temporary = NULL;
        return described;
    }
    json_decref(described);
    return NULL;
}

static bool cover_all(struct session *session) {
    static const char *const keys[] = {"width", "height", "origin", "z_min", "z_max"};
    json_t *grid = NULL;
    for (size_t i = 0; i < session->argument_count && !session->exit_code; i++) {
        progress_step(session, "finding the grid", i, session->argument_count);
        json_t *other = grid_of(session, session->arguments[i]);
        const json_t *crs = json_object_get(grid, "crs"), *its = json_object_get(other, "crs");
        if (!grid)
            grid = json_incref(other);
        else if (other && (crs == its || json_equal(crs, its))) /* else refused when added */
            cover(grid, other);
        json_decref(other);
    }
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_object_get(grid, keys[i]))
            set_default(session->creation, keys[i], json_incref(json_object_get(grid, keys[i])));
    json_decref(grid);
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
static const char *make_map(struct session *session) {
    const char *named = option(session, "name") || !session->argument_count
                            ? task_resource(session, "heightmaps")
                            : NULL;
    if (session->exit_code || !session->argument_count)
        return named;
    if (!connect_to_server(session))
        return NULL;
    const char *template = option(session, "grid");
    if (named && !template && !json_object_size(session->creation) && exists(session, named))
        return named;
    if (!template && !json_object_get(session->creation, "width")) {
        template = session->arguments[0];
        if (session->argument_count > 1 && !cover_all(session))
            return NULL;
    }
    struct call call = {"PUT", .params = session->creation, .main_input = true};
    if (template && !add_file(session, &call.inputs, "template", template))
        return NULL;
    call.path = named ? named : temporary_resource(session, "heightmaps");
    return ask(session, call, NULL) ? call.path : NULL;
}

/* The file's name as a legal id, made unlike those in `taken`. */
static const char *observation_id(struct session *session, const char *file, const json_t *taken) {
    char *id = format(session, "%.56s", basename(file));
    for (char *at = id; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == id || !strchr("._-", *at)))
            *at = at == id ? 'x' : '_';
    return json_object_get(taken, id) ? format(session, "%s-%zu", id, json_object_size(taken)) : id;
}

static bool add_observations(struct session *session, const char *map, struct inputs files,
                             json_t *summaries) {
    for (size_t i = 0; i < files.count; i++) {
        const char *id = observation_id(session, files.items[i].path, summaries);
        struct call call = {"PUT",
                            format(session, "%s/observations/%s", map, id),
                            session->item,
                            {&files.items[i], 1},
                            .main_input = true};
        progress_step(session, "adding", i, files.count);
        json_t *summary;
        if (!ask(session, call, &summary))
            return false;
        json_object_set_new(summaries, id, summary);
    }
    return true;
}

static bool run_heightmap(struct session *session) {
    struct inputs files = {0};
    for (size_t i = 0; i < session->argument_count; i++)
        if (!add_file(session, &files, "height", session->arguments[i]))
            return false;
    const char *map =
        prepare_result(session, "tiff, png, npy, safetensors, json") ? make_map(session) : NULL;
    if (!map)
        return false;
    if (session->output && !strcmp(output_format(session), "png"))
        set_default(session->params, "outputs", json_string("hillshade"));
    json_t *more = json_pack("{s:{}}", "added");
    bool done = add_observations(session, map, files, json_object_get(more, "added"));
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
    "FILE... -o FILE",
    "Merge elevation models into one",
    "The files are GeoTIFFs in one CRS. The map has the first one's cells, and covers them all.\n"
    "A TIFF gets the bands height, variance, confidence and count; a PNG is a hillshade.\n\n"
    "  raymill heightmap *.tif -o fused.tif\n"
    "  raymill heightmap 2004.tif 2012.tif --sigma 0.2 --dz 0.2 --offset auto -o relief.png\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"grid", "FILE", .help = "take the grid from this GeoTIFF alone"},
            {"dz", "METRES", "layer thickness; near the noise is best (0.5)", TO_CREATION,
             .key = "dz"},
            {"sigma", "METRES", "the files' noise (0.5)", TO_ITEM, .key = "sigma"},
            {"offset", "METRES", "added to heights; auto removes datum shifts", TO_ITEM,
             .key = "offset"},
            {"each", "KEY=VALUE", "any parameter of each observation", .destination = TO_ITEM},
            {"beta", "WEIGHT", "smoothing; 0 for none (0.5)", TO_PARAMS, .key = "beta"},
            {"outputs", "A,B", "such as height, slope or hillshade", TO_PARAMS, .key = "outputs"},
            {0}},
        resource_options),
    0,
    ANY_NUMBER,
    true,
    run_heightmap,
};
