/* Requests that bring an image for each view. */
#include "api/drr/gradient/gradient.h"

#include "api/formats/array/npy.h"
#include "api/formats/bytes/splices.h"
#include "api/formats/registry.h"

#include <string.h>

const struct api_param drr_projection_params[] = {
    {"width", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "If you give it, the images must have this width."},
    {"height", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "If you give it, the images must have this height."},
    {.type = API_INCLUDE, .fields = drr_views_params},
    {.type = API_INCLUDE, .fields = drr_beam_params},
    {.type = API_INCLUDE, .fields = drr_frame_params},
    {.type = API_INCLUDE, .fields = calibration_params},
    {0},
};

bool drr_take_in_place(struct api_job *job, struct rm_array *array) {
    const char *name = job->operation->in_place;
    bool is_alone = api_file_count(job, name) == 1;
    for (struct api_file *file = job->files; file < job->files + job->file_count; file++) {
        if (strcmp(file->name, name) != 0)
            continue;
        bool is_array =
            is_alone &&
            (file->lent.size ? npy_view(file->bytes, file->lent, array)
                             : npy_detect(file->bytes) && npy_read(&job->task, file->bytes, array));
        if (is_array && array->dtype == RM_FLOAT32 && array->shape.rank == 3)
            return true;
        struct api_splice rest = {file->bytes.size, file->lent};
        api_splice_in(&job->task, (struct api_splices){&rest, file->lent.size > 0}, 0,
                      &file->bytes);
        file->lent.size = 0;
    }
    return false;
}

static bool check_fit(struct api_job *job, const struct rm_shape *stack) {
    static const char *const sides[] = {"height", "width"};
    size_t views = drr_view_count(job->params);
    if (stack->size[0] != views)
        return rm_fail_param(&job->task, "image",
                             "the images do not fit the views: there are %zu images of %zu x %zu "
                             "pixels and %zu views; give one for each, as [views, height, width]",
                             stack->size[0], stack->size[2], stack->size[1], views);
    for (size_t i = 0; i < RM_COUNT(sides); i++) {
        size_t side = stack->size[1 + i], stated = (size_t)api_integer(job->params, sides[i]);
        if (stated && stated != side)
            return rm_fail_param(
                &job->task, "image",
                "the images do not fit the views: their %s is %zu pixels, and that "
                "of the request or its calibration is %zu",
                sides[i], side, stated);
        if (side < 1 || side > API_MAX_IMAGE_SIDE)
            return rm_fail_param(&job->task, "image",
                                 "the images' %s is %zu pixels, outside 1 to %d", sides[i], side,
                                 API_MAX_IMAGE_SIDE);
    }
    return true;
}

/* Sizes are checked before any pixel is decoded. */
static bool read_stack(struct api_job *job, struct rm_array *stack) {
    struct rm_task *task = &job->task;
    size_t files = api_file_count(job, "image");
    struct image *images = rm_alloc(task, files, sizeof *images);
    *stack = (struct rm_array){.dtype = RM_FLOAT32, .shape = RM_SHAPE(0, 0, 0)};
    for (size_t i = 0; i < files; i++) {
        if (!images || !read_image_header(task, api_file(job, "image", i)->bytes, "the image",
                                          IMAGE_GREY, &images[i]))
            return false;
        if (images[i].width != images->width || images[i].height != images->height)
            return rm_fail_param(
                task, "image",
                "the images must be of one size: one is %zu x %zu pixels, and another %zu x %zu",
                images->width, images->height, images[i].width, images[i].height);
        stack->shape =
            RM_SHAPE(stack->shape.size[0] + images[i].count, images->height, images->width);
    }
    char *next = stack->data =
        check_fit(job, &stack->shape) ? rm_alloc(task, rm_array_bytes(stack), 1) : NULL;
    for (size_t i = 0; next && i < files && read_image_pixels(task, &images[i]); i++) {
        size_t bytes = images[i].count * images->height * images->width * sizeof(float);
        memcpy(next, images[i].pixels, bytes);
        next += bytes;
        image_release(task, &images[i]);
    }
    return rm_ok(task);
}

bool drr_decode_projections(struct api_job *job) {
    struct drr_projections *request = job->decoded =
        rm_alloc_zeroed(&job->task, 1, sizeof *request);
    struct rm_array stack;
    if (!request || !drr_check_views(job) || !drr_check_differentiable(job) ||
        !drr_apply_calibration(job) ||
        !(drr_take_in_place(job, &stack) ? check_fit(job, &stack.shape) : read_stack(job, &stack)))
        return false;
    request->count = stack.shape.size[0];
    request->images = stack.data;
    request->settings = (struct rm_drr_settings){
        .width = stack.shape.size[2],
        .height = stack.shape.size[1],
        .quantity =
            api_is(job->params, "quantity", "attenuation") ? DRR_ATTENUATION : DRR_TRANSMISSION};
    return drr_read_beam(job, &request->settings);
}

bool drr_read_projection_views(struct api_job *job) {
    struct drr_projections *request = job->decoded;
    request->views = rm_alloc(&job->task, request->count, sizeof *request->views);
    request->hits = rm_alloc(&job->task, request->count, sizeof *request->hits);
    for (size_t i = 0; i < request->count && rm_ok(&job->task); i++)
        drr_read_view(job, i, request->settings.width, request->settings.height,
                      &request->views[i]);
    return rm_ok(&job->task);
}

bool drr_summarise_projections(struct api_job *job) {
    const struct drr_projections *request = job->decoded;
    size_t blank = 0, first_blank = 0;
    for (size_t i = 0; i < request->count; i++)
        if (!request->hits[i] && !blank++)
            first_blank = i;
    if (blank)
        api_warn(job,
                 "no ray meets the volume in %zu of %zu views, first in view %zu: a render of it "
                 "says why",
                 blank, request->count, first_blank);
    return api_report(job, "frame", json_string(drr_frame_name(job->params))) &&
           api_report(job, "method", json_string(api_string(job->params, "method")));
}
