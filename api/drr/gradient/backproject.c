#include "api/drr/gradient/gradient.h"

#include "api/formats/registry.h"
#include "compute/gradient/backproject.h"

static struct api_cost cost(const struct api_job *job) {
    const struct drr_projections *request = job->decoded;
    struct rm_shape shape = rm_volume_shape(job->state);
    double voxels = (double)rm_shape_count(&shape);
    double pixels = (double)(request->settings.width * request->settings.height);
    double at_once =
        fmax(fmin(pixels * (double)request->count, RM_BACKPROJECT_PASS_PIXELS), pixels);
    size_t copies = rm_backproject_copies(rm_task_device(&job->task), job->state);
    double sums = (double)(copies * rm_volume_elements(job->state));
    return (struct api_cost){.device_bytes = 4 * (voxels + sums + at_once),
                             .result_bytes = 4 * voxels};
}

static bool run(struct api_job *job) {
    const struct drr_projections *request = job->decoded;
    struct rm_task *task = &job->task;
    void *output = api_add_device_array(job, "volume", RM_FLOAT32, rm_volume_shape(job->state));
    if (!drr_read_projection_views(job))
        return false;
    struct rm_buffer *sums =
        rm_backproject(task, job->state, &request->settings,
                       &(struct rm_backprojection){request->views, request->count, request->images,
                                                   request->hits});
    /* What the chain rule needs, to go on from mu to HU. */
    struct drr_exposure exposure = rm_drr_exposure(rm_task_device(task), job->state,
                                                   &request->settings, &(struct rm_drr_batch){0});
    api_report(job, "mu_per_hu", json_real(exposure.mu_per_hu));
    api_report(job, "least_hu",
               json_real(fmax(request->settings.attenuation.threshold_hu, -exposure.offset_hu)));
    return rm_read(task, sums, 0, output, rm_buffer_size(sums)) && rm_finish(task) &&
           drr_summarise_projections(job);
}

const struct api_operation drr_backproject = {
    .id = "backproject",
    .method = "POST",
    .path = "/v1/volumes/{name}/backproject",
    .help = "Back-project images along their rays. This is the transpose of a render's attenuation "
            "with respect to mu. It uses the volume's grid, and not its values.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params =
        (const struct api_param[]){
            {"quantity", API_STRING, .fallback = "\"attenuation\"",
             .choices = API_CHOICES("attenuation"),
             .help = "Accepted so that you can send a render's parameters unchanged. On this "
                     "route, `mu_water`, `mu_air` and `threshold` affect only the summary."},
            {.type = API_INCLUDE, .fields = drr_projection_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {"image", .required = true, .repeated = true, .kind = FILE_IMAGE,
             .help = "The images to back-project: one array of [views, height, width], or a file "
                     "for each view."},
            API_CALIBRATION_INPUT,
            {0},
        },
    .in_place = "image",
    .outputs =
        (const struct api_output[]){
            {"volume", true,
             "float32 [z, y, x]: the sum of each pixel times its ray's millimetres in the voxel."},
            {0},
        },
    .formats = API_ARRAY_FORMATS,
    .decode = drr_decode_projections,
    .cost = cost,
    .run = run,
    .known_answers = API_KNOWN_ANSWERS(&gradient_known_answer),
};
