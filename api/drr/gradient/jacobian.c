/* A render's derivatives for a motion of the volume, pixel by pixel. */
#include "api/drr/gradient/gradient.h"

static const char *const outputs[] = {
    [GRADIENT_JACOBIAN] = "jacobian", [GRADIENT_WITH_IMAGE] = "image_and_jacobian"};

static size_t planes_wanted(const struct api_job *job) {
    size_t planes = 0;
    for (size_t form = 0; form < RM_COUNT(outputs); form++)
        planes += api_wants(job, outputs[form]) ? GRADIENT_PLANE_COUNT(form) : 0;
    return planes;
}

bool drr_check_differentiable(struct api_job *job) {
    static const char *const names[] = {"spectrum", "photons", "materials",
                                        "meshes",   "blur",    "scatter"};
    for (size_t i = 0; i < RM_COUNT(names); i++)
        if (api_has(job->params, names[i]))
            return rm_fail_param(&job->task, names[i],
                                 "gradients and back-projection are those of the CT alone, at one "
                                 "energy and with an ideal detector: leave out %s",
                                 names[i]);
    return !api_is(job->params, "quantity", "mip") ||
           rm_fail_param(&job->task, "quantity",
                         "mip has no gradients: ask for attenuation or transmission");
}

bool drr_check_jacobians(struct api_job *job) {
    if (!planes_wanted(job))
        return true;
    if (job->format == API_PNG || job->format == API_TIFF)
        return rm_fail_param(
            &job->task, "format",
            "a PNG or TIFF holds one image, and a Jacobian has six: use safetensors or npy");
    return drr_check_differentiable(job);
}

struct rm_twist drr_unit_twist(const json_t *params, int motion) {
    struct rm_mat4 identity = rm_mat4_identity();
    struct rm_vec3 axis = drr_frame_point(params, rm_mat4_column(&identity, motion % 3));
    return motion < 3 ? (struct rm_twist){.linear = axis}
                      : (struct rm_twist){.angular = rm_vec3_scale(axis, rm_radians(1))};
}

size_t drr_derivative_slice(const struct api_job *job, const struct rm_drr_settings *settings) {
    const struct rm_device_info *device = rm_task_device(&job->task);
    return rm_drr_batch_size(device, job->state, settings,
                             RM_DERIVATIVE_RAY_COST * settings->width * settings->height,
                             rm_drr_most_slice_rays(device));
}

struct api_cost drr_jacobians_cost(const struct api_job *job,
                                   const struct rm_drr_settings *settings) {
    size_t views = drr_view_count(job->params);
    double bytes =
        (double)(planes_wanted(job) * settings->width * settings->height * sizeof(float));
    return (struct api_cost){.device_bytes =
                                 bytes * (double)RM_MIN(views, drr_derivative_slice(job, settings)),
                             .result_bytes = bytes * (double)views};
}

struct plan {
    const struct rm_drr_settings *settings;
    const struct rm_view *views;
    struct rm_twist *twists; /* for a slice's views */
    uint32_t *hits;
    enum gradient_planes form;
    float *planes;
};

static bool differentiate_slice(struct rm_task *task, const void *state, size_t first, size_t count,
                                void *context) {
    const struct plan *plan = context;
    struct rm_mark mark = rm_mark_of(task);
    struct rm_derivative_batch batch = {plan->views + first, count, plan->hits + first};
    struct rm_buffer *planes =
        rm_drr_jacobian(task, state, plan->settings, &batch, plan->twists, plan->form);
    size_t floats_a_view = rm_buffer_size(planes) / sizeof(float) / count;
    rm_read(task, planes, 0, plan->planes + first * floats_a_view, rm_buffer_size(planes));
    return rm_release_since(task, mark);
}

const uint32_t *drr_add_jacobians(struct api_job *job, const struct rm_drr_settings *settings,
                                  const struct rm_view *views) {
    if (!planes_wanted(job))
        return NULL;
    size_t count = drr_view_count(job->params);
    size_t slice = RM_MIN(drr_derivative_slice(job, settings), count);
    struct plan plan = {.settings = settings,
                        .views = views,
                        .twists =
                            rm_alloc(&job->task, slice * GRADIENT_MOTIONS, sizeof *plan.twists),
                        .hits = rm_alloc(&job->task, count, sizeof *plan.hits)};
    for (size_t i = 0; plan.twists && i < slice * GRADIENT_MOTIONS; i++)
        plan.twists[i] = i < GRADIENT_MOTIONS ? drr_unit_twist(job->params, (int)i)
                                              : plan.twists[i - GRADIENT_MOTIONS];
    for (size_t form = 0; form < RM_COUNT(outputs); form++) {
        if (!api_wants(job, outputs[form]))
            continue;
        plan.form = form;
        plan.planes = api_add_device_array(
            job, outputs[form], RM_FLOAT32,
            RM_SHAPE(count, GRADIENT_PLANE_COUNT(form), settings->height, settings->width));
        if (!plan.planes || !api_run_slices(job, count, slice, differentiate_slice, &plan))
            return NULL;
    }
    return plan.hits;
}
