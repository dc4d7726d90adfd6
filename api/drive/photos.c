/* Adding photos to a drive, and listing them. A photo is known by its camera and its time. */
#include "api/drive/internal.h"

#include <stdio.h>
#include <xxhash.h>

#define DAY_S 86400

/* A photo that cannot be decoded would fail every map of the drive, so each is tried now. */
static bool check_file(struct api_job *job, const struct api_file *file, size_t part) {
    struct rm_task *task = &job->task;
    struct image image;
    const char *what = job->file_count > 1 ? rm_format(task, "photo %zu", part + 1) : "the photo";
    if (!what || !read_image(task, file->bytes, what, IMAGE_PHOTO, &image) ||
        !image_check_single(task, &image))
        return false;
    if (image.warning && !api_has(job->result.summary, "warnings"))
        api_warn(job, "%s", image.warning);
    image_release(task, &image);
    return rm_may_go_on(task);
}

static bool decode(struct api_job *job) {
    struct rm_task *task = &job->task;
    const json_t *times = json_object_get(job->params, "timestamps");
    size_t count = job->file_count, pose_count;
    if (json_array_size(times) != count)
        return rm_fail_param(task, "timestamps",
                             "there are %zu photos and %zu timestamps; give one a photo, in the "
                             "order of the parts",
                             count, json_array_size(times));
    const struct rm_mat4 *poses =
        api_item_poses(task, job->params, "world_from_lidar", "photo", count, &pose_count);
    struct drive_photo *photos = job->decoded = rm_alloc(task, count, sizeof *photos);
    for (size_t i = 0; i < count && rm_ok(task); i++) {
        const struct api_file *file = &job->files[i];
        const char *dot = strchr(file->name, '.'), *camera = dot ? dot + 1 : "";
        if (dot && !api_is_name(camera))
            return rm_fail_param(task, "photo",
                                 "'%.80s' is no name for a camera: use up to 64 letters, digits, "
                                 "dots, dashes and underscores",
                                 camera);
        photos[i] = (struct drive_photo){.time = json_number_value(json_array_get(times, i)),
                                         .has_pose = poses != NULL,
                                         .world_from_lidar = poses ? poses[pose_count > 1 ? i : 0]
                                                                   : rm_mat4_identity()};
        photos[i].digest = XXH3_64bits_withSeed(
            file->bytes.data, file->bytes.size,
            poses ? XXH3_64bits(&photos[i].world_from_lidar, sizeof(struct rm_mat4)) : 0);
        snprintf(photos[i].camera, sizeof photos[i].camera, "%s", camera);
        check_file(job, file, i);
    }
    return rm_ok(task);
}

static const struct drive_photo *find(const struct drive *drive, const struct drive_photo *like) {
    for (size_t i = 0; i < drive->photo_count; i++)
        if (drive->photos[i].time == like->time && !strcmp(drive->photos[i].camera, like->camera))
            return &drive->photos[i];
    return NULL;
}

/* Photos may run ahead of the sweeps that have come so far, but not by a day. */
static void doubt_clock(struct api_job *job) {
    const struct drive *drive = job->state;
    const struct drive_photo *sent = job->decoded;
    for (size_t i = 0; drive->sweep_count && i < job->file_count; i++) {
        double first = drive->times[0], last = drive->times[drive->sweep_count - 1];
        if (sent[i].time > first - DAY_S && sent[i].time < last + DAY_S)
            continue;
        api_warn(job,
                 "a photo is at %.6f s, but the sweeps run from %.6f to %.6f s; check that its "
                 "timestamp is in seconds, on their clock",
                 sent[i].time, first, last);
        return;
    }
}

static bool add(struct api_job *job) {
    struct rm_task *task = &job->task;
    const struct drive *drive = job->state;
    const struct drive_photo *sent = job->decoded;
    struct drive added = {.photos = rm_alloc(task, job->file_count, sizeof *added.photos)};
    for (size_t i = 0; i < job->file_count && rm_may_go_on(task); i++) {
        const struct drive_photo *held = find(drive, &sent[i]);
        if (!held && !(held = find(&added, &sent[i]))) {
            struct drive_photo *photo = &added.photos[added.photo_count++];
            *photo = sent[i];
            api_keep_blob(job, job->files[i].bytes, &photo->blob);
        } else if (held->digest != sent[i].digest) {
            rm_error_set(&task->error, RM_CONFLICT, "timestamps",
                         "the camera%s%s has another photo or pose at %.6f s already; name each "
                         "camera's parts photo.NAME",
                         held->camera[0] ? " " : "", held->camera, held->time);
        }
    }
    doubt_clock(job);
    return rm_ok(task) && drive_append(job, &added) &&
           api_report(job, "added", json_integer((json_int_t)added.photo_count)) &&
           api_report(job, "photos", json_integer((json_int_t)drive->photo_count));
}

const struct api_operation drive_add_photos = {
    .id = "add_photos",
    .method = "POST",
    .path = "/v1/drives/{name}/photos",
    .help = "Adds photos with their times, in any order. Sending a photo again is harmless.",
    .access = API_CHANGE,
    .kind = &drive_kind,
    .params =
        (const struct api_param[]){
            {"timestamps", API_NUMBERS, "s", .required = true, .min_count = 1,
             .help = "The time of each photo, on the same clock as the sweeps."},
            {"world_from_lidar", API_POSES, "m", .min_count = 1, .inverse = "lidar_from_world",
             .help = "The lidar's pose when each photo was taken. By default it is the drive's "
                     "pose at that time."},
            {.type = API_INCLUDE, .fields = api_pose_time_params},
            {0}},
    .inputs =
        (const struct api_input[]){
            {"photo", .required = true, .repeated = true, .suffixed = true, .kind = FILE_IMAGE,
             .help = "A photo. With several cameras, call the part photo.NAME after its camera."},
            {0}},
    .decode = decode,
    .run = add,
};

static bool list(struct api_job *job) {
    const struct drive *drive = job->state;
    json_t *photos = json_array();
    for (size_t i = 0; i < drive->photo_count && rm_ok(&job->task); i++) {
        const struct drive_photo *photo = &drive->photos[i];
        json_t *pose = photo->has_pose ? api_json_matrix(&photo->world_from_lidar, 4) : json_null();
        if (json_array_append_new(photos,
                                  json_pack("{s:s?, s:f, s:o}", "camera",
                                            photo->camera[0] ? photo->camera : NULL, "timestamp",
                                            photo->time, "world_from_lidar", pose)))
            rm_fail(&job->task, RM_FULL, "the server is out of memory for the list of photos");
    }
    return api_report(job, "photos", photos);
}

const struct api_operation drive_list_photos = {
    .id = "list_photos",
    .method = "GET",
    .path = "/v1/drives/{name}/photos",
    .help = "Lists each photo's camera and time, and its pose if one was given.",
    .access = API_READ,
    .kind = &drive_kind,
    .run = list,
};
