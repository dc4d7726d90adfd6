/* Runs a projection camera by camera, and adds the outputs that were asked for. */
#include "api/lidar/project.h"

#include "api/formats/cloud/write/write.h"

#include <stdio.h>

static const struct {
    const char *output;
    enum rm_dtype dtype;
} lists[LIDAR_LISTS] = {
    [LIDAR_PIXELS] = {"pixels", RM_INT32},
    [LIDAR_DEPTHS] = {"pixel_depth", RM_FLOAT32},
    [LIDAR_INTENSITIES] = {"pixel_intensity", RM_FLOAT32},
    [LIDAR_INDICES] = {"pixel_index", RM_INT32},
};

/* The work for one camera of the rig. */
struct camera_pass {
    struct api_job *job;
    const struct projection *projection;
    const struct rm_lidar_accumulation *accumulation;
    struct rm_point_outputs painting; /* the colours and the paint, where they are wanted */
    const struct lidar_named_camera *camera;
    const uint8_t *photo; /* or NULL */
    struct rm_lidar_zbuffer zbuffer;
    char name[96];
};

/* Lasts until the next call. */
static const char *name_of(struct camera_pass *pass, const char *output) {
    if (!pass->camera->name[0])
        return output;
    snprintf(pass->name, sizeof pass->name, "%s/%s", pass->camera->name, output);
    return pass->name;
}

static struct rm_shape image_shape(const struct camera_pass *pass) {
    return RM_SHAPE(pass->zbuffer.view.sensor.height, pass->zbuffer.view.sensor.width);
}

/* These three give NULL for an output that is not wanted. */
static void *add_array(struct camera_pass *pass, const char *output, enum rm_dtype dtype,
                       struct rm_shape shape) {
    return api_wants(pass->job, output)
               ? api_add_device_array(pass->job, name_of(pass, output), dtype, shape)
               : NULL;
}

static struct rm_image_sink *add_image(struct camera_pass *pass, const char *output) {
    return api_wants(pass->job, output)
               ? api_add_image(pass->job, name_of(pass, output), image_shape(pass))
               : NULL;
}

static struct rm_image_sink *add_depth(struct camera_pass *pass, const char *output) {
    if (pass->job->format != API_PNG)
        return add_image(pass, output);
    void *data = add_array(pass, output, RM_UINT16, image_shape(pass));
    struct rm_image_sink *sink = data ? rm_alloc(&pass->job->task, 1, sizeof *sink) : NULL;
    if (sink)
        *sink =
            (struct rm_image_sink){.data = data, .dtype = RM_UINT16, .scale = LIDAR_KITTI_STEP_M};
    return sink;
}

static double max_gap(const struct api_job *job) {
    return rm_radians(api_number(job->params, "max_gap"));
}

static struct rm_overlay_style overlay_style(const struct camera_pass *pass) {
    const json_t *params = pass->job->params;
    int radius = api_has(params, "overlay_radius") ? (int)api_integer(params, "overlay_radius")
                 : pass->zbuffer.view.sensor.width >= 1500 ? 2
                                                           : 1;
    return (struct rm_overlay_style){radius, pass->projection->overlay_depths};
}

static bool queue_images(struct camera_pass *pass) {
    struct rm_task *task = &pass->job->task;
    const struct rm_lidar_zbuffer *zbuffer = &pass->zbuffer;
    struct rm_image_sink *depth = add_depth(pass, "depth");
    struct rm_image_sink *intensity = add_image(pass, "intensity");
    rm_lidar_images(task, zbuffer, depth, intensity,
                    add_array(pass, "index", RM_INT32, image_shape(pass)));

    struct rm_autoware_images autoware = {.distance_cm = add_image(pass, "distance")};
    autoware.min_height = add_image(pass, "min_height");
    autoware.max_height = add_image(pass, "max_height");
    if (autoware.distance_cm || autoware.min_height || autoware.max_height)
        rm_lidar_autoware(task, zbuffer, &pass->camera->mounted.camera_from_lidar, autoware);

    struct rm_image_sink *dense = add_depth(pass, "dense_depth");
    if (dense)
        rm_lidar_densify(task, zbuffer, max_gap(pass->job),
                         api_number(pass->job->params, "min_camera_height"), dense);

    uint8_t *overlay =
        add_array(pass, "overlay", RM_UINT8,
                  RM_SHAPE(zbuffer->view.sensor.height, zbuffer->view.sensor.width, 3));
    if (overlay)
        rm_lidar_overlay(task, zbuffer, pass->photo, overlay_style(pass), overlay);
    return rm_ok(task);
}

static bool queue_point_outputs(struct camera_pass *pass) {
    size_t count = pass->zbuffer.points->layout.count;
    struct rm_point_outputs outputs = pass->painting;
    outputs.photo = pass->photo;
    outputs.uv = add_array(pass, "uv", RM_FLOAT32, RM_SHAPE(count, 2));
    outputs.visible = add_array(pass, "visible", RM_BOOL, RM_SHAPE(count));
    return rm_lidar_locate(&pass->job->task, &pass->zbuffer,
                           api_number(pass->job->params, "occlusion_margin"), outputs);
}

static bool attach_lists(struct camera_pass *pass, const struct rm_lidar_result *result) {
    for (int list = 0; list < LIDAR_LISTS; list++)
        if (result->lists[list])
            api_bundle_attach(&pass->job->task, &pass->job->result,
                              name_of(pass, lists[list].output),
                              (struct rm_array){lists[list].dtype, RM_SHAPE(result->filled_pixels),
                                                result->lists[list]});
    return rm_ok(&pass->job->task);
}

static bool report(struct camera_pass *pass, const struct rm_lidar_result *result) {
    struct api_job *job = pass->job;
    const struct lidar_named_camera *camera = pass->camera;
    lidar_explain(job, &pass->projection->sweeps, camera, result);
    if (pass->projection->cut_for_png && result->status_counts[LIDAR_TOO_FAR])
        api_warn(job, "a depth PNG holds up to 256 m, so %zu points beyond that were dropped",
                 result->status_counts[LIDAR_TOO_FAR]);
    json_t *counts = lidar_json_result(result);
    /* A camera put together from files is worth showing; one given whole is not. */
    bool from_files = pass->projection->rig && job->file_count > pass->projection->sweeps.count;
    if (from_files && json_object_set_new(counts, "camera", lidar_json_camera(&camera->mounted))) {
        json_decref(counts);
        counts = NULL;
    }
    json_t *summary = job->result.summary;
    int status = camera->name[0] ? json_object_set_new(json_object_get(summary, "cameras"),
                                                       camera->name, counts)
                                 : json_object_update_new(summary, counts);
    return !status || rm_fail(&job->task, RM_FULL, "the server is out of memory for a summary");
}

static bool find_photo(struct camera_pass *pass, size_t camera_count) {
    struct api_job *job = pass->job;
    const struct rm_sensor *camera = &pass->camera->mounted.camera;
    size_t index = lidar_find_photo(job, pass->camera->name, camera_count);
    if (index == job->file_count)
        return true;
    struct image *photo = &pass->projection->photos[index];
    if (!lidar_check_photo_size(&job->task, photo, camera))
        return false;
    if (pass->projection->needs_pixels && read_image_pixels(&job->task, photo))
        pass->photo = photo->pixels;
    if (photo->warning)
        api_warn(job, "%s", photo->warning);
    return rm_ok(&job->task);
}

static bool fill_zbuffer(struct camera_pass *pass, const struct rm_lidar_points *points,
                         const struct rm_lidar_camera *camera, unsigned wanted_lists) {
    struct api_job *job = pass->job;
    struct rm_depth_range depths = pass->projection->depths;
    if (pass->accumulation->points)
        rm_lidar_project_accumulated(&job->task, pass->accumulation, camera, depths, wanted_lists,
                                     &pass->zbuffer);
    else if (rm_lidar_project(&job->task, points, camera, depths, wanted_lists, &pass->zbuffer) &&
             api_boolean(job->params, "occlusion"))
        rm_lidar_occlude(&job->task, &pass->zbuffer, max_gap(job),
                         api_number(job->params, "occlusion_margin"));
    return rm_ok(&job->task);
}

static bool wants_any(const struct api_job *job, const char *const *outputs) {
    while (*outputs && !api_wants(job, *outputs))
        outputs++;
    return *outputs;
}

/* A lens wider than 180 degrees sees behind itself, in all outputs but those that show z. */
static bool take_turn(struct camera_pass *pass, const struct rm_lidar_points *points) {
    struct api_job *job = pass->job;
    unsigned wanted = 0;
    for (int list = 0; list < LIDAR_LISTS; list++)
        wanted |= (unsigned)api_wants(job, lists[list].output) << list;
    struct rm_lidar_camera given = pass->camera->mounted,
                           ranging = lidar_seeing_behind(pass->camera);
    bool loses_rear =
        ranging.camera.measures_range != given.camera.measures_range &&
        wants_any(job, API_CHOICES("depth", "pixel_depth", "dense_depth", "distance"));
    if (loses_rear && wants_any(job, API_CHOICES("uv", "visible", "colors", "painted")) &&
        !(fill_zbuffer(pass, points, &ranging, 0) && queue_point_outputs(pass)))
        return false;
    struct rm_lidar_result result;
    if (!fill_zbuffer(pass, points, loses_rear ? &given : &ranging, wanted) ||
        !queue_images(pass) || (!loses_rear && !queue_point_outputs(pass)) ||
        !rm_lidar_collect(&job->task, &pass->zbuffer, &result))
        return false;
    if (loses_rear && result.status_counts[LIDAR_TOO_NEAR])
        api_warn(job,
                 "the lens%s%s is wider than 180 degrees, but its depth is z, so the images and "
                 "counts lack what lies past 90 degrees; set depth_measure to range to have that, "
                 "or to z if it is not wanted",
                 pass->camera->name[0] ? " of " : "", pass->camera->name);
    return attach_lists(pass, &result) && report(pass, &result);
}

static bool add_intensities(struct api_job *job, const struct lidar_sweeps *sweeps) {
    if (!api_wants(job, "fields") || sweeps->items->cloud.record.intensity == RM_NO_FIELD)
        return true;
    float *to =
        api_add_array(job, CLOUD_FIELD_PREFIX "intensity", RM_FLOAT32, RM_SHAPE(sweeps->points));
    for (size_t sweep = 0; to && sweep < sweeps->count; sweep++) {
        const struct rm_cloud *cloud = &sweeps->items[sweep].cloud;
        for (size_t i = 0; i < cloud->count; i++)
            *to++ = rm_cloud_value(cloud, i, cloud->record.intensity);
    }
    return rm_ok(&job->task);
}

static bool add_cloud_outputs(struct api_job *job, const struct rm_lidar_points *points,
                              const struct rm_lidar_colors *colors) {
    struct rm_task *task = &job->task;
    size_t count = points->layout.count;
    struct rm_array vertices;
    if (colors)
        rm_read(task, colors->colors, 0,
                api_add_device_array(job, "colors", RM_UINT8, RM_SHAPE(count, 3)), count * 3);
    if (api_wants(job, "vertices") && rm_lidar_vertices(task, points, &vertices))
        api_bundle_attach(task, &job->result, "vertices", vertices);
    return rm_finish(task);
}

bool lidar_run_projection(struct api_job *job, const struct projection *projection,
                          const struct lidar_rig *rig) {
    struct rm_task *task = &job->task;
    struct rm_lidar_points points;
    struct rm_lidar_accumulation accumulation;
    struct rm_lidar_colors palette, *colors = api_wants(job, "colors") ? &palette : NULL;
    if (!rm_lidar_upload(task, projection->sweeps.items, projection->sweeps.count, &points) ||
        !lidar_accumulate(job, &projection->sweeps, &points, &accumulation) ||
        (colors && !rm_lidar_colors_start(task, &points, colors)) ||
        (rig->cameras[0].name[0] && !api_report(job, "cameras", json_object())))
        return false;
    struct rm_buffer *sources =
        projection->paint.arrays ? rm_lidar_paint_start(task, &points) : NULL;
    const struct rm_buffer *mark = task->scratch;
    for (size_t i = 0; i < rig->count; i++) {
        struct camera_pass pass = {.job = job,
                                   .projection = projection,
                                   .accumulation = &accumulation,
                                   .painting = {.colors = colors, .paint_sources = sources},
                                   .camera = &rig->cameras[i]};
        if ((i && !rm_checkpoint(task, (double)i / (double)rig->count)) ||
            !find_photo(&pass, rig->count) ||
            !lidar_aim_paint(job, &projection->paint, pass.camera, rig->count, &pass.painting) ||
            !take_turn(&pass, &points))
            return false;
        rm_scratch_release(task, mark);
    }
    return add_cloud_outputs(job, &points, colors) && add_intensities(job, &projection->sweeps) &&
           (!sources || lidar_add_painted(job, &projection->paint, sources, points.layout.count));
}
