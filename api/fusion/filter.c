#include "api/fusion/binding.h"

#include "compute/fusion/view.h"

static bool decode(struct api_job *job) {
    struct fusion_lone_frame *frame = job->decoded = rm_alloc(&job->task, 1, sizeof *frame);
    return frame && fusion_apply_calibration(job) && fusion_decode_lone_frame(job, "depth", frame);
}

static struct api_cost cost(const struct api_job *job) {
    const struct fusion_lone_frame *frame = job->decoded;
    double pixels = (double)rm_shape_count(&frame->image.shape);
    return (struct api_cost){.device_bytes = 76 * pixels, .result_bytes = 38 * pixels};
}

static void add_level(struct api_job *job, const struct rm_surfels *level, int number) {
    struct rm_task *task = &job->task;
    struct rm_map_view view = {
        .camera = level->camera, .world_from_camera = rm_mat4_identity(), .surfels = level->pixels};
    for (size_t i = 0; i < job->output_count && rm_ok(task); i++) {
        const char *name = rm_format(task, "level%d/%s", number, job->outputs[i]);
        enum fusion_layer layer = fusion_output_number(job, i);
        struct rm_array image;
        if (layer == FUSION_DEPTH)
            fusion_add_depth_image(job, name, &view);
        else if (rm_map_view_fetch(task, NULL, &view, layer, &image))
            api_bundle_attach(task, &job->result, name, image);
    }
}

static bool run(struct api_job *job) {
    const struct fusion_lone_frame *sent = job->decoded;
    struct rm_depth_frame frame;
    if (!rm_depth_filter(&job->task, &sent->settings, &sent->image, &frame))
        return false;
    bool holds_one = job->format != API_SAFETENSORS;
    json_t *cameras = json_array();
    for (int i = 0; i < sent->settings.levels; i++) {
        if (i == 0 || !holds_one)
            add_level(job, &frame.levels[i], i);
        if (json_array_append_new(cameras, api_json_camera(&frame.levels[i].camera)))
            rm_fail(&job->task, RM_FULL, "the server is out of memory");
    }
    if (!api_report(job, "levels", cameras) || !rm_depth_read_report(&job->task, &frame))
        return false;
    fusion_warn_of_readings(job, &sent->settings, "the frame", frame.valid_pixels,
                            frame.out_of_range_pixels);
    return api_report(job, "valid_pixels", json_integer(frame.valid_pixels));
}

const struct api_operation fusion_filter = {
    .id = "filter_depth",
    .method = "POST",
    .path = "/v1/depth/filter",
    .help = "Filters a depth frame as the tracker does, and returns a pyramid of depth, vertex and "
            "normal images.",
    .access = API_STATELESS,
    .params = (const struct api_param[]){{.type = API_INCLUDE, .fields = fusion_depth_params},
                                         {.type = API_INCLUDE, .fields = calibration_params},
                                         {0}},
    .inputs = (const struct api_input[]){{"depth", .required = true, .kind = FILE_IMAGE,
                                          .help = "One depth frame."},
                                         API_CALIBRATION_INPUT,
                                         {0}},
    .outputs =
        (const struct api_output[]){
            {"depth", true, "float32 [h, w] for each level, in metres; 0 where absent."},
            {"vertex", true, "float32 [h, w, 3], in the camera's frame; NaN where absent."},
            {"normal", true, "float32 [h, w, 3], towards the camera; NaN where absent."},
            {0}},
    .formats = API_IMAGE_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
};
