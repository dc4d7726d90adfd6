#include "api/fusion/binding.h"

#include "compute/tracking/align.h"

#include <string.h>

enum { POSE, JTJ, JTR, JACOBIAN, RESIDUAL, STATUS };

static const char *const pair_names[] = {"source_points", "target_points", "target_normals"};

struct request {
    bool of_pairs, at_guess, jacobian_at_target;
    struct fusion_lone_frame source, target;
    struct rm_array pairs[3];
    struct rm_icp_settings icp;
    struct rm_mat4 guess;
    struct rm_shape shape; /* of the source's pixels, or [pairs] */
};

struct outcome {
    struct rm_alignment alignment;
    enum rm_loss loss;
    struct rm_rows rows;
};

static bool decode_pairs(struct api_job *job, struct request *request) {
    for (size_t i = 0; i < RM_COUNT(pair_names); i++) {
        enum cloud_vectors wanted = i == 2 ? CLOUD_NORMALS : CLOUD_POSITIONS;
        if (!fusion_decode_points(job, pair_names[i], wanted, &request->pairs[i]))
            return false;
        size_t count = request->pairs[i].shape.size[0], first = request->pairs[0].shape.size[0];
        if (count != first)
            return rm_fail_param(
                &job->task, pair_names[i],
                "%s has %zu rows and source_points has %zu; pairs need as many of each",
                pair_names[i], count, first);
    }
    request->shape = RM_SHAPE(request->pairs[0].shape.size[0]);
    return true;
}

static bool decode_frames(struct api_job *job, struct request *request) {
    if (!fusion_apply_calibration(job) ||
        !fusion_decode_lone_frame(job, "source", &request->source) ||
        !fusion_decode_lone_frame(job, "target", &request->target))
        return false;
    const struct rm_sensor *camera = &request->source.settings.camera;
    struct rm_sensor reduced = rm_depth_camera(&request->source.settings);
    request->shape = RM_SHAPE(reduced.height, reduced.width);
    const struct rm_sensor *other = &request->target.settings.camera;
    return (other->width == camera->width && other->height == camera->height) ||
           rm_fail(&job->task, RM_INVALID,
                   "target has the wrong size: it is %d x %d pixels and source is %d x %d (width x "
                   "height)",
                   other->width, other->height, camera->width, camera->height);
}

static bool decode(struct api_job *job) {
    struct request *request = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *request);
    if (!request)
        return false;
    for (size_t i = 0; i < RM_COUNT(pair_names); i++)
        request->of_pairs |= api_file(job, pair_names[i], 0) || api_has(job->params, pair_names[i]);
    size_t frames = api_file_count(job, "source") + api_file_count(job, "target");
    if (frames != (request->of_pairs ? 0 : 2))
        return rm_fail(&job->task, RM_INVALID,
                       "send either the frames source and target, or the pairs source_points, "
                       "target_points and target_normals");
    request->at_guess = api_has(job->params, "evaluate_at")
                            ? api_is(job->params, "evaluate_at", "guess")
                            : request->of_pairs;
    request->jacobian_at_target = api_is(job->params, "jacobian_at", "target");
    request->guess = api_matrix(json_object_get(job->params, "target_from_source"));
    fusion_read_icp_settings(json_object_get(job->params, "tracker"), RM_MAX_LEVELS, &request->icp);
    return (request->of_pairs ? decode_pairs : decode_frames)(job, request);
}

static struct api_cost cost(const struct api_job *job) {
    double count = (double)rm_shape_count(&((const struct request *)job->decoded)->shape);
    return (struct api_cost){.device_bytes = 104 * count, .result_bytes = 29 * count};
}

static const struct rm_mat4 *evaluated_pose(const struct request *request,
                                            const struct outcome *outcome) {
    return request->at_guess ? &request->guess : &outcome->alignment.target_from_source;
}

static bool align_pairs(struct rm_task *task, const struct request *request,
                        struct outcome *outcome) {
    struct rm_pairs pairs;
    const struct rm_array *arrays = request->pairs;
    if (!rm_pairs_upload(task, &arrays[0], &arrays[1], &arrays[2], &pairs) ||
        !rm_pairs_align(task, &request->icp, &pairs, &request->guess, &outcome->alignment))
        return false;
    const struct rm_system *system = &outcome->alignment.system;
    outcome->loss = rm_icp_verdict(&request->icp, system, (size_t)system->matched);
    return rm_rows_of_pairs(task, &pairs, evaluated_pose(request, outcome),
                            request->jacobian_at_target, &outcome->rows);
}

static bool align_frames(struct api_job *job, const struct request *request,
                         struct outcome *outcome) {
    struct rm_task *task = &job->task;
    const struct rm_depth_settings *settings = &request->source.settings;
    struct rm_depth_frame source, target;
    struct rm_rgbd_fit match;
    struct rm_rows found;
    struct rm_system system;
    if (!rm_depth_filter(task, settings, &request->source.image, &source) ||
        !rm_depth_filter(task, settings, &request->target.image, &target) ||
        !rm_depth_read_report(task, &target) || !rm_depth_read_report(task, &source) ||
        !rm_align_frames(task, &request->icp, &source, &target, &request->guess, &match) ||
        !rm_rows_of_pixels(task, &request->icp, source.levels, target.levels,
                           &match.target_from_source, false, &found) ||
        !rm_rows_sum(task, &found, &system))
        return false;
    fusion_warn_of_readings(job, settings, "source", source.valid_pixels,
                            source.out_of_range_pixels);
    fusion_warn_of_readings(job, settings, "target", target.valid_pixels,
                            target.out_of_range_pixels);
    outcome->alignment.target_from_source = match.target_from_source;
    system.structure = rm_rgbd_fit_structure(&match);
    outcome->loss = rm_icp_verdict(&request->icp, &system, source.valid_pixels);
    outcome->rows = found;
    return !(request->at_guess || request->jacobian_at_target) ||
           rm_rows_of_pixels(task, &request->icp, source.levels, target.levels,
                             evaluated_pose(request, outcome), request->jacobian_at_target,
                             &outcome->rows);
}

static void add_output(struct api_job *job, size_t index, const struct outcome *outcome,
                       const struct rm_system *system) {
    const struct rm_rows *rows = &outcome->rows;
    size_t output = fusion_output_number(job, index);
    if (output <= JTR) {
        const void *values[] = {outcome->alignment.target_from_source.m, system->JtJ, system->Jtr};
        const struct rm_shape shapes[] = {RM_SHAPE(4, 4), RM_SHAPE(6, 6), RM_SHAPE(6)};
        void *copy = api_add_array(job, job->outputs[index], RM_FLOAT64, shapes[output]);
        if (copy)
            memcpy(copy, values[output], rm_shape_count(&shapes[output]) * sizeof(double));
        return;
    }
    struct rm_shape shape = ((const struct request *)job->decoded)->shape;
    if (output == JACOBIAN)
        shape.size[shape.rank++] = 6;
    const struct rm_buffer *buffers[] = {rows->jacobians, rows->residuals, rows->statuses};
    struct rm_array array;
    if (rm_fetch(&job->task, buffers[output - JACOBIAN], output == STATUS ? RM_UINT8 : RM_FLOAT32,
                 shape, &array))
        api_bundle_attach(&job->task, &job->result, job->outputs[index], array);
}

static bool report(struct api_job *job, const struct outcome *outcome,
                   const struct rm_system *system) {
    json_t *rows[6];
    for (int i = 0; i < 6; i++)
        rows[i] = api_json_numbers(system->JtJ[i], 6);
    api_report(job, "JtJ",
               json_pack("[oooooo]", rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]));
    api_report(job, "Jtr", api_json_numbers(system->Jtr, 6));
    api_report(job, "target_from_source",
               api_json_matrix(&outcome->alignment.target_from_source, 4));
    api_report(job, "evaluated_at",
               json_string(((const struct request *)job->decoded)->at_guess ? "guess" : "result"));
    api_report(job, "inliers", json_integer((json_int_t)system->matched));
    api_report(job, "rmse", api_json_number(rm_system_rmse(system)));
    api_report(job, "status", json_string(outcome->loss ? "lost" : "tracked"));
    api_report(job, "status_names",
               json_pack("[ssssss]", "matched", "no_input", "outside", "no_model", "too_far",
                         "wrong_normal"));
    if (outcome->loss) {
        api_report(job, "reason", json_string(fusion_loss_name(outcome->loss)));
        api_warn(job, "target_from_source is not to be trusted: %s",
                 fusion_loss_name(outcome->loss));
    }
    return rm_finish(&job->task);
}

static bool run(struct api_job *job) {
    const struct request *request = job->decoded;
    struct outcome outcome;
    struct rm_system system;
    if (!(request->of_pairs ? align_pairs(&job->task, request, &outcome)
                            : align_frames(job, request, &outcome)) ||
        !rm_rows_sum(&job->task, &outcome.rows, &system))
        return false;
    for (size_t i = 0; i < job->output_count; i++)
        add_output(job, i, &outcome, &system);
    return report(job, &outcome, &system);
}

const struct api_operation fusion_align = {
    .id = "align_depth",
    .method = "POST",
    .path = "/v1/depth/align",
    .help = "Aligns two depth frames by point-to-plane ICP, or solves one least-squares step for "
            "matched points.",
    .access = API_STATELESS,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = fusion_depth_params},
            {.type = API_INCLUDE, .fields = calibration_params},
            {.type = API_INCLUDE, .fields = cloud_layout_params},
            {"tracker", API_OBJECT, .fallback = "{}", .fields = fusion_icp_params,
             .help = "The ICP settings, as in a scene's tracker. With iterations of 0, the first "
                     "guess is only evaluated."},
            {"target_from_source", API_POSE, "m", .inverse = "source_from_target",
             .help = "The first guess. The default is the identity."},
            {"evaluate_at", API_STRING, .choices = API_CHOICES("guess", "result"),
             .help = "The pose at which the returned residuals and Jacobians are evaluated. The "
                     "default is result for frames, and guess for matched points."},
            {"jacobian_at", API_STRING, .fallback = "\"source\"",
             .choices = API_CHOICES("source", "target"),
             .help = "Which point of a pair is crossed with the normal in the returned Jacobians."},
            {"source_points", API_NUMBERS, "m",
             .help = "The points to move, as numbers [n, 3] in place of a file."},
            {"target_points", API_NUMBERS, "m",
             .help = "The partner of each source point, as numbers [n, 3] in place of a file."},
            {"target_normals", API_NUMBERS,
             .help = "The unit normal at each target point, as numbers [n, 3] in place of a file."},
            {0}},
    .inputs =
        (const struct api_input[]){
            {"source", .kind = FILE_IMAGE, .help = "The depth frame to move."},
            {"target", .kind = FILE_IMAGE, .help = "The depth frame to align it to."},
            API_CALIBRATION_INPUT,
            {"source_points", .kind = FILE_CLOUD,
             .help = "The points to move, in place of the two frames."},
            {"target_points", .kind = FILE_CLOUD, .help = "The partner of each source point."},
            {"target_normals", .kind = FILE_CLOUD,
             .help = "The unit normal at each target point: the cloud's nx, ny and nz, or else its "
                     "x, y and z."},
            {0}},
    .outputs =
        (const struct api_output[]){
            {"target_from_source", true, "float64 [4, 4]."},
            {"JtJ", true, "float64 [6, 6], unweighted: translation, then rotation in radians."},
            {"Jtr", true, "float64 [6]."},
            {"jacobian", false, "float32 [h, w, 6] or [n, 6]; 0 where unmatched."},
            {"residual", false, "float32 [h, w] or [n], in metres; 0 where unmatched."},
            {"status", false,
             "uint8: 0 matched, 1 no input, 2 outside, 3 no model, 4 too far, 5 wrong normal."},
            {0}},
    .formats = API_ARRAY_FORMATS | API_PNG,
    .decode = decode,
    .cost = cost,
    .run = run,
};
