#include "api/drr/drr.h"

#include "api/formats/volume/ct.h"

const struct api_param drr_frame_params[] = {
    {"frame", API_STRING, .fallback = "\"LPS\"", .choices = API_CHOICES("LPS", "RAS"),
     .help = "The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and "
             "3D Slicer use `RAS`."},
    {0},
};

static bool is_ras(const json_t *params) {
    return api_is(params, "frame", "RAS");
}

const char *drr_frame_name(const json_t *params) {
    return is_ras(params) ? "RAS" : "LPS";
}

struct rm_vec3 drr_frame_point(const json_t *params, struct rm_vec3 point) {
    return is_ras(params) ? (struct rm_vec3){0 - point.x, 0 - point.y, point.z} : point;
}

struct rm_mat4 drr_frame_to_world(const json_t *params, const struct rm_mat4 *world_from_any) {
    return is_ras(params) ? ct_flip_frame(world_from_any) : *world_from_any;
}

struct rm_mat4 drr_frame_from_world(const json_t *params, const struct rm_mat4 *any_from_world) {
    struct rm_mat4 identity = rm_mat4_identity(), flip = drr_frame_to_world(params, &identity);
    return rm_mat4_multiply(any_from_world, &flip);
}

struct rm_mat4 drr_frame_motion(const json_t *params, const struct rm_mat4 *world_from_world) {
    struct rm_mat4 half = drr_frame_from_world(params, world_from_world);
    return drr_frame_to_world(params, &half);
}
