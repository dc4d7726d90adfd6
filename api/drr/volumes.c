/* Volumes as a resource. The stored form is "values" (int16 or float32 HU) with "world_from_voxel",
 * and optionally "labels" (uint16, on their own grid) with "world_from_label" and, if segments
 * share voxels, "overlaps" (uint16 [n, 3], each a struct rm_overlap). */
#include "api/drr/drr.h"

#include "api/formats/registry.h"

#include <string.h>

#define VERSION 1

static bool load_voxels(struct rm_task *task, const struct api_bundle *saved, const char *name,
                        const char *affine_name, struct rm_voxels *voxels) {
    const struct rm_array *values = api_bundle_find(saved, name);
    if (!values)
        return rm_fail(task, RM_INVALID, "this is no exported volume: it has no '%s'", name);
    const void *affine = api_bundle_expect(task, saved, affine_name, RM_FLOAT64, 16);
    if (!affine)
        return false;
    voxels->values = *values;
    memcpy(&voxels->world_from_voxel, affine, sizeof voxels->world_from_voxel);
    return true;
}

static bool load_overlaps(struct rm_task *task, const struct api_bundle *saved,
                          struct rm_volume *volume) {
    const struct rm_array *overlaps = api_bundle_find(saved, "overlaps");
    size_t count = overlaps ? rm_shape_count(&overlaps->shape) / 3 : 0;
    if (!count)
        return true;
    const void *rows =
        api_bundle_expect(task, saved, "overlaps", RM_UINT16, 3 * RM_MIN(count, RM_MAX_OVERLAPS));
    if (!rows || !(volume->overlaps = rm_alloc_lasting(task, count, sizeof *volume->overlaps)))
        return false;
    memcpy(volume->overlaps, rows, count * sizeof *volume->overlaps);
    volume->overlap_count = count;
    return true;
}

static void *load(struct rm_task *task, const struct api_bundle *saved) {
    struct rm_voxels hu, labels;
    bool labelled = api_bundle_find(saved, "labels");
    if (api_integer(saved->summary, "version") != VERSION) {
        rm_fail(task, RM_INVALID, "this is no exported volume of version %d", VERSION);
        return NULL;
    }
    if (!load_voxels(task, saved, "values", "world_from_voxel", &hu) ||
        (labelled && !load_voxels(task, saved, "labels", "world_from_label", &labels)))
        return NULL;
    struct rm_volume *volume = rm_volume_create(task, &hu, labelled ? &labels : NULL);
    if (!volume || load_overlaps(task, saved, volume))
        return volume;
    rm_volume_destroy(volume);
    return NULL;
}

static bool save_voxels(struct rm_task *task, struct api_bundle *saved,
                        const struct rm_voxels *voxels, const char *name, const char *affine_name) {
    void *affine = api_bundle_add(task, saved, affine_name, RM_FLOAT64, RM_SHAPE(4, 4));
    if (affine)
        memcpy(affine, &voxels->world_from_voxel, sizeof voxels->world_from_voxel);
    return api_bundle_attach(task, saved, name, voxels->values);
}

/* For the export of a volume that is not durable. Its labels are then on its own grid. */
static bool save(struct rm_task *task, const void *state, struct api_bundle *saved) {
    const struct rm_volume *volume = state;
    struct rm_voxels hu, labels;
    void *overlaps = volume->overlap_count ? api_bundle_add(task, saved, "overlaps", RM_UINT16,
                                                            RM_SHAPE(volume->overlap_count, 3))
                                           : NULL;
    if (overlaps)
        memcpy(overlaps, volume->overlaps, volume->overlap_count * sizeof *volume->overlaps);
    return api_bundle_set(task, saved, "version", json_integer(VERSION)) &&
           rm_volume_read(task, volume, false, &hu) &&
           save_voxels(task, saved, &hu, "values", "world_from_voxel") &&
           (!volume->labels || (rm_volume_read(task, volume, true, &labels) &&
                                save_voxels(task, saved, &labels, "labels", "world_from_label")));
}

/* The part of a description that depends on the frame. */
static json_t *placement(const json_t *params, const struct rm_mat4 *world_from_voxel,
                         const double size[3]) {
    struct rm_mat4 affine = drr_frame_to_world(params, world_from_voxel);
    struct rm_vec3 center = rm_mat4_point(
        &affine, (struct rm_vec3){(size[0] - 1) / 2, (size[1] - 1) / 2, (size[2] - 1) / 2});
    return json_pack("{s:s, s:o, s:o}", "frame", drr_frame_name(params), "world_from_voxel",
                     api_json_matrix(&affine, 4), "center",
                     api_json_numbers((double[]){center.x, center.y, center.z}, 3));
}

static json_t *describe_in(const json_t *params, const struct rm_volume *volume) {
    const int32_t *size = volume->layout.size;
    double spacing[3];
    for (int axis = 0; axis < 3; axis++)
        spacing[axis] = rm_vec3_length(rm_mat4_column(&volume->world_from_voxel, axis));
    json_t *description =
        json_pack("{s:[iii], s:o, s:o, s:s, s:b}", "size", size[0], size[1], size[2], "spacing",
                  api_json_numbers(spacing, 3), "range",
                  api_json_numbers((double[]){volume->lowest_hu, volume->highest_hu}, 2), "dtype",
                  volume->layout.is_float ? "float32" : "int16", "labels", volume->labels != NULL);
    json_object_update_new(description, placement(params, &volume->world_from_voxel,
                                                  (double[]){size[0], size[1], size[2]}));
    return description;
}

static json_t *describe(const void *state) {
    return describe_in(NULL, state);
}

static size_t size_of(const void *state) {
    return rm_volume_bytes(state);
}

static void destroy(void *state) {
    rm_volume_destroy(state);
}

const struct api_kind drr_volume_kind = {.collection = "volumes",
                                         .noun = "volume",
                                         .load = load,
                                         .save = save,
                                         .size = size_of,
                                         .describe = describe,
                                         .destroy = destroy};

static bool place_array(struct api_job *job, struct rm_mat4 *world_from_voxel) {
    const json_t *params = job->params, *matrix = json_object_get(params, "world_from_voxel");
    struct rm_mat4 affine = api_matrix(NULL);
    double spacing[3], origin[3] = {0};
    size_t steps = api_numbers(params, "spacing", spacing, 3);
    if (matrix) {
        if (steps || api_has(params, "origin"))
            return rm_fail_param(&job->task, "world_from_voxel",
                                 "give world_from_voxel, or spacing and origin, but not both");
        if (json_array_size(matrix) != 12 && json_array_size(matrix) != 16)
            return rm_fail_param(&job->task, "world_from_voxel",
                                 "world_from_voxel is a 4x4 or 3x4 matrix");
        affine = api_matrix(matrix);
    } else if (steps == 0 || steps == 2) {
        return rm_fail_param(
            &job->task, "spacing",
            "an npy array or a TIFF stack needs spacing (x, y, z in mm), or world_from_voxel");
    }
    api_numbers(params, "origin", origin, 3);
    for (int axis = 0; !matrix && axis < 3; axis++) {
        affine.m[axis][axis] = spacing[steps == 3 ? axis : 0];
        affine.m[axis][3] = origin[axis];
    }
    *world_from_voxel = drr_frame_to_world(params, &affine);
    return true;
}

static bool check_no_geometry_given(struct api_job *job) {
    static const char *const names[] = {"spacing", "origin", "world_from_voxel"};
    for (size_t i = 0; i < RM_COUNT(names); i++)
        if (api_has(job->params, names[i]))
            return rm_fail_param(
                &job->task, names[i],
                "%s is for npy arrays and TIFF stacks; this file has its own geometry", names[i]);
    return true;
}

/* Whether the middle of one grid is inside the other. */
static bool is_centered_in(const struct rm_voxels *inner, const struct rm_voxels *outer) {
    const size_t *size = inner->values.shape.size, *limit = outer->values.shape.size;
    struct rm_mat4 voxel_from_world;
    rm_mat4_invert(&outer->world_from_voxel, &voxel_from_world);
    struct rm_vec3 middle = {((double)size[2] - 1) / 2, ((double)size[1] - 1) / 2,
                             ((double)size[0] - 1) / 2};
    struct rm_vec3 at =
        rm_mat4_point(&voxel_from_world, rm_mat4_point(&inner->world_from_voxel, middle));
    return fmin(at.x, fmin(at.y, at.z)) > -1 && at.x < (double)limit[2] &&
           at.y < (double)limit[1] && at.z < (double)limit[0];
}

static bool decode_labels(struct api_job *job, const struct rm_voxels *hu) {
    struct rm_task *task = &job->task;
    struct ct_image image;
    struct rm_voxels labels;
    if (!read_volume(job, "labels", &image) || !rm_voxels_check(task, &image.voxels, "the labels"))
        return false;
    const struct rm_shape *shape = &image.voxels.values.shape;
    if (image.lacks_geometry) {
        if (memcmp(shape->size, hu->values.shape.size, 3 * sizeof *shape->size) != 0)
            return rm_fail_param(
                task, "labels",
                "npy and TIFF labels lie on the volume's grid, so they must be %s, not %s",
                rm_shape_text(task, &hu->values.shape), rm_shape_text(task, shape));
        image.voxels.world_from_voxel = hu->world_from_voxel;
    }
    if (image.warning)
        api_warn(job, "labels: %s", image.warning);
    if (!is_centered_in(&image.voxels, hu) && !is_centered_in(hu, &image.voxels))
        api_warn(job, "the labels lie largely outside the volume: check the two files' origins");
    struct rm_array overlaps = {RM_UINT16, RM_SHAPE(image.overlap_count, 3), image.overlaps};
    return ct_labels(task, &image, &labels) &&
           (!image.overlap_count || api_bundle_attach(task, &job->entry, "overlaps", overlaps)) &&
           save_voxels(task, &job->entry, &labels, "labels", "world_from_label");
}

static bool decode_volume(struct api_job *job) {
    struct rm_task *task = &job->task;
    struct ct_image image;
    struct rm_voxels hu;
    job->transient = api_has(job->params, "durable") && !api_boolean(job->params, "durable");
    if (!read_volume(job, "volume", &image) ||
        !(image.lacks_geometry ? place_array(job, &image.voxels.world_from_voxel)
                               : check_no_geometry_given(job)) ||
        !rm_voxels_check(task, &image.voxels, "the volume") || !ct_hounsfield(task, &image, &hu))
        return false;
    if (image.warning)
        api_warn(job, "%s", image.warning);
    if (ct_lacks_air(&hu.values))
        api_warn(job, "no value is near -1000 HU, which is air: is this a CT, and is it in "
                      "Hounsfield units, not normalised or shifted?");
    const size_t *size = hu.values.shape.size;
    json_t *place = placement(job->params, &hu.world_from_voxel,
                              (double[]){(double)size[2], (double)size[1], (double)size[0]});
    api_report(job, "frame", json_string(drr_frame_name(job->params)));
    json_object_update_new(job->result.summary, place);
    return api_bundle_set(task, &job->entry, "version", json_integer(VERSION)) &&
           save_voxels(task, &job->entry, &hu, "values", "world_from_voxel") &&
           (!api_file(job, "labels", 0) || decode_labels(job, &hu));
}

const struct api_operation drr_put_volume = {
    .id = "put_volume",
    .method = "PUT",
    .path = "/v1/volumes/{name}",
    .help = "Upload a CT volume, in Hounsfield units.",
    .access = API_CREATE,
    .kind = &drr_volume_kind,
    .params =
        (const struct api_param[]){
            {"spacing", API_NUMBERS, "mm", .min = 0, .max = 1e6, .above_min = true, .min_count = 1,
             .max_count = 3,
             .help = "For npy and TIFF only: a voxel's size along x, y and z, or one number for "
                     "all three."},
            {"origin", API_NUMBERS, "mm", .min_count = 3, .max_count = 3,
             .help = "For npy and TIFF only: the world position of the first voxel's centre. The "
                     "default is 0, 0, 0."},
            {"world_from_voxel", API_NUMBERS, "mm", .min_count = 12, .max_count = 16,
             .help =
                 "For npy and TIFF only, in place of `spacing` and `origin`: a 4x4 or 3x4 matrix "
                 "that takes (x, y, z) voxel indices to the world. Any invertible affine will do."},
            /* It has no fallback, which would change the digests of stored volumes' requests. */
            {"durable", API_BOOLEAN,
             .help =
                 "Whether the volume is saved to disk, as it is by default. If false, its voxels "
                 "can be changed, but it is lost if its device fails or its server stops."},
            {.type = API_INCLUDE, .fields = volume_params},
            {.type = API_INCLUDE, .fields = drr_frame_params},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {"volume", .required = true, .repeated = true, .kind = FILE_VOLUME,
             .help = "The CT. Send one file, a header with its data file, or a part for each file "
                     "of a DICOM series. An array's axes are [z, y, x]."},
            {"labels", .repeated = true, .kind = FILE_VOLUME,
             .help = "A segmentation of the CT, in any volume format. An npy array or a TIFF stack "
                     "must have the CT's shape."},
            {0},
        },
    .decode = decode_volume,
};

/* Without 0, the background, and without the labels that stand for overlaps of segments. */
static bool report_label_values(struct api_job *job, const struct rm_volume *volume) {
    uint32_t *present = rm_alloc_zeroed(&job->task, DRR_LABEL_WORDS, sizeof *present);
    if (!present)
        return false;
    for (size_t label = 0; label < volume->label_end; label++)
        present[label / 32] |= (uint32_t)!rm_hull_is_empty(&volume->label_hulls[label])
                               << label % 32;
    /* Backwards, since an overlap may be part of a later one. */
    for (size_t i = volume->overlap_count; i-- > 0;) {
        struct rm_overlap overlap = volume->overlaps[i];
        uint32_t is_present = rm_has_label(present, overlap.label);
        present[overlap.label / 32] &= ~(UINT32_C(1) << overlap.label % 32);
        present[overlap.first / 32] |= is_present << overlap.first % 32;
        present[overlap.second / 32] |= is_present << overlap.second % 32;
    }
    json_t *values = json_array();
    if (!api_report(job, "label_values", values))
        return false;
    for (size_t label = 1; label <= UINT16_MAX; label++)
        if (rm_has_label(present, label) &&
            json_array_append_new(values, json_integer((json_int_t)label)))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for a description");
    return true;
}

static bool run_get(struct api_job *job) {
    const struct rm_volume *volume = job->state;
    return (!volume->labels || report_label_values(job, volume)) &&
           api_report(job, "name", json_string(job->name)) &&
           api_report(job, "durable", json_boolean(!job->transient)) &&
           (!json_object_update_new(job->result.summary, describe_in(job->params, volume)) ||
            rm_fail(&job->task, RM_FULL, "the server is out of memory for a description"));
}

const struct api_operation drr_get_volume = {
    .id = "describe_volume",
    .method = "GET",
    .path = "/v1/volumes/{name}",
    .help = "Describe a volume: its size, its place in the world and its range of values.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params = drr_frame_params,
    .run = run_get,
};
