/* Ten KITTI frames, from their files' bytes to a calibration. It needs the real data. */
#include "api/formats/registry.h"
#include "bench/bench.h"
#include "bench/scan.h"
#include "compute/calibration/verdict.h"

enum { FRAMES = 10, RECORDED = 6, RECORDED_STEP = 15 };

struct scene {
    struct rm_bytes photos[FRAMES];
    struct rm_lidar_sweep sweeps[FRAMES];
    struct rm_lidar_camera published;
    struct rm_calibration result;
    enum rm_pose_verdict verdict;
};

static bool read_frames(struct bench *bench, struct scene *scene) {
    struct rm_task *task = bench_task(bench);
    for (int i = 0; i < FRAMES; i++) {
        const char *stem = rm_format(task, "lidar/kitti-drive/%02d", i % RECORDED * RECORDED_STEP);
        struct rm_bytes scan;
        if (!stem || !bench_read_data(bench, rm_format(task, "%s.bin", stem), &scan) ||
            !bench_read_data(bench, rm_format(task, "%s.jpg", stem), &scene->photos[i]))
            return false;
        scene->sweeps[i].cloud = (struct rm_cloud){scan.data, scan.size / (4 * sizeof(float)), 1,
                                                   .record = {4, 0, 1, 2, 3}};
    }
    return true;
}

/* The start is 2 degrees and 10 cm off. */
static bool calibrate(struct rm_task *task, size_t index, void *context) {
    struct scene *scene = context;
    struct rm_mat4 error = rm_correction_matrix(
        &(struct rm_correction){.turn = {0.02, -0.02, 0.02}, .shift = {0.06, 0.06, -0.06}});
    struct rm_calibration_request request = {
        {scene->published.camera, rm_mat4_multiply(&error, &scene->published.camera_from_lidar)},
        .frames = FRAMES,
        .sweeps = scene->sweeps,
        .estimates_skew = true,
        .limits = {rm_radians(5), 0.2, index}};
    struct image photos[FRAMES], *unread[FRAMES];
    for (size_t i = 0; i < FRAMES; i++)
        if (!read_image_header(task, scene->photos[i], "a photo", IMAGE_PHOTO,
                               unread[i] = &photos[i]))
            return false;
    if (!read_images_pixels(task, unread, FRAMES))
        return false;
    for (size_t i = 0; i < FRAMES; i++)
        request.photos[i] = photos[i].pixels;
    if (!rm_calibrate(task, &request, &scene->result))
        return false;
    scene->verdict = rm_judge_calibration(&scene->result, &request).verdict;
    return true;
}

static bool check(struct rm_task *task, void *context) {
    const struct scene *scene = context;
    struct rm_twist error =
        rm_twist_between(&scene->published.camera_from_lidar, &scene->result.camera_from_lidar);
    double turn = rm_vec3_length(error.angular), shift = rm_vec3_length(error.linear);
    return (turn < rm_radians(0.45) && shift < 0.08 && scene->verdict == RM_POSE_GOOD) ||
           rm_fail(task, RM_INTERNAL, "it is %.3g radians and %.3g m off, or is not judged good",
                   turn, shift);
}

BENCH_JOB(calibration) {
    struct scene scene = {.published = bench_kitti_camera()};
    if (!bench_wants(bench, "calibration/10") || !read_frames(bench, &scene))
        return rm_ok(bench_task(bench));
    return bench_engine(bench, &(struct bench_engine){{"calibration/10", 300, .context = &scene},
                                                      .call = calibrate,
                                                      .check = check});
}
