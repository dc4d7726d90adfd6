/* The cameras of an operation on a drive: from its parameters and files, or from a stored rig. */
#include "api/drive/internal.h"

const struct api_param drive_camera_params[] = {
    {"rig", API_STRING,
     .help = "The name of a stored rig, in place of camera parameters or calibration files."},
    {.type = API_INCLUDE, .fields = lidar_camera_params},
    {0},
};

const struct api_reference drive_rig_references[] = {{"rig", &lidar_rig_kind}, {0}};

const struct api_input drive_camera_inputs[] = {
    LIDAR_CALIBRATION_INPUT,
    {"photo", .suffixed = true, .kind = FILE_IMAGE,
     .help = "A photo that gives the camera's image size. Its content is not used."},
    {0},
};

static const char *first_camera_field(const struct api_job *job) {
    const char *name;
    json_t *value;
    json_object_foreach(job->params, name, value) {
        const struct api_param *row = api_find_param(lidar_camera_params, name);
        if (row && !row->fallback)
            return name;
    }
    return job->file_count ? job->files->name : NULL;
}

const struct lidar_rig *drive_decode_cameras(struct api_job *job) {
    const char *given = first_camera_field(job);
    if (given && api_has(job->params, "rig"))
        rm_fail_param(&job->task, "rig", "the rig has its own cameras; give either rig or %.80s",
                      given);
    return given && rm_ok(&job->task) ? lidar_make_rig(&job->task, job->params, job) : NULL;
}

const struct lidar_rig *drive_rig(const struct api_job *job, const struct lidar_rig *decoded) {
    return decoded ? decoded : job->referenced[0];
}

bool drive_check_cameras(struct api_job *job, const struct lidar_rig *rig) {
    for (size_t i = 0; i < rig->count; i++)
        if (rig->cameras[i].mounted.camera.model == SENSOR_ORTHOGRAPHIC)
            return rm_fail_param(&job->task, "camera",
                                 "finding what a camera sees of a drive needs rays that meet in a "
                                 "point, and an orthographic camera's are parallel");
    return true;
}
