/* The gradient of a caller's loss by each view's pose and K, from its gradient by the pixels. */
#include "api/drr/gradient/gradient.h"

#include "api/formats/registry.h"

struct plan {
    const struct drr_projections *request;
    struct rm_view_gradient *gradients;
};

static const json_t *view_at(const struct api_job *job, size_t index) {
    return json_array_get(json_object_get(job->params, "views"), index);
}

/* The first view that is not given by K, or the number of views. */
static size_t first_without_K(const struct api_job *job) {
    size_t index = 0;
    while (api_has(view_at(job, index), "K"))
        index++;
    return index;
}

static bool decode(struct api_job *job) {
    if (!drr_decode_projections(job))
        return false;
    size_t index = first_without_K(job);
    return !job->outputs_given || !api_wants(job, "K") || index == drr_view_count(job->params) ||
           rm_fail_param(
               &job->task, "outputs",
               "the output 'K' needs views with K and camera_from_world, and view %zu has none",
               index);
}

static struct api_cost cost(const struct api_job *job) {
    const struct drr_projections *request = job->decoded;
    size_t views = RM_MIN(request->count, drr_derivative_slice(job, &request->settings));
    return (struct api_cost){
        .device_bytes = 5.0 * (double)(views * request->settings.width * request->settings.height)};
}

static bool weigh_slice(struct rm_task *task, const void *state, size_t first, size_t count,
                        void *context) {
    const struct plan *plan = context;
    const struct drr_projections *request = plan->request;
    struct rm_mark mark = rm_mark_of(task);
    struct rm_derivative_batch batch = {request->views + first, count, request->hits + first};
    size_t pixels = request->settings.width * request->settings.height;
    rm_drr_view_gradients(task, state, &request->settings, &batch, request->images + first * pixels,
                          plan->gradients + first);
    return rm_release_since(task, mark);
}

static void add_poses(struct api_job *job, const struct plan *plan) {
    size_t count = plan->request->count;
    double *pose = api_add_array(job, "pose", RM_FLOAT64, RM_SHAPE(count, GRADIENT_MOTIONS));
    for (size_t i = 0; pose && i < count; i++)
        for (int motion = 0; motion < GRADIENT_MOTIONS; motion++)
            *pose++ = rm_gradient_by_twist(&plan->gradients[i], job->state,
                                           drr_unit_twist(job->params, motion));
}

/* The last row of K is fixed, so its gradient is 0. */
static void add_intrinsics(struct api_job *job, const struct plan *plan) {
    size_t count = plan->request->count;
    double *K = api_add_array(job, "K", RM_FLOAT64, RM_SHAPE(count, 3, 3));
    for (size_t i = 0; K && i < count; i++)
        for (int entry = 0; entry < 9; entry++) {
            struct rm_mat4 change = drr_view_by_K(job->params, view_at(job, i), entry);
            *K++ = entry < 6
                       ? rm_gradient_by_view(&plan->gradients[i], &plan->request->views[i], &change)
                       : 0;
        }
}

static bool run(struct api_job *job) {
    const struct drr_projections *request = job->decoded;
    struct plan plan = {request, rm_alloc(&job->task, request->count, sizeof *plan.gradients)};
    if (!drr_read_projection_views(job) ||
        !api_run_slices(job, request->count, drr_derivative_slice(job, &request->settings),
                        weigh_slice, &plan))
        return false;
    for (size_t i = 0; i < request->count; i++)
        if (!isfinite(plan.gradients[i].by_field.m[0][0]))
            return rm_fail_param(&job->task, "image",
                                 "image %zu holds NaN, or infinite or huge values", i);
    if (api_wants(job, "pose"))
        add_poses(job, &plan);
    if (api_wants(job, "K") && first_without_K(job) == request->count)
        add_intrinsics(job, &plan);
    return drr_summarise_projections(job);
}

const struct api_operation drr_gradient = {
    .id = "drr_gradient",
    .method = "POST",
    .path = "/v1/volumes/{name}/gradient",
    .help = "Turn a loss's gradient with respect to the pixels into its gradient with respect to "
            "each view's pose and K.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params =
        (const struct api_param[]){
            {"quantity", API_STRING, .fallback = "\"transmission\"",
             .choices = API_CHOICES("transmission", "attenuation"),
             .help = "The `quantity` with which the loss's images were rendered."},
            {.type = API_INCLUDE, .fields = drr_projection_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {"image", .required = true, .repeated = true, .kind = FILE_IMAGE,
             .help = "The gradient of your loss with respect to each pixel: one array of [views, "
                     "height, width], or a file for each view."},
            API_CALIBRATION_INPUT,
            {0},
        },
    .in_place = "image",
    .outputs =
        (const struct api_output[]){
            {"pose", true,
             "float64 [views, 6]: by a motion of the volume, as the render's jacobian has it."},
            {"K", true, "float64 [views, 3, 3]: by the entries of K, if every view has one."},
            {0},
        },
    .formats = API_ARRAY_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
    .known_answers = API_KNOWN_ANSWERS(&gradient_known_answer),
};
