#include "api/heightmap/robot.h"

#define USUAL_CLEARANCE 2 /* m */
#define CELL_FLOATS (sizeof(struct hm_robot_cell) / sizeof(float))
#define FARTHEST_CELL (RM_HEIGHTMAP_MAX_TRAVEL + RM_HEIGHTMAP_MAX_SIDE + RM_ROBOT_MAX_RANGE)

const struct api_param heightmap_scan_params[] = {
    {.name = "highest",
     .type = API_BOOLEAN,
     .help = "Always takes the highest point in a cell. By default, a cell with many points on one "
             "surface takes their mean."},
    {.name = "clearance",
     .type = API_NUMBER,
     .unit = "m",
     .max = 1e6,
     .help = "A robot map ignores whatever hangs more than this above the ground. The default is "
             "2, and 0 ignores nothing."},
    {.name = "min_range",
     .type = API_NUMBER,
     .unit = "m",
     .max = 1e6,
     .help = "A robot map drops points that are nearer than this to the sensor, such as those on "
             "the robot itself. The default is 0."},
    {0},
};

const struct api_param heightmap_scan_fields[] = {
    {.name = "scan", .type = API_BOOLEAN},
    {.name = "rays",
     .type = API_NUMBERS,
     .min = -FARTHEST_CELL,
     .max = FARTHEST_CELL,
     .min_count = 6,
     .max_count = 6},
    {.name = "overhanging", .type = API_INTEGER},
    {.name = "cleared", .type = API_INTEGER},
    {0},
};

static bool is_small(const struct rm_heightmap_grid *grid) {
    return rm_rect_area(grid->cells) <= RM_ROBOT_MAX_CELLS;
}

bool heightmap_check_mode(struct rm_task *task, const json_t *settings,
                          const struct rm_heightmap_grid *grid) {
    return !api_is(settings, "mode", "robot") || is_small(grid) ||
           rm_fail_param(task, "mode",
                         "a robot map has at most %zu cells, not %d x %d; make it smaller, and "
                         "move it with the robot",
                         RM_ROBOT_MAX_CELLS, grid->cells.width, grid->cells.height);
}

/* NULL if the next observation decides. */
static const char *mode_of(const struct heightmap_state *state, const struct rm_heightmap *map) {
    if (map->robot.now || api_has(state->settings, "mode"))
        return map->robot.now ? "robot" : api_string(state->settings, "mode");
    bool may_be_robot = !map->count && api_integer(state->settings, "window") &&
                        is_small(&map->grid) && !crs_is_geographic(&state->crs);
    return may_be_robot ? NULL : "survey";
}

double heightmap_robot_bytes(const struct heightmap_state *state) {
    /* Its past and its present, each made anew. */
    return 2.0 * (double)rm_buffer_size(state->map.robot.now);
}

struct api_cost heightmap_robot_cost(const struct api_job *job) {
    return (struct api_cost){.device_bytes = job->state ? heightmap_robot_bytes(job->state) : 0};
}

/* The view's cells become the task's scratch, so they last for this job alone. */
static bool rebuild_view(struct rm_task *task, struct rm_heightmap *view) {
    view->robot.now = NULL;
    rm_robot_rebuild(task, view);
    rm_buffer_retire(task, view->robot.now);
    return rm_ok(task);
}

static void warn_of_unused(struct api_job *job, const char *param, const char *needs) {
    if (api_has(job->params, param))
        api_warn(job, "%s has no effect: it is for %s", param, needs);
}

bool heightmap_prepare_scan(struct api_job *job, struct rm_heightmap *map,
                            struct rm_source *source) {
    const struct heightmap_state *state = job->state;
    const json_t *params = job->params;
    source->highest = api_boolean(params, "highest");
    source->largest_noise = 1.5 * api_number(params, "sigma");
    if (map->robot.now && map->count != state->map.count && !rebuild_view(&job->task, map))
        return false;
    const char *mode = mode_of(state, map);
    bool robot = mode ? !strcmp(mode, "robot") : source->cloud != NULL;
    bool posed = robot && source->cloud && api_has(params, "world_from_sensor");
    bool has_rays = posed && rm_sensor_is_near(&map->grid, source);
    if (!robot || !source->cloud)
        warn_of_unused(job, "clearance", "point clouds in a map with mode=robot");
    if (!has_rays)
        warn_of_unused(job, "min_range", "a robot map's clouds that have the sensor's pose");
    if (!robot)
        return true;
    bool asked = api_has(state->settings, "mode");
    if (asked && source->cloud && !has_rays)
        api_warn(job, "the scan's rays clear nothing, since %s",
                 posed ? "world_from_sensor is far from the map; give the sensor's own pose"
                       : "it has no world_from_sensor; send it in the sensor's frame, with that");
    if (!api_has(params, "sigma"))
        source->sigma = fmin(map->grid.dz, map->grid.cell_size[0] / 4);
    source->scan = rm_alloc(&job->task, 1, sizeof *source->scan);
    if (!source->scan)
        return false;
    /* A cloud that nothing shows to be a robot's may be an aircraft's, whose treetops count. */
    double clearance = asked || has_rays ? USUAL_CLEARANCE : 0;
    *source->scan = (struct rm_scan){.known = map->robot.now,
                                     .has_rays = has_rays,
                                     .clearance = api_number_or(params, "clearance", clearance),
                                     .min_range = api_number(params, "min_range")};
    return true;
}

json_t *heightmap_note_scan(json_t *record, const struct rm_source *source,
                            const struct rm_observation *observation) {
    const struct rm_scan *scan = source->scan;
    if (!scan)
        return record;
    const struct rm_sights *sights = &observation->sights;
    struct hm_rect cells = sights->cells;
    json_t *rays = scan->has_rays ? json_pack("[iiiiii]", cells.x, cells.y, cells.width,
                                              cells.height, sights->sensor[0], sights->sensor[1])
                                  : NULL;
    bool whole = rays || !scan->has_rays;
    if (json_object_update_new(record, json_pack("{sb so* sI sI}", "scan", true, "rays", rays,
                                                 "overhanging", (json_int_t)scan->overhanging,
                                                 "cleared", (json_int_t)scan->cleared)) == 0 &&
        whole)
        return record;
    json_decref(record);
    return NULL;
}

bool heightmap_save_sights(struct rm_task *task, const struct rm_heightmap *map, size_t first,
                           struct api_bundle *saved) {
    size_t bytes = 0;
    for (size_t i = first; i < map->count; i++)
        bytes += rm_buffer_size(map->observations[i].sights.verdicts);
    char *values = bytes ? api_bundle_add(task, saved, "sights", RM_UINT8, RM_SHAPE(bytes)) : NULL;
    for (size_t i = first; values && i < map->count; i++) {
        const struct rm_buffer *verdicts = map->observations[i].sights.verdicts;
        if (verdicts)
            rm_read(task, verdicts, 0, values, rm_buffer_size(verdicts));
        values += rm_buffer_size(verdicts);
    }
    return rm_ok(task);
}

bool heightmap_save_past(struct rm_task *task, const struct rm_heightmap *map,
                         struct api_bundle *saved) {
    if (!map->robot.past)
        return true;
    void *values = api_bundle_add(task, saved, "past", RM_FLOAT32,
                                  RM_SHAPE(rm_rect_area(map->grid.cells), CELL_FLOATS));
    return values && rm_read(task, map->robot.past, 0, values, rm_buffer_size(map->robot.past));
}

bool heightmap_restore_past(struct rm_task *task, struct rm_heightmap *map,
                            const struct api_bundle *saved) {
    if (!api_bundle_find(saved, "past"))
        return true;
    const void *past = api_bundle_expect(task, saved, "past", RM_FLOAT32,
                                         rm_rect_area(map->grid.cells) * CELL_FLOATS);
    return past && rm_robot_restore(task, map, past);
}

bool heightmap_restore_sights(struct rm_task *task, const struct rm_heightmap_grid *grid,
                              const json_t *record, const struct api_bundle *saved, size_t *offset,
                              struct rm_observation *observation) {
    double rays[6] = {0};
    bool has_rays = api_numbers(record, "rays", rays, RM_COUNT(rays));
    if (!has_rays && !api_boolean(record, "scan"))
        return true;
    struct hm_rect cells = {(int)rays[0], (int)rays[1], (int)rays[2], (int)rays[3]};
    const struct rm_array *all = api_bundle_find(saved, "sights");
    size_t stored = all && all->dtype == RM_UINT8 ? rm_shape_count(&all->shape) : 0;
    size_t count = rm_rect_area(cells);
    if (!is_small(grid) || cells.width < has_rays || cells.width > grid->cells.width ||
        cells.height < has_rays || cells.height > grid->cells.height || *offset + count > stored)
        return rm_fail(task, RM_INVALID,
                       "the saved heightmap is damaged: the scan '%s' has a wrong size",
                       api_string(record, "id"));
    if (!all || !has_rays)
        return true;
    observation->sights =
        (struct rm_sights){cells, {(int)rays[4], (int)rays[5]}, rm_buffer_new(task, count, 1)};
    *offset += count;
    return rm_write(task, observation->sights.verdicts, 0,
                    (const char *)all->data + *offset - count, count);
}
