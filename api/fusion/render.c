#include "api/fusion/binding.h"

#include "compute/fusion/model_view.h"
#include "compute/fusion/view.h"

/* In the order of enum fusion_layer. */
static const struct api_output outputs[] = {
    {"depth", true, "float32 [h, w], in metres; 0 where there is no surface."},
    {"vertex", true, "[h, w, 3], in the world's frame, as the mesh's; NaN where absent."},
    {"normal", true, "float32 [h, w, 3], in the world's frame; NaN where absent."},
    {"color", true, "uint8 [h, w, 3]; left out by default if no frame had a picture."},
    {"shaded", false, "A picture of the surface under a lamp. The default for a PNG."},
    {"depth_map", false, "A picture of depth, from yellow at min_depth to violet at max_depth."},
    {"normal_map", false, "A picture of the world's normals: x red, y green, z blue."},
    {"tracking", false,
     "A picture of how the last frame matches the model: grey matched, black no input, red "
     "outside, green no model, blue too far, yellow wrong normal."},
    {0}};

static bool decode(struct api_job *job) {
    if (job->format == API_PNG && !job->outputs_given)
        job->outputs[0] = outputs[FUSION_SHADED].name;
    return fusion_apply_calibration(job);
}

static struct api_cost cost(const struct api_job *job) {
    const json_t *camera = json_object_get(job->params, "camera");
    double pixels = api_number(camera, "width") * api_number(camera, "height");
    double result = pixels * 12 * (double)job->output_count;
    return (struct api_cost){.device_bytes = 16 * pixels + result, .result_bytes = result};
}

static bool read_view(struct api_job *job, struct rm_map_view *view) {
    const struct rm_scene *scene = fusion_scene(job);
    const struct rm_depth_settings *depth = &scene->settings.depth;
    const json_t *params = job->params, *pose = json_object_get(params, "world_from_camera");
    struct rm_sensor camera = depth->camera;
    const size_t sides[2] = {camera.height, camera.width};
    if (api_has(params, "camera") &&
        !fusion_read_camera(&job->task, json_object_get(params, "camera"), sides, &camera))
        return false;
    *view = (struct rm_map_view){
        .camera = camera,
        .world_from_camera = pose ? api_matrix(pose) : rm_scene_pose(scene),
        .min_depth =
            api_has(params, "min_depth") ? api_number(params, "min_depth") : depth->min_depth,
        .max_depth =
            api_has(params, "max_depth") ? api_number(params, "max_depth") : depth->max_depth,
        .smooth = true,
        .sliced = true};
    if (view->min_depth >= view->max_depth)
        return rm_fail_param(&job->task, "min_depth",
                             "min_depth (%g m) must be under max_depth (%g m)", view->min_depth,
                             view->max_depth);
    api_report(job, "camera", api_json_camera(&camera));
    api_report(job, "world_from_camera", api_json_matrix(&view->world_from_camera, 4));
    return fusion_check_sight(&job->task, &camera, view->max_depth, scene->settings.voxel_size);
}

static void add_output(struct api_job *job, const struct rm_map *map,
                       const struct rm_map_view *view, size_t output) {
    struct rm_task *task = &job->task;
    const struct rm_scene *scene = fusion_scene(job);
    if (output == FUSION_COLOR && !rm_map_colors(map)) {
        if (!job->outputs_given)
            return;
        api_warn(job, "the color is grey: no frame came with a color part");
    }
    struct rm_array image;
    if (output == FUSION_DEPTH)
        fusion_add_depth_image(job, "depth", view);
    else if (output < FUSION_LAYERS ? rm_map_view_fetch(task, map, view, output, &image)
                                    : rm_tracking_picture(task, scene, map, &image))
        api_bundle_attach(task, &job->result, outputs[output].name, image);
}

static bool run(struct api_job *job) {
    const struct rm_scene *scene = fusion_scene(job);
    const struct rm_map *map = fusion_map(job);
    struct rm_map_view view;
    size_t hits;
    if (!map || !read_view(job, &view) || !rm_map_view_cast(&job->task, map, &view))
        return false;
    for (size_t i = 0; i < job->output_count && rm_ok(&job->task); i++)
        add_output(job, map, &view, fusion_output_number(job, i));
    if (!rm_map_view_count_hits(&job->task, &view, &hits))
        return false;
    api_report(job, "frames", json_integer((json_int_t)scene->history.frame_count));
    api_report(job, "surface_pixels", json_integer((json_int_t)hits));
    if (!map->surface.count)
        api_warn(job, "the view is empty: no depth has been fused");
    else if (!hits)
        api_warn(job,
                 "the view is empty: no surface faces the camera between min_depth and max_depth, "
                 "%g to %g m; check that world_from_camera has z forward",
                 view.min_depth, view.max_depth);
    return rm_ok(&job->task);
}

const struct api_operation fusion_render = {
    .id = "render_scene",
    .method = "POST",
    .path = "/v1/scenes/{name}/render",
    .help = "Renders the scene as a camera sees it.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"world_from_camera", API_POSE, "m", .inverse = "camera_from_world",
             .help = "The camera's pose. The default is the last known pose."},
            {"camera", API_OBJECT, .fields = api_camera_fields,
             .help = "The camera to render with. It and its image size default to the scene's."},
            {.type = API_INCLUDE, .fields = calibration_params},
            {"min_depth", API_NUMBER, "m", .min = 0, .max = 1e4,
             .help = "The nearest depth to render. The default is the scene's min_depth."},
            {"max_depth", API_NUMBER, "m", .min = 1e-3, .max = 1e4,
             .help = "The farthest depth to render. The default is the scene's max_depth."},
            {0}},
    .inputs = (const struct api_input[]){API_CALIBRATION_INPUT, {0}},
    .outputs = outputs,
    .formats = API_IMAGE_FORMATS | API_PLY,
    .decode = decode,
    .cost = cost,
    .run = run,
};
