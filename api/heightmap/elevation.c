#include "api/heightmap/elevation.h"

#include "api/formats/geo/transform.h"
#include "compute/heightmap/cloud_grid.h"

#include <strings.h>

const struct api_param elevation_params[] = {
    {.name = "scale",
     .type = API_NUMBER,
     .min = 0,
     .above_min = true,
     .max = 1e9,
     .help = "Multiplies a raster's values, after the file's own scale, to give heights in the "
             "map's unit. It replaces the automatic conversion of units."},
    {.name = "nodata",
     .type = API_NUMBER,
     .help = "The stored value that marks holes in a raster. By default, the one that the file "
             "declares."},
    {.name = "crs",
     .type = API_STRING,
     .help = "The file's coordinate system, as EPSG:CODE or EPSG:CODE+VERTICAL. By default, the "
             "one that the file declares, or else the map's."},
    {.name = "classes",
     .type = API_LIST,
     .min_count = 1,
     .max_count = 256,
     .item = &(const struct api_param){.type = API_INTEGER, .max = 255},
     .help = "The classes to use from a LAS or LAZ file, such as 2 for the ground. By default, all "
             "except the noise classes 7 and 18."},
    {.name = "world_from_sensor",
     .type = API_POSE,
     .inverse = "sensor_from_world",
     .help = "The pose that takes a point cloud from its sensor's frame to the map's. With it, an "
             "npy body is always read as points."},
    {.type = API_INCLUDE, .fields = cloud_params},
    {0},
};

static bool is_sidecar(const struct api_file *file) {
    return !strcmp(file->name, ELEVATION_SIDECAR);
}

/* dsm.tif has dsm.tif.msk and dsm.tfw beside it. */
static bool is_named_after(const char *sidecar, const char *name) {
    size_t length = strlen(name);
    const char *dot = strrchr(name, '.'), *own_dot = strrchr(sidecar, '.');
    return (length && !strncasecmp(sidecar, name, length) && sidecar[length] == '.') ||
           (dot && own_dot && dot - name == own_dot - sidecar &&
            !strncasecmp(sidecar, name, (size_t)(dot - name)));
}

/* The file that it is named after, or else any; of those, the last sent before it or the first. */
static const struct api_file *owner_of(const struct api_job *job, const struct api_file *sidecar) {
    const struct api_file *owners[2] = {0};
    for (const struct api_file *file = job->files; file < job->files + job->file_count; file++) {
        bool is_named = is_named_after(sidecar->filename, file->filename);
        if (!is_sidecar(file) && (file < sidecar || !owners[is_named]))
            owners[is_named] = file;
    }
    return owners[1] ? owners[1] : owners[0];
}

static bool warn_of(struct api_job *job, const char *warning) {
    if (warning && rm_ok(&job->task))
        api_warn(job, "%s", warning);
    return rm_ok(&job->task);
}

/* The parameter `crs` replaces the file's, but not the unit that the file gives its heights. */
static bool settle_crs(struct api_job *job, const struct api_file *file, const json_t *params,
                       struct image *image, struct elevation *elevation) {
    struct rm_task *task = &job->task;
    struct crs *crs = &elevation->crs;
    const char *warning = NULL;
    for (const struct api_file *part = job->files; part < job->files + job->file_count; part++) {
        if (!is_sidecar(part) || owner_of(job, part) != file)
            continue;
        const char *what = rm_format(task, "the sidecar '%.100s'", part->filename);
        if (!what || !sidecar_apply(task, part->bytes, what, image, crs, &warning))
            return false;
    }
    double own_unit = crs_states_height_unit(task, crs) ? crs_height_unit(task, crs) : 0;
    if (api_has(params, "crs")) {
        warning = NULL;
        if (!crs_from_name(task, api_string(params, "crs"), crs, &warning))
            return false;
    }
    bool is_given = api_has(params, "crs") && crs_states_height_unit(task, crs);
    double named = image ? image->unit : elevation->survey.height_unit;
    /* "ft" beside a system in survey feet names no other foot. */
    elevation->height_unit = is_given ? crs_height_unit(task, crs)
                             : named > 0 && fabs(named - own_unit) > 1e-5 ? named
                                                                          : own_unit;
    return warn_of(job, warning);
}

static void set_nodata(struct rm_raster *raster, double value) {
    struct image image = {.dtype = raster->samples.dtype};
    image_set_nodata(&image, value);
    raster->has_nodata = image.has_nodata;
    raster->nodata = image.nodata;
}

/* An image of integers seldom holds metres, and not every format can say so. */
static void apply_scale_and_nodata(struct api_job *job, const json_t *params,
                                   struct elevation *elevation) {
    struct rm_raster *raster = &elevation->raster;
    double marker;
    if (api_has(params, "nodata")) {
        set_nodata(raster, api_number(params, "nodata"));
    } else if (raster->placed && rm_raster_find_marker(raster, &marker)) {
        set_nodata(raster, marker);
        api_warn(job,
                 "%s declares no nodata value, but holds %g far below its other heights, so that "
                 "was taken for nodata; the parameter nodata names it or another",
                 elevation->what, marker);
    }
    if (api_has(params, "scale")) {
        raster->scale *= api_number(params, "scale");
        raster->offset *= api_number(params, "scale");
    }
}

/* A body has no file name, but `curl -T FILE URL/` puts that in the path. */
static bool place_by_name(struct api_job *job, const struct api_file *file, struct image *image) {
    const char *names[] = {file->filename, job->id, job->name};
    for (size_t i = 0; i < RM_COUNT(names) && !image->is_placed; i++)
        if (names[i] && image->format->place_by_name(names[i], image))
            return true;
    return image->is_placed ||
           rm_fail(&job->task, RM_INVALID,
                   "%s has the size of an SRTM tile, which only its name can place; send it as a "
                   "part with a file name such as N45E006.hgt, or use that name in the path",
                   image->what);
}

static bool read_raster(struct api_job *job, struct rm_bytes bytes, const struct api_file *file,
                        const json_t *params, struct elevation *elevation) {
    struct rm_task *task = &job->task;
    struct image image;
    if (!read_image(task, bytes, elevation->what, IMAGE_RASTER, &image) ||
        !image_check_single(task, &image) || !warn_of(job, image.warning))
        return false;
    if (image.crs)
        elevation->crs = *image.crs;
    if (!settle_crs(job, file, params, &image, elevation) ||
        (image.format->place_by_name && !place_by_name(job, file, &image)))
        return false;
    elevation->image = image;
    elevation->raster = image_raster(&image);
    if (params)
        apply_scale_and_nodata(job, params, elevation);
    return rm_ok(task);
}

bool elevation_read_raster(struct api_job *job, const struct api_file *file, const char *what,
                           const json_t *params, struct elevation *elevation) {
    struct rm_bytes bytes = file->bytes;
    *elevation = (struct elevation){.what = what};
    return unpack_file(&job->task, what, &bytes) &&
           read_raster(job, bytes, file, params, elevation);
}

static bool read_points(struct api_job *job, struct rm_bytes bytes, const struct api_file *file,
                        const json_t *params, struct elevation *elevation) {
    elevation->has_cloud = true;
    if (!read_survey(&job->task, bytes, "the cloud", params, &elevation->survey))
        return false;
    elevation->crs = elevation->survey.crs;
    return settle_crs(job, file, params, NULL, elevation);
}

bool elevation_read_cloud(struct api_job *job, const struct api_file *file, const char *what,
                          const json_t *params, struct elevation *elevation) {
    *elevation = (struct elevation){.what = what};
    return read_points(job, file->bytes, file, params, elevation);
}

/* Elevation models are published as text too, with a line for each pixel. */
static bool take_as_grid(struct api_job *job, const json_t *params, struct elevation *elevation) {
    struct rm_task *task = &job->task;
    struct rm_vec3 *points = survey_points(task, &elevation->survey);
    if (points &&
        rm_points_as_raster(task, points, elevation->survey.cloud.count, &elevation->raster)) {
        elevation->has_cloud = false;
        apply_scale_and_nodata(job, params, elevation);
    }
    rm_free(task, points);
    return rm_ok(task);
}

bool elevation_read(struct api_job *job, const struct api_file *file, const char *what,
                    const json_t *params, struct elevation *elevation) {
    struct rm_task *task = &job->task;
    struct rm_bytes bytes = file->bytes;
    *elevation = (struct elevation){.what = what};
    if (!unpack_file(task, what, &bytes))
        return false;
    bool is_packed = bytes.data != file->bytes.data;
    bool is_posed = api_has(params, "world_from_sensor") || api_has(params, "layout");
    const struct file_format *as_image = format_detect(FILE_IMAGE, bytes);
    if (is_posed && as_image && !as_image->read_cloud && !is_only_a_cloud(bytes))
        return rm_fail_param(task, "world_from_sensor",
                             "world_from_sensor and layout are for point clouds, not images");
    if (is_posed || is_only_a_cloud(bytes) || (is_packed && (!as_image || as_image->read_cloud)))
        return read_points(job, bytes, file, params, elevation) &&
               (is_posed || !elevation->survey.may_be_grid || take_as_grid(job, params, elevation));
    if (!as_image)
        return rm_fail(task, RM_UNKNOWN_FORMAT,
                       "%s is neither a GeoTIFF or other image (%s) nor a cloud (%s); bare "
                       "records of points need world_from_sensor or layout",
                       what, format_list(FILE_IMAGE).text, format_list(FILE_CLOUD).text);
    if (!read_raster(job, bytes, file, params, elevation))
        return false;
    /* A long, narrow array is points, unless it turns out to have the map's own shape. */
    const size_t *size = elevation->raster.samples.shape.size;
    return !(as_image->read_cloud && (size[1] == 3 || size[1] == 4) && size[0] > 16) ||
           read_points(job, bytes, file, params, elevation);
}

void elevation_release(struct rm_task *task, struct elevation *elevation) {
    if (elevation->image.pixels)
        image_release(task, &elevation->image);
}
