#include "api/drive/frames.h"

#define MAX_FRAMES 4096

static const struct api_param frame_fields[] = {
    {"sweeps", API_LIST, .min_count = 1, .max_count = MAX_FRAMES,
     .item = &(const struct api_param){.type = API_INTEGER, .min = 0, .max = DRIVE_MAX_ITEMS},
     .help = "Make a frame at the time of each of these sweeps, counted from 0. The default is the "
             "drive's last sweep."},
    {"timestamps", API_NUMBERS, "s", .min_count = 1, .max_count = MAX_FRAMES,
     .help = "Make a frame at each of these times, in place of sweeps."},
    {"time_offset", API_NUMBER, "s", .min = -1e12, .max = 1e12,
     .help = "An offset that is added to each frame's time."},
    {"world_from_lidar", API_POSES, "m", .min_count = 1, .max_count = MAX_FRAMES,
     .inverse = "lidar_from_world",
     .help = "The lidar's pose: one for all frames, or one for each. By default it is the drive's "
             "pose at the frame's time."},
    {"world_from_camera", API_POSES, "m", .min_count = 1, .max_count = MAX_FRAMES,
     .inverse = "camera_from_world", .help = "The camera's pose, in place of world_from_lidar."},
    {0},
};

const struct api_param drive_frame_params[] = {
    {.type = API_INCLUDE, .fields = frame_fields},
    {"per_camera", API_MAP, .max_count = LIDAR_MAX_CAMERAS,
     .item = &(const struct api_param){.type = API_OBJECT, .fields = frame_fields},
     .help = "Times and poses for single cameras, by camera name. They override those at the top "
             "level."},
    {"max_pose_gap", API_NUMBER, "s", .fallback = "0.5", .min = 0, .max = 1e9,
     .help = "The longest time allowed between a frame and the nearest sweep."},
    {0},
};

static size_t listed_frames(const json_t *fields) {
    return RM_MAX(json_array_size(json_object_get(fields, "sweeps")),
                  json_array_size(json_object_get(fields, "timestamps")));
}

size_t drive_frame_count(const json_t *params) {
    size_t count = RM_MAX(listed_frames(params), 1);
    const char *name;
    json_t *fields;
    json_object_foreach(json_object_get(params, "per_camera"), name, fields) {
        count = RM_MAX(count, listed_frames(fields));
    }
    return count;
}

/* One of two lists that exclude each other. */
struct choice {
    const json_t *list; /* or NULL */
    bool is_second;
};

/* The camera's own if it has either, else the top level's. */
static struct choice choose(struct api_job *job, const json_t *own, const char *first,
                            const char *second, size_t frames, bool one_serves_all) {
    const json_t *fields = api_has(own, first) || api_has(own, second) ? own : job->params;
    bool is_second = api_has(fields, second);
    const char *name = is_second ? second : first;
    const json_t *list = json_object_get(fields, name);
    size_t count = json_array_size(list);
    if (is_second && api_has(fields, first))
        rm_fail_param(&job->task, second, "give either %s or %s", first, second);
    if (one_serves_all ? count > 1 && count != frames : RM_MAX(count, 1) != frames)
        rm_fail_param(&job->task, name,
                      "%s has %zu entries, but there are %zu frames; every camera needs a time for "
                      "each, in sweeps or timestamps",
                      name, count, frames);
    return (struct choice){list, is_second};
}

static double time_of(struct api_job *job, struct choice times, size_t frame) {
    const struct drive *drive = job->state;
    const json_t *given = json_array_get(times.list, frame);
    if (times.is_second)
        return json_number_value(given);
    size_t index = given ? (size_t)json_number_value(given) : drive->sweep_count - 1;
    if (index < drive->sweep_count)
        return drive->times[index];
    rm_fail_param(&job->task, "sweeps", "there is no sweep %zu: the drive's are 0 to %zu", index,
                  drive->sweep_count - 1);
    return 0;
}

static bool read_camera_frames(struct api_job *job, const struct lidar_named_camera *camera,
                               size_t count, struct drive_frame *frames) {
    const struct drive *drive = job->state;
    struct rm_trajectory path = drive_path(drive);
    const json_t *own = json_object_get(json_object_get(job->params, "per_camera"), camera->name);
    struct choice times = choose(job, own, "sweeps", "timestamps", count, false);
    struct choice poses = choose(job, own, "world_from_lidar", "world_from_camera", count, true);
    double offset = api_number_or(own, "time_offset", api_number(job->params, "time_offset"));
    for (size_t i = 0; i < count && rm_ok(&job->task); i++) {
        struct drive_frame *frame = &frames[i];
        frame->time = time_of(job, times, i) + offset;
        frame->own = rm_trajectory_nearest(&path, frame->time);
        double gap = fabs(frame->time - drive->times[frame->own]);
        if (gap > api_number(job->params, "max_pose_gap"))
            return rm_fail_param(&job->task, "timestamps",
                                 "the frame at %.6f s is %.3g s from the nearest sweep, and the "
                                 "drive runs from %.6f to %.6f s; use its clock, or raise "
                                 "max_pose_gap",
                                 frame->time, gap, drive->times[0], drive->times[path.count - 1]);
        const json_t *pose = json_array_get(poses.list, json_array_size(poses.list) > 1 ? i : 0);
        struct rm_mat4 given = pose ? api_matrix(pose) : rm_trajectory_extended(&path, frame->time);
        frame->world_from_lidar =
            poses.is_second ? rm_mat4_multiply(&given, &camera->mounted.camera_from_lidar) : given;
    }
    return rm_ok(&job->task);
}

static bool check_names(struct api_job *job, const struct lidar_rig *rig) {
    const char *name;
    json_t *fields;
    json_object_foreach(json_object_get(job->params, "per_camera"), name, fields) {
        size_t i = 0;
        while (i < rig->count && strcmp(rig->cameras[i].name, name) != 0)
            i++;
        if (i == rig->count)
            return rm_fail_param(&job->task, "per_camera",
                                 "per_camera names '%s', and there is no such camera", name);
    }
    return true;
}

struct drive_frame *drive_read_frames(struct api_job *job, const struct lidar_rig *rig) {
    size_t count = drive_frame_count(job->params);
    struct drive_frame *frames = rm_alloc(&job->task, rig->count * count, sizeof *frames);
    check_names(job, rig);
    for (size_t i = 0; i < rig->count && rm_ok(&job->task); i++)
        read_camera_frames(job, &rig->cameras[i], count, frames + i * count);
    return rm_ok(&job->task) ? frames : NULL;
}
