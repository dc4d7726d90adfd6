/* Stored rigs. One is saved and described as the parameters that would make it. */
#include "api/lidar/lidar.h"

#include <stdlib.h>

#define VERSION 1

static json_t *json_camera(const struct lidar_named_camera *camera) {
    json_t *json = lidar_json_camera(&camera->mounted);
    if (!camera->keeps_z || !json_object_set_new(json, "depth_measure", json_string("z")))
        return json;
    json_decref(json);
    return NULL;
}

static json_t *json_cameras(const struct lidar_rig *rig) {
    json_t *cameras = json_object();
    for (size_t i = 0; i < rig->count; i++)
        if (json_object_set_new(cameras, rig->cameras[i].name, json_camera(&rig->cameras[i]))) {
            json_decref(cameras);
            return NULL;
        }
    return cameras;
}

static json_t *describe(const void *state) {
    const struct lidar_rig *rig = state;
    return rig->cameras[0].name[0] ? json_pack("{s:o}", "cameras", json_cameras(rig))
                                   : json_pack("{s:o}", "camera", json_camera(&rig->cameras[0]));
}

static bool save(struct rm_task *task, const void *state, struct api_bundle *saved) {
    return api_bundle_set(task, saved, "version", json_integer(VERSION)) &&
           api_bundle_set(task, saved, "rig", describe(state));
}

static void *load(struct rm_task *task, const struct api_bundle *saved) {
    json_t *given = json_object_get(saved->summary, "rig");
    if (json_integer_value(json_object_get(saved->summary, "version")) != VERSION ||
        !json_is_object(given)) {
        rm_fail(task, RM_INVALID, "the file is not a rig that this version of raymill can open");
        return NULL;
    }
    json_t *params =
        api_check_params(task, (const struct api_param *const[]){lidar_camera_params, NULL}, given);
    const struct lidar_rig *rig = params ? lidar_make_rig(task, params, NULL) : NULL;
    json_decref(params);
    void *state = rig ? rm_alloc_lasting(task, 1, lidar_rig_bytes(rig->count)) : NULL;
    return state ? memcpy(state, rig, lidar_rig_bytes(rig->count)) : NULL;
}

static size_t size(const void *state) {
    return lidar_rig_bytes(((const struct lidar_rig *)state)->count);
}

const struct api_kind lidar_rig_kind = {
    .collection = "rigs",
    .noun = "rig",
    .load = load,
    .save = save,
    .size = size,
    .describe = describe,
    .destroy = free,
};

static bool decode(struct api_job *job) {
    const struct lidar_rig *rig = lidar_make_rig(&job->task, job->params, job);
    return rig && save(&job->task, rig, &job->entry);
}

const struct api_operation lidar_create_rig = {
    .id = "create_rig",
    .method = "PUT",
    .path = "/v1/rigs/{name}",
    .help = "Stores a lidar's cameras, so that requests need not carry their calibration.",
    .access = API_CREATE,
    .kind = &lidar_rig_kind,
    .params = lidar_camera_params,
    .inputs =
        (const struct api_input[]){
            LIDAR_CALIBRATION_INPUT,
            {"photo", .suffixed = true, .kind = FILE_IMAGE,
             .help = "A photo that gives the camera's image size. It is not stored."},
            {0},
        },
    .decode = decode,
};
