#include "api/core/encode.h"

#include "api/core/pack.h"
#include "api/core/registry.h"
#include "api/core/text.h"
#include "api/formats/array/npy.h"
#include "api/formats/array/safetensors.h"
#include "api/formats/cloud/write/write.h"
#include "api/formats/image/png.h"
#include "api/formats/image/tiff.h"
#include "compute/picture/tone.h"

#include <string.h>

static json_t *scaling_of(const struct rm_image_sink *sink) {
    return json_pack("{s:f, s:f, s:i}", "scale", sink->scale != 0 ? sink->scale : 1, "offset",
                     sink->offset, "nodata", RM_UINT16_NODATA);
}

static bool report_scaling(struct api_job *job) {
    json_t *by_name = NULL, *first = NULL;
    for (const struct api_image *image = job->images; image; image = image->next) {
        if (image->sink.dtype != RM_UINT16)
            continue;
        if (!by_name && !api_report(job, "scaling", by_name = json_object()))
            return false;
        if (json_object_set_new(by_name, image->name, first = scaling_of(&image->sink)))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for a scale");
    }
    return !first || !json_object_update(job->result.summary, first) ||
           rm_fail(&job->task, RM_FULL, "the server is out of memory for a scale");
}

static bool complete_summary(struct api_job *job) {
    /* An export is the saved state and nothing more, so that it imports as the same bytes. */
    if (job->operation->access == API_EXPORT)
        return true;
    return (api_has(job->result.summary, "warnings") ||
            api_report(job, "warnings", json_array())) &&
           report_scaling(job);
}

static bool belongs_to(const struct api_array *array, const char *output) {
    const char *slash = strrchr(array->name, '/');
    return !strcmp(slash ? slash + 1 : array->name, output);
}

/* The one array that npy and PNG hold. */
static const struct api_array *first_output(struct api_job *job, const char *container) {
    const char *output = job->output_count ? job->outputs[0] : "";
    const struct api_array *found = NULL;
    for (size_t i = 0; i < job->result.count; i++) {
        const struct api_array *array = &job->result.arrays[i];
        if (!belongs_to(array, output))
            continue;
        if (found) {
            rm_fail_param(&job->task, "format",
                          "%s holds one array, and the result has '%s' and '%s'; use safetensors",
                          container, found->name, array->name);
            return NULL;
        }
        found = array;
    }
    if (!found)
        rm_fail_param(&job->task, "outputs", "the result has no array '%s' to put in %s", output,
                      container);
    return found;
}

static struct rm_array without_leading_ones(struct rm_array array, int least_rank) {
    struct rm_shape *shape = &array.shape;
    while (shape->rank > least_rank && shape->size[0] == 1)
        memmove(shape->size, shape->size + 1, (size_t)--shape->rank * sizeof *shape->size);
    return array;
}

/* The finite values from black to white; the others are black. */
static bool stretch_to_grey(struct rm_task *task, struct rm_array *image) {
    size_t count = rm_shape_count(&image->shape);
    const float *values = rm_array_floats(task, image);
    uint8_t *grey = rm_alloc(task, count, 1);
    if (!grey)
        return false;
    *image = (struct rm_array){RM_UINT8, image->shape, grey};
    rm_tone_apply(rm_tone_full_range(values, count), values, image);
    return true;
}

static bool encode_png(struct api_job *job) {
    const struct api_array *found = first_output(job, "a PNG");
    if (!found)
        return false;
    struct rm_array image = without_leading_ones(found->values, 3);
    bool as_it_is = image.dtype == RM_UINT8 || image.dtype == RM_UINT16;
    /* In an image that `dtype` converted, [n, h, 3] is n views 3 pixels wide, not colour. */
    bool narrowed = json_object_get(json_object_get(job->result.summary, "scaling"), found->name);
    bool colour = as_it_is && !narrowed && image.shape.rank == 3 &&
                  (image.shape.size[2] == 3 || image.shape.size[2] == 4);
    if (!colour)
        image = without_leading_ones(image, 2);
    if (!colour && image.shape.rank != 2)
        return rm_fail_param(&job->task, "format",
                             "a PNG holds one image, and '%s' is %s; ask for one image, or use "
                             "safetensors or npy",
                             found->name, rm_shape_text(&job->task, &found->values.shape));
    struct rm_bytes summary = job->operation->prefers_json
                                  ? api_json_bytes(&job->task, job->result.summary)
                                  : (struct rm_bytes){0};
    return (as_it_is || stretch_to_grey(&job->task, &image)) &&
           png_write(&job->task, &image, (const char *)summary.data, &job->body);
}

static bool add_band(struct rm_task *task, const struct api_array *array,
                     struct api_bundle *bands) {
    struct rm_array band = without_leading_ones(array->values, 2);
    const size_t *size = bands->count ? bands->arrays[0].values.shape.size : band.shape.size;
    if (band.shape.rank != 2 || band.shape.size[0] != size[0] || band.shape.size[1] != size[1] ||
        !rm_shape_count(&band.shape))
        return rm_fail_param(task, "format",
                             "a TIFF holds one image an output, all of one size, and '%s' is %s; "
                             "use safetensors",
                             array->name, rm_shape_text(task, &array->values.shape));
    return api_bundle_attach(task, bands, array->name, band);
}

static bool encode_tiff(struct api_job *job) {
    struct api_bundle bands = {0};
    for (size_t output = 0; output < job->output_count; output++)
        for (size_t i = 0; i < job->result.count; i++)
            if (belongs_to(&job->result.arrays[i], job->outputs[output]) &&
                !add_band(&job->task, &job->result.arrays[i], &bands))
                return false;
    return bands.count ? tiff_write(&job->task, bands.arrays, bands.count, &job->body)
                       : rm_fail_param(&job->task, "outputs", "the result has no image for a TIFF");
}

static bool encode_npy(struct api_job *job) {
    const struct api_array *found = first_output(job, "an npy file");
    return found && npy_write(&job->task, &found->values, &job->body);
}

static bool encode_json(struct api_job *job) {
    struct rm_bytes text = api_json_bytes(&job->task, job->result.summary);
    return api_pieces_add(&job->task, &job->body, text.data, text.size);
}

static bool encode_shared(struct api_job *job, bool packed) {
    switch (job->format) {
    case API_SAFETENSORS:
        return packed ? api_write_packed(&job->task, &job->result, &job->body)
                      : safetensors_write(&job->task, &job->result, NULL, &job->body);
    case API_NPY:
        return encode_npy(job);
    case API_PNG:
        return encode_png(job);
    case API_TIFF:
        return encode_tiff(job);
    case API_PLY:
        return ply_write(&job->task, &job->result, &job->body);
    case API_PCD:
        return pcd_write(&job->task, &job->result, &job->body);
    case API_LAS:
        return las_write(&job->task, &job->result, &job->body);
    case API_GLB:
        return glb_write(&job->task, &job->result, &job->body);
    case API_TUM:
        return true; /* its operation writes it, and an empty trajectory is an empty file */
    default:
        return encode_json(job);
    }
}

static const char *media_type_of(enum api_format format) {
    for (const struct api_format_info *info = api_formats; info->name; info++)
        if (info->format == format)
            return info->media_type;
    return "application/json";
}

bool api_encode(struct api_job *job) {
    bool packed = api_is(job->params, "pack", "delta");
    if (packed && job->format != API_SAFETENSORS)
        return rm_fail_param(&job->task, "pack",
                             "pack=delta needs format=safetensors, whose metadata describes it");
    if (!rm_ok(&job->task) || !complete_summary(job) ||
        (job->operation->encode && !job->operation->encode(job)) ||
        (!job->body.count && !encode_shared(job, packed)))
        return false;
    if (!job->media_type)
        job->media_type = media_type_of(job->format);
    return true;
}
