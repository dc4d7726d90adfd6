/* Turns what calibration files say into the fields of a camera. */
#include "api/core/text.h"
#include "api/formats/calibration/calibration.h"
#include "api/formats/calibration/camera.h"

#include <string.h>

const struct api_param calibration_params[] = {
    {"select", API_STRING,
     .help = "Which camera to read from a calibration file that has several, such as P3, cam1 or "
             "CAM_BACK. For KITTI the default is P2."},
    {"rectified", API_BOOLEAN,
     .help = "Whether the images are rectified. The default is true for KITTI and Argoverse. It is "
             "false for a ROS file, whose K and D are then used in place of P and R."},
    {0},
};

/* ROS's binning, in which 0 means 1. */
static double binning_of(const struct entry_value *items, int axis) {
    return fmax(items[CALIBRATION_BINNING_X + axis].numbers[0], 1);
}

static bool complete_size(struct rm_task *task, const struct entry_value *items, json_t *camera) {
    static const char *const fields[] = {"width", "height"};
    for (int axis = 0; axis < 2; axis++) {
        const struct entry_value *own = &items[CALIBRATION_WIDTH + axis];
        double size = own->count ? own->numbers[0] : items[CALIBRATION_SIZE].numbers[axis];
        double window = items[CALIBRATION_ROI].numbers[2 + axis], binning = binning_of(items, axis);
        size = window != 0 ? window : size;
        if (size == 0 || api_has(camera, fields[axis]))
            continue;
        if (size < binning || size / binning > API_MAX_IMAGE_SIDE || size != floor(size))
            return rm_fail_param(task, "calibration",
                                 "the calibration's image %s is %g; it must be a whole number from "
                                 "1 to %d",
                                 fields[axis], size / binning, API_MAX_IMAGE_SIDE);
        calibration_complete(task, camera, fields[axis],
                             json_integer((json_int_t)(size / binning)));
    }
    return rm_ok(task);
}

/* The region of interest and the binning apply as in ROS's image_geometry. */
static bool complete_k(struct rm_task *task, const struct entry_value *items,
                       const struct rm_mat4 *matrix, json_t *camera) {
    double k[9];
    for (int i = 0; i < 9; i++) {
        int axis = i / 3;
        k[i] = matrix->m[axis][i % 3];
        if (axis < 2)
            k[i] = (k[i] - (i % 3 == 2 ? items[CALIBRATION_ROI].numbers[axis] : 0)) /
                   binning_of(items, axis);
        if (!(fabs(k[i]) <= 1e9))
            return rm_fail_param(task, "calibration", "the calibration's K holds %g", k[i]);
    }
    return calibration_complete(task, camera, "K", api_json_numbers(k, RM_COUNT(k)));
}

/* Applies a motion after the camera's extrinsic, which is the identity if it has none. */
static bool extend_pose(struct rm_task *task, json_t *camera, const struct rm_mat4 *motion) {
    struct rm_mat4 before = api_matrix(json_object_get(camera, "camera_from_lidar"));
    struct rm_mat4 pose = rm_mat4_multiply(motion, &before);
    double numbers[16];
    memcpy(numbers, pose.m, sizeof numbers);
    json_object_del(camera, "camera_from_lidar");
    return calibration_complete(task, camera, "camera_from_lidar",
                                api_json_numbers(numbers, RM_COUNT(numbers)));
}

static bool extend_by_item(struct calibration *calibration, enum calibration_item item,
                           json_t *camera) {
    struct rm_mat4 motion;
    return !calibration->items[item].count ||
           (calibration_pose(calibration, &calibration->items[item], &motion) &&
            extend_pose(&calibration->job->task, camera, &motion));
}

static bool complete_pose(struct calibration *calibration, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    const struct entry_value *forward = &calibration->items[CALIBRATION_CAMERA_FROM_LIDAR];
    const struct entry_value *backward = &calibration->items[CALIBRATION_LIDAR_FROM_CAMERA];
    if (!forward->count && !backward->count)
        return true;
    struct rm_mat4 pose, other;
    if (!calibration_pose(calibration, forward, &pose) ||
        !calibration_pose(calibration, backward, &other))
        return false;
    other = rm_mat4_inverse(&other);
    for (int i = 0; forward->count && backward->count && i < 12; i++)
        if (fabs(pose.m[i / 4][i % 4] - other.m[i / 4][i % 4]) > 1e-3)
            return rm_fail_param(task, "calibration",
                                 "the calibration has two extrinsics, one in each direction, and "
                                 "they disagree; send one");
    return extend_pose(task, camera, forward->count ? &pose : &other) &&
           extend_by_item(calibration, CALIBRATION_CAMERA_FROM_REFERENCE, camera);
}

static bool mount(struct calibration *calibration, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    if (calibration->wants_extrinsic && !complete_pose(calibration, camera))
        return false;
    if (calibration->source_frame && !calibration->items[CALIBRATION_CAMERA_FROM_SOURCE].count)
        return rm_fail_param(task, "source_frame",
                             "source_frame needs a calibration that places several sensors, as "
                             "Kalibr's, nuScenes' and Argoverse's do");
    if (!extend_by_item(calibration, CALIBRATION_CAMERA_FROM_SOURCE, camera))
        return false;
    return api_has(camera, "camera_from_lidar") || !calibration->advice ||
           rm_fail_param(task, "camera_from_lidar",
                         "the camera has no extrinsic: give camera_from_lidar or "
                         "lidar_from_camera; %s",
                         calibration->advice);
}

/* Some converters put a change of axes into P. Takes it out, so that P = K * turn, and gives it. */
static struct rm_mat4 split_off_turn(struct rm_mat4 *p) {
    if (p->m[1][0] == 0 && p->m[2][0] == 0 && p->m[2][1] == 0)
        return rm_mat4_identity();
    struct rm_vec3 z = rm_vec3_unit((struct rm_vec3){p->m[2][0], p->m[2][1], p->m[2][2]});
    struct rm_vec3 x =
        rm_vec3_unit(rm_vec3_cross((struct rm_vec3){p->m[1][0], p->m[1][1], p->m[1][2]}, z));
    struct rm_mat4 back = rm_mat4_from_columns(x, rm_vec3_cross(z, x), z, (struct rm_vec3){0});
    *p = rm_mat4_multiply(p, &back);
    p->m[1][0] = p->m[2][0] = p->m[2][1] = 0;
    return rm_mat4_inverse(&back);
}

/* P * R is K * rectified_from_raw: P's last column is K times a shift to another camera. */
static bool rectify(struct calibration *calibration, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    const struct entry_value *items = calibration->items;
    bool kitti = items[CALIBRATION_KITTI_P].count;
    struct rm_mat4 p = calibration_matrix(&items[kitti ? CALIBRATION_KITTI_P : CALIBRATION_ROS_P]);
    struct rm_mat4 rotation, inverse;
    if (!rm_mat4_invert(&p, &inverse))
        return rm_fail_param(task, "calibration",
                             "the calibration has no usable projection matrix P, which a rectified "
                             "image needs");
    struct rm_mat4 shift = rm_mat4_translation(rm_mat4_direction(&inverse, rm_mat4_column(&p, 3)));
    struct rm_mat4 turn = split_off_turn(&p);
    if (!calibration_pose(calibration, &items[CALIBRATION_RECTIFICATION], &rotation) ||
        !complete_k(task, items, &p, camera))
        return false;
    shift = rm_mat4_multiply(&turn, &shift);
    struct rm_mat4 rectified_from_raw = rm_mat4_multiply(&shift, &rotation);
    if (kitti)
        calibration_leave(&items[CALIBRATION_DISTORTION], 0);
    /* A KITTI file has several cameras, and a pose among the parameters is for the selected one. */
    if (!api_has(camera, "camera_from_lidar") || (kitti && !calibration->wants_extrinsic))
        return true;
    if (kitti && calibration->lacks_rectification && !items[CALIBRATION_RECTIFICATION].count)
        return rm_fail_param(task, "calibration",
                             "the calibration has Tr_velo_to_cam but no R0_rect line");
    if (!kitti && rectified_from_raw.m[0][3] != 0)
        calibration_warn(calibration,
                         "the calibration's P is of a stereo pair's second camera: the extrinsic "
                         "was taken to lead to the first, and the baseline was added");
    return extend_pose(task, camera, &rectified_from_raw);
}

static bool complete_intrinsics(struct calibration *calibration, bool rectified, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    const struct entry_value *items = calibration->items;
    if (items[CALIBRATION_KITTI_P].count || (rectified && items[CALIBRATION_ROS_P].count))
        return rectify(calibration, camera);
    if (rectified && !calibration->is_undistorted)
        return rm_fail_param(
            task, "rectified",
            "rectified needs the projection matrix P, which the calibration lacks");
    if (!calibration_complete_lens(calibration, camera))
        return false;
    struct rm_mat4 k = calibration_matrix(&items[CALIBRATION_K]);
    return !items[CALIBRATION_K].count || complete_k(task, items, &k, camera);
}

static bool apply(struct calibration *calibration, bool rectified, json_t *camera) {
    struct rm_task *task = &calibration->job->task;
    if (calibration->select && !calibration->has_matched)
        return rm_fail_param(task, "select",
                             "there is no calibration with a line %.64s, or a camera of that name",
                             calibration->select);
    if ((calibration->with_extrinsic && !mount(calibration, camera)) ||
        (calibration->file_count && !complete_intrinsics(calibration, rectified, camera)) ||
        !complete_size(task, calibration->items, camera))
        return false;
    /* FAST-LIVO shrinks its images by this, but the recorded ones have the whole size. */
    calibration_leave(&calibration->items[CALIBRATION_SCALE], 1);
    calibration_name_unused(calibration);
    return rm_ok(task);
}

static bool is_part_for(const struct api_file *file, const char *camera_name) {
    size_t length = strlen("calibration");
    return !strncmp(file->name, "calibration", length) &&
           (!file->name[length] || (camera_name && !strcmp(file->name + length + 1, camera_name)));
}

static bool add_files(struct calibration *calibration) {
    struct api_job *job = calibration->job;
    size_t count = 0;
    for (size_t i = 0; i < job->file_count; i++)
        count += is_part_for(&job->files[i], calibration->camera_name);
    if (count > CALIBRATION_MAX_FILES)
        return rm_fail(&job->task, RM_TOO_LARGE, "a camera takes at most %d calibration parts",
                       CALIBRATION_MAX_FILES);
    if (count)
        calibration->files = rm_alloc_zeroed(&job->task, count, sizeof *calibration->files);
    for (size_t i = 0; rm_ok(&job->task) && i < job->file_count; i++)
        if (is_part_for(&job->files[i], calibration->camera_name))
            calibration_add_file(calibration, &job->files[i]);
    return rm_ok(&job->task);
}

bool read_camera(struct api_job *job, struct camera_request request, json_t *camera) {
    const json_t *options = request.options;
    bool rectified = api_boolean(options, "rectified");
    struct calibration calibration = {
        .job = job,
        .select = api_string(options, "select"),
        .source_frame = api_string(options, "source_frame"),
        .camera_name = request.name,
        .wants_unrectified = api_has(options, "rectified") && !rectified,
        .with_extrinsic = request.with_extrinsic,
        .wants_extrinsic = request.with_extrinsic && !api_has(camera, "camera_from_lidar"),
        .is_nearest_rigid = api_boolean(options, "nearest_rigid")};
    bool read = add_files(&calibration) &&
                (!calibration.file_count || calibration_interpret(&calibration)) &&
                apply(&calibration, rectified, camera);
    calibration_release(&calibration);
    return read;
}

json_t *read_rig_names(struct api_job *job) {
    const struct api_file *part = api_file(job, "calibration", 0);
    if (api_file_count(job, "calibration") != 1 ||
        !memmem(part->bytes.data, part->bytes.size, "\"cameras\"", strlen("\"cameras\"")))
        return NULL;
    struct calibration calibration = {.job = job};
    json_t *names = NULL;
    const struct entry *cameras =
        add_files(&calibration) ? entry_child(&calibration.files->entries.root, "cameras") : NULL;
    if (cameras && cameras->first != cameras->last && entry_is_section(cameras) &&
        entry_child(cameras->first, "K")) {
        names = json_array();
        EACH_CHILD(camera, cameras) {
            if (json_array_append_new(names, api_json_text(camera->key)))
                rm_fail(&job->task, RM_FULL, "the server is out of memory for a calibration");
        }
    }
    calibration_release(&calibration);
    return names;
}
