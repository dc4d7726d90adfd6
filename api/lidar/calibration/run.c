/* From gathered frames to the answer: decodes the photos, calibrates, and draws the overlays. */
#include "api/lidar/calibration/calibration.h"

#include "api/core/text.h"

const struct api_param lidar_calibration_params[] = {
    {"check_only", API_BOOLEAN, .fallback = "false",
     .help = "Only check the given extrinsic. It is returned unchanged, and the verdict says "
             "whether it is still right."},
    {"tolerance_degrees", API_NUMBER, "degrees", .fallback = "0.5", .above_min = true, .max = 180,
     .help = "The rig counts as moved if the camera has turned by more than this."},
    {"tolerance_m", API_NUMBER, "m", .fallback = "0.15", .above_min = true, .max = 100,
     .help = "The rig counts as moved if the camera has shifted by more than this."},
    {"search_degrees", API_NUMBER, "degrees", .fallback = "5", .min = 0.1, .max = 20,
     .help = "How far the given extrinsic may be turned from the true one."},
    {"search_m", API_NUMBER, "m", .fallback = "0.2", .min = 0.001, .max = 2,
     .help = "How far the given extrinsic may be shifted from the true one."},
    {"seed", API_INTEGER, .fallback = "0", .min = 0, .max = 9007199254740991.0,
     .help =
         "The seed of the random search. The same seed gives the same answer on the same device."},
    {"lidar_position", API_NUMBERS, "m", .min = -1e3, .max = 1e3, .min_count = 3, .max_count = 3,
     .help = "The lidar's position in the clouds' frame, if that is another frame, such as the "
             "vehicle's. The default is the origin."},
    {"estimate_skew", API_BOOLEAN, .fallback = "true",
     .help = "If no motion is given, estimate how the lidar's travel has skewed its sweeps."},
    {"overlay_frame", API_INTEGER, .fallback = "0", .min = 0, .max = RM_CALIBRATION_MAX_FRAMES - 1,
     .help = "The frame that the overlays show, counted from 0."},
    {0},
};

const struct api_output lidar_calibration_outputs[] = {
    {"overlay", true, "uint8 [2 h, w, 3]: overlay_before above overlay_after."},
    {"overlay_before", false, "uint8 [h, w, 3]: a frame's points on its photo, as given."},
    {"overlay_after", false, "uint8 [h, w, 3]: the same with the extrinsic that fits best."},
    {0},
};

struct api_cost lidar_calibration_cost(const struct api_job *job, const struct rm_sensor *camera,
                                       size_t frames, double cloud_bytes) {
    double pixels = (double)rm_pixel_count(camera);
    double overlay = job->output_count ? 3 * cloud_bytes + 16 * pixels : 0;
    return (struct api_cost){fmax(rm_calibration_device_bytes(camera, frames), overlay),
                             6 * pixels * (double)job->output_count};
}

static bool decode_photos(struct api_job *job, struct image *photos,
                          struct rm_calibration_request *request) {
    struct rm_task *task = &job->task;
    struct image *unread[RM_CALIBRATION_MAX_FRAMES];
    for (size_t i = 0; i < request->frames; i++) {
        unread[i] = &photos[i];
        if (!image_check_single(task, &photos[i]) ||
            !lidar_check_photo_size(task, &photos[i], &request->mounted.camera))
            return false;
    }
    if (!read_images_pixels(task, unread, request->frames))
        return false;
    for (size_t i = 0; i < request->frames; i++)
        request->photos[i] = photos[i].pixels;
    if (photos->warning)
        api_warn(job, "%s", photos->warning);
    return true;
}

static bool add_overlays(struct api_job *job, const struct rm_calibration_request *request,
                         const struct rm_calibration *result) {
    static const struct {
        const char *output;
        size_t first, count; /* of before and after */
    } pictures[] = {{"overlay", 0, 2}, {"overlay_before", 0, 1}, {"overlay_after", 1, 1}};
    const struct rm_sensor *camera = &request->mounted.camera;
    struct rm_overlay_style style = {camera->width >= 1500, {3, 60}};
    size_t frame = (size_t)api_integer(job->params, "overlay_frame");
    for (size_t i = 0; i < RM_COUNT(pictures); i++) {
        if (!api_wants(job, pictures[i].output))
            continue;
        uint8_t *rows =
            api_add_array(job, pictures[i].output, RM_UINT8,
                          RM_SHAPE(pictures[i].count * camera->height, camera->width, 3));
        for (size_t j = 0; rows && j < pictures[i].count; j++)
            rm_calibration_overlay(&job->task, request, frame,
                                   pictures[i].first + j ? result : NULL, style,
                                   rows + j * 3 * rm_pixel_count(camera));
    }
    return rm_ok(&job->task);
}

bool lidar_run_calibration(struct api_job *job, struct rm_calibration_request *request,
                           struct image *photos) {
    struct rm_task *task = &job->task;
    const json_t *params = job->params;
    if (request->mounted.camera.model == SENSOR_ORTHOGRAPHIC)
        return rm_fail_param(task, "model",
                             "an orthographic camera cannot be calibrated, since moving it along "
                             "its axis changes nothing");
    if (RM_MIN(request->mounted.camera.width, request->mounted.camera.height) < 2)
        return rm_fail_param(task, "photo", "a photo needs at least 2 pixels each way");
    if ((size_t)api_integer(params, "overlay_frame") >= request->frames)
        return rm_fail_param(task, "overlay_frame",
                             "overlay_frame must be under %zu, the number of frames",
                             request->frames);
    double position[3] = {0};
    api_numbers(params, "lidar_position", position, RM_COUNT(position));
    request->lidar_position = (struct rm_vec3){position[0], position[1], position[2]};
    request->estimates_skew &= api_boolean(params, "estimate_skew");
    request->limits = (struct rm_search_limits){rm_radians(api_number(params, "search_degrees")),
                                                api_number(params, "search_m"),
                                                (uint64_t)api_integer(params, "seed")};
    struct rm_calibration result;
    if (!decode_photos(job, photos, request) || !rm_calibrate(task, request, &result) ||
        !lidar_report_calibration(job, request, &result))
        return false;
    if (!json_is_true(json_object_get(job->result.summary, "converged")))
        lidar_doubt_inverse(job, &(struct lidar_named_camera){.mounted = request->mounted});
    return add_overlays(job, request, &result);
}

bool lidar_encode_calibration(struct api_job *job) {
    if (job->format != API_CALIBRATION)
        return true;
    struct rm_bytes text =
        api_json_bytes(&job->task, json_object_get(job->result.summary, "camera"));
    return api_pieces_add(&job->task, &job->body, text.data, text.size);
}
