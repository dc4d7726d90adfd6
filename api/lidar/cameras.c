/* Builds a rig. Each field of a camera comes from the first of these that has it: the camera's own
 * parameters, those at the top level, its calibration files, and for the size its photo. */
#include "api/lidar/lidar.h"

#include <stdio.h>

#define W_FIRST "camera_from_lidar with w first"

static const struct api_param mounting_params[] = {
    {"camera_from_lidar", API_POSE, "m", .inverse = "lidar_from_camera", .repair = "nearest_rigid",
     .w_first = W_FIRST,
     .help = "The extrinsic: the transform from the lidar's frame to the camera's."},
    {"nearest_rigid", API_BOOLEAN,
     .help = "Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."},
    {"source_frame", API_STRING,
     .help = "For a calibration file with several sensors: the sensor whose frame the points are "
             "in, or that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."},
    {0},
};

static const struct api_param camera_fields[] = {
    {.type = API_INCLUDE, .fields = api_camera_fields},
    {.type = API_INCLUDE, .fields = mounting_params},
    {.type = API_INCLUDE, .fields = calibration_params},
    {0},
};

const struct api_param lidar_camera_params[] = {
    {"camera", API_OBJECT, .fields = camera_fields,
     .help = "One camera with its extrinsic. Its fields complete and override those of calibration "
             "files."},
    {"cameras", API_MAP, .min_count = 1, .max_count = LIDAR_MAX_CAMERAS,
     .item = &(const struct api_param){.type = API_OBJECT, .fields = camera_fields},
     .help = "Several cameras, as an object that maps each name to a camera."},
    {.type = API_INCLUDE, .fields = camera_fields},
    {0},
};

/* "" for a part called `kind`, its camera for one called "kind.CAMERA", else NULL. */
static const char *camera_of_part(const struct api_file *file, const char *kind) {
    size_t length = strlen(kind);
    if (strncmp(file->name, kind, length) != 0)
        return NULL;
    return file->name + length + (file->name[length] == '.');
}

size_t lidar_find_part(const struct api_job *job, const char *kind, const char *camera,
                       size_t camera_count) {
    size_t i = 0;
    for (; i < job->file_count; i++) {
        const char *owner = camera_of_part(&job->files[i], kind);
        if (owner && (!strcmp(owner, camera) || (!owner[0] && camera_count == 1)))
            break;
    }
    return i;
}

size_t lidar_find_photo(const struct api_job *job, const char *camera, size_t camera_count) {
    return lidar_find_part(job, "photo", camera, camera_count);
}

static bool check_parts(struct api_job *job, const char *kind, const struct lidar_rig *rig) {
    for (size_t i = 0; i < job->file_count; i++) {
        bool used = !camera_of_part(&job->files[i], kind);
        for (size_t j = 0; j < rig->count && !used; j++) {
            size_t first = lidar_find_part(job, kind, rig->cameras[j].name, rig->count);
            used = first <= i && !strcmp(job->files[first].name, job->files[i].name);
        }
        const char *example = rig->cameras[0].name;
        if (!used)
            return rm_fail_param(&job->task, kind,
                                 "the part '%.80s' belongs to no camera, or its camera has one "
                                 "already; call it as in '%s%s%s'",
                                 job->files[i].name, kind, example[0] ? "." : "", example);
    }
    return true;
}

bool lidar_check_photos(struct api_job *job, const struct lidar_rig *rig) {
    return check_parts(job, "photo", rig) && check_parts(job, "paint", rig);
}

bool lidar_check_photo_size(struct rm_task *task, const struct image *photo,
                            const struct rm_sensor *camera) {
    return (photo->width == (size_t)camera->width && photo->height == (size_t)camera->height) ||
           rm_fail_param(task, "photo",
                         "%.80s is %zu by %zu pixels, but its camera is %d by %d; send the photo "
                         "at the size that was calibrated, or scale K with it",
                         photo->what, photo->width, photo->height, camera->width, camera->height);
}

const struct lidar_named_camera *lidar_find_camera(const struct lidar_rig *rig, const char *name) {
    for (size_t i = 0; i < rig->count; i++)
        if (!strcmp(rig->cameras[i].name, name) || (!name[0] && rig->count == 1))
            return &rig->cameras[i];
    return NULL;
}

/* A photo that is as wide as a file says, and taller, was neither resized nor cropped. OpenCalib's
 * tools never read the size, so its files can have a wrong one. */
static bool add_photo_size(struct api_job *job, size_t index, bool is_height_given,
                           json_t *camera) {
    if (index == job->file_count || (api_has(camera, "width") && is_height_given))
        return true;
    struct image photo;
    if (!read_image_header(&job->task, job->files[index].bytes, job->files[index].name, IMAGE_PHOTO,
                           &photo))
        return false;
    int height = (int)api_integer(camera, "height");
    if (height && !is_height_given && photo.height > (size_t)height &&
        photo.width == (size_t)api_integer(camera, "width")) {
        api_warn(job,
                 "%.80s has %zu rows, but its calibration says %d; the photo's height was used, "
                 "with K as it is",
                 photo.what, photo.height, height);
        json_object_del(camera, "height");
    }
    json_t *size = json_pack("{s:i, s:i}", "width", (int)photo.width, "height", (int)photo.height);
    bool added = size && !json_object_update_missing(camera, size);
    json_decref(size);
    return added || rm_fail(&job->task, RM_FULL, "the server is out of memory for a camera");
}

static bool mount_camera(struct rm_task *task, const json_t *fields,
                         struct lidar_named_camera *camera) {
    char param[80];
    snprintf(param, sizeof param, "camera%s%s", camera->name[0] ? "s." : "", camera->name);
    if (!api_has(fields, "K") && !api_is(fields, "model", "equirectangular"))
        return rm_fail_param(task, param,
                             "%s has no K: give it among the parameters, or send a calibration "
                             "part that has it",
                             param);
    if (!api_has(fields, "width") || !api_has(fields, "height"))
        return rm_fail_param(task, param,
                             "%s has no image size: give its width and height, or send its photo",
                             param);
    if (!api_has(fields, "camera_from_lidar"))
        return rm_fail_param(task, "camera_from_lidar",
                             "%s has no extrinsic: give camera_from_lidar or lidar_from_camera, or "
                             "send a calibration part that has one",
                             param);
    camera->mounted.camera_from_lidar = api_matrix(json_object_get(fields, "camera_from_lidar"));
    if (!api_camera(task, fields, param, &camera->mounted.camera))
        return false;
    camera->keeps_z = api_is(fields, "depth_measure", "z") &&
                      rm_sensor_is_wider_than_180(&camera->mounted.camera);
    return true;
}

static bool inherit(json_t *params, const struct api_param *table, json_t *fields) {
    for (const struct api_param *row = table; row->name; row++)
        if (api_has(params, row->name) && !api_has(fields, row->name) &&
            json_object_set(fields, row->name, json_object_get(params, row->name)))
            return false;
    return true;
}

static bool make_camera(struct rm_task *task, json_t *params, struct api_job *job,
                        size_t camera_count, struct lidar_named_camera *camera) {
    json_t *own = camera->name[0]
                      ? json_object_get(json_object_get(params, "cameras"), camera->name)
                      : json_object_get(params, "camera");
    json_t *fields = own ? json_copy(own) : json_object();
    const json_t *w_first =
        json_object_get(api_has(own, "camera_from_lidar") ? own : params, W_FIRST);
    bool made = fields && inherit(params, api_camera_fields, fields) &&
                inherit(params, mounting_params, fields) &&
                inherit(params, calibration_params, fields);
    bool is_height_given = api_has(fields, "height");
    if (!made)
        rm_fail(task, RM_FULL, "the server is out of memory for a camera");
    else if (job)
        made = read_camera(
            job, (struct camera_request){camera->name, fields, .with_extrinsic = true}, fields);
    bool is_photos_size = !api_has(fields, "width");
    if (made && job)
        made = add_photo_size(job, lidar_find_photo(job, camera->name, camera_count),
                              is_height_given, fields);
    made = made && mount_camera(task, fields, camera);
    if (made && job) {
        struct rm_mat4 other_reading = api_matrix(w_first);
        lidar_doubt_size(job, camera, is_photos_size);
        if (w_first)
            lidar_doubt_quaternion(job, camera, &other_reading, camera_count);
    }
    json_decref(fields);
    return made;
}

static bool add_name(struct rm_task *task, struct lidar_rig *rig, const char *name) {
    for (size_t i = 0; i < rig->count; i++)
        if (!strcmp(rig->cameras[i].name, name))
            return true;
    if (!api_is_name(name))
        return rm_fail_param(task, "calibration",
                             "'%.80s' is no name for a camera: use up to 64 letters, digits, dots, "
                             "dashes and underscores",
                             name);
    if (rig->count == LIDAR_MAX_CAMERAS)
        return rm_fail(task, RM_TOO_LARGE, "a rig has at most %d cameras", LIDAR_MAX_CAMERAS);
    snprintf(rig->cameras[rig->count++].name, sizeof rig->cameras->name, "%s", name);
    return true;
}

/* Those of `cameras`, then those that have only a calibration part; or else those of a rig that
 * was saved as a file. */
static bool name_cameras(struct rm_task *task, json_t *params, struct api_job *job,
                         struct lidar_rig *rig) {
    const char *name;
    json_t *fields;
    json_object_foreach(json_object_get(params, "cameras"), name, fields) {
        if (!add_name(task, rig, name))
            return false;
    }
    for (size_t i = 0; job && i < job->file_count; i++) {
        name = camera_of_part(&job->files[i], "calibration");
        if (name && name[0] && !add_name(task, rig, name))
            return false;
    }
    if (rig->count && api_has(params, "camera"))
        return rm_fail_param(task, "camera",
                             "camera is for a single unnamed camera; beside cameras or "
                             "calibration.NAME parts, put it in cameras under a name");
    bool may_be_saved =
        job && !rig->count && !api_has(params, "camera") && !api_has(params, "select");
    json_t *saved = may_be_saved ? read_rig_names(job) : NULL;
    for (size_t i = 0; rm_ok(task) && i < json_array_size(saved); i++)
        add_name(task, rig, json_string_value(json_array_get(saved, i)));
    json_decref(saved);
    rig->count = RM_MAX(rig->count, 1);
    return rm_ok(task);
}

struct lidar_rig *lidar_make_rig(struct rm_task *task, json_t *params, struct api_job *job) {
    struct lidar_rig *rig = rm_alloc_zeroed(task, 1, lidar_rig_bytes(LIDAR_MAX_CAMERAS));
    if (!rig || !name_cameras(task, params, job, rig) || (job && !lidar_check_photos(job, rig)))
        return NULL;
    for (size_t i = 0; i < rig->count; i++)
        if (!make_camera(task, params, job, rig->count, &rig->cameras[i]))
            return NULL;
    return rig;
}

json_t *lidar_json_camera(const struct rm_lidar_camera *mounted) {
    json_t *camera = api_json_camera(&mounted->camera);
    if (!json_object_set_new(camera, "camera_from_lidar",
                             api_json_matrix(&mounted->camera_from_lidar, 4)))
        return camera;
    json_decref(camera);
    return NULL;
}
