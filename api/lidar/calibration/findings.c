/* A calibration's summary: the extrinsic, the verdict and the reasons for it. */
#include "api/lidar/calibration/calibration.h"

#include "compute/calibration/verdict.h"

#define DEGREES (180 / M_PI)
#define LONGEST_USUAL_BASELINE_M 1.5
#define ADD_REASON(...) json_array_append_new(reasons, json_sprintf(__VA_ARGS__))

static json_t *json_vector(struct rm_vec3 vector, double scale) {
    return api_json_numbers((double[]){vector.x * scale, vector.y * scale, vector.z * scale}, 3);
}

static void name_doubts(const struct rm_calibration *result,
                        const struct rm_calibration_judgement *judgement, json_t *reasons) {
    if (judgement->has_no_edges) {
        ADD_REASON("no edge of the sweeps is in the camera's view: check that the extrinsic is not "
                   "inverted, that the points are in metres from the lidar, and their layout");
        return;
    }
    if (judgement->has_few_edges)
        ADD_REASON("the sweeps have too few edges in view to check a match: add frames with poles, "
                   "vehicles or road markings");
    else if (judgement->is_unmatched)
        ADD_REASON("the match is poor: few of the sweeps' edges lie on the photos'. Check that "
                   "each photo was taken with its sweep, and the camera's K and distortion; then "
                   "add frames, or widen search_degrees");
    if (judgement->verdict == RM_POSE_FAILED)
        return;
    if (judgement->has_wrong_focal_length)
        ADD_REASON(
            "the frames fit a focal length that is %.1f%% %s, and a wrong one shifts the pose "
            "along the view: check the camera's K and distortion",
            100 * fabs(result->focal_change), result->focal_change > 0 ? "longer" : "shorter");
    if (judgement->is_too_far)
        ADD_REASON(
            "the best pose may be farther from the given one than search_degrees or search_m "
            "allows: raise them if that was so rough. On a moving rig, a delay between "
            "sweep and photo also looks like a shift: give twist and photo_time, or stand still");
    if (judgement->has_rival)
        ADD_REASON(
            "another pose, %.2g degrees away, fits %.0f%% as well: add frames of other places",
            result->found.rival_turn * DEGREES, 100 * result->found.rival_share);
    if (judgement->is_loose)
        ADD_REASON(
            "the pose is held loosely: see uncertainty. Add frames with things both near and "
            "far, and check the camera's K and distortion. Beams that are over a degree apart, as "
            "in a lidar of 16, are too coarse");
    if (judgement->has_one_frame)
        ADD_REASON("one frame has nothing to be checked against: add frames of other places");
}

static json_t *reasons_of(const struct api_job *job, const struct rm_calibration_request *request,
                          const struct rm_calibration *result,
                          const struct rm_calibration_judgement *judgement,
                          enum rm_rig_movement movement) {
    const struct rm_correction *change = &result->found.correction;
    json_t *reasons = json_array();
    if (api_boolean(job->params, "check_only") && movement == RM_RIG_MOVED)
        ADD_REASON("the rig has moved: the frames fit an extrinsic that is %.2f degrees and %.2f m "
                   "from the given one. Calibrate again, without check_only",
                   rm_vec3_length(change->turn) * DEGREES, rm_vec3_length(change->shift));
    name_doubts(result, judgement, reasons);
    double baseline =
        rm_vec3_length(rm_mat4_point(&request->mounted.camera_from_lidar, request->lidar_position));
    if (judgement->is_unmatched && baseline > LONGEST_USUAL_BASELINE_M)
        ADD_REASON("the camera is %.3g m from the lidar: if the clouds are in a vehicle's frame, "
                   "give lidar_position",
                   baseline);
    for (uint64_t odd = judgement->odd_frames; odd; odd &= odd - 1)
        ADD_REASON("frame %d does not match the pose that the rest give: check that its photo was "
                   "taken with its sweep, or leave it out",
                   __builtin_ctzll(odd));
    return reasons;
}

static json_t *uncertainty_of(const struct rm_calibration *result) {
    const double *turn = result->turn_deviations;
    return json_pack("{so so}", "translation_m", api_json_numbers(result->shift_deviations, 3),
                     "rotation_degrees",
                     json_vector((struct rm_vec3){turn[0], turn[1], turn[2]}, DEGREES));
}

static json_t *rival_of(const struct rm_found_correction *found) {
    return found->rival_share > 0
               ? json_pack("{so so}", "share", api_json_number(found->rival_share),
                           "distance_degrees", api_json_number(found->rival_turn * DEGREES))
               : json_null();
}

static bool report_frames(struct api_job *job, const struct rm_calibration *result, size_t frames) {
    json_t *edges = json_array();
    double agreement[RM_CALIBRATION_MAX_FRAMES];
    for (size_t i = 0; i < frames; i++) {
        json_array_append_new(edges, json_integer((json_int_t)result->edges[i]));
        agreement[i] = (double)result->votes[i] / (double)RM_MAX(result->voters[i], 1);
    }
    return api_report(job, "edges", edges) &&
           api_report(job, "agreement", api_json_numbers(agreement, frames));
}

bool lidar_report_calibration(struct api_job *job, const struct rm_calibration_request *request,
                              const struct rm_calibration *result) {
    const json_t *params = job->params;
    struct rm_calibration_judgement judgement = rm_judge_calibration(result, request);
    enum rm_rig_movement movement =
        rm_judge_movement(result, &judgement, rm_radians(api_number(params, "tolerance_degrees")),
                          api_number(params, "tolerance_m"));
    struct rm_lidar_camera answer = request->mounted;
    enum rm_pose_verdict verdict = judgement.verdict;
    if (!api_boolean(params, "check_only"))
        answer.camera_from_lidar = result->camera_from_lidar;
    else if (movement == RM_RIG_MOVED)
        verdict = RM_POSE_FAILED;

    json_t *reasons = reasons_of(job, request, result, &judgement, movement);
    /* For a caller who reads only the warnings. */
    if (json_array_size(reasons))
        api_warn(job, "%s", json_string_value(json_array_get(reasons, 0)));
    const struct rm_correction *change = &result->found.correction;
    api_report(job, "verdict", json_string(rm_verdict_name(verdict)));
    api_report(job, "reasons", reasons);
    api_report(job, "converged", json_boolean(verdict == RM_POSE_GOOD));
    api_report(job, "moved",
               movement == RM_RIG_UNKNOWN ? json_null() : json_boolean(movement == RM_RIG_MOVED));
    api_report(job, "camera_from_lidar", api_json_matrix(&answer.camera_from_lidar, 4));
    api_report(job, "uncertainty", uncertainty_of(result));
    api_report(job, "change",
               json_pack("{so so}", "translation_m", json_vector(change->shift, 1),
                         "rotation_degrees", json_vector(change->turn, DEGREES)));
    api_report(job, "skew", json_vector(rm_calibration_skew(result), 1));
    api_report(job, "rival", rival_of(&result->found));
    return report_frames(job, result, request->frames) &&
           api_report(job, "camera", lidar_json_camera(&answer));
}
