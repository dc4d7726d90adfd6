#include "api/heightmap/template.h"

#include "api/formats/geo/transform.h"
#include "api/heightmap/conversion.h"
#include "compute/heightmap/cloud_grid.h"

#include <string.h>

const struct api_param heightmap_template_params[] = {
    {.name = "offset",
     .type = API_NUMBER,
     .unit = "m",
     .min = -1e9,
     .max = 1e9,
     .choices = API_CHOICES("auto"),
     .help = "A number to add to every height of the templates."},
    {.type = API_INCLUDE, .fields = elevation_params},
    {0},
};

struct adoption {
    struct api_job *job;
    json_t *settings;
    const json_t *params; /* with which templates are read */
    struct crs *crs;
    struct destination map;
    bool is_first;
};

static bool set_defaults(struct rm_task *task, json_t *settings, json_t *defaults) {
    return json_object_update_missing_new(settings, defaults) == 0 ||
           rm_fail(task, RM_FULL, "the server is out of memory");
}

/* An image without georeferencing lies at the origin, with a pixel for each cell. */
static bool place_by_settings(struct rm_task *task, const json_t *settings, const char *what,
                              struct rm_raster *raster) {
    if (!api_has(settings, "cell_size"))
        return rm_fail_param(task, "cell_size",
                             "%s is not georeferenced; give its cell_size, and its origin unless "
                             "that is 0, 0",
                             what);
    double origin[2] = {0}, size[2];
    api_numbers(settings, "origin", origin, 2);
    heightmap_cell_size(settings, size);
    raster->placed = true;
    raster->world_from_pixel = rm_mat4_translation((struct rm_vec3){origin[0], origin[1], 0});
    raster->world_from_pixel.m[0][0] = size[0];
    raster->world_from_pixel.m[1][1] = -size[1];
    return true;
}

/* A crs that names only a plane keeps the template's vertical system, if that has the same unit. */
static bool adopt_vertical(struct rm_task *task, const struct crs *own, struct crs *crs) {
    unsigned code = crs_key(own, VerticalCSTypeGeoKey);
    if (!code || code == KvUserDefined || !crs_code(crs) || crs_key(crs, VerticalCSTypeGeoKey))
        return true;
    struct crs joined = *crs;
    crs_set_key(&joined, VerticalCSTypeGeoKey, code);
    if (fabs(crs_height_unit(task, &joined) / crs_height_unit(task, crs) - 1) < 1e-9)
        *crs = joined;
    return rm_ok(task);
}

/* A template's CRS gains the unit that the file gives its heights in some other way. */
static bool adopt_crs(struct adoption *adoption, const struct elevation *elevation) {
    struct rm_task *task = &adoption->job->task;
    struct crs *crs = adoption->crs;
    struct crs_relation relation;
    if (api_has(adoption->params, "world_from_sensor"))
        return true;
    if (api_has(adoption->job->params, "crs"))
        return !adoption->is_first || adopt_vertical(task, &elevation->crs, crs);
    if (!crs->name[0]) {
        if (!elevation->crs.name[0] && !adoption->is_first)
            return true;
        *crs = elevation->crs;
        unsigned unit = crs_unit_code(elevation->height_unit);
        if (unit && unit != crs_unit_code(crs_height_unit(task, crs)))
            crs_set_key(crs, VerticalUnitsGeoKey, unit);
        return rm_ok(task);
    }
    if (!elevation->crs.name[0] || !crs_relate(task, &elevation->crs, crs, &relation))
        return rm_ok(task);
    return relation.planes != CRS_UNRELATED ||
           crs_transform(task, &elevation->crs, crs, NULL, 0); /* which says why not */
}

/* A projected raster across the antimeridian stays in one piece, near its corner's longitude. */
static bool choose_side(struct adoption *adoption, const struct elevation *elevation) {
    struct rm_task *task = &adoption->job->task;
    struct rm_vec3 middle = {NAN, NAN, 0};
    if (!crs_is_geographic(adoption->crs) || crs_is_geographic(&elevation->crs) ||
        !elevation->crs.name[0]) {
        adoption->map.left = adoption->map.right = NAN;
        return true;
    }
    if (!elevation->has_cloud)
        middle = rm_mat4_column(&elevation->raster.world_from_pixel, 3);
    crs_transform(task, &elevation->crs, adoption->crs, &middle, 1);
    rm_recover(task, RM_INVALID);
    adoption->map.left = adoption->map.right = middle.x;
    return rm_ok(task);
}

static bool adopt_cells_and_nodata(struct rm_task *task, const struct rm_raster *raster,
                                   json_t *settings) {
    double size[2], nodata = rm_dtype_load(raster->samples.dtype, &raster->nodata);
    rm_raster_cell_size(task, raster, size);
    const char *text = !raster->has_nodata       ? "none"
                       : isfinite((float)nodata) ? rm_format(task, "%.9g", nodata)
                                                 : "nan";
    return set_defaults(
        task, settings,
        json_pack("{s:o, s:s}", "cell_size", api_json_numbers(size, 2), "nodata", text));
}

static bool measure_raster(struct adoption *adoption, const struct elevation *elevation,
                           struct rm_extent *extent) {
    struct api_job *job = adoption->job;
    struct rm_task *task = &job->task;
    struct rm_raster raster;
    if (!heightmap_convert_raster(job, elevation, adoption->params, &adoption->map, &raster) ||
        (!raster.placed && !place_by_settings(task, job->params, elevation->what, &raster)))
        return false;
    *extent = rm_raster_footprint(task, &raster);
    if (!(extent->min[0] < extent->max[0]))
        return rm_fail_param(task, "template", "%s has no place in %s; check its CRS",
                             elevation->what, adoption->crs->name);
    if (!api_has(adoption->settings, "z_min") || !api_has(adoption->settings, "z_max"))
        rm_raster_height_range(task, &raster, extent);
    return !adoption->is_first || adopt_cells_and_nodata(task, &raster, adoption->settings);
}

/* The first template's corner is a multiple of the cells. Any other is covered where a cell's
 * centre is in its extent, so that reaches half a cell past the points. */
static void pad_to_cells(const struct adoption *adoption, struct rm_extent *extent) {
    double size[2];
    heightmap_cell_size(adoption->settings, size);
    for (int axis = 0; axis < 2; axis++) {
        double low = extent->min[axis] / size[axis] - 0.01,
               high = extent->max[axis] / size[axis] + 0.01;
        extent->min[axis] = size[axis] * (adoption->is_first ? floor(low) : low - 0.5);
        extent->max[axis] = size[axis] * (adoption->is_first ? ceil(high) : high + 0.5);
    }
}

static bool measure_cloud(struct adoption *adoption, const struct elevation *elevation,
                          struct rm_extent *extent) {
    struct rm_task *task = &adoption->job->task;
    struct rm_mat4 pose = api_matrix(json_object_get(adoption->params, "world_from_sensor"));
    struct rm_cloud cloud;
    if (!heightmap_convert_cloud(adoption->job, elevation, adoption->params, &adoption->map,
                                 &cloud))
        return false;
    *extent = rm_cloud_extent(&cloud, &pose);
    if (extent->min[0] > extent->max[0])
        return rm_fail_param(task, "template", "%s has no points to take a grid from",
                             elevation->what);
    if (!api_has(adoption->settings, "cell_size") &&
        !set_defaults(
            task, adoption->settings,
            json_pack("{s:[f]}", "cell_size", rm_cloud_cell_size(task, &cloud, &pose, extent))))
        return false;
    pad_to_cells(adoption, extent);
    if (cloud.records != elevation->survey.cloud.records)
        rm_free(task, cloud.records);
    return rm_ok(task);
}

/* A format's reader says only that "the TIFF" is damaged, which may be any of many. */
static bool name_refused_template(struct rm_task *task, const char *what) {
    if (task->error.cause != RM_INVALID || strstr(task->error.detail, what))
        return false;
    struct rm_error error = rm_take_error(task);
    return rm_fail_param(task, error.param, "%s: %s", what, error.detail);
}

static bool read_template(struct adoption *adoption, size_t index, struct rm_extent *extent) {
    struct api_job *job = adoption->job;
    struct rm_task *task = &job->task;
    bool is_one_of_many = api_file_count(job, "template") > 1;
    const char *what = is_one_of_many ? rm_format(task, "template %zu", index + 1) : "the template";
    struct elevation elevation;
    adoption->is_first = index == 0;
    if (!what)
        return false;
    if (!elevation_read(job, api_file(job, "template", index), what, adoption->params, &elevation))
        return is_one_of_many && name_refused_template(task, what);
    if (!adopt_crs(adoption, &elevation) || !choose_side(adoption, &elevation) ||
        !(elevation.has_cloud ? measure_cloud : measure_raster)(adoption, &elevation, extent))
        return false;
    extent->min[2] += api_number(adoption->params, "offset");
    extent->max[2] += api_number(adoption->params, "offset");
    rm_extent_add_margin(extent, api_number(adoption->settings, "dz"));
    elevation_release(task, &elevation);
    return rm_may_go_on(task);
}

static bool read_box(struct rm_task *task, const json_t *numbers, size_t index,
                     struct rm_extent *extent) {
    for (size_t axis = 0; axis < 3; axis++) {
        extent->min[axis] = json_number_value(json_array_get(numbers, 6 * index + axis));
        extent->max[axis] = json_number_value(json_array_get(numbers, 6 * index + 3 + axis));
        if (json_array_size(numbers) % 6 || extent->min[axis] >= extent->max[axis])
            return rm_fail_param(task, "cover",
                                 "each box of cover is six numbers: the least x, y and z, then "
                                 "larger ones");
    }
    return true;
}

static bool check_span(struct rm_task *task, const json_t *settings,
                       const struct rm_extent *extents, size_t count,
                       const struct rm_covering_grid *grid) {
    if ((grid->columns <= RM_HEIGHTMAP_MAX_SIDE || api_has(settings, "width")) &&
        (grid->rows <= RM_HEIGHTMAP_MAX_SIDE || api_has(settings, "height")))
        return true;
    size_t far = 0;
    double distance = 0;
    for (size_t i = 1; i < count; i++) {
        double own =
            hypot(extents[i].min[0] - extents->min[0], extents[i].min[1] - extents->min[1]);
        far = own > distance ? i : far;
        distance = fmax(distance, own);
    }
    const char *cause =
        far ? rm_format(task, "template %zu lies %.6g from the first, so check its CRS", far + 1,
                        distance)
            : "check the file for stray points";
    return cause && rm_fail_param(task, "cell_size",
                                  "the map would have a width of %.0f cells and a height of %.0f, "
                                  "and %d is the most; %s, or raise cell_size",
                                  grid->columns, grid->rows, RM_HEIGHTMAP_MAX_SIDE, cause);
}

bool heightmap_adopt_templates(struct api_job *job, json_t *settings, struct crs *crs) {
    struct rm_task *task = &job->task;
    const json_t *boxes = json_object_get(job->params, "cover");
    size_t templates = api_file_count(job, "template");
    size_t count = templates + json_array_size(boxes) / 6;
    if (!count)
        return true;
    const json_t *params = json_object_get(job->params, "observation");
    struct adoption adoption = {.job = job,
                                .settings = settings,
                                .params = params ? params : json_null(),
                                .crs = crs,
                                .map = {.crs = crs, .for_template = true}};
    struct rm_extent *extents = rm_alloc(task, count, sizeof *extents);
    for (size_t i = 0; i < count; i++)
        if (!extents || !(i < templates ? read_template(&adoption, i, &extents[i])
                                        : read_box(task, boxes, i - templates, &extents[i])))
            return false;
    double size[2], origin[2];
    heightmap_cell_size(settings, size);
    bool is_fixed = api_numbers(settings, "origin", origin, 2);
    if (!is_fixed && crs_is_geographic(crs))
        rm_gather_longitudes(extents, count);
    struct rm_covering_grid grid = rm_cover_extents(extents, count, size, is_fixed ? origin : NULL);
    if (!check_span(task, settings, extents, count, &grid) ||
        !set_defaults(task, settings,
                      json_pack("{s:o, s:f, s:f}", "origin", api_json_numbers(grid.origin, 2),
                                "width", fmin(grid.columns, 1e15), "height",
                                fmin(grid.rows, 1e15))))
        return false;
    if (api_has(settings, "z_min") && api_has(settings, "z_max"))
        return true;
    if (grid.z_min > grid.z_max)
        return rm_fail_param(task, "z_min", "the template is all nodata; give z_min and z_max");
    return set_defaults(task, settings,
                        json_pack("{s:f, s:f}", "z_min", grid.z_min, "z_max", grid.z_max));
}
