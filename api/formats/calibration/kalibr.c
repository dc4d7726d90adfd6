/* The poses in Kalibr's camchain. It knows no lidar, so they count only with a source_frame.
 * T_cn_cnm1 is a camera from the one before it, and T_cam_imu is a camera from the IMU. */
#include "api/formats/calibration/calibration.h"

#include <strings.h>

/* False, with the task unharmed, if the camera has no such key. */
static bool read_pose(const struct calibration *calibration, const struct entry *camera,
                      const char *key, struct rm_mat4 *pose) {
    struct entry_value value = entry_value(entry_child(camera, key));
    return value.entry &&
           calibration_check(&calibration->job->task, &value, value.count == 12 ? 12 : 16) &&
           calibration_pose(calibration, &value, pose);
}

static bool find_from_imu(const struct calibration *calibration, const struct entry *camera,
                          struct rm_mat4 *camera_from_imu) {
    if (read_pose(calibration, camera, "T_cam_imu", camera_from_imu))
        return true;
    struct rm_mat4 imu_from_camera;
    return read_pose(calibration, camera, "T_imu_cam", &imu_from_camera) &&
           rm_mat4_invert(&imu_from_camera, camera_from_imu);
}

static bool find_from_first(const struct calibration *calibration,
                            const struct calibration_file *file, const struct entry *camera,
                            struct rm_mat4 *camera_from_first) {
    *camera_from_first = rm_mat4_identity();
    for (size_t i = 0; file->cameras[i] != camera; i++) {
        struct rm_mat4 step;
        if (!read_pose(calibration, file->cameras[i + 1], "T_cn_cnm1", &step))
            return false;
        *camera_from_first = rm_mat4_multiply(&step, camera_from_first);
    }
    return true;
}

static bool find_from_camera(const struct calibration *calibration,
                             const struct calibration_file *file, const struct entry *source,
                             struct rm_mat4 *camera_from_source) {
    struct rm_mat4 own, other;
    if (!(find_from_first(calibration, file, file->camera, &own) &&
          find_from_first(calibration, file, source, &other)) &&
        !(find_from_imu(calibration, file->camera, &own) &&
          find_from_imu(calibration, source, &other)))
        return false;
    other = rm_mat4_inverse(&other);
    *camera_from_source = rm_mat4_multiply(&own, &other);
    return true;
}

static bool put_source(struct calibration *calibration, struct calibration_file *file,
                       struct entry *mark) {
    struct calibration_names names = {0};
    struct rm_mat4 pose;
    if (find_from_imu(calibration, file->camera, &pose)) {
        if (!strcasecmp(calibration->source_frame, "imu"))
            return calibration_put_pose(file, CALIBRATION_CAMERA_FROM_SOURCE, mark, &pose);
        calibration_add_name(&names, "imu");
    }
    for (size_t i = 0; i < file->camera_count; i++) {
        if (!find_from_camera(calibration, file, file->cameras[i], &pose))
            continue;
        /* Lidar calibration tools add T_cam_lidar to one camera. */
        if (!strcasecmp(calibration->source_frame, file->cameras[i]->key))
            return calibration_put_pose(file, CALIBRATION_CAMERA_FROM_SOURCE, mark, &pose) &&
                   calibration_take(file, CALIBRATION_CAMERA_FROM_LIDAR,
                                    entry_child(file->cameras[i], "T_cam_lidar"), 16);
        calibration_add_name(&names, file->cameras[i]->key);
    }
    return calibration_refuse_name(calibration, "source_frame", calibration->source_frame, &names);
}

bool kalibr_interpret(struct calibration *calibration, struct calibration_file *file) {
    struct entry *mark = NULL;
    for (size_t i = 0; i < file->camera_count; i++)
        for (const char *const *key = API_CHOICES("T_cn_cnm1", "T_cam_imu", "T_imu_cam"); *key;
             key++) {
            struct entry *pose = entry_child(file->cameras[i], *key);
            entry_understand(pose);
            mark = pose ? pose : mark;
        }
    if (!mark)
        return true;
    calibration->advice = "Kalibr's poses lead only from the IMU or another camera, which "
                          "source_frame can name";
    if (calibration->source_frame)
        return put_source(calibration, file, mark);
    if (calibration->with_extrinsic && file->camera != file->cameras[0])
        calibration_warn(
            calibration,
            rm_format(file->entries.task,
                      "the extrinsic was taken to lead to %s itself; source_frame says "
                      "whether it leads to that camera, to %s or to the imu",
                      file->camera->key, file->cameras[0]->key));
    return rm_ok(file->entries.task);
}
