#include "client/command/common/options.h"
#include "client/command/jobs/heightmap.h"

#include <string.h>

/* The models of both arguments, with those of the first at the front. */
static struct models find_both(struct session *session, size_t *before) {
    struct models models = {0};
    session->argument_count = 1;
    find_elevations(session, before);
    session->argument_count = 2;
    if (!session->exit_code)
        models.paths = find_elevations(session, &models.count);
    if (models.count == *before && !session->exit_code)
        record_failure(session, EXIT_INPUT, "%s only describes another file; name that one",
                       session->arguments[1]);
    return models;
}

static bool between_files(struct session *session, json_t *summary) {
    size_t before, index = 0;
    struct models models = find_both(session, &before);
    const char *map = session->exit_code ? NULL : make_map(session, models), *id, *ids = "";
    json_t *added = json_object_get(summary, "added"), *each;
    if (!map || !add_observations(session, map, models, added))
        return false;
    json_object_foreach(added, id, each) {
        if (index++ < before)
            ids = format(session, "%s%s%s", ids, *ids ? "," : "", id);
    }
    json_object_set_new(session->params, "before", json_string(ids));
    progress_step(session, "comparing", 0, 0);
    struct call call = {"GET", .path = format(session, "%s/change", map)};
    return fetch_result(session, call, "change", summary);
}

static bool between_observations(struct session *session, json_t *summary) {
    if (json_object_size(session->item))
        return fail(
            session, EXIT_USAGE,
            "with --name the observations are already placed; align them as they are added");
    const char *map = resource_path(session, "heightmaps", option(session, "name"));
    json_object_set_new(session->params, "before", json_string(session->arguments[0]));
    json_object_set_new(session->params, "after", json_string(session->arguments[1]));
    return map &&
           fetch_result(session, (struct call){"GET", .path = format(session, "%s/change", map)},
                        "change", summary);
}

static bool between_maps(struct session *session, json_t *summary) {
    const char *before = resource_path(session, "heightmaps", session->arguments[0]);
    const char *after = before ? resource_path(session, "heightmaps", session->arguments[1]) : NULL;
    if (!after)
        return false;
    struct raymill_result surface;
    json_t *params = json_pack("{ss ss}", "format", "tiff", "outputs", "height");
    bool done = perform(
        session, &(struct call){"GET", format(session, "%s/estimate", after), .params = params},
        &surface);
    struct raymill_input later = {"height", .bytes = surface.body, .size = surface.size};
    struct call call = {"POST", format(session, "%s/change", before), .inputs = {&later, 1}};
    json_object_update(session->params, session->item);
    done = done && fetch_result(session, call, "change", summary);
    raymill_result_free(&surface);
    json_decref(params);
    return done;
}

static void print_volumes(const json_t *summary) {
    static const char *const sums[] = {"cut", "fill", "net", "total"};
    const json_t *deviations = json_object_get(summary, "uncertainty");
    for (size_t i = 0; i < COUNT(sums); i++)
        printf("%-6s%14.3f m3, give or take %.3f\n", sums[i],
               json_number_value(json_object_get(summary, sums[i])),
               json_number_value(json_object_get(deviations, sums[i])));
}

static bool run_change(struct session *session) {
    if (option(session, "maps") && option(session, "name"))
        return fail(session, EXIT_USAGE, "give --maps or --name, not both");
    if (option(session, "output") && !prepare_result(session, "tiff, png, npy, safetensors, json"))
        return false;
    bool prints = !option(session, "json") && session->output != stdout;
    json_t *summary = json_pack("{s:{}}", "added");
    bool done = option(session, "maps")   ? between_maps(session, summary)
                : option(session, "name") ? between_observations(session, summary)
                                          : between_files(session, summary);
    if (done && prints)
        print_volumes(summary);
    json_decref(summary);
    return done;
}

const struct command change_command = {
    "change",
    "BEFORE AFTER [-o FILE]",
    "Measure cut and fill between two surveys",
    "Each survey is an elevation model, a cloud, or a folder of them, as for raymill heightmap.\n"
    "It prints the volumes in cubic metres, each with its standard deviation.\n"
    "A TIFF gets the bands change and significant.\n\n"
    "  raymill change 2012.tif 2016.tif --align -o change.tif\n"
    "  raymill change --maps spring autumn\n"
    "  raymill change --name quarry 'may-*' 'june-*'\n",
    TABLES(result_options,
           (const struct option_row[]){
               {"maps", NULL, .help = "BEFORE and AFTER are maps on the server"},
               {"name", "MAP", .help = "they are ids of this map's observations, between commas"},
               {"align", NULL, "remove shifts in x, y and z first", TO_ITEM, .key = "align"},
               {"tilt", NULL, "remove tilts too", TO_ITEM, .key = "tilt"},
               {"offset", "auto", "remove the bias of stable ground", TO_PARAMS, .key = "offset"},
               {"min-change", "METRES", "count the cells that changed by more; 0 for all",
                TO_PARAMS, .key = "min_change"},
               {"polygon", "X,Y,...", "measure within these corners", TO_PARAMS, .key = "polygon"},
               {"cell-size", "SIZE", "in the map's units; the first file's by default", TO_CREATION,
                .key = "cell_size"},
               {"classes", "A,B", "of LAS points, such as 2 for the ground", TO_ITEM,
                .key = "classes"},
               {"each", "KEY=VALUE", "any parameter of each observation", .destination = TO_ITEM},
               {"create", "KEY=VALUE", "any parameter of the map", .destination = TO_CREATION},
               {0}}),
    2,
    2,
    true,
    run_change,
};
